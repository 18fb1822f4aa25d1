"""Matrices A_a with a structure: the shifts of a convolution, and sparse matrices."""

from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import blas
from scipy.sparse import csr_array

from certest.common.archive import storable
from certest.common.checks import Array, count, real_array
from certest.inverse.models.limits import (
    LARGEST_SIDE,
    middle_tap,
    side,
)
from certest.inverse.models.perturbations import Dense, Family, ListedFamily

_LARGEST_DENSITY = 0.02
_LEAST_ENTRIES = 96**2  # of one member: below that, dense products are faster


@storable
@dataclass(frozen=True, eq=False)
class Shifts(ListedFamily):
    """A_a shifts a signal or an image by offsets[a], with zeros outside, and scales by values[a].

    Images are flattened row by row.
    """

    offsets: tuple[tuple[int, ...], ...]
    output_grid: tuple[int, ...]
    input_grid: tuple[int, ...]

    @property
    def count(self) -> int:
        return len(self.offsets)

    @property
    def shape(self) -> tuple[int, int]:
        return prod(self.output_grid), prod(self.input_grid)

    @cached_property
    def _windows(self) -> list[tuple[float, tuple[slice, ...], tuple[slice, ...]]]:
        """Each shift's scale, the outputs that it reaches, and the inputs that they read."""
        windows = []
        for scale, offset in zip(self.values, self.offsets, strict=True):
            outputs, inputs = [], []
            for shift, m, n in zip(offset, self.output_grid, self.input_grid, strict=True):
                first, last = max(0, shift), min(m, n + shift)
                outputs.append(slice(first, last) if first < last else slice(0, 0))
                inputs.append(slice(first - shift, last - shift) if first < last else slice(0, 0))
            windows.append((float(scale), tuple(outputs), tuple(inputs)))
        return windows

    def moved(self, xp: Any, dtype: Any) -> Self:
        return self

    def images(self, G: Any, xp: Any) -> Any:
        count, height, _ = G.shape
        source = xp.reshape(G, (count, height, *self.output_grid))
        result = xp.zeros((count, self.count, height, *self.input_grid), dtype=G.dtype)
        for a, (scale, outputs, inputs) in enumerate(self._windows):
            result[:, a, :, *inputs] = scale * source[..., *outputs]
        return xp.reshape(result, (count, self.count, height, -1))

    def pull(self, D: Any, xp: Any) -> Any:
        count, _, height, _ = D.shape
        source = xp.reshape(D, (count, self.count, height, *self.input_grid))
        result = xp.zeros((count, height, *self.output_grid), dtype=D.dtype)
        for a, (scale, outputs, inputs) in enumerate(self._windows):
            result[..., *outputs] += scale * source[:, a, :, *inputs]
        return xp.reshape(result, (count, height, -1))

    def applied(self, signals: Any, xp: Any) -> Any:
        count, height, _ = signals.shape
        source = xp.reshape(signals, (count, height, *self.input_grid))
        result = xp.zeros((count, self.count, height, *self.output_grid), dtype=signals.dtype)
        for a, (scale, outputs, inputs) in enumerate(self._windows):
            result[:, a, :, *outputs] = scale * source[..., *inputs]
        return xp.reshape(result, (count, self.count * height, -1))

    def gram(self, G: Any, xp: Any) -> Any:
        return self._sums[0](G.mT @ G, xp)

    def covariance(self, X: Any, xp: Any) -> Any:
        return self._sums[1](X, xp)

    @cached_property
    def _sums(self) -> tuple["_ShiftedSum", "_ShiftedSum"]:
        offsets, weights = np.array(self.offsets, dtype=int), self.values**2
        return (
            _ShiftedSum(weights, offsets, self.output_grid, self.input_grid),
            _ShiftedSum(weights, -offsets, self.input_grid, self.output_grid),
        )

    def total(self) -> Array:
        """sum_a A_a, of shape (m, n): the convolution with the kernel `values`."""
        m, n = self.shape
        rows = np.arange(m).reshape(self.output_grid)
        columns = np.arange(n).reshape(self.input_grid)
        matrix = np.zeros((m, n))
        for scale, outputs, inputs in self._windows:
            matrix[rows[outputs], columns[inputs]] = scale
        return matrix


class _ShiftedSum:
    """S -> sum_a weights[a] S[i + offsets[a], j + offsets[a]], for points i and j of a grid.

    With zeros around S, each shift is one offset into the flattened array.
    """

    def __init__(
        self, weights: Array, offsets: Any, source: tuple[int, ...], target: tuple[int, ...]
    ) -> None:
        offsets = offsets.reshape(len(weights), len(source))
        before = -offsets.min(axis=0, initial=0)
        padded = before + np.maximum(source, target + offsets.max(axis=0, initial=0))
        self._padded, self._source, self._side = 2 * tuple(padded.tolist()), source, prod(target)
        self._inside = 2 * tuple(map(slice, before.tolist(), (before + source).tolist()))
        self._kept = 2 * tuple(map(slice, target))
        starts = np.ravel_multi_index(np.tile(offsets + before, 2).T, self._padded)
        self._terms = list(zip(weights.tolist(), starts.tolist(), strict=True))

    def __call__(self, matrices: Any, xp: Any) -> Any:
        count = matrices.shape[0]
        padded = xp.zeros((count, *self._padded), dtype=matrices.dtype)
        padded[:, *self._inside] = xp.reshape(matrices, (count, *self._source, *self._source))
        flat = xp.reshape(padded, (-1,))
        total, size = xp.zeros_like(flat), flat.shape[0]
        axpy = blas.saxpy if flat.dtype == xp.float32 else blas.daxpy
        for weight, start in self._terms:
            if xp is np:
                total = axpy(flat, total, size - start, weight, start)
            else:
                total[: size - start] += weight * flat[start:]
        kept = xp.reshape(total, padded.shape)[:, *self._kept]
        return xp.reshape(kept, (count, self._side, self._side))


