"""Ranges of linear functions over all u that satisfy low <= X u <= high in all but d rows.

This is set-membership estimation with outliers, by repeated big-M bound tightening. On a box, row
k can exceed a limit by at most a known M_k. A row that must exceed one is surely an outlier, and
uses up one of the d. For the others and any y >= 0,

    sum_k y_k (excess of row k)  <=  the sum of the d largest y_k M_k,

which is linear in u. A linear program proposes y. The ranges that follow give a smaller box and
smaller M_k, so the step is repeated. With groups, the rows of one add up their y_k M_k.
"""

import time
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from certest.common.checks import Array
from certest.ranges.duality import EPS, Minorant
from certest.ranges.simplex import propose_multipliers

MOST_ROUNDS = 60
SLOW, STALLED = 0.8, 0.98  # the mean ratio of the box's widths to the last ones
MOST_SUSPECTS = 250
DIRECTION_STEPS = 6
MOST_SEPARATED = 2e7  # products of a point with a limit, for the suspects of a round
MOST_ROW_BY_ROW = 1200  # limits that get a row of the linear program each
MOST_BLOCK_ENTRIES = 2**22
MOST_BRANCHED = 200  # limits; with the next, branching takes a second at worst
MOST_PROGRAMS = 40_000


@dataclass(frozen=True, eq=False)
class GrossRanges:
    """Certified ranges. If the set is proved `empty`, the other fields mean nothing."""

    lower: Array  # (K,)
    upper: Array
    outlying: NDArray[np.bool_]  # (N,): every u of the set has these rows, or groups, as outliers
    box: tuple[Array, Array]  # (n,) each, within the one that was given
    empty: bool


def gross_ranges(
    X: Array,
    limits: tuple[Array, Array],
    outliers: int,
    box: tuple[Array, Array],
    functions: Array,
    *,
    groups: NDArray[np.intp] | None = None,
    inequalities: tuple[Array, Array] | None = None,
    magnitudes: Array | None = None,
    branch: bool = False,
    deadline: float = np.inf,
) -> GrossRanges:
    """Bound `functions` u, (K, n), over the u in a finite `box` that fit all but `outliers` rows.

    Parameters
    ----------
    X, limits : (N, n), and (low, high), (N,) each, which may be infinite.
    groups : (N,) numbers from 0. With them, `outliers` counts groups.
    inequalities : (G, h), for G u <= h, which holds without exception.
    magnitudes : (N,) proved bounds of |X u|, if they are better than the box's.
    branch : whether to spend up to a second or two on making the ranges of a small problem exact.
    deadline : of `time.monotonic`, past which the ranges are left as they are.
    """
    search = _Search(X, limits, outliers, box, groups, inequalities, magnitudes, deadline)
    row_by_row, slow, stalls = False, False, 0
    for _ in range(MOST_ROUNDS):
        if not search.settle_limits() or time.monotonic() > deadline:
            break
        outliers_left, width_ratio = search.outliers_left, search.shrink_box(row_by_row)
        if (search.lower > search.upper).any():
            break
        if (
            width_ratio > SLOW
            and not row_by_row
            and not search.try_suspects(search.is_small and slow)
        ):
            break
        slow = width_ratio > SLOW and search.outliers_left == outliers_left
        stalls = (
            stalls + 1 if width_ratio > STALLED and search.outliers_left == outliers_left else 0
        )
        # Summed inequalities are cheap and do most of the work; each row's own come last.
        if not row_by_row and search.is_small and (stalls > 1 or not search.outliers_left):
            row_by_row, stalls = True, 0
        elif stalls >= (1 if row_by_row else 2):
            break
    empty = bool((search.lower > search.upper).any()) or not search.settle_limits()
    lower = upper = np.full(len(functions), np.nan)
    if not empty:
        lower, upper = search.ranges(functions, row_by_row)
        if branch:
            lower, upper = search.branched(functions, lower, upper)
    empty = empty or bool((lower > upper).any())
    return GrossRanges(lower, upper, search.outlying, (search.lower, search.upper), empty)


def _unit_rows(rows: Array) -> Array:
    units: Array = rows / (np.hypot.reduce(np.abs(rows), axis=1, keepdims=True) + 1e-300)
    return units


