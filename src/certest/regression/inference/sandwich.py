"""The sandwich covariance of an M-estimate, which allows each row, or group, its own variance.

The covariance is A^-1 B A^-1, with A = sum_k w_k H_k (x) x_k x_k' and B the sum of the squared
scores w_k g_k (x) x_k, for the loss's gradient g_k and Hessian H_k. All of it is in the orthonormal
coordinates of the basis, so a result is (m, rank, rank): one block for each output.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from certest.common.checks import Array
from certest.regression.models.basis import Basis
from certest.regression.models.loss import Loss
from certest.regression.models.matrices import product_lengths, weighted_grams

NOTABLE = 0.01  # the sum of a group's hat values; a lighter group's correction is under 1%
ALONE = 1 - 1e-7
AT_KINK = 1e-7  # in standard deviations
# With these, standard errors on real tables are nearest to the bootstrap's, and intervals cover.
BANDWIDTH, ROUNDS = 0.85, 3


@dataclass(frozen=True, eq=False)
class Clusters:
    """The group of each row of `basis`, numbered from 0 without a gap."""

    basis: Basis
    numbers: NDArray[np.intp]

    @property
    def count(self) -> int:
        return int(self.numbers.max()) + 1

    def members(self, groups: NDArray[np.intp]) -> list[NDArray[np.intp]]:
        """Return the rows of each of `groups`."""
        order, ends = self._sorted
        return [order[ends[group] : ends[group + 1]] for group in groups]

    def meat(self, rows: Array, scores: Array) -> Array:
        """Return the sum of the squared totals, over each group, of `scores` (x) `rows`.

        The fit shrinks a group's total by I - H, for its block H of the hat matrix. As in Bell and
        McCaffrey's correction, each total is multiplied by (I - H)^(-1/2).
        """
        totals = np.array(
            [[np.bincount(self.numbers, score * row) for row in rows.T] for score in scores.T]
        )
        for group, (hats, axes) in self._hat_blocks.items():
            factors = (hats < ALONE) / np.sqrt(1 - hats.clip(max=ALONE))
            totals[..., group] = totals[..., group] @ (axes * factors) @ axes.T
        stacked = totals.reshape(-1, self.count)
        meat: Array = stacked @ stacked.T
        return meat

    @property
    def lone_directions(self) -> Array:
        """(rank, L): the changes of the fit that move one group alone, as its own dummy does."""
        found = [axes[:, hats >= ALONE] for hats, axes in self._hat_blocks.values()]
        return np.hstack([np.empty((self.basis.rank, 0)), *found])

    @cached_property
    def _sorted(self) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        ends = np.append(0, np.cumsum(np.bincount(self.numbers)))
        return np.argsort(self.numbers, kind="stable"), ends

    @cached_property
    def _hat_blocks(self) -> dict[int, tuple[Array, Array]]:
        """The eigenvalues and eigenvectors of Q'Q over the rows of each notable group."""
        groups = np.flatnonzero(np.bincount(self.numbers, self.basis.row_norms**2) > NOTABLE)
        blocks = map(self.basis.whitened, self.members(groups))
        return {
            int(group): np.linalg.eigh(block.T @ block)
            for group, block in zip(groups, blocks, strict=True)
        }


def summed(rows: Array, column: Callable[[int], Array], outputs: int) -> Array:
    """Return sum_k C_k (x) q_k q_k', where `column(j)`, (M, m), holds column j of each C_k."""
    blocks = np.array([weighted_grams(rows, column(at)) for at in range(outputs)])
    return blocks.transpose(0, 2, 1, 3).reshape(outputs * rows.shape[1], -1)


def sandwich(bread: Array, meat: Array, outputs: int) -> Array:
    """Return the diagonal blocks of A^-1 B A^-1; NaN if A is not positive definite."""
    rank = len(bread) // outputs
    curvatures, axes = np.linalg.eigh(np.nan_to_num(bread + bread.T) / 2)
    if not rank or curvatures[0] <= 1e-15 * curvatures[-1]:
        return np.full((outputs, rank, rank), np.nan)
    inverse = ((axes / curvatures) @ axes.T).reshape(outputs, rank, -1)
    blocks: Array = inverse @ meat @ inverse.mT
    return blocks


