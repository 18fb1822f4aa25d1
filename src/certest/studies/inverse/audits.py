"""The audit step: attack a radius, and fail if it is significantly exceeded."""

from typing import TypedDict

from certest.inverse.audit import audit
from certest.studies.inverse.candidates import Candidate


class AuditSettings(TypedDict):
    trials: int
    seed: int


class RadiusExceededError(ValueError):
    """Simulation refuted a certificate."""


def attack(candidate: Candidate, settings: AuditSettings, label: str) -> dict[str, str | float]:
    """Return the largest error quantile found over all signals and allowed laws."""
    report = audit(candidate.estimator, trials=settings["trials"], seed=settings["seed"])
    print(f"{label}: {report}")
    if not report.passed:
        raise RadiusExceededError(f"The audit refutes the radius of {label!r}.")
    return {
        "worst_law": report.worst.law,
        "worst_quantile": report.worst.quantile,
        "worst_lower": report.worst.lower,
        "worst_upper": report.worst.upper,
        "worst_coverage": min(row.coverage for row in report.rows),
    }
