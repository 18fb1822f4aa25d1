"""Asymptotic standard errors, of the coefficients and of what engineers read from them."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.special import fdtrc

from certest.common.checks import Array
from certest.identification.arx import Dynamics, companion
from certest.identification.output_error.descent import OutputErrorFit, damped
from certest.identification.output_error.estimates import Estimate
from certest.identification.readings.screening import SAMPLED
from certest.identification.reports.evaluation import Evaluation

TESTED_LAGS = 20  # past the model's own
EXACT = 1e-7  # of an output's spread


def estimate_covariance(estimate: Estimate) -> Array:
    """Return the covariance of the raveled parameters, from the fit that determined them."""
    fit, segments = estimate.fit, estimate.fit.simulator.segments
    if estimate.whitened is None:
        return output_error_covariance(fit)
    # The offset was fitted afterwards, and is as uncertain as the residuals' mean.
    covariance = output_error_covariance(estimate.whitened)
    ((whitener, left),), readings = fit.noise, segments.total_weight
    of_mean = (fit.influences**2).sum() * left / (readings * whitener.sum()) ** 2
    covariance[-1], covariance[:, -1] = 0, 0
    covariance[-1, -1] = segments.intercept * of_mean * (1 - fit.a.sum()) ** 2
    return np.asarray(_uncentring(fit) @ covariance @ _uncentring(fit).T)


def _uncentring(fit: OutputErrorFit) -> Array:
    """The derivatives of the user's parameters by those for centred signals."""
    matrix = np.eye(len(fit.parameters))
    matrix[-1, :-1] = -fit.simulator.segments.column_centres(fit.orders)
    return matrix


@np.errstate(all="ignore")
def output_error_covariance(fit: OutputErrorFit) -> Array:
    """Return the sandwich covariance of the raveled parameters, in the user's units.

    The residuals are taken to be stationary, with the correlation of their autoregression.
    """
    simulator, p = fit.simulator, len(fit.scales)
    rows = np.concatenate(
        [part for _, part in simulator.jacobian(fit.parameters, fit.run, "all")], axis=-1
    )
    weights, readings = (
        simulator.weights / fit.scales[:, None] ** 2,
        simulator.weights.sum(axis=(0, 2)),
    )
    curvatures = (fit.trust * (2 * fit.trust - 1)).sum(axis=(0, 2)) / readings
    flat = rows.reshape(*rows.shape[:2], -1)
    gram = (flat * (weights * curvatures[:, None]).reshape(len(rows), 1, -1)) @ flat.mT
    # What each segment's initial state can absorb says nothing of the coefficients.
    shared = len(flat[0]) - fit.state[0].size
    absorbed = np.linalg.solve(
        damped(gram[:, shared:, shared:], 1e-13), gram[:, shared:, :shared]
    ).mT
    hessian = (gram[:, :shared, :shared] - absorbed @ gram[:, shared:, :shared]).sum(axis=0)
    scores = (flat[:, :shared] - absorbed @ flat[:, shared:]).reshape(
        len(rows), shared, p, -1
    ) * weights[:, None]
    spread = np.zeros_like(hessian)
    for at, (whitener, left) in enumerate(fit.noise):
        filtered = lfilter([1], whitener, scores[:, :, at, ::-1])
        freedom = max(readings[at] - (shared + fit.state.size) / p, 1)
        spread += (
            left
            * (fit.influences[:, at] ** 2).sum()
            / freedom
            * (filtered @ filtered.mT).sum(axis=0)
        )
    # From differences to lags, and from centred signals to the user's.
    terms = shared // p
    gain = np.kron(
        _uncentring(fit)[:, :terms] @ simulator.basis("all")[:terms, :terms].T, np.eye(p)
    )
    gain = np.linalg.solve(damped(hessian, 1e-15), gain.T).T
    covariance: Array = gain @ spread @ gain.T
    return covariance


