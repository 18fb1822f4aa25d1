"""The signal set as the searches use it: points inside it, the unknowns' scales, and projection."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from certest.common.checks import Array
from certest.inverse.intervals.certificates.region import region_of, widened
from certest.inverse.intervals.certificates.unseen import balancing_factors, unseen_lines
from certest.inverse.models.problem import InverseProblem
from certest.ranges.one_ball import Frame
from certest.ranges.programs import Ball, Program
from certest.ranges.solver import BALL_EXCESS, least_squares

# In units of an unknown's scale: a wider box counts as open, and a solver takes an open one to have
# the second width. It looks a few hundred times as far.
HORIZON, _OPEN_WIDTH = 1e4, 1e2
_NEARLY = 1e-10  # the relative tolerance to which an estimate is in the set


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
        rows = np.vstack([self.A, region.rows[0], *(ball.rows[0] for ball in region.balls)])
        lines = unseen_lines(rows[:, free])
        unseen = np.zeros((len(lines), len(free)))
        unseen[:, free] = lines
        return unseen

    @cached_property
    def is_undetermined(self) -> NDArray[np.bool_]:
        """(nu,): the quantities that change along such a line, and so have no bound."""
        change, sizes = self.targets @ self._unseen.T, np.abs(self.targets) @ np.abs(self._unseen.T)
        return np.asarray((np.abs(change) > 1e-13 * sizes).any(axis=1))

    @cached_property
    def region(self) -> Program:
        """The set, cut across those lines, which leaves the other quantities' ranges alone."""
        across = self._unseen * self._column_sizes**2
        return self.whole.cut(np.vstack([across, -across])[None], np.zeros((1, 2 * len(across))))

    @cached_property
    def row_factors(self) -> Array:
        """(m,): those that undo the readings' units."""
        return balancing_factors(self.A)[0]

    @cached_property
    def _column_sizes(self) -> Array:
        lengths = np.abs(self.row_factors[:, None] * self.A).max(axis=0)
        return np.where(
            lengths > 0, lengths, lengths[lengths > 0].min(initial=np.inf) if lengths.any() else 1
        )

    def scales(self, readings: Array, rows: Any = slice(None), excepted: int = 0) -> Array:
        """(B, N): how large each unknown would be if it alone gave the `readings` (B, k).

        They are those of some `rows` of the matrix. The `excepted` largest do not count.
        """
        sizes = np.abs(readings) * self.row_factors[rows]
        size = np.sort(sizes, axis=1)[:, -1 - excepted] if excepted else sizes.max(axis=1)
        scales = size[:, None] / self._column_sizes + np.abs(self.smallest)
        return _or_one(np.where(self.A.any(axis=0), scales, scales + np.abs(self.anchor)))

    def frame(
        self, origin: Array, box: tuple[Array, Array], scales: Array, deadline: float = np.inf
    ) -> Frame:
        """For a solver that starts at `origin` (B, N), in a box whose sides may be open."""
        widths = np.where(box[1] - box[0] < HORIZON * scales, box[1] - box[0], _OPEN_WIDTH * scales)
        return Frame(origin, np.maximum(widths, 1e-13 * scales), deadline)

    @cached_property
    def own_scales(self) -> Array:
        """(N,): the box's widths or, where it is open, the largest number that the set states."""
        region = self.whole
        sizes = [self.lower[: self.n], self.upper[: self.n]]
        systems = [(region.rows[0], region.limits[0])]
        systems += [(b.rows[0], np.abs(b.centre[0]) + b.radius[0]) for b in region.balls]
        for rows, limits in systems:
            sizes.append(limits / _or_one(np.abs(rows[:, : self.n]).max(axis=1)))
        every, widths = np.abs(np.concatenate(sizes)), self.upper - self.lower
        is_sized = np.isfinite(widths) & (widths > 0)
        return np.asarray(np.where(is_sized, widths, every[np.isfinite(every)].max(initial=0)))

    def nearest(self, points: Array, shrinkage: float = 1.0) -> Array:
        """The points (B, N) nearest to `points` in the set, whose balls have this `shrinkage`."""
        region = self.region
        if not (region.rows.size or region.balls):
            return np.clip(points, self.lower, self.upper)
        is_open = np.isinf(self.upper - self.lower)
        units = _or_one(self.own_scales + is_open * np.abs(points).max(axis=1, keepdims=True))
        units[:, self.n :] *= 1e3  # only the signal has to be near
        weights = 1e3 / units  # a fit is accurate to a fraction of 1
        distance = Ball(np.eye(points.shape[1]) * weights[:, None], points * weights, np.ones(1))
        balls = tuple(replace(ball, radius=shrinkage * ball.radius) for ball in region.balls)
        found = least_squares(
            replace(region, balls=balls), distance, Frame(points, HORIZON * units)
        )
        return np.clip(found.points[:, 0], self.lower, self.upper)

    def contains(self, points: Array) -> NDArray[np.bool_]:
        """Whether each of `points` (B, N) within the box is in the set."""
        if not (self.whole.rows.size or self.whole.balls):
            return np.ones(len(points), dtype=bool)
        return self.problem.signals.contains(points[:, : self.n], _NEARLY)

    @cached_property
    def anchor(self) -> Array:
        """(N,): a point of the set near the middle of its box, and well inside its balls."""
        closed = np.isfinite(self.lower) & np.isfinite(self.upper)
        middle = np.where(closed, self.lower, 0) / 2 + np.where(closed, self.upper, 0) / 2
        aim = np.where(closed, middle, np.clip(0, self.lower, self.upper))[None]
        for shrinkage in (0.5, 0.9, 0.99, 0.9999):
            if self.contains(point := self.nearest(aim, shrinkage))[0]:
                return np.asarray(point[0])
        raise ValueError(
            "No signal was found in the signal set: its constraints contradict each other, or "
            "leave it next to no room."
        )

    @cached_property
    def smallest(self) -> Array:
        """(N,): the point of the set that is nearest to 0."""
        return np.asarray(self.inside(self.nearest(np.zeros((1, len(self.lower)))))[0])

    def inside(self, points: Array) -> Array:
        """`points` (B, N), moved into the set if a solver has left them just outside it."""
        points = np.where(np.isfinite(points).all(axis=1, keepdims=True), points, self.anchor)
        points = np.clip(points, self.lower, self.upper)
        outside = np.flatnonzero(~self.contains(points))
        if len(outside) and self.whole.balls:
            points[outside] += 2 * BALL_EXCESS * (self.anchor - points[outside])
            outside = outside[~self.contains(points[outside])]
        if len(outside):
            points[outside] = self.nearest(points[outside], 1 - BALL_EXCESS)
            outside = outside[~self.contains(points[outside])]
        if len(outside):
            steps, kept = points[outside] - self.anchor, np.zeros((len(outside), 1))
            for share in 0.5 ** np.arange(1, 30):
                kept += share * self.contains(self.anchor + (kept + share) * steps)[:, None]
            points[outside] = self.anchor + kept * steps
        return points


def _or_one(sizes: Array) -> Array:
    return np.where(sizes > 0, sizes, 1)
