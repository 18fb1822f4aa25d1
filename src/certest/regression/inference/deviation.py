"""The robust standard deviation of residuals, which decides what is listed as an outlier."""

import numpy as np
from scipy.special import ndtri

from certest.common.checks import Array
from certest.regression.models.readings import least_scale

FEWEST_FOR_A_LAW = 5  # rows, and as many in a hundred
CONTINUOUS_LAW = 10  # its standard deviation, in median sizes; a zero-inflated law is skewed


def mostly_equal(responses: Array, residuals: Array) -> bool:
    """Whether the fit is a constant that most of `responses`, but not all, are equal to."""
    tolerance = 1e-6 * least_scale(responses)
    on_fit = np.abs(residuals) <= tolerance
    if not len(responses) / 2 < np.count_nonzero(on_fit) < len(responses):
        return False
    return bool(np.ptp(responses[on_fit]) == 0)


def robust_deviation(responses: Array, residuals: Array, rank: int) -> float:
    """Return the median size of `residuals`, (M,), over 0.6745, where that can be trusted.

    It is never below half the step to which `responses` were recorded. If most of them are equal,
    as with coarse readings or many zeros, and the others are many, those give the scale.
    """
    sizes = np.abs(residuals)
    # The fit can pass through `rank` rows, which say nothing of the noise.
    middle = min((len(sizes) + rank - 1) // 2, len(sizes) - 1)
    floor = least_scale(responses)
    deviation = max(float(np.partition(sizes, middle)[middle] / ndtri(0.75)), floor)
    if deviation > floor or not mostly_equal(responses, residuals):
        return deviation
    others = np.sort(sizes[sizes > 1e-6 * floor])
    if len(others) < FEWEST_FOR_A_LAW * max(1, len(sizes) / 100):
        return deviation
    typical = float(others[(len(others) - 1) // 2])
    one_step = typical <= others[0] * (1 + 1e-6)
    return max(deviation, typical if one_step else CONTINUOUS_LAW * typical)
