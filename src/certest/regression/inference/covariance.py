"""The sandwich covariance of an M-estimate, which allows each row its own variance."""

from collections.abc import Callable

import numpy as np

from certest.common.checks import Array
from certest.regression.models.basis import Basis
from certest.regression.models.loss import Loss
from certest.regression.solvers.grams import weighted_grams

BANDWIDTH = 0.75  # in robust standard deviations, at one row a coefficient
AT_KINK = 1e-7  # in the same
USUAL_SIZE = 0.6745  # in the same: the median size of a normal error
HIGH_LEVERAGE = 0.08  # a hat value
KERNEL_WIDTHS = (0.5, 1.0, 1.5, 2.5)  # in bandwidths; their uniform kernels add up to a bell
KERNEL_MASSES = (0.1, 0.35, 0.4, 0.15)


def sandwich(
    basis: Basis, weights: Array, scores: Array, curvature: Callable[[int], Array]
) -> Array:
    """Return the covariance (m, n, n) of each output's coefficients: the blocks of A^-1 B A^-1.

    A = sum_k w_k H_k (x) x_k x_k' and B = sum_k w_k^2 g_k g_k' (x) x_k x_k'. `scores`, (M, m), are
    the loss's gradients g_k, and `curvature(j)`, (M, m), is column j of its Hessians H_k. `basis`
    is that of the rows times `weights`, and the x_k are its centred ones. The result is NaN if A
    is not positive definite.
    """
    rows, outputs = basis.whitened(), scores.shape[1]
    size = outputs * basis.rank

    def summed(column: Callable[[int], Array]) -> Array:
        blocks = np.array([weighted_grams(rows, column(at)) for at in range(outputs)])
        return blocks.transpose(0, 2, 1, 3).reshape(size, size)

    bread = summed(lambda at: curvature(at) / weights[:, None])
    spread, axes = np.linalg.eigh(np.nan_to_num(bread + bread.T) / 2)
    transform = basis.whitener
    if not size or spread[0] <= 1e-12 * spread[-1]:
        return np.full((outputs, len(transform), len(transform)), np.nan)
    with np.errstate(over="ignore", invalid="ignore"):
        inverse = transform @ ((axes / spread) @ axes.T).reshape(outputs, basis.rank, -1)
        covariance: Array = inverse @ summed(lambda at: scores * scores[:, at, None]) @ inverse.mT
    return covariance


def norm_covariance(
    basis: Basis, weights: Array, residuals: Array, deviations: Array, loss: Loss
) -> Array:
    """Return the covariance (m, n, n) of a fit that minimises `loss`, by Powell's kernel method.

    The loss has kinks, so its Hessian is a difference of gradients across a bandwidth. For least
    absolute deviations that is twice a kernel estimate of each row's density at 0. `residuals` and
    their local standard `deviations` are (M, m).
    """
    if loss.separable and loss.outputs > 1:
        single = Loss(1, loss.dead_zone, 1)
        return np.concatenate(
            [
                norm_covariance(basis, weights, residuals[:, [at]], deviations[:, [at]], single)
                for at in range(loss.outputs)
            ]
        )
    bandwidths = BANDWIDTH * deviations * (max(basis.rank, 1) / len(residuals)) ** (1 / 4)

    # A row that the fit passes through had an error too, whose gradient is of the usual size.
    through = (np.abs(residuals) <= AT_KINK * deviations).all(axis=1, keepdims=True)
    scores = loss.gradients(np.where(through, bandwidths, residuals))
    # Left at 0, one of high leverage would also feign a high density. It stays within the widest
    # kernel, since it may be all that a small category has there.
    sizes = USUAL_SIZE * np.minimum(basis.reach[:, None] ** 2 / HIGH_LEVERAGE, 1)
    residuals = np.where(through, np.minimum(sizes * deviations, 2 * bandwidths), residuals)

    def curvature(output: int) -> Array:
        total = np.zeros(residuals.shape)
        for width, mass in zip(KERNEL_WIDTHS, KERNEL_MASSES, strict=True):
            step = width * bandwidths * (np.arange(loss.outputs) == output)
            change = loss.gradients(residuals + step) - loss.gradients(residuals - step)
            total += change * (mass / (2 * step[:, output, None]))
        return total

    return sandwich(basis, weights, scores, curvature)
