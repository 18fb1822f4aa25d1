"""Yohai's MM-estimate: an efficient bisquare M-estimate, from the S-estimate and with its scale."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg.lapack import dposv

from certest.common.checks import Array
from certest.regression.breakdown.forward_search import START, forward_search
from certest.regression.breakdown.s_estimate import (
    MM_TUNING,
    ScaledFit,
    closeness,
    psi_slope,
    s_estimate,
)
from certest.regression.breakdown.standard import StandardisedResponse, capped
from certest.regression.models.matrices import EPS, add_ridge, row_blocks

SEARCH_STEPS = 20
MOST_STEPS = 500
ROUNDING = 30 * EPS
UNEQUAL = 3  # the largest deviation over the least; one scale serves a lesser spread well
MOST_LOST = 0.02  # of the rows
NEAR = 0.25  # in scales; a longer Newton step might leave the S-estimate's basin
SETTLED = 1e-5  # in scales, for a Newton step, which leaves about its square


@dataclass(frozen=True, eq=False)
class MMEstimate:
    """One output's fit, which solves sum_k weight_k psi(r_k / deviation_k) deviation_k x_k = 0."""

    coefficients: Array  # (n,)
    scale: float
    deviations: Array  # (N,); all are `scale` unless the variances are unequal
    weights: Array  # (N,), the sample weights or, without any, the inverse variances
    closeness: Array  # (N,), max(0, 1 - u^2) for u = residual / (MM_TUNING deviation)
    unequal: bool
    converged: bool


def mm_estimate(output: StandardisedResponse, independent: bool) -> MMEstimate:
    """Minimise the bisquare loss of r_k / (MM_TUNING deviation_k), downhill from the S-estimate.

    Rows that are not `independent` can show a low variance by chance, so none is then lowered.
    """
    design = output.design
    rows, shrinkage = design.express(design.design)
    targets = (output.responses - output.offset) * shrinkage
    local: Array | None = None
    if design.has_spare_rows:
        start = s_estimate(output, SEARCH_STEPS)
        fit, bulk = start.fit, forward_search(output, start)
        if bulk.scatters_beyond(start.scale) and np.ptp(bulk.spread.limits) > np.log(UNEQUAL):
            local = bulk.deviations(design.design, design.weights)
    else:
        fit = np.linalg.lstsq(rows, targets)[0]
        start = ScaledFit(fit, max(float(np.abs(targets - rows @ fit).max()), output.floor))

    # With exact data, a scale below the fit's own rounding would leave no row any weight.
    least = ROUNDING * float(np.abs(fit).sum())
    deviations = np.broadcast_to(max(start.scale, least), len(rows))
    weights = np.broadcast_to(1.0, len(rows))
    if local is not None and not independent:
        deviations = np.maximum(local, deviations)
    elif local is not None:
        deviations = np.maximum(local, least)
        weights = (deviations.min() / deviations) ** 2
    if design.weights is not None:
        weights = design.weights / design.weights.max()
    begin, scale = fit, float(deviations.min())
    loss = BisquareLoss(rows, targets, weights, MM_TUNING * deviations)
    fit, converged = loss.descend(begin, scale)
    near = closeness(targets - rows @ fit, loss.widths)
    if design.weights is not None:
        lost = (near == 0) & (np.abs(targets - rows @ begin) < START * deviations)
        if lost.mean() > MOST_LOST:  # a few heavy rows have led the fit away from the others
            weights = capped(weights)
            fit, converged = replace(loss, weights=weights).descend(begin, scale)
            near = closeness(targets - rows @ fit, loss.widths)
    return MMEstimate(
        output.coefficients(fit),
        start.scale,
        deviations,
        weights,
        near,
        local is not None,
        converged,
    )


@dataclass(frozen=True, eq=False)
class BisquareLoss:
    """sum_k weight_k width_k^2 rho(r_k / width_k) / 6, which is least squares near 0."""

    rows: Array
    targets: Array
    weights: Array
    widths: Array

    def descend(self, fit: Array, scale: float) -> tuple[Array, bool]:
        """Return the nearest minimum, and whether the steps have settled on it."""
        if not len(fit):
            return fit, True
        for _ in range(MOST_STEPS):
            _, move, indefinite = dposv(*self.normal_equations(fit, newton=True))
            if indefinite or _size(move) > NEAR * scale:
                move = np.linalg.solve(*self.normal_equations(fit, newton=False))
            fit = fit + move
            if _size(move) < SETTLED * scale + 1e-15 * np.abs(fit).max():
                return fit, True
        return fit, False

    def normal_equations(self, fit: Array, newton: bool) -> tuple[Array, Array]:
        """Return the Hessian, or else the reweighted Gram matrix, and minus the gradient.

        The second never takes a step uphill.
        """
        matrix, pull = np.zeros((1, len(fit), len(fit))), np.zeros(len(fit))
        for part in row_blocks(*self.rows.shape):
            block, given = self.rows[part], self.weights[part]
            residuals = self.targets[part] - block @ fit
            near = closeness(residuals, self.widths[part])
            weights = near * near * given
            pull += (weights * residuals) @ block
            matrix += (block.T * (psi_slope(near) * given if newton else weights)) @ block
        return add_ridge(matrix, 1e-14)[0], pull


def _size(move: Array) -> float:
    """Return the root mean square by which `move` changes the fitted values."""
    return float(np.hypot.reduce(np.abs(move)) / np.sqrt(len(move)))
