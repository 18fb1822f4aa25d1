"""Classical regularisation, each at the parameter that gives it the least certified radius.

Both work in the coordinates where the signal set is a ball, so they know as much as our designs.
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from certest.common.checks import Array
from certest.inverse.estimators.linear import certify_linear
from certest.inverse.models.problem import InverseProblem

_STEPS_PER_DECADE = 20
_DECADES = 16
_COARSE_CANDIDATES = 16


def tikhonov(problem: InverseProblem, epsilon: float, bound: str) -> Array:
    """Return the contrast of B argmin |A x - omega|^2 + penalty * x'Tx, at the best penalty."""

    def gains(values: Array, step: int) -> Array:
        penalty = values[0] ** 2 * 10 ** (2 - step / _STEPS_PER_DECADE)
        return np.asarray(values / (values**2 + penalty))

    return _best_filter(problem, epsilon, bound, gains, _DECADES * _STEPS_PER_DECADE)


def truncated_svd(problem: InverseProblem, epsilon: float, bound: str) -> Array:
    """Return the contrast that inverts the largest singular values, at the best number of them."""

    def gains(values: Array, kept: int) -> Array:
        usable = (np.arange(len(values)) < kept) & (values > 1e-14 * values[0])
        return np.asarray(np.divide(1, values, out=np.zeros_like(values), where=usable))

    return _best_filter(problem, epsilon, bound, gains, min(problem.A.shape))


def _best_filter(
    problem: InverseProblem,
    epsilon: float,
    bound: str,
    gains: Callable[[Array, int], Array],
    last: int,
) -> Array:
    """Search the spectral filters numbered 0 to `last`: on a coarse grid, then about its best."""
    axes = problem.ellitope.axes
    left, values, right = np.linalg.svd(problem.mean_matrix @ axes, full_matrices=False)
    images = right @ (problem.B @ axes).T

    def contrast(index: int) -> Array:
        return np.asarray((left * gains(values, index)) @ images)

    @cache
    def radius(index: int) -> float:
        return certify_linear(problem, contrast(index), epsilon, bound=bound)

    stride = -(-last // _COARSE_CANDIDATES)
    best = min(range(0, last + 1, stride), key=radius)
    while stride > 1:
        stride = -(-stride // 2)
        best = min((best, max(best - stride, 0), min(best + stride, last)), key=radius)
    return contrast(best)
