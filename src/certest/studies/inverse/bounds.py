"""The bound stage: recompute each stored estimator's radius, with no solver."""

from decimal import ROUND_CEILING, Context

from certest.inverse.estimators.polyhedral import PolyhedralEstimator
from certest.studies.inverse.candidates import Candidate

_UPWARD = Context(prec=6, rounding=ROUND_CEILING)  # tables keep six digits


def certify_all(estimators: dict[str, Candidate]) -> dict[str, dict[str, float]]:
    """Return each estimator's bounds, by label."""
    return {label: _bounds(candidate) for label, candidate in estimators.items()}


def _bounds(candidate: Candidate) -> dict[str, float]:
    estimator = candidate.estimator
    bounds = {
        "radius": float(_UPWARD.create_decimal(estimator.certified_radius())),
        "gap": estimator.gap,
        "trivial_radius": estimator.trivial_radius,
    }
    if isinstance(estimator, PolyhedralEstimator):
        bounds |= {"relaxation": estimator.relaxation, "a_priori": estimator.a_priori_radius}
    elif candidate.by_rms:
        bounds |= {"rms_bound": estimator.rms_bound}
    return bounds
