"""The design, contrast and bound steps: solve a program, form the estimator, and certify it."""

from dataclasses import dataclass, replace
from typing import NotRequired, TypedDict

import numpy as np

from certest.common.archive import storable
from certest.common.checks import Array
from certest.common.wording import ceiling
from certest.inverse.estimators import reductions, repeated  # noqa: F401 (archives need them)
from certest.inverse.estimators.estimator_base import RadiusEstimator
from certest.inverse.estimators.linear import LinearEstimator
from certest.inverse.estimators.linear_design import design_linear
from certest.inverse.estimators.polyhedral import (
    PolyhedralEstimator,
    Relaxation,
    design_polyhedral,
    extract,
    relax,
)
from certest.inverse.estimators.repeated import design_repeated
from certest.inverse.models.noise import AdditiveNoise
from certest.inverse.models.problem import InverseProblem
from certest.inverse.models.uncertainty import Uncertainty
from certest.studies.inverse.baselines import tikhonov, truncated_svd
from certest.studies.inverse.study_cases import Case, declared_noise

BASELINES = {"tikhonov": tikhonov, "truncated_svd": truncated_svd}
_TABLE_DIGITS = 6


@storable
@dataclass(frozen=True)
class SolvedDesign:
    """A program's solution, with the problem, confidence and bound to certify it for."""

    solution: RadiusEstimator | Relaxation | Array
    problem: InverseProblem
    epsilon: float
    bound: str
    nominal: bool
    by_rms: bool


@storable
@dataclass(frozen=True)
class DesignedEstimator:
    """An estimator under comparison, and whether it was designed for its r.m.s. error."""

    estimator: RadiusEstimator
    by_rms: bool


class RepeatSettings(TypedDict):
    samples: int
    redrawn: bool
    seed: int


class DesignSettings(TypedDict):
    """The keys of an estimator and of its study, which docs/pipeline/sweeps.md explains."""

    method: str
    bound: str
    criterion: str
    nominal: bool
    noise: str | None
    epsilon: float
    solver: str
    tol: float
    repeats: NotRequired[RepeatSettings]
    seed: NotRequired[int]  # for replicates, whose polyhedral design includes its rounding


def design_step(case: Case, settings: DesignSettings) -> SolvedDesign:
    """Solve the program that `settings` name, for the noise class that they declare."""
    problem = case.problem
    problem.require_radius_model()
    if name := settings["noise"]:
        stated = problem.noise
        assert isinstance(stated, AdditiveNoise)
        problem = replace(problem, noise=declared_noise(name, stated.sigma, stated.covariance))
    return SolvedDesign(
        _solve(problem, settings),
        problem,
        settings["epsilon"],
        settings["bound"],
        settings["nominal"],
        by_rms=settings["criterion"] == "rms",
    )


def _solve(
    problem: InverseProblem, settings: DesignSettings
) -> RadiusEstimator | Relaxation | Array:
    method, epsilon, bound = settings["method"], settings["epsilon"], settings["bound"]
    solver, tol = settings["solver"], settings["tol"]
    if method == "linear":
        if settings["nominal"]:
            exact = Uncertainty()
            problem = replace(problem, A=problem.mean_matrix, uncertainty=exact, normalised=False)
        return design_linear(problem, epsilon, bound, solver, tol, criterion=settings["criterion"])
    if method == "polyhedral":
        if problem.uncertainty.measured or problem.normalised:
            return design_polyhedral(problem, epsilon, bound, settings["seed"], solver, tol)
        return relax(problem, epsilon, bound, solver, tol)
    if method in BASELINES:
        return BASELINES[method](problem, epsilon, bound)
    kind = method.removeprefix("repeated_")
    return design_repeated(
        problem,
        **settings["repeats"],
        epsilon=epsilon,
        bound=bound,
        kind=kind,
        solver=solver,
        tol=tol,
    )


class ContrastSettings(TypedDict):
    seed: int  # of the randomised rounding


def contrast_step(design: SolvedDesign, settings: ContrastSettings) -> DesignedEstimator:
    """Round a relaxation, or certify a nominal design's or a baseline's contrast."""
    return DesignedEstimator(_estimator(design, settings["seed"]), design.by_rms)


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


def bound(designed: DesignedEstimator) -> dict[str, float]:
    """Return the estimator's bounds, under their names in the table."""
    estimator = designed.estimator
    bounds = {
        "radius": ceiling(estimator.certified_radius(), _TABLE_DIGITS),
        "gap": estimator.gap,
        "trivial_radius": estimator.trivial_radius,
    }
    if isinstance(estimator, PolyhedralEstimator):
        bounds |= {"relaxation": estimator.relaxation, "a_priori": estimator.a_priori_radius}
    elif designed.by_rms and isinstance(estimator, LinearEstimator):
        bounds |= {"rms_bound": estimator.rms_bound}
    return bounds
