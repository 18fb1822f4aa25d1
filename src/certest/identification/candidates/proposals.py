"""Decide which orders to fit, by equation error and by output error."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, reduce

import numpy as np

from certest.common.checks import Array
from certest.identification.arx import Orders
from certest.identification.candidates.candidate import Candidate
from certest.identification.candidates.equation_error import RIDGES, fit_equations, full_orders
from certest.identification.candidates.lags import NO_FILTER, LagProducts, Structure
from certest.identification.candidates.output_error import fit_free_run
from certest.identification.given_orders import Choices, GivenOrders
from certest.identification.noise_model import autoregression
from certest.identification.readings.segments import Segments

LOW_PASS = np.reshape([1.8, -0.81], (2, 1, 1))  # a double pole at 0.9
LOW_PASS_MEMORY = 10.0  # its time constant, over which it correlates the errors
SKIPPED = 12  # first samples, whose equations may hold inputs that were not recorded
ROUGHLY = 3.0  # in twice the log-likelihood; enough to compare fits
MOST_REVISIONS = 3  # of the lags at one number of poles


class Proposals:
    """The candidates for groups of the outputs of `segments`, within the `given` orders."""

    def __init__(self, segments: Segments, given: GivenOrders) -> None:
        self.segments, self.given = segments, given
        self.poles = given.poles(segments.readings, segments.length, 1)
        self._scanned: dict[int, LagProducts] = {}

    @property
    def has_equations(self) -> bool:
        """Whether enough readings follow each other for an equation-error model to be fitted."""
        known = self.segments.known
        return bool(2 * (known[..., 1:] * known[..., :-1]).sum() > known.sum())

    def ranked_by_prediction(self, outputs: list[int]) -> list[Structure]:
        """The best lags for each number of poles, by the BIC of the equations; the least first."""
        if self.given.complete:
            return [Structure(self.given.least, np.zeros(0), 0.0)]
        found = self._from_the_top(outputs, 0)
        if (memory := found[0].orders.memory) > SKIPPED:
            found = self._from_the_top(outputs, memory)
        return found

    def _from_the_top(self, outputs: list[int], memory: int) -> list[Structure]:
        """Lower the number of poles until two in a row bring no gain; for a series, to the end."""
        found: list[Structure] = []
        poles = self.given.poles(self.segments.readings, self.segments.length, len(outputs))
        for na in reversed(poles):
            if found and self.given.nb and na < found[0].orders.na - 2:
                break
            found.append(self._products(memory).best(outputs, na, self._choices(na)))
            found.sort(key=lambda each: each.criterion)
        return found

    def predictor(self, outputs: list[int]) -> Candidate:
        """The equation-error model that BIC prefers."""
        orders = self.ranked_by_prediction(outputs)[0].orders
        return fit_equations(self.segments.only(outputs), orders)[0]

    def full_models(self, outputs: list[int]) -> Iterator[Candidate]:
        """Equation-error models with every lag up to some order, plain and regularised."""
        segments = self.segments.only(outputs)
        for orders in full_orders(segments, self.given) if self.given.na is None else []:
            yield from fit_equations(segments, orders, RIDGES)

    def output_error_models(self, outputs: list[int], predictor: Candidate) -> Iterator[Candidate]:
        """Raise the number of poles until two in a row bring no gain, and then lower it.

        The best fit so far gives the filter from which the next one starts.
        """
        segments, given = self.segments.only(outputs), self.given
        na = min(2, self.poles[-1]) if given.na is None else given.na
        starts = [self._low_pass_products.best(outputs, na, self._choices(na), LOW_PASS_MEMORY)]
        if given.na is None:
            starts.append(self._products(0).best(outputs, na, self._choices(na)))
        else:
            starts.append(Structure(predictor.orders, predictor.a, 0.0))
        best = min(
            (fit_free_run(segments, each.orders, each.a, tolerance=ROUGHLY) for each in starts),
            key=_criterion,
        )
        yield (best := self._revised(best))
        if len(outputs) > 1:
            return
        if given.na is not None:
            yield (fit := self._with_poles(best, na))
            if (best := _better(best, fit)).is_disturbed:
                yield prewhitened(best)
            return
        for more in range(na + 1, self.poles.stop):
            if more > best.orders.na + 2 or best.is_exact:
                break
            yield (fit := self._with_poles(best, more))
            best = _better(best, fit)
        for fewer in range(best.orders.na, self.poles.start - 1, -1):
            if fewer < best.orders.na - 1 or (best.is_disturbed and fewer > 1):
                continue
            yield (fit := self._with_poles(best, fewer))
            best = _better(best, fit)

    def _with_poles(self, best: Candidate, na: int) -> Candidate:
        start = self._near(best, na, linearised=False)
        fit = fit_free_run(best.segments, start.orders, start.a, tolerance=ROUGHLY)
        return fit if fit.is_disturbed and _better(best, fit) is best else self._revised(fit)

    def _revised(self, fit: Candidate) -> Candidate:
        """Move to the lags that suit the linearised fit, for as long as that is better."""
        for _ in range(MOST_REVISIONS * (None in (*self.given.nb, *self.given.nk))):
            revised = self._near(fit, fit.orders.na, linearised=True)
            if revised.orders == fit.orders:
                break
            before, fit = fit, _better(fit, fit_free_run(fit.segments, revised.orders, revised.a))
            if fit is before:
                break
        return fit

    def _near(self, fit: Candidate, na: int, linearised: bool) -> Structure:
        """Scan the lags near those of `fit` through its own 1 / A(q), if it has one output.

        With the run on the right-hand side, that is a Gauss-Newton step. A further pole shows only
        if the measured outputs stand there.
        """
        signals, choices = fit.segments.signals.copy(), self._choices(na, fit.orders)
        outputs = list(range(len(fit.segments.floors)))
        signals[:, outputs] -= fit.errors * (1 if linearised else 1 - fit.trust)
        products = LagProducts(
            replace(fit.segments, signals=signals),
            na,
            choices,
            fit.trust.mean(axis=1, keepdims=True),
            max(fit.orders.memory, na),
            fit.a if len(outputs) == 1 else NO_FILTER,
            fit.errors if linearised else 0.0,
        )
        return products.best(outputs, na, choices, fit.correlation_time)

    def _choices(self, na: int, near: Orders | None = None) -> Choices:
        return self.given.choices(na, self.segments.readings, self.segments.length, near)

    def _products(self, memory: int) -> LagProducts:
        segments, na = self.segments, self.poles[-1]
        first = max(na, memory, self.given.least.memory, min(SKIPPED, segments.length // 5))
        if first not in self._scanned:
            weights = segments.complete(na)
            self._scanned[first] = LagProducts(segments, na, self._choices(na), weights, first)
        return self._scanned[first]

    @cached_property
    def _low_pass_products(self) -> LagProducts:
        na = min(2, self.poles[-1]) if self.given.na is None else self.given.na
        weights, first = self.segments.complete(0), max(na, self.given.least.memory)
        return LagProducts(self.segments, na, self._choices(na), weights, first, LOW_PASS)


def trusted(fits: list[Candidate], at_least_one: bool) -> list[Candidate]:
    """The output-error fits that are not disturbed, and have no more poles than BIC prefers.

    Spare poles bring spare initial states, which have seen the held-out readings.
    """
    if not fits:
        return []
    best = reduce(_better, fits)
    kept = [fit for fit in fits if not fit.is_disturbed and fit.orders.na <= best.orders.na]
    return [*kept, best] if at_least_one else kept


def prewhitened(fit: Candidate) -> Candidate:
    """Refit with an autoregression for the errors, so that a drift does not bend the dynamics."""
    errors: Array = fit.errors * fit.trust
    whitener = autoregression(errors[:, 0], fit.segments.readings)[0]
    return fit_free_run(fit.segments, fit.orders, fit.a, whitener)


def _criterion(fit: Candidate, time: float = 1.0) -> float:
    samples = max(fit.segments.readings / time, 3)
    states = len(fit.errors) * fit.orders.na
    return float(samples * fit.log_variance + fit.size * np.log(samples) + 2 * states)


def _better(first: Candidate, second: Candidate) -> Candidate:
    """By BIC, for as many readings as are independent."""
    time = min(first.correlation_time, second.correlation_time)
    return min(first, second, key=lambda fit: _criterion(fit, time))
