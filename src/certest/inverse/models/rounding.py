"""Find the step to which measured values were rounded when they were recorded."""

from collections.abc import Sequence

import numpy as np

from certest.common.checks import Array

_FINEST = 1e-5  # of an entry's range: a finer step cannot be told from floating point's own
_MOST_DECIMALS = 9


def recorded_steps(columns: Sequence[Array]) -> Array:
    """Steps (m, n), from the replicates (r_j, m) of each column; 0 where none shows.

    An entry's step is the largest of which all its replicates' differences are multiples, so it
    is never below the true one. An entry that never varies takes the step of its row, or else the
    coarsest of the table.
    """
    steps = np.column_stack([_common_divisors(samples) for samples in columns])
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
    return np.where(varies, steps, np.maximum(of_rows, of_digits))


def printed_steps(values: Array) -> Array:
    """For each row of `values` (m, k), the place of its last decimal; 0 if it has many."""
    steps = np.zeros(len(values))
    for decimals in range(_MOST_DECIMALS, -1, -1):
        steps[(np.round(values, decimals) == values).all(axis=1)] = 10.0**-decimals
    return steps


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
