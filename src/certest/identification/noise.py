"""How residuals are correlated in time: an autoregression for them, and what that costs a fit."""

import math

import numpy as np
from scipy import fft
from scipy.special import chdtri

from certest.common.checks import Array

LONGEST_AUTOREGRESSION = 20
LAGS_TESTED = 50
WHITE = 0.95  # the least share of its variance that an autoregression leaves of white noise


def autocorrelation(signals: Array, lags: int) -> Array:
    """Pool the segments in `signals`, (S, T), for lags 0 to `lags`."""
    size = fft.next_fast_len(signals.shape[1] + lags, real=True)
    spectra = np.fft.rfft(signals, size)
    sums: Array = np.fft.irfft((spectra.real**2 + spectra.imag**2).sum(axis=0), size)[: lags + 1]
    return np.asarray(sums / sums[0] if 0 < sums[0] < np.inf else np.eye(1, lags + 1)[0])


def autoregression(signals: Array, samples: float) -> tuple[Array, float]:
    """Return the whitening filter [1, -c1, ...] of least BIC, and the variance's share left."""
    longest = int(min(LONGEST_AUTOREGRESSION, samples // 10, signals.shape[1] - 1))
    correlations = autocorrelation(signals, longest)
    whitener, left = np.ones(1), 1.0
    best = (0.0, whitener, left)
    for order in range(1, longest + 1):  # Levinson's recursion
        reflection = -float(whitener @ correlations[order:0:-1]) / left
        reflection = min(max(reflection, -1 + 1e-12), 1 - 1e-12)
        whitener = np.concatenate([whitener, [0]])
        whitener, left = whitener + reflection * whitener[::-1], left * (1 - reflection**2)
        if (criterion := samples * math.log(left) + order * math.log(samples)) < best[0]:
            best = (criterion, whitener, left)
    return best[1], best[2]


def is_white(signals: Array, samples: float) -> bool:
    """Whether the segments in `signals`, (S, T), pass Box and Pierce's test at the 1% level."""
    if min(samples / 4, signals.shape[1]) <= LAGS_TESTED:
        return False
    correlations = autocorrelation(signals, LAGS_TESTED)[1:]
    return bool(samples * (correlations @ correlations) < chdtri(LAGS_TESTED, 0.01))


def correlation_time(residuals: Array, run: Array, weights: Array) -> float:
    """Return how many readings are worth one independent reading, for a fit with this `run`.

    That is Bartlett's sum over all lags of the two autocorrelations' product. All are (S, p, T).
    """
    lags, times = residuals.shape[2] // 4, []
    for errors, signal, weight in zip(
        *(each.swapaxes(0, 1) for each in (residuals, run, weights)), strict=True
    ):
        signal = (signal - np.vdot(signal, weight) / max(weight.sum(), 1e-300)) * (weight > 0)
        products = autocorrelation(errors, lags) * autocorrelation(signal, lags)
        # Later lags add only noise once the products have turned negative.
        kept = np.append(products[1:] <= 0, True).argmax()
        # The weights already count a run of repeats as one reading.
        times.append(
            (1 + 2 * products[1 : kept + 1].sum()) * weight.sum() / max(np.count_nonzero(weight), 1)
        )
    return max(float(np.mean(times)), 1.0)
