"""The default's check: find gross outliers, and test whether they bias the plain fit.

1. The S-estimate gives a fit with a breakdown point of one half.
2. A forward search from it admits all rows that it can predict. The others are the gross outliers.
3. The loss is minimised on the M admitted rows. If they reject the plain fit in favour of that one,
   the gross outliers are excluded.

The test is the likelihood ratio under Laplace errors, for which least absolute deviations is the
maximum-likelihood fit: 2 M log(plain loss / own loss) against chi-squared. Remote outliers on one
side shift a median by a bias, not by chance, so then any gain suffices.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtri

from certest.common.checks import Array
from certest.common.threads import blas_threads_for
from certest.regression.breakdown.forward_search import Bulk, forward_search
from certest.regression.breakdown.s_estimate import s_estimate
from certest.regression.breakdown.standard import standardise
from certest.regression.models.design_matrix import indicator_changes, moved_rows
from certest.regression.models.loss import Loss
from certest.regression.models.matrices import probe, row_lengths, take_rows
from certest.regression.solvers.minimiser import Minimiser, minimise

Mask = NDArray[np.bool_]

SEARCH_STEPS = 6  # the forward search needs only a rough start
LEVEL = 0.01
LEAST_INFLUENCE = 1.5  # in standard errors; the test needs at least 2.6 under Laplace errors
REMOTE = 20  # in scales, beyond the tail of a skewed law
LEAST_SHIFT = 0.5  # in standard errors; it lowers a 95% interval's coverage to 92%
OUTSIDE = 1.25  # times the distance in X of the farthest sound row
# With more rows, the far end of any skewed tail would count as a bias, of 0.02 scales or less.
MOST_ROWS = 50_000


@dataclass(frozen=True, eq=False)
class CheckedFit:
    """The plain fit, and the one that replaces it if gross outliers, or `faults`, bias it."""

    plain: Minimiser
    chosen: Minimiser  # `plain` itself, or the fit of the rows that are not `excluded`
    has_spare_rows: bool  # without them, nothing is checked
    checked: list[int]  # the outputs that could be checked
    faults: Mask  # (N,)
    excluded: Mask  # (N,)


def fit_checked(
    design: Array,
    responses: Array,
    weights: Array | None,
    loss: Loss,
    intercept: bool,
    groups: NDArray[np.intp] | None = None,
) -> CheckedFit:
    """Minimise the loss, leaving out the rows that bias it. The arguments are those of `minimise`.

    `groups`, (N,), numbers from 0 the sets of rows that fail together. One that is mostly faults
    is excluded whole.
    """
    plain = minimise(design, responses, weights, loss, intercept)
    basis = plain.problem.basis
    standard = standardise(design, weights, intercept, basis)
    checked = [
        at
        for at, column in enumerate(responses.T)
        if standard.has_spare_rows and not _is_binary(column)
    ]
    faults, most, influence = np.zeros(len(design), dtype=bool), len(design) // 2, 0.0
    floors, one_sided = [], False
    with blas_threads_for(standard.rank):
        for at in checked:
            output = standard.output(responses[:, at], loss.dead_zone / 2)
            bulk = forward_search(output, s_estimate(output, SEARCH_STEPS))
            rows, own_influence, own_side = _faults_and_influence(bulk, loss.tilt)
            faults[rows] = True
            most, influence = max(most, len(rows)), max(influence, own_influence)
            one_sided |= own_side
            floors.append(output.floor)

    plain_kept = CheckedFit(
        plain, plain, standard.has_spare_rows, checked, faults, np.zeros_like(faults)
    )
    if influence < LEAST_INFLUENCE and not one_sided:  # the test would find nothing
        return plain_kept
    dropped = _whole_groups(faults & ~_in_noisy_categories(design, intercept, faults), groups)
    dropped = _farthest(dropped, basis.row_norms, most)
    if not dropped.any():
        return plain_kept
    kept = np.flatnonzero(~dropped)
    given = take_rows(design, kept), responses[kept], standard.weights_at(kept)
    refit = minimise(*given, loss, intercept)
    rank = refit.problem.basis.rank
    losses = (
        _mean_losses(residuals, refit)[checked] + floors
        for residuals in (plain.residuals[kept], refit.residuals)
    )
    ratio = 2 * _effective_rows(refit) * np.subtract(*map(np.log, losses)).max()
    by_chance = 1e-6 if one_sided else chdtri(rank, LEVEL / loss.outputs)
    # The rank rises if a row was so large that the plain fit lost the others in rounding.
    if rank > basis.rank or (rank == basis.rank and ratio > by_chance):
        return replace(plain_kept, chosen=refit, excluded=dropped)
    return plain_kept


def _in_noisy_categories(design: Array, intercept: bool, faults: Mask) -> Mask:
    """Mark the categories that are mostly `faults`, so that their other rows are no majority."""
    noisy = np.zeros_like(faults)
    for change in indicator_changes(design, intercept):
        rows = moved_rows(design, change)
        if 2 * np.count_nonzero(rows & faults) > np.count_nonzero(rows):
            noisy |= rows
    return noisy


def _mean_losses(residuals: Array, fit: Minimiser) -> Array:
    """Return each output's mean loss, (m,), for weighted `residuals` in the rows of `fit`."""
    weights, tilt = fit.problem.weights, fit.problem.loss.tilt
    total = len(residuals) if weights is None else weights.sum()
    losses: Array = ((np.abs(residuals) + tilt * residuals) / total).sum(axis=0)
    return losses


