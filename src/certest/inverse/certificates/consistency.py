"""A test of whether an observation could have come from the model at all.

Let D whiten N + V. With probability 1 - epsilon the disturbance has |D zeta| <= tau, and then
D (omega - A centre) = S z + e with |z| <= 1 and |e| <= tau, where S = D A W and W holds the axes
of an ellipsoid that contains the signals. For each a in (0, 1), all such sums lie in the
ellipsoid of shape S S' / a + tau^2 I / (1 - a).
"""

import numpy as np
from numpy.typing import NDArray

from certest.common.checks import Array
from certest.inverse.models.problem import InverseProblem

_BLENDS = 1 / (1 + np.exp(np.linspace(-9, 9, 37)))[:, None]


class ConsistencyTest:
    """Rejects an observation from the model with probability at most epsilon."""

    def __init__(self, problem: InverseProblem, epsilon: float) -> None:
        disturbance = problem.noise_matrix + problem.envelope
        variances = np.diag(disturbance) * 1e-10 + problem.resolution**2
        ridge = np.diag(np.maximum(variances, np.finfo(float).tiny ** 0.25))
        whitener = np.linalg.inv(np.linalg.cholesky(disturbance + ridge))
        noise, matrix = (
            abs(float(np.vdot(whitener @ part, whitener)))
            for part in (problem.noise_matrix, problem.envelope)
        )
        # D zeta has a scale matrix below `largest` I, with at most this trace, since each D A_a x
        # has length at most 1. The 1 is for rounding.
        largest, count = 1 if problem.is_independent else 2, sum(f.count for f in problem.families)
        trace = 1 + largest * (noise + min(matrix, count))
        if problem.is_sub_gaussian:
            tau = np.sqrt(trace) + np.sqrt(2 * largest * np.log(1 / epsilon))
        else:
            tau = np.sqrt(trace / epsilon)
        vectors, singular, _ = np.linalg.svd(whitener @ problem.mean_matrix @ problem.ellitope.axes)
        lengths = np.pad(singular, (0, len(vectors) - len(singular)))
        self._coordinates = whitener.T @ vectors
        self._inverse_shapes = 1 / (lengths**2 / _BLENDS + tau**2 / (1 - _BLENDS))
        self._centre = problem.mean_matrix @ problem.ellitope.centre

    def rejects(self, observations: Array) -> NDArray[np.bool_]:
        """For observations (..., m), whether no signal in the set explains each."""
        coordinates = np.minimum(np.abs((observations - self._centre) @ self._coordinates), 1e100)
        return np.asarray((coordinates**2 @ self._inverse_shapes.T).max(axis=-1) > 1)
