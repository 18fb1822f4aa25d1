"""The shapes of signals and pictures."""

from collections.abc import Sequence
from math import prod
from typing import Any, TypeAlias

import numpy as np

from certest.common.checks import Array, count, real_array
from certest.inverse.models.limits import LARGEST_ARRAY

Shape: TypeAlias = int | Sequence[int]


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
