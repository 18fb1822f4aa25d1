"""The contrast stage: turn each design's solution into an estimator for the actual problem."""

from dataclasses import replace
from typing import Any

import numpy as np

from certest.common.checks import Array
from certest.inverse.estimators.linear import LinearEstimator
from certest.inverse.estimators.polyhedral import Relaxation, extract
from certest.studies.inverse.candidates import Candidate


def extract_all(designs: dict[str, dict[str, Any]], seed: int) -> dict[str, Candidate]:
    """Return the estimators by label. `seed` drives the randomised rounding."""
    return {
        label: Candidate(_estimator(design, seed), design["criterion"] == "rms")
        for label, design in designs.items()
    }


def _estimator(design: dict[str, Any], seed: int) -> Any:
    solution = design["solution"]
    if isinstance(solution, Relaxation):
        return extract(solution, seed=seed)
    if isinstance(solution, np.ndarray):
        return _certified(design, solution)
    if design["nominal"]:
        return replace(_certified(design, solution.contrast), gap=solution.gap)
    return solution


def _certified(design: dict[str, Any], contrast: Array) -> LinearEstimator:
    return LinearEstimator.from_contrast(
        design["problem"], contrast, epsilon=design["epsilon"], bound=design["bound"]
    )
