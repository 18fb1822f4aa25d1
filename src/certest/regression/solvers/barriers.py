"""The loss of a residual with several outputs, smoothed over a width mu by logarithmic barriers."""

from dataclasses import dataclass

import numpy as np

from certest.common.checks import Array


@dataclass(frozen=True, eq=False)
class Derivatives:
    """Each row's gradient, and its Hessian Diag(diagonal) + along * axis axis'. Rows lie last."""

    slope: Array  # (m, M), inside the dual norm's unit ball
    diagonal: Array  # (m, M), or (1, M) if it is the same for every output
    axis: Array  # (m, M)
    along: Array  # (M,)

    def moved(self, change: Array) -> Array:
        """Return the slope after the residuals `change`, to first order."""
        turn = self.along * (self.axis * change).sum(axis=0)
        slope: Array = self.slope + self.diagonal * change + turn * self.axis
        return slope


def derivatives(
    residuals: Array, norm: float, zones: Array | None, mu: Array | float
) -> Derivatives:
    """Differentiate the smoothed max(0, |r|_norm - zone), for `residuals` (m, M), `zones` (M,)."""
    if norm == np.inf:
        return _soft_maximum(residuals, zones, mu)
    slope: Array
    diagonal: Array
    along: Array
    if norm == 2:
        root, shifted = _barrier(np.einsum("jk,jk->k", residuals, residuals), mu)
        slope, diagonal, along = residuals / shifted, 1 / shifted[None], -1 / root
    else:
        slope, diagonal, along, length = _power_sum(residuals, norm, mu)
    if zones is None:
        return Derivatives(slope, diagonal, slope, along)
    excess = (_smooth_size(shifted, mu) if norm == 2 else length) - zones
    root, shifted = _barrier(excess**2, mu)
    active, sharpness = (1 + excess / shifted) / 2, mu / (2 * shifted * root)
    return Derivatives(active * slope, active * diagonal, slope, active * along + sharpness)


def _barrier(squares: Array, mu: Array | float) -> tuple[Array, Array]:
    """Smooth |r| as min_t t - mu log(t^2 - |r|^2), with gradient r / t. Return t - mu, and t."""
    root = np.sqrt(squares + mu**2)
    return root, root + mu


def _smooth_size(shifted: Array, mu: Array | float) -> Array:
    size: Array = shifted - mu * np.log(shifted * (0.5 / mu))
    return size


def _power_sum(
    residuals: Array, norm: float, mu: Array | float
) -> tuple[Array, Array, Array, Array]:
    """Return the slope, diagonal, `along` and value of the l_p norm of smoothed entries."""
    root, shifted = _barrier(residuals**2, mu)
    slope, curvature, sizes = residuals / shifted, mu / (shifted * root), _smooth_size(shifted, mu)
    if norm == 1:
        return slope, curvature, np.zeros(residuals.shape[1]), sizes.sum(axis=0)
    largest = sizes.max(axis=0)
    powers = (sizes / largest) ** (norm - 1)
    total = (powers * sizes).sum(axis=0)
    length = largest * (total / largest) ** (1 / norm)
    powers *= length / total
    diagonal = powers * (curvature + (norm - 1) * slope**2 / sizes)
    return powers * slope, diagonal, (1 - norm) / length, length


def _soft_maximum(residuals: Array, zones: Array | None, mu: Array | float) -> Derivatives:
    """Differentiate min_t t - mu sum_i log(t - p_i), over the terms p = (r, -r, zone)."""
    outputs = len(residuals)
    terms = np.vstack([residuals, -residuals, *([] if zones is None else [zones])])
    distances = (terms.max(axis=0) - terms) / mu + 1
    for _ in range(20):
        masses = 1 / distances
        total, squares = masses.sum(axis=0), masses**2
        if total.max() < 1 + 1e-9:
            break
        # Newton's step for 1 / total = 1, which is concave in t and so never overshoots.
        distances += total * (total - 1) / squares.sum(axis=0)
    above, below = slice(outputs), slice(outputs, 2 * outputs)
    return Derivatives(
        slope=(masses[above] - masses[below]) / total,
        diagonal=(squares[above] + squares[below]) / mu,
        axis=squares[above] - squares[below],
        along=-1 / (mu * squares.sum(axis=0)),
    )
