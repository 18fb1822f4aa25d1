"""The Cauchy loss, with its scale fitted too.

The loss is -2 log L of Student's t with `dof` degrees of freedom, and each output's scale s is
fitted with the model: sum w [(dof + 1) log(1 + r^2 / (dof s^2)) + 2 log s].
"""

import math

import numpy as np

from certest.common.checks import Array

RESISTANT = 2.0  # degrees of freedom with which a third of the readings may be bad
EFFICIENT = 6.0  # those with 95% efficiency under Gaussian noise
NEARLY_GAUSSIAN = 100.0


def student_loss(squares: Array, weights: Array, scales: Array, dof: float) -> float:
    """Return the loss of the squared residuals `squares`, (S, p, T)."""
    terms = np.log1p(squares / (dof * scales**2)[:, None])
    return float(
        (dof + 1) * np.vdot(weights, terms) + 2 * weights.sum(axis=(0, 2)) @ np.log(scales)
    )


def normalisation(dof: float) -> float:
    """What `student_loss` leaves out of -2 log L for each reading, as it depends on `dof` alone."""
    return math.log(dof * math.pi) + 2 * (math.lgamma(dof / 2) - math.lgamma((dof + 1) / 2))


def student_scales(
    squares: Array, weights: Array, floors: Array, dof: float, start: Array | None = None
) -> Array:
    """Return the scales of least loss, or `start` itself if it is near enough."""
    totals = weights.sum(axis=(0, 2)) + 1e-300
    scales, step = start, squares.shape[-1] // 5000 | 1
    if scales is None and step > 1:
        scales = student_scales(squares[..., ::step], weights[..., ::step], floors, dof)
    elif scales is None:
        some = squares[..., :: squares.shape[-1] // 100 | 1].swapaxes(0, 1).reshape(len(floors), -1)
        scales = np.sqrt(np.sort(some)[:, some.shape[1] // 2]) + floors
    for _ in range(50):
        ratios = squares / (squares + (dof * scales**2)[:, None])
        weighted = weights * ratios
        mean, second = weighted.sum(axis=(0, 2)) + 1e-300, np.vecdot(weighted, ratios).sum(axis=0)
        # Newton's method on the logarithms of (dof + 1) mean = total.
        step = np.log((dof + 1) * mean / totals) * mean / np.maximum(mean - second, 0.05 * mean) / 2
        moved = np.maximum(scales * np.exp(np.minimum(step, 20)), floors)
        if not (np.abs(moved / scales - 1) * np.sqrt(totals) > 0.2).any():
            break
        scales = moved
    return scales
