"""Least absolute deviations by a primal-dual interior-point method, for many responses at once."""

import numpy as np

from certest.common.checks import Array
from certest.common.interior import centring, step_to_boundary
from certest.regression.models.matrices import add_ridge, low_median, solve_columns, weighted_grams

FAR = 1e3  # in typical residuals; a row beyond it acts by its sign alone
TOLERANCE = 1e-12
MAX_STEPS = 500
LONG_STEPS = 20  # a solve that needs more has lost the central path, and keeps off the boundary
TO_BOUNDARY = 0.99995


def _dots(left: Array, right: Array) -> Array:
    products: Array = (
        np.dot(left.T, right)[0] if left.shape[1] == 1 else np.einsum("kc,kc->c", left, right)
    )
    return products


def solve_lad(
    rows: Array, targets: Array, scale: Array, tolerance: float = TOLERANCE, tilt: float = 0.0
) -> tuple[Array, Array]:
    """Minimise |y - Q b|_1 for each column y of `targets`, (M, K); Q is `rows`, (M, n).

    `scale`, (K,), is the typical size of each column. Targets beyond FAR times that are clipped,
    which changes nothing unless the fit reaches them. Returns b, (n, K), and the dual a, (M, K),
    with Q'(a + tilt) = 0 and |a| <= 1. A `tilt` adds that multiple of the residuals to the loss.

    Notes
    -----
    Mehrotra's predictor and corrector, on y - Q b = over - under with
    over (1 - a) = under (1 + a) = mu. It ends inside the set of minimisers, not at a corner.
    """
    total = len(rows)
    row_norms = np.sqrt(np.einsum("kj,kj->k", rows, rows))[:, None]
    limit = FAR * np.maximum(row_norms / (low_median(row_norms) or row_norms.max() or 1), 1)
    residuals = np.clip(targets, -limit * scale, limit * scale, order="C") / scale
    over = np.maximum(residuals, 0) + 1
    under = over - residuals
    up, down = np.full_like(over, 1 + tilt), np.full_like(over, 1 - tilt)
    coefficients, dual = np.zeros((rows.shape[1], len(scale))), np.zeros_like(over)
    active = np.arange(len(scale))

    for step in range(MAX_STEPS + 1):
        gap = _dots(over, up) + _dots(under, down)
        residuals = over - under
        done = gap <= tolerance * total
        if step == MAX_STEPS or done.any():
            # Only now is the size of the final residuals known.
            typical = np.clip(low_median(np.abs(residuals[:, done])), 1e-3, 1)
            done[done] = gap[done] <= tolerance * total * typical
            done |= step == MAX_STEPS
            dual[:, active[done]] = (down[:, done] - up[:, done]) / (down[:, done] + up[:, done])
            if done.all():
                break
            state = active, gap, residuals, over, under, up, down
            active, gap, residuals, over, under, up, down = (x.compress(~done, -1) for x in state)
        per_up, per_down = 1 / up, 1 / down
        weights = 1 / (over * per_up + under * per_down)
        grams = add_ridge(weighted_grams(rows, weights))
        imbalance = rows.T @ (down - (1 - tilt))

        pull = weights * residuals
        turn = pull - weights * np.dot(rows, solve_columns(grams, rows.T @ pull + imbalance))
        rise, fall = turn * per_up, turn * per_down
        dual_step = step_to_boundary(np.maximum(rise.max(axis=0), -fall.min(axis=0)), 1)
        primal_step = step_to_boundary(1 + np.maximum(fall.max(axis=0), -rise.min(axis=0)), 1)
        reachable = (1 - primal_step) * gap + (primal_step - dual_step) * _dots(residuals, turn)
        mu = centring(reachable, gap, 1e-3) * gap / (2 * total)

        fraction = TO_BOUNDARY if step < LONG_STEPS else 0.9
        next_over = mu * per_up + over * rise * (rise - 1)
        next_under = mu * per_down + under * fall * (fall + 1)
        pull = weights * (residuals - next_over + next_under)
        move = solve_columns(grams, rows.T @ pull + imbalance)
        turn = pull - weights * np.dot(rows, move)
        rise, fall = turn * per_up, turn * per_down
        over_growth, under_growth = next_over / over + rise - 1, next_under / under - fall - 1
        dual_step = step_to_boundary(np.maximum(rise.max(axis=0), -fall.min(axis=0)), fraction)
        closing = -np.minimum(over_growth.min(axis=0), under_growth.min(axis=0))
        primal_step = step_to_boundary(closing, fraction)

        coefficients[:, active] += primal_step * move
        over *= 1 + primal_step * over_growth
        under *= 1 + primal_step * under_growth
        turn *= dual_step
        up -= turn
        down += turn
    return coefficients * scale, dual
