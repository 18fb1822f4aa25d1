"""The shapes of signals and pictures."""

from collections.abc import Sequence
from math import prod
from typing import Any, TypeAlias

import numpy as np

from certest.common.checks import count
from certest.inverse.models.limits import LARGEST_ARRAY

Shape: TypeAlias = int | Sequence[int]


def grid_shape(name: str, value: Any, flattened: bool = True) -> tuple[int, ...]:
    """Return a length, or one or two sizes, as a tuple. `flattened` limits their product too."""
    if np.shape(value) not in ((), (1,), (2,)):
        raise ValueError(
            f"{name} must be a length or a pair of sizes, not {value!r}. For a colour picture, "
            "give one channel's shape."
        )
    sizes = tuple(count(name, size) for size in (value if np.ndim(value) else [value]))
    if (total := prod(sizes) if flattened else max(sizes)) > LARGEST_ARRAY:
        raise ValueError(
            f"{name} has {total:,} samples, past the limit of {LARGEST_ARRAY:,}. Cut the data "
            "into overlapping pieces."
        )
    return sizes


def middle_tap(shape: tuple[int, ...]) -> tuple[int, ...]:
    """The tap at zero delay of a centred kernel, as in `scipy.signal.convolve(..., "same")`."""
    return tuple((size - 1) // 2 for size in shape)
