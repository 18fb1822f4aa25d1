"""The two questions that a solver is asked of a program: its ends, and its deepest point."""

from dataclasses import replace

import numpy as np

from certest.common.checks import Array
from certest.inverse.intervals.certificates.programs import Multipliers, Program
from certest.inverse.intervals.solvers.interior import Proposal, minimise
from certest.inverse.intervals.space import HORIZON, Space, without_idle

_TOL = 1e-3  # of an end's distance from the middle of the accepted signals
_THINNEST = 3e-8  # of a box: the least margin that a solver can work within


def visible(space: Space, program: Program, scales: Array, margins: Array) -> tuple[Program, Array]:
    """What a solver is shown of `program`, and the `margins` (B, k) of its last rows there.

    The box is finite, and no test is too thin to resolve. Proofs use `program` itself.
    """
    lower, upper = space.finite(program.lower, program.upper, HORIZON * scales)
    reach = _THINNEST * np.minimum(upper - lower, scales)[..., None]
    first = program.rows.shape[1] - margins.shape[1]
    room = np.maximum((np.abs(program.rows[:, first:]) @ reach)[..., 0] - margins, 0)
    limits = program.limits + np.pad(room, ((0, 0), (first, 0)))
    balls = tuple(
        replace(ball, radius=np.maximum(ball.radius, (np.abs(ball.rows) @ reach).max(axis=(1, 2))))
        for ball in program.balls
    )
    return replace(program, lower=lower, upper=upper, limits=limits, balls=balls), margins + room


def proposed_ends(
    program: Program, objectives: Array, origin: Array, is_open: object = False
) -> Proposal:
    """If a set `is_open`, its middle may lie as far out as the horizon."""
    tol = _TOL / HORIZON if is_open else _TOL
    reach = np.abs(origin) @ np.abs(objectives[0]).max(axis=0)
    floor = 1e-15 * float(np.median(reach))
    return minimise(program, objectives, origin, lambda value: tol * np.abs(value) + floor)


def proved_least(program: Program, objectives: Array, multipliers: Multipliers) -> Array:
    """`Program.least`, tried also without the multipliers that would lean on an open side."""
    least = program.least(objectives, multipliers)
    if np.isinf([program.lower, program.upper]).any():
        pruned = without_idle(program, objectives, multipliers)
        least = np.maximum(least, program.least(objectives, pruned))
    return least


def deepest(program: Program, margins: Array, has_ball: bool) -> tuple[Array, Array, Multipliers]:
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
