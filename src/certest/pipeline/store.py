"""Give each task an address: a hash of its arguments, upstream hashes, source and libraries."""

import json
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from typing import Any

from certest.pipeline.runner import run, write_if_changed
from certest.pipeline.sources import Source, Sources
from certest.pipeline.stages import STAGES
from certest.pipeline.tasks import File, Output, Task, digest, file_digest

_RUNNER = f"{run.__module__}:{run.__name__}"
_AS_PATH = "pathlib:Path"


@dataclass(frozen=True, eq=False)
class Entry:
    """A task at its place in the store, with the digests of the outside `files` that it reads."""

    task: Task
    hash: str
    files: dict[str, str]
    source: Source
    upstream: tuple["Entry", ...]
    stem: Path

    @property
    def outputs(self) -> list[Path]:
        return [self.stem.with_suffix(suffix) for suffix in STAGES[self.task.stage].suffixes]

    @property
    def recipe(self) -> Path:
        return self.stem.with_suffix(".recipe")

    def lineage(self) -> list["Entry"]:
        """Return all entries that this one rests on, upstream ones first, and itself."""
        found = dict.fromkeys(entry for parent in self.upstream for entry in parent.lineage())
        return [*found, self]


class Store:
    """A folder with `<stage>/<hash>.recipe` for each task, and its result beside it once run."""

    def __init__(self, folder: Path, sources: Sources) -> None:
        self.folder = folder
        self.entries: dict[str, Entry] = {}
        self.file_digest = cache(file_digest)
        self._sources = sources
        self._by_task: dict[Task, Entry] = {}
        self._recipes: dict[Path, Any] = {}

    def add(self, task: Task) -> Entry:
        """Return the entry of `task`, after adding it and every task upstream of it."""
        if task not in self._by_task:
            self._by_task[task] = self._locate(task)
        return self._by_task[task]

    def write_recipes(self) -> None:
        """Write each task's recipe, which is all that its job needs to know."""
        for path, recipe in self._recipes.items():
            write_if_changed(path, json.dumps(recipe).encode())

    def _locate(self, task: Task) -> Entry:
        references = _References(self)
        identity, located = references.encode(task.arguments)
        source = self._sources.of(task.function, STAGES[task.stage].writer, _RUNNER)
        key = digest([task.stage, task.function, identity, source.digest])
        if key in self.entries:
            return self.entries[key]
        stem = self.folder / task.stage / key
        entry = Entry(task, key, references.files, source, tuple(references.upstream), stem)
        listing = self.folder / "source" / f"{source.digest}.json"
        if listing not in self._recipes:
            self._recipes[listing] = asdict(source)
        self._recipes[entry.recipe] = {
            "stage": task.stage,
            "function": task.function,
            "arguments": located,
            "outputs": list(map(str, entry.outputs)),
            "source": str(listing),
            "files": references.files,
        }
        self.entries[key] = entry
        return entry


class _References:
    """The results and files that one task's arguments refer to."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.upstream: dict[Entry, None] = {}
        self.files: dict[str, str] = {}

    def encode(self, value: Any) -> tuple[Any, Any]:
        """Return `value` twice as JSON: with references by hash, and with references by path."""
        match value:
            case Task(stage=stage):
                return self._stored(value, STAGES[stage].suffixes[0], STAGES[stage].reader)
            case Output(task, suffix):
                return self._stored(task, suffix, _AS_PATH)
            case File(path, names):
                digests = {str(file): self._store.file_digest(file) for file in (path, *names)}
                self.files |= digests
                identity = {"file": path.name, "sha256": list(digests.values())}
                return identity, {"$path": str(path), "$reader": _AS_PATH}
            case dict():
                identities, locations = self.encode(list(value.values()))
                return (
                    dict(zip(value, identities, strict=True)),
                    dict(zip(value, locations, strict=True)),
                )
            case list() | tuple():
                pairs = [self.encode(item) for item in value]
                return [pair[0] for pair in pairs], [pair[1] for pair in pairs]
        return value, value

    def _stored(self, task: Task, suffix: str, reader: str) -> tuple[Any, Any]:
        entry = self._store.add(task)
        self.upstream[entry] = None
        location = {"$path": str(entry.stem.with_suffix(suffix)), "$reader": reader}
        return {"result": f"{task.stage}/{entry.hash}{suffix}"}, location
