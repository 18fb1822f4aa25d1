"""A problem's matrices as the engine uses them: in well-scaled bases, in its array namespace."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from certest.common.checks import Array
from certest.inverse.certificates.formulas import Group
from certest.inverse.certificates.quantities import (
    BIAS,
    MATRIX_ERROR,
    SPECTRAL_ENVELOPE,
    Quantity,
    SpectralNorm,
)
from certest.inverse.certificates.radius import domain
from certest.inverse.models.perturbations import Dense, Entrywise, ListedFamily
from certest.inverse.models.problem import InverseProblem
from certest.inverse.models.semidefinite import EPS, DiagonalPlusGram
from certest.inverse.models.structured import compacted
from certest.inverse.solvers.ellipsoids import Enclosures
from certest.inverse.solvers.linalg import (
    Map,
    add,
    double,
    host,
    identity,
    lazy,
    numpy_errors,
    reshaped,
    triangular_inverse,
)

_MOST_OWN_WEIGHTINGS = 8
_MOST_FOLDED = 40_000, 2**22  # numbers in the Z' A_a W: if the A_a have a structure, and if not


class ContrastBasis:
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


class MatrixErrors:
    """The products Z' A_a W, between the basis Z (m, k) and signals W u, for W of shape (n, d).

    Signals are rows (L, j, d), and contrasts V (L, r, k).
    """

    def __init__(self, basis: ContrastBasis, W: Array) -> None:
        problem = self._problem = basis.problem
        self._basis, self.xp, self.signal, self._dimension = (
            basis,
            basis.xp,
            Map(W, basis.xp),
            W.shape[1],
        )
        self.listed_count = sum(family.count for family in problem.listed_families)
        self.is_listed = len(problem.listed_families) == len(problem.families)
        self._families: dict[Any, list[Any]] = {}

    def fastest(self) -> "MatrixErrors":
        """This, or the products written out if that saves time."""
        if not (self.is_listed and self.listed_count) or self._basis.tall:
            return self
        size = self.listed_count * self._basis.width * self._dimension
        is_dense = size <= _MOST_FOLDED[1] and all(
            isinstance(each, Dense) for each in self.families(identity(1, self.xp))
        )
        return _Folded(self) if is_dense or size <= _MOST_FOLDED[0] else self

    def families(self, like: Any) -> list[Any]:
        """The problem's families, in the precision of the array `like`."""
        if like.dtype not in self._families:
            self._families[like.dtype] = [
                compacted(each, like.dtype) if self.xp is np else each.moved(self.xp, like.dtype)
                for each in self._problem.families
            ]
        return self._families[like.dtype]

    def _listed(self, like: Any) -> list[ListedFamily]:
        return [family for family in self.families(like) if isinstance(family, ListedFamily)]

    def _joined(self, parts: list[Any]) -> Any:
        return parts[0] if len(parts) == 1 else self.xp.concat(parts, axis=1)

    @lazy
    def stack(self) -> Any:
        """(Z' A_a W)' for the listed A_a, of shape (q, d, k)."""
        rows = self._seen(self._disturbances(identity(self._dimension, self.xp)))
        return reshaped(rows, self.listed_count, self._dimension, -1)

    def prepared(self, V: Any) -> Any:
        """V as `gram` and `slope` take it."""
        return self._basis.contrast(V)

    def rows(self, V: Any) -> Any:
        """The rows (L, q r, d) of V Z' A_a W for the listed A_a, in some order."""
        G = self.prepared(V)
        images = self._joined([family.images(G, self.xp) for family in self._listed(V)])
        return self.signal(reshaped(images, V.shape[0], -1, images.shape[3]))

    def pull_rows(self, D: Any) -> Any:
        """The adjoint of `rows`."""
        D, parts, first = self.signal.adjoint(D), [], 0
        D = reshaped(D, D.shape[0], self.listed_count, -1, D.shape[2])
        for family in self._listed(D):
            parts.append(family.pull(D[:, first : first + family.count, ...], self.xp))
            first += family.count
        return self._basis.pull(add(parts))

    def gram(self, G: Any) -> Any:
        """sum_a (G A_a W)'(G A_a W), of shape (L, d, d)."""
        return self.signal.congruent(add([family.gram(G, self.xp) for family in self.families(G)]))

    def _are_few(self, signals: Any) -> bool:
        """Whether listing each A_a x beats forming their covariance."""
        return self.is_listed and self.listed_count * signals.shape[1] <= len(self._problem.A)

    def _disturbances(self, signals: Any) -> Any:
        """A_a W u for the listed A_a and each row u, as rows like those of `prepared`."""
        x = self.signal.adjoint(signals)
        return self._joined([family.applied(x, self.xp) for family in self._listed(x)])

    def _seen(self, rows: Any) -> Any:
        """The adjoint of `prepared`."""
        return self._basis.pull(rows)

    def slope(self, G: Any, signals: Any) -> Any:
        """Half the gradient in V of <signals' signals, gram(G)>."""
        if not self._are_few(signals):
            return self._slope_of_many(G, signals)
        rows = self._disturbances(signals)
        if rows.shape[1] < G.shape[1]:
            return (G @ rows.mT) @ self._seen(rows)
        return self._seen((G @ rows.mT) @ rows)

    def _slope_of_many(self, G: Any, signals: Any) -> Any:
        x = self.signal.adjoint(signals)
        X = x.mT @ x
        return self._seen(add([family.pull_gram(G, X, self.xp) for family in self.families(G)]))

    def covariance(self, X: Any) -> Any:
        """sum_a Z' A_a W X W' A_a' Z, of shape (L, k, k)."""
        return self._covariance(self.signal.congruent(X, True))

    def _covariance(self, X: Any) -> Any:
        return self._basis.congruent(add([f.covariance(X, self.xp) for f in self.families(X)]))

    def covariance_of_rows(self, signals: Any) -> Any:
        """`covariance` for X = signals' signals, which is cheaper when they are few."""
        if self._are_few(signals) and not self._basis.tall:
            return self._basis.gram(self._seen(self._disturbances(signals)))
        return self._covariance_of_many(signals)

    def _covariance_of_many(self, signals: Any) -> Any:
        x = self.signal.adjoint(signals)
        if self._basis.tall:
            return self._basis.congruent(add([f.tall_covariance(x) for f in self.families(x)]))
        return self._covariance(x.mT @ x)


