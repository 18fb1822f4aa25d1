"""Carry out a recipe: read the task's inputs, call its function and store the result atomically.

Every job imports this module, so it imports as little as it can.
"""

import json
import tempfile
import time
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from certest.common.atomic import atomic_path
from certest.pipeline.stages import STAGES
from certest.pipeline.tasks import file_digest

SOURCE_ROOT = Path(__file__).parents[2]


def run(recipe_path: Path) -> None:
    """Compute and store the result that the recipe at `recipe_path` describes."""
    recipe = json.loads(recipe_path.read_text())
    started = time.process_time()
    result = resolve_name(recipe["function"])(**_resolve(recipe["arguments"]))
    write = resolve_name(STAGES[recipe["stage"]].writer)
    # A killed job leaves its remains here, never under a result's name.
    scratch = recipe_path.parents[1] / "partial"
    scratch.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        drafts = {Path(folder, Path(output).name): output for output in recipe["outputs"]}
        for draft in drafts:
            write(draft, result)
        _refuse_changed_files(recipe)
        for draft, output in drafts.items():
            draft.replace(output)
    print(f"{recipe['function']} took {time.process_time() - started:.2f} s of CPU")


def run_missing(recipes: list[str]) -> bytes:
    """Run, in order and in this one process, each recipe that has no stored result yet."""
    for path in map(Path, recipes):
        if not all(Path(output).exists() for output in json.loads(path.read_text())["outputs"]):
            run(path)
    return b""


def write_if_changed(path: Path, content: bytes) -> None:
    """Give the file at `path` this content, atomically, unless it has it already."""
    if path.exists() and path.read_bytes() == content:
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_path(path) as draft:
        draft.write_bytes(content)


def _resolve(value: Any) -> Any:
    match value:
        case {"$path": path, "$reader": reader}:
            return resolve_name(reader)(Path(path))
        case dict():
            return {key: _resolve(item) for key, item in value.items()}
        case list():
            return [_resolve(item) for item in value]
    return value


def _refuse_changed_files(recipe: dict[str, Any]) -> None:
    """A result of edited code or data must not be stored under the hash of the earlier version."""
    source = json.loads(Path(recipe["source"]).read_text())["files"]
    expected = {SOURCE_ROOT / name: digest for name, digest in source.items()}
    expected |= {Path(name): digest for name, digest in recipe["files"].items()}
    for path, digest in expected.items():
        if file_digest(path) != digest:
            raise RuntimeError(f"{path} changed after this run was planned; start the run again.")
