"""Keep BLAS threads away from work that is too small to gain from them."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from threading import Lock
from typing import Any

from threadpoolctl import ThreadpoolController

LARGEST_SERIAL_SIDE = 400
_LIMITING = Lock()


@cache
def _controller() -> Any:
    import scipy.linalg  # noqa: F401  (SciPy's own BLAS must be loaded to be found)

    return ThreadpoolController()


@contextmanager
def blas_threads_for(side: int) -> Iterator[None]:
    """Run on one BLAS thread while the matrices that are factorised have a small `side`.

    The limit may be the whole process's. So one caller at a time sets it and lifts it again: a
    second would take the first's limit for the original, and restore that.
    """
    if side > LARGEST_SERIAL_SIDE or not _LIMITING.acquire(blocking=False):
        yield
        return
    try:
        with _controller().limit(limits=1, user_api="blas"):
            yield
    finally:
        _LIMITING.release()
