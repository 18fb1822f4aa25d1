"""Apply a filter to long signals and large pictures, a strip at a time."""

import os
from concurrent.futures import ThreadPoolExecutor
from math import log2, prod, sqrt
from typing import Any

import numpy as np
from numpy.typing import NDArray

from certest.common.checks import Array, real_array
from certest.inverse.convolution.filters import Filter, Sizes, fast_grid, padded_response

_STRIP_SAMPLES = {1: 2**14, 2: 2**19}  # by the number of dimensions
_THREAD_SAMPLES = 10**6  # the least work that is worth a thread
_MOST_THREADS = 8
_SINGLE_EPS = 2.0**-24
_FFT_ROUNDING = (
    11  # a transform errs by at most this times eps log2(n); see docs/guide/convolutions.md
)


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
