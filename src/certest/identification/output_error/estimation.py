"""From records to an output-error model: search, set the faults aside, and refit."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.special import chdtri

from certest.common.checks import Array
from certest.identification.arx import Dynamics, Orders
from certest.identification.given_orders import GivenOrders
from certest.identification.noise import WHITE, autoregression, correlation_time
from certest.identification.output_error.descent import (
    OutputErrorFit,
    least_squares_start,
    minimise,
    run_model,
)
from certest.identification.output_error.search import OrderSearch
from certest.identification.output_error.sensitivities import Simulator
from certest.identification.readings.faults import Kinds, classify_outputs
from certest.identification.readings.records import Record
from certest.identification.readings.screening import interpolated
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

LASTING = 50  # time constants
SHORTEST_HEAD = 2_000  # samples, on which a long record's initial state is fitted


@dataclass(frozen=True, eq=False)
class Estimate:
    """The fit of a group of outputs, with its search and the faults of each record.

    Under a drift, `a` and `b` are those of `whitened`, the fit of prewhitened signals.
    """

    fit: OutputErrorFit
    search: OrderSearch
    kinds: list[Kinds]
    whitened: OutputErrorFit | None = None


@dataclass(frozen=True, eq=False)
class OutputErrorModel:
    """One fit of all outputs together, or one for each output with orders of its own."""

    estimates: list[Estimate]
    runs: list[Array]  # for each record; NaN where they depend on unrecorded inputs
    kinds: list[Kinds]  # the faults of each record's outputs

    @property
    def fits(self) -> list[OutputErrorFit]:
        return [each.fit for each in self.estimates]

    @property
    def prewhitened(self) -> bool:
        return any(each.whitened for each in self.estimates)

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
        for name, search in zip(names, (each.search for each in self.estimates), strict=False):
            least = search.criterion(search.best())
            for fit in sorted(search.fits.values(), key=search.criterion):
                own = {"output": name} if len(self.estimates) > 1 else {}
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
    estimates = [
        _allowing_for_drift(_fit(group, given, intercept), group, given)
        for group in output_groups(records, given)
    ]
    by_group = (
        [runs_in(each.fit, records) for each in estimates],
        [each.kinds for each in estimates],
    )
    runs, kinds = ([np.hstack(parts) for parts in zip(*each, strict=True)] for each in by_group)
    return OutputErrorModel(estimates, runs, kinds)


def _allowing_for_drift(plain: Estimate, records: list[Record], given: GivenOrders) -> Estimate:
    """Refit on prewhitened signals if the residuals are coloured, as Box and Jenkins do.

    A plain fit bends the dynamics to follow a slow disturbance. The refit is taken if it is
    smaller or predicts better, and its free run is no worse than such a disturbance can explain.
    """
    fit, segments = plain.fit, plain.fit.simulator.segments
    left = fit.noise[0][1]
    if len(fit.scales) > 1 or not (left < WHITE or fit.drifts) or _is_rounding(fit):
        return plain
    # The plain fit has absorbed the slowest errors, so the filter is made to take those out.
    slow = np.array([1, 1 / fit.simulator.samples - 1])
    steps = lfilter(slow, 1, fit.influences[:, 0])[:, 1:]
    whitener = np.convolve(slow, autoregression(steps, segments.total_weight)[0])
    if np.count_nonzero(segments.weights) < 10 * len(whitener) * len(segments.spans):
        return plain
    parts = zip(records, runs_in(fit, records), plain.kinds, strict=True)
    white_fit = _fit([_filtered(*part, whitener) for part in parts], given, segments.intercept)
    simulator = Simulator(segments, white_fit.fit.orders)
    cleaned = np.where(segments.weights > 0, segments.outputs, fit.run)
    start = least_squares_start(simulator, white_fit.fit.parameters, cleaned, "offset")
    refit = minimise(simulator, *start, fit.dof, free="offset")
    worse = refit.mean_loss - fit.mean_loss
    independent = segments.total_weight / correlation_time(
        refit.influences, refit.influences, simulator.weights
    )
    allowed = chdtri(fit.parameters.size + fit.orders.na, 0.05)
    smaller = refit.parameters.size < fit.parameters.size
    if not (
        (smaller or worse < np.log(left / refit.noise[0][1])) and worse * independent < allowed
    ):
        return plain
    kinds = classify_outputs(records, runs_in(refit, records))
    return Estimate(refit, white_fit.search, kinds, white_fit.fit)


def _is_rounding(fit: OutputErrorFit) -> bool:
    """Whether rounding explains the errors: its own have a mean size of half the floor."""
    sizes = np.abs(fit.influences[fit.simulator.weights > 0])
    return bool(sizes.mean() < 0.55 * fit.simulator.segments.floors[0])


def _filtered(record: Record, run: Array, kinds: Kinds, whitener: Array) -> Record:
    """Filter both signals. A fault is bridged first, so that it spoils no other reading."""
    errors = np.where(kinds > 0, np.nan, record.outputs.values - run)[:, 0]
    bridged = run + interpolated(errors, np.isnan(errors))[:, None]
    inputs, outputs = (
        lfilter(whitener, 1, each, axis=0) for each in (record.inputs.values, bridged)
    )
    outputs[np.isnan(errors)] = outputs[: len(whitener) - 1] = inputs[: len(whitener) - 1] = np.nan
    return record.with_values(inputs, outputs)


def output_groups(records: list[Record], given: GivenOrders) -> list[list[Record]]:
    """The records whole, or output by output."""
    outputs = len(records[0].outputs.names)
    if given.na is not None or outputs == 1:
        return [records]
    return [[record.output(at) for record in records] for at in range(outputs)]


def _fit(records: list[Record], given: GivenOrders, intercept: bool) -> Estimate:
    whole = Segments.of(records, intercept)
    searched = lively_segments(records, whole, given.least.memory)
    search = OrderSearch(counted_once(searched), given).pilot().complete()
    if searched is whole or not given.complete:
        sound, kinds = without_faults(searched, search.best(), records)
    if not given.complete:
        search = OrderSearch(sound, given, EFFICIENT).resume(search)
    best, tolerance = search.best(), 1e-2
    if searched is not whole:
        # A long record's loss is nearly quadratic, so a step that gains 1 leaves next to nothing.
        best, tolerance = follow(whole, best.dynamics), 1.0
        sound, kinds = without_faults(whole, best, records)
    for _ in range(3):
        best = minimise(
            Simulator(sound, best.orders),
            best.parameters,
            best.state,
            EFFICIENT,
            tolerance=tolerance,
            most_steps=60,
        )
        before, (sound, kinds) = sound, without_faults(whole, best, records)
        if np.count_nonzero(sound.weights != before.weights) <= sound.weights.size // 10_000:
            break
    return Estimate(_with_best_tails(best, tolerance), search, kinds)


def _with_best_tails(fit: OutputErrorFit, tolerance: float) -> OutputErrorFit:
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
        return minimise(simulator, *start, RESISTANT, tolerance=tolerance)
    plain = minimise(simulator, *start, NEARLY_GAUSSIAN, tolerance=tolerance)
    squares = (segments.outputs - plain.run) ** 2
    return (
        fit
        if significant(student_loss(squares, weights, fit.scales, fit.dof) - fit.loss)
        else plain
    )


def follow(segments: Segments, model: Dynamics) -> OutputErrorFit:
    """Run `model` from the initial states that fit best, whatever faults the outputs hold."""
    # Once the slowest mode has died out, later readings say nothing of the state.
    slowest = np.abs(model.poles).max(initial=0)
    lasts = LASTING / max(1 - slowest, 1e-12) + model.orders.memory
    head = segments.head(int(max(lasts, SHORTEST_HEAD)))
    if head.spans == segments.spans or (2 * head.weights.sum(axis=2) < SHORTEST_HEAD).any():
        head = segments
    fit = run_model(counted_once(head), model, cleaned_versions(head)[-1])
    if head is segments:
        return fit
    simulator = Simulator(segments, model.orders)
    return minimise(simulator, fit.parameters, fit.state, fit.dof, most_steps=0)


def without_faults(
    segments: Segments, fit: OutputErrorFit, records: list[Record]
) -> tuple[Segments, list[Kinds]]:
    """Return `segments` with no weight at the faults that `fit` shows, and those faults."""
    kinds = classify_outputs(records, runs_in(fit, records))
    return segments.weighted(segments.gathered(kinds) == 0), kinds
