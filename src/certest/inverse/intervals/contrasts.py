"""Choose the contrasts, before any observation. A poor choice costs width, never coverage.

For a signal x0, the best contrast for one end of b'x is the weighted residual at the optimum of
"least b'u over the set, with |S^(-1/2) A (u - x0)| <= z".
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from certest.common.checks import Array
from certest.inverse.intervals.certificates.programs import Ball
from certest.inverse.intervals.certificates.region import widened
from certest.inverse.intervals.solvers.interior import minimise
from certest.inverse.intervals.space import HORIZON, Space
from certest.inverse.intervals.weights import Covariance
from certest.inverse.models.noise import Poisson
from certest.inverse.models.perturbations import Family
from certest.inverse.models.problem import InverseProblem
from certest.inverse.models.replicates import FEWEST, Specimens, Summaries
from certest.inverse.models.tails import FINITE_VARIANCE, NORMAL

_STRENGTHS = (3.0, 3000.0)  # of flat signals: readings in units of the noise, or counts
_USEFUL = 0.02  # the least share of an end's distance that the data must account for
_OBJECTIVES_AT_ONCE = 64


def has_contrasts(space: Space) -> bool:
    """Whether anything is random, and its spread along a contrast can be known."""
    problem, stated = space.problem, space.problem.uncertainty
    if isinstance(stated.measured, Summaries):
        return False
    # Two held-out replicates leave one degree of freedom, so widths would depend on their order.
    if stated.measured and stated.measured.counts.min() == FEWEST:
        return False
    noisy = isinstance(problem.noise, Poisson) or problem.noise.variances(len(problem.A)).any()
    return bool(noisy or problem.families or stated.measured)


def contrast_level(epsilon: float, problem: InverseProblem, simultaneous: bool) -> float:
    """About what each contrast gets of their `epsilon`."""
    return epsilon / (2 * len(problem.B) if simultaneous else 2)


def designed_contrasts(
    space: Space, typical: Array | None, level: float, stop: Callable[[float], bool]
) -> tuple[Array, NDArray[np.intp]]:
    """Rows (J, m), and the quantity (J,) that each is for. `level` is for one side of one test.

    `stop` hears the share that is done, and ends the design by returning True.
    """
    problem, families = space.problem, space.problem.families
    A, z = space.A, float(problem.tails.factor(level))
    if isinstance(measured := problem.uncertainty.measured, Specimens):
        seen, held = measured.split
        widening = (stdtrit(held.counts - 1, min(level, 0.1)) / NORMAL.factor(min(level, 0.1))) ** 2
        families += seen.design_guess(held, widening)
        A = widened(seen.mean + (problem.mean_matrix - problem.A), space.region)
    signs = (-1,) if problem.tails is FINITE_VARIANCE else (-1, 1)
    owners = np.repeat(np.flatnonzero(~space.is_undetermined), len(signs))
    objectives = space.targets[owners] * np.resize(signs, (len(owners), 1))
    signals = (
        middling_signals(space, A) if typical is None else widened(typical[None], space.region)
    )
    rows, kept = [np.empty((0, len(A)))], [owners[:0]]
    for turn, x in enumerate(signals):
        whitener = _whitener(space, families, A, x, z)
        for first in range(0, len(owners), _OBJECTIVES_AT_ONCE):
            if stop((turn + first / len(owners)) / len(signals)):
                break
            some = slice(first, first + _OBJECTIVES_AT_ONCE)
            y, is_useful = _multipliers(space, whitener @ A, x, objectives[some], z)
            rows.append(-y[is_useful] @ whitener)
            kept.append(owners[some][is_useful])
    return _distinct(np.vstack(rows), np.concatenate(kept))


def middling_signals(space: Space, A: Array) -> Array:
    """Signals (k, N): the middle of a bounded set, or a weak and a strong flat one."""
    problem = space.problem
    outward = np.isinf(space.upper) * 1.0 - np.isinf(space.lower)
    if not (response := np.abs(A @ outward).mean()):
        return space.anchor[None]
    unit = np.sqrt(problem.noise.variances(len(A)).mean())
    unit += problem.noise.limits(len(A)).mean()
    aims = space.anchor + np.outer(_STRENGTHS, outward) * (unit or 1) / response
    return space.nearest(aims, 1e-3)


def _whitener(space: Space, families: tuple[Family, ...], A: Array, x: Array, z: float) -> Array:
    problem, means = space.problem, (A @ x)[None]
    signal = x[None, : space.n]
    if space.is_bounded:  # the middle of a set may be where the matrix's errors vanish
        widths = (space.upper - space.lower)[: space.n]
        signal = np.where(np.abs(signal) > 1e-3 * widths, signal, widths / 4)
    S = Covariance.at(problem, families, signal, means)
    if problem.normalised:
        S = S.with_error_of_the_sum(means)
    return np.asarray(S.whitened(np.eye(len(A))[None])[0])


def _multipliers(
    space: Space, WA: Array, x: Array, objectives: Array, z: float
) -> tuple[Array, NDArray[np.bool_]]:
    """The ball's multipliers (K, m), and which of them bound their objectives usefully."""
    lengths = np.linalg.norm(WA, axis=0)
    scales = z / np.where(lengths > 0, lengths, lengths.max() or 1) + np.abs(x).max()
    lower, upper = space.finite(space.lower, space.upper, HORIZON * scales)
    program = space.regions(lower[None], upper[None])
    ball = Ball(WA[None], (WA @ x)[None], np.array([z]), np.zeros((1, len(x))))
    program = replace(program, balls=(*program.balls, ball))
    inward = space.anchor - x
    origin = x + inward * min(1, z / (4 * np.linalg.norm(WA @ inward) + 1e-300))
    found = minimise(program, objectives[None], origin[None], lambda value: 1e-5 * np.abs(value))
    y, moves = found.multipliers.balls[-1][0], found.points[0] - x
    distances = np.abs(np.sum((found.points[0] - origin) * objectives, axis=1))
    is_useful = z * np.linalg.norm(y, axis=1) > _USEFUL * distances
    is_useful &= space.is_bounded | (distances < 1e-3 * HORIZON * (np.abs(objectives) @ scales))
    return y, is_useful & np.isfinite(y).all(axis=1) & np.isfinite(moves).all(axis=1)


def _distinct(rows: Array, owners: NDArray[np.intp]) -> tuple[Array, NDArray[np.intp]]:
    """Unit rows, less those that repeat an earlier one of the same quantity."""
    rows = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    alike = (rows @ rows.T > 1 - 1e-9) & (owners[:, None] == owners)
    is_new = ~np.tril(alike, -1).any(axis=1)
    return rows[is_new], owners[is_new]
