"""Output-error candidates: models whose free run follows the outputs.

The run x solves A(q) x = B(q) u + offset from an initial state that is fitted too. For a given A it
is linear in all the rest, so only A is searched (Golub and Pereyra's variable projection), by
Levenberg-Marquardt steps. Each derivative of x is a signal that went through 1 / A(q).

The errors y - x can be prewhitened by their own autoregression, as in Box and Jenkins's models,
so that a drift does not bend the dynamics.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from certest.common.checks import Array
from certest.identification.arx import Orders, feedback, stabilised
from certest.identification.candidates.algebra import ROUNDING, responses, solve, with_held_past
from certest.identification.candidates.candidate import Candidate
from certest.identification.noise_model import (
    WHITE_NOISE,
    Noise,
    correlation_time,
    fit_noise,
    robust_weights,
)
from certest.identification.readings.segments import Segments

MOST_STEPS = 30
FINAL_TOLERANCE = 0.01  # in twice the log-likelihood
# With fewer independent errors for each coefficient, fits of real records ran badly on new data.
ERRORS_PER_COEFFICIENT = 20
DAMPINGS = (ROUNDING, 1e-9, 1e-6, 1e-4, 1e-2, 1.0)


@dataclass(frozen=True, eq=False, kw_only=True)
class OutputErrorFit(Candidate):
    """A candidate whose `errors` are those of its free `run`, after any `prewhitening`."""

    method = "output-error"
    prewhitening: Noise | None
    run: Array
    uncertainty: float  # the variance of the run about its mean level, over that of its errors

    @cached_property
    def noise(self) -> Noise:
        """The autoregression of each output's free-run errors."""
        return self.prewhitening or fit_noise(self.errors, self.weights > 0, self.segments.floors)

    @property
    def size(self) -> int:
        return len(self.parameters) + max(each.order for each in self.prewhitening or [WHITE_NOISE])

    @property
    def label(self) -> str:
        return self.method + ", prewhitened" * (self.size > len(self.parameters))

    @cached_property
    def bic(self) -> float:
        """Each segment's initial state is charged too, as in Akaike's criterion."""
        readings, states = max(self.segments.readings, 2), len(self.errors) * self.orders.na
        return float(readings * self.log_variance + self.size * np.log(readings) + 2 * states)

    @cached_property
    def correlation_time(self) -> float:
        """That of the held-out errors."""
        errors = self.segments.outputs - self.held_out
        return correlation_time(errors, self.trust, self.segments.floors.min())

    @property
    def is_disturbed(self) -> bool:
        """Whether the held-out errors are too correlated to judge the fit.

        Its slow modes and their initial states can then have followed a disturbance.
        """
        needed = ERRORS_PER_COEFFICIENT * len(self.parameters) * (self.correlation_time - 1)
        return not needed <= self.segments.readings

    def refitted(self, segments: Segments) -> "OutputErrorFit":
        scales = (segments.scales / self.segments.scales)[: len(segments.floors)]
        a, noise = self.a * scales / scales[:, None], self.prewhitening
        return fit_free_run(segments, self.orders, a, noise, FINAL_TOLERANCE, validate=False)

    def covariance(self) -> Array:
        """Huber's sandwich estimate, which allows for the correlation of the errors."""
        runs = FreeRuns(self.segments, self.orders, self.prewhitening)
        weights = runs.flat(self.weights)
        jacobian = runs.whitened(runs.jacobian(runs.at(self.a, weights)[0], weights))
        freedom = max(self.segments.readings - self.size - len(self.errors) * self.orders.na, 1)
        variances = ((self.errors * self.trust) ** 2).sum(axis=(0, 2)) / freedom
        scores = (jacobian * weights).reshape(len(jacobian), -1, *self.errors.shape[1:])
        spread = np.zeros((self.parameters.size,) * 2)
        for at, variance in enumerate(variances):
            noise = WHITE_NOISE if self.prewhitening else self.noise[at]
            own = scores[:, :, at].swapaxes(0, 1)
            spread += variance * noise.covariance_of_sums(own, runs.known[:, at])
        hessian = _gram(jacobian, weights)
        return solve(hessian, solve(hessian, spread).T)


