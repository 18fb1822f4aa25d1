"""A convolution, as a matrix that is never formed."""

from dataclasses import dataclass
from math import prod

import numpy as np
from numpy.typing import ArrayLike

from certest.common.archive import storable
from certest.common.checks import Array, choice, real_array
from certest.inverse.convolution.filtering import Filtering, as_batch
from certest.inverse.convolution.spectra import Filter
from certest.inverse.models.limits import LARGEST_SIDE, require_magnitude
from certest.inverse.models.shapes import Shape, grid_shape, middle_tap

# How `numpy.pad` continues data past their edge. Of an unknown scene, a mirror image is a guess.
CONTINUATIONS = {"unknown": "symmetric", "periodic": "wrap", "zero": "constant"}


@storable
@dataclass(frozen=True, eq=False, init=False, repr=False)
class Convolution:
    """The matrix that blurs a signal or a picture with `kernel`.

    Parameters
    ----------
    kernel : the taps, centred on index (size - 1) // 2 as in `scipy.signal.convolve(..., "same")`.
    shape : that of the data: a length, or the rows and columns of a picture.
    boundary : what lies past the edge. "unknown": the scene goes on, and nothing is assumed of it.
        "periodic": the scene wraps around. "zero": nothing.
    """

    kernel: Array
    shape: tuple[int, ...]
    boundary: str

    def __init__(self, kernel: ArrayLike, shape: Shape, boundary: str = "unknown") -> None:
        sizes, taps = grid_shape("shape", shape), real_array("kernel", kernel, 1, 2)
        if taps.ndim != len(sizes):
            raise ValueError(
                f"kernel must have as many dimensions as the data, whose shape is {sizes}, but "
                f"its shape is {taps.shape}. The shape is the data's, not the matrix's; to blur a "
                "picture along its rows, pass kernel[None]."
            )
        if not taps.any():
            raise ValueError("kernel is zero, so the data say nothing of the signal.")
        require_magnitude("kernel", float(np.abs(taps).max()))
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
