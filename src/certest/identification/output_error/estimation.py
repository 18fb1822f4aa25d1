"""From records to an output-error model: search, set the faults aside, and refit."""

from dataclasses import replace

import numpy as np
from scipy.special import chdtri

from certest.identification.given_orders import GivenOrders
from certest.identification.noise import WHITE, correlation_time
from certest.identification.output_error.descent import (
    OutputErrorFit,
    least_squares_start,
    minimise,
)
from certest.identification.output_error.estimates import Estimate, OutputErrorModel
from certest.identification.output_error.finishing import (
    follow,
    refined,
    runs_in,
    with_best_tails,
    without_faults,
)
from certest.identification.output_error.prewhitening import whitened, whitener_of
from certest.identification.output_error.search import OrderSearch
from certest.identification.output_error.sensitivities import Simulator
from certest.identification.readings.faults import classify_outputs
from certest.identification.readings.records import Record
from certest.identification.readings.segments import (
    Segments,
    counted_once,
    liveliest,
)
from certest.identification.student import (
    EFFICIENT,
)

FEWEST_TO_WHITEN = 40  # readings in a segment
TRIED_FIRST = 2_000  # samples of a longer record, at given orders
# Of the loss. A long record's is nearly quadratic, so a step that gains 1 leaves next to nothing.
TOLERANCE, LONG_TOLERANCE = 0.01, 1.0


def fit_output_error(
    records: list[Record], given: GivenOrders, intercept: bool
) -> OutputErrorModel:
    """With `na` given, all outputs share one matrix A(q). Otherwise each is searched by itself."""
    estimates = [_estimate(group, given, intercept) for group in output_groups(records, given)]
    by_group = (
        [runs_in(each.fit, records) for each in estimates],
        [each.kinds for each in estimates],
    )
    runs, kinds = ([np.hstack(parts) for parts in zip(*each, strict=True)] for each in by_group)
    return OutputErrorModel(estimates, runs, kinds)


def output_groups(records: list[Record], given: GivenOrders) -> list[list[Record]]:
    """The records whole, or output by output."""
    outputs = len(records[0].outputs.names)
    if given.na is not None or outputs == 1:
        return [records]
    return [[record.output(at) for record in records] for at in range(outputs)]


def _estimate(records: list[Record], given: GivenOrders, intercept: bool) -> Estimate:
    """All choices are made on the liveliest stretches, and only the last fit reads everything."""
    whole = Segments.of(records, intercept)
    lively = liveliest(whole, given.least.memory)
    if given.complete:
        tried = liveliest(lively, given.least.memory, TRIED_FIRST)
        search = OrderSearch(counted_once(tried), given)
        if search.settles():
            if tried is whole:
                return _without_faults(search.best(), search, whole, records, TOLERANCE)
            fit = follow(whole, search.best().dynamics)
            return _without_faults(fit, search, whole, records, LONG_TOLERANCE)
    if lively is whole:
        return _searched(whole, records, given)
    parts = [records[number].part(start, stop) for number, start, stop in lively.spans]
    found = _searched(Segments.of(parts, intercept), parts, given)
    fit = follow(whole, found.fit.dynamics)
    if found.whitened is None or found.whitener is None:
        return _without_faults(fit, found.search, whole, records, LONG_TOLERANCE)
    sound = without_faults(whole, fit, records)[0]
    fit = replace(fit, simulator=Simulator(sound, fit.orders), dof=found.fit.dof)
    white = whitened(fit, found.whitener)
    simulator, parameters = Simulator(white, fit.orders), white.centred(found.whitened.dynamics)
    start = least_squares_start(simulator, parameters, white.outputs, "state")
    refit, white_fit = _finished(
        minimise(simulator, *start, EFFICIENT, most_steps=0), white, fit, LONG_TOLERANCE
    )
    kinds = classify_outputs(records, runs_in(refit, records))
    return Estimate(refit, found.search, kinds, white_fit, found.whitener)


