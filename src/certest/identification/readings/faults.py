"""Name the readings that a model shows to be bad, once each, and gather them into runs."""

from enum import IntEnum
from itertools import accumulate, pairwise

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from certest.common.checks import Array
from certest.identification.arx import Dynamics
from certest.identification.readings.records import Mask, Record
from certest.identification.readings.screening import (
    ENOUGH,
    interpolated,
    noise_floor,
    repeat_weights,
    repeats,
    resolution,
    runs_of,
    suspects,
)
from certest.identification.student import RESISTANT, student_scale

Kinds = NDArray[np.int8]  # a `Fault` for each reading
GAUSSIAN_SCALE = 0.73  # the scale of Student's t with 2 degrees of freedom, fitted to N(0, 1)
LONGEST_SPIKE = 2
SHORTEST_FLAT = 3


class Fault(IntEnum):
    NONE = 0
    SPIKE = 1
    BURST = 2
    DROPOUT = 3
    FROZEN = 4
    SATURATION = 5


def cutoff(readings: int) -> float:
    """In standard deviations: about one more than the largest of so many Gaussian errors."""
    return max(4.5, 1 + float(np.sqrt(2 * np.log(max(readings, 1)))))


def deviation(errors: Array, weights: Array, floor: float) -> float:
    """A robust standard deviation of the known `errors`, of at least `floor`."""
    step = len(errors) // ENOUGH | 1
    errors, weights = errors[::step], weights[::step]
    known = ~np.isnan(errors)
    if not known.any():
        return floor
    squares = np.minimum(np.abs(errors[known]), 1e100) ** 2
    scale = student_scale(squares, weights[known], GAUSSIAN_SCALE * floor, RESISTANT)
    return scale / GAUSSIAN_SCALE


def error_deviations(errors: Array, outputs: Array) -> Array:
    """The `deviation` of each column of `errors`, which are those of `outputs`."""
    pairs = zip(errors.T, outputs.T, strict=True)
    return np.array([deviation(each, repeat_weights(y), noise_floor(y)) for each, y in pairs])


@np.errstate(over="ignore", invalid="ignore")
def classify(measured: Array, expected: Array, floor: float) -> Kinds:
    """Find the faults of one channel. Large errors that come and go smoothly are the model's."""
    errors = np.where(np.isfinite(expected), measured - expected, np.nan)
    weights, known = repeat_weights(measured), ~np.isnan(errors)
    spread, seen = deviation(errors, weights, floor), errors[known]
    roughness = deviation((seen[1:] - seen[:-1]) / 2**0.5, weights[known][1:], floor)
    errors, times = np.where(known, errors, 0), cutoff(len(errors))
    gross = np.abs(errors) > times * spread
    bad = np.zeros_like(known)
    if len(seen):  # a reading's neighbours are the nearest known ones
        limit = times * 2**0.5 * roughness
        bad[known] = _abrupt(seen, gross[known]) | _sticking_out(measured[known], seen, limit)
    kinds = run_kinds(measured, bad)

    starts, lengths = repeats(measured)
    if lengths.max() >= SHORTEST_FLAT:
        swing = np.maximum.reduceat(errors, starts) - np.minimum.reduceat(errors, starts)
        contradicted = (swing > times * spread) & np.logical_or.reduceat(gross, starts)
        # A noisy sensor that seldom repeats itself does not do so many times in a row.
        chance = (np.count_nonzero(lengths > 1) + 1) / len(lengths)
        improbable = (lengths - 2) * np.log(chance) < -np.log(1e3 * len(lengths))
        noisy = chance < 0.2 and roughness > max(spread / 2, 2 * floor)
        frozen = (lengths >= SHORTEST_FLAT) & (contradicted | (improbable & noisy))
        dropped = (lengths >= SHORTEST_FLAT) & (kinds[starts] > 0)
        dropped &= np.abs(measured[starts] - measured[starts - 1]) > times * spread
        kinds[np.repeat(frozen, lengths)] = Fault.FROZEN
        # The reading that is held was the last sound one, unless the sensor never worked.
        follows = known[starts - 1]
        kinds[starts[frozen & follows & ~gross[starts]]] = Fault.NONE
        dropped |= frozen & ~follows
        kinds[np.repeat(dropped, lengths)] = Fault.DROPOUT
    for each in (measured, errors), (-measured, -errors):
        kinds[_saturated(*each, known, spread, times)] = Fault.SATURATION
    return kinds


def run_kinds(measured: Array, bad: Mask) -> Kinds:
    """Call each run of `bad` readings a spike, a burst or, if it is flat, a dropout."""
    kinds = np.zeros(len(bad), dtype=np.int8)
    if bad.any():
        starts, stops = runs_of(bad)
        kinds[bad] = np.repeat(
            np.where(stops - starts > LONGEST_SPIKE, Fault.BURST, Fault.SPIKE), stops - starts
        )
        lengths = repeats(measured)[1]
        kinds[bad & np.repeat(lengths >= SHORTEST_FLAT, lengths)] = Fault.DROPOUT
    return kinds


def _abrupt(errors: Array, gross: Mask) -> Mask:
    """Mark the runs of `gross` errors that begin and end with a jump."""
    starts, stops = runs_of(gross)
    padded, marked = np.concatenate([[0], errors, [0]]), gross.copy()
    ends = [(padded[starts + 1], padded[starts]), (padded[stops], padded[stops + 1])]
    jumps = [np.abs(inside - outside) > np.abs(inside) / 2 for inside, outside in ends]
    marked[gross] = np.repeat(jumps[0] & jumps[1], stops - starts)
    return marked


