"""Write a filter as a sum of filters of the signal and of its differences, in the same window."""

import numpy as np
from scipy.linalg import solveh_banded

from certest.common.checks import Array
from certest.inverse.models.semidefinite import EPS

Parts = list[tuple[int, Array]]  # the order of the differences that each part acts on, and its taps


def decomposed(taps: Array, weights: dict[int, float]) -> Parts:
    """g_0, and a g_j for each order and axis, with taps = g_0 + sum_j D_j' g_j.

    They have the least sum of |g_j|^2 / weights[order], as far as rounding allows. g_0 is whatever
    the others leave, so the identity does not depend on that.
    """
    potential, rest, parts = _solved(taps, weights), taps.copy(), Parts()
    for order in filter(None, weights):
        for axis, size in enumerate(taps.shape):
            part: Array = np.zeros((1,) * taps.ndim)  # if the window holds no difference
            if size > order:
                part = weights[order] * np.diff(potential, order, axis)
                rest -= (-1) ** order * np.diff(_padded(part, order, axis), order, axis)
            parts.append((order, part))
    return [(0, rest), *parts]


def doubt(parts: Parts) -> float:
    """A bound on the l_1 norm of what rounding leaves out of that identity."""
    return float(8 * EPS * sum((j + 1) * 2**j * np.abs(part).sum() for j, part in parts))


def _padded(part: Array, order: int, axis: int) -> Array:
    return np.pad(part, [(order, order) if each == axis else (0, 0) for each in range(part.ndim)])


def _solved(taps: Array, weights: dict[int, float]) -> Array:
    """v with sum_j weights[j] D_j' D_j v = taps, where D_0 is the identity."""
    bands = [_bands(size, weights) for size in taps.shape]
    ridge = max(weights[0], 1e-13 * max(band[0].max() for band in bands))
    if taps.ndim == 1:
        bands[0][0] += ridge
        return np.asarray(solveh_banded(bands[0], taps, lower=True, check_finite=False))
    (down, U), (across, V) = (
        np.linalg.eigh(sum(np.diag(row[: len(row) - k], -k) for k, row in enumerate(band)))
        for band in bands
    )
    return np.asarray(U @ (U.T @ taps @ V / (ridge + np.abs(down[:, None] + across))) @ V.T)


def _bands(size: int, weights: dict[int, float]) -> Array:
    """The diagonal and subdiagonals of the differences' sum_j weights[j] D_j' D_j on one axis."""
    orders = [order for order in weights if 0 < order < size]
    bands = np.zeros((max(orders, default=0) + 1, size))
    for order in orders:
        stencil = np.diff(np.eye(order + 1), order, axis=0)[0]
        for i, j in zip(*np.tril_indices(order + 1), strict=True):
            bands[i - j, j : j + size - order] += weights[order] * stencil[i] * stencil[j]
    return bands
