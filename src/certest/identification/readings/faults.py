"""Stage 4: list the readings that the chosen model shows to be faults, and name their kinds.

A fault jumps away from the model and back, or stays flat while the model moves. A large error that
comes and goes smoothly is a disturbance or the model's own misfit, and is not listed.
"""

from enum import IntEnum

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.ndimage import median_filter, percentile_filter
from scipy.signal import fftconvolve

from certest.common.checks import Array
from certest.common.rounding import coarse_step
from certest.identification.noise_model import deviation
from certest.identification.readings.records import Mask, Record
from certest.identification.readings.screening import (
    fill_values,
    noise_floor,
    repeats,
    runs_of,
)

Kinds = NDArray[np.int8]  # a `Fault` for each reading
LONGEST_SPIKE = 2
SHORTEST_FLAT = 3
NEIGHBOURS = 11
FEWEST_TO_JUDGE = 20  # readings; fewer do not show how large an ordinary error is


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


def output_faults(measured: Array, expected: Array, suspect: Mask) -> Kinds:
    """Classify the readings of one output, of which screening found some `suspect`."""
    kinds = np.zeros(len(measured), dtype=np.int8)
    known = np.isfinite(expected) & ~np.isnan(measured)
    if known.sum() >= FEWEST_TO_JUDGE:
        kinds[known] = _classified(measured[known], (measured - expected)[known], suspect[known])
    return np.where(kinds > 0, kinds, named_runs(measured, fill_values(measured)))


def _classified(measured: Array, errors: Array, suspect: Mask) -> Kinds:
    starts, lengths = repeats(measured)
    floor, times = noise_floor(measured), cutoff(len(errors))
    # A run of equal readings counts once, so that no flat stretch sets the noise level.
    spread = deviation(errors[starts], floor)
    gross = np.abs(errors) > times * spread
    allowed = times * _ordinary_jumps(measured, errors, starts, floor)
    heights = np.abs(errors - median_filter(errors, 2 * LONGEST_SPIKE + 1, mode="mirror"))
    spikes = heights > np.fmax(allowed[:-1], allowed[1:])
    beyond_misfit = suspect & gross & (np.abs(errors) > np.ptp(measured - errors) / 2)
    kinds = named_runs(measured, spikes | beyond_misfit | _bursts(errors, gross, allowed))

    if (flat := lengths >= SHORTEST_FLAT).any():
        swing = np.maximum.reduceat(errors, starts) - np.minimum.reduceat(errors, starts)
        stuck = flat & (swing > times * spread) & np.logical_or.reduceat(gross, starts)
        kinds[np.repeat(stuck, lengths)] = Fault.FROZEN
        # The reading that is held was the last sound one, unless the sensor jumped to it.
        kinds[starts[stuck & ~gross[starts]]] = Fault.NONE
        jumped = np.abs(measured[starts] - measured[starts - 1]) > times * spread
        dropped = stuck & ((gross[starts] & jumped) | (starts == 0))
        kinds[np.repeat(dropped, lengths)] = Fault.DROPOUT
    for sign in (1, -1):
        kinds[_saturated(sign * measured, sign * errors, spread, times)] = Fault.SATURATION
    return kinds


def named_runs(measured: Array, bad: Mask) -> Kinds:
    """Call each run of `bad` readings a spike, a burst or, if it is flat, a dropout."""
    kinds = np.zeros(len(bad), dtype=np.int8)
    if bad.any():
        starts, stops = runs_of(bad)
        names = np.where(stops - starts > LONGEST_SPIKE, Fault.BURST, Fault.SPIKE)
        kinds[bad] = np.repeat(names, stops - starts)
        lengths = repeats(measured)[1]
        kinds[bad & np.repeat(lengths >= SHORTEST_FLAT, lengths)] = Fault.DROPOUT
    return kinds


def _ordinary_jumps(measured: Array, errors: Array, changes: np.ndarray, floor: float) -> Array:
    """The standard deviation of the errors' jump into each sample, and out of the last.

    Misfit makes it greater where the errors are changing anyway, and where the model jumps too.
    """
    jumps, moves = np.abs(np.diff(errors)), np.abs(np.diff(measured - errors))
    overall = deviation(jumps[changes[1:] - 1], floor)
    nearby = percentile_filter(jumps, 30, NEIGHBOURS, mode="mirror")
    usual_move = np.sqrt((moves**2).sum() / max(len(moves), 1)) + 1e-300
    sizes = np.fmax(overall * np.fmax(moves / usual_move, 1), nearby)
    return np.pad(sizes, 1, constant_values=overall)


def _bursts(errors: Array, gross: Mask, allowed: Array) -> Mask:
    """Mark the runs of `gross` errors that begin and end with a jump of most of their size."""
    starts, stops = runs_of(gross)
    padded, marked = np.pad(errors, 1), gross.copy()
    jumps = np.abs(np.diff(padded))
    begin, end = (
        jumps[at] > np.fmax(np.abs(padded[inside]) / 2, allowed[at])
        for at, inside in [(starts, starts + 1), (stops, stops)]
    )
    marked[gross] = np.repeat(begin & end, stops - starts)
    return marked


def _saturated(measured: Array, errors: Array, spread: float, times: float) -> Mask:
    """Mark the readings at the highest level, if they are many and the model goes beyond it."""
    at_top: Mask = measured == measured.max(where=errors < times * spread, initial=-np.inf)
    short = -errors[at_top]
    if len(short) < SHORTEST_FLAT or np.mean(short < -2 * spread) > 0.1:
        return np.zeros_like(at_top)
    beyond = (short > times * spread).sum() >= SHORTEST_FLAT
    piled = short.mean() > spread / 2 and len(short) > 10 and not coarse_step(measured)
    return at_top if beyond or piled else np.zeros_like(at_top)


def were_applied(departures: Array, errors: Array, impulse_responses: Array) -> Mask:
    """Mark the `departures` of the inputs from their neighbours, (T, q), that the plant followed.

    `errors`, (T, p), are those of a run without them, and the responses are (q, p, samples).
    A matched filter estimates how much of each departure the outputs show.
    """
    scales = np.array([deviation(each, 1e-100) for each in errors.T])[:, None]
    patterns, seen = impulse_responses / scales, np.nan_to_num(errors.T) / scales
    matched = fftconvolve(seen[None], patterns[..., ::-1], axes=2)[..., patterns.shape[2] - 1 :]
    shown = matched.sum(axis=1).T / (patterns**2).sum(axis=(1, 2))
    return np.asarray(shown / departures > 0.5)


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
            if parts and not len(starts):
                continue
            runs = {
                "record": number,
                "channel": name,
                "kind": np.array([kind.name.lower() for kind in Fault])[kinds[starts]],
                "first": record.labels_at(starts).to_flat_index(),
                "last": record.labels_at(starts + lengths - 1).to_flat_index(),
                "readings": lengths,
            }
            parts.append(pd.DataFrame(runs))
    table = pd.concat(parts, ignore_index=True)
    return table if len(records) > 1 else table.drop(columns="record")
