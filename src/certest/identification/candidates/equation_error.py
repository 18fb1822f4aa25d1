"""Equation-error candidates: robust regressions of the outputs on the measured past."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from certest.common.checks import Array
from certest.identification.arx import Orders, feedback, run_recursion
from certest.identification.candidates.algebra import lagged, solve, with_held_past
from certest.identification.candidates.candidate import Candidate
from certest.identification.given_orders import GivenOrders
from certest.identification.noise_model import deviations, huber_weights
from certest.identification.readings.segments import Block, Segments

ORDERS = (1, 2, 3, 4, 6, 8, 12, 20)
# The prior variance of a coefficient at lag k is 1 / (10 k^2), for standardised signals.
RIDGES = (0.0, 10.0)
CHUNK = 20_000  # samples whose lagged signals are held at a time
SETTLED = 0.02  # a relative change of the loss that ends the reweighting
MOST_REWEIGHTINGS = 10


@dataclass(frozen=True, eq=False)
class EquationErrorFit(Candidate):
    """A candidate whose `errors` are those of its equations."""

    method = "arx"
    ridge: float

    @property
    def label(self) -> str:
        return self.method + ", ridge" * (self.ridge > 0)

    def refitted(self, segments: Segments) -> "EquationErrorFit":
        return fit_equations(segments, self.orders, [self.ridge], validate=False)[0]

    def covariance(self) -> Array:
        """That of weighted least squares, with no credit for a ridge."""
        equations, outputs = LaggedEquations(self.segments, self.orders), len(self.segments.floors)
        weights = self.weights[:, :1]
        gram = np.sum([equations.gram(block, weights) for block in equations.blocks], axis=0)
        products = ((self.errors * weights) @ self.errors.mT).sum(axis=0)
        noise = products / max(weights.sum() - self.size, 1)
        return np.kron(solve(gram[:-outputs, :-outputs], np.eye(self.size)), noise)


def full_orders(segments: Segments, given: GivenOrders) -> Iterator[Orders]:
    """Yield orders with as many lags of each input as of the outputs, while there are data."""
    for na in ORDERS:
        orders = Orders(na, tuple(na + 1 if nb is None else nb for nb in given.nb), given.least.nk)
        too_many = 2 * orders.width(len(segments.floors)) > segments.readings
        if too_many or 10 * na > segments.length or orders.memory >= segments.length:
            return
        yield orders


def fit_equations(
    segments: Segments,
    orders: Orders,
    ridges: Sequence[float] = (0.0,),
    robust: bool = True,
    validate: bool = True,
) -> list[EquationErrorFit]:
    """Minimise Huber's loss of the equation errors, or least squares, with each of the `ridges`."""
    equations, outputs = LaggedEquations(segments, orders), len(segments.floors)
    weights = complete = segments.complete(orders.na) * (
        np.arange(segments.length) >= orders.memory
    )
    for _ in range(MOST_REWEIGHTINGS):
        grams = [equations.gram(block, weights) for block in equations.blocks]
        gram = np.sum(grams, axis=0)
        errors = equations.errors(plain := _least_squares(gram, outputs))
        if not robust:
            break
        # The loss of an equation is the norm of its errors, as in `RobustRegressor`.
        scaled = errors / deviations(errors, complete, segments.floors)[:, None]
        norms = np.sqrt((scaled**2).mean(axis=1, keepdims=True))
        loss, reweighted = (weights * errors**2).sum(), complete * huber_weights(norms)
        if not (reweighted * errors**2).sum() < (1 - SETTLED) * loss:
            break
        weights = reweighted
    variance = (weights * errors**2).mean(axis=1).sum() / max(weights.sum(), 1)
    blocks = segments.blocks if validate else []
    # The fit to all equations comes first, and then those without each block.
    folds = np.array([gram, *(gram - own * segments.can_hold_out for own in grams[: len(blocks)])])
    candidates = []
    for ridge in ridges:
        penalty = ridge * variance * _penalised_lags(orders, outputs) ** 2
        parameters, *without = _solved(folds, outputs, penalty)
        held_out = np.zeros(errors.shape)
        for (rows, times), others in zip(blocks, without, strict=True):
            run = equations.run(others, (rows, times))
            held_out[rows, :, times.stop - run.shape[2] : times.stop] = run
        fitted, own = (parameters, equations.errors(parameters)) if ridge else (plain, errors)
        trust = np.broadcast_to(weights, errors.shape)
        candidates.append(EquationErrorFit(segments, orders, fitted, own, trust, held_out, ridge))
    return candidates