class _Folded(MatrixErrors):
    """The Z' A_a W side by side, so that each step takes a few large products."""

    def __init__(self, plain: MatrixErrors) -> None:
        vars(self).update(vars(plain))
        xp, stack = self.xp, plain.stack
        by_signal, by_contrast = (xp.permute_dims(stack, axes) for axes in ((1, 0, 2), (2, 0, 1)))
        self._deep = reshaped(by_signal, self._dimension, -1)
        self._times_deep = Map(self._deep, xp)
        self._times_wide = Map(reshaped(by_contrast, stack.shape[2], -1), xp)

    def prepared(self, V: Any) -> Any:
        return V

    def _seen(self, rows: Any) -> Any:
        return rows

    def rows(self, V: Any) -> Any:
        return reshaped(self._times_wide(V), V.shape[0], -1, self._dimension)

    def pull_rows(self, D: Any) -> Any:
        width = self.listed_count * self._dimension
        return self._times_wide.adjoint(reshaped(D, D.shape[0], -1, width))

    def gram(self, G: Any) -> Any:
        return (rows := self.rows(G)).mT @ rows

    def _disturbances(self, signals: Any) -> Any:
        return reshaped(self._times_deep(signals), signals.shape[0], -1, self._basis.width)

    def _are_few(self, signals: Any) -> bool:
        return bool(3 * signals.shape[1] <= self._dimension)

    def _slope_of_many(self, G: Any, signals: Any) -> Any:
        return self.pull_rows(self.rows(G) @ (signals.mT @ signals))

    def covariance(self, X: Any) -> Any:
        return self._disturbances(double(X, self.xp)).mT @ reshaped(
            self._deep, -1, self._basis.width
        )

    def _covariance_of_many(self, signals: Any) -> Any:
        return self._basis.gram(self._disturbances(signals))


class Operators(ContrastBasis):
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
