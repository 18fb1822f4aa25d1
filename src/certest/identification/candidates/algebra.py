"""The linear algebra that all fits share: lagged signals and damped normal equations."""

from collections.abc import Sequence

import numpy as np

from certest.common.checks import Array
from certest.identification.arx import DITHER, run_recursion

ROUNDING = 1e-13  # damping at the level of a Gram matrix's own rounding errors


def with_held_past(signals: Array, samples: int) -> Array:
    """Put `samples` copies of each signal's first value before it; time is the last axis."""
    return np.concatenate([signals[..., :1].repeat(samples, axis=-1), signals], axis=-1)


def lagged(signals: Array, lags: Sequence[Sequence[int]], length: int) -> Array:
    """Return the last `length` samples of signal k at each of `lags[k]`.

    `signals` is (S, channels, ..., samples), and the result is (S, all lags, ..., length).
    """
    end = signals.shape[-1]
    terms = [(channel, lag) for channel, own in enumerate(lags) for lag in own]
    rows = np.empty((len(signals), len(terms), *signals.shape[2:-1], length))
    for at, (channel, lag) in enumerate(terms):
        rows[:, at] = signals[:, channel, ..., end - length - lag : end - lag]
    return rows


def responses(a: Array, signals: Array, lags: Sequence[Sequence[int]], length: int) -> Array:
    """The response of all m outputs to each `lagged` signal, in each output's equation.

    These are a free run's derivatives by the coefficients, (S, all lags m, m `length`).
    """
    outputs = a.shape[1]
    drives = signals[:, :, None, None] * np.eye(outputs)[..., None] + DITHER
    rows = lagged(run_recursion(a, drives), lags, length)
    return rows.reshape(len(rows), rows.shape[1] * outputs, outputs * length)


def damped(gram: Array, damping: float = ROUNDING) -> Array:
    """Add `damping` times the diagonal, and a little more where that is 0."""
    more = gram.copy()
    diagonal = more.reshape(*more.shape[:-2], more.shape[-1] ** 2)[..., :: more.shape[-1] + 1]
    diagonal += damping * diagonal + 1e-100
    return more


def solve(gram: Array, sides: Array, damping: float = ROUNDING) -> Array:
    """Solve normal equations, which may be singular or stacked."""
    return np.linalg.solve(damped(gram, damping), sides)


def eliminated(gram: Array, kept: Sequence[int], removed: Sequence[int]) -> Array:
    """The products of the `kept` columns, once the `removed` ones are projected out."""
    both, count = np.array([*kept, *removed]), len(kept)
    part = gram.take(both, axis=-2).take(both, axis=-1)
    cross = part[..., count:, :count]
    reduced: Array = part[..., :count, :count] - cross.mT @ solve(part[..., count:, count:], cross)
    return reduced
