"""Proposition 3.2: the cone compatible with a basic spectratope, and its randomised rounding."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.fft import dct

from certest.common.checks import Array, real_array, real_number
from certest.inverse.models.semidefinite import has_full_column_rank, root

_TRIES = 10  # each misses the factor kappa with probability at most 1/2


def compatibility(columns: int, total_side: int) -> float:
    """kappa = 4 ln(4 D N)."""
    return float(4 * np.log(4 * total_side * columns))


def square_root(F: Array) -> Array:
    """The symmetric square root of F'F."""
    _, singular, rows = np.linalg.svd(F, full_matrices=False)
    return np.asarray((rows.T * singular) @ rows)


def randomised_rounding(
    Z: Array, gauge: Callable[[Array], Array], rng: np.random.Generator
) -> Array:
    """G = Z Diag(signs) O, with O the cosine transform, so G G' = Z Z'.

    Of several random sign vectors, the one whose worst column has the least `gauge` is kept.
    """
    signs = rng.choice([-1.0, 1.0], (_TRIES, len(Z)))
    candidates = (np.asarray(dct(Z * draw, norm="ortho")) for draw in signs)
    return min(candidates, key=lambda G: gauge(G).max())


class Spectratope:
    """A set that is limited by spectral norms, with the randomised rounding of Proposition 3.2.

    It holds the g with ``S_i[g]**2 <= r_i I`` for some r with ``|r|_p <= 1``, where
    ``S_i[g] = sum_j g[j] * matrices[i][j]``. It is a tool for polyhedral designs of one's own, and
    no signal set.

    Parameters
    ----------
    matrices : list of array_like (N, d_i, d_i)
        Stacks of symmetric matrices.
    p : float, default inf
        The norm that limits r, at least 1.

    References
    ----------
    Y. Bekri, A. Juditsky and A. Nemirovski, "Estimation from Indirect Observations under Stochastic
    Uncertainty in Observation Matrix". Equation (27).

    Examples
    --------
    >>> import numpy as np, certest as ce
    >>> square = ce.Spectratope([[np.diag([1, 0]), np.diag([0, 1])]])
    >>> columns, weights = square.decompose(np.eye(2))
    >>> np.allclose(columns * weights @ columns.T, np.eye(2))
    True
    """

    def __init__(self, matrices: Sequence[ArrayLike], p: float = np.inf) -> None:
        self.matrices = [real_array(f"matrices[{i}]", S, 3) for i, S in enumerate(matrices)]
        self.p = real_number("p", p)
        if self.p < 1:
            raise ValueError(f"p must be at least 1 for the set of r to be convex, not {p:g}.")
        if len({len(S) for S in self.matrices}) != 1 or not all(
            S.shape[1] == S.shape[2] and np.abs(S - S.mT).max() <= 1e-8 * np.abs(S).max()
            for S in self.matrices
        ):
            raise ValueError("matrices must be arrays of symmetric matrices, of one length N.")
        if not has_full_column_rank(np.hstack([S.reshape(len(S), -1) for S in self.matrices]).T):
            raise ValueError("The spectratope is unbounded: some g != 0 has every S_i[g] = 0.")

    @property
    def kappa(self) -> float:
        """The factor within which the cone is compatible with the set."""
        return compatibility(len(self.matrices[0]), sum(S.shape[1] for S in self.matrices))

    def gauge(self, G: Array) -> Array:
        """The Minkowski function (M,) of each column of G (N, M)."""
        sizes = [np.linalg.norm(np.tensordot(G.T, S, 1), 2, axis=(1, 2)) for S in self.matrices]
        return np.asarray(np.linalg.norm(sizes, 2 * self.p, axis=0))

    def _root(self, Sigma: ArrayLike) -> Array:
        rows = root("Sigma", Sigma)
        if rows.shape[1] != (size := len(self.matrices[0])):
            raise ValueError(f"Sigma must have side {size}, not {rows.shape[1]}.")
        return rows

    def cone_height(self, Sigma: ArrayLike) -> float:
        """The least rho with (Sigma, rho) in the cone."""
        images = [np.tensordot(self._root(Sigma), S, 1) for S in self.matrices]
        tops = [np.linalg.eigvalsh((image @ image).sum(axis=0))[-1] for image in images]
        return float(np.linalg.norm(tops, self.p))

    def decompose(self, Sigma: ArrayLike, seed: int = 0) -> tuple[Array, Array]:
        """Columns G (N, N) in the set and weights (N,) with G Diag(weights) G' = Sigma.

        The weights sum to at most kappa cone_height(Sigma).
        """
        Z, rng = square_root(self._root(Sigma)), np.random.default_rng(seed)
        while True:
            G = randomised_rounding(Z, self.gauge, rng)
            size = self.gauge(G).max()
            if len(G) * size**2 <= self.kappa * self.cone_height(Sigma):
                return G / (size or 1), np.full(len(G), size**2)
