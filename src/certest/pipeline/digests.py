"""Digests of values and files, and the seeds that derive from them."""

import hashlib
import json
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

Result = TypeVar("Result")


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


def once_per_version(read: Callable[[Path], Result]) -> Callable[[Path], Result]:
    """Remember what `read` returns until the file changes, since every point of a sweep asks."""

    @cache
    def remembered(path: Path, *_version: int) -> Result:
        return read(path)

    def reader(path: Path) -> Result:
        if not path.exists():
            raise ValueError(f"{path} does not exist.")
        status = path.stat()
        return remembered(path, status.st_ino, status.st_ctime_ns, status.st_size)

    return reader
