"""Tukey's bisquare, rho(u) = 1 - (1 - u^2)^3 up to |u| = 1 and 1 beyond, and its M-scale."""

import numpy as np

from certest.common.checks import Array

S_TUNING = 1.547645  # E rho(Z / c) = 1/2 for a standard normal Z: a breakdown point of one half
MM_TUNING = 4.685061  # 95% Gaussian efficiency
MOST_STEPS = 100


def closeness(residuals: Array, width: Array | float) -> Array:
    """Return max(0, 1 - u^2) for u = residuals / width. Its square is the weight of a row."""
    with np.errstate(over="ignore"):
        result: Array = residuals / width
        result *= result
    np.minimum(result, 1, out=result)
    return np.subtract(1, result, out=result)


def rho(near: Array) -> Array:
    """Return the loss, from the `closeness`."""
    return 1 - near * near * near


def psi_slope(near: Array) -> Array:
    """Return the derivative of psi(u) = u (1 - u^2)^2, from the `closeness`."""
    return near * (5 * near - 4)


def m_scale(
    residuals: Array, mass: Array, level: float, floor: float, start: Array, steps: int = MOST_STEPS
) -> Array:
    """Solve sum_k mass_k rho(r_k / (c s)) = `level` for s >= `floor`, in each column of (M, K).

    Newton's method on log s, from `start`, (K,), with steps limited to a factor e.
    """
    scale = start
    for _ in range(steps):
        near = closeness(residuals, S_TUNING * scale)
        squares = near * near
        cubes = mass @ (squares * near)
        move = (1 - cubes - level) / np.maximum(6 * (mass @ squares - cubes), 0.3)
        scale, before = np.maximum(scale * np.exp(np.clip(move, -1, 1)), floor), scale
        if steps == 1 or np.abs(scale / before - 1).max() < 1e-7:
            break
    return scale
