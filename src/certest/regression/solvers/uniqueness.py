"""Decide whether a fit is the only minimiser.

The solvers end inside the set of minimisers. So there are others exactly when, along some change
of the fit and its opposite, every row's loss is linear: that is, when the directions in which the
rows' losses bend do not span the space of coefficients.
"""

import numpy as np

from certest.common.checks import Array
from certest.regression.models.loss import lengths
from certest.regression.models.matrices import row_blocks
from certest.regression.solvers.fit import Minimiser

AT_KINK = 1e-7  # in median residuals
AT_VERTEX = 1e-10  # the same, where the fit interpolates its rows
FLAT = 1e-11


def is_unique(solution: Minimiser) -> bool:
    """Whether no other coefficients reach the same loss, to within the solver's accuracy."""
    problem, residuals = solution.problem, solution.residuals
    basis, loss = problem.basis, problem.loss
    if basis.dependent:
        return False
    interpolated = loss.separable and not loss.dead_zone
    tolerance = (AT_VERTEX if interpolated else AT_KINK) * problem.typical(residuals)
    # A row of little weight is near a kink in any case, and says nothing by being there.
    shortness = np.minimum(basis.reach / np.median(basis.reach), 1)[:, None]
    tolerance = (tolerance + 4 * problem.resolution(solution.centred)) * shortness
    excess = problem.sizes(residuals, loss.norm) - problem.zones
    if loss.separable:
        kinks = (np.flatnonzero(column) for column in (np.abs(excess) <= tolerance).T)
        return all(_spans(basis.whitened(rows), np.ones((len(rows), 1, 1))) for rows in kinks)
    active = np.flatnonzero(excess >= -tolerance)
    at_kink = (excess <= tolerance)[active, 0]
    return _spans(basis.whitened(active), _bends(solution, active, at_kink, tolerance[active]))


def _bends(solution: Minimiser, active: np.ndarray, at_kink: np.ndarray, tolerance: Array) -> Array:
    """Return, for each `active` row, an (m, m) matrix whose range is where its loss bends."""
    norm, residuals = solution.problem.loss.norm, solution.residuals[active]
    identity = np.eye(residuals.shape[1])
    if norm == 1:
        zero = np.abs(residuals) <= tolerance
        slope = np.sign(residuals) * ~zero * at_kink[:, None]
        bends = identity * zero[:, None] + slope[:, None] * slope[..., None]
    else:
        if norm == np.inf:
            tied = (
                solution.problem.shortfalls(active, solution.centred, solution.residuals)
                <= tolerance
            )
            linear = np.sign(residuals) * tied
        else:
            tied, linear = np.ones(residuals.shape, dtype=bool), residuals.copy()
        linear[at_kink] = 0
        linear /= np.maximum(lengths(linear, 2), 1e-300)[:, None]
        bends = identity * tied[:, None] - linear[:, None] * linear[..., None]
    bends[lengths(residuals, norm) <= tolerance[:, 0]] = identity
    result: Array = bends
    return result


def _spans(rows: Array, bends: Array) -> bool:
    """Whether the sum of bends_k (x) q_k q_k' has full rank."""
    outputs, side = bends.shape[1], rows.shape[1]
    units = rows / np.maximum(lengths(rows, 2), 1e-300)[:, None]
    total = np.zeros((outputs, side, outputs * side))
    for part in row_blocks(len(rows), outputs * side):
        for output in range(outputs):
            lifted = bends[part, output, :, None] * units[part, None]
            total[output] += units[part].T @ lifted.reshape(len(lifted), -1)
    spread = np.linalg.eigvalsh(total.reshape(outputs * side, -1))
    return bool(spread[0] > FLAT * max(spread[-1], 1))