class _Search:
    """The box, and the one-sided limits `rows` u <= `limits` that a u in it may still exceed."""

    def __init__(
        self,
        X: Array,
        limits: tuple[Array, Array],
        outliers: int,
        box: tuple[Array, Array],
        groups: NDArray[np.intp] | None,
        inequalities: tuple[Array, Array] | None,
        magnitudes: Array | None,
        deadline: float,
    ) -> None:
        (total, side), self.deadline = X.shape, deadline
        self.lower, self.upper = box
        self.outliers_left, self.grouped = outliers, groups is not None
        self.groups = np.arange(total) if groups is None else groups
        self.failed = np.zeros(int(self.groups.max(initial=0)) + 1, dtype=bool)
        self.rows, self.limits = np.vstack([X, -X]), np.concatenate([limits[1], -limits[0]])
        self.owners = np.tile(self.groups, 2)
        self.most = np.full(2 * total, np.inf) if magnitudes is None else np.tile(magnitudes, 2)
        self.least = -self.most
        self.excess = np.empty(0)  # M
        self.watched = np.zeros(2 * total, dtype=bool)  # found to be violated at some optimum
        self.cuts: Array = inequalities[0] if inequalities else np.empty((0, side))
        self.cut_limits: Array = inequalities[1] if inequalities else np.empty(0)
        self.given = len(self.cuts)  # the cuts after these are sums of limits
        self.optima = np.empty((0, side))

    @property
    def outlying(self) -> NDArray[np.bool_]:
        return self.failed[self.groups]

    @property
    def is_small(self) -> bool:
        return len(self.rows) <= MOST_ROW_BY_ROW

    def settle_limits(self) -> bool:
        """Drop the limits that the box settles; return False if too many are surely exceeded."""
        sizes = np.maximum(np.abs(self.lower), np.abs(self.upper))
        middle = self.rows @ (self.lower / 2 + self.upper / 2)
        radius = self.upper / 2 - self.lower / 2 + (len(sizes) + 8) * EPS * sizes
        spread = np.abs(self.rows) @ radius * (1 + (len(sizes) + 8) * EPS)
        least = self.least = np.maximum(middle - spread, self.least)
        most = self.most = np.minimum(middle + spread, self.most)
        failing = np.unique(self.owners[least > self.limits])
        self.failed[failing] = True
        self.outliers_left -= len(failing)
        kept = np.flatnonzero((most > self.limits) & ~self.failed[self.owners])
        self.excess = (most[kept] - self.limits[kept]) * (1 + 2 * EPS)
        if len(kept) < len(self.rows):
            self.rows, self.limits = self.rows[kept], self.limits[kept]
            self.least, self.most = least[kept], most[kept]
            self.owners, self.watched = self.owners[kept], self.watched[kept]
        return self.outliers_left >= 0

    def shrink_box(self, row_by_row: bool) -> float:
        """Bound each coordinate anew; return the mean ratio of the new widths to the old."""
        before = self.upper - self.lower
        lower, upper = self.ranges(np.eye(len(before)), row_by_row)
        self.lower, self.upper = np.maximum(self.lower, lower), np.minimum(self.upper, upper)
        ratios = (self.upper - self.lower)[before > 0] / before[before > 0]
        return float(ratios.mean()) if len(ratios) else 1.0

    def try_suspects(self, every_row: bool) -> bool:
        """Bound the rows that the box's middle exceeds most, and `settle_limits`.

        A box overstates a row's range by about the root of n, which hides moderate outliers. With
        `every_row`, the other rows' M are lowered too.
        """
        if not self.settle_limits() or not self.outliers_left:
            return self.outliers_left >= 0
        ratios = (self.rows @ (self.lower / 2 + self.upper / 2) - self.limits) / self.excess
        suspects = np.flatnonzero(ratios > 0)
        suspects = suspects[np.argsort(-ratios[suspects])[:MOST_SUSPECTS]]
        if len(suspects) and every_row:
            self.most = np.minimum(self.most, -self._rough_minima(-self.rows))
            self.settle_limits()
            return self.try_suspects(every_row=False)
        if len(suspects):
            lower, upper = self.ranges(self.rows[suspects], row_by_row=False)
            self.least[suspects] = np.maximum(self.least[suspects], lower)
            self.most[suspects] = np.minimum(self.most[suspects], upper)
        return self.settle_limits()

    def _rough_minima(self, objectives: Array) -> Array:
        """Bound many objectives with one summed inequality each, made nearly parallel to it."""
        middle, radius = self.lower / 2 + self.upper / 2, self.upper / 2 - self.lower / 2
        wanted = _unit_rows(-objectives * radius)
        points = wanted.copy()
        for _ in range(DIRECTION_STEPS):
            ratios = ((middle + radius * points) @ self.rows.T - self.limits) / self.excess
            exceeded = self._worst_of_each_group(ratios)
            slopes = exceeded @ (self.rows * radius / self.excess[:, None])
            rates = np.einsum("kj,kj->k", slopes, wanted)
            surplus = np.einsum("kr,kr->k", ratios, exceeded) - self.outliers_left
            lengths = np.linalg.norm(points, axis=1)
            back = np.clip(surplus / np.maximum(rates, 1e-9), -lengths / 3, lengths / 3)
            points += (
                0.7 * lengths[:, None] * (wanted - _unit_rows(slopes)) - back[:, None] * wanted
            )
        with np.errstate(over="ignore", invalid="ignore"):
            multiples = np.einsum("kj,kj->k", -objectives * radius, wanted) / np.maximum(
                rates, 1e-9
            )
            multipliers = multiples[:, None] * exceeded / self.excess
        bounds = self._less_outliers(Minorant.of(objectives), multipliers, slice(None))
        return bounds.least(self.lower, self.upper)

    def _worst_of_each_group(self, ratios: Array) -> NDArray[np.bool_]:
        """Mark, for each point, the limit that it exceeds most in each group, if any."""
        exceeded = ratios > 0
        for marks, ratio in zip(exceeded, ratios, strict=True) if self.grouped else ():
            worst = np.zeros(len(self.failed))
            np.maximum.at(worst, self.owners, ratio)
            marks &= ratio == worst[self.owners]
        return exceeded

    def ranges(self, functions: Array, row_by_row: bool) -> tuple[Array, Array]:
        """Return certified lower and upper bounds, (K,) each, of `functions`, (K, n)."""
        objectives = np.vstack([functions, -functions])
        if not row_by_row and len(self.rows):
            # Where each objective is least on the ellipsoid that touches the box's faces.
            middle, radius = self.lower / 2 + self.upper / 2, self.upper / 2 - self.lower / 2
            scaled = objectives[: 2 * len(middle) + int(MOST_SEPARATED / len(self.rows))] * radius
            points = np.vstack(
                [middle - radius * _unit_rows(scaled), self.optima[: 2 * len(middle)]]
            )
            size = max(1, MOST_BLOCK_ENTRIES // len(self.rows))
            for start in range(0, len(points), size):
                self._separate(points[start : start + size])
        used = np.flatnonzero(self.watched | row_by_row)
        on_rows, on_cuts = self._propose(objectives, used)
        bounds = self._less_outliers(Minorant.of(objectives), on_rows, used)
        least = bounds.given(self.cuts, self.cut_limits, on_cuts).least(self.lower, self.upper)
        idle = np.flatnonzero(~on_cuts.any(axis=0))
        idle = idle[idle >= self.given]
        self.cuts, self.cut_limits = np.delete(self.cuts, idle, 0), np.delete(self.cut_limits, idle)
        least = np.fmax(least, Minorant.of(objectives).least(self.lower, self.upper))
        return least[: len(functions)], -least[len(functions) :]

    def branched(self, functions: Array, lower: Array, upper: Array) -> tuple[Array, Array]:
        """Narrow the ranges of `functions` to the exact ones, if that is affordable."""
        if not (self.outliers_left and 0 < len(self.rows) <= MOST_BRANCHED):
            return lower, upper
        # These load the compiler, which takes longer than most fits.
        from certest.ranges.branching import branched_minima, most_branches
        from certest.ranges.one_ball import Frame
        from certest.ranges.programs import Program

        objectives, groups = np.vstack([functions, -functions]), len(np.unique(self.owners))
        if (
            len(objectives) * most_branches(len(self.lower), groups, self.outliers_left)
            > MOST_PROGRAMS
        ):
            return lower, upper
        program = Program(self.lower[None], self.upper[None], self.rows[None], self.limits[None])
        program = program.cut(self.cuts[None, : self.given], self.cut_limits[None, : self.given])
        owners = np.append(self.owners, np.full(self.given, -1))
        frame = Frame.of_box(self.lower, self.upper)
        least = branched_minima(program, objectives[None], frame, owners, self.outliers_left)[0][0]
        return np.fmax(lower, least[: len(lower)]), np.fmin(upper, -least[len(lower) :])

    def _less_outliers(
        self, bounds: Minorant, multipliers: Array, used: slice | np.ndarray
    ) -> Minorant:
        """Use the `used` limits with any `multipliers`, and pay for the outliers that are left."""
        multipliers = np.where(np.isfinite(multipliers), np.maximum(multipliers, 0), 0)
        costs = np.zeros(len(multipliers))
        for at, each in enumerate(multipliers * self.excess[used] if self.outliers_left else ()):
            sums = np.bincount(self.owners[used], each)
            sums = sums[sums > 0]
            if len(sums) > self.outliers_left:
                sums = np.partition(sums, -self.outliers_left)[-self.outliers_left :]
            costs[at] = sums.sum() * (1 + (len(each) + 8) * EPS)
        return bounds.given(self.rows[used], self.limits[used], multipliers).lowered(costs)

    def _separate(self, points: Array) -> None:
        """Watch the limit that each of `points` exceeds most, and sum all that it exceeds."""
        ratios = (points @ self.rows.T - self.limits) / self.excess
        self.watched[ratios.argmax(axis=1)] = True
        if not self.outliers_left:
            return
        exceeded = self._worst_of_each_group(ratios)
        zero = Minorant.of(np.zeros(points.shape))
        cuts = self._less_outliers(zero, exceeded / self.excess, slice(None))
        sizes = np.maximum(np.abs(self.lower), np.abs(self.upper))
        roundoffs = 2 * (
            cuts.slope_roundoff @ sizes + cuts.constant_roundoff + EPS * np.abs(cuts.constant)
        )
        limits = roundoffs - cuts.constant
        useful = np.einsum("kj,kj->k", cuts.slope, points) > limits
        self.cuts = np.vstack([self.cuts, cuts.slope[useful]])
        self.cut_limits = np.concatenate([self.cut_limits, limits[useful]])

    def _propose(self, objectives: Array, used: np.ndarray) -> tuple[Array, Array]:
        """Solve the relaxation, in which group g is an outlier to a degree z_g from 0 to 1."""
        middle, radius = self.lower / 2 + self.upper / 2, self.upper / 2 - self.lower / 2
        rows = np.vstack([self.rows[used], self.cuts])
        limits = np.concatenate([self.limits[used], self.cut_limits]) - rows @ middle
        rows, scaled = rows * radius, objectives * radius
        units, sizes = (np.abs(each).sum(axis=1) + 1e-300 for each in (rows, scaled))
        matrix = sparse.csr_array(rows / units[:, None])
        limits, floor = np.clip(limits, -2 * units, 2 * units) / units, np.full(len(middle), -1.0)
        if self.outliers_left and len(used):
            owners = np.unique(self.owners[used], return_inverse=True)[1]
            count, entries = owners.max() + 1, -self.excess[used] / units[: len(used)]
            degrees = sparse.csr_array(
                (entries, (np.arange(len(used)), owners)), (len(rows), count)
            )
            budget = np.full((1, count), 1 / self.outliers_left)
            matrix = sparse.block_array([[matrix, degrees], [None, budget]], format="csr")
            limits, floor = np.append(limits, 1), np.append(floor, np.zeros(count))
        found, points = propose_multipliers(
            matrix, limits, floor, scaled / sizes[:, None], self.deadline
        )
        self.optima = middle + points * radius
        with np.errstate(over="ignore"):
            multipliers = found[:, : len(rows)] * sizes[:, None] / units
        return multipliers[:, : len(used)], multipliers[:, len(used) :]
