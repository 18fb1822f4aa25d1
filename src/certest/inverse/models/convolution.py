"""A convolution, as a matrix that is never formed.

A kernel's taps may leave its origin and its zero level in doubt. Either, if guessed wrongly, breaks
a bound with no trace in the residuals, so the user is asked.
"""

from dataclasses import dataclass
from math import prod

import numpy as np
from numpy.typing import ArrayLike

from certest.common.archive import storable
from certest.common.checks import Array, choice, real_array
from certest.inverse.models.filters import Filter, Filtering, as_batch
from certest.inverse.models.limits import (
    LARGEST_SIDE,
    Shape,
    grid_shape,
    middle_tap,
    require_magnitude,
)

# How `numpy.pad` continues data past their edge. Of an unknown scene, a mirror image is a guess.
CONTINUATIONS = {"unknown": "symmetric", "periodic": "wrap", "zero": "constant"}

# Of a kernel's sum. A background of this share changes the restored contrast by as much.
LARGEST_BACKGROUND = 0.01
_FEWEST_TAPS = 25  # a quarter of fewer is so few that they lie level by symmetry, or by chance


@storable
@dataclass(frozen=True, eq=False, init=False, repr=False)
class Convolution:
    """The matrix that blurs a signal or a picture, which is never formed.

    ``A @ x`` applies the blur. In an `InverseProblem`, `design_linear` gives a filter for it. Up to
    8,192 samples, with a zero or periodic boundary, ``problem.dense()`` serves every other design.

    Parameters
    ----------
    kernel : array_like, of one or two dimensions
        The taps. They are not scaled.
    shape : int or (int, int)
        The shape of the data: a length, or the rows and columns of a picture.
    boundary : {"unknown", "periodic", "zero"}, default "unknown"
        What lies past the edge: a scene of which nothing is assumed, the other side of the scene,
        or zeros.
    origin : int or (int, int), optional
        The index of the tap at zero delay. The default is (size - 1) // 2, as in
        ``scipy.signal.convolve(..., "same")``. It must be given if that tap is neither the peak nor
        the centre of mass.
    background : float, optional
        A level to subtract from every tap. It must be given if the kernel levels off away from 0,
        as one does that was measured on a camera's offset. With 0, that level is part of the blur.

    Attributes
    ----------
    kernel : ndarray
        The taps, padded with zeros so that the origin is their middle. State the errors of the
        taps in this shape.

    Examples
    --------
    >>> import certest as ce
    >>> (ce.Convolution([0.25, 0.5, 0.25], 5, "zero") @ [0, 0, 4, 0, 0]).round(9) + 0
    array([0., 1., 2., 1., 0.])
    >>> ce.Convolution([0.7, 0.2, 0.1], 5, origin=0).kernel
    array([0. , 0. , 0.7, 0.2, 0.1])
    """

    kernel: Array
    shape: tuple[int, ...]
    boundary: str

    def __init__(
        self,
        kernel: ArrayLike,
        shape: Shape,
        boundary: str = "unknown",
        *,
        origin: ArrayLike | None = None,
        background: float | None = None,
    ) -> None:
        taps = real_array("kernel", kernel, 1, 2, 3)
        if taps.ndim == 3:
            raise ValueError(
                f"kernel has the shape {taps.shape}, but 3-D kernels are not supported."
            )
        if taps.ndim != len(sizes := grid_shape("shape", shape)):
            raise ValueError(
                f"kernel must have as many dimensions as the data, whose shape is {sizes}, but "
                f"its shape is {taps.shape}. The shape is the data's, not the matrix's; to blur a "
                "picture along its rows, pass kernel[None]."
            )
        if not (taps := without_background(taps, background)).any():
            raise ValueError("kernel is zero, so the data say nothing of the signal.")
        require_magnitude("kernel", float(np.abs(taps).max()))
        taps = centred(taps, checked_origin(taps, origin))
        vars(self).update(
            kernel=taps, shape=sizes, boundary=choice("boundary", boundary, CONTINUATIONS)
        )

    @property
    def filter(self) -> Filter:
        """The kernel, with its origin."""
        return Filter(self.kernel, middle_tap(self.kernel.shape))

    def __matmul__(self, x: ArrayLike) -> Array:
        """Blur a signal, or a batch. An unknown scene is taken to go on as its mirror image."""
        batch, given = as_batch("x", real_array("x", x, 1, 2, 3), self.shape)
        filtering = Filtering(self.filter, self.shape, CONTINUATIONS[self.boundary])
        return filtering(batch).reshape(given)

    def toarray(self) -> Array:
        """The matrix, which acts on pictures that are flattened row by row."""
        if self.boundary == "unknown":
            raise ValueError(
                "A Convolution with an unknown boundary has no matrix, since the data depend on "
                'the scene past the edge. Declare boundary="zero" or "periodic" if that is so.'
            )
        if (n := prod(self.shape)) > LARGEST_SIDE:
            raise ValueError(
                f"A Convolution of {n:,} samples is past the limit of {LARGEST_SIDE:,} for a "
                "dense matrix."
            )
        matrix, places = np.zeros((n, n)), np.indices(self.shape).reshape(len(self.shape), n)
        for tap in np.argwhere(self.kernel):
            read = places - (tap - self.filter.origin)[:, None]
            inside = ((read >= 0) & (read < np.c_[list(self.shape)])).all(axis=0)
            rows = np.flatnonzero(inside | (self.boundary == "periodic"))
            columns = np.ravel_multi_index(tuple(read[:, rows]), self.shape, mode="wrap")
            matrix[rows, columns] += self.kernel[tuple(tap)]
        return matrix

    def __repr__(self) -> str:
        return f"Convolution(kernel {self.kernel.shape}, {self.shape}, {self.boundary!r})"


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
