"""certest's intervals, in the form that is scored."""

import numpy as np

from certest.common.checks import Array
from certest.inverse.calibration.calibrated import CalibratedEstimator
from certest.inverse.intervals.estimator import IntervalEstimator
from certest.studies.rivals.scores import Answers


def recovered(estimator: IntervalEstimator | CalibratedEstimator, observations: Array) -> Answers:
    """An observation that is said to contradict the model counts as a miss."""
    found = estimator.recover_checked(observations)
    refused = np.asarray(found.contradicts)[..., None]
    lower, upper = (np.where(refused, np.nan, end) for end in (found.lower, found.upper))
    return Answers(found.estimate, lower, upper, "all" if estimator.simultaneous else "each", True)
