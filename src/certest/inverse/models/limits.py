"""Sizes past which a problem is refused, before anything large is allocated."""

from typing import Any

import numpy as np

from certest.common.checks import Array, count, number_array

LARGEST_SIDE = 8192
LARGEST_ARRAY = 2**27  # numbers, 1 GiB
LARGEST_MAGNITUDE = 1e40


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


def require_magnitude(name: str, largest: float, power: int = 1) -> None:
    """Refuse numbers whose products could overflow or vanish; `power` is 2 for squares."""
    limit = LARGEST_MAGNITUDE**power
    if largest and not 1 / limit <= largest <= limit:
        raise ValueError(
            f"{name} has magnitude {largest:.3g}, outside the range {1 / limit:g} to {limit:g}. "
            "Change its units."
        )


def limited_array(
    name: str, value: Any, *ranks: int, power: int = 1, hint: str = "", allow_complex: bool = False
) -> Array:
    """`real_array`, for input within the limits. `hint` says what to do about a wrong rank."""
    shape = getattr(value, "shape", ())
    if max(shape[-2:], default=0) > LARGEST_SIDE:
        raise ValueError(f"{name} has shape {shape}, past the limit of {LARGEST_SIDE:,} a side.")
    require_room(name, np.prod(shape, dtype=float))
    array = number_array(name, value, *(range(5) if hint else ranks), allow_complex=allow_complex)
    if array.ndim not in ranks:
        raise ValueError(
            f"{name} must have {ranks[0]} dimensions, but its shape is {array.shape}. {hint}"
        )
    require_magnitude(name, float(np.abs(array).max()), power)
    return array