def compacted(family: Family, dtype: Any) -> Family:
    """The same A_a on NumPy arrays: as shifts or as sparse matrices, if they are such."""
    if not isinstance(family, Dense) or prod(family.shape) < _LEAST_ENTRIES:
        return family.moved(np, dtype)
    if np.count_nonzero(family.values) > _LARGEST_DENSITY * family.values.size:
        return family.moved(np, dtype)
    members = [csr_array(member) for member in family.values]
    shifts = [_as_shift(member) for member in members]
    if all(shifts):
        scales, offsets = zip(*filter(None, shifts), strict=True)
        return Shifts(np.array(scales), offsets, family.shape[:1], family.shape[1:])
    return Sparse(tuple(member.astype(dtype) for member in members))


def _as_shift(member: Any) -> tuple[float, tuple[int]] | None:
    """The scale and the offset of a matrix that is one whole, constant diagonal."""
    rows, columns = member.nonzero()
    if not len(rows) or np.ptp(rows - columns) or np.ptp(member.data):
        return None
    offset = int(rows[0] - columns[0])
    return (float(member.data[0]), (offset,)) if member.diagonal(-offset).all() else None


@dataclass(frozen=True, eq=False)
class Sparse(ListedFamily):
    """`values` is a tuple of SciPy's sparse matrices."""

    @property
    def count(self) -> int:
        return len(self.values)

    @property
    def shape(self) -> tuple[int, int]:
        return self.values[0].shape[0], self.values[0].shape[1]

    def images(self, G: Any, xp: Any) -> Any:
        return np.stack([_times(G, member) for member in self.values], axis=1)

    def pull(self, D: Any, xp: Any) -> Any:
        return sum(_times(D[:, a], member.T) for a, member in enumerate(self.values))

    def applied(self, signals: Any, xp: Any) -> Any:
        return np.concatenate([_times(signals, member.T) for member in self.values], axis=1)

    def gram(self, G: Any, xp: Any) -> Any:
        return _congruent_sum(G.mT @ G, [member.T for member in self.values])

    def covariance(self, X: Any, xp: Any) -> Any:
        return _congruent_sum(X, list(self.values))


def _times(rows: Any, matrix: Any) -> Any:
    return (rows.reshape(-1, rows.shape[2]) @ matrix).reshape(*rows.shape[:2], -1)


def _congruent_sum(forms: Any, members: list[Any]) -> Any:
    return np.array([sum(M @ (M @ form).T for M in members) for form in forms])


def convolution_matrix(shape: tuple[int, int], kernel: ArrayLike, origin: int = 0) -> Array:
    """Form the matrix of a convolution, with zeros past the ends of the signal.

    Parameters
    ----------
    shape : (int, int)
        The numbers of readings and of unknowns, m and n.
    kernel : array_like
        The taps.
    origin : int, default 0
        The tap at zero delay. The default is that of a causal kernel.

    Returns
    -------
    ndarray (m, n)
        The sum of ``kernel[a] * numpy.eye(m, n, k=origin - a)``.

    Examples
    --------
    >>> import certest as ce
    >>> ce.convolution_matrix((3, 2), [0.7, 0.3]).tolist()
    [[0.7, 0.0], [0.3, 0.7], [0.0, 0.3]]
    """
    m, n = _pair("shape", shape)
    return kernel_shifts(real_array("kernel", kernel, 1), (origin,), (m,), (n,)).total()


def convolution2d_matrix(image_shape: tuple[int, int], kernel: ArrayLike) -> Array:
    """Form the matrix of a small picture's blur, with zeros past the edge.

    Parameters
    ----------
    image_shape : (int, int)
        The picture's rows and columns, with at most 8,192 pixels in all.
    kernel : array_like, of two dimensions
        The taps, whose middle is at zero delay.

    Returns
    -------
    ndarray (pixels, pixels)
        The matrix of ``scipy.signal.convolve2d(image, kernel, "same")``, on ``image.ravel()``.

    Examples
    --------
    >>> import numpy as np, certest as ce
    >>> ce.convolution2d_matrix((4, 5), np.ones((3, 3)) / 9).shape
    (20, 20)
    """
    grid, taps = _pair("image_shape", image_shape), real_array("kernel", kernel, 2)
    if prod(grid) > LARGEST_SIDE:
        raise ValueError(
            f"The number of pixels is {prod(grid):,}, past the limit of {LARGEST_SIDE:,} for a "
            "dense matrix. Use Convolution(kernel, shape), which forms none."
        )
    return kernel_shifts(taps, middle_tap(taps.shape), grid, grid).total()


def _pair(name: str, value: Any) -> tuple[int, int]:
    if np.asarray(value, dtype=object).shape != (2,):
        raise ValueError(f"{name} must be a pair of sizes, not {value!r}.")
    return side(f"{name}[0]", value[0]), side(f"{name}[1]", value[1])


def kernel_shifts(
    taps: Array, origin: tuple[int, ...], outputs: tuple[int, ...], inputs: tuple[int, ...]
) -> Shifts:
    if any(count("origin", at, 0) >= size for at, size in zip(origin, taps.shape, strict=True)):
        raise ValueError(f"origin must be the index of one of the {len(taps)} taps.")
    offsets = tuple(map(tuple, (np.argwhere(taps) - np.array(origin, dtype=int)).tolist()))
    return Shifts(taps[taps != 0], offsets, outputs, inputs)
