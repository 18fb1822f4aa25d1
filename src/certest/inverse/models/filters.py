"""Filters: their frequency responses, and their application to long signals and large pictures.

Responses lie on the half grid of `scipy.fft.rfftn`.
"""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import reduce
from math import log2, prod, sqrt
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from certest.common.archive import storable
from certest.common.checks import Array, real_array

Spectrum: TypeAlias = NDArray[np.complex128]
Sizes: TypeAlias = tuple[int, ...]

_STRIP_SAMPLES = {1: 2**14, 2: 2**19}  # by the number of dimensions
_THREAD_SAMPLES = 10**6  # the least work that is worth a thread
_MOST_THREADS = 8
_SINGLE_EPS = 2.0**-24
# A transform errs by at most this times eps log2(n); see docs/theory/convolution-proofs.md.
_FFT_ROUNDING = 11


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


def as_batch(name: str, value: Any, shape: Sizes) -> tuple[NDArray[Any], Sizes]:
    """Data as (batch, *shape), uncopied, and the shape that they came in.

    They may be flattened. Masked samples become NaN.
    """
    try:
        data = (
            np.ma.filled(value.astype(float), np.nan)
            if np.ma.is_masked(value)
            else np.asarray(value)
        )
    except ValueError:
        data = np.empty(0)
    if data.dtype.kind not in "fiub" or not data.size:
        data = real_array(name, value, 1, 2, 3)  # converts it, or names its fault
    if not any(each in (data.shape, data.shape[1:]) for each in (shape, (prod(shape),))):
        is_colour = data.ndim == 3 and data.shape[:2] == shape
        advice = " Put colour channels first: numpy.moveaxis(picture, -1, 0)." * is_colour
        raise ValueError(
            f"{name} must have shape {shape}, or {('batch', *shape)}, not {data.shape}.{advice}"
        )
    return data.reshape(-1, *shape), data.shape


def _is_moderate(size: float) -> bool:
    """Whether single precision neither overflows nor underflows at this size."""
    return 1e-10 < size < 1e10


class Filtering:
    """Overlap-save convolution of data of `shape`, which `numpy.pad`'s mode continues.

    Single precision is twice as fast. It is used where its error, in the Euclidean norm of one
    result, is proved below `tolerance`.
    """

    def __init__(
        self,
        taps: Filter,
        shape: Sizes,
        continuation: str,
        offset: float = 0.0,
        tolerance: float = 0.0,
    ) -> None:
        self._shape, self._continuation = shape, continuation
        self._margins = [(last, -first) for first, last in taps.delays]
        overlap, *others = (size - 1 for size in taps.taps.shape)
        width = [size + extra for size, extra in zip(shape[1:], others, strict=True)]
        tallest = max(_STRIP_SAMPLES[len(shape)] // prod(width), 6 * overlap, 1)
        strips = -(-shape[0] // tallest)
        height = -(-shape[0] // strips)
        self._grid = fast_grid([height + overlap, *width])
        self._height = self._grid[0] - overlap
        response = padded_response(taps.taps, self._grid)
        self._responses: dict[type, NDArray[Any]] = {np.float64: response}
        self._offset, self._gain, self._roundings = np.float64(offset), taps.taps.sum(), 0.0
        if tolerance and _is_moderate(peak := np.abs(response).max()):
            self._responses[np.float32] = response.astype(np.complex64)
            self._roundings = tolerance / (_SINGLE_EPS * peak * sqrt(strips * prod(self._grid)))
        # Fresh memory costs as much as the transforms do.
        self._spare: dict[type, list[tuple[Array, Any]]] = {kind: [] for kind in self._responses}

    def __call__(self, batch: NDArray[Any]) -> Array:
        """The filtered `batch` (batch, *shape), plus the offset."""
        result = np.empty(batch.shape)
        jobs = [
            (data, start, filtered[start : start + self._height], middle)
            for data, filtered, middle in zip(batch, result, map(self._middle, batch), strict=True)
            for start in range(0, len(data), self._height)
        ]
        threads = max(min(_MOST_THREADS, os.cpu_count() or 1, batch.size // _THREAD_SAMPLES), 1)
        with ThreadPoolExecutor(threads) as pool:
            others = [pool.submit(self._work, jobs[i::threads]) for i in range(1, threads)]
            self._work(jobs[::threads])
            for other in others:
                other.result()
        return result

    def _middle(self, data: NDArray[Any]) -> np.floating[Any]:
        """The level to take out before filtering, in the precision that suffices."""
        if self._roundings:
            ends = np.array(
                [data.min(), data.max(), *[0] * (self._continuation == "constant")], float
            )
            if _is_moderate(largest := np.abs(ends).max()):
                middle = np.float32(ends.min() / 2 + ends.max() / 2)
                in_transforms = 2 * _FFT_ROUNDING * log2(prod(self._grid)) + 16
                if 2 * largest + in_transforms * np.abs(ends - middle).max() <= self._roundings:
                    return middle
        return np.float64(0)

    def _work(self, jobs: list[tuple[NDArray[Any], int, Array, np.floating[Any]]]) -> None:
        for data, start, out, middle in jobs:
            kind = type(middle)
            response = self._responses[kind]
            try:
                strip, spectrum = self._spare[kind].pop()
            except IndexError:
                strip, spectrum = np.empty(self._grid, kind), np.empty_like(response)
            with np.errstate(all="ignore"):  # the caller looks for values that are not finite
                self._fill(strip, data, start)
                if middle:
                    strip -= middle
                filtered = self._filter(strip, spectrum, response, out.shape)
                np.add(filtered, self._offset + self._gain * middle, out=out)
            self._spare[kind].append((strip, spectrum))

    def _sources(self, axis: int, places: NDArray[np.int64]) -> NDArray[np.int64]:
        """The samples that stand in at `places`, which may lie past the edge."""
        size = self._shape[axis]
        if self._continuation == "wrap":
            return places % size
        return np.minimum(places % (2 * size), (-1 - places) % (2 * size))

    def _fill(self, strip: Array, data: NDArray[Any], start: int) -> None:
        """Copy in the rows that the outputs from `start` on read, continued past the edges."""
        top, is_zero = start - self._margins[0][0], self._continuation == "constant"
        first, last = max(-top, 0), min(len(data) - top, len(strip))
        inner = strip
        if data.ndim == 2:
            left, width = self._margins[1][0], self._shape[1]
            inner = strip[:, left : left + width]
        inner[first:last] = data[top + first : top + last]
        rows = np.r_[:first, last : len(strip)]
        inner[rows] = 0 if is_zero else data[self._sources(0, top + rows)]
        if data.ndim == 2:
            columns = np.r_[-left:0, width : strip.shape[1] - left]
            strip[:, left + columns] = 0 if is_zero else inner[:, self._sources(1, columns)]

    def _filter(self, strip: NDArray[Any], spectrum: Any, response: Any, shape: Sizes) -> Array:
        kept = [slice(sum(m), sum(m) + n) for m, n in zip(self._margins, shape, strict=True)]
        # With no scale to apply, NumPy would transform single precision in double.
        np.fft.rfftn(strip, out=spectrum, norm="ortho")
        spectrum *= response
        if strip.ndim == 2:
            spectrum = np.fft.ifft(spectrum, axis=0, out=spectrum, norm="ortho")[kept[0]]
            strip = strip[kept[0]]
        filtered = np.fft.irfft(spectrum, self._grid[-1], out=strip, norm="ortho")
        return filtered[..., kept[-1]]
