"""What a study is made of: tasks, the files they read, and the artifacts that are published."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True, eq=False)
class Task:
    """One call of `function`, written "package.module:name", with keyword `arguments`.

    Arguments are JSON values. At any depth they may hold a `Task`, which the function receives as
    that task's result, or a `File` or `Output`, which it receives as a path. `side` is the side of
    the largest matrix that the call factorises; it sizes cluster jobs and is no part of the hash.
    """

    stage: str
    function: str
    arguments: dict[str, Any]
    side: int = 0


@dataclass(frozen=True)
class File:
    """A file from outside the store, hashed by name and content with the files that it `names`."""

    path: Path
    names: tuple[Path, ...] = ()


@dataclass(frozen=True)
class Output:
    """The stored file of `task` that ends in `suffix`."""

    task: Task
    suffix: str


@dataclass(frozen=True)
class Artifact:
    """A table or figure, published under the study's name followed by `_label` if there is one."""

    task: Task
    caption: str
    label: str = ""


@dataclass(frozen=True)
class Point:
    """One point of a sweep: the value on each axis, and the point's tasks by name."""

    values: dict[str, Any]
    tasks: dict[str, Task]

    def results(self, *names: str) -> dict[str, Any]:
        """Return an argument that holds "values" and the results of the tasks called `names`."""
        return {"values": self.values} | {name: self.tasks[name] for name in names}


def digest(value: Any) -> str:
    """Return 20 hexadecimal digits that identify a JSON value, the order of its keys included."""
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:20]


def file_digest(path: Path) -> str:
    """Return the SHA-256 of a file's content."""
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def seed_from(*parameters: Any) -> int:
    """Return the seed of the random stream that belongs to these JSON values, and only to them."""
    return int(digest(parameters)[:15], 16)
