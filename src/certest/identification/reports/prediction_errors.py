"""How far a new reading lies from a model's free run or forecast."""

import numpy as np

from certest.common.checks import Array
from certest.identification.arx import Dynamics, run_recursion
from certest.identification.fitted_plant import FittedPlant
from certest.identification.reports.model_checks import one_step_errors


@np.errstate(all="ignore")
def error_covariance(model: FittedPlant, held_out_fits: Array) -> Array:
    """Return (p, p): that of the one-step errors of a series, or else of the free run's errors.

    The latter is diagonal. A fit flatters its own record, so each variance is at least what the
    percent `held_out_fits`, (p,), imply.
    """
    fitted = model.fitted
    if not model.orders.nb:
        errors = one_step_errors(fitted)
        errors = errors[np.isfinite(errors).all(axis=1)]
        return np.asarray(errors.T @ errors / max(len(errors) - len(model.coefficients), 1))
    errors = np.ma.masked_invalid(fitted.sound_outputs - fitted.joined(fitted.free_run))
    spreads = np.ma.masked_invalid((model.held_out or fitted).sound_outputs).var(axis=0)
    held_out = (1 - held_out_fits / 100) ** 2 * spreads.filled(np.nan)
    return np.diag(np.fmax((errors**2).mean(axis=0).filled(np.inf), held_out))


@np.errstate(all="ignore")
def forecast_deviations(model: Dynamics, covariance: Array, length: int) -> Array:
    """Return the standard deviations, (length, p), of the errors from 1 to `length` steps ahead.

    For a series, the variance sums the responses to the one-step errors so far (Box and Jenkins).
    """
    outputs = len(covariance)
    if model.orders.nb:
        return np.broadcast_to(np.sqrt(np.diag(covariance)), (length, outputs))
    pulses = np.eye(outputs)[..., None] * np.eye(1, length)
    responses = run_recursion(model.a, pulses)
    terms = np.einsum("iot,ij,jot->to", responses, covariance, responses)
    return np.asarray(np.sqrt(terms.cumsum(axis=0)))
