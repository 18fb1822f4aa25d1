"""The loss of a residual with several outputs, smoothed over a width mu by logarithmic barriers."""

from dataclasses import dataclass

import numpy as np

from certest.common.checks import Array


@dataclass(frozen=True, eq=False)
class Derivatives:
    """Each row's gradient, and its Hessian Diag(diagonal) + along * axis axis'. Rows lie last."""

    slope: Array  # (m, M), inside the dual norm's unit ball
    diagonal: Array  # (m, M)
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
        return _largest_piece(residuals, zones, mu)
    slope, curvature, shifted = _smooth_sign(residuals, mu)
    sizes = shifted - mu * np.log(shifted * (0.5 / mu))
    if norm == 1:
        length, diagonal, along = sizes.sum(axis=0), curvature, np.zeros(residuals.shape[1])
    else:
        largest = sizes.max(axis=0)
        powers = (sizes / largest) ** (norm - 1)
        total = (powers * sizes).sum(axis=0)
        length = largest * (total / largest) ** (1 / norm)
        powers *= length / total
        diagonal = powers * (curvature + (norm - 1) * slope**2 / sizes)
        slope, along = powers * slope, (1 - norm) / length
    if zones is None:
        return Derivatives(slope, diagonal, slope, along)
    side, sharpness, _ = _smooth_sign(length - zones, mu)
    active = (1 + side) / 2
    return Derivatives(active * slope, active * diagonal, slope, active * along + sharpness / 2)


def _smooth_sign(values: Array, mu: Array | float) -> tuple[Array, Array, Array]:
    """Differentiate min_t t - mu log(t^2 - r^2), a smooth |r|, twice; return the best t too."""
    root = np.sqrt(values**2 + mu**2)
    shifted = root + mu
    return values / shifted, mu / (shifted * root), shifted


def _largest_piece(residuals: Array, zones: Array | None, mu: Array | float) -> Derivatives:
    """Differentiate min_t t - mu sum_i log(t - p_i), over the pieces p = (r, -r, zone)."""
    outputs = len(residuals)
    pieces = np.vstack([residuals, -residuals, *([] if zones is None else [zones])])
    distances = (pieces.max(axis=0) - pieces) / mu + 1
    for _ in range(20):
        shares = 1 / distances
        total, squares = shares.sum(axis=0), shares**2
        if total.max() < 1 + 1e-9:
            break
        # Newton's step for 1 / total = 1, which is concave in t and so never overshoots.
        distances += total * (total - 1) / squares.sum(axis=0)
    above, below = slice(outputs), slice(outputs, 2 * outputs)
    return Derivatives(
        slope=(shares[above] - shares[below]) / total,
        diagonal=(squares[above] + squares[below]) / mu,
        axis=squares[above] - squares[below],
        along=-1 / (mu * squares.sum(axis=0)),
    )
