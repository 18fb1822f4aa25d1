"""Keep a result of edited code or data from being stored under the earlier version's hash."""

import os
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path

from certest.pipeline.digests import file_digest

SOURCE_ROOT = Path(__file__).parents[2]
# The time of the latest change to any source file when the run was planned. It comes from the
# file system's clock alone, so the clocks of a cluster's nodes play no part.
LAST_EDIT = "CERTEST_LAST_EDIT"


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
