"""A user's own inverse problem."""

from __future__ import annotations

from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import model_validator

from certest.files.document import read_document
from certest.files.problems import named_files, read_problem
from certest.inverse.models.noise import AdditiveNoise
from certest.inverse.models.problem import ConvolutionProblem
from certest.pipeline.digests import once_per_version
from certest.pipeline.inverse_study import EstimatorSettings, InverseStudy
from certest.pipeline.settings import NonNegative
from certest.pipeline.study import uses
from certest.studies.inverse.study_cases import Case

if TYPE_CHECKING:
    from certest.studies.inverse.design_steps import DesignSettings

ELSEWHERE = (
    "The kind problem_file studies only the radii of dense problems; run this file with "
    "`certest design` and `certest recover`."
)

_document, _named_files = once_per_version(read_document), once_per_version(named_files)


class ProblemFile(InverseStudy):
    """The problem that `file` states. `epsilon`, `repeats` and `sigma` default to the file's.

    Where the file gives the noise a covariance or a level for each row, `sigma` multiplies that.
    """

    file: Path
    sigma: NonNegative | None = None
    uncertainty_scale: NonNegative = 1.0

    @model_validator(mode="before")
    @classmethod
    def _defaults_from_the_file(cls, settings: dict[str, Any]) -> dict[str, Any]:
        if not isinstance(settings.get("file"), str | Path):
            return settings
        stated = _document(Path(settings["file"])).model_dump(include={"epsilon", "repeats"})
        method = "repeated_linear" if (stated | settings)["repeats"] else "linear"
        return stated | {"estimators": {"linear": {"method": method}}} | settings

    def files(self) -> list[Path]:
        return [self.file, *_named_files(self.file)]

    def side(self) -> int:
        return _side(self.file, *self.settings_of("problem")["files"].values())

    def design_settings(self, estimator: EstimatorSettings) -> DesignSettings:
        settings = super().design_settings(estimator)
        if estimator.method == "polyhedral":
            settings["seed"] = self.stream("rounding")
        return settings

    @uses("file", "sigma", "uncertainty_scale")
    def problem(self) -> Case:
        problem = read_problem(self.file)
        if self.sigma is not None:
            assert isinstance(problem.noise, AdditiveNoise)  # `side` refuses any other
            problem = replace(problem, noise=replace(problem.noise, sigma=self.sigma))
        if self.uncertainty_scale != 1:
            errors = problem.uncertainty.scaled(self.uncertainty_scale)
            problem = replace(problem, uncertainty=errors)
        return Case(problem)


@cache
def _side(file: Path, *_contents: str) -> int:
    """Reading the problem while planning also reports its mistakes before any job starts."""
    problem = read_problem(file)
    if isinstance(problem, ConvolutionProblem):
        raise ValueError(f"{file} states a convolution with no dense matrix. {ELSEWHERE}")
    try:
        problem.require_radius_model()
    except ValueError as refusal:
        raise ValueError(f"{file} has no radius. {refusal} {ELSEWHERE}") from None
    return int(max(problem.A.shape))


STUDY = ProblemFile
