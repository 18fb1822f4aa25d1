"""Yohai's MM-estimate: an efficient bisquare M-estimate, from the S-estimate and with its scale."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dposv

from certest.common.checks import Array
from certest.regression.breakdown.bisquare import MM_TUNING, closeness, psi_slope
from certest.regression.breakdown.local_scale import local_scale
from certest.regression.breakdown.search import FITTED, Descent, ScaledFit, s_estimate
from certest.regression.breakdown.standard import StandardOutput
from certest.regression.models.matrices import EPS, row_blocks
from certest.regression.solvers.grams import add_ridge

SEARCH_STEPS = 20
SCALE_ROWS = 30_000  # they give the scale to within about 1%
MOST_STEPS = 500
ROUNDING = 30 * EPS
MOST_LOST = 0.02  # of the levelled weights
NEAR = 0.1  # in scales; a longer Newton step might leave the S-estimate's valley
SETTLED = 1e-6  # in scales, for a Newton step, which leaves about its square


@dataclass(frozen=True, eq=False)
class MMEstimate:
    """One output's fit."""

    coefficients: Array  # (n,)
    scale: float
    closeness: Array  # (N,), max(0, 1 - u^2) for u = residual / (MM_TUNING scale)
    converged: bool
    deviations: Array | None  # (N,), the local scale that stands for `scale` in u, if there is one
    factors: Array | None  # (N,), by which the sample weights were multiplied, if they were


def mm_estimate(output: StandardOutput) -> MMEstimate:
    """Minimise sum_k weight_k rho(r_k / (MM_TUNING scale)), downhill from the S-estimate."""
    design, local = output.design, None
    total, rank = design.rows.shape
    if 0 < rank < total - 1:
        found = s_estimate(output, SEARCH_STEPS)
        start, local = _on_more_rows(output, found), local_scale(output, found)
    else:  # no row can be told from the others
        fit = np.linalg.lstsq(design.rows, output.targets)[0]
        start = ScaledFit(fit, max(float(np.abs(output.residuals(fit)).max()), output.floor))
    scale, factors, stretch = start.scale, None, np.ones(1)
    if local:
        scale = float(local.deviations.min())
        sizes = local.deviations / scale
        output = output.divided(sizes)
        if local.follows_weights:  # which must not count twice
            stretch = sizes**2
        else:
            factors = sizes**-2
    # With exact data, a scale below the fit's own rounding would leave no row any weight.
    begin = ScaledFit(start.fit, max(scale, ROUNDING * float(np.abs(start.fit).sum())))
    fit, near, converged = _descend(output, design.weights * stretch, begin)
    if design.mass is not design.weights:
        lost = (near == 0) & (np.abs(output.residuals(begin.fit)) < FITTED * begin.scale)
        if design.mass @ lost > MOST_LOST:  # a few heavy rows have led the fit away
            fit, near, converged = _descend(output, design.mass * stretch, begin)
            factors = design.mass / design.weights * (1 if factors is None else factors)
    deviations = local.deviations if local else None
    return MMEstimate(output.coefficients(fit), start.scale, near, converged, deviations, factors)


def _descend(output: StandardOutput, mass: Array, start: ScaledFit) -> tuple[Array, Array, bool]:
    """Return the fit, its rows' closeness, and whether it has settled."""
    fit, width, converged = start.fit, MM_TUNING * start.scale, not len(start.fit)
    for _ in range(0 if converged else MOST_STEPS):
        _, move, indefinite = dposv(*normal_equations(output, mass, fit, width, newton=True))
        if indefinite or np.abs(move).max() > NEAR * start.scale:
            move = np.linalg.solve(*normal_equations(output, mass, fit, width, newton=False))
        fit = fit + move
        if converged := bool(
            np.abs(move).max() < SETTLED * start.scale + 1e-15 * np.abs(fit).max()
        ):
            break
    return fit, closeness(output.residuals(fit), width), converged


def normal_equations(
    output: StandardOutput, mass: Array, fit: Array, width: float, newton: bool
) -> tuple[Array, Array]:
    """Return the Hessian, or else the reweighted Gram matrix, and minus the gradient.

    Both are those of the loss times width^2 / 6. The second never takes a step uphill.
    """
    rows = output.design.rows
    matrix, pull = np.zeros((1, len(fit), len(fit))), np.zeros(len(fit))
    for part in row_blocks(*rows.shape):
        block = rows[part]
        residuals = output.targets[part] - block @ fit
        near = closeness(residuals, width)
        weights = near * near * mass[part]
        pull += (weights * residuals) @ block
        matrix += (block.T * (psi_slope(near) * mass[part] if newton else weights)) @ block
    return add_ridge(matrix, 1e-14)[0], pull


def _on_more_rows(output: StandardOutput, found: ScaledFit) -> ScaledFit:
    """Improve an S-estimate that was found on a sample, and its scale, on SCALE_ROWS rows."""
    design = output.design
    total = len(design.rows)
    if len(design.sample) == total:
        return found
    picked = np.arange(total)
    if total > SCALE_ROWS:
        drawn = np.random.default_rng(1).integers(total, size=SCALE_ROWS)
        picked = np.union1d(drawn, design.sample)
    rows, mass = np.take(design.rows.T, picked, axis=1).T, design.mass[picked]
    descent = Descent(rows, output.targets[picked], mass / mass.sum(), design.level, output.floor)
    fits, scales = descent.descend(found.fit[:, None], np.array([found.scale]), 8)
    return ScaledFit(fits[:, 0], float(descent.scales(fits, scales)[0]))
