"""Two facts that a kernel's taps may leave in doubt: its origin, and its zero level.

Either, if guessed wrongly, breaks a bound with no trace in the residuals. So the user is asked.
"""

import numpy as np
from numpy.typing import ArrayLike

from certest.common.checks import Array, real_array
from certest.inverse.models.limits import middle_tap

# Of a kernel's sum. A background of this share changes the restored contrast by as much.
LARGEST_BACKGROUND = 0.01
_FEWEST_TAPS = 25  # a quarter of fewer is so few that they lie level by symmetry, or by chance


def checked_origin(kernel: Array, origin: ArrayLike | None) -> tuple[int, ...]:
    """The tap at zero delay: `origin`, or else the middle tap if the kernel bears that out."""
    middle = middle_tap(kernel.shape)
    if origin is not None:
        index = np.atleast_1d(real_array("origin", origin, 0, 1))
        if (
            len(index) != kernel.ndim
            or ((index % 1 > 0) | (index < 0) | (index >= kernel.shape)).any()
        ):
            raise ValueError(f"`origin` must index the kernel, of shape {kernel.shape}.")
        return tuple(map(int, index))
    if is_off_centre(kernel):
        peak = [int(at) for at in np.unravel_index(np.abs(kernel).argmax(), kernel.shape)]
        raise ValueError(
            f"The kernel peaks at {peak}, counting from 0, but its middle is {list(middle)}. A "
            "wrong centre shifts the result, so say which tap is at zero delay: give `origin` as "
            f"{peak} or {list(middle)}, for example."
        )
    return middle


def is_off_centre(kernel: Array) -> bool:
    """Whether, on some axis, the middle tap is neither a peak nor nearest to the centre of mass."""
    for axis, middle in enumerate(middle_tap(kernel.shape)):
        slices = np.moveaxis(np.abs(kernel), axis, 0).reshape(kernel.shape[axis], -1)
        if slices[middle].max() < slices.max():
            centroid = np.average(np.arange(len(slices)), weights=slices.sum(axis=1))
            if abs(centroid - middle) > 0.5 + 1e-6:
                return True
    return False


def centred(taps: Array, origin: tuple[int, ...]) -> Array:
    """`taps`, with zeros added so that `origin` is their middle."""
    if origin == middle_tap(taps.shape):
        return taps
    excess = np.array(taps.shape) - 1 - 2 * np.array(origin)  # of the taps after it
    return np.pad(taps, np.maximum(np.column_stack([excess, -excess]), 0))


def pedestal(kernel: Array) -> float:
    """The level at which the lowest quarter of the taps lie flat, if it matters; or else 0.

    Over that quarter, a power-law wing rises by half its level or more. A bell that is cut off high
    on its flanks rises by over a tenth of its height, and a box has no peak above its level.
    """
    level, quartile, peak = np.quantile(kernel, [0.05, 0.25, 1])
    is_flat = quartile - level < min(abs(level) / 4, (peak - level) / 20)
    matters = abs(level) * kernel.size > LARGEST_BACKGROUND * abs(kernel.sum())
    return float(quartile) if is_flat and matters and kernel.size >= _FEWEST_TAPS else 0.0


def without_background(kernel: Array, background: float | None) -> Array:
    """The kernel less its `background`, which is asked for if the kernel lies on a pedestal."""
    if background is not None:
        return kernel - real_array("background", background, 0)
    if level := pedestal(kernel):
        raise ValueError(
            f"The kernel does not fall to 0: it levels off near {level:.3g}, and peaks at "
            f"{kernel.max():.3g}. If that is a camera's offset, subtract it before you scale the "
            "kernel to its sum. If it is part of the blur, give `background` as 0."
        )
    return kernel
