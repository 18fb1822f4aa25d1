"""Write a file whole or not at all."""

import os
import shutil
import signal
import stat
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

_ENDING_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
_unfinished: set[Path] = set()


@contextmanager
def atomic_path(path: str | Path) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` only if the block ends without an error.

    A replaced file keeps its permissions. Until then, only the writer can read the new one.
    """
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: the folder {target.parent} does not exist.")
    temporary = target.with_name(f".{uuid4().hex}{target.suffix}")
    try:
        with _removed_at_the_end(temporary):
            if target.exists():
                temporary.touch(mode=0o600, exist_ok=False)
            yield temporary
            if target.exists():
                _copy_permissions(target, temporary)
            temporary.replace(target)
    except OSError as error:
        if error.errno and str(error.filename or temporary) == str(temporary):
            raise OSError(error.errno, error.strerror, str(path)) from None
        raise


def _copy_permissions(old: Path, new: Path) -> None:
    """The owner, the group, the mode and any access list, as far as this user may set them."""
    before, now = old.stat(), new.stat()
    if (before.st_uid, before.st_gid) != (now.st_uid, now.st_gid):
        try:
            os.chown(new, before.st_uid if os.geteuid() == 0 else -1, before.st_gid)
        except PermissionError:  # the group's rights must not pass to another group
            new.chmod(stat.S_IMODE(before.st_mode) & ~stat.S_IRWXG)
            return
    shutil.copystat(old, new)
    os.utime(new)


@contextmanager
def _removed_at_the_end(temporary: Path) -> Iterator[None]:
    """Also if a signal ends the process. A program's own handlers are left in place."""
    may_handle = threading.current_thread() is threading.main_thread()
    taken = [
        each for each in _ENDING_SIGNALS if may_handle and signal.getsignal(each) == signal.SIG_DFL
    ]
    _unfinished.add(temporary)
    for each in taken:
        signal.signal(each, _remove_and_end)
    try:
        yield
    finally:
        temporary.unlink(missing_ok=True)
        _unfinished.discard(temporary)
        for each in taken:
            signal.signal(each, signal.SIG_DFL)


def _remove_and_end(number: int, _: object) -> None:
    for temporary in list(_unfinished):
        temporary.unlink(missing_ok=True)
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
