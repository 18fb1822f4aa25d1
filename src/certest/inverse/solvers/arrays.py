"""Small helpers that work on the arrays of any array API namespace `xp`."""

from typing import Any

import numpy as np

from certest.common.checks import Array


def host(array: Any) -> Array:
    """A NumPy view or copy of an array from any namespace."""
    if isinstance(array, np.ndarray):
        return array
    from array_api_compat import is_cupy_array

    return np.asarray(array.get() if is_cupy_array(array) else np.from_dlpack(array))


def inner(left: Any, right: Any, xp: Any) -> Array:
    """The Frobenius products (L,) of two arrays of one shape (L, ...), on the host."""
    flat = (left.shape[0], -1)
    return host(xp.vecdot(xp.reshape(left, flat), xp.reshape(right, flat)))


def add(arrays: list[Any]) -> Any:
    """The sum of one or more arrays."""
    return sum(arrays[1:], arrays[0])


def product(stack: Any, matrix: Any, xp: Any) -> Any:
    """stack @ matrix, as one large product where a stack of thin ones would be slow."""
    if stack.ndim < 3 or stack.shape[0] == 1 or matrix.ndim > 2:
        return stack @ matrix
    rows = xp.reshape(stack, (-1, stack.shape[-1])) @ matrix
    return xp.reshape(rows, (*stack.shape[:-1], -1))
