"""The audit stage: attack each radius, and fail if one is significantly exceeded."""

from typing import Any

from certest.inverse.audit import audit
from certest.studies.inverse.candidates import Candidate


class RadiusExceededError(RuntimeError):
    """Simulation refuted a certificate."""


def audit_all(estimators: dict[str, Candidate], trials: int, seed: int) -> dict[str, Any]:
    """Return, by label, the largest error quantile found over all signals and allowed laws."""
    worst = {}
    for label, candidate in estimators.items():
        report = audit(candidate.estimator, trials=trials, seed=seed)
        print(f"{label}: {report}")
        if not report.passed:
            raise RadiusExceededError(f"The audit refutes the radius of {label!r}.")
        row = report.worst
        worst[label] = {
            "worst_law": row.law,
            "worst_quantile": row.quantile,
            "worst_lower": row.lower,
            "worst_upper": row.upper,
            "worst_coverage": min(each.coverage for each in report.rows),
        }
    return worst
