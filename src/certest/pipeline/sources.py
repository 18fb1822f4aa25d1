"""Find the source files and libraries that a function depends on, without importing it."""

import sys
from dataclasses import dataclass
from functools import cache, cached_property
from importlib import metadata
from pathlib import Path

import grimp

from certest.pipeline.runner import SOURCE_ROOT
from certest.pipeline.tasks import digest, file_digest

PACKAGE = "certest"

# Libraries that shape a result without being imported by name. MOSEK is optional and is left
# out, so that installing it recomputes nothing.
ENGINES = {
    "cvxpy": ("clarabel", "scs"),
    "seaborn": ("matplotlib", "pandas"),
}
OPTIONAL = {"mosek", "cupy"}


@dataclass(frozen=True)
class Source:
    """The digest of each source file and the version of each library."""

    files: dict[str, str]
    libraries: dict[str, str]

    @cached_property
    def digest(self) -> str:
        return digest([self.files, self.libraries])


class Sources:
    """The package's import graph, read once from disk.

    If jobs run in a conda `environment`, that file's digest stands for the libraries' versions.
    """

    def __init__(self, environment: Path | None = None) -> None:
        self._environment = environment
        self._graph = grimp.build_graph(
            PACKAGE,
            include_external_packages=True,
            exclude_type_checking_imports=True,
            cache_dir=None,
        )
        self._distributions = metadata.packages_distributions()
        self.of = cache(self._source)

    def _source(self, *functions: str) -> Source:
        modules = self._closure({function.partition(":")[0] for function in functions})
        paths = sorted(_path(module) for module in modules if _is_ours(module))
        files = {path.as_posix(): file_digest(SOURCE_ROOT / path) for path in paths}
        return Source(files, self._libraries(modules))

    def _closure(self, roots: set[str]) -> set[str]:
        """Return `roots` with all that they import, inside functions too, and parent packages."""
        found: set[str] = set()
        pending = set(filter(_is_ours, roots))
        while pending:
            module = pending.pop()
            found.add(module)
            if not _is_ours(module):
                continue
            imported = self._graph.find_modules_directly_imported_by(module)
            if PACKAGE in imported:
                # Its names load lazily, so the import graph cannot say which ones are used.
                imported = self._graph.modules
            pending |= (imported | {module.rpartition(".")[0] or PACKAGE}) - found
        return found

    def _libraries(self, modules: set[str]) -> dict[str, str]:
        if self._environment:
            return {self._environment.name: file_digest(self._environment)}
        imported = {module for module in modules if not _is_ours(module)} - OPTIONAL
        imported |= {engine for module in imported for engine in ENGINES.get(module, ())}
        names = {name for module in imported for name in self._distributions.get(module, ())}
        python = {"python": f"{sys.version_info.major}.{sys.version_info.minor}"}
        return python | {name: _version(name) for name in sorted(names)}


_version = cache(metadata.version)


def _is_ours(module: str) -> bool:
    return module.partition(".")[0] == PACKAGE


def _path(module: str) -> Path:
    path = Path(*module.split("."))
    return path / "__init__.py" if (SOURCE_ROOT / path).is_dir() else path.with_suffix(".py")
