"""Find the source files and libraries that a step depends on, without importing them."""

import ast
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from importlib import metadata
from pathlib import Path

import grimp

from certest.pipeline import kinds
from certest.pipeline.digests import digest, file_digest
from certest.pipeline.edits import SOURCE_ROOT
from certest.pipeline.study import METHOD_OF

PACKAGE = "certest"
PLOTS = f"{PACKAGE}.plots"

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
    """The imports of the package and of the workflow's `scripts`, read once from disk.

    If jobs run in a conda `environment`, that file's digest stands for the libraries' versions.
    """

    def __init__(self, scripts: Path, environment: Path | None = None) -> None:
        self._scripts, self._environment = scripts, environment
        self._graph = grimp.build_graph(
            PACKAGE,
            include_external_packages=True,
            exclude_type_checking_imports=True,
            cache_dir=None,
        )
        self._modules = self._graph.modules
        self._distributions = metadata.packages_distributions()
        self._digest, self._parsed = cache(file_digest), cache(_parsed)
        self._attributes = cache(_own_attributes)
        self._imports, self._cached = cache(self._imported_by), cache(self._source)

    def of(self, step: str, kind: str = "") -> Source:
        """Return the source of the script called `step`, and of the kind's method that it calls."""
        return self._cached(step, kind if step in METHOD_OF else "")

    def _source(self, step: str, kind: str) -> Source:
        script = self._scripts / f"{step}.py"
        roots = self._imports(script, frozenset())
        roots = roots | {f"{kinds.__name__}.{kind}"} if kind else roots
        others = frozenset(method for rule, method in METHOD_OF.items() if rule != step)
        modules = self._closure(roots, others)
        # One step's method may call another's, whose imports then count too.
        trees = (self._parsed(SOURCE_ROOT / _path(name)) for name in filter(_is_pipeline, modules))
        if called := others & {name for tree in trees for name in self._attributes(tree)}:
            modules = self._closure(roots, others - called)
        paths = sorted(_path(module) for module in modules if _is_ours(module))
        files = {path.as_posix(): self._digest(SOURCE_ROOT / path) for path in paths}
        return Source(files | {script.name: self._digest(script)}, self._libraries(modules))

    def _closure(self, roots: set[str], skipped: frozenset[str]) -> set[str]:
        """Return `roots` with parent packages and all imports, except in the `skipped` methods."""
        found: set[str] = set()
        pending = set(roots)
        while pending:
            module = pending.pop()
            found.add(module)
            if not _is_ours(module):
                continue
            if _is_pipeline(module):
                imported = self._imports(SOURCE_ROOT / _path(module), skipped)
            else:
                imported = self._graph.find_modules_directly_imported_by(module)
                if METHOD_OF["figure"] in skipped:
                    # The library imports these only inside its own `plot` methods.
                    imported = {name for name in imported if not name.startswith(PLOTS)}
            if PACKAGE in imported:
                # Its names load lazily, so the import graph cannot say which ones are used.
                imported = self._modules
            pending |= (imported | {module.rpartition(".")[0] or PACKAGE}) - found
        return found

    def _imported_by(self, path: Path, skipped: frozenset[str]) -> set[str]:
        names = _imported_names(self._parsed(path), skipped)
        return {self._module_of(name) for name in names}

    def _module_of(self, name: str) -> str:
        if not _is_ours(name):
            return name.partition(".")[0]
        return name if name in self._modules else name.rpartition(".")[0]

    def _libraries(self, modules: set[str]) -> dict[str, str]:
        if self._environment:
            return {self._environment.name: file_digest(self._environment)}
        imported = {module for module in modules if not _is_ours(module)} - OPTIONAL
        imported |= {engine for module in imported for engine in ENGINES.get(module, ())}
        names = {name for module in imported for name in self._distributions.get(module, ())}
        python = {"python": f"{sys.version_info.major}.{sys.version_info.minor}"}
        return python | {name: _version(name) for name in sorted(names)}


_version = cache(metadata.version)


def _parsed(path: Path) -> ast.AST:
    return ast.parse(path.read_bytes(), path)


def _own_attributes(tree: ast.AST) -> set[str]:
    """Return each `name` that occurs as `self.name`."""
    attributes = (node for node in ast.walk(tree) if isinstance(node, ast.Attribute))
    return {node.attr for node in attributes if getattr(node.value, "id", "") == "self"}


def _imported_names(node: ast.AST, skipped: frozenset[str]) -> Iterator[str]:
    """Yield what `node` imports when it runs, inside functions too, but not in those methods."""
    match node:
        case ast.Import(names=names):
            yield from (alias.name for alias in names)
        case ast.ImportFrom(module=module, names=names):
            yield from (f"{module}.{alias.name}" for alias in names)
        case ast.If(test=ast.Name(id="TYPE_CHECKING")) | ast.expr():
            pass
        case ast.FunctionDef(name=name, args=ast.arguments(args=[ast.arg(arg="self"), *_])) if (
            name in skipped
        ):
            pass
        case _:
            for child in ast.iter_child_nodes(node):
                yield from _imported_names(child, skipped)


def _is_ours(module: str) -> bool:
    return module.partition(".")[0] == PACKAGE


def _is_pipeline(module: str) -> bool:
    return module.startswith(f"{PACKAGE}.pipeline")


def _path(module: str) -> Path:
    path = Path(*module.split("."))
    return path / "__init__.py" if (SOURCE_ROOT / path).is_dir() else path.with_suffix(".py")
