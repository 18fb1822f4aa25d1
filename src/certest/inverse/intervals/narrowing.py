"""Find the range of linear functions over the signals that pass the tests.

Margins that depend on the signal are made linear on a box that is already proved. The ranges give
a smaller box, and so on. Each end is taken from `Program.least`, never from the solver.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from certest.common.checks import Array
from certest.inverse.intervals.certificates.acceptance import Bands
from certest.inverse.intervals.certificates.boxes import closed_box, propagated_box
from certest.inverse.intervals.certificates.programs import Ball, Multipliers, Program
from certest.inverse.intervals.certificates.region import widened
from certest.inverse.intervals.solvers.interior import Proposal, minimise
from certest.inverse.intervals.space import HORIZON, Space, without_idle
from certest.ranges.duality import Minorant
from certest.ranges.propagation import propagated

_TOL = 1e-3  # of an end's distance from the middle of the accepted signals
_MOST_ROUNDS = 8
_LEAST_GAIN = 0.01  # of the widths, for another round to follow


@dataclass(frozen=True, eq=False)
class Accepted:
    """What is known of the accepted signals of B observations. Its arrays change in place."""

    lower: Array  # (B, N): a proved box
    upper: Array
    scales: Array  # (B, N): the sizes of unknowns that the box leaves open
    point: Array  # (B, N): the one that passes the tests most easily, or a guess
    misfit: Array  # (B,): the factor on all margins that this point needs
    is_empty: NDArray[np.bool_]

    def __getitem__(self, which: NDArray[np.intp]) -> "Accepted":
        return Accepted(*(array[which] for array in vars(self).values()))


def first_box(space: Space, readings: Bands, spared: int = 0) -> Accepted:
    """From the tests of single readings, of which `spared` may be wrong."""
    rows, limits, rates = readings.unbounded_form()
    rows, rates, batch = widened(rows, space.region), widened(rates, space.region), len(limits)
    sizes = np.sort(np.abs(limits) * readings.used, axis=1)[:, -1 - 2 * spared]
    scales = space.scales(sizes)
    lower, upper = (np.tile(end, (batch, 1)) for end in (space.lower, space.upper))
    lower, upper = propagated_box(rows, limits, rates, lower, upper, spared)
    if np.isinf([lower, upper]).any():
        region = space.region
        lower, upper = propagated(region.rows, region.limits, lower, upper)
    is_empty = np.asarray((lower > upper).any(axis=1))
    lower, upper = np.minimum(lower, upper), np.maximum(lower, upper)
    sides = np.flatnonzero(np.isinf(np.hstack([lower, upper])).any(axis=0))
    if len(sides) and not spared:
        unit = np.eye(lower.shape[1])
        objectives = np.vstack([unit, -unit])[None, sides]
        program = space.regions(lower, upper).cut(rows, limits)
        visible = program.within(*space.finite(lower, upper, HORIZON * scales))
        margins = readings.allowance + readings.disturbance.growth[0] + 1e-6 * sizes[:, None]
        point, misfit, _ = _deepest(visible, margins, False)
        # Only the multipliers matter, so rows that no signal meets may be loosened.
        loose = np.zeros_like(program.limits[:, :1]) + np.zeros(program.limits.shape)
        loose[:, -limits.shape[1] :] = np.maximum(2 * misfit - 2, 0)[:, None] * margins
        found = _ends(replace(visible, limits=visible.limits + loose), objectives, point)
        multipliers = without_idle(program, objectives, found.multipliers)
        spent = np.maximum(np.nan_to_num(multipliers.rows[..., -limits.shape[1] :]), 0) @ rates
        minorant = program.minorant(objectives, multipliers)
        lower, upper = closed_box(minorant, spent * (1 + 1e-12), sides, lower, upper, scales)
    point = np.clip(space.anchor, lower, upper)
    return Accepted(lower, upper, scales, point, np.where(is_empty, np.inf, 0), is_empty)


def narrow(
    space: Space,
    known: Accepted,
    tests: list[Bands],
    ball: Ball | None,
    targets: Array,
    rounds: int = _MOST_ROUNDS,
) -> tuple[Array, Array]:
    """Proved ends (B, K) of `targets` (K, N). `known` is brought up to date."""
    n, count = space.n, len(targets)
    objectives = np.vstack([targets, -targets])
    ends = Minorant.of(objectives[None]).least(known.lower, known.upper)
    bent = _bent_unknowns(tests, known, n) if rounds > 1 else np.empty(0, dtype=int)
    unit = np.eye(targets.shape[1])[bent]
    every, places = _distinct(np.vstack([objectives, unit, -unit]))
    near = [np.repeat(known.point[:, None, :n], bands.seen.shape[1], axis=1) for bands in tests]
    going = np.flatnonzero(~known.is_empty | np.isinf(known.misfit))
    for _ in range(rounds if len(bent) else 1):
        if not len(going):
            break
        now = known[going]
        program, margins = _program(space, now, tests, ball, near, going)
        visible = program.within(*space.finite(now.lower, now.upper, HORIZON * now.scales))
        point, misfit, multipliers = _deepest(visible, margins, ball is not None)
        is_empty = now.is_empty | (_least(program, 0 * point[:, None], multipliers)[:, 0] > 0)
        known.point[going], known.misfit[going], known.is_empty[going] = point, misfit, is_empty
        going, left = going[~is_empty], np.flatnonzero(~is_empty)
        if not len(going) or not len(every):
            break
        found = _ends(
            visible[left], every[None], point[left], np.isinf([now.lower, now.upper]).any()
        )
        least = _least(program[left], every[None], found.multipliers)[:, places]
        before = _widths(ends[going], known.lower[going][:, bent], known.upper[going][:, bent])
        ends[going] = np.maximum(ends[going], least[:, : 2 * count])
        low, high = np.split(least[:, 2 * count :], 2, axis=1)
        box = np.ix_(going, bent)
        known.lower[box] = np.maximum(known.lower[box], low)
        known.upper[box] = np.minimum(known.upper[box], -high)
        after = _widths(ends[going], known.lower[box], known.upper[box])
        known.is_empty[going] = (after < 0).any(axis=1)
        if len(bent):
            _move_tangents(near, going, program[left], found.points, n)
        with np.errstate(invalid="ignore", divide="ignore"):
            gains: Array = np.nan_to_num(1 - after / before, posinf=0, neginf=0)
        going = going[~known.is_empty[going] & (np.mean(gains, axis=1) > _LEAST_GAIN)]
    return ends[:, :count], -ends[:, count:]


def _bent_unknowns(tests: list[Bands], known: Accepted, n: int) -> NDArray[np.intp]:
    """Those in which some margin is not linear on the box."""
    either_sign = np.asarray(((known.lower < 0) & (known.upper > 0)).any(axis=0))[:n]
    is_bent = np.zeros(n, dtype=bool)
    for stated in (bands.disturbance for bands in tests):
        is_bent |= stated.columns.any(axis=0) | stated.members.any(axis=(0, 1))
        is_bent |= stated.slopes.any(axis=0) & either_sign
    return np.flatnonzero(is_bent)


def _distinct(rows: Array) -> tuple[Array, NDArray[np.intp]]:
    return np.unique(rows + 0.0, axis=0, return_inverse=True)


def _widths(ends: Array, lower: Array, upper: Array) -> Array:
    least, negated = np.split(ends, 2, axis=1)
    return np.hstack([-negated - least, upper - lower])


def _program(
    space: Space,
    now: Accepted,
    tests: list[Bands],
    ball: Ball | None,
    near: list[Array],
    which: NDArray[np.intp],
) -> tuple[Program, Array]:
    """The accepted signals of the observations `which`, and the margins of the tests' rows."""
    program, n = space.regions(now.lower, now.upper), space.n
    margins: list[Array] = [np.empty((len(which), 0))]
    for bands, points in zip(tests, near, strict=True):
        rows, limits, margin = bands[which].on_box(
            now.lower[:, :n], now.upper[:, :n], points[which]
        )
        program = program.cut(widened(rows, program), limits)
        margins.append(margin)
    if ball is not None:
        wide = {name: widened(getattr(ball[which], name), program) for name in ("rows", "widening")}
        program = replace(program, balls=(*program.balls, replace(ball[which], **wide)))
    return program, np.hstack(margins)


