"""A problem's matrices as the engine uses them: in well-scaled bases, in its array namespace."""

from collections.abc import Callable
from functools import cached_property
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
from certest.inverse.models.perturbations import ListedFamily
from certest.inverse.models.problem import InverseProblem
from certest.inverse.models.sparse import compacted
from certest.inverse.models.tall import DiagonalPlusGram
from certest.inverse.solvers.arrays import Map, add, identity
from certest.inverse.solvers.bases import tall_basis, whitening_basis
from certest.inverse.solvers.ellipsoids import Enclosures


class Operators:
    """The engine's variable is V (L, r, k), and the seminorms' contrasts are G = V Z'.

    With `rescale`, the basis Z (m, k) makes signal and disturbances together white, and omits
    the observations that carry neither. Units and rank then cease to matter. Otherwise Z = I.
    With `tall`, no matrix of side m is written out, and a rescaled basis has few columns.
    """

    def __init__(self, problem: InverseProblem, xp: Any, rescale: bool, tall: bool = False) -> None:
        self.problem, self.xp, self.tall = problem, xp, tall
        self.listed_count = sum(family.count for family in problem.listed_families)
        self.is_listed = len(problem.listed_families) == len(problem.families)
        self.basis: Any = None
        if rescale:
            self.basis = tall_basis(problem) if tall else whitening_basis(problem, xp)
        self.pull = Map(self.basis, xp)  # D Z: a gradient in G as a gradient in V
        self.contrast = self.pull.adjoint
        self.A = self.pull(xp.asarray(problem.mean_matrix).T).T  # Z'A
        self.width = int(self.A.shape[0])  # k
        self._families: dict[Any, list[Any]] = {}
        self._forms: dict[Quantity, tuple[Any, Callable[[Any], Any]]] = {}
        self._domains: dict[bool, Domain] = {}
        self.wiener_systems: dict[float, Callable[[Any], Any]] = {}
        self.single_error: float | None = None  # of single precision, once it is measured

    @staticmethod
    def for_design(problem: InverseProblem, xp: Any) -> "Operators":
        """Those in which every linear contrast can be written."""
        tall = problem.is_tall and xp is np
        return Operators(problem, xp, rescale=not tall, tall=tall)

    def in_basis(self, K: Any) -> Any:
        """Z'KZ, for K (L, m, m)."""
        if not isinstance(K, DiagonalPlusGram):
            return self.pull.congruent(K)
        return K if self.basis is None else self.pull(self.basis.T[None] @ K)

    def gram(self, rows: Any) -> Any:
        """rows' rows, for rows (L, j, k)."""
        return (
            DiagonalPlusGram.of_rows(rows) if self.tall and self.basis is None else rows.mT @ rows
        )

    def are_few(self, signals: Any) -> bool:
        """Whether listing each A_a x for these rows x (L, j, n) beats forming their covariance."""
        return self.is_listed and self.listed_count * signals.shape[1] <= len(self.problem.A)

    def disturbances(self, signals: Any) -> Any:
        """A_a x for the listed A_a and each row x of `signals` (L, j, n), as rows (L, q j, m)."""
        parts = [each.applied(signals, self.xp) for each in self._listed(signals)]
        return parts[0] if len(parts) == 1 else self.xp.concat(parts, axis=1)

    def matrix_covariance(self, signals: Any) -> Any:
        """Z' (sum_a A_a X A_a') Z of shape (L, k, k), for X = signals' signals."""
        families = self.families(signals)
        if self.tall:
            return self.in_basis(add([each.tall_covariance(signals) for each in families]))
        if self.are_few(signals):
            return self.gram(self.pull(self.disturbances(signals)))
        X = signals.mT @ signals
        return self.in_basis(add([each.covariance(X, self.xp) for each in families]))

    def families(self, like: Any) -> list[Any]:
        """The problem's families, in the precision of the array `like`."""
        if like.dtype not in self._families:
            self._families[like.dtype] = [
                compacted(each, like.dtype) if self.xp is np else each.moved(self.xp, like.dtype)
                for each in self.problem.families
            ]
        return self._families[like.dtype]

    def _listed(self, like: Any) -> list[ListedFamily]:
        return [family for family in self.families(like) if isinstance(family, ListedFamily)]

    def form(self, quantity: Quantity) -> tuple[Any, Callable[[Any], Any]]:
        """Z'KZ (1, k, k) for the K of a spectral or Frobenius norm, and the product with it."""
        if quantity not in self._forms:
            assert isinstance(quantity, SpectralNorm)
            K = quantity.form(self.problem)
            K = self.in_basis(K if self.tall else self.xp.asarray(np.asarray(K))[None, ...])
            is_dense = not isinstance(K, DiagonalPlusGram)
            self._forms[quantity] = K, Map(K[0, ...], self.xp) if is_dense else K.__rmatmul__
        return self._forms[quantity]

    def domain(self, term: Group) -> "Domain":
        """The set over which a term is maximised."""
        if (lifted := MATRIX_ERROR in term and self.problem.lift is not None) not in self._domains:
            self._domains[lifted] = Domain(self, term)
        return self._domains[lifted]

    @cached_property
    def enclosure(self) -> Map:
        """The problem's P."""
        return Map(self.problem.enclosure, self.xp)

    def images(self, V: Any) -> Any:
        """G A_a for the listed A_a, of shape (L, q, r, n)."""
        G = self.contrast(V)
        images = [family.images(G, self.xp) for family in self._listed(V)]
        return images[0] if len(images) == 1 else self.xp.concat(images, axis=1)

    @cached_property
    def enclosure_images(self) -> Any:
        """(A_a P^(1/2))' Z for the listed A_a, of shape (q, j, k)."""
        rows = self.pull(self.disturbances(self.xp.asarray(self.problem.enclosure_root[None])))
        return self.xp.reshape(rows, (self.listed_count, -1, self.width))

    @cached_property
    def listed_envelope(self) -> Any:
        """Z' (sum_a A_a P A_a') Z over the listed A_a, of shape (1, k, k)."""
        if self.is_listed:
            return self.form(SPECTRAL_ENVELOPE)[0]
        return self.gram(self.xp.reshape(self.enclosure_images, (1, -1, self.width)))

    def pull_images(self, D: Any) -> Any:
        """The adjoint of `images`."""
        parts, first = [], 0
        for family in self._listed(D):
            parts.append(family.pull(D[:, first : first + family.count, ...], self.xp))
            first += family.count
        return self.pull(add(parts))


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
        lift = problem.lift if len(basis) > n else None
        self.signal = self.centred if lift is None else Map(lift @ basis, xp)
        self.A = Map(self.centred(operators.A), xp)  # (k, d)
        self._uniform: dict[Quantity, Any] = {}

    def gram(self, G: Any) -> Any:
        """sum_a (G A_a)'(G A_a), of shape (L, d, d)."""
        families = self._operators.families(G)
        return self.signal.congruent(add([family.gram(G, self.xp) for family in families]))

    def covariance(self, quantity: Quantity, X: Any) -> Any:
        """K (L, k, k) such that the quantity's mean square under moments X has the Hessian 2 K."""
        operators = self._operators
        if operators.tall:
            levels, vectors = np.linalg.eigh(X)
            return self.covariance_of_rows(
                quantity, (vectors * np.sqrt(np.abs(levels))[:, None]).mT
            )
        if quantity is BIAS:
            return self.A.congruent(X, True)
        X = self.signal.congruent(X, True)
        return operators.in_basis(
            add([each.covariance(X, self.xp) for each in operators.families(X)])
        )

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
        return self._operators.matrix_covariance(self.signal.adjoint(rows))

    def matrix_slope(self, G: Any, rows: Any) -> Any:
        """Half the gradient in V of the matrix error's mean square under X = rows' rows."""
        if self._operators.are_few(signals := self.signal.adjoint(rows)):
            seen = self._operators.disturbances(signals)
            return (G @ seen.mT) @ self._operators.pull(seen)
        X, families = signals.mT @ signals, self._operators.families(G)
        return self._operators.pull(add([each.pull_gram(G, X, self.xp) for each in families]))
