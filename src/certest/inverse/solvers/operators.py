"""A problem's matrices as the engine uses them: in well-scaled bases, in its array namespace."""

from collections.abc import Callable
from typing import Any

import numpy as np

from certest.inverse.certificates.formulas import Group
from certest.inverse.certificates.quantities import (
    BIAS,
    MATRIX_ERROR,
    SPECTRAL_ENVELOPE,
    Quantity,
    SpectralNorm,
)
from certest.inverse.certificates.radius import domain
from certest.inverse.models.problem import InverseProblem
from certest.inverse.models.tall import DiagonalPlusGram
from certest.inverse.solvers.arrays import Map, identity, lazy, reshaped
from certest.inverse.solvers.bases import Basis
from certest.inverse.solvers.ellipsoids import Enclosures
from certest.inverse.solvers.matrix_errors import MatrixErrors


class Operators(Basis):
    """A basis, and what the programs of one design share in it."""

    def __init__(self, problem: InverseProblem, xp: Any, rescale: bool, tall: bool = False) -> None:
        super().__init__(problem, xp, rescale, tall)
        self.A = self.pull(xp.asarray(problem.mean_matrix).T).T  # Z'A
        self._forms: dict[Quantity, tuple[Any, Callable[[Any], Any]]] = {}
        self._domains: dict[bool, Domain] = {}
        self.wiener_systems: dict[float, Callable[[Any], Any]] = {}
        self.single_error: float | None = None  # of single precision, once it is measured

    @staticmethod
    def for_design(problem: InverseProblem, xp: Any) -> "Operators":
        """Those in which every linear contrast can be written."""
        tall = problem.is_tall and xp is np
        return Operators(problem, xp, rescale=not tall, tall=tall)

    def form(self, quantity: Quantity) -> tuple[Any, Callable[[Any], Any]]:
        """Z'KZ (1, k, k) for the K of a spectral or Frobenius norm, and the product with it."""
        if quantity not in self._forms:
            assert isinstance(quantity, SpectralNorm)
            K = quantity.form(self.problem)
            K = self.congruent(K if self.tall else self.xp.asarray(np.asarray(K))[None, ...])
            is_dense = not isinstance(K, DiagonalPlusGram)
            self._forms[quantity] = K, Map(K[0, ...], self.xp) if is_dense else K.__rmatmul__
        return self._forms[quantity]

    def domain(self, term: Group) -> "Domain":
        """The set over which a term is maximised."""
        if (lifted := MATRIX_ERROR in term and self.problem.lift is not None) not in self._domains:
            self._domains[lifted] = Domain(self, term)
        return self._domains[lifted]

    @lazy
    def enclosure_errors(self) -> MatrixErrors:
        """The A_a on the ellipsoid of the problem's P."""
        return MatrixErrors(self, self.problem.enclosure_root.T)

    @lazy
    def listed_envelope(self) -> Any:
        """Z' (sum_a A_a P A_a') Z over the listed A_a, of shape (1, k, k)."""
        if self.enclosure_errors.is_listed:
            return self.form(SPECTRAL_ENVELOPE)[0]
        return self.gram(reshaped(self.enclosure_errors.stack, 1, -1, self.width))


class Domain:
    """The coordinates u (d,) of a term's set, and what the bias and the matrix error see of them.

    Off centre, the matrix error acts on the homogenised set, and the bias ignores its last entry.
    """

    def __init__(self, operators: Operators, term: Group) -> None:
        problem, xp = operators.problem, operators.xp
        self._operators, self.xp = operators, xp
        self.enclosures = Enclosures(domain(problem, term), xp)
        basis, n = self.enclosures.basis, problem.ellitope.dimension
        self.dimension, self.centred = len(basis), Map(basis[:n], xp)
        self._signal = basis if len(basis) == n or problem.lift is None else problem.lift @ basis
        self.A = Map(self.centred(operators.A), xp)  # (k, d)
        self._uniform: dict[Quantity, Any] = {}

    @lazy
    def errors(self) -> MatrixErrors:
        """The A_a on these coordinates."""
        return MatrixErrors(self._operators, self._signal).fastest()

    def covariance(self, quantity: Quantity, X: Any) -> Any:
        """K (L, k, k) such that the quantity's mean square under moments X has the Hessian 2 K."""
        if self._operators.tall:
            levels, vectors = np.linalg.eigh(X)
            root = vectors * np.sqrt(np.abs(levels))[:, None]
            return self.covariance_of_rows(quantity, root.mT)
        return self.A.congruent(X, True) if quantity is BIAS else self.errors.covariance(X)

    def uniform_covariance(self, quantity: Quantity) -> Any:
        """`covariance` for X = I."""
        if quantity not in self._uniform:
            self._uniform[quantity] = self.covariance_of_rows(
                quantity, identity(self.dimension, self.xp)
            )
        return self._uniform[quantity]

    def covariance_of_rows(self, quantity: Quantity, rows: Any) -> Any:
        """`covariance` for X = rows' rows, which is cheaper when the rows (L, j, d) are few."""
        if quantity is BIAS:
            return self._operators.gram(self.A.adjoint(rows))
        return self.errors.covariance_of_rows(rows)
