"""A user's own inverse problem."""

from dataclasses import fields, replace
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import model_validator

from certest.files.documents import read_document
from certest.files.problems import named_files, read_problem
from certest.pipeline.digests import once_per_version
from certest.pipeline.inverse_study import InverseStudy
from certest.pipeline.settings import NonNegative
from certest.pipeline.study import uses
from certest.studies.inverse.cases import Case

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

    @uses("file", "sigma", "uncertainty_scale")
    def problem(self) -> Case:
        problem = read_problem(self.file)
        if self.sigma is not None:
            if "sigma" not in {field.name for field in fields(problem.noise)}:
                raise ValueError(f"The noise of {self.file} has no `sigma` to replace.")
            problem = replace(problem, noise=replace(problem.noise, sigma=self.sigma))
        if self.uncertainty_scale != 1:
            errors = problem.uncertainty.scaled(self.uncertainty_scale)
            problem = replace(problem, uncertainty=errors)
        return Case(problem)


@cache
def _side(file: Path, *_contents: str) -> int:
    """Reading the problem while planning also reports its mistakes before any job starts."""
    return int(max(read_problem(file).A.shape))


STUDY = ProblemFile
