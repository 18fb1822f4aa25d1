"""Keep BLAS threads away from work that is too small to gain from them."""

from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

LARGEST_SERIAL_SIDE = 400


@cache
def _controller() -> Any:
    import scipy.linalg  # noqa: F401  (SciPy's own BLAS must be loaded to be found)

    return ThreadpoolController()


def blas_threads_for(side: int) -> AbstractContextManager[Any]:
    """Run on one BLAS thread while the matrices that are factorised have a small `side`."""
    if side > LARGEST_SERIAL_SIDE:
        return nullcontext()
    limit: AbstractContextManager[Any] = _controller().limit(limits=1, user_api="blas")
    return limit
