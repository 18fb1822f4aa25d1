"""Find the input readings to which the outputs did not respond."""

import numpy as np

from certest.identification.given_orders import GivenOrders
from certest.identification.output_error.estimation import output_groups
from certest.identification.output_error.search import OrderSearch
from certest.identification.readings.faults import Kinds, run_kinds
from certest.identification.readings.records import Mask, Record
from certest.identification.readings.screening import runs_of, suspects
from certest.identification.readings.segments import Segments, Span, counted_once
from certest.identification.student import RESISTANT

INPUT_TEST_SAMPLES = 2_000


def find_bad_inputs(records: list[Record], given: GivenOrders, intercept: bool) -> list[Kinds]:
    """Mark the suspect input readings to which the outputs did not respond.

    Each set of suspects is tested by two pilot fits, with and without it.
    """
    inputs = np.vstack([record.inputs.values for record in records])
    edges, bad = np.cumsum([len(record) for record in records]), np.zeros(inputs.shape, dtype=bool)
    sets = [suspects(channel) for channel in inputs.T]

    def pilots(marked: Mask, spans: list[Span]) -> list[OrderSearch]:
        groups = output_groups(without_inputs(records, np.split(marked, edges[:-1])), given)
        segments = (counted_once(Segments.of(group, intercept, spans)) for group in groups)
        return [OrderSearch(each, given, RESISTANT).pilot() for each in segments]

    # While one input is tested, the suspects of those still to come are set aside.
    for channel, masks in enumerate(sets):
        bad[:, channel] = masks[-1] if masks else False
    for channel, masks in enumerate(sets):
        bad[:, channel] = False
        for mask in masks:
            if not (new := mask & ~bad[:, channel]).any():
                continue
            trial, spans = bad.copy(), _around(new, edges)
            trial[:, channel] |= mask
            gain = sum(
                (kept.best().mean_loss - removed.best().mean_loss)
                * kept.segments.total_weight
                / removed.best().correlation_time
                for kept, removed in zip(pilots(bad, spans), pilots(trial, spans), strict=True)
            )
            bad = trial if not gain < 3 * np.log(len(inputs)) else bad
    kinds = np.column_stack(
        [run_kinds(*pair) for pair in zip(inputs.T, bad.T, strict=True)] or [bad]
    )
    return np.split(kinds.astype(np.int8), edges[:-1])


def _around(marked: Mask, edges: np.ndarray) -> list[Span]:
    """A stretch around the middle one of the `marked` runs; `edges` are the records' ends."""
    starts = runs_of(marked)[0]
    first = max(
        min(starts[len(starts) // 2], edges[-1] - INPUT_TEST_SAMPLES // 2)
        - INPUT_TEST_SAMPLES // 2,
        0,
    )
    begins = np.append(0, edges[:-1])
    ends = np.clip([[first], [first + INPUT_TEST_SAMPLES]], begins, edges) - begins
    return [
        Span(number, start, stop)
        for number, (start, stop) in enumerate(ends.T.tolist())
        if stop > start
    ]


def without_inputs(records: list[Record], bad: list[np.ndarray]) -> list[Record]:
    """The records with their `bad` input readings missing."""
    return [
        record.with_values(np.where(marked, np.nan, record.inputs.values), record.outputs.values)
        if marked.any()
        else record
        for record, marked in zip(records, bad, strict=True)
    ]
