"""The robust standard deviation of residuals, which decides what is listed as an outlier."""

import numpy as np
from scipy.special import ndtri

from certest.common.checks import Array
from certest.regression.models.matrices import low_median
from certest.regression.models.readings import least_scale

FEWEST_FOR_A_LAW = 5  # rows, and as many in a hundred
CONTINUOUS_LAW = 10  # its standard deviation, in median sizes; a zero-inflated law is skewed


def departures(responses: Array, fitted: Array) -> Array:
    """Return, sorted, how far `responses` are from the value that most of them have.

    It is empty if there is no such value, or if the fit is not that constant.
    """
    usual, sizes = low_median(responses), np.empty(0)
    others = responses[responses != usual]
    if 2 * len(others) < len(responses) and np.abs(fitted - usual).max() <= least_scale(responses):
        sizes = np.sort(np.abs(others - usual))
    return sizes


def robust_deviation(responses: Array, residuals: Array, others: Array, rank: int) -> float:
    """Return the median size of `residuals`, (M,), over 0.6745, where that can be trusted.

    It is never below half the step to which `responses` were recorded. If most of them are equal,
    as with coarse readings or many zeros, and the `others`, their `departures`, are many, those
    give the scale.
    """
    sizes = np.abs(residuals)
    # The fit can pass through `rank` rows, which say nothing of the noise.
    middle = min((len(sizes) + rank - 1) // 2, len(sizes) - 1)
    median = float(np.partition(sizes, middle)[middle])
    deviation = max(median / float(ndtri(0.75)), least_scale(responses))
    if len(others) < FEWEST_FOR_A_LAW * max(1, len(sizes) / 100):
        return deviation
    typical = float(others[(len(others) - 1) // 2])
    one_step = typical <= others[0] * (1 + 1e-6)
    return max(deviation, typical if one_step else CONTINUOUS_LAW * typical)
