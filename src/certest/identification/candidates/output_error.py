"""Output-error candidates: models whose free run follows the outputs.

The run x solves A(q) x = B(q) u + offset from an initial state that is fitted too. For a given A it
is linear in all the rest, so only A is searched (Golub and Pereyra's variable projection), by
Levenberg-Marquardt steps. Each derivative of x is a signal that went through 1 / A(q).
"""

from dataclasses import dataclass

import numpy as np
from scipy.signal import lfilter

from certest.common.checks import Array
from certest.identification.arx import Orders, feedback, stabilised
from certest.identification.candidates.algebra import ROUNDING, responses, solve, with_held_past
from certest.identification.candidates.candidate import Candidate
from certest.identification.noise_model import autoregression, robust_weights
from certest.identification.readings.segments import Segments

MOST_STEPS = 30
DAMPINGS = (ROUNDING, 1e-9, 1e-6, 1e-4, 1e-2, 1.0)
NO_WHITENER = np.ones(1)


@dataclass(frozen=True, eq=False)
class _Point:
    """The best run for one `a`. Columns are (S, k, m T), with the initial states projected out."""

    a: Array
    linear: Array  # the taps and the offset, raveled
    columns: Array  # the derivatives by those
    states: Array  # the derivatives by the initial state
    residuals: Array  # (S, 1, m T): the outputs minus the run
    errors: Array  # the residuals, whitened


class FreeRuns:
    """The free runs of models with these `orders`, and their derivatives."""

    def __init__(self, segments: Segments, orders: Orders, whitener: Array = NO_WHITENER) -> None:
        self.segments, self.orders, self.whitener = segments, orders, whitener
        count, self.outputs, self.length = segments.outputs.shape
        first = orders.memory - orders.na  # earlier outputs depend on unrecorded inputs
        usable = segments.complete(len(whitener) - 1) if len(whitener) > 1 else 1
        self.known = segments.known * usable * (np.arange(self.length) >= first + len(whitener) - 1)
        constant_and_impulse = np.zeros((count, 2, orders.memory + self.length))
        constant_and_impulse[:, 0] = segments.intercept
        constant_and_impulse[:, 1, orders.memory + first :][:, :1] = 1
        inputs = with_held_past(segments.inputs, orders.memory)
        self.sources = np.concatenate([inputs, constant_and_impulse], axis=1)

    def at(self, a: Array, weights: Array) -> _Point:
        """Fit the taps, the offset and the states by weighted least squares."""
        lags = [*self.orders.input_lags, range(1), range(self.orders.na)]
        found = responses(a, self.sources, lags, self.length)
        linear = (sum(self.orders.nb) + 1) * self.outputs
        states, measured = found[:, linear:], self.flat(self.segments.outputs)
        columns = np.concatenate([found[:, :linear], measured], axis=1)
        columns = self._without(states, columns, weights)
        if not self.segments.intercept:
            columns[:, linear - self.outputs : linear] = 0
        gram = _gram(self.whitened(columns), weights)
        solved = solve(gram[:-1, :-1], gram[:-1, -1])
        residuals = (np.append(-solved, 1) @ columns)[:, None]
        return _Point(a, solved, columns[:, :-1], states, residuals, self.whitened(residuals))

    def jacobian(self, point: _Point, weights: Array) -> Array:
        """(S, parameters, m T): the run's derivatives by `Candidate.parameters`, raveled."""
        run = self.segments.outputs - self.shaped(point.residuals)
        lags = [range(1, self.orders.na + 1)] * self.outputs
        by_a = responses(point.a, with_held_past(run, self.orders.na), lags, self.length)
        return np.concatenate([self._without(point.states, by_a, weights), point.columns], axis=1)

    def weights(self, point: _Point) -> Array:
        return self.flat(
            robust_weights(self.shaped(point.errors), self.known, self.segments.floors)
        )

    def whitened(self, columns: Array) -> Array:
        if len(self.whitener) == 1 or not columns.size:
            return columns
        shaped = columns.reshape(*columns.shape[:2], self.outputs, self.length)
        return np.reshape(lfilter(self.whitener, 1, shaped), columns.shape)

    def flat(self, signals: Array) -> Array:
        return signals.reshape(len(signals), 1, -1)

    def shaped(self, flat: Array) -> Array:
        return flat.reshape(len(flat), self.outputs, self.length)

    def _without(self, states: Array, columns: Array, weights: Array) -> Array:
        white = self.whitened(states)
        weighted = white * weights
        shares = solve(weighted @ white.mT, weighted @ self.whitened(columns).mT)
        columns -= shares.mT @ states
        return columns


