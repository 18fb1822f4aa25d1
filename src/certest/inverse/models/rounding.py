"""Find the step to which measured values were rounded when they were recorded."""

from collections.abc import Sequence

import numpy as np

from certest.common.checks import Array

_FINEST = 1e-5  # of an entry's range: a finer step cannot be told from floating point's own
_MOST_DECIMALS = 9


def recorded_steps(columns: Sequence[Array]) -> Array:
    """Steps (m, n), from the replicates (r_j, m) of each column; 0 where none shows.

    An entry's step is the largest of which all its replicates' differences are multiples, so it
    is never below the true one. An entry that never varies takes the coarsest step that its row,
    the table's significant digits or its own decimals suggest.
    """
    steps = np.column_stack(
        [np.maximum(_common_divisors(s), _common_divisors(_as_typed(s))) for s in columns]
    )
    varies = np.column_stack([np.ptp(samples, axis=0) > 0 for samples in columns])
    if not varies.any():
        raise ValueError(
            "The replicates are all the same, so they show nothing of their errors. Give the "
            "step to which they were recorded, as `resolution`."
        )
    of_rows = np.where(varies, steps, np.inf).min(axis=1, keepdims=True)
    of_rows[np.isinf(of_rows)] = steps.max()
    # With a fixed number of significant digits, larger values have coarser steps.
    sizes = np.column_stack([np.abs(samples).max(axis=0) for samples in columns])
    decades = 10 ** np.floor(np.log10(np.maximum(sizes, np.finfo(float).tiny)))
    of_digits = decades * (steps[varies] / decades[varies]).min()
    of_decimals = printed_steps(*(np.column_stack([s[at] for s in columns]) for at in (0, 1, 2)))
    return np.where(varies, steps, np.max(np.broadcast_arrays(of_rows, of_digits, of_decimals), 0))


def printed_steps(*tables: Array) -> Array:
    """(m, n): the place of the last decimal in tables of one format, up to 1; 0 if they have many.

    Rows or columns may each have their own. An entry that happens to end in 0 takes theirs.
    """
    values = _as_typed(np.stack(tables))
    places = np.zeros(values.shape[1:])
    for decimals in range(_MOST_DECIMALS, -1, -1):
        places[(np.round(values, decimals) == values).all(axis=0)] = 10.0**-decimals
    of_rows = places.min(axis=1) * values.any(axis=(0, 2))
    return np.asarray(np.maximum.outer(of_rows, places.min(axis=0) * values.any(axis=(0, 1))))


def _as_typed(values: Array) -> Array:
    """Numbers that were kept in single precision, as the decimals that they stand for."""
    single = np.clip(values, -1e38, 1e38).astype(np.float32)
    return single.astype(str).astype(float) if (single == values).all() else values


def _common_divisors(samples: Array) -> Array:
    """Euclid's algorithm on each entry's differences."""
    gaps = np.diff(np.sort(samples, axis=0), axis=0)
    finest, divisors = _FINEST * gaps.sum(axis=0), np.zeros(samples.shape[1])
    for rest in gaps:
        while (going := rest > finest).any():
            quotients = np.rint(divisors / np.where(going, rest, 1))
            divisors, rest = (
                np.where(going, rest, divisors),
                np.where(going, np.abs(divisors - quotients * rest), 0),
            )
    multiples = gaps / np.where(divisors > 0, divisors, 1)
    return np.where((np.abs(multiples - np.rint(multiples)) < 1e-3).all(axis=0), divisors, 0)
