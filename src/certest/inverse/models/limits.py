"""Checks of sizes and shapes, which refuse a problem before anything large is allocated."""

import os
from collections.abc import Sequence
from math import prod
from typing import Any, TypeAlias

import numpy as np

from certest.common.checks import Array, count, number_array, real_array

LARGEST_SIDE = 8192
MOST_READINGS = 10**6
LARGEST_ARRAY = 2**27  # numbers, 1 GiB
LARGEST_MAGNITUDE = 1e40
SMALLER = (
    "For a blur or a filter, use ce.Convolution(kernel, shape), which is never formed. "
    "Otherwise describe the signal by fewer unknowns, or average neighbouring readings."
)
Shape: TypeAlias = int | Sequence[int]


def side(name: str, value: object) -> int:
    """Return `value` as a number of unknowns or targets within the limit."""
    size = count(name, value)
    if size > LARGEST_SIDE:
        raise ValueError(f"{name} is {size:,}, past the limit of {LARGEST_SIDE:,}. {SMALLER}")
    return size


def require_room(what: str, numbers: float, advice: str = SMALLER) -> None:
    """Refuse work that needs one array of so many numbers."""
    if numbers > LARGEST_ARRAY:
        raise ValueError(
            f"{what} needs arrays of {numbers:.3g} numbers, past the limit of "
            f"{LARGEST_ARRAY:.3g}. {advice}"
        )


def require_square(what: str, readings: int) -> None:
    """Refuse work that needs a matrix with a row and a column for each reading."""
    if readings > LARGEST_SIDE:
        raise ValueError(
            f"{what} needs a square matrix over {readings:,} readings, past the limit of "
            f"{LARGEST_SIDE:,}. Past that, design_linear and design_polyhedral take uncorrelated "
            "noise and matrix errors of known size. Otherwise average neighbouring readings."
        )


def machine_bytes() -> float:
    """The machine's memory, where the system tells it."""
    if not hasattr(os, "sysconf"):
        return np.inf
    return float(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))


def require_memory(what: str, numbers: float, advice: str = SMALLER) -> None:
    """Refuse work that holds more numbers at once than this machine can."""
    if 8 * numbers > (available := machine_bytes()):
        raise ValueError(
            f"{what} needs about {numbers / 2**27:.3g} GiB, and this machine has "
            f"{available / 2**30:.3g} GiB. {advice}"
        )


def require_magnitude(name: str, largest: float, power: int = 1) -> None:
    """Refuse numbers whose products could overflow or vanish; `power` is 2 for squares."""
    limit = LARGEST_MAGNITUDE**power
    if largest and not 1 / limit <= largest <= limit:
        raise ValueError(
            f"{name} has magnitude {largest:.3g}, outside the range {1 / limit:g} to {limit:g}. "
            "Change its units."
        )


def require_shape(name: str, shape: tuple[int, ...], most_rows: int = MOST_READINGS) -> None:
    """Refuse a vector, a matrix or several matrices that are too large."""
    rows, columns = (*shape, 1, 1)[:2] if len(shape) < 2 else shape[-2:]
    if rows > most_rows or columns > LARGEST_SIDE:
        raise ValueError(
            f"{name} has shape {shape}, past the limit of {most_rows:,} rows and "
            f"{LARGEST_SIDE:,} columns. {SMALLER}"
        )
    require_room(name, np.prod(shape, dtype=float))


def limited_array(
    name: str, value: Any, *ranks: int, power: int = 1, hint: str = "", allow_complex: bool = False
) -> Array:
    """`real_array`, for input within the limits. `hint` says what to do about a wrong rank.

    A matrix may be sparse or a `LinearOperator`, and so may those of a list.
    """
    if isinstance(value, list | tuple) and any(map(_is_implicit, value)):
        require_shape(name, (len(value), *next(filter(_is_implicit, value)).shape))
        value = [_written_out(name, each) for each in value]
    array = number_array(
        name, _written_out(name, value), *(range(5) if hint else ranks), allow_complex=allow_complex
    )
    if array.ndim not in ranks:
        raise ValueError(
            f"{name} must have {ranks[0]} dimensions, but its shape is {array.shape}. {hint}"
        )
    require_shape(name, array.shape)
    require_magnitude(name, float(np.abs(array).max()), power)
    return array


def _is_implicit(value: Any) -> bool:
    return hasattr(value, "toarray") or hasattr(value, "matmat")


def _written_out(name: str, value: Any) -> Any:
    require_shape(name, tuple(getattr(value, "shape", ())))
    if hasattr(value, "toarray"):
        return value.toarray()
    return value.matmat(np.eye(value.shape[1])) if hasattr(value, "matmat") else value


def grid_shape(name: str, value: Any, flattened: bool = True) -> tuple[int, ...]:
    """Return a length, or one or two sizes, as a tuple. `flattened` limits their product too."""
    if (given := np.asarray(value, dtype=object)).shape not in ((), (1,), (2,)):
        raise ValueError(
            f"{name} must be a length or a pair of sizes, not {value!r}. For a colour picture, "
            "give one channel's shape."
        )
    sizes = tuple(count(name, size) for size in given.ravel())
    if (total := prod(sizes) if flattened else max(sizes)) > LARGEST_ARRAY:
        raise ValueError(
            f"{name} has {total:,} samples, past the limit of {LARGEST_ARRAY:,}. Cut the data "
            "into overlapping pieces."
        )
    return sizes


def as_points(x: Any, shape: tuple[int, ...]) -> Array:
    """Signals (..., *shape), or flattened ones, as an array (..., n) of floats."""
    points, n = np.asarray(x, dtype=None if hasattr(x, "dtype") else object), prod(shape)
    if points.dtype.kind not in "fiub":
        points = real_array("x", x, points.ndim)
    if points.shape[-len(shape) :] == shape:
        return points.reshape(*points.shape[: -len(shape)], n).astype(float, copy=False)
    if points.shape[-1:] != (n,):
        raise ValueError(f"x must end in the signals' shape {shape}, but has {points.shape}.")
    return points.astype(float, copy=False)


def middle_tap(shape: tuple[int, ...]) -> tuple[int, ...]:
    """The tap at zero delay of a centred kernel, as in `scipy.signal.convolve(..., "same")`."""
    return tuple((size - 1) // 2 for size in shape)
