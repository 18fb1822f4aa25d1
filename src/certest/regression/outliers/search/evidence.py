"""Choose, within a budget, the methods that bound r(d) for a design."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from certest.common.checks import Array
from certest.regression.models.matrices import row_lengths
from certest.regression.outliers.proofs.cones import cover_with_cones
from certest.regression.outliers.proofs.coordinates import Coordinates
from certest.regression.outliers.proofs.moments import group_shares
from certest.regression.outliers.proofs.shares import (
    largest_shares,
    nearly_breaks_at,
    safe_count,
    top_sums,
)
from certest.regression.outliers.proofs.vertices import Vertices, enumeration_cost, find_vertices
from certest.regression.outliers.search.brackets import (
    Brackets,
    bracket_rows,
    settle_sum,
)
from certest.regression.outliers.search.descent import climb_shares

# Budgets count products of a direction with a row.
ENUMERATION_PRODUCTS = 3e7
CONE_PRODUCTS = 3e6
SEARCH_PRODUCTS = 1e5
MOST_CONE_EDGES = 4000


@dataclass(frozen=True, eq=False)
class Evidence:
    """What is known about Q, before it is carried over to the exact design."""

    leverages: Array  # (M,), upper bounds for the distinct rows
    shares: dict[str, Array]  # upper bounds of r(d) for one output, by method
    attained: Array  # lower bounds of r(d)
    worst: Array  # the direction that breaks first
    vertices: Vertices | None  # if they were enumerated


def gather_evidence(coordinates: Coordinates, effort: float, for_norm: partial[Array]) -> Evidence:
    """Enumerate the vertices if the budget allows; otherwise bracket the count."""
    if coordinates.rows.shape[1] == 1 or enumeration_cost(coordinates) <= int(
        effort * ENUMERATION_PRODUCTS
    ):
        return _enumerate(coordinates)
    return _bracket(coordinates, effort, for_norm)


def _enumerate(coordinates: Coordinates) -> Evidence:
    vertices = find_vertices(coordinates)
    attained, worst = largest_shares(coordinates, vertices.points)
    shares = attained + 2 * vertices.error * coordinates.zonotope.lengths.sum()
    leverages = vertices.leverages(coordinates.distinct_rows)
    return Evidence(leverages, {"enumeration": shares}, attained, worst, vertices)


def _bracket(coordinates: Coordinates, effort: float, for_norm: partial[Array]) -> Evidence:
    total, side = coordinates.rows.shape
    brackets = bracket_rows(coordinates, effort)
    candidates = _search(coordinates, brackets, effort)
    attained, worst = largest_shares(coordinates, candidates)
    hoped = nearly_breaks_at(attained) - 1

    heaviest = top_sums(coordinates.by_group(row_lengths(coordinates.rows)))[1:] * (
        1 + coordinates.rounding
    )
    shares = {"moments": np.concatenate([[0], coordinates.moments.shares(heaviest)])}
    if (groups := coordinates.groups) is not None:
        brackets.descend(brackets.descending())
        inradius, rounding = coordinates.moments.inradius, coordinates.rounding
        by_moments = group_shares(coordinates.rows, groups, inradius, rounding)
        by_rows = coordinates.by_group(brackets.upper[coordinates.copy_of])
        shares["moments of groups"] = top_sums(np.minimum(by_moments, by_rows))
    by_leverages = safe_count(top_sums(coordinates.by_group(brackets.upper[coordinates.copy_of])))
    edges = int(effort * min(CONE_PRODUCTS / total + 64, MOST_CONE_EDGES))
    # A cover with fewer than 4^n edges is too coarse to beat the other bounds.
    if edges >= 4**side and by_leverages < hoped:
        shares["cones"], direction = cover_with_cones(coordinates, hoped, edges)
        attained, worst = largest_shares(coordinates, np.vstack([candidates, direction]))
    proved = max(safe_count(for_norm(coordinates.safe_shares(each))) for each in shares.values())
    if groups is None:
        settle_sum(brackets, proved)
    return Evidence(brackets.upper, shares, attained, worst, None)


def _search(coordinates: Coordinates, brackets: Brackets, effort: float) -> Array:
    """Return a few directions along which few rows carry much of the loss."""
    starts = int(min(effort * SEARCH_PRODUCTS / len(coordinates.rows), 64 * effort)) + 4
    highest = brackets.directions_found()[: 8 * starts : 8]
    # A single column's direction singles out a category.
    axes = np.linalg.inv(coordinates.transform).T
    axes /= np.abs(axes).max(axis=1, keepdims=True)
    axes = axes[
        np.argsort(np.count_nonzero(coordinates.design != coordinates.centre, axis=0))[:starts]
    ]
    directions = np.vstack([highest, axes])
    best, heavy = climb_shares(coordinates, directions, rounds=4 + min(starts, 16))
    solved = Brackets(coordinates, heavy[None], effort)
    solved.solve(np.arange(1))
    return np.vstack([directions[0], best, solved.directions_found()])
