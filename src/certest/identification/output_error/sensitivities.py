"""A model's free run on a batch of segments, and its derivatives.

The run x solves A(q) x = B(q) u + offset + state, where `state` adds one free value to each of the
na equations before the first whole one. So each derivative is a signal run through 1 / A(q): the
run itself for `a`, an input for `b`, a constant for the offset and an impulse for the state.
"""

from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Literal

import numpy as np
from scipy.linalg import block_diag

from certest.common.checks import Array
from certest.identification.arx import Orders, feedback, run_recursion
from certest.identification.readings.segments import Segments

# The parameters that move beside the state: all, those other than `a`, the offset, or none.
Free = Literal["all", "linear", "offset", "state"]
DITHER = 1e-120  # keeps a decaying response from subnormal numbers, which are 100 times slower
CHUNK = 2**14  # entries of the Jacobian at a time, which stay in the cache
LONGEST_DIFFERENCE = 8


@cache
def differences(size: int) -> Array:
    """The matrix that takes a signal's lags to its differences of order 0, 1, ...

    The lags of a slow signal are nearly equal, and their differences are not.
    """
    matrix = np.eye(size)
    for order in range(1, size if size <= LONGEST_DIFFERENCE else 0):
        matrix[order] = matrix[order - 1] - np.roll(matrix[order - 1], 1)
    return matrix


@lru_cache(maxsize=64)
def _basis(sizes: tuple[int, ...]) -> Array:
    matrix: Array = block_diag(*map(differences, sizes))
    return matrix


class Simulator:
    """Runs models of these `orders`: `parameters` is (n + 1, p), and `state` is (S, na, p)."""

    def __init__(self, segments: Segments, orders: Orders) -> None:
        self.segments, self.orders = segments, orders
        count, self.outputs, self.samples = segments.outputs.shape
        self.first = orders.memory - orders.na  # earlier outputs depend on unrecorded inputs
        self.weights = segments.weights.copy()
        self.weights[..., : self.first] = 0
        # The run, the inputs and an impulse, after `memory` zeros.
        channels = self.outputs + len(orders.nb) + 1
        self._sources = np.zeros((count, channels, orders.memory + self.samples))
        self._sources[:, self.outputs : -1, orders.memory :] = segments.inputs
        self._sources[:, -1, orders.memory] = 1
        self._sources += DITHER
        self._lagged = [
            (source, lag) for source, lags in enumerate(orders.lags(self.outputs)) for lag in lags
        ]

    def run(self, parameters: Array, state: Array) -> Array:
        """Return the free run, (S, p, T)."""
        memory, fed_back = self.orders.memory, self.orders.na * self.outputs
        drive = np.empty(self.weights.shape)
        drive[:] = parameters[-1, :, None] + DITHER
        for taps, (source, lag) in zip(
            parameters[fed_back:, :, None], self._lagged[fed_back:], strict=False
        ):
            drive += (
                taps * self._sources[:, source, None, memory - lag : memory - lag + self.samples]
            )
        drive[..., self.first : memory] += state.mT[..., : max(self.samples - self.first, 0)]
        return run_recursion(feedback(parameters[:-1].T, self.orders.na), drive)

    def moving(self, free: Free) -> slice:
        """The rows of `parameters` that move."""
        width = len(self._lagged)
        first = {"all": 0, "linear": self.orders.na * self.outputs, "offset": width}.get(free)
        return slice(0, 0) if first is None else slice(first, width + self.segments.intercept)

    def basis(self, free: Free) -> Array:
        """This mixes the derivatives by the moving parameters and the state, in `jacobian`."""
        na = self.orders.na
        offset = (1,) * self.segments.intercept
        linear = self.orders.nb + offset
        shared = {"all": (na,) * self.outputs + linear, "linear": linear, "offset": offset}.get(
            free, ()
        )
        return _basis((*shared, na))

    def jacobian(self, parameters: Array, run: Array, free: Free) -> Iterator[tuple[slice, Array]]:
        """Yield stretches of time, each with the derivatives of `run`, (S, terms p, p, samples).

        Row j p + i is for the j-th row of `basis` in the equation of output i.
        """
        p, memory = self.outputs, self.orders.memory
        skipped = {"all": 0, "linear": p}.get(free, self._sources.shape[1] - 1)
        if free == "all":
            self._sources[:, :p, memory:] = run
        drives = self._sources[:, skipped:, None, None, :]
        drives = drives if p == 1 else drives * np.eye(p)[..., None]
        responses = list(
            run_recursion(feedback(parameters[:-1].T, self.orders.na), drives).swapaxes(0, 1)
        )
        rows = [(responses[at - skipped], lag) for at, lag in self._lagged if at >= skipped]
        if self.segments.intercept and free != "state":
            rows.append((responses[-1].cumsum(axis=-1), 0))
        rows += [(responses[-1], lag) for lag in range(self.first, memory)]
        basis, count = self.basis(free), len(run)
        length = max(CHUNK // (count * len(rows) * p * p), 256)
        for start in range(0, self.samples, length):
            stop = min(start + length, self.samples)
            plain = np.empty((count, len(rows), p, p, stop - start))
            for row, (response, lag) in enumerate(rows):
                plain[:, row] = response[..., memory - lag + start : memory - lag + stop]
            mixed = basis @ plain.reshape(count, len(rows), -1)
            yield slice(start, stop), mixed.reshape(count, len(rows) * p, p, -1)
