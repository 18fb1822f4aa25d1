"""Stage 1: screen the readings, with no model.

An input's fill values are wrong for certain. The other readings that are marked here are only kept
out of the first fit, and the chosen model then decides whether they are faults.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.ndimage import maximum_filter1d, median_filter

from certest.common.checks import Array
from certest.common.rounding import rounding_step
from certest.identification.noise_model import ENOUGH_FOR_A_MEDIAN, median
from certest.identification.readings.records import Mask, Record

# What loggers write for "no reading": runs of nines, and the ends of 16-bit and 32-bit integers.
FILL_VALUES = [99, 999, 999.9, 999.99, 9999, 9999.9, 99999, 999999, 2**15, 2**16, 2**31, 2**32]
HUGE = 1e20  # any number above this may be a fill value too
LARGEST_READING = 1e100  # the square of a larger one could overflow
FAR_OUT = 8  # in median deviations, which is 5.4 standard deviations of a Gaussian
FINEST_NOISE = 1e-8  # of a signal's spread; a recursion's rounding errors stay below it
SELDOM = 0.2  # the share of its values that a sensor repeats
RESPONSE = 10  # samples after a rare jump of an input, in which the outputs may jump too


def screened(record: Record, check_inputs: bool) -> tuple[Mask, Mask]:
    """Mark the doubtful inputs and outputs. Unless they are checked, inputs are trusted."""
    inputs, find = record.inputs.values, suspects if check_inputs else fill_values
    bad = np.array([find(signal) for signal in inputs.T], dtype=bool).T.reshape(inputs.shape)
    return bad, suspect_outputs(np.where(bad, np.nan, inputs), record.outputs.values)


def fill_values(signal: Array) -> Mask:
    """Mark the conventional codes for "no reading" that lie far beyond all other readings."""
    sizes = np.abs(signal)
    coded: Mask = np.isin(sizes, FILL_VALUES) | np.isin(sizes + 1, FILL_VALUES[-4:])
    coded |= sizes > HUGE
    others = signal[~coded & ~np.isnan(signal)]
    if coded.any():
        reach = FAR_OUT * np.ptp(others) if len(others) and np.ptp(others) else np.inf
        coded &= (np.abs(signal - median(others)) > reach) | (sizes > LARGEST_READING)
    return coded


def suspects(signal: Array) -> Mask:
    """Mark the spikes, by Hampel's filter, and the few readings that a wide gap sets apart."""
    marked = fill_values(signal)
    sizes = np.abs(signal - median(signal))
    largest = np.sort(sizes[sizes > 0])
    largest = largest[len(largest) * 3 // 4 :]
    if (gaps := np.flatnonzero(largest[1:] / FAR_OUT > largest[:-1])).size:
        marked |= sizes > largest[gaps[0]]
    rest = interpolated(np.where(marked, np.nan, signal))
    steps = np.abs(np.diff(rest))
    heights = np.abs(signal - median_filter(rest, 5, mode="mirror"))
    marked |= heights > FAR_OUT * median(steps[steps > 0])
    return marked


def suspect_outputs(inputs: Array, outputs: Array) -> Mask:
    """The `suspects` of each output, but for runs that may be the response to a pulse or a step."""
    jumps = np.abs(np.nan_to_num(np.diff(inputs, axis=0, prepend=inputs[:1])))
    rare = (jumps > FAR_OUT * jumps.mean(axis=0)).any(axis=1)
    responding = maximum_filter1d(rare, RESPONSE + 1, mode="constant", origin=RESPONSE // 2)
    marked, moves = np.zeros(outputs.shape, dtype=bool), jumps.any(axis=1).cumsum()
    for at, signal in enumerate(outputs.T):
        found = suspects(signal)
        starts, stops = runs_of(found)
        found[found] = np.repeat(~responding[starts], stops - starts)
        marked[:, at] = found | fill_values(signal) | _stuck(signal, moves)
    return marked


def _stuck(signal: Array, moves: Array) -> Mask:
    """Mark the long flat runs of a sensor that seldom repeats itself.

    The inputs must have moved in the run, or it must end by a jump. `moves` counts the samples
    so far at which an input changed.
    """
    starts, lengths = repeats(signal)
    chance = (np.count_nonzero(lengths > 1) + 1) / len(lengths)
    improbable = (lengths - 2) * np.log(chance) < -np.log(1e3 * len(lengths))
    driven = moves[starts + lengths // 2] > moves[starts]
    steps = np.nan_to_num(np.diff(signal[starts], append=signal[-1]))
    # A record with no noise leaves its rest by a jump too.
    is_noisy = 2 * np.count_nonzero(np.sign(steps[1:]) * np.sign(steps[:-1]) < 0) > len(steps)
    jumps = is_noisy & (np.abs(steps) > FAR_OUT * median(np.abs(steps)))
    return np.repeat(improbable & (driven | jumps) & (chance < SELDOM), lengths)


def noise_floor(signal: Array) -> float:
    """The least standard deviation that errors are taken to have: half of the sensor's step."""
    known = signal[~np.isnan(signal)]
    ordered = np.sort(known[:: len(known) // ENOUGH_FOR_A_MEDIAN | 1])
    centre = median(ordered)
    sizes = np.abs(ordered - centre)
    rounding = FINEST_NOISE * median(sizes[sizes > 0]) + 1e-13 * abs(centre)
    return max(rounding_step(ordered) / 2, rounding, 1e-80)


def repeats(signal: np.ndarray) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return the starts and lengths of the runs of equal readings, single ones included."""
    (edges,) = np.concatenate([[True], signal[1:] != signal[:-1], [True]]).nonzero()
    return edges[:-1], edges[1:] - edges[:-1]


def runs_of(marked: ArrayLike) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return the starts and stops of the runs of True."""
    padded = np.concatenate([[False], marked, [False]])
    (edges,) = (padded[1:] != padded[:-1]).nonzero()
    return edges[::2], edges[1::2]


def interpolated(signals: Array) -> Array:
    """Replace each NaN in `signals`, (T,) or (T, channels), by linear interpolation in time."""
    filled = signals.copy()
    for signal in np.atleast_2d(filled.T):
        if (unknown := np.isnan(signal)).any():
            times = np.flatnonzero(~unknown)
            missing = np.flatnonzero(unknown)
            signal[missing] = np.interp(missing, times, signal[times]) if len(times) else 0
    return filled