def _gram(columns: Array, weights: Array) -> Array:
    return np.asarray(((columns * weights) @ columns.mT).sum(axis=0))


def fit_free_run(
    segments: Segments,
    orders: Orders,
    a: Array,
    whitener: Array = NO_WHITENER,
    tolerance: float = 1.0,
    validate: bool = True,
) -> Candidate:
    """Minimise Huber's loss of the free run's errors, from the feedback `a`, (na, m, m).

    The model stays stable. The errors go through the `whitener` first, as in Box and Jenkins's
    models. The descent ends when a step gains less than `tolerance` in twice the log-likelihood.
    """
    runs = FreeRuns(segments, orders, whitener)
    point = runs.at(stabilised(a), runs.flat(runs.known))
    level = 0
    for _ in range(MOST_STEPS):
        weights = runs.weights(point)
        jacobian = runs.jacobian(point, weights)
        gram = _gram(np.concatenate([runs.whitened(jacobian), point.errors], axis=1), weights)
        loss = gram[-1, -1]
        least = tolerance * loss / max(segments.readings, 1)
        if gram[:-1, -1] @ solve(gram[:-1, :-1], gram[:-1, -1]) < least:
            break
        for damping in DAMPINGS[level:]:
            step = solve(gram[:-1, :-1], gram[:-1, -1], damping)
            moved = point.a + feedback(step.reshape(-1, runs.outputs).T, orders.na)
            trial = runs.at(stabilised(moved), weights)
            if (gain := loss - np.vdot(weights * trial.errors, trial.errors)) > 0:
                break
        if not gain > least / 2:
            break
        point, level = trial, max(DAMPINGS.index(damping) - 1, 0)
    else:
        weights = runs.weights(point)
        jacobian = runs.jacobian(point, weights)
    by_a = point.a.transpose(2, 0, 1).reshape(-1, runs.outputs)
    parameters = np.vstack([by_a, point.linear.reshape(-1, runs.outputs)])
    run = segments.outputs - runs.shaped(point.residuals)
    if len(whitener) > 1 and segments.intercept:  # whitening all but hides the level
        known = segments.known * (np.arange(runs.length) >= orders.memory)
        shift = ((segments.outputs - run) * known).sum(axis=(0, 2)) / (known.sum(axis=(0, 2)) + 1)
        run += shift[:, None]
        parameters[-1] += shift - point.a.sum(axis=0) @ shift
    held_out: Array = run
    if validate and segments.can_hold_out:
        held_out = _held_out(runs, run, jacobian, point.errors, weights)
    fitted = parameters, runs.shaped(point.errors), runs.shaped(weights), held_out
    return Candidate(segments, orders, "output-error", *fitted, whitener=whitener)


def covariance(fit: Candidate) -> Array:
    """The sandwich covariance of the raveled parameters, for errors that an autoregression fits."""
    runs = FreeRuns(fit.segments, fit.orders, fit.whitener)
    weights = runs.flat(fit.weights)
    jacobian = runs.whitened(runs.jacobian(runs.at(fit.a, weights), weights))
    scores = (jacobian * weights).reshape(len(jacobian), -1, *fit.errors.shape[1:])
    spread = np.zeros((fit.parameters.size,) * 2)
    for at, errors in enumerate((fit.errors * fit.trust).swapaxes(0, 1)):
        readings = runs.known[:, at].sum()
        whitener, left = autoregression(errors, readings)
        freedom = max(readings - fit.size - len(errors) * fit.orders.na, 1)
        filtered = lfilter([1], whitener, scores[:, :, at, ::-1])
        spread += left * (errors**2).sum() / freedom * (filtered @ filtered.mT).sum(axis=0)
    hessian = _gram(jacobian, weights)
    return solve(hessian, solve(hessian, spread).T)


def _held_out(runs: FreeRuns, run: Array, jacobian: Array, errors: Array, weights: Array) -> Array:
    """The run over each block, to first order after a Gauss-Newton step on the other blocks."""
    shape = (len(run), -1, *run.shape[1:])
    columns = np.concatenate([runs.whitened(jacobian), errors], axis=1)
    whole, held_out = _gram(columns, weights), run.copy()
    for rows, times in runs.segments.blocks:
        own, own_weights = (each.reshape(shape)[rows, ..., times] for each in (columns, weights))
        flat = len(own), -1, own.shape[2] * own.shape[3]
        rest = whole - (_gram(own.reshape(flat), own_weights.reshape(flat)) if own.size else 0)
        step = solve(rest[:-1, :-1], rest[:-1, -1], 1e-10)
        held_out[rows, :, times] += np.tensordot(
            step, jacobian.reshape(shape)[rows, ..., times], (0, 1)
        )
    return held_out
