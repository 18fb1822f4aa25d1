"""Say when a model's free run is poor or unstable, and the likely cause."""

import numpy as np

from certest.common.checks import Array
from certest.identification.evaluation import Evaluation
from certest.identification.noise import autoregression
from certest.identification.readings.screening import suspects
from certest.identification.reports.residuals import SIGNIFICANT, residual_test

POOR_FIT = 50.0  # percent
WHITE = 0.9  # the least share of their variance that an autoregression leaves of white errors


class PoorModelWarning(UserWarning):
    """The model's free run is poor, or unstable although the record is not."""


def diagnose(fitted: Evaluation, held_out: Evaluation | None, untried: bool) -> list[str]:
    """Say what is wrong, if anything. `untried` means that no output-error fit was made."""
    model, first = fitted.dynamics, fitted.records[0]
    spreads = np.sqrt(_mean_squares(fitted.sound_outputs, centred=True))
    with np.errstate(all="ignore"):
        fits, later = (
            100 * (1 - np.sqrt(_mean_squares(_errors(each))) / spreads)
            for each in (fitted, held_out or fitted)
        )
    if model.growth(max(map(len, fitted.records))) > np.log(2) and not (fits > 90).all():
        return [
            f"The model is unstable, with a pole of size {abs(model.poles[0]):.5g}, and its free "
            "run leaves the record. That is right if feedback held an unstable plant; otherwise "
            "the record drifts, or the orders are too high."
        ]
    if not model.orders.nb:
        return []
    found = []
    for at, name in enumerate(first.outputs.names):
        if spreads[at] == 0:
            found.append(
                f"The output {name!r} never moves, so the record says nothing of its dynamics."
            )
        elif min(fits[at], later[at]) < POOR_FIT:
            finding = f"fits only {fits[at]:.3g}%"
            if fits[at] >= POOR_FIT:
                finding = (
                    f"fits {fits[at]:.3g}%, but on the held-out part its error is "
                    f"{100 - later[at]:.0f}% of the output's spread"
                )
            found.append(f"The free run of {name!r} {finding}. {_cause(fitted, at, untried)}")
    inputs = np.vstack([record.inputs.values for record in fitted.sound])
    constant = np.fmax.reduce(inputs) == np.fmin.reduce(inputs)
    if model.offset.any() or not inputs.all():
        found += [
            f"The input {name!r} never moves, so its effect is unknown."
            for name, still in zip(first.inputs.names, constant, strict=True)
            if still
        ]
    return found


def _has_spikes(inputs: Array) -> bool:
    return any(suspects(signal).any() for signal in inputs.T)


def _errors(evaluation: Evaluation) -> Array:
    return np.asarray(evaluation.sound_outputs - evaluation.joined(evaluation.free_run))


@np.errstate(all="ignore")
def _mean_squares(values: Array, centred: bool = False) -> Array:
    known = ~np.isnan(values)
    if centred:
        values = values - np.fmin.reduce(values)  # so that a constant leaves exactly 0
        values = values - values.sum(axis=0, where=known) / known.sum(axis=0)
    return np.asarray((values**2).sum(axis=0, where=known) / known.sum(axis=0))


def _cause(fitted: Evaluation, at: int, untried: bool) -> str:
    if not fitted.check_inputs and any(_has_spikes(each.inputs.values) for each in fitted.sound):
        return (
            "An input has spikes; if they may be faults, pass check_inputs=True, or --check-inputs."
        )
    errors = _errors(fitted)[:, at]
    errors = errors[np.abs(errors) < 1e100]
    if len(errors) and autoregression(errors[None], len(errors))[1] > WHITE:
        return "The errors are white, so the sensor's noise is likely as large as the response."
    if untried:
        return (
            'Noisy or coarse readings bias an equation-error fit; if the method "output-error" '
            "does no better, a disturbance moves the output."
        )
    if (residual_test(fitted, [at]) < SIGNIFICANT).any(axis=None):
        return (
            "Its errors follow past inputs, so the orders or delays are likely wrong, the plant "
            "is not linear, or a drift or feedback has biased the fit."
        )
    return "Likely a drift, or a disturbance that is not among the inputs, moves the output."
