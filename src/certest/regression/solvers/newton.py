"""Fit several outputs together: Newton's method along the path of ever less smoothed losses."""

from collections.abc import Callable
from functools import partial

import numpy as np

from certest.common.checks import Array
from certest.regression.solvers.barriers import Derivatives, derivatives
from certest.regression.solvers.basis import low_median, probe, row_blocks, weighted_grams

FIRST_WIDTH = 0.1
LAST_WIDTH = 1e-11  # in typical residuals
NARROWEST = 1e-14  # in the residuals that the solve started from
MAX_STEPS = 400
MAX_STEPS_A_WIDTH = 60
RIDGE = 1e-15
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

    local = smoothed(residuals, mu)
    for _ in range(MAX_STEPS):
        hessian, gradient = _hessian(rows, local), local.slope @ rows
        step = np.linalg.solve(hessian, gradient.ravel()).reshape(gradient.shape)
        decrement = float(np.vdot(gradient, step))
        sizes = np.abs(residuals[:, sample]).max(axis=0) + (0 if zones is None else zones[sample])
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
        shrink = max(shrink**2, 1e-3) if steps_here <= 1 else 0.1
        shrink = max(shrink, last / mu)
        nudged = smoothed(residuals, mu * (1 - NUDGE)).slope @ rows
        ahead = gradient + (nudged - gradient) * ((1 - shrink) / NUDGE)
        step = np.linalg.solve(hessian, ahead.ravel()).reshape(gradient.shape)
        coefficients += step
        residuals -= step @ rows.T
        mu, steps_here = mu * shrink, 0
        local = smoothed(residuals, mu)
    return coefficients.T, local.slope.T


def _hessian(rows: Array, local: Derivatives) -> Array:
    outputs, side = len(local.slope), rows.shape[1]
    hessian = np.zeros((outputs * side, outputs * side))
    for part in row_blocks(len(rows), len(hessian)):
        lifted = (local.axis[:, None, part] * rows[part].T).reshape(len(hessian), -1)
        hessian += (lifted * local.along[part]) @ lifted.T
    grams = weighted_grams(rows, local.diagonal.T)
    ridge = RIDGE * (np.einsum("kjj->", grams) + abs(hessian.trace())) + 1e-100
    blocks = np.einsum("kikj->kij", hessian.reshape(outputs, side, outputs, side))
    blocks += grams + ridge * np.eye(side)
    return hessian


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
