"""The step to which values were rounded, as far as the values show it.

`rounding_step` detects the step of one instrument from many readings, some of which may be
faulty. `largest_steps` bounds the step of each entry of a matrix from a few replicates.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from certest.common.checks import Array

_FINEST = 1e-5  # of an entry's range: a finer step cannot be told from floating point's own
_MOST_DIGITS = 6  # as many as single precision, and printf's %g, keep
_SINGLE_PRECISION = 2.0**-20  # of the readings' size: a finer step may be the number format's own
_JITTER = 0.1  # in steps: a converter's levels move by this much when they are printed
_ON_THE_GRID = 0.75  # the share of gaps that must be whole steps; a faulty level spoils two


def rounding_step(values: NDArray[Any]) -> float:
    """The step of the grid on which the repeated `values` lie, or 0 if they show none.

    Continuous noise leaves no ties, and faulty readings seldom do. A step is a gap between levels
    that occurs twice, and of which most gaps between repeated values are multiples. Being a gap,
    it is never below the step of values that all lie on one grid.
    """
    levels, counts = np.unique(values[np.isfinite(values)].astype(float), return_counts=True)
    is_nearly_constant = (counts > 1).sum() == 1 and 2 * len(levels) <= counts.sum()
    if len(repeated := levels if is_nearly_constant else levels[counts > 1]) < 2:
        return 0.0
    gaps, all_gaps = np.sort(np.diff(repeated)), np.diff(levels)
    finest = _SINGLE_PRECISION * np.abs(np.median(repeated))
    if len(gaps) == 1 and gaps[0] > finest:  # any two values lie on a grid, so 0 must confirm it
        multiples = repeated / gaps[0]
        if np.abs(multiples).min() > 0.5 and _is_whole(multiples, 1e-3).all():
            return float(gaps[0])
    # Where the readings are sparse on their grid, only the least gaps are single steps.
    for step in (gaps[(len(gaps) - 1) // 2], gaps[0], all_gaps.min()):
        recurs = step > finest and np.sum(np.abs(all_gaps - step) < _JITTER * step) > 1
        with np.errstate(over="ignore", invalid="ignore"):  # a fill value may be near 1e308
            if recurs and np.mean(_is_whole(gaps / step, _JITTER)) >= _ON_THE_GRID:
                return float(step)
    return 0.0


def coarse_step(values: NDArray[Any]) -> float:
    """`rounding_step`, if most `values` are ties and the commonest has a neighbour that repeats.

    Outliers can lie on a grid of their own, but then seldom one step from the sound readings.
    """
    levels, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    if not 1 < len(levels) <= counts.sum() / 2:
        return 0.0
    neighbours = levels[counts > 1] if (counts > 1).sum() > 1 else levels
    step, distances = rounding_step(values), np.abs(neighbours - levels[counts.argmax()])
    return step if (np.abs(distances - step) < _JITTER * step).any() else 0.0


def largest_steps(samples: Array) -> Array:
    """The coarsest rounding that could have given each column of `samples` (r, m).

    Values that were rounded to one step differ by multiples of it, so the step is at most the
    greatest common divisor of their differences. Values that are all equal bound nothing, and give
    infinity. Values that share no step give 0.
    """
    samples = _as_typed(samples)
    gaps = np.diff(np.sort(samples, axis=0), axis=0)
    steps = _common_divisors(gaps)
    # With fixed significant digits, each further decade has ten times the step.
    decades = _decades(samples)
    highest = decades.max(axis=0)
    lowest = np.where(samples != 0, decades, highest).min(axis=0)
    of_highest = np.where(decades == highest, _last_places(samples), np.inf).min(axis=0)
    steps = np.maximum(steps, np.minimum(of_highest, steps * 10 ** np.minimum(highest - lowest, 9)))
    # A coarse instrument repeats its values, also if a later rounding hides their divisor.
    least_gap = np.where(gaps > 0, gaps, np.inf).min(axis=0)
    return np.asarray(np.where((gaps == 0).any(axis=0), np.maximum(steps, least_gap), steps))


def has_few_digits(values: Array) -> bool:
    """Whether some of the `values` have so few significant digits that they look rounded."""
    return bool(_last_places(_as_typed(np.ravel(values)[None])).any())


def _last_places(values: Array) -> Array:
    """The place of each value's last digit that is not 0, or 0 if the value has many digits."""
    places, decades = np.zeros(values.shape), _decades(values)
    for digits in range(_MOST_DIGITS, 0, -1):
        place = 10 ** (decades + 1 - digits)
        multiples = values / place
        places = np.where(_is_whole(multiples, 1e-8), place, places)
    return np.where(values == 0, 0, places)


def _decades(values: Array) -> Array:
    return np.asarray(np.floor(np.log10(np.maximum(np.abs(values), 1e-100))))


def _as_typed(values: Array) -> Array:
    """Decimals that were kept in single precision, as they were typed. Other values stay."""
    single = np.clip(values, -1e38, 1e38).astype(np.float32)
    if not (single == values).all():
        return values
    typed = single.astype(str).astype(float)
    return np.where(((_last_places(typed) > 0) | (typed == 0)).all(axis=0), typed, values)


def _common_divisors(gaps: Array) -> Array:
    """Euclid's algorithm on each column of `gaps`."""
    finest, divisors = _FINEST * gaps.sum(axis=0), np.zeros(gaps.shape[1])
    for rest in gaps:
        while (going := rest > finest).any():
            quotients = np.rint(divisors / np.where(going, rest, 1))
            divisors, rest = (
                np.where(going, rest, divisors),
                np.where(going, np.abs(divisors - quotients * rest), 0),
            )
    multiples = gaps / np.where(divisors > 0, divisors, 1)
    return np.where(_is_whole(multiples, 1e-3).all(axis=0), divisors, 0)


def _is_whole(multiples: Array, tolerance: float) -> NDArray[np.bool_]:
    return np.asarray(np.abs(multiples - np.rint(multiples)) < tolerance)
