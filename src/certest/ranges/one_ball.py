"""Bring a batch of programs to the form of the active-set method, and its results back.

That method takes one ball, in coordinates in which it is the unit ball. Here it is a weighted sum
of the programs' balls.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from certest.common.checks import Array
from certest.common.threads import in_parallel
from certest.ranges.active_set import Indices, Sets, Solutions, Tasks, solve
from certest.ranges.duality import images
from certest.ranges.programs import Ball, DualVariables, Program, joined, taken

_TOLERANCE = 1e-7  # the share of a row's slack at the origin by which an optimum may exceed it
_FIT_TOLERANCE = 1e-12
_GAP = 1e-5  # of the narrowest interval that a ball could give
_RIDGE = 1e-2  # a move across the whole box uses up this share of a ball's radius
_BLOCK_WORK = 2**21  # problems times unknowns squared, in one call of the compiled method


@dataclass(frozen=True, eq=False)
class Frame:
    """Where a solver starts, and how large it takes each unknown to be."""

    origin: Array  # (B, n): a point of each set, if one is known
    units: Array  # (B, n): the box's widths, made finite and positive
    deadline: float = np.inf  # of `time.monotonic`; problems that begin later get no multipliers
    effort: Literal["least", "some", "full"] = "full"  # towards the best multipliers
    guesses: Indices | None = None  # (B, j): the active rows of a similar problem

    @staticmethod
    def of_box(lower: Array, upper: Array) -> "Frame":
        """For one set in a finite box (n,)."""
        return Frame((lower / 2 + upper / 2)[None], (upper - lower + 1e-100)[None])

    def __getitem__(self, which: NDArray[Any] | slice) -> "Frame":
        guesses = None if self.guesses is None else self.guesses[which]
        return Frame(
            self.origin[which], taken(self.units, which), self.deadline, self.effort, guesses
        )


@dataclass(frozen=True, eq=False)
class Omissions:
    """Problem k of set b ignores the rows of the group `dropped[b, k]`. See `Tasks`."""

    groups: Indices  # (r,)
    dropped: Indices  # (B, K)
    cutoffs: Array  # (B,): values of the objective, which is the same in all K problems


@dataclass(frozen=True, eq=False)
class Proposal:
    """Points (B, K, n) and their multipliers. Nothing about them is verified.

    For K = 1, `axes` (B, n, n) times its transpose is the inverse of the weighted squares' Hessian,
    along the rows that are active. So for a fit, it is the point's covariance.
    """

    points: Array
    multipliers: DualVariables
    is_feasible: NDArray[np.bool_]  # (B, K): whether the rows could be met
    axes: Array

    def take(self, places: tuple[Indices, Indices], other: "Proposal", chosen: Indices) -> None:
        """Put the `chosen` of other's sets, which have K = 1, in these places."""
        for mine, theirs in zip(self._arrays(), other._arrays(), strict=True):
            mine[places] = theirs[chosen, 0]

    def _arrays(self) -> list[np.ndarray]:
        y = self.multipliers
        return [self.points, self.is_feasible, y.active, y.values, *y.balls]


def minima(
    program: Program, objectives: Array, frame: Frame, omissions: Omissions | None, weights: Array
) -> Proposal:
    """Minimise `objectives` (B, K, n), where the balls' squared gauges have a mean of at most 1.

    The `weights` (B, L) of that mean add up to 1.
    """
    batch, n = frame.origin.shape
    scales = [np.sqrt(w) / ball.radius for w, ball in zip(weights.T, program.balls, strict=True)]
    if program.balls:
        transforms, shift, floor, condition = _whitening(program.balls, scales, frame)
        radii = np.sqrt(np.maximum(1 - floor**2, 1e-12))
    else:
        transforms = np.broadcast_to(frame.units, (batch, n))[:, None] * np.eye(n)
        shift, radii, condition = np.zeros((batch, n)), np.full(batch, np.inf), np.ones(batch)
    sets = _sets(program, frame, transforms, shift, radii, _TOLERANCE)
    sets = sets._replace(ceilings=condition / _GAP)
    aims = objectives @ transforms
    sizes = np.sqrt(np.vecdot(aims, aims))[..., None] + 1e-300
    tasks = _tasks(aims / sizes)
    if omissions:
        cutoffs = omissions.cutoffs - np.vecdot(objectives[:, 0], frame.origin + shift)
        with np.errstate(over="ignore"):
            cutoffs = cutoffs / sizes[:, 0, 0]
        tasks = Tasks(tasks.objectives, omissions.groups, omissions.dropped, cutoffs)
    found = _solved(sets, tasks, frame.deadline)
    return _proposal(program.balls, scales, frame.origin, sets, shift, found, np.nan_to_num(sizes))


def best_fits(program: Program, fit: Ball, frame: Frame, weights: Array) -> Proposal:
    """Minimise the squared residuals of `fit`, plus the balls' squared gauges times `weights`."""
    (batch, n), balls = frame.origin.shape, (*program.balls, fit)
    scales = [np.sqrt(w) / ball.radius for w, ball in zip(weights.T, program.balls, strict=True)]
    scales.append(np.ones(batch))
    transforms, shift, *_ = _whitening(balls, scales, frame)
    sets = _sets(program, frame, transforms, shift, np.full(batch, np.inf), _FIT_TOLERANCE)
    found = _solved(sets, _tasks(np.zeros((batch, 1, n))), np.inf)
    return _proposal(balls, scales, frame.origin, sets, shift, found, np.ones((1, 1, 1)))


