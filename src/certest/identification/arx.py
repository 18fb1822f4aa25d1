"""The structure of an ARX model: its lagged regressors, its recursion and its state-space form.

y[t] = offset + sum_{i=1..na} a[i-1] y[t-i] + sum_{j=0..nb-1} b[j] u[t-nk-j]
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy.linalg.lapack import dtbtrs

from certest.common.checks import Array


@dataclass(frozen=True)
class Orders:
    """`na` past outputs, and `nb` inputs of which the latest is `nk` samples old."""

    na: int
    nb: int
    nk: int

    @property
    def output_lags(self) -> range:
        return range(1, self.na + 1)

    @property
    def input_lags(self) -> range:
        return range(self.nk, self.nk + self.nb)

    @property
    def memory(self) -> int:
        """The number of samples that precede a record's first equation."""
        return max(self.na, self.nk + self.nb - 1 if self.nb else 0)

    @property
    def equations_per_reading(self) -> int:
        """The most equations that one bad reading, of the outputs or of the inputs, can spoil."""
        return max(1 + self.na, self.nb)

    def regressors(self, inputs: Array, outputs: Array) -> Array:
        """Return the lagged outputs, then inputs, signal by signal, for each t from `memory` on."""
        times = np.arange(self.memory, len(outputs))[:, None]
        past_outputs = outputs[times - np.array(self.output_lags, dtype=int)]
        past_inputs = inputs[times - np.array(self.input_lags, dtype=int)]
        return np.hstack([past.mT.reshape(len(times), -1) for past in (past_outputs, past_inputs)])

    def touched(self, inputs: NDArray[np.bool_], outputs: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Mark the equations whose regressors hold a marked reading; both masks are (T,)."""
        marked = np.zeros(len(outputs) - self.memory, dtype=bool)
        for readings, lags in [(inputs, self.input_lags), (outputs, self.output_lags)]:
            for lag in lags:
                marked |= readings[self.memory - lag : len(readings) - lag]
        return marked

    def names(self, inputs: list[str], outputs: list[str]) -> list[str]:
        """Name the columns of `regressors`, such as y[t-1] and u[t]."""
        lagged = [(name, lag) for name in outputs for lag in self.output_lags]
        lagged += [(name, lag) for name in inputs for lag in self.input_lags]
        return [f"{name}[t-{lag}]" if lag else f"{name}[t]" for name, lag in lagged]


@dataclass(frozen=True, eq=False)
class Dynamics:
    """The recursion itself, for p outputs and q inputs."""

    orders: Orders
    coefficients: Array  # (p, na p + nb q), in the order of `Orders.regressors`
    offset: Array  # (p,)

    @property
    def a(self) -> Array:
        outputs, na = len(self.offset), self.orders.na
        return self.coefficients[:, : outputs * na].reshape(outputs, outputs, na).transpose(2, 0, 1)

    def explained(self, inputs: Array, outputs: Array) -> Array:
        """Return the one-step prediction of each output from sample `memory` on."""
        fitted: Array = self.orders.regressors(inputs, outputs) @ self.coefficients.T + self.offset
        return fitted

    def run(self, inputs: Array, first: Array) -> Array:
        """Continue the `first` outputs, one for each sample of memory, to the end of `inputs`."""
        known = np.vstack([first, np.zeros((len(inputs) - len(first), first.shape[1]))])
        return np.vstack([first, run_recursion(self.a, self.explained(inputs, known))])

    def free_run(self, inputs: Array, outputs: Array) -> Array:
        """Run each stretch of complete inputs from its first complete outputs; NaN elsewhere."""
        run, memory = np.full(outputs.shape, np.nan), self.orders.memory
        breaks = [-1, *np.flatnonzero(np.isnan(inputs).any(axis=1)), len(inputs)]
        for before, end in pairwise(breaks):
            for start in range(before + 1, end - memory):
                first = outputs[start : start + memory]
                if not np.isnan(first[memory - self.orders.na :]).any():
                    run[start:end] = self.run(inputs[start:end], first)
                    ran = run[start + memory : end]
                    ran[np.isnan(ran)] = np.inf  # an unstable run has overflowed
                    break
        return run


def run_recursion(a: Array, drive: Array) -> Array:
    """Solve y[t] = drive[t] + sum_i a[i-1] y[t-i] from rest; `a` is (na, p, p), `drive` (T, p)."""
    order, outputs, _ = a.shape
    # The recursion is one banded triangular system, whose columns repeat every p.
    column_block = np.vstack([np.eye(outputs), *-a, np.zeros((outputs, outputs))])
    below = np.arange((order + 1) * outputs)
    period = np.array([column_block[below + column, column] for column in range(outputs)])
    band = np.tile(period, (len(drive), 1)).T
    solved: Array = dtbtrs(band, drive.reshape(-1, 1), uplo="L", diag="U")[0]
    return solved.reshape(drive.shape)


def transition_matrix(a: Array, order: int) -> Array:
    """Return the block companion matrix of `a`, (na, p, p), padded to `order` blocks."""
    outputs = a.shape[1]
    transition = np.eye(order * outputs, k=outputs)
    if len(a):
        transition[: len(a) * outputs, :outputs] = np.vstack(list(a))
    return transition


def state_space(a: Array, b: Array, orders: Orders) -> tuple[Array, Array, Array, Array]:
    """Return A, B, C and D of the observer form, which leaves out the offset."""
    order, (_, outputs, inputs) = max(orders.memory, 1), b.shape
    taps = np.zeros((order + 1, outputs, inputs))
    taps[list(orders.input_lags)] = b
    taps[1 : 1 + len(a)] += a @ taps[0]
    gain = taps[1:].reshape(order * outputs, inputs)
    return transition_matrix(a, order), gain, np.eye(outputs, order * outputs), taps[0]
