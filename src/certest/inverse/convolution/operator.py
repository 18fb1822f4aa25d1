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
    kernel : array_like, of one or two dimensions
        The taps, centred on index (size - 1) // 2 as in `scipy.signal.convolve(..., "same")`. Other
        libraries centre an even size on the next tap, so a kernel that peaks there is refused as
        ambiguous. Pad it with zeros to an odd size.
    shape : int or (int, int)
        That of the data: a length, or the rows and columns of a picture.
    boundary : {"unknown", "periodic", "zero"}
        What lies past the edge: a scene of which nothing is assumed, the other side of the scene,
        or zeros.

    Examples
    --------
    >>> import certest as ce
    >>> (ce.Convolution([0.25, 0.5, 0.25], 5, "zero") @ [0, 0, 4, 0, 0]).round(9) + 0
    array([0., 1., 2., 1., 0.])
    """

    kernel: Array
    shape: tuple[int, ...]
    boundary: str

    def __init__(self, kernel: ArrayLike, shape: Shape, boundary: str = "unknown") -> None:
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
        if not taps.any():
            raise ValueError("kernel is zero, so the data say nothing of the signal.")
        require_magnitude("kernel", float(np.abs(taps).max()))
        _require_agreed_centre(taps)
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


def peak_of(kernel: Array) -> tuple[int, ...]:
    """The index of the largest tap."""
    return tuple(int(at) for at in np.unravel_index(np.abs(kernel).argmax(), kernel.shape))


def off_centre_axes(kernel: Array) -> list[int]:
    """The axes on which the middle tap is neither a peak nor nearest to the centre of mass."""
    sizes, found = np.abs(kernel), []
    for axis, middle in enumerate(middle_tap(kernel.shape)):
        slices = np.moveaxis(sizes, axis, 0).reshape(kernel.shape[axis], -1)
        centroid = np.average(np.arange(len(slices)), weights=slices.sum(axis=1))
        if slices[middle].max() < slices.max() and abs(centroid - middle) > 0.5 + 1e-6:
            found.append(axis)
    return found


def _require_agreed_centre(kernel: Array) -> None:
    """SciPy centres an even size on the tap before size // 2, and other libraries on that tap."""
    sizes, peak = kernel.shape, peak_of(kernel)
    is_on_other_centre = peak == tuple(size // 2 for size in sizes)
    if is_on_other_centre and off_centre_axes(kernel):
        padding = [(0, 1 - size % 2) for size in kernel.shape]
        raise ValueError(
            f"kernel has the even shape {kernel.shape}, and peaks at {list(peak_of(kernel))}, away "
            f"from its centre {list(middle_tap(kernel.shape))}. Pad it with zeros to an odd shape "
            f"whose middle is the tap at zero delay. numpy.pad(kernel, {padding}) gives the centre "
            f"of scikit-image and MATLAB, and {[each[::-1] for each in padding]} that of SciPy."
        )
