"""Digests of settings and files, and the check that nothing was edited after it was hashed."""

import hashlib
import json
import os
import sys
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

Result = TypeVar("Result")

SOURCE_ROOT = Path(__file__).parents[2]
# The time of the latest change to any source file when the run was planned. It comes from the
# file system's clock alone, so the clocks of a cluster's nodes play no part.
LAST_EDIT = "CERTEST_LAST_EDIT"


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


def note_last_edit(sources: Iterable[Path]) -> None:
    """Tell the jobs of this process which version of `sources` is about to be hashed."""
    os.environ[LAST_EDIT] = str(max(path.stat().st_ctime_ns for path in sources))


def refuse_edits(files: Mapping[str, str]) -> None:
    """Raise if code that this job has loaded, or one of `files` with its digest, has changed."""
    edited = [path for path, content in files.items() if file_digest(Path(path)) != content]
    if last_edit := os.environ.get(LAST_EDIT):
        ours = (name for name in list(sys.modules) if name.startswith(("certest", "__main__")))
        loaded = filter(None, (getattr(sys.modules[name], "__file__", None) for name in ours))
        edited += [path for path in loaded if Path(path).stat().st_ctime_ns > int(last_edit)]
    if edited:
        raise stale(edited[0])


def stale(what: str) -> ValueError:
    """Return the error for something that is no longer what was hashed."""
    return ValueError(f"{what} changed after this run was planned; start the run again.")
