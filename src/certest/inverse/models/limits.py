"""Sizes past which a problem is refused, before anything large is allocated."""

from typing import Any

import numpy as np

from certest.common.checks import Array, count, real_array

LARGEST_SIDE = 8192
LARGEST_ARRAY = 2**27  # numbers, 1 GiB


def side(name: str, value: object) -> int:
    """Return `value` as a number of observations, unknowns or targets within the limit."""
    size = count(name, value)
    if size > LARGEST_SIDE:
        raise ValueError(f"{name} is {size:,}, past the limit of {LARGEST_SIDE:,}.")
    return size


def require_room(what: str, numbers: float) -> None:
    """Refuse work that needs one array of so many numbers."""
    if numbers > LARGEST_ARRAY:
        raise ValueError(
            f"{what} needs arrays of {numbers:.3g} numbers, past the limit of "
            f"{LARGEST_ARRAY:.3g}. Use a smaller problem."
        )


def limited_array(name: str, value: Any, *ranks: int) -> Array:
    """`real_array`, for input whose last two sides and whose size are within the limits."""
    shape = getattr(value, "shape", ())
    if max(shape[-2:], default=0) > LARGEST_SIDE:
        raise ValueError(f"{name} has shape {shape}, past the limit of {LARGEST_SIDE:,} a side.")
    require_room(name, np.prod(shape, dtype=float))
    return real_array(name, value, *ranks)
