"""A problem's matrices as the engine uses them: in well-scaled bases, in its array namespace."""

from functools import cached_property
from typing import Any

import numpy as np

from certest.inverse.certificates.formulas import Group
from certest.inverse.certificates.quantities import BIAS, MATRIX_ERROR, Quantity, SpectralNorm
from certest.inverse.certificates.radius import domain
from certest.inverse.models.forms import EPS
from certest.inverse.models.perturbations import ListedFamily
from certest.inverse.models.problem import InverseProblem
from certest.inverse.solvers.arrays import Map, add, host, identity
from certest.inverse.solvers.ellipsoids import Enclosures


class Operators:
    """The engine's variable is V (L, r, k), and the seminorms' contrasts are G = V Z'.

    With `rescale`, the basis Z (m, k) makes signal and disturbances together white, and omits
    the observations that carry neither. Units and rank then cease to matter. Otherwise Z = I.
    """

    def __init__(self, problem: InverseProblem, xp: Any, rescale: bool) -> None:
        self.problem, self.xp = problem, xp
        self.listed_count = sum(family.count for family in problem.listed_families)
        self.is_listed = len(problem.listed_families) == len(problem.families)
        self.basis: Any = self._whitening_basis() if rescale else None
        self.pull = Map(self.basis, xp)  # D Z: a gradient in G as a gradient in V
        self.contrast, self.in_basis = self.pull.adjoint, self.pull.congruent
        self.A = self.pull(xp.asarray(problem.mean_matrix).T).T  # Z'A
        self.width = int(self.A.shape[0])  # k
        self._families: dict[Any, list[Any]] = {}
        self._forms: dict[Quantity, tuple[Any, Map]] = {}
        self._domains: dict[bool, Domain] = {}

    def _whitening_basis(self) -> Any:
        xp, problem = self.xp, self.problem
        signal = xp.asarray(problem.mean_matrix) @ xp.asarray(problem.ellitope.axes)
        disturbance = xp.asarray(problem.noise_matrix + problem.envelope)
        sizes = np.sqrt(host(xp.sum(signal**2, axis=1) + xp.linalg.diagonal(disturbance)))
        units = xp.asarray(1 / np.where(sizes > 0, sizes, 1)[:, None])
        signal, disturbance = signal * units, disturbance * units * units.T
        levels, vectors = xp.linalg.eigh(signal @ signal.T + disturbance)
        if float(levels[0]) > 1e-10 * float(levels[-1]):
            return units * vectors / xp.sqrt(levels)
        # Squaring has lost the small directions: find them again from a square root.
        levels, vectors = xp.linalg.eigh(disturbance)
        levels = host(levels)
        levels = np.where(levels > len(levels) * EPS * levels[-1], levels, 0)
        both = xp.concat([signal, vectors * xp.asarray(np.sqrt(levels))], axis=1)
        vectors, singular, _ = xp.linalg.svd(both, full_matrices=False)
        rank = max(1, int((host(singular) > both.shape[1] * EPS * float(singular[0])).sum()))
        return units * vectors[:, :rank] / (singular[:rank] + float(singular[0] == 0))

    def families(self, like: Any) -> list[Any]:
        """The problem's families, in the precision of the array `like`."""
        if like.dtype not in self._families:
            moved = [family.moved(self.xp, like.dtype) for family in self.problem.families]
            self._families[like.dtype] = moved
        return self._families[like.dtype]

    def _listed(self, like: Any) -> list[ListedFamily]:
        return [family for family in self.families(like) if isinstance(family, ListedFamily)]

    def form(self, quantity: Quantity) -> tuple[Any, Map]:
        """Z'KZ (1, k, k) for the K of a spectral or Frobenius norm, and the product with it."""
        if quantity not in self._forms:
            assert isinstance(quantity, SpectralNorm)
            K = self.in_basis(self.xp.asarray(quantity.form(self.problem)))
            self._forms[quantity] = K[None, ...], Map(K, self.xp)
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
    def basis_images(self) -> Any:
        """Z' A_a P, of shape (1, q, k, n)."""
        return self.enclosure(self.images(identity(self.A.shape[0], self.xp)))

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
        self.signal = self.centred if len(basis) == n else Map(problem.lift @ basis, xp)
        self.matrix = self.centred(operators.A)  # (k, d)
        self.A = Map(self.matrix, xp)
        self._uniform: dict[Quantity, Any] = {}

    def gram(self, G: Any) -> Any:
        """sum_a (G A_a)'(G A_a), of shape (L, d, d)."""
        families = self._operators.families(G)
        return self.signal.congruent(add([family.gram(G, self.xp) for family in families]))

    def covariance(self, quantity: Quantity, X: Any) -> Any:
        """K (L, k, k) such that the quantity's mean square under moments X has the Hessian 2 K."""
        if quantity is BIAS:
            return self.A.congruent(X, True)
        return self._matrix_covariance(self.signal.congruent(X, True))

    def _matrix_covariance(self, X: Any) -> Any:
        families = self._operators.families(X)
        return self._operators.in_basis(add([each.covariance(X, self.xp) for each in families]))

    def uniform_covariance(self, quantity: Quantity) -> Any:
        """`covariance` for X = I."""
        if quantity not in self._uniform:
            self._uniform[quantity] = self.covariance(quantity, identity(self.dimension, self.xp))
        return self._uniform[quantity]

    def covariance_of_rows(self, quantity: Quantity, rows: Any) -> Any:
        """`covariance` for X = rows' rows, which is cheaper when the rows (L, j, d) are few."""
        if quantity is BIAS:
            seen = self.A.adjoint(rows)
        elif self._are_few(signals := self.signal.adjoint(rows)):
            seen = self._operators.pull(self._disturbances(signals))
        else:
            return self._matrix_covariance(signals.mT @ signals)
        return seen.mT @ seen

    def matrix_slope(self, G: Any, rows: Any) -> Any:
        """Half the gradient in V of the matrix error's mean square under X = rows' rows."""
        if self._are_few(signals := self.signal.adjoint(rows)):
            seen = self._disturbances(signals)
            return (G @ seen.mT) @ self._operators.pull(seen)
        X, families = signals.mT @ signals, self._operators.families(G)
        return self._operators.pull(add([each.pull_gram(G, X, self.xp) for each in families]))

    def _are_few(self, signals: Any) -> bool:
        operators = self._operators
        count = operators.listed_count * signals.shape[1]
        return operators.is_listed and count <= len(operators.problem.A)

    def _disturbances(self, signals: Any) -> Any:
        """A_a x for each row x of `signals` (L, j, n), as rows (L, q j, m)."""
        parts = [each.applied(signals, self.xp) for each in self._operators.families(signals)]
        return parts[0] if len(parts) == 1 else self.xp.concat(parts, axis=1)
