"""Check the one-step errors: a good model leaves them white, and unrelated to the inputs."""

import numpy as np
import pandas as pd
from scipy.signal import correlate
from scipy.special import fdtrc

from certest.common.checks import Array
from certest.identification.candidates.algebra import solve
from certest.identification.evaluation import Evaluation
from certest.identification.readings.segments import EXACT

SIGNIFICANT = 0.001
TESTED_LAGS = 20  # past the model's own
MOST_TESTED = 20_000  # samples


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
