"""Share work among the cores, and keep BLAS threads away from work that is too small for them."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from threading import Lock, current_thread
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

LARGEST_SERIAL_SIDE = 400
_LIMITING = Lock()
_WORKER = "certest"
Item = TypeVar("Item")
Result = TypeVar("Result")


def core_count() -> int:
    """The cores that this process may use. OMP_NUM_THREADS lowers it, as it does for BLAS."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(cores or 1, int(asked))) if asked.isdigit() else cores or 1


def in_parallel(work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """`map` on a thread for each core. Work that is already on such a thread stays on it."""
    workers = min(len(items), core_count())
    if workers < 2 or current_thread().name.startswith(_WORKER):
        yield from map(work, items)
        return
    with ThreadPoolExecutor(workers, _WORKER) as pool:
        yield from pool.map(work, items)


@cache
def _controller() -> Any:
    import scipy.linalg  # noqa: F401  (SciPy's own BLAS must be loaded to be found)

    return ThreadpoolController()


@cache
def _of_scipy() -> Any:
    """The BLAS that SciPy's wheel brings, beside NumPy's. There is none if they share one."""
    paths = [Path(library.filepath) for library in _controller().lib_controllers]
    own = [
        str(p) for p in paths if p.parent.name == "scipy.libs" or p.parent.parent.name == "scipy"
    ]
    return _controller().select(filepath=own)


@contextmanager
def blas_threads_for(side: int) -> Iterator[None]:
    """Run on one BLAS thread while the matrices that are factorised have a small `side`.

    At larger sides only NumPy's BLAS keeps its threads: steps alternate between it and SciPy's,
    and the idle threads of one would spin beside the other's.

    The limit may be the whole process's. So one caller at a time sets it and lifts it again: a
    second would take the first's limit for the original, and restore that.
    """
    if not _LIMITING.acquire(blocking=False):
        yield
        return
    try:
        libraries = _of_scipy() if side > LARGEST_SERIAL_SIDE else _controller()
        with libraries.limit(limits=1, user_api="blas"):
            yield
    finally:
        _LIMITING.release()
