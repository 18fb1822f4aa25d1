"""The one model of unequal variances: log sigma(x) is a sum of a curve in each of a few variables.

The variables are the columns, the fitted value and the sample weight. A variable's curve is linear
in the normal scores of its ranks, on either side of the median. That follows a spread that grows
as a power of a skewed column, one that is least in the middle, and one that jumps at a tied value.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri, ndtri

from certest.common.checks import Array

# log(|r| + OFFSET sigma) is Fuller's remedy for the long tail that log |r| has near 0.
OFFSET = 0.2
LEVEL = 0.01  # of the test that admits a variable, over all of them
ROWS_PER_VARIABLE = 10  # five for each coefficient of its curve
REFITS = 4  # each can lower the least sigma by the factor OFFSET


@dataclass(frozen=True, eq=False)
class Spread:
    """sigma(x), scaled so that the fitted residuals over it have a root mean square of 1."""

    curves: dict[int, tuple[Array, Array]]  # by variable: its sorted values, and its term at each
    limits: tuple[float, float]  # of the sum of the terms, in the rows that were fitted
    scale: float

    @property
    def varies(self) -> bool:
        return bool(self.curves)

    def deviations(self, design: Array, fitted: Array, weights: Array | None = None) -> Array:
        """Return sigma(x), (B,), for rows of `design`, (B, n), with their `fitted` values."""
        variables, total = _variables(design, fitted, weights), np.zeros(len(design))
        for at, (values, terms) in self.curves.items():
            total += np.interp(variables[at], values, terms)
        deviations: Array = self.scale * np.exp(np.clip(total, *self.limits))
        return deviations


def fit_spread(
    design: Array, fitted: Array, weights: Array | None, residuals: Array, floor: float
) -> Spread:
    """Fit sigma(x) to `residuals`, (M,), that hold no gross errors and count as at least `floor`.

    It is least squares on log(|r| + OFFSET sigma). Variables enter one at a time while a
    likelihood-ratio test calls for them, so equal variances nearly always give a constant.
    """
    sizes = np.maximum(np.abs(residuals), floor)
    unit = float(sizes.mean())
    sizes /= unit
    variables = np.array(_variables(design, fitted, weights))
    features = np.array([curve_features(variable) for variable in variables])
    chosen = _select(features, np.log(sizes + OFFSET))
    if not chosen:
        return Spread({}, (0, 0), unit * float(np.sqrt(np.mean(sizes**2))))

    matrix = features[chosen].reshape(-1, len(sizes))
    solver, local = np.linalg.pinv(matrix.T, 1e-8), np.ones(len(sizes))
    for _ in range(REFITS):
        logarithms = np.log(sizes + OFFSET * local)
        slopes = solver @ logarithms
        total = slopes @ matrix
        local = np.exp(total + logarithms.mean())
    curves = {}
    for at, pair in zip(chosen, slopes.reshape(-1, 2), strict=True):
        values, first = np.unique(variables[at], return_index=True)
        curves[at] = values, pair @ features[at][:, first]
    scale = unit * float(np.sqrt(np.mean((sizes / np.exp(total)) ** 2)))
    return Spread(curves, (float(total.min()), float(total.max())), scale)


def _variables(design: Array, fitted: Array, weights: Array | None) -> list[Array]:
    return [*design.T, fitted, *([] if weights is None else [weights])]


def curve_features(values: Array) -> Array:
    """Return, centred, the normal scores of `values`, (M,), and their sizes: (2, M).

    Equal values share their middle rank.
    """
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    scores = ndtri((np.cumsum(counts) - counts / 2) / len(values))[places]
    features = np.array([scores, np.abs(scores)])
    centred: Array = features - features.mean(axis=1, keepdims=True)
    return centred


def _select(features: Array, targets: Array) -> list[int]:
    """Choose among centred pairs of `features`, (K, 2, M), by forward selection."""
    count = len(targets)
    inverses = np.linalg.pinv(features @ features.mT, 1e-10, hermitian=True)
    penalty = chdtri(2, LEVEL / len(features))
    left, chosen = targets - targets.mean(), list[int]()
    while ROWS_PER_VARIABLE * (len(chosen) + 1) <= count:
        products = features @ left
        gains = np.einsum("ki,kij,kj->k", products, inverses, products)
        if gains.max() <= (left @ left) * -np.expm1(-penalty / count) + 1e-20:
            break
        chosen.append(int(gains.argmax()))
        matrix = features[chosen].reshape(-1, count).T
        left = left - matrix @ np.linalg.lstsq(matrix, left)[0]
    return chosen
