"""Find the range of linear functions over the signals that pass the tests.

Margins that depend on the signal are made linear on a box that is already proved. The ranges give
a smaller box, and so on. Each end is taken from `Program.least`, never from the solver.
"""

import numpy as np
from numpy.typing import NDArray

from certest.common.checks import Array
from certest.inverse.intervals.bounding import Enclosure, reading_groups
from certest.inverse.intervals.certificates.confidence_set import Tests
from certest.inverse.intervals.space import Space
from certest.ranges.branching import branched_minima, occupied_branches
from certest.ranges.duality import Minorant
from certest.ranges.programs import Ball, DualVariables, Program, joined, taken
from certest.ranges.solver import least_squares, linear_minima

_MOST_ROUNDS = 8
_LEAST_GAIN = 0.01  # of the widths, for another round to follow
_TIGHT = 0.004  # of a margin: how far its linear form may exceed it, if no round is to follow


def narrow(
    space: Space,
    tests: Tests,
    known: Enclosure,
    objectives: Array,
    outliers: int = 0,
    rounds: int = _MOST_ROUNDS,
) -> tuple[Array, Array]:
    """Proved lower bounds (B, K) of `objectives` (B or 1, K, N), and points (B, K, N) near them.

    Up to `outliers` readings may fail their tests. `known` is brought up to date.
    """
    n, count = space.n, objectives.shape[1]
    least = Minorant.of(objectives).least(known.lower, known.upper)
    points = np.repeat(known.point[:, None], count, axis=1)
    nonlinear = _nonlinear_unknowns(tests, known) if rounds > 1 else np.empty(0, dtype=int)
    every, places = _with_sides(objectives, nonlinear)
    pending = np.flatnonzero(~known.is_empty)
    near = [known.frame(space).origin[pending, None, :n]] * len(tests.bands)
    for _ in range(rounds if len(nonlinear) else 1):
        if not (len(pending) and every.size):
            break
        now, own = known[pending], tests if len(pending) == len(least) else tests[pending]
        program, aims = own.program(now.region(space), near), taken(every, pending)
        if outliers:
            groups = reading_groups(space, own)
            bounds, optima = branched_minima(program, aims, now.frame(space), groups, outliers)
        else:
            found = linear_minima(program, aims, now.frame(space))
            bounds, optima = program.least(aims, found.multipliers), found.points
        bounds = bounds[:, places]
        least[pending] = np.maximum(least[pending], bounds[:, :count])
        points[pending] = optima[:, places[:count]]
        if not len(nonlinear):
            break
        gains = _shrink(known, pending, nonlinear, bounds[:, count:])
        left = np.flatnonzero(
            ~known.is_empty[pending] & (gains > _LEAST_GAIN) & ~_is_tight(own, now)
        )
        origins = known.frame(space).origin[pending[left], None, :n]
        near, pending = [origins] * len(near), pending[left]
        if not outliers and len(left):
            near = _tangent_points(own, program, found.multipliers, optima[..., :n], left, origins)
    return least, points


def accepted_points(
    space: Space, tests: Tests, known: Enclosure, fit: Ball, outliers: int = 0
) -> None:
    """Move `known.point` to the accepted signal that `fit`s best, or prove that there is none.

    With a ball among the tests, that is the fit. Where margins depend on the signal, the box is
    narrowed until the signal passes them as they are, and not only their linear forms.
    """
    pending, nothing = np.flatnonzero(~known.is_empty), np.empty((1, 0, known.point.shape[1]))
    for _ in range(_MOST_ROUNDS):
        if not len(pending):
            return
        now, own = known[pending], tests[pending]
        near = [now.frame(space).origin[:, None, : space.n]] * len(own.bands)
        program = own.program(now.region(space), near)
        if outliers:
            _search_branches(
                space, program, now, fit[pending], reading_groups(space, own), outliers
            )
        else:
            now.point[:], now.is_empty[:] = _best_points(space, program, now, fit[pending], own)
        known.point[pending], known.is_empty[pending] = now.point, now.is_empty
        if not len(_nonlinear_unknowns(own, now)):
            return
        misfits = np.sort(own.readings.misfits(now.point[:, : space.n]), axis=1)[:, -1 - outliers]
        misfit = misfits if outliers else own.misfit(now.point[:, : space.n])
        left = np.flatnonzero(~now.is_empty & (misfit > 1 + _TIGHT) & ~_is_tight(own, now))
        if not len(left):
            return
        pending, now = pending[left], now[left]
        narrow(space, own[left], now, nothing, outliers, rounds=2)
        known.lower[pending], known.upper[pending] = now.lower, now.upper
        known.is_empty[pending] = now.is_empty
        pending = pending[~now.is_empty]


