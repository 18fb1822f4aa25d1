"""Yohai's MM-estimate: an efficient bisquare M-estimate, from the S-estimate and with its scale."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dposv

from certest.common.checks import Array
from certest.regression.breakdown.bisquare import MM_TUNING, closeness, psi_slope
from certest.regression.breakdown.search import Descent, ScaledFit, s_estimate
from certest.regression.breakdown.standard import StandardOutput
from certest.regression.models.matrices import row_blocks
from certest.regression.solvers.grams import add_ridge

SEARCH_STEPS = 20
SCALE_ROWS = 30_000  # they give the scale to within about 1%
MOST_STEPS = 500
NEAR = 0.1  # in scales; a longer Newton step might leave the S-estimate's valley
SETTLED = 1e-6  # in scales, for a Newton step, which leaves about its square


@dataclass(frozen=True, eq=False)
class MMEstimate:
    """One output's fit."""

    coefficients: Array  # (n,)
    scale: float
    closeness: Array  # (N,), max(0, 1 - u^2) for u = residual / (MM_TUNING scale)
    converged: bool


def mm_estimate(output: StandardOutput) -> MMEstimate:
    """Minimise sum_k mass_k rho(r_k / (MM_TUNING scale)), downhill from the S-estimate."""
    design = output.design
    total, rank = design.rows.shape
    if 0 < rank < total - 1:
        start = _on_more_rows(output, s_estimate(output, SEARCH_STEPS))
    else:  # no row can be told from the others
        fit = np.linalg.lstsq(design.rows, output.targets)[0]
        start = ScaledFit(fit, max(float(np.abs(output.residuals(fit)).max()), output.floor))
    fit, width, converged = start.fit, MM_TUNING * start.scale, not rank
    for _ in range(0 if converged else MOST_STEPS):
        _, move, indefinite = dposv(*normal_equations(output, fit, width, newton=True))
        if indefinite or np.abs(move).max() > NEAR * start.scale:
            move = np.linalg.solve(*normal_equations(output, fit, width, newton=False))
        fit = fit + move
        if converged := bool(
            np.abs(move).max() < SETTLED * start.scale + 1e-15 * np.abs(fit).max()
        ):
            break
    near = closeness(output.residuals(fit), width)
    return MMEstimate(output.coefficients(fit), start.scale, near, converged)


def normal_equations(
    output: StandardOutput, fit: Array, width: float, newton: bool
) -> tuple[Array, Array]:
    """Return the Hessian, or else the reweighted Gram matrix, and minus the gradient.

    Both are those of the loss times width^2 / 6. The second never takes a step uphill.
    """
    rows, mass = output.design.rows, output.design.mass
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
