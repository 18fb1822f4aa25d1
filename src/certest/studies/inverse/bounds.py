"""The bound step: recompute a stored estimator's radius, with no solver."""

from certest.common.wording import ceiling
from certest.inverse.estimators.linear import LinearEstimator
from certest.inverse.estimators.polyhedral import PolyhedralEstimator
from certest.studies.inverse.candidates import Candidate

_TABLE_DIGITS = 6


def bound(candidate: Candidate) -> dict[str, float]:
    """Return the estimator's bounds, under their names in the table."""
    estimator = candidate.estimator
    bounds = {
        "radius": ceiling(estimator.certified_radius(), _TABLE_DIGITS),
        "gap": estimator.gap,
        "trivial_radius": estimator.trivial_radius,
    }
    if isinstance(estimator, PolyhedralEstimator):
        bounds |= {"relaxation": estimator.relaxation, "a_priori": estimator.a_priori_radius}
    elif candidate.by_rms and isinstance(estimator, LinearEstimator):
        bounds |= {"rms_bound": estimator.rms_bound}
    return bounds
