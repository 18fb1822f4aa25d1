"""A weighted regression, with its residuals, their rounding, and the duality gap of a fit.

For a dual G whose rows lie in the dual norm's unit ball, every change D of the fit has

    loss(B) - loss(B + D) <= sum_k [loss_k(r_k) - g_k'r_k + zone_k |g_k|] + <Q'G, D>.

Each bracket is nonnegative. For a far row it is 0 when g_k is the exact subgradient, which the
stored g_k then equals up to rounding; that rounding is counted in Q'G. So an outlier of any size
adds nothing to the gap. A tilt adds the same term to a row's loss and to g_k'r_k, so it shows only
in Q'G; the stored dual is without it.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from certest.common.checks import Array
from certest.regression.models.basis import Basis
from certest.regression.models.loss import Loss, lengths
from certest.regression.models.matrices import EPS, low_median, probe
from certest.regression.solvers.absolute_deviations import FAR

SNAP = 1e-6  # a far row's dual this close to its subgradient is taken to be it
# In rounding errors; below it, rounding in a row's gap is far less than in its residual.
SHARP = 1e10


@dataclass(frozen=True, eq=False)
class Problem:
    """Minimise sum_k w_k loss(y_k - B'x_k). A separable loss treats each column by itself."""

    basis: Basis
    responses: Array  # (M, m), not weighted
    weights: Array | None  # (M,)
    loss: Loss

    @cached_property
    def targets(self) -> Array:
        return self.responses if self.weights is None else self.responses * self.weights[:, None]

    @cached_property
    def zones(self) -> Array:
        """Each weighted row's dead zone, (M, 1)."""
        zones = self.loss.dead_zone * (1 if self.weights is None else self.weights[:, None])
        return np.broadcast_to(zones, (len(self.responses), 1))

    def sizes(self, rows: Array, norm: float) -> Array:
        """Return the entries' sizes, (M, m), or the rows' norms, (M, 1), if outputs are coupled."""
        return np.abs(rows) if self.loss.separable else lengths(rows, norm)[:, None]

    def residuals(self, coefficients: Array) -> Array:
        """Return the weighted residuals, with 0 for those that are only rounding."""
        basis = self.basis
        residuals = np.matmul(basis.rows, coefficients, out=np.empty_like(self.targets))
        np.subtract(self.targets, residuals, out=residuals)
        errors = basis.rounding * np.abs(coefficients)
        ceiling = basis.sizes @ errors
        small = np.flatnonzero(((residuals <= ceiling) & (residuals >= -ceiling)).any(axis=1))
        residuals[small] *= np.abs(residuals[small]) > np.abs(basis.rows[small]) @ errors
        return residuals

    def typical(self, residuals: Array) -> Array:
        """Return the median size of a residual, with its dead zone."""
        sample = probe(len(residuals))
        return low_median(self.sizes(residuals[sample], self.loss.norm) + self.zones[sample])

    def errors(self, coefficients: Array, picked: slice | np.ndarray) -> Array:
        """Bound the rounding error in the `picked` rows' residuals."""
        fitted = np.abs(self.basis.rows[picked]) @ np.abs(coefficients)
        return self.basis.rounding * self.sizes(fitted, 1)

    def resolution(self, coefficients: Array) -> Array:
        """Return the median rounding error of a residual."""
        return low_median(self.errors(coefficients, probe(len(self.responses))))

    def shortfalls(self, far: np.ndarray, coefficients: Array, residuals: Array) -> Array:
        """Return max_i |r_i| - |r_j| for the `far` rows, even if r has lost the fitted values."""
        signs, top = np.sign(residuals[far]), np.abs(residuals[far]).argmax(axis=1)[:, None]
        given, fitted = signs * self.responses[far], signs * (self.basis.rows[far] @ coefficients)
        given = np.take_along_axis(given, top, axis=1) - given
        fitted = np.take_along_axis(fitted, top, axis=1) - fitted
        short: Array = (given if self.weights is None else given * self.weights[far, None]) - fitted
        short -= short.min(axis=1, keepdims=True)
        return short


def row_gaps(
    problem: Problem, coefficients: Array, residuals: Array, dual: Array, typical: Array
) -> tuple[Array, Array]:
    """Return each row's gap, and a bound of the rounding in each column's sum of them.

    `dual` is changed in place: it is kept in its ball, and snapped in rows beyond FAR * `typical`.
    """
    loss, near, zones = problem.loss, FAR * typical, problem.zones
    sizes = problem.sizes(residuals, loss.norm)
    is_far = sizes > (near + 2 * zones if loss.dead_zone else near)
    far = np.flatnonzero(is_far.any(axis=1))
    if loss.separable:
        signs = np.sign(residuals[far])
        held = is_far[far] & (np.abs(dual[far] - signs) < SNAP)
        dual[far] = np.where(held, signs, dual[far])
        gaps = dual * residuals
        np.subtract(sizes, gaps, out=gaps)
    else:
        dual /= np.maximum(problem.sizes(dual, loss.dual_norm), 1)
        snapped, costs, held = _snap(problem, coefficients, residuals, dual[far], far, near)
        dual[far] = np.where(held, snapped, dual[far])
        gaps = sizes - (dual * residuals).sum(axis=1, keepdims=True)
        gaps[far] = np.where(held, costs[:, None], gaps[far])

    rounding = 8 * EPS if loss.separable else 4 * (loss.outputs + 8) * EPS
    gaps[far] += np.where(is_far[far] & ~held, rounding * sizes[far], 0)
    if not loss.dead_zone:
        return gaps, rounding * len(gaps) * near
    gaps += zones * problem.sizes(dual, loss.dual_norm) - np.minimum(sizes, zones)
    return gaps, rounding * (len(gaps) * near + 3 * zones.sum())


def _snap(
    problem: Problem,
    coefficients: Array,
    residuals: Array,
    dual: Array,
    far: np.ndarray,
    near: Array,
) -> tuple[Array, Array, np.ndarray]:
    """Return exact duals for the `far` rows, their gaps, and whether they may replace `dual`."""
    loss, rows = problem.loss, residuals[far]
    # The direction of a residual that is mostly rounding is no better than its dual.
    uncertain = SHARP * problem.errors(coefficients, far)
    if loss.norm == np.inf:
        short = problem.shortfalls(far, coefficients, residuals)
        snapped, costs = _snap_to_face(rows, dual, short, near + uncertain)
    else:
        snapped, costs = _snap_to_gradient(rows, dual, loss, near + uncertain)
    close = np.abs(snapped - dual).max(axis=1, keepdims=True) < SNAP
    return snapped, costs, close & (problem.sizes(rows, loss.norm) > uncertain)


def _snap_to_face(residuals: Array, dual: Array, short: Array, near: Array) -> tuple[Array, Array]:
    """For the maximum norm: keep the dual on the entries that compete for the maximum."""
    masses = np.maximum(dual * np.sign(residuals), 0)
    masses *= (short <= near) | (masses > SNAP)
    total = masses.sum(axis=1, keepdims=True)
    masses /= np.where(total > 0, total, 1)
    # A row with no mass left has no subgradient to offer, and must not be held.
    return np.where(total > 0, masses * np.sign(residuals), 2), (masses * short).sum(axis=1)


def _snap_to_gradient(
    residuals: Array, dual: Array, loss: Loss, near: Array
) -> tuple[Array, Array]:
    """Take the gradient, but keep the dual on small entries S, where it is too steep to follow.

    With L the norm of the other entries, the gap (|r| - L) + L (1 - c) - g_S'r_S, for the factor
    c = (1 - |g_S|_q^q)^(1/q) of their gradient, has no term of the size of L.
    """

    def gradient(rows: Array, length: Array) -> Array:
        slope: Array = np.sign(rows) * (np.abs(rows) / length[:, None]) ** (loss.norm - 1)
        return slope

    sizes = np.abs(residuals)
    kept = (sizes <= near) & (sizes < sizes.max(axis=1, keepdims=True))
    kept &= np.abs(gradient(residuals, lengths(residuals, loss.norm)) - dual) > 1e-12
    large, small, small_dual = residuals * ~kept, residuals * kept, dual * kept
    length = lengths(large, loss.norm)
    rest = ((np.abs(small) / length[:, None]) ** loss.norm).sum(axis=1)
    spent = np.minimum((np.abs(small_dual) ** loss.dual_norm).sum(axis=1), 1 - EPS)
    shrink = np.expm1(np.log1p(-spent) / loss.dual_norm)
    costs = length * (np.expm1(np.log1p(rest) / loss.norm) - shrink) - (small_dual * small).sum(
        axis=1
    )
    return small_dual + (1 + shrink[:, None]) * gradient(large, length), costs
