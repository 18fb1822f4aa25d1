"""The evaluate and audit steps: simulate an estimator's errors, and test its radius."""

from typing import Any, NotRequired, TypedDict

import numpy as np

from certest.common.checks import Array
from certest.inverse.audit.laws import simulate
from certest.inverse.audit.report import audit
from certest.inverse.estimators.estimator_base import RadiusEstimator
from certest.inverse.estimators.repeated import RepeatedEstimator
from certest.inverse.models.problem import InverseProblem
from certest.studies.inverse.design_steps import DesignedEstimator
from certest.studies.inverse.study_cases import Case


class EvaluationSettings(TypedDict):
    law: str
    signals: int
    trials: int
    seed: int
    example_seed: NotRequired[int]  # of one observation of the record, to be drawn


def evaluate_step(
    case: Case, designed: DesignedEstimator, settings: EvaluationSettings
) -> dict[str, Any]:
    """Return the "errors", (signals, trials), at random boundary signals or at the case's record.

    Estimators that take data of the same shape see the same draws. With an `example_seed`, the
    result also has an "example" of a recovery.
    """
    estimator, rng = designed.estimator, np.random.default_rng(settings["seed"])
    result: dict[str, Any] = {}
    if settings["trials"]:
        if case.record:
            truths = np.tile(case.record["signal"], (settings["signals"], 1))
        else:
            truths = estimator.problem.ellitope.boundary_points(rng, settings["signals"])
        result["errors"] = _errors(estimator, truths, settings["law"], settings["trials"], rng)
    if case.record and "example_seed" in settings:
        result["example"] = _example(case.problem, case.record, estimator, settings["example_seed"])
    return result


def _example(
    problem: InverseProblem, record: dict[str, Array], estimator: RadiusEstimator, seed: int
) -> dict[str, Any]:
    """Return the record with one "observation" of it, and the estimator's answer to that."""
    signal = record["signal"]
    observation = simulate(problem, signal, "gaussian", 1, np.random.default_rng(seed))[0]
    estimate = estimator.recover_checked(observation).estimate
    return record | {
        "observation": observation,
        "estimate": estimate,
        "error": float(problem.norm(estimate - problem.B @ signal)),
        "radius": estimator.radius,
    }


def _errors(
    estimator: RadiusEstimator, truths: Array, law: str, trials: int, rng: np.random.Generator
) -> Array:
    problem = estimator.problem
    repeats: dict[str, Any] = {}
    if isinstance(estimator, RepeatedEstimator):
        repeats = {"samples": estimator.samples, "redrawn": estimator.redrawn}
    observations = np.concatenate(
        [simulate(problem, x, law, trials, rng, **repeats) for x in truths]
    )
    estimates = estimator.recover_checked(observations).estimate.reshape(len(truths), trials, -1)
    return np.asarray(problem.norm(estimates - (truths @ problem.B.T)[:, None]))


class AuditSettings(TypedDict):
    trials: int
    seed: int


class RadiusExceededError(ValueError):
    """Simulation refuted a certificate."""


def audit_step(
    designed: DesignedEstimator, settings: AuditSettings, label: str
) -> dict[str, str | float]:
    """Return the largest error quantile found over all signals and allowed laws."""
    report = audit(designed.estimator, trials=settings["trials"], seed=settings["seed"])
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
