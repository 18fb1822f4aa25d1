"""Find the input readings to which the outputs did not respond."""

import numpy as np
from scipy.ndimage import maximum_filter1d

from certest.common.checks import Array
from certest.identification.arx import Dynamics
from certest.identification.given_orders import GivenOrders
from certest.identification.output_error.descent import damped
from certest.identification.output_error.estimation import output_groups
from certest.identification.output_error.search import OrderSearch
from certest.identification.readings.faults import Fault, Kinds, cutoff, error_deviations
from certest.identification.readings.records import Mask, Record
from certest.identification.readings.screening import runs_of, suspects
from certest.identification.readings.segments import Segments, Span, counted_once
from certest.identification.student import RESISTANT

INPUT_TEST_SAMPLES = 2_000
LEFT_OVER = 0.1  # of the squared errors that a correction is to mend
NEARER = 0.7


def find_bad_inputs(records: list[Record], given: GivenOrders, intercept: bool) -> list[Mask]:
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
    return np.split(bad, edges[:-1])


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


@np.errstate(over="ignore", invalid="ignore")
def inputs_to_blame(model: Dynamics, record: Record, kinds: Kinds) -> Mask:
    """Mark the input readings whose correction would mend a cluster of gross equation errors.

    This finds errors within the input's own range. The correction must also bring the reading
    nearer to its neighbours, since a disturbance can look the same in the equations. So can
    an output that is stuck, as its `kinds` tell.
    """
    inputs, outputs = record.inputs.values, record.outputs.values
    memory, na, blamed = model.orders.memory, model.orders.na, np.zeros(inputs.shape, dtype=bool)
    misses = outputs[memory:] - model.explained(inputs, outputs)
    scales = error_deviations(misses, outputs[memory:])
    errors = _padded(np.where(np.isnan(misses), 0, misses / scales), memory, memory + na + 1)
    limit = cutoff(len(record))
    gross = np.flatnonzero((np.abs(errors) > limit).any(axis=1))
    gross = gross[(outputs[gross] != outputs[gross - 1]).all(axis=1)]
    if (stuck := kinds >= Fault.DROPOUT).any():
        gross = gross[~maximum_filter1d(stuck.any(axis=1), 2 * memory + 1)[gross]]
    moving = [at for at, lags in enumerate(model.orders.input_lags) if lags and len(gross)]
    for channels in [[at] for at in moving] + [moving] * (len(moving) > 1):
        # What an error of 1 leaves in the equations, on to where a bad output's trace would end.
        traces = _padded(-model.taps[..., channels] / scales[:, None], 0, na)
        first = min(model.orders.nk[at] for at in channels)
        last = max(model.orders.input_lags[at][-1] for at in channels) + na
        times = gross - np.abs(traces).sum(axis=(1, 2)).argmax()
        found = errors[times[:, None] + np.arange(first - 1, last + 1)].reshape(len(times), -1)
        traces = _padded(traces[first : last + 1], 1, 0).reshape(-1, len(channels))
        sizes = np.linalg.solve(damped(traces.T @ traces, 1e-12), (found @ traces).T).T
        mended = ((found - sizes @ traces.T) ** 2).sum(axis=1) < LEFT_OVER * (found**2).sum(axis=1)
        # Amid many gross errors, some would match by chance.
        ends = errors[times[:, None] + np.array([first - 1, last + 1])]
        mended &= (np.abs(ends) <= limit).all(axis=(1, 2))
        if not mended.any():
            continue
        around = np.clip(times[:, None] + np.array([-3, -2, -1, 1, 2, 3]), 0, len(record) - 1)
        away = inputs[times][:, channels] - np.median(inputs[around][..., channels], axis=1)
        nearer = np.abs(away - sizes) < NEARER * np.abs(away)
        blamed[np.ix_(times, channels)] |= mended[:, None] & nearer
    return blamed


def _padded(rows: Array, before: int, after: int) -> Array:
    """`np.pad` along the first axis, without its overhead, which shows in a short record's fit."""
    padded = np.zeros((before + len(rows) + after, *rows.shape[1:]))
    padded[before : before + len(rows)] = rows
    return padded


def without_inputs(records: list[Record], bad: list[np.ndarray]) -> list[Record]:
    """The records with their `bad` input readings missing."""
    return [
        record.with_values(np.where(marked, np.nan, record.inputs.values), record.outputs.values)
        if marked.any()
        else record
        for record, marked in zip(records, bad, strict=True)
    ]
