"""Confidence intervals that are exact for any symmetric errors: order statistics of batch fits.

A batch's coefficient is above the truth with probability at most 1/2, and likewise below. So the
interval from the k-th least to the k-th greatest of B misses with probability at most
2 P(Binomial(B, 1/2) < k). docs/theory/regression-methods.md has the proof.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import bdtr, ndtri

from certest.common.checks import Array
from certest.regression.models.loss import Loss
from certest.regression.models.matrices import EPS, low_median, probe, take_rows
from certest.regression.solvers.fit import Minimiser, minimise

MOST_BATCHES = 25, 8  # beyond the fewest, and more for each outlier; the width then hardly falls
JITTER = 0.01  # of the weights
ROUNDING = 1e3 * EPS


@dataclass(frozen=True)
class Batching:
    """The interval's ends are the `place`-th least and greatest of the fits of `count` batches."""

    count: int
    place: int


def choose_batching(
    units: int, rows: int, side: int, level: float, outliers: int
) -> Batching | None:
    """Choose the batching that is expected to be narrowest; None if the table is too small.

    `units` is the number of rows or groups that can be dealt out, and `side` that of coefficients.
    """
    fewest = 2 * outliers + int(np.ceil(1 - np.log2(1 - level)))
    most = min(fewest + MOST_BATCHES[0] + MOST_BATCHES[1] * outliers, units, rows // side)
    best, narrowest = None, np.inf
    for count in range(fewest, most + 1):
        # Each outlier spoils one batch at most, which moves an end by one place.
        place = int(np.sum(2 * bdtr(np.arange(count), count, 0.5) <= 1 - level)) - outliers
        if place > 0:
            # Blom's normal order statistic, times the error of a fit of so many rows.
            width = -ndtri((place - 0.375) / (count + 0.25)) / np.sqrt(rows / count - side + 0.5)
            if width < narrowest:
                best, narrowest = Batching(count, place), width
    return best


def exact_intervals(
    design: Array,
    responses: Array,
    weights: Array | None,
    intercept: bool,
    groups: NDArray[np.intp] | None,
    batching: Batching,
) -> Array:
    """Return the intervals (m, n, 2). `groups`, (N,), numbered from 0, stay whole."""
    random = np.random.default_rng(0)
    batches = _deal(design, groups, batching.count, random)
    # Unequal weights make each minimiser unique, so the solver's choice cannot favour a side.
    weights = (1 if weights is None else weights) * (1 + JITTER * random.random(len(design)))
    loss, ends = Loss(1, 0, responses.shape[1]), []
    for batch in range(batching.count):
        rows = np.flatnonzero(batches == batch)
        ends.append(
            _ends(
                minimise(take_rows(design, rows), responses[rows], weights[rows], loss, intercept)
            )
        )
    ranked = np.sort(ends, axis=0)
    return np.stack([ranked[batching.place - 1, ..., 0], ranked[-batching.place, ..., 1]], axis=-1)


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


def _deal(
    design: Array, groups: NDArray[np.intp] | None, count: int, random: np.random.Generator
) -> NDArray[np.intp]:
    """Deal the rows, or groups, to `count` batches in turn, without looking at the responses.

    They are shuffled, since a table may be sorted by its response, and then sorted by their
    rarest category, so that each category is spread over the batches.
    """
    total = len(design)
    rarity = np.full(total, float(total * design.shape[1]))
    for at, column in enumerate(design.T):
        if len(levels := np.unique(column[probe(total)])) <= 2:
            others = column != levels[0]
            rare = others if 2 * others.sum() <= total else ~others
            rarity[rare] = np.minimum(rarity[rare], rare.sum() * design.shape[1] + at)
    if groups is not None:
        of_groups = np.full(groups.max() + 1, np.inf)
        np.minimum.at(of_groups, groups, rarity)
        rarity = of_groups
    order = random.permutation(len(rarity))
    order = order[np.argsort(rarity[order], kind="stable")]
    batches = np.empty(len(order), dtype=np.intp)
    batches[order] = np.arange(len(order)) % count
    return batches if groups is None else batches[groups]