def _best_points(
    space: Space, program: Program, known: Enclosure, fit: Ball, tests: Tests
) -> tuple[Array, NDArray[np.bool_]]:
    """The points (B, N), and whether each set is proved empty."""
    others = program.balls[:-1] if tests.ball else program.balls
    relaxed = Program(program.lower, program.upper, program.rows, program.limits, others)
    found = least_squares(
        relaxed, program.balls[-1] if tests.ball else fit, known.frame(space), exact=False
    )
    y = found.multipliers
    y = DualVariables(y.active, y.values, y.balls[: len(program.balls)])
    is_empty = program.least(0 * found.points, y)[:, 0] > 0
    return np.where(found.is_feasible, found.points[:, 0], known.point), is_empty


def _search_branches(
    space: Space,
    program: Program,
    known: Enclosure,
    fit: Ball,
    groups: NDArray[np.intp],
    outliers: int,
) -> None:
    frame = known.frame(space)
    branches = occupied_branches(program, frame, groups, outliers)
    sets, first = np.unique(branches.sets, return_index=True)  # those that drop the fewest
    known.is_empty[:] = ~np.isin(np.arange(len(known.point)), sets)
    if len(sets):
        found = least_squares(branches[first].programs(program, groups), fit[sets], frame[sets])
        known.point[sets] = np.where(found.is_feasible, found.points[:, 0], known.point[sets])


def _nonlinear_unknowns(tests: Tests, known: Enclosure) -> NDArray[np.intp]:
    """Those in which some margin is not linear on the box."""
    either_sign = np.asarray(((known.lower < 0) & (known.upper > 0)).any(axis=0))[: tests.n]
    is_nonlinear = np.zeros(tests.n, dtype=bool)

    def involved(array: Array) -> NDArray[np.bool_]:
        return np.asarray(array.any(axis=tuple(range(array.ndim - 1))))

    for stated in (bands.disturbance for bands in tests.bands):
        is_nonlinear |= involved(stated.columns) | involved(stated.members)
        is_nonlinear |= involved(stated.slopes) & (either_sign | bool(tests.matrix_errors))
    return np.flatnonzero(is_nonlinear)


def _with_sides(objectives: Array, unknowns: NDArray[np.intp]) -> tuple[Array, NDArray[np.intp]]:
    """The distinct ones of `objectives`, `unknowns` and their negatives, and where each went."""
    unit = 1.0 * (unknowns[:, None] == np.arange(objectives.shape[2]))
    every = joined(objectives, unit[None], -unit[None])
    if len(every) > 1 or not len(unknowns):
        return every, np.arange(every.shape[1])
    distinct, places = np.unique(every[0] + 0.0, axis=0, return_inverse=True)
    return distinct[None], places


def _shrink(
    known: Enclosure, pending: NDArray[np.intp], nonlinear: NDArray[np.intp], bounds: Array
) -> Array:
    """Take `bounds` (B, 2 k) of some unknowns and their negatives; return the mean gain."""
    box, (low, negated) = np.ix_(pending, nonlinear), np.split(bounds, 2, axis=1)
    lower, upper = np.maximum(known.lower[box], low), np.minimum(known.upper[box], -negated)
    before, is_empty = known.upper[box] - known.lower[box], np.asarray((lower > upper).any(axis=1))
    known.is_empty[pending] = is_empty
    known.lower[box] = np.where(is_empty[:, None], known.lower[box], lower)
    known.upper[box] = np.where(is_empty[:, None], known.upper[box], upper)
    with np.errstate(invalid="ignore", divide="ignore"):
        gains = np.nan_to_num(1 - (known.upper[box] - known.lower[box]) / before)
    return np.asarray(gains.mean(axis=1))


def _is_tight(tests: Tests, known: Enclosure) -> NDArray[np.bool_]:
    """(B,): whether the margins' linear forms on the box are nearly the margins themselves."""
    lower, upper = known.lower[:, : tests.n], known.upper[:, : tests.n]
    is_tight = np.asarray(np.isfinite(upper - lower).all(axis=1)) & (not tests.matrix_errors)
    lower, upper = (np.where(is_tight[:, None], end, 0) for end in (lower, upper))
    for bands in tests.bands:
        is_tight &= bands.disturbance.chord_excess(lower, upper).max(axis=1) <= _TIGHT
    return is_tight


def _tangent_points(
    tests: Tests,
    program: Program,
    multipliers: DualVariables,
    optima: Array,
    which: NDArray[np.intp],
    origins: Array,
) -> list[Array]:
    """For each of the tests' rows, an optimum at which it was active, or else the origin."""
    active, is_used = multipliers.active[which], multipliers.values[which] > 0
    sets, objectives, _ = np.nonzero(is_used)
    chosen = np.zeros((len(which), program.rows.shape[1]), dtype=np.intp)
    chosen[sets, active[is_used]] = objectives + 1
    points = joined(origins, optima[which])
    chosen += points.shape[1] * np.arange(len(which))[:, None]
    near = np.take(points.reshape(-1, points.shape[2]), chosen, axis=0)
    counts = [bands.observed.shape[1] for bands in tests.bands]
    return np.split(near[:, -sum(counts) :], np.cumsum(counts)[:-1], axis=1)
