"""Find the range of linear functions over the signals that pass the tests.

Margins that depend on the signal are made linear on a box that is already proved. The ranges give
a smaller box, and so on. Each end is taken from `Program.least`, never from the solver.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from certest.common.checks import Array
from certest.inverse.intervals.bounding import Accepted
from certest.inverse.intervals.certificates.acceptance import Bands
from certest.inverse.intervals.certificates.programs import Ball, Program
from certest.inverse.intervals.certificates.region import widened
from certest.inverse.intervals.extremes import deepest, proposed_ends, proved_least, visible
from certest.inverse.intervals.space import Space
from certest.ranges.duality import Minorant

_MOST_ROUNDS = 8
_LEAST_GAIN = 0.01  # of the widths, for another round to follow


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
        shown, margins = visible(space, program, now.scales, margins)
        point, misfit, multipliers = deepest(shown, margins, ball is not None)
        is_empty = now.is_empty | (proved_least(program, 0 * point[:, None], multipliers)[:, 0] > 0)
        known.point[going], known.misfit[going], known.is_empty[going] = point, misfit, is_empty
        going, left = going[~is_empty], np.flatnonzero(~is_empty)
        if not len(going) or not len(every):
            break
        found = proposed_ends(
            shown[left], every[None], point[left], np.isinf([now.lower, now.upper]).any()
        )
        least = proved_least(program[left], every[None], found.multipliers)[:, places]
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
