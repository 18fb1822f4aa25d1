"""The robust standard deviation of residuals, which decides what is listed as an outlier."""

import numpy as np

from certest.common.checks import Array
from certest.regression.models.matrices import MEDIAN_SIZE, low_median
from certest.regression.models.readings import departures, least_scale, scale_off_the_floor

OFF_THE_FLOOR = 3  # in median departures; what rises from a floor is skewed, and reaches far


def robust_deviation(responses: Array, residuals: Array, rank: int) -> float:
    """Return the median size of `residuals`, (M,), over 0.6745, where that can be trusted.

    It is never below half the step to which `responses` were recorded. If most of them are equal,
    as with coarse readings or many zeros, the others give the scale.
    """
    sizes, floor = np.abs(residuals), least_scale(responses)
    # The fit can pass through `rank` rows, which say nothing of the noise.
    middle = min((len(sizes) + rank - 1) // 2, len(sizes) - 1)
    deviation = max(float(np.partition(sizes, middle)[middle]) / MEDIAN_SIZE, floor)
    others = departures(responses)
    return max(deviation, float(low_median(others))) if len(others) else deviation


def least_listing_scale(responses: Array) -> float:
    """Return the least scale by which outliers are listed, or 0 if `responses` have no floor."""
    return OFF_THE_FLOOR * scale_off_the_floor(responses)
