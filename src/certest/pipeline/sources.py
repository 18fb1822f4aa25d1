"""The source files and library versions that enter a step's hash.

A step depends on the whole package, except for the command line, the other kinds of study and,
unless the step draws a figure, the plots.
"""

import sys
from dataclasses import dataclass
from functools import cache, cached_property
from importlib import metadata
from pathlib import Path

from certest.pipeline.digests import SOURCE_ROOT, digest, file_digest

# MOSEK is optional and is left out, so that installing it recomputes nothing.
NUMERICAL_LIBRARIES = (
    "clarabel",
    "cvxpy",
    "formulaic",
    "highspy",
    "numba",
    "numpy",
    "pandas",
    "scikit-image",
    "scikit-learn",
    "scipy",
    "scs",
    "statsmodels",
)
_FURTHER_LIBRARIES = {"figure": ("matplotlib",), "paper": ("typst",)}

_version = cache(metadata.version)


@dataclass(frozen=True)
class StepSource:
    """The digest of each source file and the version of each library."""

    files: dict[str, str]
    libraries: dict[str, str]

    @cached_property
    def digest(self) -> str:
        return digest([self.files, self.libraries])


class Sources:
    """The package and the workflow's `scripts`, read once from disk.

    If jobs run in a conda `environment`, that file's digest stands for the libraries' versions.
    """

    def __init__(self, scripts: Path, environment: Path | None = None) -> None:
        self._scripts, self._environment = scripts, environment
        self._files = {
            path.relative_to(SOURCE_ROOT): file_digest(path)
            for path in sorted(SOURCE_ROOT.glob("certest/**/*.py"))
        }
        self.of = cache(self._of)

    def _of(self, step: str, kind: str = "") -> StepSource:
        """Return the source of the script called `step`, for a study of this `kind`."""
        files = {
            path.as_posix(): content
            for path, content in self._files.items()
            if _is_used(path, step, kind)
        }
        script = self._scripts / f"{step}.py"
        return StepSource(files | {script.name: file_digest(script)}, self._libraries(step))

    def _libraries(self, step: str) -> dict[str, str]:
        if self._environment:
            return {self._environment.name: file_digest(self._environment)}
        names = sorted((*NUMERICAL_LIBRARIES, *_FURTHER_LIBRARIES.get(step, ())))
        python = {"python": f"{sys.version_info.major}.{sys.version_info.minor}"}
        return python | {name: _version(name) for name in names}


def _is_used(path: Path, step: str, kind: str) -> bool:
    names = path.with_suffix("").parts
    if "plots" in names:
        return step == "figure"
    return path.stem == kind if "kinds" in names else "cli" not in names