def _searched(segments: Segments, records: list[Record], given: GivenOrders) -> Estimate:
    search = OrderSearch(counted_once(segments), given).pilot().complete()
    if not given.complete:
        sound = without_faults(segments, search.best(), records)[0]
        search = OrderSearch(sound, given, EFFICIENT).resume(search)
    plain = _without_faults(search.best(), search, segments, records, TOLERANCE)
    return _allowing_for_drift(plain, records, given)


def _without_faults(
    fit: OutputErrorFit,
    search: OrderSearch,
    segments: Segments,
    records: list[Record],
    tolerance: float,
) -> Estimate:
    """Set aside the faults that `fit` shows and refit, until they stay the same."""
    sound, kinds = without_faults(segments, fit, records)
    for _ in range(3):
        run, fit = fit.run, refined(fit, sound, tolerance)
        if (np.abs(fit.run - run).max(axis=(0, 2)) < fit.scales / 2).all():
            break
        before, (sound, kinds) = sound, without_faults(segments, fit, records)
        if np.count_nonzero(sound.weights != before.weights) <= sound.weights.size // 10_000:
            break
    return Estimate(with_best_tails(fit, tolerance), search, kinds)


def _allowing_for_drift(plain: Estimate, records: list[Record], given: GivenOrders) -> Estimate:
    """Refit on prewhitened signals if the residuals are coloured, as Box and Jenkins do.

    A plain fit bends the dynamics to follow a slow disturbance. The refit is taken unless its free
    run is worse than such a disturbance can explain, and the plain fit's is not spurious.
    """
    fit, segments = plain.fit, plain.fit.simulator.segments
    if (
        len(fit.scales) > 1
        or not (fit.noise[0][1] < WHITE or fit.drifts)
        or _is_rounding(fit)
        or np.count_nonzero(fit.simulator.weights) < FEWEST_TO_WHITEN * len(segments.spans)
    ):
        return plain
    size = fit.parameters.size + fit.orders.na
    # A bent fit leaves some of the response in its errors, so the filter may be found twice.
    refit = fit
    for absorbing in (np.inf if _may_follow_a_walk(fit) else size - 1, 0):
        white = whitened(refit, whitener := whitener_of(refit, absorbing))
        search = OrderSearch(white, given, EFFICIENT).pilot().complete()
        refit, white_fit = _finished(search.best(), white, refit, TOLERANCE)
        if refit.orders == fit.orders and white_fit.noise[0][1] > WHITE:
            break
    time = correlation_time(refit.influences, refit.influences, refit.simulator.weights)
    worse = (refit.mean_loss - fit.mean_loss) * segments.total_weight / time
    spurious = _may_follow_a_walk(fit) and not _may_follow_a_walk(refit)
    if not (np.isfinite(worse) and (spurious or worse < chdtri(size, 0.05))):
        return plain
    kinds = classify_outputs(records, runs_in(refit, records))
    return Estimate(refit, search, kinds, white_fit, whitener)


def _finished(
    start: OutputErrorFit, white: Segments, plain: OutputErrorFit, tolerance: float
) -> tuple[OutputErrorFit, OutputErrorFit]:
    """Finish a fit of the `white` signals, and return it after its run on those of `plain`."""
    best = with_best_tails(refined(start, white, tolerance), tolerance)
    segments = plain.simulator.segments
    simulator = Simulator(segments, best.orders)
    cleaned = np.where(segments.weights > 0, segments.outputs, plain.run)
    first = least_squares_start(simulator, best.parameters, cleaned, "offset")
    return minimise(simulator, *first, plain.dof, free="offset"), best


def _may_follow_a_walk(fit: OutputErrorFit) -> bool:
    """Several modes that last a tenth of the record can follow a random walk and hide it."""
    lasting = np.abs(fit.dynamics.poles) > 1 - 10 / fit.simulator.samples
    return fit.drifts or bool(lasting.sum() > 1)


def _is_rounding(fit: OutputErrorFit) -> bool:
    """Whether rounding explains the errors: its own have a mean size of half the floor."""
    sizes = np.abs(fit.influences[fit.simulator.weights > 0])
    return bool(sizes.mean() < 0.55 * fit.simulator.segments.floors[0])
