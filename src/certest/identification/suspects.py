"""Find the equations of an ARX model that hold a reading which is, or may be, grossly wrong.

A bad output leaves a gross residual in its own equation, unless its neighbours are as bad. A
reading with no equation of its own can pull the fit all the way to itself and leave no residual, so
it is suspect if it is far out: that is any input, and an output at the start of a record or after
an empty cell.
"""

import numpy as np
from numpy.typing import NDArray

from certest.common.checks import Array
from certest.identification.arx import Orders
from certest.identification.records import Record
from certest.regression.estimators.fitted import Fitted
from certest.regression.models.balancing import in_robust_units

Mask = NDArray[np.bool_]

GROSS = 5  # in robust standard deviations
FAR_OUT = 8  # in median sizes


class Readings:
    """The readings of `records`, and the equations that they enter."""

    def __init__(self, records: list[Record], orders: Orders) -> None:
        self.orders = orders
        inputs = [record.inputs.values for record in records]
        self.far_inputs = [
            far | spike for far, spike in zip(_far_out(inputs), map(_spikes, inputs), strict=True)
        ]
        self.far_outputs = _far_out([record.outputs.values for record in records])

    def suspect_equations(self, fitted: Fitted) -> tuple[Mask, Mask]:
        """Mark the equations with a suspect reading, and those with an output that has none."""
        orders, gross = self.orders, np.zeros(len(fitted.design), dtype=bool)
        gross[fitted.outliers(GROSS)] = True
        suspect, unchecked, start = gross.copy(), np.zeros_like(gross), 0
        for far_input, far_output in zip(self.far_inputs, self.far_outputs, strict=True):
            part = slice(start, start + len(far_output) - orders.memory)
            no_equation = ~np.pad(fitted.used[part], (orders.memory, 0))
            bad_output = np.pad(gross[part], (orders.memory, 0))
            bad_output |= _bursts(far_output, bad_output, orders.na) | (far_output & no_equation)
            suspect[part] |= orders.touched(far_input, bad_output)
            unchecked[part] = orders.touched(np.zeros_like(far_input), no_equation)
            start = part.stop
        return suspect & fitted.used, unchecked & fitted.used


def _far_out(signals: list[Array]) -> list[Mask]:
    """Mark, in each of `signals`, (T, channels), the samples far from the median of them all."""
    joined = np.vstack(signals)
    far = np.zeros(len(joined), dtype=bool)
    for channel in joined.T:
        read = ~np.isnan(channel)
        if read.any():
            far[read] |= np.abs(in_robust_units(channel[read, None], centre=True)[:, 0]) > FAR_OUT
    return np.split(far, np.cumsum([len(signal) for signal in signals[:-1]], dtype=int))


def _spikes(signal: Array) -> Mask:
    """Mark the samples of a smooth `signal`, (T, channels), that lie far beyond both neighbours."""
    spikes = np.zeros(len(signal), dtype=bool)
    for channel in signal.T:
        with np.errstate(over="ignore"):
            steps = np.diff(channel)
        sizes = np.abs(steps)
        if (moving := sizes > 0).any():
            turns = np.sign(steps[:-1]) == -np.sign(steps[1:])
            far = sizes / FAR_OUT > np.median(sizes[moving])
            spikes[1:-1] |= turns & far[:-1] & far[1:]
    return spikes


def _bursts(far: Mask, gross: Mask, lags: int) -> Mask:
    """Mark each run of `far` outputs that enters an equation with a `gross` residual."""
    times, marked = np.flatnonzero(far), np.zeros_like(far)
    run = np.cumsum(np.diff(times, prepend=times[:1]) > lags)
    before = np.concatenate([[0], np.cumsum(gross)])
    enters = before[np.minimum(times + lags + 1, len(far))] > before[times]
    marked[times] = np.isin(run, run[enters])
    return marked
