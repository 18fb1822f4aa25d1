"""Choose, within a budget, the methods that bound r(d) for a design."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from certest.common.checks import Array
from certest.regression.certificates.cones import cover_with_cones
from certest.regression.certificates.frame import Frame
from certest.regression.certificates.gains import LeverageOracle
from certest.regression.certificates.shares import (
    largest_shares,
    nearly_breaks_at,
    safe_count,
    top_sums,
)
from certest.regression.certificates.vertices import enumeration_cost, find_vertices
from certest.regression.estimators.certify_leverages import (
    Brackets,
    SolvedLeverages,
    bracket_rows,
    settle_sum,
)
from certest.regression.models.matrices import row_lengths
from certest.regression.solvers.share_search import climb_shares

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
    oracle: LeverageOracle


def gather_evidence(frame: Frame, effort: float, for_norm: partial[Array]) -> Evidence:
    """Enumerate the vertices if the budget allows; otherwise bracket the count."""
    if frame.rows.shape[1] == 1 or enumeration_cost(frame) <= int(effort * ENUMERATION_PRODUCTS):
        return _enumerate(frame)
    return _bracket(frame, effort, for_norm)


def _enumerate(frame: Frame) -> Evidence:
    vertices = find_vertices(frame)
    attained, worst = largest_shares(frame.rows, vertices.points)
    shares = attained + 2 * vertices.error * frame.zonotope.lengths.sum()
    leverages = vertices.leverages(frame.distinct_rows)
    return Evidence(leverages, {"enumeration": shares}, attained, worst, vertices)


def _bracket(frame: Frame, effort: float, for_norm: partial[Array]) -> Evidence:
    total, side = frame.rows.shape
    brackets = bracket_rows(frame, effort)
    candidates = _search(frame, brackets, effort)
    attained, worst = largest_shares(frame.rows, candidates)
    hoped = nearly_breaks_at(attained) - 1

    heaviest = top_sums(row_lengths(frame.rows))[1:] * (1 + frame.rounding)
    shares = {"moments": np.concatenate([[0], frame.moments.shares(heaviest)])}
    by_leverages = safe_count(top_sums(brackets.upper[frame.group]))
    edges = int(effort * min(CONE_PRODUCTS / total + 64, MOST_CONE_EDGES))
    # A cover with fewer than 4^n edges is too coarse to beat the other bounds.
    if edges >= 4**side and by_leverages < hoped:
        shares["cones"], direction = cover_with_cones(frame, hoped, edges)
        attained, worst = largest_shares(frame.rows, np.vstack([candidates, direction]))
    proved = max(safe_count(for_norm(frame.safe_shares(each))) for each in shares.values())
    settle_sum(brackets, proved)
    return Evidence(brackets.upper, shares, attained, worst, SolvedLeverages(frame, effort))


def _search(frame: Frame, brackets: Brackets, effort: float) -> Array:
    """Return a few directions along which few rows carry much of the loss."""
    starts = int(min(effort * SEARCH_PRODUCTS / len(frame.rows), 64 * effort)) + 4
    highest = brackets.directions_found()[: 8 * starts : 8]
    # A single column's direction singles out a category.
    axes = np.linalg.inv(frame.basis).T
    axes /= np.abs(axes).max(axis=1, keepdims=True)
    axes = axes[np.argsort(np.count_nonzero(frame.design != frame.centre, axis=0))[:starts]]
    directions = np.vstack([highest, axes])
    best, heavy = climb_shares(frame.rows, frame.zonotope, directions, rounds=4 + min(starts, 16))
    polished = Brackets(frame, heavy[None], effort)
    polished.solve(np.arange(1))
    return np.vstack([directions[0], best, polished.directions_found()])
