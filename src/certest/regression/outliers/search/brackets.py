"""Spend a budget of operations on the leverages that matter, and verify each proposal."""

import numpy as np
from numpy.typing import NDArray

from certest.common.checks import Array
from certest.regression.models.matrices import blocks
from certest.regression.outliers.proofs import leverages
from certest.regression.outliers.proofs.coordinates import Coordinates
from certest.regression.outliers.proofs.shares import safe_count, top_sums
from certest.regression.outliers.search.descent import propose_slopes
from certest.regression.outliers.search.interior import propose_duals

# Budgets count pairs of a target and a row, for ten columns.
DESCENT_PAIRS = 2e8
INTERIOR_PAIRS = 5e5
NEGLIGIBLE_PAIRS = 5e4
# The bar that a row must clear rises as others are solved, but rarely thins them out this much.
HOPELESS = 4
SOLVED = 1e-8


class Brackets:
    """Lower and upper bounds of s(v) for Q, one for each of `targets`, (B, n)."""

    def __init__(self, coordinates: Coordinates, targets: Array, effort: float) -> None:
        total, side = coordinates.zonotope.generators.shape
        self.coordinates, self.targets = coordinates, targets
        self.upper = leverages.bound_by_length(coordinates, targets)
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
            upper = leverages.bound_by_slopes(self.coordinates, targets, slopes)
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
            upper = leverages.bound_by_duals(self.coordinates, targets, duals)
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
        lower = leverages.attained(self.coordinates, self.targets[chosen], directions)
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
        if not waiting or (done and waiting > HOPELESS * brackets.descents_left):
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
        rows = np.unique(copy_of[deciding])
        if (
            len(rows) > brackets.solves_left
            or top_sums(brackets.lower[copy_of])[terms] > 0.5 - 1e-9
        ):
            return
        if not brackets.solve(rows):
            return
