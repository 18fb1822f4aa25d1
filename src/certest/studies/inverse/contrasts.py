"""The contrast step: turn a design's solution into an estimator for the actual problem."""

from dataclasses import replace
from typing import TypedDict

import numpy as np

from certest.common.checks import Array
from certest.inverse.estimators.base import RadiusEstimator
from certest.inverse.estimators.linear import LinearEstimator
from certest.inverse.estimators.polyhedral import Relaxation, extract
from certest.studies.inverse.candidates import Candidate, SolvedDesign


class ContrastSettings(TypedDict):
    seed: int  # of the randomised rounding


def contrast(design: SolvedDesign, settings: ContrastSettings) -> Candidate:
    """Round a relaxation, or certify a nominal design's or a baseline's contrast."""
    return Candidate(_estimator(design, settings["seed"]), design.by_rms)


def _estimator(design: SolvedDesign, seed: int) -> RadiusEstimator:
    solution = design.solution
    if isinstance(solution, Relaxation):
        return extract(solution, seed=seed)
    if isinstance(solution, np.ndarray):
        return _certified(design, solution)
    if design.nominal:
        assert isinstance(solution, LinearEstimator)
        return replace(_certified(design, solution.contrast), gap=solution.gap)
    return solution


def _certified(design: SolvedDesign, matrix: Array) -> LinearEstimator:
    return LinearEstimator.from_contrast(
        design.problem, matrix, epsilon=design.epsilon, bound=design.bound
    )
