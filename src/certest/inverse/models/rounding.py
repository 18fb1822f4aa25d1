"""An upper bound on the step to which replicates were rounded, for when none is declared."""

import numpy as np

from certest.common.checks import Array

_FINEST = 1e-5  # of an entry's range: a finer step cannot be told from floating point's own
_MOST_DIGITS = 6  # as many as single precision, and printf's %g, keep
ASK_FOR_RESOLUTION = (
    "Give that step as `resolution`: 0.01 for two decimals, for example, or 0 for exact values."
)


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


def require_unrounded(mean: Array, sd: Array) -> None:
    """Refuse summaries that cannot be taken as exact. One number does not bound its own step."""
    if not sd.all() or any(
        _last_places(_as_typed(np.ravel(each)[None])).any() for each in (mean, sd)
    ):
        raise ValueError(
            "Means and standard deviations do not show to which step they, or the measurements, "
            f"were rounded. {ASK_FOR_RESOLUTION}"
        )


def _last_places(values: Array) -> Array:
    """The place of each value's last digit that is not 0, or 0 if the value has many digits."""
    places, decades = np.zeros(values.shape), _decades(values)
    for digits in range(_MOST_DIGITS, 0, -1):
        place = 10 ** (decades + 1 - digits)
        multiples = values / place
        places = np.where(np.abs(multiples - np.rint(multiples)) < 1e-8, place, places)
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
    return np.where((np.abs(multiples - np.rint(multiples)) < 1e-3).all(axis=0), divisors, 0)
