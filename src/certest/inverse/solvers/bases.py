"""Bases Z (m, k) for contrasts, in which the signal and the disturbances together are white."""

from contextlib import suppress
from typing import Any

import numpy as np

from certest.common.checks import Array
from certest.inverse.models.forms import EPS
from certest.inverse.models.perturbations import Entrywise
from certest.inverse.models.problem import InverseProblem
from certest.inverse.models.tall import DiagonalPlusGram
from certest.inverse.solvers.arrays import Map, host, numpy_errors, triangular_inverse

_MOST_OWN_WEIGHTINGS = 8


class Basis:
    """The engine's variable is V (L, r, k), and the seminorms' contrasts are G = V Z'.

    With `rescale`, Z (m, k) makes signal and disturbances together white, and omits the
    observations that carry neither. Units and rank then cease to matter. Otherwise Z = I.
    With `tall`, no matrix of side m is written out, and a rescaled basis has few columns.
    """

    def __init__(self, problem: InverseProblem, xp: Any, rescale: bool, tall: bool = False) -> None:
        self.problem, self.xp, self.tall = problem, xp, tall
        self.basis: Any = None  # Z
        if rescale:
            self.basis = tall_basis(problem) if tall else whitening_basis(problem, xp)
        self.pull = Map(self.basis, xp)  # D Z: a gradient in G as a gradient in V
        self.contrast = self.pull.adjoint
        self.width = int(len(problem.A) if self.basis is None else self.basis.shape[1])  # k

    def congruent(self, K: Any) -> Any:
        """Z'KZ, for K (L, m, m)."""
        if not isinstance(K, DiagonalPlusGram):
            return self.pull.congruent(K)
        return K if self.basis is None else self.pull(self.basis.T[None] @ K)

    def gram(self, rows: Any) -> Any:
        """rows' rows, for rows (L, j, k)."""
        if self.tall and self.basis is None:
            return DiagonalPlusGram.of_rows(rows)
        return rows.mT @ rows


def whitening_basis(problem: InverseProblem, xp: Any) -> Any:
    """It omits only the observations that carry neither signal nor disturbance."""
    signal = Map(problem.ellitope.axes, xp)(xp.asarray(problem.mean_matrix))
    disturbance = xp.asarray(np.asarray(problem.noise_matrix + problem.envelope))
    return _whitening(signal, disturbance, xp)


def tall_basis(problem: InverseProblem) -> Array:
    """A few directions: those of weighted least squares, for weights that a design may want.

    A best contrast is D^-1 times columns of A and of the A_a, where D is the diagonal part of
    the disturbance at the worst signals. Without entrywise errors D is known, and nothing is lost.
    """
    signal = problem.mean_matrix @ problem.ellitope.axes
    noise, envelope = problem.noise_variances, problem.envelope
    rows, diagonals = np.vstack([signal.T, envelope.rows[0]]), [noise]
    if not is_tall_basis_whole(problem):
        entrywise = sum(f.values**2 for f in problem.families if isinstance(f, Entrywise))
        by_unknown = np.transpose(entrywise * problem.ellitope.extents**2)
        largest = np.argsort(-by_unknown.sum(axis=1))[:_MOST_OWN_WEIGHTINGS]
        diagonals = [noise + t * envelope.entries[0] for t in (0.1, 1, 10)]
        diagonals += list(noise + by_unknown[largest] + 1e-3 * envelope.entries[0])
    least = 1e-30 * (rows**2).sum(axis=0) + 1e-300
    units = np.sqrt(diagonals[0] + least)
    spanned = np.vstack([rows * units / (diagonal + least) for diagonal in diagonals])
    spanned /= np.linalg.norm(spanned, axis=1, keepdims=True) + 1e-300
    vectors, singular, _ = np.linalg.svd(spanned.T, full_matrices=False)
    Z = vectors[:, : max(1, (singular > 1e-10 * singular[0]).sum())] / units[:, None]
    disturbance = (Z.T[None] @ (problem.noise_matrix + envelope))[0] @ Z
    return np.asarray(Z @ _whitening(Z.T @ signal, disturbance, np))


def is_tall_basis_whole(problem: InverseProblem) -> bool:
    """Whether `tall_basis` is sure to hold a best contrast."""
    return not problem.envelope.entries.any()


def _whitening(signal: Any, disturbance: Any, xp: Any) -> Any:
    sizes = np.sqrt(host(xp.sum(signal**2, axis=1) + xp.linalg.diagonal(disturbance)))
    units = xp.asarray(1 / np.where(sizes > 0, sizes, 1)[:, None])
    signal, disturbance = signal * units, disturbance * units * units.T
    with suppress(np.linalg.LinAlgError), numpy_errors(xp):
        inverse = triangular_inverse(xp.linalg.cholesky(signal @ signal.T + disturbance), xp)
        if float(xp.sum(inverse**2)) < 1e11:  # that bounds the inverse of the least eigenvalue
            return units * inverse.T
    # Squaring has lost the small directions: find them again from a square root.
    levels, vectors = xp.linalg.eigh(disturbance)
    levels = host(levels)
    levels = np.where(levels > len(levels) * EPS * levels[-1], levels, 0)
    both = xp.concat([signal, vectors * xp.asarray(np.sqrt(levels))], axis=1)
    vectors, singular, _ = xp.linalg.svd(both, full_matrices=False)
    rank = max(1, int((host(singular) > both.shape[1] * EPS * float(singular[0])).sum()))
    return units * vectors[:, :rank] / (singular[:rank] + float(singular[0] == 0))