class LaggedEquations:
    """The equations of `segments` at these `orders`: the lagged signals, 1, and the outputs."""

    def __init__(self, segments: Segments, orders: Orders) -> None:
        self.segments, self.orders, outputs = segments, orders, len(segments.floors)
        constant = np.full(segments.signals[:, :1].shape, float(segments.intercept))
        signals = np.concatenate([segments.signals, constant, segments.outputs], axis=1)
        self.signals = with_held_past(signals, orders.memory)
        self.lags = [*orders.lags(outputs), *[range(1)] * (1 + outputs)]
        # The held-out blocks, and then the first fifth if that is in none of them.
        self.blocks = [*segments.blocks, (slice(None), slice(0, segments.blocks[0][1].start))]
        # In a run's first na equations, the lags that reach before its start hold measured outputs.
        self.measured = np.tile(np.tri(orders.na), (outputs, 1))
        self.kept: Array | None = None
        if len(signals) * segments.length <= CHUNK:
            self.kept = lagged(self.signals, self.lags, segments.length)

    def gram(self, block: Block, weights: Array) -> Array:
        """The weighted products of all columns, over one block."""
        gram = np.zeros((sum(map(len, self.lags)),) * 2)
        for times, columns in self._chunks(block):
            weighted = columns * np.sqrt(weights[block[0], :, times])
            flat = weighted.swapaxes(0, 1).reshape(len(gram), -1)
            gram += flat @ flat.T
        return gram

    def errors(self, parameters: Array) -> Array:
        """(S, m, T): each output minus the right-hand side of its equation."""
        mixing = np.hstack([-parameters.T, np.eye(parameters.shape[1])])
        whole = slice(None), slice(0, self.segments.length)
        return np.concatenate([mixing @ columns for _, columns in self._chunks(whole)], axis=2)

    def run(self, parameters: Array, block: Block) -> Array:
        """The free run over `block`, from the measured outputs before it or at its start."""
        (rows, times), na = block, self.orders.na
        start, outputs = min(max(times.start, self.orders.memory), times.stop), parameters.shape[1]
        columns = self._columns(rows, slice(start, times.stop))[:, :-outputs]
        fed_back = na * outputs
        drive = parameters[fed_back:].T @ columns[:, fed_back:]
        head = columns[:, :fed_back, :na]
        drive[..., :na] += parameters[:fed_back].T @ (head * self.measured[:, : head.shape[2]])
        return run_recursion(feedback(parameters[:-1].T, na), drive)

    def _columns(self, rows: slice, times: slice) -> Array:
        if self.kept is not None:
            return self.kept[rows, :, times]
        signals = self.signals[rows, :, : self.orders.memory + times.stop]
        return lagged(signals, self.lags, times.stop - times.start)

    def _chunks(self, block: Block) -> Iterator[tuple[slice, Array]]:
        for start in range(block[1].start, block[1].stop, CHUNK):
            times = slice(start, min(start + CHUNK, block[1].stop))
            yield times, self._columns(block[0], times)


def _penalised_lags(orders: Orders, outputs: int) -> Array:
    """Each term's lag past its signal's first, from which the ridge grows; 0 for the offset."""
    own = [0, *range(2, orders.na + 1)][: orders.na]
    return np.array([*own * outputs, *(lag for nb in orders.nb for lag in range(nb)), 0.0])


def _solved(grams: Array, outputs: int, penalty: Array) -> Array:
    """Solve the normal equations in `grams`, whose last columns are the outputs, with a ridge."""
    return solve(grams[:, :-outputs, :-outputs] + np.diag(penalty), grams[:, :-outputs, -outputs:])


def _least_squares(gram: Array, outputs: int) -> Array:
    products, sides = gram[:-outputs, :-outputs], gram[:-outputs, -outputs:]
    solved = solve(products, sides)
    # A second solve takes out the damping's bias, which shows on exact records.
    return solved + solve(products, sides - products @ solved)
