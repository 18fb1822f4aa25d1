"""Decide which orders to fit, by equation error and by output error."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from certest.identification.arx import Orders
from certest.identification.candidates.candidate import Candidate
from certest.identification.candidates.equation_error import RIDGES, fit_equations, full_orders
from certest.identification.candidates.lags import NO_FILTER, LagProducts, Structure
from certest.identification.candidates.output_error import OutputErrorFit, fit_free_run
from certest.identification.given_orders import Choices, GivenOrders
from certest.identification.noise_model import WHITE_NOISE
from certest.identification.readings.screening import interpolated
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
        self.first_poles = min(2, self.poles[-1]) if given.na is None else given.na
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

    def equation_error_models(self, outputs: list[int]) -> Iterator[Candidate]:
        """The model that BIC prefers; then those with every lag up to some order, and ridges."""
        segments = self.segments.only(outputs)
        yield from fit_equations(segments, self.ranked_by_prediction(outputs)[0].orders)
        for orders in full_orders(segments, self.given) if self.given.na is None else []:
            yield from fit_equations(segments, orders, RIDGES)

    def output_error_models(self, outputs: list[int], prewhiten: bool) -> Iterator[OutputErrorFit]:
        """Raise the number of poles while BIC falls, and then lower it likewise.

        The best fit so far gives the filter from which the next one starts.
        """
        segments, na = self.segments.only(outputs), self.first_poles
        noise = (WHITE_NOISE,) * len(outputs) if prewhiten else None
        starts = [
            self._low_pass_products.best(outputs, na, self._choices(na), LOW_PASS_MEMORY),
            self._products(0).best(outputs, na, self._choices(na)),
        ]
        fits = [fit_free_run(segments, each.orders, each.a, noise, ROUGHLY) for each in starts]
        yield (best := self._revised(best_by_bic(*fits)))
        if len(outputs) > 1:
            return
        for more in range(na + 1, self.poles.stop):
            if more > best.orders.na + (1 if prewhiten else 2):
                break
            yield (fit := self._with_poles(best, more))
            best = best_by_bic(best, fit)
        for fewer in range(best.orders.na, self.poles.start - 1, -1):
            if fewer < best.orders.na - 1:
                break
            yield (fit := self._with_poles(best, fewer))
            best = best_by_bic(best, fit)

    def _with_poles(self, best: OutputErrorFit, na: int) -> OutputErrorFit:
        start = self._near(best, na, linearised=False)
        a = start.a
        if 0 < na < best.orders.na and best.is_disturbed:  # the slowest pole may follow a drift
            a = -np.poly(best.dynamics.poles[-na:]).real[1:].reshape(-1, 1, 1)
        fit = fit_free_run(best.segments, start.orders, a, best.prewhitening, ROUGHLY)
        is_hopeless = na >= best.orders.na and fit.is_disturbed and fit.bic > best.bic
        return fit if is_hopeless else self._revised(fit)

    def _revised(self, fit: OutputErrorFit) -> OutputErrorFit:
        """Move to the lags that suit the linearised fit, for as long as that is better."""
        for _ in range(MOST_REVISIONS * (None in (*self.given.nb, *self.given.nk))):
            start = self._near(fit, fit.orders.na, linearised=True)
            if start.orders == fit.orders:
                break
            revised = fit_free_run(fit.segments, start.orders, start.a, fit.prewhitening)
            if not revised.bic < fit.bic:
                break
            fit = revised
        return fit

    def _near(self, fit: OutputErrorFit, na: int, linearised: bool) -> Structure:
        """Scan the lags near those of `fit` through its own 1 / A(q), if it has one output.

        With the run on the right-hand side, that is a Gauss-Newton step. A further pole shows only
        if the measured outputs stand there.
        """
        signals, choices = fit.segments.signals.copy(), self._choices(na, fit.orders)
        outputs = list(range(len(fit.segments.floors)))
        residuals = fit.segments.outputs - fit.run
        kept = np.array(
            [interpolated(each.T).T for each in np.where(fit.trust > 0.5, residuals, np.nan)]
        )
        signals[:, outputs] = fit.run if linearised else fit.run + kept
        products = LagProducts(
            replace(fit.segments, signals=signals),
            na,
            choices,
            fit.trust.mean(axis=1, keepdims=True),
            max(fit.orders.memory, na),
            fit.a if len(outputs) == 1 else NO_FILTER,
            residuals if linearised else 0.0,
            fit.prewhitening[0] if fit.prewhitening and len(outputs) == 1 else WHITE_NOISE,
        )
        return products.best(outputs, na, choices, 1 if fit.prewhitening else fit.correlation_time)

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
        na = self.first_poles
        weights, first = self.segments.complete(0), max(na, self.given.least.memory)
        return LagProducts(self.segments, na, self._choices(na), weights, first, LOW_PASS)


def best_by_bic(*fits: OutputErrorFit) -> OutputErrorFit:
    return min(fits, key=lambda fit: fit.bic)
