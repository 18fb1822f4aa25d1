"""Least absolute deviations on many rows, of which only the few near the fit are solved for.

A sample gives a rough fit, and Newton steps on all rows sharpen it. Rows whose residual then has
a settled sign are folded into one, the others go to the interior-point method, and every sign is
verified: the preprocessing of Portnoy and Koenker, with a far narrower band.
"""

import numpy as np

from certest.common.checks import Array
from certest.regression.solvers.basis import Basis, add_ridge, row_blocks
from certest.regression.solvers.interior import solve_lad

SAMPLE_PER_COLUMN = 150
BAND_PER_COLUMN = 40
KERNEL_SHARE = 0.3  # of the sample, which estimates the density of the residuals at 0
MAX_NEWTON_STEPS = 8
ROW_COST = 150  # a row in the band costs about as much as this many rows in a Newton step
MARGIN = 5  # the band's half-width, in expected moves of a residual


def worth_folding(basis: Basis) -> bool:
    """Whether there are enough rows for folding to beat one interior-point solve."""
    return len(basis.rows) > max(4000, 2 * SAMPLE_PER_COLUMN * basis.rank)


def solve_folded(basis: Basis, targets: Array, scale: float) -> tuple[Array, Array]:
    """Minimise |targets - Q b|_1, for `targets` (M,) of typical size `scale`; return b and a."""
    total, reach = len(targets), basis.reach
    start, residuals, width = _approach(basis, targets, scale)
    distances = np.abs(residuals)
    distances /= reach
    signs = np.sign(residuals)
    ranked = np.sort(distances[:: max(1, total // 50_000) | 1])
    share = max(np.searchsorted(ranked, width) / len(ranked), BAND_PER_COLUMN * basis.rank / total)
    in_band = np.zeros(total, dtype=bool)
    while True:
        in_band |= distances <= (ranked[int(share * len(ranked))] if share < 0.5 else np.inf)
        band = np.flatnonzero(in_band)
        signs[band] = 0
        folded = basis.whitener.T @ (basis.rows.T @ signs)
        rows = np.asfortranarray(np.vstack([basis.whitened(band), folded]))
        band_scale = min(np.quantile(distances[band], 0.9) * reach[band].mean(), scale) or scale
        near = np.append(residuals[band], np.inf)[:, None]
        move, dual = solve_lad(rows, near, np.array([band_scale]))
        if len(band) == total:
            break
        remaining = basis.rows @ (basis.whitener @ -move[:, 0])
        remaining += residuals
        remaining *= signs
        crossed = np.flatnonzero(remaining < 0)
        held = dual[-1, 0] > 1 - 1e-6
        if held and not len(crossed):
            break
        if held and len(crossed) <= len(band):
            in_band[crossed] = True
            share *= 1.2
        else:
            share *= 3
    signs[band] = dual[:-1, 0]
    return start + move[:, 0], signs


def _approach(basis: Basis, targets: Array, scale: float) -> tuple[Array, Array, float]:
    """Return a fit near the best, its residuals, and how far, per unit of reach, they may move."""
    total, rank = len(targets), basis.rank
    picked, chances = _sample(basis)
    rows, sampled = basis.whitened(picked) / chances[:, None], targets[picked] / chances
    typical = np.array([scale / np.median(chances)])
    fit = solve_lad(rows, sampled[:, None], typical, tolerance=1e-3)[0][:, 0]

    # The Hessian of the loss is the sum of 2 f_k(0) q_k q_k', f_k the density of residual k.
    reach = basis.reach[picked]
    distances = np.abs(sampled - rows @ fit) * chances / reach
    bandwidth = max(float(np.quantile(distances, KERNEL_SHARE)), 1e-12 * scale)
    density = np.where(distances <= bandwidth, 1, 0.02) * chances / np.maximum(reach, 1e-50)
    hessian = add_ridge(((rows.T * density) @ rows)[None], 1e-6)[0]

    best, width = (fit, targets), np.inf
    for _ in range(MAX_NEWTON_STEPS):
        residuals, slope = _residuals_and_slope(basis, targets, fit)
        step = bandwidth * np.linalg.solve(hessian, slope)
        previous, expected = width, MARGIN * float(np.linalg.norm(step)) / np.sqrt(rank)
        if expected < previous:
            best, width = (fit, residuals), expected
        share = KERNEL_SHARE * width / bandwidth
        if expected > 0.7 * previous or share < max(2 / ROW_COST, BAND_PER_COLUMN * rank / total):
            break
        fit = fit + step
    return *best, width


def _sample(basis: Basis) -> tuple[np.ndarray, Array]:
    """Draw rows with chances that favour high leverage, so that rare categories are not missed."""
    reach = basis.reach
    size = SAMPLE_PER_COLUMN * basis.rank + len(reach) // 200
    chances = reach * (0.3 * size / basis.rank)
    chances += 0.7 * size / reach.sum()
    chances *= reach
    draws = np.random.default_rng(0).random(len(reach), dtype=np.float32)
    picked = np.flatnonzero(draws < chances)
    return picked, np.clip(chances[picked], 1e-7, 1)


def _residuals_and_slope(basis: Basis, targets: Array, fit: Array) -> tuple[Array, Array]:
    coefficients = basis.whitener @ fit
    residuals, slope = np.empty_like(targets), np.zeros_like(coefficients)
    for part in row_blocks(*basis.rows.shape):
        block = basis.rows[part]
        np.subtract(targets[part], block @ coefficients, out=residuals[part])
        slope += np.sign(residuals[part]) @ block
    return residuals, basis.whitener.T @ slope