def _sticking_out(measured: Array, errors: Array, limit: float) -> Mask:
    """Mark spikes that are smaller than a smooth disturbance, but stand out in both signals."""
    marked = np.zeros(len(errors), dtype=bool)
    jumps = np.concatenate([[False], np.abs(errors[1:] - errors[:-1]) > limit, [False]])
    (near,) = (jumps[1:] | jumps[:-1]).nonzero()
    windows = near[:, None] + np.arange(-LONGEST_SPIKE, LONGEST_SPIKE + 1)
    error, reading = (
        each[near] - np.sort(each.take(windows, mode="clip"))[:, LONGEST_SPIKE]
        for each in (errors, measured)
    )
    marked[near] = (np.abs(error) > limit) & (np.sign(error) * reading > np.abs(error) / 2)
    return marked


def _saturated(measured: Array, errors: Array, known: Mask, spread: float, times: float) -> Mask:
    """Mark the readings at the highest level, if they are many and the model goes beyond it."""
    at_top: Mask = measured == measured.max(
        where=known & (errors < times * spread), initial=-np.inf
    )
    short = -errors[at_top & known]
    if len(short) < SHORTEST_FLAT or np.mean(short < -2 * spread) > 0.1:
        return np.zeros_like(at_top)
    beyond = (short > times * spread).sum() >= SHORTEST_FLAT
    piled = short.mean() > spread / 2 and len(short) > 10 and not resolution(measured)
    return at_top if beyond or piled else np.zeros_like(at_top)


def classify_outputs(
    records: list[Record], expected: list[Array], floors: Array | None = None
) -> list[Kinds]:
    """Classify each output over all records together, so that short ones share a noise level."""
    gap = np.full((1, expected[0].shape[1]), np.nan)
    measured, fitted = (
        np.concatenate([part for each in signals for part in (each, gap)]).T
        for signals in ([record.outputs.values for record in records], expected)
    )
    known = [noise_floor(each) for each in measured] if floors is None else floors.tolist()
    kinds = np.array([classify(*each) for each in zip(measured, fitted, known, strict=True)]).T
    edges = accumulate((len(record) + 1 for record in records), initial=0)
    return [kinds[start : stop - 1] for start, stop in pairwise(edges)]


@np.errstate(over="ignore", invalid="ignore")
def filtered_predictions(model: Dynamics, record: Record) -> Array:
    """Predict one step ahead, feeding back the prediction in place of each bad reading."""
    inputs, measured = record.inputs.values, record.outputs.values
    memory, na = model.orders.memory, model.orders.na
    expected = np.full(measured.shape, np.nan)
    if len(record) <= memory:
        return expected
    expected[memory:] = model.explained(inputs, measured)
    errors = measured - expected
    limits = cutoff(len(record)) * error_deviations(errors, measured)
    gross = np.abs(errors) > limits
    if not na or not gross.any():
        return expected
    spoilt = np.append(gross.any(axis=1), np.ones(na, dtype=bool))
    cleaned = measured.copy()
    # A reading with no equation of its own is judged by its size and by the equations it enters.
    enters = np.lib.stride_tricks.sliding_window_view(spoilt[1:], na).any(axis=1)
    for signal, predicted in zip(cleaned.T, expected.T, strict=True):
        far = [np.zeros_like(enters), *suspects(signal)][-1]
        unchecked = far & enters & np.isnan(predicted)
        unchecked[:memory] = far[:memory] & spoilt[memory : 2 * memory].any()
        signal[unchecked] = predicted[unchecked] = interpolated(signal, far | np.isnan(signal))[
            unchecked
        ]
    driven = model.explained(inputs, np.zeros_like(measured))
    backwards = np.hstack(list(model.a[::-1]))
    for t in np.flatnonzero(spoilt[: len(record)]).tolist():
        expected[t] = driven[t - memory] + backwards @ cleaned[t - na : t].ravel()
        # After a bad run the predictions have drifted; a later equation vouches for the reading.
        if not spoilt[t + na] and (cleaned[t - na : t] != measured[t - na : t]).any():
            expected[t] = measured[t]
        cleaned[t] = np.where(np.abs(measured[t] - expected[t]) > limits, expected[t], measured[t])
    return expected


def fault_table(records: list[Record], inputs: list[Kinds], outputs: list[Kinds]) -> pd.DataFrame:
    """A row for each run of one kind in one channel, with the labels of its first and last rows."""
    parts: list[pd.DataFrame] = []
    for number, record in enumerate(records):
        channels = [*inputs[number].T, *outputs[number].T]
        for name, kinds in zip(
            [*record.inputs.names, *record.outputs.names], channels, strict=True
        ):
            starts, lengths = repeats(kinds)
            starts, lengths = starts[kinds[starts] > 0], lengths[kinds[starts] > 0]
            runs = {
                "record": number,
                "channel": name,
                "kind": np.array([kind.name.lower() for kind in Fault])[kinds[starts]],
                "first": record.labels_at(starts).to_flat_index(),
                "last": record.labels_at(starts + lengths - 1).to_flat_index(),
                "readings": lengths,
            }
            if len(starts) or not parts:
                parts.append(pd.DataFrame(runs))
    table = pd.concat(parts, ignore_index=True)
    return table if len(records) > 1 else table.drop(columns="record")