def _whitening(
    balls: Sequence[Ball], scales: Sequence[Array], frame: Frame
) -> tuple[Array, Array, Array, Array]:
    """A triangle T (B, n, n), a shift (B, n) and a floor (B,), for u = origin + shift + T v.

    The fourth result is about T's condition number, whatever the units of u.

    The balls' squared residuals, times the squared `scales` (B,), add up to |v|^2 + floor^2. A
    small ridge about the origin is among them, so that T exists where the balls are cylinders.
    """
    batch, n = frame.origin.shape
    sizes = [ball.rows.shape[1] for ball in balls]
    system = np.zeros((batch, sum(sizes) + n + 1, n + 1))
    for ball, scale, stop, size in zip(balls, scales, np.cumsum(sizes), sizes, strict=True):
        system[:, stop - size : stop, :n] = scale[:, None, None] * ball.rows
        system[:, stop - size : stop, n] = -scale[:, None] * ball.residuals(frame.origin)
    system[:, sum(sizes) + np.arange(n), np.arange(n)] = _RIDGE / np.sqrt(n) / frame.units
    triangle = np.asarray(np.linalg.qr(system, mode="r"))
    transforms = np.linalg.inv(triangle[:, :n, :n])
    squares = (
        np.vecdot(transforms, transforms) * np.einsum("bij,bij->bj", triangle, triangle)[:, :n]
    )
    shift = np.matvec(transforms, triangle[:, :n, n])
    return transforms, shift, np.abs(triangle[:, n, n]), np.sqrt(squares.sum(axis=1))


def _sets(
    program: Program, frame: Frame, transforms: Array, shift: Array, radii: Array, tolerance: float
) -> Sets:
    origin = frame.origin
    guesses = np.empty((len(origin), 0), np.intp) if frame.guesses is None else frame.guesses
    rows, box = program.rows, (program.upper - origin, origin - program.lower)
    slacks = joined(program.limits - images(rows, origin), *box)
    limits = slacks - joined(images(rows, shift), shift, -shift) if shift.any() else slacks
    # Rounding would otherwise set the two rows of an equality against each other.
    sizes = 1e-15 * (np.abs(origin) + np.abs(shift))
    rounding = joined(images(program.row_sizes, sizes), sizes, sizes)
    return Sets(
        rows, transforms, limits, tolerance * np.abs(slacks) + rounding, radii, radii, guesses
    )


def _tasks(objectives: Array) -> Tasks:
    no_groups = np.empty(0, np.intp), np.zeros(objectives.shape[:2], np.intp)
    return Tasks(objectives, *no_groups, np.full(len(objectives), np.inf))


def _solved(sets: Sets, tasks: Tasks, deadline: float) -> Solutions:
    """Run the method on blocks of the tasks, in parallel.

    Several objectives each start from the point that is nearest to the ball's centre, so the
    blocks do not change their results.
    """
    batch, count, n = tasks.objectives.shape
    from_nearest = count > 1 and not len(tasks.groups)
    across = max(32, _BLOCK_WORK // n**2) if from_nearest else count
    down = max(1, _BLOCK_WORK // (min(count, across) * n**2))
    found = _zeros(batch, count, n)

    def run(block: tuple[slice, slice]) -> None:
        if time.monotonic() > deadline:
            return
        aims, dropped = tasks.objectives[block], tasks.dropped[block]
        if from_nearest:
            aims, dropped = joined(np.zeros((1, 1, n)), aims), joined(dropped[:, :1], dropped)
        own = Sets(*(_writable(taken(part, block[0])) for part in sets))
        part, cutoffs = _zeros(*aims.shape), tasks.cutoffs[block[0]]
        solve(own, Tasks(*map(_writable, (aims, tasks.groups, dropped, cutoffs))), part)
        for whole, array in zip(found[:-1], part, strict=False):
            whole[block] = array[:, int(from_nearest) :]
        found.axes[block[0]] = part.axes

    blocks = [
        (slice(first, first + down), slice(column, column + across))
        for first in range(0, batch, down)
        for column in range(0, count, across)
    ]
    list(in_parallel(run, blocks))
    return found


def _writable(array: np.ndarray) -> np.ndarray:
    """In the one layout for which the method is compiled."""
    return np.require(array, requirements=["C", "W"])


def _zeros(batch: int, count: int, n: int) -> Solutions:
    return Solutions(
        np.zeros((batch, count, n)),
        np.full((batch, count, n + 1), -1, np.intp),
        np.zeros((batch, count, n + 1)),
        np.zeros((batch, count)),
        np.zeros((batch * (count == 1), n, n)),
    )


def _proposal(
    balls: Sequence[Ball],
    scales: Sequence[Array],
    origin: Array,
    sets: Sets,
    shift: Array,
    found: Solutions,
    sizes: Array,
) -> Proposal:
    """Back in the user's coordinates, for objectives that were divided by `sizes` (B, K, 1)."""
    moves = shift[:, None] + found.points @ sets.transforms.mT
    is_feasible = found.curvatures < np.inf
    curvatures = np.where(is_feasible, found.curvatures, 0)[..., None] * sizes
    on_balls = []
    for ball, scale in zip(balls, scales, strict=True):
        residuals = ball.residuals(origin)[:, None] + moves @ ball.rows.mT
        on_balls.append(curvatures * scale[:, None, None] ** 2 * residuals)
    multipliers = DualVariables(found.active, found.multipliers * sizes, tuple(on_balls))
    axes = found.axes
    if len(axes):
        axes = sets.transforms - sets.transforms @ axes.mT @ axes
    return Proposal(origin[:, None] + moves, multipliers, is_feasible, axes)
