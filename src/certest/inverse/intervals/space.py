"""The signal set as the searches use it: a point inside it, finite boxes, and projection."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import null_space

from certest.common.checks import Array
from certest.inverse.intervals.certificates.programs import Multipliers, Program
from certest.inverse.intervals.certificates.region import region_of, widened
from certest.inverse.intervals.solvers.interior import Curvature, minimise
from certest.inverse.models.problem import InverseProblem

HORIZON = 1e6  # in units of an unknown's scale: how far a solver looks past an open side
_NEARLY = 1e-10  # the relative tolerance to which an estimate is in the set
_IDLE = 1e-6  # a multiplier with less than this share of the slope is taken for 0


class Space:
    """The set's N unknowns: the signal's n, and after them those that describe l_1 balls."""

    def __init__(self, problem: InverseProblem) -> None:
        self.problem, self.n = problem, problem.signals.dimension
        self.whole = region_of(problem.signals)
        self.A = widened(problem.mean_matrix, self.whole)
        self.targets = widened(problem.B, self.whole)
        self.lower, self.upper = self.whole.lower[0], self.whole.upper[0]
        self.is_bounded = bool(np.isfinite([self.lower, self.upper]).all())
        if (self.lower > self.upper).any():
            raise ValueError("The signal set is empty: its constraints contradict each other.")

    @cached_property
    def _unseen(self) -> Array:
        """(k, N): lines along which neither the set nor the readings change."""
        region, stated = self.whole, self.problem.uncertainty
        free = np.isinf(self.lower) & np.isinf(self.upper)
        if not free.any() or self.problem.families or stated.measured or stated.limits is not None:
            return np.empty((0, len(free)))
        rows = np.vstack([self.A, region.rows[0], region.E, *(b.rows[0] for b in region.balls)])
        rows = rows[:, free] / _or_one(np.abs(rows).max(axis=1, keepdims=True))
        units = _or_one(np.abs(rows).max(axis=0))
        lines = null_space(rows / units, rcond=1e-15).T / units
        unseen = np.zeros((len(lines), len(free)))
        unseen[:, free] = np.where(np.abs(lines * units) > 1e-14, lines, 0)
        return unseen

    @cached_property
    def is_undetermined(self) -> NDArray[np.bool_]:
        """(nu,): the quantities that change along such a line, and so have no bound."""
        change, sizes = self.targets @ self._unseen.T, np.abs(self.targets) @ np.abs(self._unseen.T)
        return np.asarray((np.abs(change) > 1e-13 * sizes).any(axis=1))

    @cached_property
    def region(self) -> Program:
        """The set, cut across those lines, which leaves the other quantities' ranges alone."""
        E = np.vstack([self.whole.E, self._unseen])
        return replace(self.whole, E=E, e=np.pad(self.whole.e, (0, len(self._unseen))))

    def regions(self, lower: Array, upper: Array) -> Program:
        """The set within each of the boxes (B, N)."""
        return self.region.within(lower, upper)

    @cached_property
    def _own_scale(self) -> float:
        """The size of the numbers that the set itself states."""
        region = self.whole
        sizes = [self.lower[: self.n], self.upper[: self.n]]
        systems = [(region.rows[0], region.limits[0]), (region.E, region.e)]
        systems += [(b.rows[0], np.abs(b.centre[0]) + b.radius[0]) for b in region.balls]
        for rows, limits in systems:
            sizes.append(limits / _or_one(np.abs(rows[:, : self.n]).max(axis=1)))
        every = np.abs(np.concatenate(sizes))
        return float(every[np.isfinite(every)].max(initial=0))

    def scales(self, sizes: Array) -> Array:
        """(B, N): how large each unknown would be if it alone gave readings of `sizes` (B,)."""
        lengths = np.abs(self.A).max(axis=0)
        lengths = np.where(lengths > 0, lengths, lengths.max() or 1)
        return _or_one(sizes[:, None] / lengths + self._own_scale)

    def finite(self, lower: Array, upper: Array, reach: Array) -> tuple[Array, Array]:
        """Boxes for a solver: open sides lie `reach` away, and every side has some length."""
        origin = np.clip(0, lower, upper)
        lower = np.where(np.isinf(lower), origin - reach, lower)
        upper = np.where(np.isinf(upper), origin + reach, upper)
        least = 1e-13 * (np.abs(lower) + np.abs(upper)) + 1e-20 * reach
        room = np.maximum(least - (upper - lower), 0)
        return lower - room, upper + room

    def nearest(self, points: Array, gap: float) -> Array:
        """Points (B, N) of the set near `points`. A larger `gap` keeps them further inside."""
        size = _or_one(np.abs(points).max(axis=1, keepdims=True) + self._own_scale)
        lower, upper = self.finite(self.lower + 0 * points, self.upper + 0 * points, 1e3 * size)
        units, origin = np.minimum(upper - lower, size), (lower + upper) / 2
        squares = (units**-2.0)[:, None, :, None] * np.eye(points.shape[1])
        P = Curvature(squares, np.zeros((1, 1, 1)), units[:, None])
        slopes = ((origin - points) / units**2)[:, None]
        found = minimise(self.regions(lower, upper), slopes, origin, lambda _: gap, P)
        return self._on_equalities(found.points[:, 0])

    def _on_equalities(self, points: Array) -> Array:
        E = self.region.E
        points = points - (points @ E.T - self.region.e) @ np.linalg.pinv(E).T
        return np.clip(points, self.lower, self.upper)

    @cached_property
    def anchor(self) -> Array:
        """(N,): a point well inside the set."""
        closed = np.isfinite(self.lower) & np.isfinite(self.upper)
        middle = np.where(closed, self.lower, 0) / 2 + np.where(closed, self.upper, 0) / 2
        aim = np.where(closed, middle, np.clip(0, self.lower, self.upper))
        if closed.all() and self.problem.signals.contains(aim[: self.n], 0) and len(aim) == self.n:
            return np.asarray(aim)
        for gap in (1e-2, 1e-10):
            if self.problem.signals.contains((point := self.nearest(aim[None], gap)[0])[: self.n]):
                return np.asarray(point)
        if len(aim) == self.n and self.problem.signals.contains(aim):
            return np.asarray(aim)
        raise ValueError(
            "No signal was found in the signal set: its constraints contradict each other, or "
            "leave it next to no room."
        )

    def inside(self, points: Array) -> Array:
        """`points` (B, N), moved towards the anchor as far as it takes to be in the set."""
        signals = self.problem.signals
        points = np.where(np.isfinite(points).all(axis=1, keepdims=True), points, self.anchor)
        points = self._on_equalities(points)
        if len(outside := np.flatnonzero(~signals.contains(points[:, : self.n], _NEARLY))):
            steps, kept = points[outside] - self.anchor, np.zeros((len(outside), 1))
            for share in 0.5 ** np.arange(1, 45):
                trial = self.anchor + (kept + share) * steps
                kept += share * signals.contains(trial[:, : self.n], _NEARLY)[:, None]
            points[outside] = self.anchor + kept * steps
        return points


def without_idle(program: Program, objectives: Array, found: Multipliers) -> Multipliers:
    """`found`, with the multipliers of slack rows at exactly 0, as an open side needs them."""
    weights = found.rows * np.abs(program.rows).max(axis=-1)[:, None]
    is_idle = weights < _IDLE * np.abs(objectives).max(axis=-1, keepdims=True)
    return replace(found, rows=np.where(is_idle, 0, found.rows))


def _or_one(sizes: Array) -> Array:
    return np.where(sizes > 0, sizes, 1)
