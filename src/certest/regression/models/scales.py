"""The scale of residuals, and the least that it can be, given how the response was recorded.

All of it scales with the unit of the response.
"""

import numpy as np

from certest.common.checks import Array
from certest.common.rounding import coarse_step
from certest.regression.models.matrices import EPS, MEDIAN_SIZE, low_median, probe

FINEST = 1e3 * EPS  # of a typical reading
ON_THE_GRID = 1e-3  # in steps; single precision is this far off
FEWEST_OFF_THE_FLOOR = 5  # readings, and as many in a hundred
OFF_THE_FLOOR = 3  # in median departures; what rises from a floor is skewed, and reaches far


def least_scale(readings: Array) -> float:
    """Return half the recording step of `readings`, (N,), or else their rounding error.

    A sound reading can be a whole step from the fit.
    """
    sample = readings[probe(len(readings))]
    return max(coarse_step(sample) / 2, FINEST * float(low_median(np.abs(sample))), 1e-300)


def departures(readings: Array) -> Array:
    """Return, sorted, how far `readings`, (N,), lie from the value that most of them have.

    It is empty unless there is such a value and the others are many, as with a floor or with
    coarse readings. A few others are outliers of a constant.
    """
    sample = readings[probe(len(readings))]
    others = sample[sample != (usual := low_median(sample))]
    many = FEWEST_OFF_THE_FLOOR * max(1, len(sample) / 100) <= len(others) < len(sample) / 2
    sizes: Array = np.sort(np.abs(others - usual)) if many else others[:0]
    return sizes


def scale_off_the_floor(readings: Array) -> float:
    """Return the median of the `departures`, or 0 if they do not reach down to the usual value.

    A constant fits most such readings exactly, which says nothing of the noise in the others.
    Those reach down if their range exceeds their median.
    """
    sizes = departures(readings)
    typical = float(low_median(sizes)) if len(sizes) else 0.0
    return typical if typical and np.ptp(sizes) > typical * (1 + ON_THE_GRID) else 0.0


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
