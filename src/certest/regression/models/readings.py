"""How finely a response was recorded: no residual scale can be told apart below that."""

import numpy as np

from certest.common.checks import Array
from certest.regression.models.matrices import EPS, low_median, probe

MOST_DECIMALS = 9
ON_THE_GRID = 0.9  # of the readings; the others may be fill values or faults
FEWEST_LEVELS = 4  # fewer distinct values can have a common divisor by chance
FINEST = 1e3 * EPS  # of a typical reading


def recording_step(readings: Array) -> float:
    """Return the step of the grid that `readings`, (N,), lie on, such as 1 or 0.25, or 0."""
    sample = readings[probe(len(readings))]
    sample = sample[np.abs(sample) < 1e12]
    if not len(sample):
        return 0.0
    for decimals in range(MOST_DECIMALS + 1):
        scaled = sample * 10.0**decimals
        whole = np.rint(scaled)
        on_grid = (np.abs(scaled - whole) <= 4 * EPS * np.abs(scaled)) & (np.abs(whole) < 1e12)
        if np.count_nonzero(on_grid) >= ON_THE_GRID * len(sample):
            levels = np.unique(whole[on_grid]).astype(np.int64)
            divisor = int(np.gcd.reduce(levels)) if len(levels) >= FEWEST_LEVELS else 1
            return divisor / 10.0**decimals
    return _converter_step(sample)


def _converter_step(sample: Array) -> float:
    """Return the distance between the two commonest values, if the others are multiples of it."""
    levels, counts = np.unique(sample, return_counts=True)
    if np.count_nonzero(counts > 1) < FEWEST_LEVELS - 1:
        return 0.0
    second, first = levels[np.argsort(counts)[-2:]]
    steps = (sample - first) / (second - first)
    on_grid = np.abs(steps - np.rint(steps)) < 1e-3
    return float(abs(second - first)) if on_grid.mean() >= ON_THE_GRID else 0.0


def least_scale(readings: Array) -> float:
    """Return the least standard deviation that residuals of `readings`, (N,), can be said to have.

    It is half the recording step, since a sound reading can be a whole step from the fit.
    """
    typical = float(low_median(np.abs(readings[probe(len(readings))])))
    return max(recording_step(readings) / 2, FINEST * typical, 1e-300)