def _move_tangents(
    near: list[Array], which: NDArray[np.intp], program: Program, points: Array, n: int
) -> None:
    """Take each row's next tangent at the end that came closest to it."""
    closest, last = (points @ program.rows.mT).argmax(axis=1), program.rows.shape[1]
    for rows in reversed(near):
        chosen = closest[:, last - rows.shape[1] : last, None]
        rows[which] = np.nan_to_num(np.take_along_axis(points[..., :n], chosen, axis=1))
        last -= rows.shape[1]


def _ends(program: Program, objectives: Array, origin: Array, is_open: object = False) -> Proposal:
    """If a set `is_open`, its middle may lie as far out as the horizon."""
    tol = _TOL / HORIZON if is_open else _TOL
    reach = np.abs(origin) @ np.abs(objectives[0]).max(axis=0)
    floor = 1e-15 * float(np.median(reach))
    return minimise(program, objectives, origin, lambda value: tol * np.abs(value) + floor)


def _least(program: Program, objectives: Array, multipliers: Multipliers) -> Array:
    least = program.least(objectives, multipliers)
    if np.isinf([program.lower, program.upper]).any():
        pruned = without_idle(program, objectives, multipliers)
        least = np.maximum(least, program.least(objectives, pruned))
    return least


def _deepest(program: Program, margins: Array, has_ball: bool) -> tuple[Array, Array, Multipliers]:
    """Minimise the factor t on the last rows' `margins` (B, k), and on the last ball's radius.

    Returns the points (B, N), t (B,), and multipliers that may prove the set empty.
    """
    (batch, size), count = program.lower.shape, program.rows.shape[1]
    origin = (program.lower + program.upper) / 2
    column = np.pad(margins, ((0, 0), (count - margins.shape[1], 0)))
    rows = np.broadcast_to(program.rows, (batch, count, size))
    excess = (rows @ origin[..., None])[..., 0] - program.limits
    needed = np.max(excess / np.where(column > 0, column, np.inf), axis=1, initial=0)
    balls = [replace(b, rows=_padded(b.rows), widening=_padded(b.widening)) for b in program.balls]
    if has_ball:
        ball = program.balls[-1]
        lengths = np.linalg.norm((ball.rows @ origin[..., None])[..., 0] - ball.centre, axis=1)
        needed = np.maximum(needed, lengths / ball.radius)
        widening = np.column_stack([np.zeros((batch, size)), np.broadcast_to(ball.radius, batch)])
        balls[-1] = replace(balls[-1], widening=widening)
    start = 2 * needed + 1
    lifted = Program(
        np.column_stack([program.lower, np.full(batch, -1.0)]),
        np.column_stack([program.upper, 1e3 * start]),
        np.concatenate([rows, -column[..., None]], axis=2),
        program.limits,
        _padded(program.E),
        program.e,
        tuple(balls),
    )
    objective = np.eye(size + 1)[None, -1:]
    found = minimise(
        lifted, objective, np.column_stack([origin, start]), _deep_enough, offset=start
    )
    return found.points[:, 0, :-1], 1 + found.points[:, 0, -1], found.multipliers


def _deep_enough(excess: Array) -> Array:
    """A point that passes need only be central; one that fails has to give a proof."""
    return np.asarray(np.where(excess < 0, 0.3, 0.01) * np.abs(excess) + 1e-7)


def _padded(rows: Array) -> Array:
    return np.concatenate([rows, np.zeros((*rows.shape[:-1], 1))], axis=-1)