@np.errstate(all="ignore")
def static_gains(model: Dynamics) -> tuple[Array, Array]:
    """Return the gains, (p, q), and their derivatives, (p, q, raveled parameters)."""
    _, p, q = model.taps.shape
    try:
        inverse = np.linalg.inv(np.eye(p) - model.a.sum(axis=0))
    except np.linalg.LinAlgError:  # a pole at 1
        inverse = np.full((p, p), np.inf)
    gains = inverse @ model.taps.sum(axis=0)
    # A coefficient multiplies a signal whose steady value, for a unit step of each input, is this.
    steady = np.repeat(
        np.vstack([gains, np.eye(q)]), [len(lags) for lags in model.orders.lags(p)], axis=0
    )
    derivatives = np.einsum("oi,jk->okji", inverse, np.vstack([steady, np.zeros(q)]))
    return gains, derivatives.reshape(p, q, model.parameters.size)


@np.errstate(all="ignore")
def time_constants(model: Dynamics) -> tuple[np.ndarray, Array, Array]:
    """Return the poles, one of each pair, with -1 / log |pole| in samples and its derivatives."""
    p, na = len(model.offset), model.orders.na
    poles, right = np.linalg.eig(companion(model.a, na))
    left = np.linalg.pinv(right, rcond=0) if na else right
    kept = [
        at
        for at in np.argsort(-np.abs(poles), kind="stable")
        if poles[at].imag >= 0 and abs(poles[at]) > 1e-9
    ]
    poles, constants = poles[kept], -1 / np.log(np.abs(poles[kept]))
    # a[i][o, s] stands in row i p + o and column s of the companion matrix.
    moved = np.einsum("kio,sk->ksio", left[kept].reshape(len(kept), na, p), right[:p, kept])
    derivatives = np.zeros((len(kept), model.parameters.size))
    derivatives[:, : p * na * p] = (
        moved.reshape(len(kept), p * na * p) / poles[:, None]
    ).real * constants[:, None] ** 2
    return poles, constants, derivatives


@np.errstate(all="ignore")
def standard_errors(derivatives: Array, covariance: Array) -> Array:
    """The delta method, for `derivatives` of shape (..., parameters)."""
    errors: Array = np.sqrt(np.maximum(np.vecdot(derivatives @ covariance, derivatives), 0))
    return errors


def residual_test(evaluation: Evaluation) -> pd.DataFrame:
    """Return the p-value of an F-test of the one-step errors on the past of each input.

    A small one means that the input still explains something. The fit makes the test conservative.
    """
    first, orders = evaluation.records[0], evaluation.model.orders
    measured = np.vstack(evaluation.sound_outputs)
    errors = measured - np.vstack(evaluation.one_step)
    inputs = np.vstack([record.inputs.values for record in evaluation.records])
    ages = np.concatenate([np.arange(len(record)) for record in evaluation.records])
    # An equation-error model's predictions from bad readings are bad too.
    spoilt = np.convolve(np.isnan(measured).any(axis=1), np.ones(orders.na + 1))[: len(ages)] > 0
    lags = np.arange(min(orders.memory + TESTED_LAGS, ages.max() // 5, 200) + 1)
    times = np.flatnonzero((ages >= lags[-1]) & ~spoilt & np.isfinite(errors).all(axis=1))
    times = times[:: len(times) // SAMPLED + 1]
    values = np.full((measured.shape[1], inputs.shape[1]), np.nan)
    for channel, signal in enumerate(inputs.T):
        past = signal[times[:, None] - lags]
        known = (np.abs(past) < 1e100).all(axis=1)
        if np.count_nonzero(known) > 2 * len(lags):
            past, left = (each - each.mean(axis=0) for each in (past[known], errors[times[known]]))
            fitted, _, rank, _ = np.linalg.lstsq(past, left)
            explained, total = ((past @ fitted) ** 2).sum(axis=0), (left**2).sum(axis=0)
            freedom = len(past) - rank - 1
            with np.errstate(all="ignore"):
                found = fdtrc(rank, freedom, explained / rank / np.abs(total - explained) * freedom)
            values[:, channel] = np.where(
                left.std(axis=0) <= EXACT * measured[times].std(axis=0), 1, found
            )
    return pd.DataFrame(values, first.outputs.names, first.inputs.names)
