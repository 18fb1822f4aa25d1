"""A test of whether an observation could have come from the model at all.

Let D whiten N + V. With probability 1 - epsilon the disturbance has |D zeta| <= tau, and then
D (omega - A centre) = S z + e with |z| <= 1 and |e| <= tau, where S = D A W and W holds the axes
of an ellipsoid that contains the signals. For each a in (0, 1), all such sums lie in the
ellipsoid of shape S S' / a + tau^2 I / (1 - a).
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from certest.common.checks import Array
from certest.inverse.models.problem import InverseProblem
from certest.inverse.models.semidefinite import DiagonalPlusGram

_BLENDS = 1 / (1 + np.exp(np.linspace(-9, 9, 37)))[:, None]


class ConsistencyTest:
    """Rejects an observation from the model with probability at most epsilon."""

    def __init__(self, problem: InverseProblem, epsilon: float) -> None:
        self._whiten, noise, matrix = _whitening(problem)
        # D zeta has a scale matrix below `largest` I, with at most this trace, since each D A_a x
        # has length at most 1. The 1 is for rounding.
        largest, count = 1 if problem.is_independent else 2, sum(f.count for f in problem.families)
        trace = 1 + largest * (noise + min(matrix, count))
        if problem.is_sub_gaussian:
            tau = np.sqrt(trace) + np.sqrt(2 * largest * np.log(1 / epsilon))
        else:
            tau = np.sqrt(trace / epsilon)
        seen = self._whiten((problem.mean_matrix @ problem.ellitope.axes).T)
        self._vectors, singular, _ = np.linalg.svd(seen.T, full_matrices=False)
        lengths = np.append(singular, 0)  # the last stands for all that no signal reaches
        self._inverse_shapes = 1 / (lengths**2 / _BLENDS + tau**2 / (1 - _BLENDS))
        self._centre = problem.mean_matrix @ problem.ellitope.centre

    def rejects(self, observations: Array) -> NDArray[np.bool_]:
        """For observations (..., m), whether no signal in the set explains each."""
        centred = (observations - self._centre).reshape(-1, len(self._centre))
        white = np.clip(self._whiten(np.clip(centred, -1e200, 1e200)), -1e100, 1e100)
        coordinates = white @ self._vectors
        squares = coordinates**2 @ self._inverse_shapes[:, :-1].T
        if len(self._vectors) > self._vectors.shape[1]:
            rest = white - coordinates @ self._vectors.T
            squares += np.vecdot(rest, rest)[:, None] * self._inverse_shapes[:, -1]
        return np.asarray(squares.max(axis=1) > 1).reshape(observations.shape[:-1])


def _whitening(problem: InverseProblem) -> tuple[Callable[[Array], Array], float, float]:
    """The map of rows (k, m) to rows D', and the traces of D N D' and D V D'."""
    disturbance = problem.noise_matrix + problem.envelope
    variances = disturbance.diagonal() * 1e-10 + problem.resolution**2
    ridge = np.maximum(variances, np.finfo(float).tiny ** 0.25)
    if problem.is_tall:
        K = disturbance + DiagonalPlusGram.of_diagonal(ridge[None])
        inverse, V = K.inverse_diagonal(), problem.envelope
        matrix = inverse @ V.entries[0] + (K.whiten(V.rows) ** 2).sum()
        return lambda rows: K.whiten(rows[None])[0], inverse @ problem.noise_variances, matrix
    whitener = np.linalg.inv(np.linalg.cholesky(disturbance + np.diag(ridge)))
    noise, matrix = (
        abs(float(np.vdot(whitener @ part, whitener)))
        for part in (problem.noise_matrix, problem.envelope)
    )
    return lambda rows: rows @ whitener.T, noise, matrix
