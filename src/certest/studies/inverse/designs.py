"""The design step: solve one estimator's convex program."""

from dataclasses import replace
from typing import NotRequired, TypedDict

from certest.common.checks import Array
from certest.inverse.estimators.base import RadiusEstimator
from certest.inverse.estimators.linear_design import design_linear
from certest.inverse.estimators.polyhedral import Relaxation, design_polyhedral, relax
from certest.inverse.estimators.repeated import design_repeated
from certest.inverse.models.noise import AdditiveNoise
from certest.inverse.models.problem import InverseProblem
from certest.inverse.models.uncertainty import Uncertainty
from certest.studies.inverse.baselines import tikhonov, truncated_svd
from certest.studies.inverse.candidates import SolvedDesign
from certest.studies.inverse.cases import Case
from certest.studies.inverse.generators import declared_noise

BASELINES = {"tikhonov": tikhonov, "truncated_svd": truncated_svd}


class RepeatSettings(TypedDict):
    samples: int
    redrawn: bool
    seed: int


class DesignSettings(TypedDict):
    """The keys of an estimator and of its study, which docs/sweeps.md explains."""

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


def design(case: Case, settings: DesignSettings) -> SolvedDesign:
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