@dataclass(frozen=True, eq=False)
class _Point:
    """The best run for one `a`. Columns are (S, k, m T), with the initial states projected out."""

    a: Array
    linear: Array  # the taps and the offset, raveled
    columns: Array  # the derivatives by those
    states: Array  # the derivatives by the initial state
    residuals: Array  # (S, 1, m T): the outputs minus the run


class FreeRuns:
    """The free runs of models with these `orders`, and their derivatives.

    The errors of each output are whitened by its `noise`, if that is given.
    """

    def __init__(self, segments: Segments, orders: Orders, noise: Noise | None) -> None:
        count, self.outputs, self.length = segments.outputs.shape
        self.segments, self.orders, self.noise = segments, orders, noise
        first = orders.memory - orders.na  # earlier outputs depend on unrecorded inputs
        self.known = (segments.known > 0) & (np.arange(self.length) >= first)
        constant_and_impulse = np.zeros((count, 2, orders.memory + self.length))
        constant_and_impulse[:, 0] = segments.intercept
        constant_and_impulse[:, 1, orders.memory + first :][:, :1] = 1
        inputs = with_held_past(segments.inputs, orders.memory)
        self.sources = np.concatenate([inputs, constant_and_impulse], axis=1)

    def at(self, a: Array, weights: Array) -> tuple[_Point, float]:
        """Fit the taps, the offset and the states by weighted least squares, and give the loss."""
        lags = [*self.orders.input_lags, range(1), range(self.orders.na)]
        found = responses(a, self.sources, lags, self.length)
        found = np.concatenate([found, self.flat(self.segments.outputs)], axis=1)
        linear = (sum(self.orders.nb) + 1) * self.outputs
        if not self.segments.intercept:
            found[:, linear - self.outputs : linear] = 0
        states, others = found[:, linear:-1], [*range(linear), -1]
        white = self.whitened(found)
        products = (white * weights) @ white.mT
        shares = solve(products[:, linear:-1, linear:-1], products[:, linear:-1, others])
        columns = found[:, others] - shares.mT @ states
        gram = _gram(white[:, others] - shares.mT @ white[:, linear:-1], weights)
        solved = solve(gram[:-1, :-1], gram[:-1, -1])
        residuals = (np.append(-solved, 1) @ columns)[:, None]
        loss = _gram(self.whitened(residuals), weights).item()
        return _Point(a, solved, columns[:, :-1], states, residuals), loss

    def jacobian(self, point: _Point, weights: Array) -> Array:
        """(S, parameters, m T): the run's derivatives by `Candidate.parameters`, raveled."""
        run = self.segments.outputs - self.shaped(point.residuals)
        lags = [range(1, self.orders.na + 1)] * self.outputs
        by_a = responses(point.a, with_held_past(run, self.orders.na), lags, self.length)
        white = self.whitened(point.states)
        weighted = white * weights
        by_a -= solve(weighted @ white.mT, weighted @ self.whitened(by_a).mT).mT @ point.states
        return np.concatenate([by_a, point.columns], axis=1)

    def weights(self, errors: Array) -> Array:
        return self.flat(
            robust_weights(self.shaped(errors), 1.0 * self.known, self.segments.floors)
        )

    def whitened(self, columns: Array) -> Array:
        if not (self.noise and any(each.order for each in self.noise)):
            return columns
        by_output = columns.reshape(*columns.shape[:2], self.outputs, self.length)
        white = [
            noise.whitened(by_output[:, :, at].swapaxes(0, 1), self.known[:, at])
            for at, noise in enumerate(self.noise)
        ]
        return np.concatenate(white, axis=2).swapaxes(0, 1)

    def flat(self, signals: np.ndarray) -> Array:
        return signals.reshape(len(signals), 1, -1)

    def shaped(self, flat: Array) -> Array:
        return flat.reshape(len(flat), self.outputs, self.length)


def _gram(columns: Array, weights: Array) -> Array:
    return np.asarray(((columns * weights) @ columns.mT).sum(axis=0))


