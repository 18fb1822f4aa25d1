"""A user's own inverse problem."""

from functools import cache
from pathlib import Path
from typing import Any

from pydantic import model_validator

from certest.files.documents import read_document
from certest.files.problems import named_files, read_problem
from certest.pipeline.inverse_study import InverseStudy
from certest.pipeline.settings import NonNegative
from certest.pipeline.tasks import File, Task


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
        stated = read_document(Path(settings["file"])).model_dump(include={"epsilon", "repeats"})
        method = "repeated_linear" if (stated | settings)["repeats"] else "linear"
        return stated | {"estimators": {"linear": {"method": method}}} | settings

    def problem(self) -> Task:
        file = File(self.file, tuple(named_files(self.file)))
        arguments = self.own_parameters() | {"file": file}
        return Task("problem", "certest.pipeline.inputs.problems:read", arguments, _side(file))


@cache
def _side(file: File) -> int:
    """Reading the problem while planning also reports its mistakes before any job starts."""
    return int(max(read_problem(file.path).A.shape))


STUDY = ProblemFile
