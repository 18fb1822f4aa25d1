"""Panels for a dynamic model: its responses with 95% bands, its poles and its residuals."""

from itertools import product

import numpy as np
from matplotlib.axes import Axes

from certest.common.checks import Array
from certest.common.plots.panels import label_text
from certest.common.plots.style import PALETTE
from certest.identification.evaluation import Evaluation
from certest.identification.fitted_plant import FittedPlant
from certest.identification.readings.records import Record
from certest.identification.reports.delta_method import (
    NORMAL_POINT,
    frequency_response,
    standard_errors,
    step_response,
)
from certest.identification.reports.model_checks import correlations, one_step_errors

SETTLING = 5  # time constants of the step response
LONGEST_STEP = 5_000  # samples
FREQUENCIES = 200
LAGS = 25  # of the residuals' correlations


def draw_step_responses(panel: Axes, model: FittedPlant) -> None:
    first, slowest = model.setting.records[0], np.abs(model.poles).max(initial=0.1)
    settling = SETTLING / -np.log(slowest) if slowest < 1 else 50
    longest = min(model.longest_record, LONGEST_STEP)
    length = model.orders.memory + 5 + int(min(settling, longest))
    times, pairs = np.arange(length) * (model.sample_time or 1), _pairs(first)
    found = {at: step_response(model.dynamics, at, length) for at in {at for _, at in pairs}}
    for colour, (output, source) in zip(PALETTE, pairs, strict=False):
        response, derivatives = (each[output] for each in found[source])
        errors = standard_errors(derivatives, model.covariance)
        name = (
            f"{label_text(first.inputs.names[source])} to {label_text(first.outputs.names[output])}"
        )
        _with_band(panel, times, response.clip(-1e100, 1e100), errors, colour, name)
    _limit_to_the_lines(panel)
    if len(pairs) > 1:
        panel.legend(fontsize=6, ncols=1 + len(pairs) // 5, handlelength=1, columnspacing=0.6)
    panel.set(xlabel="time" if model.sample_time else "samples", ylabel="step response")
    panel.set_visible(bool(pairs))


@np.errstate(all="ignore")
def draw_frequency_responses(magnitude: Axes, phase: Axes, model: FittedPlant) -> None:
    """A Bode plot, from one cycle in the record to the Nyquist frequency."""
    lowest = 2 * np.pi / max(model.longest_record, 20)
    frequencies, pairs = np.geomspace(lowest, np.pi, FREQUENCIES), _pairs(model.setting.records[0])
    found = [frequency_response(model.dynamics, each) for each in frequencies]
    cycles = frequencies / (2 * np.pi * (model.sample_time or 1))
    for colour, pair in zip(PALETTE, pairs, strict=False):
        response, derivatives = (np.array([each[at][pair] for each in found]) for at in (0, 1))
        # The real and imaginary parts of log G are the log of the gain, and the phase.
        relative = derivatives / response[:, None]
        for panel, unit, values, slopes in [
            (magnitude, 20 / np.log(10), np.log(np.abs(response)), relative.real),
            (phase, 180 / np.pi, np.unwrap(np.angle(response)), relative.imag),
        ]:
            errors = standard_errors(slopes, model.covariance)
            _with_band(panel, cycles, unit * values, unit * errors, colour)
    name = "cycles per " + ("unit of time" if model.sample_time else "sample")
    for panel, quantity in (magnitude, "gain, in dB"), (phase, "phase, in degrees"):
        _limit_to_the_lines(panel)
        panel.set(xscale="log", xlabel=name, ylabel=quantity, xlim=cycles[[0, -1]])
        panel.set_visible(bool(pairs))


def draw_poles(panel: Axes, poles: np.ndarray) -> None:
    circle = np.exp(2j * np.pi * np.linspace(0, 1, 200))
    panel.plot(circle.real, circle.imag, color="0.55", linewidth=0.7)
    panel.plot(poles.real, poles.imag, "x", color=PALETTE[0])
    panel.set(aspect="equal", xlabel="poles")


def draw_correlations(own: Axes, cross: Axes, fitted: Evaluation) -> None:
    """The one-step errors with their own past and with each input, over white noise's band."""
    errors, pairs = one_step_errors(fitted).T, _pairs(fitted.records[0])
    inputs = np.vstack([record.inputs.values for record in fitted.sound]).T
    lags = np.arange(-LAGS, LAGS + 1)
    for colour, signal in zip(PALETTE, errors, strict=False):
        own.plot(lags[LAGS + 1 :], correlations(signal, signal, LAGS)[LAGS + 1 :], color=colour)
    for colour, (output, source) in zip(PALETTE, pairs, strict=False):
        cross.plot(lags, correlations(errors[output], inputs[source], LAGS), color=colour)
    band = NORMAL_POINT / np.sqrt(max(np.isfinite(errors).sum(axis=1).min(), 1))
    for panel, name in (own, "errors' autocorrelation"), (cross, "correlation with input"):
        panel.axhspan(-band, band, color="0.88", linewidth=0, zorder=0)
        panel.set(xlabel="lag, in samples", ylabel=name)
    cross.set_visible(bool(pairs))


def _pairs(record: Record) -> list[tuple[int, int]]:
    """Each output with each input, as far as there are colours."""
    pairs = product(range(len(record.outputs.names)), range(len(record.inputs.names)))
    return list(pairs)[: len(PALETTE)]


def _with_band(panel: Axes, x: Array, y: Array, errors: Array, colour: str, name: str = "") -> None:
    half = NORMAL_POINT * np.fmin(errors, 1e100)
    panel.plot(x, y, color=colour, label=name)
    panel.fill_between(x, y - half, y + half, color=colour, alpha=0.2, linewidth=0)


def _limit_to_the_lines(panel: Axes) -> None:
    """A band that is far wider than the curves must not flatten them."""
    values = np.concatenate([[], *(np.asarray(line.get_ydata()) for line in panel.lines)])
    if len(values := values[np.isfinite(values)]) and (span := np.ptp(values)):
        low, high = panel.get_ylim()
        panel.set_ylim(max(low, values.min() - span / 2), min(high, values.max() + span / 2))
