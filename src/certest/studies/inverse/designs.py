"""The design stage: solve each estimator's convex program."""

from dataclasses import replace
from typing import Any

from certest.inverse.estimators.linear_design import design_linear
from certest.inverse.estimators.polyhedral import relax
from certest.inverse.estimators.repeated import design_repeated
from certest.inverse.models.problem import InverseProblem
from certest.studies.inverse.baselines import tikhonov, truncated_svd
from certest.studies.inverse.generators import declared_noise

BASELINES = {"tikhonov": tikhonov, "truncated_svd": truncated_svd}


def design(
    problem: InverseProblem,
    estimators: dict[str, dict[str, Any]],
    repeats: dict[str, Any] | None,
    epsilon: float,
    solver: str,
    tol: float,
) -> dict[str, dict[str, Any]]:
    """Return, by label, each estimator's settings with its "problem" and its "solution"."""
    designs = {}
    for label, settings in estimators.items():
        declared = problem
        if settings["noise"]:
            noise = declared_noise(settings["noise"], problem.noise.sigma, problem.noise.covariance)
            declared = replace(problem, noise=noise)
        options = {"epsilon": epsilon, "bound": settings["bound"], "solver": solver, "tol": tol}
        solution = _solve(declared, settings, repeats or {}, options)
        designs[label] = settings | {"problem": declared, "epsilon": epsilon, "solution": solution}
    return designs


def _solve(
    problem: InverseProblem,
    settings: dict[str, Any],
    repeats: dict[str, Any],
    options: dict[str, Any],
) -> object:
    method = settings["method"]
    if method == "linear":
        if settings["nominal"]:
            problem = InverseProblem(
                problem.mean_matrix,
                problem.B,
                noise=problem.noise,
                signals=problem.signals,
                norm=problem.norm,
            )
        return design_linear(problem, criterion=settings["criterion"], **options)
    if method == "polyhedral":
        return relax(problem, **options)
    if method in BASELINES:
        return BASELINES[method](problem, options["epsilon"], options["bound"])
    return design_repeated(problem, kind=method.removeprefix("repeated_"), **repeats, **options)
