"""Asymptotic errors of the coefficients, and of what engineers read from them."""

import numpy as np
from scipy.special import ndtri

from certest.common.checks import Array
from certest.identification.arx import Dynamics, companion, joined_dynamics
from certest.identification.candidates.algebra import responses
from certest.identification.runs import Part

NORMAL_POINT = float(ndtri(0.975))  # intervals and bands are at 95%


@np.errstate(all="ignore")
def parameter_covariance(parts: list[Part]) -> Array:
    """The covariance of the whole model's raveled parameters; the parts count as independent."""
    whole, places = joined_dynamics([(part.outputs, part.dynamics) for part in parts])
    covariance = np.zeros((whole.parameters.size,) * 2)
    for part, own in zip(parts, places, strict=True):
        fit = part.candidate
        assert fit is not None
        matrix, scales = fit.segments.conversion(fit.orders)
        matrix[:, -1] *= fit.segments.intercept
        conversion = np.kron(matrix, np.diag(scales))
        covariance[np.ix_(own, own)] = conversion @ fit.covariance() @ conversion.T
    return covariance


@np.errstate(all="ignore")
def frequency_response(model: Dynamics, frequency: float) -> tuple[np.ndarray, np.ndarray]:
    """Return G, (p, q), and its derivatives by the raveled parameters; in radians a sample."""
    _, p, q = model.taps.shape
    delays = np.exp(-1j * frequency * np.arange(len(model.taps)))
    inverse = _inverse(np.eye(p) - np.tensordot(delays[1 : len(model.a) + 1], model.a, 1))
    response = inverse @ np.tensordot(delays, model.taps, 1)
    # A coefficient multiplies a signal whose phasor, for each input's unit phasor, is this.
    phasors = np.vstack([response, np.eye(q)])
    terms = [
        phasors[at] * delays[lag] for at, lags in enumerate(model.orders.lags(p)) for lag in lags
    ]
    derivatives = np.einsum("oi,jk->okji", inverse, np.vstack([*terms, np.zeros(q)]))
    return response, derivatives.reshape(p, q, model.parameters.size)


def static_gains(model: Dynamics) -> tuple[Array, Array]:
    """Return the gains, (p, q), and their derivatives, (p, q, raveled parameters)."""
    gains, derivatives = frequency_response(model, 0)
    return gains.real, derivatives.real


@np.errstate(all="ignore")
def gain_intervals(model: Dynamics, covariance: Array) -> tuple[Array, Array]:
    """Return the ends, each (p, q), of Fieller's intervals for the static gains.

    A gain is a ratio, whose denominator is A(1) for one output. If the record cannot tell that
    from 0, the plant may as well be an integrator, and the interval is the whole line.
    """
    (gains, slopes), p = static_gains(model), len(model.offset)
    inverse = _inverse(np.eye(p) - model.a.sum(axis=0))
    # The derivatives of the logarithm of each output's denominator, 1 / inverse[o, o].
    by_a = -np.einsum("oi,so->osi", inverse, inverse) / np.diag(inverse)[:, None, None]
    relative = np.zeros((p, 1, model.parameters.size))
    relative[:, 0, : p * len(model.a) * p] = by_a.repeat(len(model.a), axis=1).reshape(p, -1)
    # A gain that is d below the estimate is kept if d^2 <= z^2 var(slopes + d relative).
    square, half, constant = (
        NORMAL_POINT**2 * np.vecdot(first @ covariance, second)
        for first, second in [(relative, relative), (slopes, relative), (slopes, slopes)]
    )
    root = np.sqrt(half**2 + (1 - square) * np.abs(constant))
    lower, upper = (gains - (half + sign * root) / (1 - square) for sign in (1, -1))
    bounded = (square < 1) & np.isfinite(root)
    return np.where(bounded, lower, -np.inf), np.where(bounded, upper, np.inf)


@np.errstate(all="ignore")
def step_response(model: Dynamics, source: int, length: int) -> tuple[Array, Array]:
    """Return the response to a unit step of one input, (p, length), and its derivatives."""
    (_, p, q), memory = model.taps.shape, model.orders.memory
    response = model.impulse_responses(length)[source].cumsum(axis=1)
    signals = np.vstack([response, np.outer(np.eye(q + 1)[source], np.ones(length))])
    padded = np.pad(signals, [(0, 0), (memory, 0)])[None]
    (derivatives,) = responses(model.a, padded, [*model.orders.lags(p), range(1)], length)
    return response, derivatives.T.reshape(p, length, -1)


def _inverse(matrix: np.ndarray) -> np.ndarray:
    try:
        return np.linalg.inv(matrix)
    except np.linalg.LinAlgError:  # a pole at this very frequency
        return np.full(matrix.shape, np.inf)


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
