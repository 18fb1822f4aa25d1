"""Filters and their frequency responses, on the half grid of `scipy.fft.rfftn`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from certest.common.archive import storable
from certest.common.checks import Array

Spectrum: TypeAlias = NDArray[np.complex128]
Sizes: TypeAlias = tuple[int, ...]


@storable
@dataclass(frozen=True, eq=False)
class Filter:
    """The map y[i] = sum_a taps[a] x[i - (a - origin)], in one dimension or two."""

    taps: Array
    origin: Sizes

    @staticmethod
    def from_torus(wrapped: Array, reach: Sequence[int]) -> "Filter":
        """The taps within `reach` of index 0, each axis wrapping around, and none twice."""
        sizes = [min(2 * r + 1, size) for r, size in zip(reach, wrapped.shape, strict=True)]
        origin = tuple(size // 2 for size in sizes)
        delays = (np.arange(size) - at for size, at in zip(sizes, origin, strict=True))
        return Filter(wrapped[np.ix_(*delays)], origin)

    @property
    def delays(self) -> list[tuple[int, int]]:
        """The least and the greatest delay along each axis."""
        return [(-at, size - 1 - at) for at, size in zip(self.origin, self.taps.shape, strict=True)]

    def on_torus(self, grid: Sizes) -> Array:
        """The taps on a periodic `grid`, with zero delay at index 0."""
        places = (
            np.arange(first, last + 1) % size
            for (first, last), size in zip(self.delays, grid, strict=True)
        )
        wrapped = np.zeros(grid)
        np.add.at(wrapped, np.ix_(*places), self.taps)
        return wrapped

    def response(self, grid: Sizes) -> Spectrum:
        """The eigenvalues of the periodic convolution on `grid`."""
        return np.asarray(fft.rfftn(self.on_torus(grid)))

    def then(self, other: "Filter") -> "Filter":
        """The two filters in turn."""
        sizes = tuple(np.add(self.taps.shape, other.taps.shape) - 1)
        product = fft.rfftn(self.taps, sizes) * fft.rfftn(other.taps, sizes)
        return Filter(fft.irfftn(product, sizes), tuple(np.add(self.origin, other.origin).tolist()))

    def covering(self, delays: Sequence[tuple[int, int]]) -> "Filter":
        """The same map, on exactly these delays, which include 0 and those of all nonzero taps."""
        own = self.delays
        room = [(max(a - c, 0), max(d - b, 0)) for (a, b), (c, d) in zip(own, delays, strict=True)]
        kept = (
            slice(max(c - a, 0), max(c - a, 0) + d - c + 1)
            for (a, _), (c, d) in zip(own, delays, strict=True)
        )
        return Filter(np.pad(self.taps, room)[tuple(kept)], tuple(-first for first, _ in delays))


def padded_response(taps: Array, grid: Sizes) -> Spectrum:
    """`rfftn(taps, grid)`, sparing the rows that hold only padding."""
    rows = fft.rfft(taps, grid[-1])
    return np.asarray(rows if taps.ndim == 1 else fft.fft(rows, grid[0], axis=0))


def times_circulant(eigenvalues: Array, grid: Sizes, taps: Array) -> Array:
    """Apply to `taps` the corner, of their size, of a circulant on `grid`."""
    spectrum = padded_response(taps, grid)
    spectrum *= eigenvalues
    if taps.ndim == 2:
        spectrum = fft.ifft(spectrum, axis=0, overwrite_x=True)[: len(taps)]
    return np.asarray(fft.irfft(spectrum, grid[-1])[..., : taps.shape[-1]])


def power(response: Spectrum) -> Array:
    """|response|^2."""
    return np.asarray(response.real**2 + response.imag**2)


def frequency_shares(grid: Sizes) -> Array:
    """The share of the whole grid that each frequency of the half grid stands for."""
    index = np.arange(grid[-1] // 2 + 1)
    copies = np.where((index == 0) | (2 * index == grid[-1]), 1.0, 2.0) / np.prod(grid)
    return np.asarray(np.broadcast_to(copies, (*grid[:-1], len(index))))


def difference_power(grid: Sizes, order: int) -> Array:
    """The eigenvalues of D'D, where D takes the periodic differences along every axis."""
    axes = [*map(fft.fftfreq, grid[:-1]), fft.rfftfreq(grid[-1])]
    total = reduce(np.add.outer, [(2 * np.sin(np.pi * axis)) ** (2 * order) for axis in axes])
    return np.asarray(total if order else np.ones_like(total))


def fast_grid(sizes: Sequence[int]) -> Sizes:
    """Sizes that are at least these, and quick to transform."""
    return tuple(fft.next_fast_len(int(size), real=True) for size in sizes)
