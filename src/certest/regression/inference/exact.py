"""Confidence intervals that are exact for any symmetric errors: order statistics of batch fits.

A batch's coefficient is above the truth with probability at most 1/2, and likewise below. So the
interval from the k-th least to the k-th greatest of B misses with probability at most
2 P(Binomial(B, 1/2) < k). docs/theory/regression-methods.md has the proof.
"""

from dataclasses import dataclass
from zlib import crc32

import numpy as np
from numpy.typing import NDArray
from scipy.special import bdtr, ndtri

from certest.common.checks import Array
from certest.regression.models.balancing import in_robust_units
from certest.regression.models.design_matrix import indicator_changes, moved_rows
from certest.regression.models.loss import Loss
from certest.regression.models.matrices import EPS, low_median, probe, take_rows
from certest.regression.solvers.minimiser import Minimiser, minimise

MOST_BATCHES = 25, 8  # beyond the fewest, and more for each outlier; the width then hardly falls
JITTER = 0.01  # of the weights
ROUNDING = 1e3 * EPS


@dataclass(frozen=True)
class Batching:
    """The interval's ends are the `place`-th least and greatest of the fits of `count` batches."""

    count: int
    place: int
    outliers: int = 0  # that `place` allows for


def choose_batching(
    units: int, rows: int, side: int, level: float, outliers: int
) -> Batching | None:
    """Choose the batching that is expected to be narrowest; None if the table is too small.

    `units` is the number of rows or groups that can be assigned, and `side` that of coefficients.
    """
    fewest = 2 * outliers + int(np.ceil(1 - np.log2(1 - level)))
    most = min(fewest + MOST_BATCHES[0] + MOST_BATCHES[1] * outliers, units, rows // side)
    widths: dict[Batching, float] = {}
    for count in range(fewest, most + 1):
        # Each outlier spoils one batch at most, which moves an end by one place.
        place = int(np.sum(2 * bdtr(np.arange(count), count, 0.5) <= 1 - level)) - outliers
        if place > 0:
            # Blom's normal order statistic, times the error of a fit of so many rows.
            normal = -ndtri((place - 0.375) / (count + 0.25))
            widths[Batching(count, place, outliers)] = normal / np.sqrt(rows / count - side + 0.5)
    return min(widths, key=widths.__getitem__, default=None)


def checksum(responses: Array) -> int:
    """Return a seed for shuffling the rows, which does not depend on the unit of `responses`.

    The proof needs batches that are independent of the errors. A table may be sorted by its
    response, and a fixed seed would then put the same ranks together in every such table. The
    checksum acts as a fresh random seed for each table, and repeats its result.
    """
    sample = in_robust_units(responses[probe(len(responses))], centre=True)
    return crc32((sample.clip(-1e3, 1e3).astype(np.float32) + 0).tobytes())  # -0 + 0 is 0


def exact_intervals(
    design: Array,
    responses: Array,
    weights: Array | None,
    intercept: bool,
    groups: NDArray[np.intp] | None,
    batching: Batching,
) -> Array:
    """Return the intervals (m, n, 2). `groups`, (N,), numbered from 0, stay whole."""
    units = np.arange(len(design)) if groups is None else groups
    seeds, strata = [checksum(responses)], np.zeros(units.max() + 1)
    if batching.outliers:
        # Arbitrary rows could change the checksum and the categories, but not a fixed shuffle.
        seeds.append(0)
    else:
        np.minimum.at(strata, units, _rarest_categories(design, intercept))

    loss, lower, upper = Loss(1, 0, responses.shape[1]), [], []
    for random in map(np.random.default_rng, seeds):
        batches = _assign_batches(strata, batching.count, random)[units]
        # Unequal weights make each minimiser unique, so the solver's choice cannot favour a side.
        jittered = (1 if weights is None else weights) * (1 + JITTER * random.random(len(design)))
        ends = []
        for batch in range(batching.count):
            rows = np.flatnonzero(batches == batch)
            given = take_rows(design, rows), responses[rows], jittered[rows]
            ends.append(_ends(minimise(*given, loss, intercept)))
        ranked = np.sort(ends, axis=0)
        lower.append(ranked[batching.place - 1, ..., 0])
        upper.append(ranked[-batching.place, ..., 1])
    return np.stack([np.min(lower, axis=0), np.max(upper, axis=0)], axis=-1)


def _ends(fit: Minimiser) -> Array:
    """Return a batch's coefficients less and plus their rounding, (m, n, 2).

    One that the batch does not determine counts as infinite on both sides.
    """
    basis, estimates = fit.problem.basis, fit.coefficients.T
    sample = probe(len(basis.rows))
    sizes = low_median(
        np.abs(basis.rows[sample]) @ np.abs(fit.centred) + np.abs(fit.residuals[sample])
    )
    gains = np.abs(basis.uncentred(basis.whitener)).sum(axis=1) * np.sqrt(len(basis.rows))
    errors = ROUNDING * (np.abs(estimates) + np.outer(sizes, gains))
    errors[:, list(basis.dependent) if fit.converged else slice(None)] = np.inf
    return np.stack([estimates - errors, estimates + errors], axis=-1)


def _rarest_categories(design: Array, intercept: bool) -> Array:
    """Return a number (N,) for each row's rarest category: the least for the rarest, 0 for none."""
    categories = [moved_rows(design, each) for each in indicator_changes(design, intercept)]
    numbers = np.zeros(len(design))
    for at, rows in enumerate(sorted(categories, key=np.count_nonzero, reverse=True)):
        numbers[rows] = -1 - at
    return numbers


def _assign_batches(strata: Array, count: int, random: np.random.Generator) -> NDArray[np.intp]:
    """Shuffle the rows, or groups, and assign each stratum to the `count` batches in turn."""
    order = random.permutation(len(strata))
    order = order[np.argsort(strata[order], kind="stable")]
    batches = np.empty(len(order), dtype=np.intp)
    batches[order] = np.arange(len(order)) % count
    return batches
