"""The count of outliers for each coefficient, so that a rare category weakens only its own.

The small categories are set apart, with the changes of the fit that move them alone. Their rows act
on the other coefficients as outliers would, at most. Once those are bounded, a category's own
coefficient is a weighted quantile of its rows. docs/theory/outlier-proofs.md has the proof.
"""

import numpy as np
from numpy.typing import NDArray

from certest.common.checks import Array
from certest.regression.models.design_matrix import Design
from certest.regression.models.loss import Loss
from certest.regression.models.matrices import EPS
from certest.regression.outliers.counting import Count, count_outliers
from certest.regression.outliers.lone_rows import LoneRows, find_small_categories
from certest.regression.outliers.proofs.shares import safe_count

SMALL = 8  # rows for each certified outlier; a larger category is not what limits the count
MOST_APART = 0.25  # of the rows; more would leave no room for outliers


def coefficient_counts(
    design: Design, weights: Array, loss: Loss, whole: Count
) -> NDArray[np.intp]:
    """Return, (n,), how many outliers each coefficient is proved to survive."""
    reached, kept = safe_count(whole.shares), np.flatnonzero(weights)
    counts, apart = np.where(whole.lone.changes.any(axis=0), 0, reached), len(whole.lone.rows)
    most = max(2 * reached, 1)
    # Each category that is set apart costs the others a little, so the limit on size doubles.
    while (most := 2 * most) <= SMALL * (reached + 1):
        small = find_small_categories(design, kept, most)
        if len(small.rows) > MOST_APART * len(kept):
            break
        if len(small.rows) > apart:
            try:
                reached, found = _counts_apart(design, weights, loss, whole.gains.effort, small)
            except ValueError:  # the other rows do not determine the other coefficients
                break
            counts, apart = np.maximum(counts, found), len(small.rows)
    return counts


def _counts_apart(
    design: Design, weights: Array, loss: Loss, effort: float, small: LoneRows
) -> tuple[int, NDArray[np.intp]]:
    """Return the count of the rows outside the `small` categories, and that of each coefficient."""
    count = count_outliers(design, weights, loss, effort, apart=lambda *_: small)
    rows, safe = count.lone.rows, 1 + count.coordinates.rounding
    matrix = design.matrix[rows]
    signed = matrix @ small.changes.T
    pull = weights[rows] @ _gains_within(count, matrix, signed) * (1 + abs(loss.tilt)) / 2
    others = max(int(np.count_nonzero((count.shares + pull) * safe < 0.5)) - 1, 0)

    counts = np.full(matrix.shape[1], others)
    moves = np.abs(signed) * weights[rows, None]
    shared = np.count_nonzero(moves, axis=1) > 1  # such a row counts as an outlier of each
    groups = design.group_numbers(rows)
    for change, sizes in zip(small.changes, moves.T, strict=True):
        own = sizes * ~shared if groups is None else np.bincount(groups, sizes * ~shared)
        carried = sizes[shared].sum() + np.cumsum(np.sort(own)[::-1])
        survived = np.count_nonzero(carried * safe < (1 - abs(loss.tilt)) / 2 * sizes.sum())
        counts[change != 0] = np.minimum(counts[change != 0], survived)
    return safe_count(count.shares), counts


def _gains_within(count: Count, matrix: Array, moves: Array) -> Array:
    """Return s(x - centre) for the rows set apart, since a category absorbs its own centre."""
    targets, errors = count.coordinates.express(matrix[:, count.columns])
    centres = np.linalg.lstsq(moves, targets)[0]
    sizes = np.abs(targets) + np.abs(moves) @ np.abs(centres)
    errors += (len(centres) + 2) * EPS * sizes.sum(axis=1)
    return count.gains.of_targets(targets - moves @ centres, errors)
