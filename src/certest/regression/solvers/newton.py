"""Fit several outputs together: Newton's method along the path of ever less smoothed losses.

The loss of a residual is smoothed over a width mu by logarithmic barriers.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from certest.common.checks import Array
from certest.regression.models.loss import lengths
from certest.regression.models.matrices import (
    BLOCK_ENTRIES,
    blocks,
    low_median,
    probe,
    weighted_grams,
)

FIRST_WIDTH = 0.1
LAST_WIDTH = 1e-11  # in typical residuals
NARROWEST = 1e-14  # in the residuals that the solve started from
MAX_STEPS = 400
MAX_STEPS_A_WIDTH = 60
RIDGE = 1e-15
MOST_PRODUCTS = 2**23  # of pairs of columns, kept from step to step
NUDGE = 1e-3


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


def solve_coupled(
    rows: Array, targets: Array, norm: float, zones: Array | None
) -> tuple[Array, Array]:
    """Minimise sum_k max(0, |y_k - B'q_k|_norm - zone_k), for `targets` (M, m) of size about 1.

    Returns B, (n, m), and the dual G, (M, m), with Q'G = 0 and rows in the dual norm's unit ball.
    No value of the loss is ever formed, so huge outliers cost no accuracy.
    """
    residuals, sample = np.array(targets.T, order="C"), probe(len(rows))
    coefficients = np.zeros((len(residuals), rows.shape[1]))
    mu, steps_here, shrink = FIRST_WIDTH, 0, 0.1
    # Newton's method creeps along the curved edge of a dead zone that is wide for its smoothing.
    widths = 1.0 if zones is None else np.maximum(zones, 1)

    def smoothed(points: Array, width: float) -> Derivatives:
        return derivatives(points, norm, zones, width * widths)

    local, hessians = smoothed(residuals, mu), _Hessians(rows, len(residuals))
    for _ in range(MAX_STEPS):
        hessian, gradient = hessians.at(local), local.slope @ rows
        step = np.linalg.solve(hessian, gradient.ravel()).reshape(gradient.shape)
        decrement = float(np.vdot(gradient, step))
        sizes = lengths(residuals.T[sample], np.inf) + (0 if zones is None else zones[sample])
        last = max(LAST_WIDTH * float(low_median(sizes) / np.mean(widths)), NARROWEST)
        finishing = mu < 3 * last
        if decrement > (1e-4 if finishing else 0.3) * mu and steps_here < MAX_STEPS_A_WIDTH:
            change, steps_here = step @ rows.T, steps_here + 1
            at_width = partial(smoothed, width=mu)
            length, local = _line_search(at_width, residuals, change, decrement)
            coefficients += length * step
            residuals -= length * change
            continue
        if finishing:
            return (coefficients + step).T, local.moved(-step @ rows.T).T

        # Follow the tangent of the path to a smaller width; go further while the path is straight.
        shrink = max(shrink**2, 1e-4) if steps_here <= 1 else 0.1
        shrink = max(shrink, last / mu)
        nudged = smoothed(residuals, mu * (1 - NUDGE)).slope @ rows
        ahead = gradient + (nudged - gradient) * ((1 - shrink) / NUDGE)
        step = np.linalg.solve(hessian, ahead.ravel()).reshape(gradient.shape)
        coefficients += step
        residuals -= step @ rows.T
        mu, steps_here = mu * shrink, 0
        local = smoothed(residuals, mu)
    return coefficients.T, local.slope.T


class _Hessians:
    """Sums of H_k (x) q_k q_k' over the rows, formed from the distinct entries of both factors."""

    def __init__(self, rows: Array, outputs: int) -> None:
        self.rows, side = rows, rows.shape[1]
        self.pairs, self.output_pairs = np.triu_indices(side), np.triu_indices(outputs)
        self.parts = blocks(len(rows), max(16, BLOCK_ENTRIES // outputs**2))
        self.squares = np.einsum("kj,kj->k", rows, rows)
        self.products = None
        if len(rows) * len(self.pairs[0]) <= MOST_PRODUCTS:
            self.products = np.empty((len(self.pairs[0]), len(rows)))
            for product, left, right in zip(self.products, *self.pairs, strict=True):
                np.multiply(rows[:, left], rows[:, right], out=product)

    def at(self, local: Derivatives) -> Array:
        (first, second), side = self.output_pairs, self.rows.shape[1]
        packed = np.zeros((len(first), len(self.pairs[0])))
        for part in self.parts:
            weights = (local.along[part] * local.axis[:, part])[first] * local.axis[second, part]
            weights[first == second] += local.diagonal[:, part]
            if self.products is None:
                packed += weighted_grams(self.rows[part], weights.T)[:, *self.pairs]
            else:
                packed += (self.products[:, part] @ weights.T).T
        grams = np.empty((len(first), side, side))
        grams[:, *self.pairs] = grams[:, *self.pairs[::-1]] = packed
        outputs = len(local.axis)
        hessian = np.empty((outputs, side, outputs, side))
        hessian[first, :, second] = hessian[second, :, first] = grams
        # The diagonal and the rank-one part cancel in flat directions, leaving their rounding.
        matrix: Array = hessian.reshape(outputs * side, -1)
        size = (local.diagonal @ self.squares).mean() * outputs + abs(matrix.trace())
        matrix[np.diag_indices_from(matrix)] += RIDGE * size + 1e-100
        return matrix


def _line_search(
    at_width: Callable[[Array], Derivatives], residuals: Array, change: Array, decrement: float
) -> tuple[float, Derivatives]:
    """Find a step at which the loss, which falls at the rate `decrement` at 0, has levelled off."""
    short, long, trial = (0.0, 1.0), (np.inf, -1.0), 1.0
    for _ in range(60):
        length = trial
        local = at_width(residuals - length * change)
        rate = float(np.vdot(local.slope, change)) / decrement
        if -0.1 <= rate <= 0.4:
            break
        short, long = ((length, rate), long) if rate > 0 else (short, (length, rate))
        if long[0] == np.inf:
            trial = length * min(1 / max(1 - rate, 1e-9), 3 + length)
        else:
            secant = short[1] / (short[1] - long[1])
            trial = short[0] + (long[0] - short[0]) * min(max(secant, 0.1), 0.9)
    return length, local
