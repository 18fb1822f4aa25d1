"""The A_a of a convolution with an uncertain kernel, in one dimension or two."""

from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any, Self

import numpy as np
from scipy.linalg import blas

from certest.common.archive import storable
from certest.common.checks import Array
from certest.inverse.models.perturbations import ListedFamily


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
