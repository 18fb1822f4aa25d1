"""How the seminorms' contrasts depend on the design variable, and the systems that follow."""

from collections.abc import Callable
from itertools import islice
from typing import Any

import numpy as np
from scipy.linalg import eigh

from certest.common.checks import Array
from certest.common.conjugate_gradients import conjugate_gradients
from certest.inverse.models.limits import require_room
from certest.inverse.models.norms import ErrorNorm
from certest.inverse.models.semidefinite import DiagonalPlusGram
from certest.inverse.solvers.linalg import double, positive_solve, positive_solver

_MOST_STEPS = 500  # of conjugate gradients

Solve = Callable[[Any], Any]


class Coupling:
    """Each seminorm has a contrast of its own, and the variable is V (L, r, k) itself."""

    tied = False

    def __init__(self, shape: tuple[int, int, int], xp: Any) -> None:
        self.xp, self.shape = xp, shape

    def spread(self, variable: Any) -> Any:
        """The seminorms' V."""
        return variable

    def gather(self, gradients: Any) -> Any:
        """The adjoint of `spread`."""
        return gradients

    def preconditioner(self, K: Any) -> Solve:
        """A rough inverse of variable -> gather(spread(variable) K), for K (L or 1, k, k)."""
        if isinstance(K, DiagonalPlusGram):
            return K.solve
        return positive_solver(self._regular(K), self.xp)

    def solve(self, K: Any, right: Any) -> Any:
        """The exact inverse of that map at `right`, or None if it cannot be found."""
        return (
            K.solve(right) if isinstance(K, DiagonalPlusGram) else positive_solve(K, right, self.xp)
        )

    def _regular(self, K: Any) -> Any:
        ridge = 1e-15 * self.xp.linalg.trace(K)[:, None, None] + 1e-300
        return K + ridge * self.xp.eye(K.shape[1], dtype=K.dtype)


class TiedCoupling(Coupling):
    """The seminorms overlap, so they have one contrast U (nu, 1, k): V_l = R_l^(1/2) basis U.

    In `basis` the R_l are diagonal if there are two of them or they commute. Rows of U are then
    independent; otherwise treating them so is the preconditioner of conjugate gradients.
    """

    tied = True

    def __init__(self, norm: ErrorNorm, width: int, xp: Any) -> None:
        self.xp, self.shape = xp, (norm.dimension, 1, width)
        generic = np.sqrt(np.arange(1, norm.seminorms + 1))[:, None, None] * norm.roots
        mixed, whole = (roots.reshape(-1, norm.dimension) for roots in (generic, norm.roots))
        self.basis: Array = eigh(mixed.T @ mixed, whole.T @ whole)[1]
        self._roots = xp.asarray(norm.roots @ self.basis)

    def spread(self, variable: Any) -> Any:
        return self._roots @ variable[:, 0, :]

    def gather(self, gradients: Any) -> Any:
        return self.xp.sum(self._roots.mT @ double(gradients, self.xp), axis=0)[:, None, :]

    def preconditioner(self, K: Any) -> Solve:
        diagonals = self.xp.sum(self._roots**2, axis=1)
        if isinstance(K, DiagonalPlusGram):
            return K.combined(diagonals.T).solve
        require_room("A norm with overlapping seminorms", self.shape[0] * self.shape[2] ** 2)
        K = self.xp.broadcast_to(K, (diagonals.shape[0], *K.shape[1:]))
        return super().preconditioner(self.xp.tensordot(diagonals.T, K, axes=1))

    def solve(self, K: Any, right: Any) -> Any:
        iterates = conjugate_gradients(
            lambda direction: self.gather(self.spread(direction) @ K),
            self.preconditioner(K),
            lambda first, second: self.xp.sum(first * second),
            self.xp.zeros_like(right),
            right,
        )
        first = None
        for solution, size, _ in islice(iterates, _MOST_STEPS):
            first = size if first is None else first
            if size <= 1e-16 * first:
                return solution
        return None
