"""Choose, within a budget of operations, the methods that bound r(d) and the leverages."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from certest.common.checks import Array
from certest.regression.models.matrices import blocks, row_lengths
from certest.regression.outliers.proofs.cones import cover_with_cones
from certest.regression.outliers.proofs.coordinates import Coordinates
from certest.regression.outliers.proofs.shares import (
    attained_leverages,
    bound_by_duals,
    bound_by_length,
    bound_by_slopes,
    largest_shares,
    nearly_breaks_at,
    safe_count,
    top_sums,
)
from certest.regression.outliers.proofs.vertices import Vertices, enumeration_cost, find_vertices
from certest.regression.outliers.proofs.zonotope import group_shares
from certest.regression.outliers.search.directions import (
    climb_shares,
    propose_duals,
    propose_slopes,
)

# Budgets count pairs of a target and a row, for ten columns.
DESCENT_PAIRS = 2e8
INTERIOR_PAIRS = 5e5
NEGLIGIBLE_PAIRS = 5e4
# Solving rows rules others out, but seldom by this factor; with more waiting, the search stops.
MOST_WAITING = 4
SOLVED = 1e-8
# Budgets count products of a direction with a row.
ENUMERATION_PRODUCTS = 3e7
CONE_PRODUCTS = 3e6
SEARCH_PRODUCTS = 1e5
MOST_CONE_EDGES = 4000


class Brackets:
    """Lower and upper bounds of s(v) for Q, one for each of `targets`, (B, n)."""

    def __init__(self, coordinates: Coordinates, targets: Array, effort: float) -> None:
        total, side = coordinates.zonotope.generators.shape
        self.coordinates, self.targets = coordinates, targets
        self.upper = bound_by_length(coordinates, targets)
        self.lower = np.zeros(len(targets))
        self.directions = np.zeros(targets.shape)
        self.solved = np.asarray(~targets.any(axis=1))
        self.descents_left = int(effort * DESCENT_PAIRS / (total * (0.5 + side / 20))) + side
        self.solves_left = int(effort * INTERIOR_PAIRS / (total * (0.8 + side**2 / 500)))

    def descend(self, chosen: NDArray[np.intp], floor: float = 0) -> None:
        """Narrow the first `chosen` brackets that the budget allows, to 0.3% or below `floor`."""
        chosen = chosen[~self.solved[chosen]][: self.descents_left]
        self.descents_left -= len(chosen)
        for part in blocks(len(chosen), 256):
            targets = self.targets[chosen[part]]
            slopes = propose_slopes(self.coordinates.zonotope, targets, floor=floor)
            upper = bound_by_slopes(self.coordinates, targets, slopes)
            self._record(chosen[part], upper, slopes)

    def solve(self, chosen: NDArray[np.intp]) -> bool:
        """Close the first `chosen` brackets that the budget allows; say if there were any."""
        still_open = ~self.solved & (self.upper > self.lower * (1 + SOLVED))
        chosen = chosen[still_open[chosen]][: self.solves_left]
        self.solves_left -= len(chosen)
        self.solved[chosen] = True
        for part in blocks(len(chosen), 2**14 // len(self.coordinates.distinct)):
            targets = self.targets[chosen[part]]
            duals, directions = propose_duals(self.coordinates.zonotope, targets)
            upper = bound_by_duals(self.coordinates, targets, duals)
            self._record(chosen[part], upper, directions)
        return len(chosen) > 0

    def descending(self) -> NDArray[np.intp]:
        return np.argsort(-self.upper)

    def directions_found(self) -> Array:
        """Return the directions that attain the lower bounds, the highest first."""
        found = np.flatnonzero(self.lower)
        return self.directions[found[np.argsort(-self.lower[found])]]

    def _record(self, chosen: NDArray[np.intp], upper: Array, directions: Array) -> None:
        self.upper[chosen] = np.minimum(self.upper[chosen], upper)
        lower = attained_leverages(self.coordinates, self.targets[chosen], directions)
        better = lower > self.lower[chosen]
        self.lower[chosen[better]] = lower[better]
        self.directions[chosen[better]] = directions[better]


def bracket_rows(coordinates: Coordinates, effort: float) -> Brackets:
    """Bracket the leverages of the distinct rows, and find the largest exactly if affordable."""
    brackets = Brackets(coordinates, coordinates.distinct_rows, effort)
    order = brackets.descending()
    if len(order) ** 2 <= effort * NEGLIGIBLE_PAIRS:
        brackets.solve(order)
    done = 0
    while done < len(order) and brackets.descents_left:
        # The sum of leverages is worth pursuing only if the budget reaches all of its terms.
        terms, bar = _last_term(brackets.upper[coordinates.copy_of])
        if min(terms, len(order)) > done + brackets.descents_left:
            bar = floor = float(brackets.lower.max())
        else:
            _, floor = _last_term(brackets.lower[coordinates.copy_of])
        waiting = np.count_nonzero(brackets.upper[order[done:]] >= bar)
        if not waiting or (done and waiting > MOST_WAITING * brackets.descents_left):
            break
        batch = max(16, min(done, 512))
        brackets.descend(order[done : done + batch], floor)
        done += batch
    for batch in (1, 4, len(order)):
        rivals = np.flatnonzero(brackets.upper > brackets.lower.max() * (1 + SOLVED))
        if min(batch, len(rivals)) <= brackets.solves_left:
            brackets.solve(rivals[np.argsort(-brackets.upper[rivals])[:batch]])
    return brackets


def _last_term(sizes: Array) -> tuple[int, float]:
    """Return how many of the largest `sizes` add up to one half, and the least of them."""
    terms = min(safe_count(top_sums(sizes)) + 1, len(sizes))
    return terms, float(np.partition(sizes, -terms)[-terms])


def settle_sum(brackets: Brackets, proved: int) -> None:
    """Solve the rows that decide whether the sum of leverages certifies more than `proved`."""
    copy_of = brackets.coordinates.copy_of
    while True:
        terms = max(proved, safe_count(top_sums(brackets.upper[copy_of]))) + 1
        deciding = np.argpartition(brackets.upper[copy_of], -terms)[-terms:]
        rows = np.flatnonzero(np.bincount(copy_of[deciding]))
        if (
            len(rows) > brackets.solves_left
            or top_sums(brackets.lower[copy_of])[terms] > 0.5 - 1e-9
        ):
            return
        if not brackets.solve(rows):
            return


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
    upper_count = nearly_breaks_at(attained) - 1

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
    if edges >= 4**side and by_leverages < upper_count:
        shares["cones"], direction = cover_with_cones(coordinates, upper_count, edges)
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
