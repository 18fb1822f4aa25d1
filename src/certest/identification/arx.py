"""The structure of a model: its lagged regressors, its recursion and its state-space form.

y[t] = offset + sum_{i=1..na} a[i-1] y[t-i] + sum_k sum_{j<nb[k]} b[j, :, k] u_k[t-nk[k]-j]
"""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy.linalg.lapack import dgeev, dtbtrs
from scipy.signal import lfilter

from certest.common.checks import Array

DITHER = 1e-120  # keeps a decaying response from subnormal numbers, which are 100 times slower


@dataclass(frozen=True)
class Orders:
    """`na` past outputs and, of input k, `nb[k]` taps, the latest `nk[k]` samples old."""

    na: int
    nb: tuple[int, ...]
    nk: tuple[int, ...]

    @cached_property
    def input_lags(self) -> list[range]:
        return [range(nk, nk + nb) for nb, nk in zip(self.nb, self.nk, strict=True)]

    @cached_property
    def memory(self) -> int:
        """The number of samples that precede a record's first equation."""
        return max([self.na, *(lags[-1] for lags in self.input_lags if lags)])

    @property
    def equations_per_reading(self) -> int:
        """The most equations that one bad reading, of the outputs or of the inputs, can spoil."""
        return max(1 + self.na, len(set().union(*self.input_lags)))

    def width(self, outputs: int) -> int:
        """The number of lagged signals in an equation."""
        return self.na * outputs + sum(self.nb)

    def lags(self, outputs: int) -> list[range]:
        """The lags of each output, and then of each input."""
        return [range(1, self.na + 1)] * outputs + self.input_lags

    def terms(self, outputs: int) -> list[tuple[int, int]]:
        """The signal and the lag of each column of `regressors`; the outputs are counted first."""
        return [(signal, lag) for signal, lags in enumerate(self.lags(outputs)) for lag in lags]

    def regressors(self, inputs: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        """Return the lagged outputs, then inputs, signal by signal, for each t from `memory` on."""
        end, signals = max(len(outputs), self.memory), [*outputs.T, *inputs.T]
        columns = [
            signal[self.memory - lag : end - lag]
            for signal, lags in zip(signals, self.lags(outputs.shape[1]), strict=True)
            for lag in lags
        ]
        return np.array(columns).T

    def names(self, inputs: list[str], outputs: list[str]) -> list[str]:
        """Name the columns of `regressors`, such as y[t-1] and u[t]."""
        signals = zip([*outputs, *inputs], self.lags(len(outputs)), strict=True)
        return [
            f"{name}[t-{lag}]" if lag else f"{name}[t]" for name, lags in signals for lag in lags
        ]

    def shown(self) -> dict[str, int | list[int]]:
        """As `identify` takes them: one number where all inputs agree."""
        each = {"nb": self.nb or (0,), "nk": self.nk or (0,)}
        return {"na": self.na} | {
            name: values[0] if len(set(values)) == 1 else list(values)
            for name, values in each.items()
        }

    def __str__(self) -> str:
        return ", ".join(f"{name}={value}" for name, value in self.shown().items())


@dataclass(frozen=True, eq=False)
class Dynamics:
    """The recursion itself, for p outputs and q inputs."""

    orders: Orders
    coefficients: Array  # (p, orders.width(p)), in the order of `Orders.regressors`
    offset: Array  # (p,)

    @property
    def parameters(self) -> Array:
        """(n + 1, p): a column for each output, with the offset last."""
        return np.vstack([self.coefficients.T, self.offset])

    @property
    def a(self) -> Array:
        """(na, p, p): `a[i - 1]` multiplies y[t-i]."""
        return feedback(self.coefficients, self.orders.na)

    @cached_property
    def taps(self) -> Array:
        """(memory + 1, p, q): `taps[j]` multiplies u[t-j]."""
        outputs, lags = len(self.offset), self.orders.input_lags
        taps = np.zeros((self.orders.memory + 1, outputs, len(lags)))
        edges = np.cumsum([outputs * self.orders.na, *self.orders.nb])
        for channel, (start, stop) in enumerate(pairwise(edges)):
            taps[list(lags[channel]), :, channel] = self.coefficients[:, start:stop].T
        return taps

    @property
    def b(self) -> Array:
        """(max nb, p, q): `b[j, :, k]` multiplies u_k[t-nk[k]-j], and is 0 from nb[k] on."""
        b = np.zeros((max(self.orders.nb, default=0), *self.taps.shape[1:]))
        for channel, lags in enumerate(self.orders.input_lags):
            b[: len(lags), :, channel] = self.taps[list(lags), :, channel]
        return b

    @cached_property
    def poles(self) -> np.ndarray:
        """The roots of det(z^na I - sum_i a[i-1] z^(na-i)), largest first."""
        roots = np.linalg.eigvals(companion(self.a, self.orders.na))
        return roots[np.argsort(-np.abs(roots), kind="stable")]

    def growth(self, samples: int) -> float:
        """The logarithm of the factor by which the fastest mode grows in so many `samples`."""
        return samples * float(np.log(np.abs(self.poles).max(initial=1e-300)))

    def impulse_responses(self, length: int) -> Array:
        """(q, p, length): the response of each output to a unit pulse of each input."""
        taps = np.pad(self.taps, [(0, max(length - len(self.taps), 0)), (0, 0), (0, 0)])
        return run_recursion(self.a, taps[:length].T)

    def explained(self, inputs: Array, outputs: Array) -> Array:
        """Return the right-hand side of each equation, from sample `memory` on."""
        with np.errstate(over="ignore", invalid="ignore"):
            fitted: Array = self.orders.regressors(inputs, outputs) @ self.coefficients.T
            return fitted + self.offset

    def run(self, inputs: Array, first: Array) -> Array:
        """Continue the `first` outputs, one for each sample of memory, to the end of `inputs`."""
        known = np.vstack([first, np.zeros((len(inputs) - len(first), first.shape[1]))])
        later = run_recursion(self.a, self.explained(inputs, known).T).T
        return np.vstack([first, np.where(np.isnan(later), np.inf, later)])  # NaN is an overflow

    def state_space(self) -> tuple[Array, Array, Array, Array]:
        """Return A, B, C and D of the observer form, which leaves out the offset."""
        order, (_, outputs, inputs) = max(self.orders.memory, 1), self.taps.shape
        taps = np.zeros((order + 1, outputs, inputs))
        taps[: len(self.taps)] = self.taps
        taps[1 : 1 + self.orders.na] += self.a @ taps[0]
        gain = taps[1:].reshape(order * outputs, inputs)
        return companion(self.a, order), gain, np.eye(outputs, order * outputs), taps[0]


def joined_dynamics(parts: list[tuple[list[int], Dynamics]]) -> tuple[Dynamics, list[np.ndarray]]:
    """Join the models of groups of outputs, in the least orders that hold them all.

    Also return where each model's raveled parameters stand among those of the whole.
    """
    if len(parts) == 1:
        return parts[0][1], [np.arange(parts[0][1].parameters.size)]
    p, each = sum(len(outputs) for outputs, _ in parts), [model.orders for _, model in parts]
    by_input = list(zip(*(orders.input_lags for orders in each), strict=True))
    nk = [min(lags.start for lags in channel) for channel in by_input]
    stops = [max(lags.stop for lags in channel) for channel in by_input]
    nb = tuple(stop - start for start, stop in zip(nk, stops, strict=True))
    orders = Orders(max(orders.na for orders in each), nb, tuple(nk))
    terms = orders.terms(p)
    whole, places = np.zeros((len(terms) + 1, p)), []
    for outputs, model in parts:
        signals = zip(
            [*outputs, *range(p, p + len(nb))], model.orders.lags(len(outputs)), strict=True
        )
        rows = [terms.index((signal, lag)) for signal, lags in signals for lag in lags]
        places.append(np.add.outer(p * np.array([*rows, len(terms)]), outputs).ravel())
        whole.flat[places[-1]] = model.parameters.ravel()
    return Dynamics(orders, whole[:-1].T, whole[-1]), places


def feedback(coefficients: Array, na: int) -> Array:
    """Return `a`, (na, p, p), from the first na p columns of `coefficients`, (p, n)."""
    outputs = len(coefficients)
    return coefficients[:, : outputs * na].reshape(outputs, outputs, na).transpose(2, 0, 1)


def run_recursion(a: Array, drive: Array) -> Array:
    """Solve y[t] = drive[t] + sum_i a[i-1] y[t-i] from rest, for `drive` of shape (..., p, T)."""
    order, outputs, _ = a.shape
    if not order or not drive.size:
        return drive.copy()
    solved: Array
    if outputs == 1:
        solved = lfilter(np.ones(1), np.concatenate([[1], -a.ravel()]), drive)
        return solved
    # The recursion is one banded triangular system, whose columns repeat every p.
    column_block = np.vstack([np.eye(outputs), *-a, np.zeros((outputs, outputs))])
    below = np.arange((order + 1) * outputs)
    period = np.array([column_block[below + column, column] for column in range(outputs)])
    band = np.tile(period, (drive.shape[-1], 1)).T
    solved = dtbtrs(band, drive.mT.reshape(-1, band.shape[1]).T, uplo="L", diag="U")[0]
    return solved.T.reshape(drive.mT.shape).mT


def companion(a: Array, order: int) -> Array:
    """Return the block companion matrix of `a`, (na, p, p), padded to `order` blocks."""
    outputs = a.shape[1]
    transition = np.eye(order * outputs, k=outputs)
    if len(a):
        transition[: len(a) * outputs, :outputs] = a.reshape(-1, outputs)
    return transition


def largest_pole(a: Array) -> float:
    """The largest size of a pole of the feedback `a`, (na, p, p)."""
    if not len(a) or not math.isfinite(a.sum()):
        return math.inf if len(a) else 0.0
    real, imaginary, *_ = dgeev(companion(a, len(a)), compute_vl=0, compute_vr=0)
    return float(np.hypot(real, imaginary).max())


def stabilised(a: Array) -> Array:
    """Reflect the poles that lie outside the unit circle or, with several outputs, shrink all."""
    if (radius := largest_pole(a)) <= 1:
        return a
    if radius > 1e10:
        return np.zeros_like(a)
    if a.shape[1] > 1:
        return a / (radius**2) ** np.arange(1, len(a) + 1)[:, None, None]
    poles = np.linalg.eigvals(companion(a, len(a)))
    reflected: Array = -np.poly(poles / np.maximum(np.abs(poles), 1) ** 2).real[1:].reshape(a.shape)
    return reflected
