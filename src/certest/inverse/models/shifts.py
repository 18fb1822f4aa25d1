"""The A_a of a convolution with an uncertain kernel, in one dimension or two."""

from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any, Self

import numpy as np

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
        return _shifted_sum(G.mT @ G, self.output_grid, self.input_grid, self._windows, xp)

    def covariance(self, X: Any, xp: Any) -> Any:
        backwards = [(scale, inputs, outputs) for scale, outputs, inputs in self._windows]
        return _shifted_sum(X, self.input_grid, self.output_grid, backwards, xp)

    def total(self) -> Array:
        """sum_a A_a, of shape (m, n): the convolution with the kernel `values`."""
        m, n = self.shape
        rows = np.arange(m).reshape(self.output_grid)
        columns = np.arange(n).reshape(self.input_grid)
        matrix = np.zeros((m, n))
        for scale, outputs, inputs in self._windows:
            matrix[rows[outputs], columns[inputs]] = scale
        return matrix


def _shifted_sum(
    matrices: Any,
    from_grid: tuple[int, ...],
    to_grid: tuple[int, ...],
    windows: list[tuple[float, tuple[slice, ...], tuple[slice, ...]]],
    xp: Any,
) -> Any:
    count = matrices.shape[0]
    source = xp.reshape(matrices, (count, *from_grid, *from_grid))
    result = xp.zeros((count, *to_grid, *to_grid), dtype=matrices.dtype)
    for scale, read, written in windows:
        result[:, *written, *written] += scale**2 * source[:, *read, *read]
    return xp.reshape(result, (count, prod(to_grid), prod(to_grid)))
