"""Propose optima and multipliers for a batch of programs.

Several balls are replaced by a weighted sum of their inequalities, which they imply. Newton's
method then adjusts the weights until each ball holds. A ball's gauge is the length of its residual
over its radius.
"""

import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from certest.common.checks import Array
from certest.common.threads import in_parallel
from certest.ranges import first_order
from certest.ranges.active_set import Indices
from certest.ranges.duality import images
from certest.ranges.one_ball import Frame, Omissions, Proposal, best_fits, minima
from certest.ranges.programs import Ball, Program

LARGEST_FACTORED = 1000  # unknowns; past that, only products with the matrices are taken
BALL_EXCESS = 1e-6  # by which a fit may exceed the squared gauge 1
_TOLERANCE = 2e-3  # the share of the move from the origin by which an optimum may exceed a ball
_FIRST_WEIGHT = 1e-3  # of the balls before the last, which often do not bind
_THINNEST = 3e-8  # of the box: the least radius that a ball is given
_TILT = 1e-9
_MOST_UNSCREENED = 10_000  # objectives times unknowns
_MOST_STEPS = 25
_LONGEST_STEP = 4.0  # in the logarithm of a weight
_BLOCK_NUMBERS = 2**18


def linear_minima(
    program: Program, objectives: Array, frame: Frame, omissions: Omissions | None = None
) -> Proposal:
    """Minimise each of `objectives` (B or 1, K, n) on its set. An objective of NaN is skipped."""
    (batch, n), count = frame.origin.shape, objectives.shape[1]
    if n > LARGEST_FACTORED and 4 * count < n and not omissions:
        return first_order.minima(program, np.broadcast_to(objectives, (batch, count, n)), frame)
    if count * n > _MOST_UNSCREENED and not omissions:
        objectives = _without_attained(program, objectives, frame)
    objectives = np.broadcast_to(_tilted(program, objectives, frame), (batch, count, n))
    program, weights = (
        _thickened(program, frame),
        np.full((batch, len(program.balls)), _FIRST_WEIGHT),
    )
    weights[:, -1:] = 1
    weights /= weights.sum(axis=1, keepdims=True)
    found = minima(program, objectives, frame, omissions, weights)
    if len(program.balls) < 2 or frame.effort == "least":
        return found
    is_outside = _is_outside(program.balls, found.points, frame.origin)
    sets, which = np.nonzero(is_outside & found.is_feasible & ~np.isnan(objectives[..., 0]))
    size = max(1, _BLOCK_NUMBERS // (n * (program.rows.shape[1] + 4 * n)))

    def improve(first: int) -> None:
        places = sets[first : first + size], which[first : first + size]
        _with_own_weights(program, objectives, frame, omissions, places, found)

    list(in_parallel(improve, range(0, len(sets), size)))
    return found


def _with_own_weights(
    program: Program,
    objectives: Array,
    frame: Frame,
    omissions: Omissions | None,
    places: tuple[Indices, Indices],
    found: Proposal,
) -> None:
    """Improve `found` in these places, each of which is a set and an objective."""
    sets, which = places
    search, first = _WeightSearch(len(sets), len(program.balls)), found.points[places]
    floor = np.vecdot(first - frame.origin[sets], objectives[places])
    guesses = found.multipliers.active[places]
    for _ in range(_MOST_STEPS):
        if not len(sets) or time.monotonic() > frame.deadline:
            return
        own, aims, without = program[sets], objectives[sets, which, None], None
        if omissions:
            dropped = omissions.dropped[sets, which, None]
            without = Omissions(omissions.groups, dropped, np.full(len(sets), np.inf))
        weights = search.weights / search.weights.sum(axis=1, keepdims=True)
        trial = minima(own, aims, replace(frame[sets], guesses=guesses), without, weights)
        moves = trial.points - frame.origin[sets, None]
        values = np.where(trial.is_feasible, np.vecdot(moves, aims), np.inf)[:, 0]
        better = np.flatnonzero(values > np.maximum(floor, search.best))
        found.take((sets[better], which[better]), trial, better)
        pending = (_is_outside(own.balls, trial.points, frame.origin[sets]) & trial.is_feasible)[
            :, 0
        ]
        # The sum may have room to spare at a vertex, so the gauges are only made equal.
        search.advance(values, _newton_steps(own.balls, weights, trial, weights), pending)
        sets, which, floor = sets[pending], which[pending], floor[pending]
        guesses = trial.multipliers.active[pending, 0]


def least_squares(program: Program, fit: Ball, frame: Frame, exact: bool = True) -> Proposal:
    """Minimise the length of `fit.residuals` on each set, as its K = 1 problem.

    The last of the balls' multipliers is that of `fit`. They prove a lower bound of that length,
    or that the set is empty. Unless it must be `exact`, the point may exceed the rows a little.
    """
    if frame.origin.shape[1] > LARGEST_FACTORED and not (
        exact and (program.rows.size or program.balls)
    ):
        return first_order.best_fits(program, fit, frame)
    found = best_fits(program, fit, frame, np.zeros((len(frame.origin), len(program.balls))))
    if not program.balls:
        return found
    gauges = _gauges(program.balls, found.points)[:, 0]
    sets = np.flatnonzero((gauges > 1).any(axis=1) & found.is_feasible[:, 0])
    search = _WeightSearch(len(sets), len(program.balls))
    for _ in range(_MOST_STEPS):
        if not len(sets):
            break
        own, weights = program[sets], search.weights
        start = replace(frame[sets], guesses=found.multipliers.active[sets, 0])
        trial = best_fits(own, fit[sets], start, weights)
        excess = _gauges(own.balls, trial.points)[:, 0] ** 2 - 1
        values = np.sum(fit[sets].residuals(trial.points[:, 0]) ** 2, axis=1) + np.vecdot(
            weights, excess
        )
        # A weight times its ball's excess is about what the sum of squares has yet to change.
        pending = np.asarray(
            ((excess > BALL_EXCESS) | (weights * np.abs(excess) > 2e-2)).any(axis=1)
        )
        better = np.flatnonzero((values > search.best) | ~pending)
        found.take((sets[better], 0 * better), trial, better)
        found.axes[sets[better]] = trial.axes[better]
        search.advance(values, _newton_steps(own.balls, weights, trial, 0 * weights), pending)
        sets = sets[pending]
    return found


class _WeightSearch:
    """Raises B lower bounds by steps in the logarithms of L weights, halving a step that fails."""

    def __init__(self, batch: int, balls: int) -> None:
        self.best = np.full(batch, -np.inf)
        self._logs, self._steps = np.zeros((2, batch, balls))

    @property
    def weights(self) -> Array:
        """(B, L): those to try next."""
        return np.exp(np.clip(self._logs + self._steps, -30, 70))

    def advance(self, values: Array, steps: Array, pending: np.ndarray) -> None:
        """Take the bounds that `weights` gave and the next steps, and keep those `pending`."""
        is_better = (values >= self.best - 1e-5 * np.abs(self.best))[:, None]
        self._logs = (self._logs + is_better * self._steps)[pending]
        self._steps = np.where(is_better, steps, self._steps / 2)[pending]
        self.best = np.fmax(self.best, values)[pending]


def _newton_steps(balls: Sequence[Ball], weights: Array, found: Proposal, mean: Array) -> Array:
    """(B, L): damped changes in the weights' logarithms, towards gauges of 1.

    The gauges' excesses over 1 are measured from their average with the weights `mean`.
    """
    points, gauges = found.points[:, 0], np.maximum(_gauges(balls, found.points)[:, 0], 1e-10)
    slopes = [np.vecmat(b.residuals(points), b.rows) / b.radius[:, None] ** 2 for b in balls]
    along = np.stack(slopes, axis=1) @ found.axes
    rates, excess = along @ along.mT * weights[:, None], (gauges**2 - 1) / 2
    excess -= np.vecdot(mean, excess)[:, None]
    # A ball that its own weight hardly moves takes the longest step, and leaves the others alone.
    own = np.einsum("bii->bi", rates)
    own[:] = 1.01 * np.maximum(own, np.abs(excess) / _LONGEST_STEP) + 1e-12
    steps = np.nan_to_num(np.linalg.solve(rates, excess[..., None])[..., 0])
    return np.asarray(
        steps / np.maximum(np.abs(steps).max(axis=1, keepdims=True) / _LONGEST_STEP, 1)
    )


def _gauges(balls: Sequence[Ball], points: Array) -> Array:
    """(B, K, L), at points (B, K, n)."""
    lengths = [
        np.linalg.norm(points @ ball.rows.mT - ball.centre[:, None], axis=-1) / ball.radius[:, None]
        for ball in balls
    ]
    return np.stack(lengths, axis=-1)


def _is_outside(balls: Sequence[Ball], points: Array, origin: Array) -> np.ndarray:
    """(B, K): whether some ball is exceeded by more than the tolerance."""
    moves = _gauges([replace(b, centre=images(b.rows, origin)) for b in balls], points)
    return np.asarray((_gauges(balls, points) - 1 > _TOLERANCE * moves).any(axis=-1))


def _without_attained(program: Program, objectives: Array, frame: Frame) -> Array:
    """With NaN for each objective that reaches the box's own bound by moving only its unknowns."""
    ends = np.where(objectives > 0, program.lower[:, None], program.upper[:, None])
    is_closed = ((objectives == 0) | np.isfinite(ends)).all(axis=-1)
    points = np.where((objectives == 0) | np.isinf(ends), frame.origin[:, None], ends)
    is_attained = is_closed & (points @ program.rows.mT <= program.limits[:, None]).all(axis=-1)
    if program.balls:
        is_attained &= (_gauges(program.balls, points) <= 1).all(axis=-1)
    return np.where(is_attained[..., None], np.nan, objectives)


def _thickened(program: Program, frame: Frame) -> Program:
    """With no ball so thin that rounding would spoil the multipliers."""
    widths = np.where(np.isinf(program.upper - program.lower), 0, _THINNEST * frame.units)
    balls = [
        replace(ball, radius=np.maximum(ball.radius, images(np.abs(ball.rows), widths).max(axis=1)))
        for ball in program.balls
    ]
    return replace(program, balls=tuple(balls))


def _tilted(program: Program, objectives: Array, frame: Frame) -> Array:
    """Perturb the objectives, so that the true ones' reduced costs point away from open sides."""
    outward = 1.0 * np.isinf(program.upper) - np.isinf(program.lower)
    if not outward.any():
        return objectives
    sizes = np.matvec(np.abs(objectives), frame.units)[..., None]
    return np.asarray(objectives - _TILT * sizes * (outward / frame.units)[:, None])
