"""Filter both signals so that a fit's errors turn white, as Box and Jenkins do."""

from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.signal import lfilter

from certest.common.checks import Array
from certest.identification.noise import LONGEST_AUTOREGRESSION
from certest.identification.output_error.descent import OutputErrorFit, damped
from certest.identification.readings.records import Mask
from certest.identification.readings.screening import SAMPLED, interpolated, middle
from certest.identification.readings.segments import Segments

# The 5% point of the test's squared t-ratio, and about what each fitted regressor adds to it.
UNIT_ROOT = 8.2, 2.8


def bridged(errors: Array, weights: Array) -> Array:
    """Join the `errors`, (S, p, T), by straight lines across the readings without weight."""
    rows = (each.reshape(-1, errors.shape[2]) for each in (errors, weights == 0))
    return np.reshape([interpolated(*row) for row in zip(*rows, strict=True)], errors.shape)


def whitener_of(fit: OutputErrorFit, absorbing: float) -> Array:
    """Return the filter [1, -c1, ...] that whitens one output's errors.

    It has a root at 1 unless Engle and Granger's test rejects that the errors wander.
    The test allows for `absorbing` fitted parameters, which can hide a random walk.
    """
    simulator = fit.simulator
    shrunk = np.sqrt(fit.trust) * (simulator.segments.outputs - fit.run)
    errors = bridged(shrunk, simulator.weights)[:, 0, simulator.first :]
    known = simulator.weights[:, 0, simulator.first :] > 0
    # An output that is read at every k-th sample is whitened by its own earlier readings.
    spacing = int(middle(np.diff(np.flatnonzero(known)).astype(float)))
    whitener, pull = _least_squares_whitener(errors, known, spacing)
    if not pull > UNIT_ROOT[0] + UNIT_ROOT[1] * absorbing:
        slow = spacing / simulator.samples - 1
        steps = errors[:, spacing:] + slow * errors[:, :-spacing]
        rest = _least_squares_whitener(steps, known[:, spacing:], spacing)[0]
        whitener = np.convolve([1, slow], rest)
    return np.asarray(np.kron(whitener, np.eye(spacing)[0])[: spacing * (len(whitener) - 1) + 1])


def _least_squares_whitener(errors: Array, known: Mask, spacing: int) -> tuple[Array, float]:
    """Return the autoregression of least AIC, and the squared t-ratio of its pull towards 0.

    Unlike the autocorrelations, least squares is not misled by the ends of a random walk.
    """
    longest = min(LONGEST_AUTOREGRESSION, int(known.sum()) // len(known) // 10)
    rows = sliding_window_view(errors, spacing * longest + 1, axis=1)[..., ::-spacing]
    segment, time = known[:, spacing * longest :].nonzero()
    rows = rows[segment[:: len(time) // SAMPLED | 1], time[:: len(time) // SAMPLED | 1]]
    gram = damped(rows.T @ rows, 1e-12)
    # Each is a whitener, divided by the sum of the squares that it leaves.
    found = [np.linalg.inv(gram[:size, :size])[0] for size in range(1, longest + 2)]
    best = min(found, key=lambda each: 2 * len(each) - len(rows) * np.log(each[0]))
    variance = np.linalg.inv(gram[1 : len(best), 1 : len(best)]).sum() + 1e-300
    return best / best[0], float(len(rows) * max(best.sum(), 0) ** 2 / best[0]) / float(variance)


def whitened(fit: OutputErrorFit, whitener: Array) -> Segments:
    """Filter the fit's signals. A fault is bridged first, so that it spoils no other reading."""
    segments = fit.simulator.segments
    mended = fit.run + bridged(segments.outputs - fit.run, fit.simulator.weights)
    inputs, outputs = (
        lfilter(whitener, 1, each - each[..., :1]) + whitener.sum() * each[..., :1]
        for each in (segments.inputs, np.where(segments.weights > 0, segments.outputs, mended))
    )
    weights = segments.weights.copy()
    weights[..., : len(whitener) - 1] = 0
    # The floor is half of the sensor's step, and rounding has a variance of a third of its square.
    floors = segments.floors * np.sqrt(whitener @ whitener / 3)
    centres = segments.centres * whitener.sum()
    return replace(
        segments, inputs=inputs, outputs=outputs, weights=weights, centres=centres, floors=floors
    )