def norm_covariance(
    basis: Basis,
    weights: Array,
    residuals: Array,
    deviations: Array,
    floors: Array,
    loss: Loss,
    clusters: Clusters | None,
) -> Array:
    """Return the covariance of a fit that minimises `loss`, by induced smoothing.

    `residuals` and their standard `deviations` are (M, m), in units that make them of order 1, and
    no bandwidth is below an output's entry of `floors`, (m,).

    Notes
    -----
    The loss has kinks, so H_k is that of the loss smoothed by a kernel. As in Brown and Wang's
    method, a row's bandwidth follows the standard error of its own fitted value, which adapts it to
    unequal variances, rare categories and far-out rows. The factor h^(-1/6), for the row's hat
    value h, gives it Hall and Sheather's rate of N^(-1/3). With groups, or in a tail, h is raised
    to what the standard error implies.
    """
    rows, outputs = basis.whitened(), loss.outputs
    through: np.ndarray = np.asarray(
        (np.abs(residuals) <= AT_KINK * deviations).all(axis=1, keepdims=True)
    )
    meat = _meat(rows, residuals, through, loss, clusters)
    # In a tail, the rows that the fit passes through would make up most of the density.
    counts = np.where(through, (1 - abs(loss.tilt)), 1) / weights[:, None]
    row_norms, sizes = basis.row_norms[:, None], np.abs(residuals)
    # A fit midway between the rows of a small category must still count them as near.
    limits = sizes * row_norms, np.maximum(sizes, deviations)
    # To begin with, the errors are those of a quantile of normal noise.
    errors = deviations * row_norms * _normal_error(loss.tilt)
    median_errors = deviations * _normal_error(0)
    for left in reversed(range(ROUNDS)):
        widening = np.maximum(BANDWIDTH / np.cbrt(np.maximum(row_norms, errors / median_errors)), 1)
        bandwidths = np.maximum(widening * np.clip(errors, *limits), floors)
        curvature = _smoothed_hessian(loss, residuals, bandwidths, counts)
        covariance = sandwich(summed(rows, curvature, outputs), meat, outputs)
        if not left or np.isnan(covariance).any():
            break
        variances, axes = np.linalg.eigh(covariance)
        roots = axes * np.sqrt(variances.clip(0))[:, None]
        errors = np.column_stack([product_lengths(rows, root) / weights for root in roots])
    return covariance


def _normal_error(tilt: float) -> float:
    """Return the standard error of a quantile of normal noise, in those of the mean."""
    return float(np.sqrt((1 - tilt**2) * np.pi / 2) * np.exp(ndtri((1 + tilt) / 2) ** 2 / 2))


def _meat(
    rows: Array, residuals: Array, through: np.ndarray, loss: Loss, clusters: Clusters | None
) -> Array:
    """Return B. A row that the fit passes through had an error too, with a score of usual size."""
    scores = loss.gradients(residuals) * ~through
    ones, passed = np.ones((1, loss.outputs)), rows[np.ravel(through)]
    variances: Array = -(loss.gradients(ones) * loss.gradients(-ones))[0] * (not loss.dead_zone)
    meat: Array = np.kron(np.diag(variances), passed.T @ passed)
    if clusters is not None:
        return meat + clusters.meat(rows, scores)
    return meat + summed(rows, lambda at: scores * scores[:, at, None], loss.outputs)


def _smoothed_hessian(
    loss: Loss, residuals: Array, bandwidths: Array, counts: Array
) -> Callable[[int], Array]:
    """Return the function that gives a column, (M, m), of each row's Hessian times its count."""

    def by_normal_kernel(_: int) -> Array:
        kinks = (-loss.dead_zone, loss.dead_zone) if loss.dead_zone else (0,)
        squares = (((residuals - kink) / bandwidths) ** 2 for kink in kinks)
        bells = sum(np.exp(-0.5 * np.minimum(each, 400)) for each in squares)  # underflow is slow
        curvatures: Array = bells * counts / bandwidths * (np.sqrt(2 / np.pi) / len(kinks))
        return curvatures

    def by_differences(output: int) -> Array:
        step = np.sqrt(3) * bandwidths * (np.arange(loss.outputs) == output)
        change = loss.gradients(residuals + step) - loss.gradients(residuals - step)
        curvatures: Array = change * counts / (2 * step[:, output, None])
        return curvatures

    return by_normal_kernel if loss.outputs == 1 else by_differences
