"""Loading, saving and reporting for the workflow's scripts. Every job imports this."""

import sys
import time
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from certest.common import archive
from certest.common.atomic import atomic_path
from certest.pipeline.digests import refuse_edits

Result = TypeVar("Result")


@archive.storable
@dataclass(frozen=True)
class BatchResults:
    """What a batch hands to the tables, ordered by point, label and step."""

    results: tuple[Any, ...]


@contextmanager
def job(name: str = "This job") -> Iterator[None]:
    """Log the block's CPU time. If the library refuses its input, stop with that message alone."""
    started = time.process_time()
    try:
        yield
    except ValueError as refusal:
        place = traceback.extract_tb(refusal.__traceback__)[-1]
        sys.exit(f"{name} failed: {refusal}\n({place.filename}, line {place.lineno})")
    print(f"{name} took {time.process_time() - started:.2f} s of CPU.")


def load(path: str, kind: type[Result]) -> Result:
    """Read a stored result of this type."""
    result = archive.read(path)
    assert isinstance(result, kind), f"{path} holds no {kind.__name__}"
    return result


def load_all(paths: Iterable[str]) -> Iterator[Any]:
    """Yield the results in the files of single steps or of batches, in order."""
    for result in map(archive.read, paths):
        yield from result.results if isinstance(result, BatchResults) else [result]


@contextmanager
def saving(path: str, files: Mapping[str, str] | None = None) -> Iterator[Path]:
    """Yield a draft, which gets the name `path` if neither the code nor `files` were edited."""
    with atomic_path(path) as draft:
        yield draft
        refuse_edits(files or {})


def save(path: str, result: object, files: Mapping[str, str] | None = None) -> None:
    """Store a result whole or not at all."""
    with saving(path, files) as draft:
        archive.write(draft, result)


def load_or_save(
    path: str, compute: Callable[[], Result], files: Mapping[str, str] | None = None
) -> Result:
    """Return the result at `path`, computed first if missing, as the next rule would read it."""
    stored: Result
    try:
        stored = archive.read(path)
    except FileNotFoundError:
        pass
    else:
        return stored
    result = compute()
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with saving(path, files) as draft:
        archive.write(draft, result)
        stored = archive.read(draft)
    return stored
