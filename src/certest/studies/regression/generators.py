"""The data of the regression studies."""

from typing import Any

import numpy as np

from certest.common.checks import Array

# (a, b) of y[t] = a y[t-1] + b u[t-1], from section VI of Bako's paper.
MODES = np.array([(-0.40, -0.15), (1.55, -2.10), (1.0, -0.65)])


def system_regressors(system: str, rows: int, draws: int, seed: int) -> Array:
    """Return `draws` designs of one of the paper's systems, with unit rows; (draws, rows, 2).

    A row of a dynamic system is (y[t-1], u[t-1]), for white normal u and y[0] = 0.
    """
    rng = np.random.default_rng(seed)
    regressors = rng.standard_normal((draws, rows, 2))
    if system != "static":
        outputs, inputs = regressors[..., 0], regressors[..., 1]
        outputs[:, 0] = 0
        modes = MODES[rng.integers(len(MODES) if system == "switched" else 1, size=(draws, rows))]
        for time in range(rows - 1):
            y, u = outputs[:, time], inputs[:, time]
            if system == "nonlinear":
                outputs[:, time + 1] = (y + 2.5) / (1 + y**2) + u
            else:
                outputs[:, time + 1] = modes[:, time, 0] * y + modes[:, time, 1] * u
    units: Array = regressors / np.linalg.norm(regressors, axis=2, keepdims=True)
    return units


def random_design(law: str, rows: int, columns: int, seed: int) -> Array:
    """Return independent entries, "gaussian" or "heavy-tailed" (Student's t with 2 degrees)."""
    rng = np.random.default_rng(seed)
    shape = rows, columns
    return rng.standard_normal(shape) if law == "gaussian" else rng.standard_t(2, shape)


def corrupted_responses(
    X: Array, counts: list[int], placement: str, noise: float, size: float, trials: int, seed: int
) -> dict[str, Any]:
    """Return the "truth", (trials, n + 1), and responses "y", (counts, trials, N).

    The noise is uniform within `noise`. The outliers follow a rival model, at the distance `size`
    from the truth in a random direction. Their `placement` is "random", or "adversarial": on the
    rows where the two models differ most.
    """
    rng = np.random.default_rng(seed)
    design = np.column_stack([X, np.ones(len(X))])
    truth, rival = rng.standard_normal((2, trials, design.shape[1]))
    clean = truth @ design.T + rng.uniform(-noise, noise, (trials, len(X)))
    faults = size * rival @ design.T / np.linalg.norm(rival, axis=1, keepdims=True)
    priority = np.abs(faults) if placement == "adversarial" else rng.random(faults.shape)
    ranks = np.argsort(np.argsort(-priority))
    return {"truth": truth, "y": np.stack([clean + faults * (ranks < count) for count in counts])}
