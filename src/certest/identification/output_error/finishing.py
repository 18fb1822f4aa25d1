"""Finish a fit: follow a whole record, set its faults aside, and choose the loss's tails."""

import numpy as np
from scipy.special import chdtri

from certest.common.checks import Array
from certest.identification.arx import Dynamics
from certest.identification.output_error.descent import (
    OutputErrorFit,
    minimise,
    run_model,
)
from certest.identification.output_error.sensitivities import Simulator
from certest.identification.readings.faults import Kinds, classify_outputs
from certest.identification.readings.records import Record
from certest.identification.readings.segments import (
    Segments,
    cleaned_versions,
    counted_once,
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


def runs_in(fit: OutputErrorFit, records: list[Record]) -> list[Array]:
    """The fit's free run in the user's units, shaped like each record's outputs."""
    segments = fit.simulator.segments
    run = fit.run + segments.centres[: len(fit.scales), None]
    return segments.scattered(run, records, fit.simulator.first)


def follow(segments: Segments, model: Dynamics) -> OutputErrorFit:
    """Run `model` from the initial states that fit best, whatever faults the outputs hold."""
    # Once the slowest mode has died out, later readings say nothing of the state.
    slowest = np.abs(model.poles).max(initial=0)
    lasts = LASTING / max(1 - slowest, 1e-12) + model.orders.memory
    head = segments.head(int(max(lasts, SHORTEST_HEAD)))
    if (2 * head.weights.sum(axis=2) < SHORTEST_HEAD).any():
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
    kinds = classify_outputs(records, runs_in(fit, records), segments.floors)
    return segments.weighted(segments.gathered(kinds) == 0), kinds


def refined(fit: OutputErrorFit, segments: Segments, tolerance: float) -> OutputErrorFit:
    start = Simulator(segments, fit.orders), fit.parameters, fit.state
    return minimise(*start, EFFICIENT, tolerance=tolerance, most_steps=60)


def with_best_tails(fit: OutputErrorFit, tolerance: float) -> OutputErrorFit:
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
