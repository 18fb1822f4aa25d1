"""Fit several outputs together: Newton's method along the path of ever less smoothed losses."""

from collections.abc import Callable
from functools import partial

import numpy as np

from certest.common.checks import Array
from certest.regression.models.loss import lengths
from certest.regression.models.matrices import BLOCK_ENTRIES, blocks, low_median, probe
from certest.regression.solvers.barriers import Derivatives, derivatives
from certest.regression.solvers.grams import weighted_grams

FIRST_WIDTH = 0.1
LAST_WIDTH = 1e-11  # in typical residuals
NARROWEST = 1e-14  # in the residuals that the solve started from
MAX_STEPS = 400
MAX_STEPS_A_WIDTH = 60
RIDGE = 1e-15
MOST_PRODUCTS = 2**23  # of pairs of columns, kept from step to step
NUDGE = 1e-3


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
