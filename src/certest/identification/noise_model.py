"""Describe errors: their robust size, their weights in Huber's loss, and their correlation."""

from dataclasses import dataclass

import numpy as np
from scipy import fft
from scipy.ndimage import convolve1d
from scipy.signal import lfilter, lfiltic

from certest.common.checks import Array
from certest.identification.readings.records import Mask
from certest.regression.models.matrices import MEDIAN_SIZE

# In standard deviations. The loss is 99.8% efficient under Gaussian noise, and averages misfit.
HUBER_CORNER = 2.5
LONGEST_AUTOREGRESSION = 20
ENOUGH_FOR_A_MEDIAN = 4_000


def median(values: Array) -> float:
    """The upper median of an even sample of the `values` that are not NaN; 0 if there are none."""
    known = values[~np.isnan(values)]
    known = known[:: len(known) // ENOUGH_FOR_A_MEDIAN | 1]
    return float(np.partition(known, len(known) // 2)[len(known) // 2]) if len(known) else 0.0


def deviation(errors: Array, floor: float) -> float:
    """The standard deviation that the median size of `errors` implies, or `floor` if greater."""
    return max(median(np.abs(errors)) / MEDIAN_SIZE, floor)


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


@dataclass(frozen=True, eq=False)
class Autoregression:
    """A model of one output's errors, as a sequence of the readings that are known.

    `taps`, [1, -c1, ...], whiten the errors. `head`, (order, order), does the same for the first
    of each segment, which have fewer before them. `left` is the share of the variance that remains.
    """

    taps: Array
    head: Array
    left: float

    @classmethod
    def fitted(cls, errors: Array, known: Mask, floor: float) -> "Autoregression":
        """Solve Yule and Walker's equations for `errors`, (S, T), at the order of least BIC.

        Gross errors are clipped. Those within the `floor` are rounding, which counts as white.
        """
        samples = len(series := errors[known])
        if (longest := min(LONGEST_AUTOREGRESSION, samples // 10)) < 1:
            return WHITE_NOISE
        corner = HUBER_CORNER * deviation(series, floor)
        series = series.clip(-corner, corner)
        # The series is mirrored at its ends, since a jump to 0 there would hide a drift.
        before, after = series[longest - 1 :: -1], series[: -longest - 1 : -1]
        products = np.correlate(np.concatenate([before, series, after]), series)
        products = (products[longest:] + products[longest::-1]) / 2
        if not 0 < products[0] < np.inf:
            return WHITE_NOISE
        products[0] += samples * floor**2 + 1e-12 * products[0]
        orders = np.arange(len(products))
        # Row k of this factor's inverse gives the scaled error of the prediction of order k.
        factor = np.linalg.cholesky(products[np.abs(orders[:, None] - orders)] / products[0])
        sizes = np.diag(factor)
        order = (2 * samples * np.log(sizes) + orders * np.log(samples)).argmin()
        if not order:
            return WHITE_NOISE
        rows = sizes[order] * np.linalg.inv(factor[: order + 1, : order + 1])
        return cls(rows[-1, ::-1], rows[:-1, :-1], float(sizes[order] ** 2))

    @property
    def order(self) -> int:
        return len(self.head)

    def forecast(self, past: Array, steps: int) -> Array:
        """Continue the `past` errors, of which NaN are left out, for so many `steps`."""
        if not (self.order and steps):
            return np.zeros(steps)
        state = lfiltic([1], self.taps, past[np.isfinite(past)][: -self.order - 1 : -1])
        return np.asarray(lfilter([1], self.taps, np.zeros(steps), zi=state)[0])

    def whitened(self, signals: Array, known: Mask) -> Array:
        """Filter `signals`, (..., S, T), over the samples that are `known`, (S, T)."""
        if not self.order or not signals.size:
            return signals
        packed = _packed(signals, known)
        filtered = convolve1d(packed, self.taps, mode="constant", origin=-(len(self.taps) // 2))
        first = min(self.order, known.shape[1])
        filtered[..., :first] = packed[..., :first] @ self.head[:first, :first].T
        if known.all():
            return np.asarray(filtered)
        packed[..., known] = filtered[..., np.sort(known)[:, ::-1]]
        return packed * known

    def covariance_of_sums(self, weights: Array, known: Mask) -> Array:
        """(k, k): that of the sums of errors of variance 1, with these `weights`, (k, S, T)."""
        backwards = _packed(weights, known)[..., ::-1]
        by_innovation = lfilter([np.sqrt(self.left)], self.taps, backwards).reshape(
            len(weights), -1
        )
        return np.asarray(by_innovation @ by_innovation.T)


Noise = tuple[Autoregression, ...]  # for each output
WHITE_NOISE = Autoregression(np.ones(1), np.zeros((0, 0)), 1.0)


def fit_noise(errors: Array, known: Mask, floors: Array) -> Noise:
    """Fit an autoregression to the `known` `errors` of each output; both are (S, p, T)."""
    return tuple(map(Autoregression.fitted, errors.swapaxes(0, 1), known.swapaxes(0, 1), floors))


def _packed(signals: Array, known: Mask) -> Array:
    """Move the `known` samples of each segment to its start, and put zeros after them."""
    if known.all():
        return signals
    packed = np.zeros(signals.shape)
    packed[..., np.sort(known)[:, ::-1]] = signals[..., known]
    return packed


def correlation_time(errors: Array, known: Array, floor: float) -> float:
    """Return how many `errors`, (S, p, T), are worth one independent error.

    That is 1 plus twice the autocorrelations, up to the first that is negative. Errors within the
    `floor` are the sensor's rounding, whose correlation says nothing of a disturbance.
    """
    is_read = known.max(axis=1) > 0
    lags = errors.shape[2] // 4
    size = fft.next_fast_len(errors.shape[2] + lags, real=True)
    spectra = np.fft.rfft(_packed((errors * known).swapaxes(0, 1), is_read), size)
    products = np.fft.irfft((spectra.real**2 + spectra.imag**2).sum(axis=(0, 1)), size)[: lags + 1]
    variance = products[0] + known.sum() * floor**2 + 1e-300
    stop = np.append(products[1:] <= 0, True).argmax()
    return float(1 + 2 * products[1 : stop + 1].sum() / variance * (products[0] / variance))
