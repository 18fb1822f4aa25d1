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
    loss = 0.0
    for at, scale in enumerate(scales.tolist()):
        weight = weights[:, at]
        loss += (dof + 1) * float(np.vdot(weight, np.log1p(squares[:, at] / (dof * scale * scale))))
        loss += 2 * float(weight.sum()) * math.log(scale)
    return loss


def normalisation(dof: float) -> float:
    """What `student_loss` leaves out of -2 log L for each reading, as it depends on `dof` alone."""
    return math.log(dof * math.pi) + 2 * (math.lgamma(dof / 2) - math.lgamma((dof + 1) / 2))


def student_scales(
    squares: Array, weights: Array, floors: Array, dof: float, start: Array | None = None
) -> Array:
    """Return the scales of least loss, or `start` itself if it is near enough."""
    before = [None] * len(floors) if start is None else start.tolist()
    scales = [
        student_scale(squares[:, at].ravel(), weights[:, at].ravel(), floor, dof, before[at])
        for at, floor in enumerate(floors.tolist())
    ]
    return start if start is not None and scales == before else np.array(scales)


def student_scale(
    squares: Array, weights: Array, floor: float, dof: float, scale: float | None = None
) -> float:
    """The same for one output, whose `squares` and `weights` are flat."""
    total, stride = float(weights.sum()) + 1e-300, len(squares) // 5000 | 1
    if scale is None and stride > 1:
        scale = student_scale(squares[::stride], weights[::stride], floor, dof)
    elif scale is None:
        some = np.sort(squares[:: len(squares) // 100 | 1])
        scale = math.sqrt(some[len(some) // 2]) + floor
    for _ in range(50):
        ratios = squares / (squares + dof * scale * scale)
        weighted = weights * ratios
        mean, second = float(weighted.sum()) + 1e-300, float(weighted @ ratios)
        # Newton's method on the logarithms of (dof + 1) mean = total.
        step = (math.log((dof + 1) * mean) - math.log(total)) * mean / max(mean - second, mean / 20)
        moved = max(scale * math.exp(min(step / 2, 20)), floor)
        if not abs(moved / scale - 1) * math.sqrt(total) > 0.2:
            break
        scale = moved
    return scale