def fit_free_run(
    segments: Segments,
    orders: Orders,
    a: Array,
    noise: Noise | None,
    tolerance: float = 1.0,
    validate: bool = True,
) -> OutputErrorFit:
    """Minimise Huber's loss of the free run's errors, from the feedback `a`, (na, m, m).

    The model stays stable. With a first guess of their `noise`, the errors are prewhitened, and the
    noise is fitted anew before each step. The descent ends when a step gains less than `tolerance`
    in twice the log-likelihood.
    """
    runs = FreeRuns(segments, orders, noise)
    point, level = runs.at(stabilised(a), runs.flat(runs.known))[0], 0
    for steps_left in range(MOST_STEPS, -1, -1):
        if noise:
            runs.noise = fit_noise(runs.shaped(point.residuals), runs.known, segments.floors)
        weights = runs.weights(errors := runs.whitened(point.residuals))
        jacobian = runs.jacobian(point, weights)
        columns = np.concatenate([runs.whitened(jacobian), errors], axis=1)
        gram = _gram(columns, weights)
        least = tolerance * gram[-1, -1] / max(segments.readings, 1)
        if not steps_left or gram[:-1, -1] @ solve(gram[:-1, :-1], gram[:-1, -1]) < least:
            break
        for damping in DAMPINGS[level:]:
            step = solve(gram[:-1, :-1], gram[:-1, -1], damping)
            moved = point.a + feedback(step.reshape(-1, runs.outputs).T, orders.na)
            trial, loss = runs.at(stabilised(moved), weights)
            if loss < gram[-1, -1]:
                break
        if not gram[-1, -1] - loss > least / 2:
            break
        point, level = trial, max(DAMPINGS.index(damping) - 1, 0)
    by_a = point.a.transpose(2, 0, 1).reshape(-1, runs.outputs)
    parameters = np.vstack([by_a, point.linear.reshape(-1, runs.outputs)])
    residuals, known = runs.shaped(point.residuals), runs.flat(runs.known)
    # Whitening all but hides the level, so that is set by the errors themselves.
    hidden = np.array([each.order > 0 for each in runs.noise or [WHITE_NOISE]]) * segments.intercept
    shift = hidden * (residuals * runs.known).sum(axis=(0, 2)) / (runs.known.sum(axis=(0, 2)) + 1)
    parameters[-1] += shift - point.a.sum(axis=0) @ shift
    run = held_out = segments.outputs - residuals + shift[:, None]
    uncertainty = 0.0
    if validate and segments.can_hold_out:
        held_out = _held_out(runs, run, jacobian, columns, weights)
        centred = jacobian - (jacobian * known).sum(axis=(0, 2))[:, None] / max(known.sum(), 1)
        squares = ((segments.outputs - run) ** 2 * runs.known).sum() + 1e-300
        uncertainty = np.trace(solve(gram[:-1, :-1], _gram(centred, known))) / squares
    fitted = parameters, runs.shaped(errors), runs.shaped(weights), held_out
    return OutputErrorFit(
        segments, orders, *fitted, prewhitening=runs.noise, run=run, uncertainty=uncertainty
    )


def _held_out(runs: FreeRuns, run: Array, jacobian: Array, columns: Array, weights: Array) -> Array:
    """The run over each block, to first order after a Gauss-Newton step on the other blocks.

    The `columns` are the whitened `jacobian` and errors. A prewhitened fit adds its forecast of the
    errors, just as an ARX model starts from the measured outputs.
    """
    shape = (len(run), -1, *run.shape[1:])
    whole, held_out = _gram(columns, weights), run.copy()
    for rows, times in runs.segments.blocks:
        own, own_weights = (each.reshape(shape)[rows, ..., times] for each in (columns, weights))
        flat = len(own), -1, own.shape[2] * own.shape[3]
        rest = whole - (_gram(own.reshape(flat), own_weights.reshape(flat)) if own.size else 0)
        step = solve(rest[:-1, :-1], rest[:-1, -1], 1e-10)
        moved = run[rows] + np.tensordot(step, jacobian.reshape(shape)[rows], (0, 1))
        errors = np.where(runs.known[rows], runs.segments.outputs[rows] - moved, np.nan)
        for segment, at in np.ndindex(moved.shape[:2]) if times.start else ():
            past, noise = (
                errors[segment, at, : times.start],
                runs.noise[at] if runs.noise else WHITE_NOISE,
            )
            moved[segment, at, times] += noise.forecast(past, times.stop - times.start)
        held_out[rows, :, times] = moved[..., times]
    return held_out