def _effective_rows(fit: Minimiser) -> float:
    weights, rows = fit.problem.weights, float(len(fit.residuals))
    if weights is not None:
        rows = float(1 / np.sum((weights / weights.sum()) ** 2))
    return min(rows, MOST_ROWS)


def _is_binary(responses: Array) -> bool:
    """Whether there are two values. The rarer one would always look like a fault."""
    return len(np.unique(responses[probe(len(responses))])) == 2


def _faults_and_influence(bulk: Bulk, tilt: float) -> tuple[NDArray[np.intp], float, bool]:
    """Return the faults, how far they can move the plain fit, and whether they lie on one side.

    A row acts by the sign of its residual alone. So to first order the move, in standard errors,
    is the length of sum_k w_k sign(r_k) x_k in the metric of the sound rows.
    """
    design = bulk.output.design
    picked, residuals = _faults_in_x(bulk) if tilt else bulk.faults()
    if not len(picked):
        return picked, 0.0, False
    total, signs = len(design.design), np.sign(residuals)
    scores, squares = signs + tilt, float(total)
    if design.weights is not None:
        weights = design.weights / design.weights.max()
        scores, squares = scores * weights[picked], float(weights @ weights)
    with np.errstate(over="ignore", invalid="ignore"):
        score = np.array([column.take(picked) @ scores for column in design.design.T])
        score -= scores.sum() * design.centre
        influence = np.nan_to_num(
            np.linalg.norm(score @ design.transform @ bulk.whitener), nan=np.inf
        )
    remote = np.abs(residuals) / REMOTE > bulk.scale
    surplus = abs(signs @ remote) - np.count_nonzero(~remote)  # a long tail has none
    one_sided = surplus > np.sqrt(max(chdtri(1, LEVEL) * remote.sum(), LEAST_SHIFT**2 * total))
    return picked, float(influence / np.sqrt((1 - tilt**2) * squares)), bool(one_sided)


def _faults_in_x(bulk: Bulk) -> tuple[NDArray[np.intp], Array]:
    """Return the faults that lie well outside the sound rows in X, and their residuals.

    An outer quantile is meant to follow extreme responses, so for it only a wrong x is a fault.
    """
    design = bulk.output.design
    lengths = row_lengths(design.sampled[0] @ bulk.whitener)
    limit = OUTSIDE * lengths[bulk.sound].max()
    if lengths.max() <= limit:  # the sample favours such rows, so the table has none that matter
        return np.empty(0, dtype=np.intp), np.empty(0)
    faults, residuals = bulk.faults()
    rows = design.express(take_rows(design.design, faults))[0]
    outside = row_lengths(rows @ bulk.whitener) > limit
    return faults[outside], residuals[outside]


def _whole_groups(faults: Mask, groups: NDArray[np.intp] | None) -> Mask:
    if groups is None:
        return faults
    whole: Mask = faults | (2 * np.bincount(groups, faults) > np.bincount(groups))[groups]
    return whole


def _farthest(dropped: Mask, distances: Array, most: int) -> Mask:
    """With faults in many outputs most rows can have one; drop the `most` farthest out in X."""
    if np.count_nonzero(dropped) <= most:
        return dropped
    farthest = np.zeros_like(dropped)
    farthest[np.argsort(-distances * dropped, kind="stable")[:most]] = True
    return farthest
