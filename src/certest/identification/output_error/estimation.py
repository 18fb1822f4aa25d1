"""From records to an output-error model: search, set the faults aside, and refit."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import chdtri

from certest.common.checks import Array
from certest.identification.arx import Dynamics, Orders
from certest.identification.given_orders import GivenOrders
from certest.identification.output_error.descent import OutputErrorFit, minimise, run_model
from certest.identification.output_error.search import OrderSearch
from certest.identification.output_error.sensitivities import Simulator
from certest.identification.readings.faults import Kinds, classify_outputs
from certest.identification.readings.records import Record
from certest.identification.readings.segments import (
    Segments,
    cleaned_versions,
    counted_once,
    lively_segments,
)
from certest.identification.student import (
    EFFICIENT,
    NEARLY_GAUSSIAN,
    RESISTANT,
    normalisation,
    student_loss,
    student_scales,
)


@dataclass(frozen=True, eq=False)
class OutputErrorModel:
    """One fit of all outputs together, or one for each output with orders of its own."""

    fits: list[OutputErrorFit]
    searches: list[OrderSearch]
    runs: list[Array]  # for each record; NaN where they depend on unrecorded inputs
    kinds: list[Kinds]  # the faults of each record's outputs

    @cached_property
    def orders(self) -> Orders:
        """The least orders that hold those of every fit."""
        each = [fit.orders for fit in self.fits]
        by_input = list(zip(*(orders.input_lags for orders in each), strict=True))
        nk = [min(lags.start for lags in channel) for channel in by_input]
        nb = [
            max(lags.stop for lags in channel) - first
            for channel, first in zip(by_input, nk, strict=True)
        ]
        return Orders(max(orders.na for orders in each), tuple(nb), tuple(nk))

    @cached_property
    def places(self) -> list[np.ndarray]:
        """Where each fit's parameters stand among those of the whole model, (n + 1, p) raveled."""
        p = sum(len(fit.scales) for fit in self.fits)
        terms = [(signal, lag) for signal, lags in enumerate(self.orders.lags(p)) for lag in lags]
        grid = np.arange((len(terms) + 1) * p).reshape(-1, p)
        if len(self.fits) == 1:
            return [grid.ravel()]
        places = []
        for output, fit in enumerate(self.fits):
            signals = zip(
                [output, *range(p, p + len(fit.orders.nb))], fit.orders.lags(1), strict=True
            )
            rows = [terms.index((signal, lag)) for signal, lags in signals for lag in lags]
            places.append(grid[[*rows, -1], output])
        return places

    @cached_property
    def dynamics(self) -> Dynamics:
        p = sum(len(fit.scales) for fit in self.fits)
        whole = np.zeros((self.orders.width(p) + 1, p))
        for fit, places in zip(self.fits, self.places, strict=True):
            whole.flat[places] = fit.dynamics.parameters.ravel()
        return Dynamics(self.orders, whole[:-1].T, whole[-1])

    def candidates(self, names: list[str]) -> pd.DataFrame:
        """The orders that were tried, best first, with their criterion above the best one's."""
        rows = []
        for name, search in zip(names, self.searches, strict=False):
            least = search.criterion(search.best())
            for fit in sorted(search.fits.values(), key=search.criterion):
                own = {"output": name} if len(self.searches) > 1 else {}
                scores = {
                    "criterion": search.criterion(fit) - least,
                    "error_scale": float(fit.scales.mean()),
                }
                rows.append(own | fit.orders.shown() | scores)
        return pd.DataFrame(rows)


def runs_in(fit: OutputErrorFit, records: list[Record]) -> list[Array]:
    """The fit's free run in the user's units, shaped like each record's outputs."""
    segments = fit.simulator.segments
    run = fit.run + segments.centres[: len(fit.scales), None]
    return segments.scattered(run, records, fit.simulator.first)


def fit_output_error(
    records: list[Record], given: GivenOrders, intercept: bool
) -> OutputErrorModel:
    """With `na` given, all outputs share one matrix A(q). Otherwise each is searched by itself."""
    fits, searches, kinds = zip(
        *(_fit(part, given, intercept) for part in output_groups(records, given)), strict=True
    )
    runs = [runs_in(fit, records) for fit in fits]
    joined = ([np.hstack(parts) for parts in zip(*each, strict=True)] for each in (runs, kinds))
    return OutputErrorModel(list(fits), list(searches), *joined)


def output_groups(records: list[Record], given: GivenOrders) -> list[list[Record]]:
    """The records whole, or output by output."""
    outputs = len(records[0].outputs.names)
    if given.na is not None or outputs == 1:
        return [records]
    return [[record.output(at) for record in records] for at in range(outputs)]


def _fit(
    records: list[Record], given: GivenOrders, intercept: bool
) -> tuple[OutputErrorFit, OrderSearch, list[Kinds]]:
    whole = Segments.of(records, intercept)
    searched = lively_segments(records, whole, given.least.memory)
    search = OrderSearch(counted_once(searched), given).pilot().complete()
    sound, kinds = _sound(searched, search.best(), records)
    if not given.complete:
        search = OrderSearch(sound, given, EFFICIENT).resume(search)
    best = search.best()
    if searched is not whole:
        best = follow(whole, best.dynamics)
        sound, kinds = _sound(whole, best, records)
    for _ in range(3):
        best = minimise(
            Simulator(sound, best.orders),
            best.parameters,
            best.state,
            EFFICIENT,
            tolerance=1e-2,
            most_steps=60,
        )
        before, (sound, kinds) = sound, _sound(whole, best, records)
        if np.count_nonzero(sound.weights != before.weights) <= sound.weights.size // 10_000:
            break
    return _with_best_tails(best), search, kinds


def _with_best_tails(fit: OutputErrorFit) -> OutputErrorFit:
    """Move to least squares if the loss cannot tell it from `fit`, or else to heavier tails if due.

    A plant that is not quite linear leaves errors that should be averaged, and not ignored. Many
    gross errors that are no fault of the output, as after bad inputs, should be ignored.
    """
    simulator, start = fit.simulator, (fit.parameters, fit.state)
    weights, segments = simulator.weights, simulator.segments
    allowed = chdtri(fit.parameters.size, 0.05)

    def significant(excess: float) -> bool:
        return bool(excess > allowed and excess > allowed * fit.correlation_time)

    squares = (segments.outputs - fit.run) ** 2
    scales = student_scales(squares, weights, segments.floors, RESISTANT)
    constant = (normalisation(RESISTANT) - normalisation(fit.dof)) * weights.sum()
    if significant(fit.loss - student_loss(squares, weights, scales, RESISTANT) - constant):
        return minimise(simulator, *start, RESISTANT, tolerance=1e-2)
    plain = minimise(simulator, *start, NEARLY_GAUSSIAN, tolerance=1e-2)
    squares = (segments.outputs - plain.run) ** 2
    return (
        fit
        if significant(student_loss(squares, weights, fit.scales, fit.dof) - fit.loss)
        else plain
    )


def follow(segments: Segments, model: Dynamics) -> OutputErrorFit:
    """Run `model` from the initial states that fit best, whatever faults the outputs hold."""
    return run_model(counted_once(segments), model, cleaned_versions(segments)[-1])


def _sound(
    segments: Segments, fit: OutputErrorFit, records: list[Record]
) -> tuple[Segments, list[Kinds]]:
    kinds = classify_outputs(records, runs_in(fit, records))
    return segments.weighted(segments.gathered(kinds) == 0), kinds
