"""Check a model: warn of a poor or unstable free run, and test the one-step errors."""

import numpy as np
import pandas as pd
from scipy.signal import correlate
from scipy.special import fdtrc

from certest.common.checks import Array
from certest.identification.candidates.algebra import solve
from certest.identification.evaluation import Evaluation
from certest.identification.noise_model import Autoregression
from certest.identification.readings.screening import suspects
from certest.identification.readings.segments import EXACT

POOR_FIT = 50.0  # percent
WHITE = 0.9  # the least share of their variance that an autoregression leaves of white errors
SIGNIFICANT = 0.001
TESTED_LAGS = 20  # past the model's own
MOST_TESTED = 20_000  # samples


class PoorModelWarning(UserWarning):
    """The model's free run is poor, or unstable although the record is not.

    Poor means an error above half of the output's spread, on the fitted part or on the part that
    `holdout` kept back. A signal that never moves is reported too. The message names the likely
    cause, and the model keeps it in `warnings`.

    Examples
    --------
    >>> import warnings
    >>> import numpy as np, certest as ce
    >>> u, unrelated = np.random.default_rng(0).normal(size=(2, 500))
    >>> with warnings.catch_warnings(record=True) as caught:
    ...     warnings.simplefilter("always", ce.PoorModelWarning)
    ...     model = ce.identify(u, unrelated)
    >>> print(caught[0].message)  # doctest: +ELLIPSIS
    The free run of 'y' fits only ... The errors are white, so the sensor's noise is likely ...
    """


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
    if Autoregression.fitted(errors, np.abs(errors) < 1e100, 0).left > WHITE:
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


def one_step_errors(evaluation: Evaluation) -> Array:
    """(T, p) over all records, with NaN at the faults and where a fault spoils the prediction."""
    measured = np.vstack([record.outputs.values for record in evaluation.sound])
    reach = np.ones(evaluation.dynamics.orders.na + 1)
    spoilt = np.convolve(np.vstack(evaluation.kinds).any(axis=1), reach)[: len(measured)] > 0
    return np.where(spoilt[:, None], np.nan, measured - np.vstack(evaluation.one_step))


@np.errstate(all="ignore")
def correlations(errors: Array, signal: Array, lags: int) -> Array:
    """The correlation of `errors` with `signal`, both (T,), at delays from -`lags` to `lags`."""
    errors, signal = (
        np.nan_to_num(each - each.sum(where=known) / known.sum(), posinf=0, neginf=0)
        for each in (errors, signal)
        for known in [np.isfinite(each)]
    )
    products = correlate(np.pad(errors, lags), signal, "valid")
    return np.asarray(products / (np.linalg.norm(errors) * np.linalg.norm(signal)))


@np.errstate(all="ignore")
def residual_test(evaluation: Evaluation, outputs: list[int] | None = None) -> pd.DataFrame:
    """Return the p-value of an F-test of the one-step errors on the past of each input.

    A small one means that the input still explains something. The fit makes the test conservative.
    """
    first, orders = evaluation.records[0], evaluation.dynamics.orders
    outputs = outputs or list(range(len(first.outputs.names)))
    errors = one_step_errors(evaluation)[:, outputs]
    measured = np.vstack([record.outputs.values for record in evaluation.sound])[:, outputs]
    inputs = np.vstack([record.inputs.values for record in evaluation.sound])
    ages = np.concatenate([np.arange(len(record)) for record in evaluation.records])
    lags = np.arange(min(orders.memory + TESTED_LAGS, ages.max() // 5, 200) + 1)
    times = np.flatnonzero((ages >= lags[-1]) & np.isfinite(errors).all(axis=1))
    times = times[:: len(times) // MOST_TESTED + 1]
    values = np.full((len(outputs), inputs.shape[1]), np.nan)
    for channel, signal in enumerate(inputs.T):
        past = signal[times[:, None] - lags]
        known = np.isfinite(past).all(axis=1)
        if np.count_nonzero(known) > 2 * len(lags):
            past, left = (each - each.mean(axis=0) for each in (past[known], errors[times[known]]))
            cross, freedom = past.T @ left, len(past) - len(lags) - 1
            explained = (cross * solve(past.T @ past, cross, 1e-10)).sum(axis=0)
            ratio = explained / len(lags) / np.abs((left**2).sum(axis=0) - explained) * freedom
            is_exact = left.std(axis=0) <= EXACT * measured[times].std(axis=0)
            values[:, channel] = np.where(is_exact, 1, fdtrc(len(lags), freedom, ratio))
    return pd.DataFrame(values, [first.outputs.names[at] for at in outputs], first.inputs.names)
