"""A user's inverse problem, with the changes that a sweep makes."""

from dataclasses import replace
from pathlib import Path

from certest.files.problems import read_problem
from certest.inverse.models.problem import InverseProblem


def read(file: Path, sigma: float | None, uncertainty_scale: float) -> InverseProblem:
    """Return the file's problem, with this `sigma` if given, and its matrix errors scaled."""
    problem = read_problem(file)
    noise = problem.noise if sigma is None else replace(problem.noise, sigma=sigma)
    return replace(problem, noise=noise, uncertainty=problem.uncertainty.scaled(uncertainty_scale))
