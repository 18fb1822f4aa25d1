"""Describe errors: their robust size, their weights in Huber's loss, and their correlation."""

import math

import numpy as np
from scipy import fft
from scipy.special import ndtri

from certest.common.checks import Array

# In standard deviations. The loss is 99.8% efficient under Gaussian noise, and averages misfit.
HUBER_CORNER = 2.5
LONGEST_AUTOREGRESSION = 20
ENOUGH_FOR_A_MEDIAN = 4_000
GAUSSIAN_MEDIAN_SIZE = float(ndtri(0.75))


def median(values: Array) -> float:
    """The upper median of an even sample of the `values` that are not NaN; 0 if there are none."""
    known = values[~np.isnan(values)]
    known = known[:: len(known) // ENOUGH_FOR_A_MEDIAN | 1]
    return float(np.partition(known, len(known) // 2)[len(known) // 2]) if len(known) else 0.0


def deviation(errors: Array, floor: float) -> float:
    """The standard deviation that the median size of `errors` implies, or `floor` if greater."""
    return max(median(np.abs(errors)) / GAUSSIAN_MEDIAN_SIZE, floor)


def deviations(errors: Array, known: Array, floors: Array) -> Array:
    """The `deviation` of each output's `known` errors, (S, p, T), with its floor in `floors`."""
    used = np.broadcast_to(known > 0, errors.shape)
    return np.array(
        [deviation(errors[:, at][used[:, at]], floors[at]) for at in range(len(floors))]
    )


def huber_weights(scaled: Array) -> Array:
    """Return the weights with which least squares minimises Huber's loss of standardised errors.

    That loss is the sum of absolute errors, rounded near 0.
    """
    return np.asarray(HUBER_CORNER / np.fmax(np.abs(scaled), HUBER_CORNER))


def robust_weights(errors: Array, known: Array, floors: Array) -> Array:
    """Huber's weights of the `known` errors, (S, p, T), divided by each output's variance."""
    scales = deviations(errors, known, floors)[:, None]
    return np.asarray(known * huber_weights(errors / scales) / scales / scales)


def autocovariance(signals: Array, lags: int) -> Array:
    """Sum the lagged products over the segments in `signals`, (S, T), for lags 0 to `lags`."""
    size = fft.next_fast_len(signals.shape[1] + lags, real=True)
    spectra = np.fft.rfft(signals, size)
    return np.fft.irfft((spectra.real**2 + spectra.imag**2).sum(axis=0), size)[: lags + 1]


def autoregression(signals: Array, samples: float) -> tuple[Array, float]:
    """Return the whitening filter [1, -c1, ...] of least BIC, and the variance's share left."""
    longest = int(min(LONGEST_AUTOREGRESSION, samples // 10, signals.shape[1] - 1))
    products = autocovariance(signals, longest)
    whitener, left = np.ones(1), 1.0
    best = (0.0, whitener, left)
    for order in range(1, longest + 1 if 0 < products[0] < np.inf else 0):  # Levinson's recursion
        reflection = -float(whitener @ products[order:0:-1]) / (left * products[0])
        reflection = min(max(reflection, -1 + 1e-12), 1 - 1e-12)
        whitener = np.concatenate([whitener, [0]])
        whitener, left = whitener + reflection * whitener[::-1], left * (1 - reflection**2)
        if (criterion := samples * math.log(left) + order * math.log(samples)) < best[0]:
            best = (criterion, whitener, left)
    return best[1], best[2]


def correlation_time(errors: Array, known: Array, floors: Array) -> float:
    """Return how many `errors`, (S, p, T), are worth one independent error.

    That is 1 plus twice the autocorrelations, up to the first that is negative. Errors within the
    `floors` are the sensor's rounding, whose correlation says nothing of a disturbance.
    """
    times = []
    for at, floor in enumerate(floors.tolist()):
        products = autocovariance(errors[:, at] * known[:, at], errors.shape[2] // 4)
        variance = products[0] + known[:, at].sum() * floor**2 + 1e-300
        stop = np.append(products[1:] <= 0, True).argmax()
        times.append(1 + 2 * products[1 : stop + 1].sum() / variance * (products[0] / variance))
    return float(np.mean(times))
