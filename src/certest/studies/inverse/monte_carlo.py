"""The evaluation stage: simulate observations, and measure each estimator's errors."""

from typing import Any

import numpy as np

from certest.common.checks import Array
from certest.inverse.audit.laws import simulate
from certest.inverse.estimators.base import Estimator
from certest.inverse.estimators.repeated import RepeatedEstimator
from certest.studies.inverse.candidates import Candidate


def evaluate(
    estimators: dict[str, Candidate],
    law: str,
    signals: int,
    trials: int,
    seed: int,
    record: dict[str, Array] | None = None,
) -> dict[str, Array]:
    """Return, by label, the errors (signals, trials) at random boundary signals, or at `record`.

    Estimators that take data of the same shape see the same draws.
    """
    errors = {}
    for label, candidate in estimators.items():
        estimator, rng = candidate.estimator, np.random.default_rng(seed)
        if record:
            truths = np.tile(record["signal"], (signals, 1))
        else:
            truths = estimator.problem.signals.boundary_points(rng, signals)
        errors[label] = _errors(estimator, truths, law, trials, rng)
    return errors


def _errors(
    estimator: Estimator, truths: Array, law: str, trials: int, rng: np.random.Generator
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
