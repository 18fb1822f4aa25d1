"""Search for the signal at which an estimator with a radius errs most."""

from collections.abc import Callable

import numpy as np

from certest.common.checks import Array
from certest.inverse.estimators.estimator_base import RadiusEstimator, innermost
from certest.inverse.estimators.linear import LinearEstimator
from certest.inverse.models.problem import InverseProblem
from certest.inverse.models.signals import Ellitope

_EMPHASES = (0.0, 1.0, 3.0, 10.0, 1e6)  # of the matrix errors' variance beside the squared bias
_RANDOM_STARTS = 4
_CLIMBS = 12
_ASCENT_STEPS = 40
_MOST_SEMINORMS = 4


def linearisation(estimator: RadiusEstimator) -> Array:
    """A matrix (nu, m) that maps an observation, or the repeats' mean, near to the estimate."""
    if isinstance(core := innermost(estimator), LinearEstimator):
        return core.contrast.T
    problem = estimator.problem
    # Regress the estimates on noiseless observations along the axes of the signal set.
    steps = problem.ellitope.to_boundary(problem.ellitope.axes.T) - problem.ellitope.centre
    omega = (problem.ellitope.centre + steps) @ problem.mean_matrix.T
    repeats = estimator.observation_shape[:-1]
    data = np.repeat(omega[:, None], repeats[0], axis=1) if repeats else omega
    moved = estimator._recover(data).estimate - problem.B @ problem.ellitope.centre
    return np.linalg.lstsq(steps @ problem.mean_matrix.T, moved, rcond=1e-6)[0].T


def starting_signals(problem: InverseProblem, linear: Array, rng: np.random.Generator) -> Array:
    """Boundary signals (k, n) at which a linear map's bias or variance, or a blend, is largest."""
    signals, G = problem.ellitope, problem.norm.roots @ linear
    E = problem.targets - G @ problem.mean_matrix
    bias = E.mT @ E
    variance = sum((family.gram(G, np) for family in problem.families), np.zeros_like(bias))
    sizes = ((bias + 4 * variance) * problem.enclosure).sum(axis=(1, 2))
    found = [
        _farthest(signals, bias[index] + emphasis * variance[index], emphasis * variance[index])
        for index in np.argsort(-sizes)[:_MOST_SEMINORMS]
        for emphasis in (_EMPHASES if problem.families else _EMPHASES[:1])
    ]
    return np.vstack([*found, signals.boundary_points(rng, _RANDOM_STARTS)])


def worst_signal(
    signals: Ellitope, starts: Array, tail_error: Callable[[Array], float], rng: np.random.Generator
) -> Array:
    """The worst of `starts`, improved by a short random climb along the boundary."""
    scores = [tail_error(x) for x in starts]
    best, score = starts[int(np.argmax(scores))], max(scores)
    for width in np.geomspace(0.7, 0.1, _CLIMBS):
        # Mixing in another suspect finds signals that are bad in two ways at once.
        other = starts[rng.integers(len(starts))] - signals.centre
        direction = best - signals.centre + width * rng.choice([-1, 1]) * other
        trial = signals.to_boundary(direction)
        if (value := tail_error(trial)) > score:
            best, score = trial, value
    return np.asarray(best)


def _farthest(signals: Ellitope, form: Array, variance: Array) -> Array:
    """A local maximiser over the set of z' form z + 2 z' variance centre, where x = centre + z."""
    axes = signals.axes
    z = axes @ np.linalg.eigh(axes.T @ form @ axes)[1][:, -1]
    pull = variance @ signals.centre
    z = signals.to_boundary(z if z @ pull >= 0 else -z) - signals.centre
    best, score = z, -np.inf
    rows, mu = signals.rows @ axes, np.ones(len(signals.rows))
    groups, p = signals.row_groups, signals.exponents[signals.row_groups]
    for _ in range(_ASCENT_STEPS):
        slope = form @ z + pull
        if (value := float(z @ (slope + pull))) > score:
            best, score = z, value
        # Maximise the slope over an enclosing ellipsoid, then tighten it where it was left.
        direction = axes @ np.linalg.solve((rows.T * mu) @ rows, axes.T @ slope)
        if not direction.any():
            break
        z = signals.to_boundary(direction) - signals.centre
        images = np.abs(signals.rows @ z) + 1e-9
        norms = signals.group_norms(images)
        weights = np.add.reduceat(mu * images**2, signals.starts) / norms
        mu = np.sqrt(mu * weights[groups] * (images / norms[groups]) ** (p - 2))
        mu = mu / mu.max() + 1e-9
    return np.asarray(signals.centre + best)
