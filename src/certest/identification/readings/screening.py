"""What a signal shows without a model: its runs, its resolution and its far-out readings.

Nothing here decides that a reading is bad. It proposes, and the fits test the proposals.
"""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.ndimage import median_filter

from certest.common.checks import Array
from certest.identification.readings.records import Mask

FAR_OUT = 8  # in median deviations, which is 5.4 standard deviations of a Gaussian
MOST_TIERS = 3
FINEST_NOISE = 1e-8  # of a signal's spread; a recursion's rounding errors stay below it
SAMPLED = 20_000
ENOUGH = 4_000  # values for a median or a scale


def runs_of(marked: ArrayLike) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return the starts and stops of the runs of True."""
    padded = np.concatenate([[False], marked, [False]])
    (edges,) = (padded[1:] != padded[:-1]).nonzero()
    return edges[::2], edges[1::2]


def repeats(signal: np.ndarray) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return the starts and lengths of the runs of equal readings, single ones included."""
    (edges,) = np.concatenate([[True], signal[1:] != signal[:-1], [True]]).nonzero()
    return edges[:-1], edges[1:] - edges[:-1]


def repeat_weights(signal: Array) -> Array:
    """Count each run of equal readings as one, so that no flat stretch can outvote the rest."""
    lengths = repeats(signal)[1]
    return np.ones(len(signal)) if len(lengths) == len(signal) else (1 / lengths).repeat(lengths)


def thinned(values: Array) -> Array:
    """At most about `ENOUGH` of the known `values`."""
    some = values[:: len(values) // ENOUGH | 1]
    known: Array = some[~np.isnan(some)]
    return known if len(known) else values[~np.isnan(values)]


def middle(values: Array) -> float:
    """The upper median of the known `values`, or 0 if there is none."""
    known = thinned(values)
    return float(np.partition(known, len(known) // 2)[len(known) // 2]) if len(known) else 0.0


def typical_size(deviations: Array) -> float:
    """The median size of the deviations that are not 0."""
    sizes = np.abs(deviations)
    return middle(sizes[sizes > 0])


def resolution(signal: Array) -> float:
    """The step between a coarse sensor's levels, or 0 if the readings lie on no even ladder."""
    ordered = np.sort(thinned(signal))
    gaps = ordered[1:] - ordered[:-1]
    gaps = gaps[gaps > 0]
    if not 2 <= len(gaps) < len(ordered) / 2:
        return 0.0
    step = middle(gaps)
    return step if middle(np.abs(gaps - step)) < 0.1 * step else 0.0


def noise_floor(signal: Array) -> float:
    """The least scale that residuals can be taken to have: within it, the loss is a square."""
    ordered = np.sort(thinned(signal))
    if not len(ordered):
        return 1e-80
    centre = float(ordered[len(ordered) // 2])
    rounding = FINEST_NOISE * typical_size(ordered - centre) + 1e-13 * abs(centre)
    return max(resolution(ordered) / 2, _last_decimal(ordered) / 2, rounding, 1e-80)


def _last_decimal(ordered: Array) -> float:
    """The last decimal place that the readings were written to, if far below their spread."""
    spread = float(ordered[len(ordered) * 9 // 10] - ordered[len(ordered) // 10])
    if not 1e-100 < spread < 1e100:
        return 0.0
    places = 10.0 ** (math.floor(math.log10(spread)) - np.arange(1, 9))
    levels = ordered[1:][ordered[1:] > ordered[:-1]]
    multiples = levels[:: len(levels) // 100 + 1].clip(-1e100, 1e100) / places[:, None]
    whole = (np.abs(multiples - np.rint(multiples)) < 1e-3).all(axis=1)
    # Readings that are whole in the coarsest of these places may simply be exact.
    return float(places[whole.argmax()]) if whole.any() and not whole[0] else 0.0


def suspects(signal: Array) -> list[Mask]:
    """Return growing sets of readings that may be bad: tiers of far-out ones, and then spikes."""
    sizes = np.abs(signal - middle(signal))
    sets, far = [], sizes / FAR_OUT > typical_size(sizes)
    if far.any():
        ordered = np.sort(sizes[far])
        jumps = np.diff(np.log(ordered))
        widest = np.sort(np.argsort(-jumps)[: MOST_TIERS - 1])[::-1]
        sets = [sizes > ordered[at] for at in widest if jumps[at] > 1] + [far]
    steps = np.abs(np.diff(signal))
    limit = FAR_OUT * typical_size(steps)
    if (steps > limit).any():
        whole = interpolated(signal, np.isnan(signal))
        spikes = np.abs(signal - median_filter(whole, 5, mode="mirror")) > limit
        if (spikes & ~far).any():
            # Spikes alone, too: a sound step can be far out.
            sets += [spikes, spikes | far] if (far & ~spikes).any() else [spikes]
    return sets


def interpolated(signal: Array, unknown: Mask) -> Array:
    """Bridge the `unknown` readings with straight lines."""
    if not unknown.any():
        return signal
    if unknown.all():
        return np.zeros_like(signal)
    bridged = signal.copy()
    bridged[unknown] = np.interp(
        np.flatnonzero(unknown), np.flatnonzero(~unknown), signal[~unknown]
    )
    return bridged
