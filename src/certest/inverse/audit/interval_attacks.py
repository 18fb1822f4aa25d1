"""The signals, tolerances and outliers at which intervals come nearest to missing."""

import numpy as np

from certest.common.checks import Array
from certest.inverse.audit.laws import simulate
from certest.inverse.intervals.contrasts import central_signals
from certest.inverse.intervals.estimator import IntervalEstimator
from certest.inverse.intervals.space import Space
from certest.inverse.models.noise import Poisson
from certest.inverse.models.uncertainty import stacked_parts

_PROJECTIONS = 8
_FAILED = 2.0  # the score of an observation from the model that is said to contradict it


def extreme_signals(estimator: IntervalEstimator, rng: np.random.Generator) -> Array:
    """Signals (k, n): central ones, and far points' projections, on faces and in corners."""
    problem, space = estimator.problem, Space(estimator.problem)
    central = central_signals(space, space.A)
    bases = np.resize(central, (_PROJECTIONS, central.shape[1]))
    sizes = space.upper - space.lower
    sizes = np.where(np.isinf(sizes), np.abs(bases).max(axis=1, keepdims=True) + 1, sizes)
    reach = np.geomspace(0.3, 10, _PROJECTIONS)[:, None]
    far = space.nearest(bases + reach * sizes * rng.standard_normal(bases.shape))
    signals = space.inside(np.vstack([central, far]))[:, : space.n]
    if isinstance(problem.noise, Poisson):
        signals = signals[(signals @ problem.mean_matrix.T + problem.noise.background >= 0).all(1)]
    return np.asarray(signals)


def miss_scores(
    estimator: IntervalEstimator,
    spike_rate: float,
    attack: tuple[Array, int],
    law: str,
    trials: int,
    rng: np.random.Generator,
) -> Array:
    """Sorted (trials,): the truth's distance from its interval's middle, in half-widths.

    `attack` is a signal and the quantity that all adverse choices aim at.
    """
    problem, (x, quantity) = estimator.problem, attack
    probe = problem.B[[quantity]] @ np.linalg.pinv(problem.mean_matrix, rcond=1e-6)
    samples, redrawn = estimator.samples, estimator.redrawn
    omega = simulate(problem, x, law, trials, rng, samples, redrawn, probe, spike_rate)
    if estimator.outliers:
        omega = _with_outliers(estimator, omega, x, probe[0], rng)
    found, truth = estimator.recover_checked(omega), problem.B @ x
    # An end that the set itself gives cannot be missed, however close the truth lies to it.
    least, greatest = estimator.prior_ranges
    below = np.where(found.lower <= least, np.inf, truth - found.lower)
    inside = np.minimum(below, np.where(found.upper >= greatest, np.inf, found.upper - truth))
    half = np.nan_to_num(found.upper - found.lower, posinf=1e300) / 2
    scores = 1 - np.minimum(inside, half) / np.maximum(half, 1e-300)
    scores = scores.max(axis=1) if estimator.simultaneous else scores[:, quantity]
    return np.sort(np.where(found.contradicts, _FAILED, np.minimum(scores, _FAILED)))


def _with_outliers(
    estimator: IntervalEstimator, omega: Array, x: Array, probe: Array, rng: np.random.Generator
) -> Array:
    """After seeing the noise, push the readings that count most the way that it already leans."""
    problem, m = estimator.problem, omega.shape[-1]
    repeats = omega.reshape(len(omega), -1, m).copy()
    real = stacked_parts(repeats, axis=-1) if problem.is_complex else repeats
    errors = real.mean(axis=1) - problem.mean_matrix @ x
    sizes = np.abs(errors).max(axis=0)
    chosen = np.argsort(-np.abs(probe * sizes)[:m])[: estimator.outliers]
    pushes = np.where(errors @ probe < 0, -1, 1) * 10 ** rng.uniform(-0.3, 1, len(omega))
    repeats[..., chosen] += pushes[:, None, None] * (np.sign(probe) * sizes)[chosen]
    if isinstance(problem.noise, Poisson):
        repeats = np.maximum(np.rint(repeats), 0)
    return repeats.reshape(omega.shape)
