"""Linear algebra on the arrays of any array API namespace `xp`, in either precision."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from math import isfinite
from typing import Any, Generic, TypeVar

import numpy as np
from scipy.linalg import blas, lapack

from certest.common.checks import Array

LEAST_SIDE_APART = 20  # smaller matrices are faster in one batch

Found = TypeVar("Found")
_ROUTINES = {np.dtype(k): lapack.get_lapack_funcs(("syevd", "syevr"), dtype=k) for k in "fd"}


class lazy(Generic[Found]):
    """`functools.cached_property` without its lock, which costs as much as a small product."""

    def __init__(self, compute: Callable[[Any], Found]) -> None:
        self._compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, owner: Any, kind: Any = None) -> Found:
        if owner is None:
            return self  # type: ignore[return-value]
        found = owner.__dict__[self._compute.__name__] = self._compute(owner)
        return found


def host(array: Any) -> Array:
    """A NumPy view or copy of an array from any namespace."""
    if isinstance(array, np.ndarray):
        return array
    from array_api_compat import is_cupy_array

    return np.asarray(array.get() if is_cupy_array(array) else np.from_dlpack(array))


def double(array: Any, xp: Any) -> Any:
    """The array in double precision."""
    return array if array.dtype == xp.float64 else xp.astype(array, xp.float64)


def inner(left: Any, right: Any, xp: Any) -> Array:
    """The Frobenius products (L,) of two arrays of one shape (L, ...), on the host."""
    if xp is np and len(left) == 1:
        return np.array([np.vdot(left, right)], float)
    flat = (left.shape[0], -1)
    if xp is np:
        return np.asarray(np.vecdot(left.reshape(flat), right.reshape(flat)), dtype=float)
    return host(xp.vecdot(xp.reshape(left, flat), xp.reshape(right, flat))).astype(float)


def add(arrays: list[Any]) -> Any:
    """The sum of one or more arrays."""
    return sum(arrays[1:], arrays[0])


def scaled(factors: Array, matrices: Any, xp: Any) -> Any:
    """Matrices (L, ., .), or one for all, times host numbers (L,)."""
    if len(factors) == 1:
        return factors.item() * matrices
    return xp.asarray(factors[:, None, None], dtype=matrices.dtype) * matrices


def reshaped(array: Any, *shape: int) -> Any:
    """In any namespace. NumPy's function of that name takes five times as long as its method."""
    if hasattr(array, "reshape"):
        return array.reshape(shape)
    return array.__array_namespace__().reshape(array, shape)


def identity(side: int, xp: Any) -> Any:
    """I, of shape (1, side, side)."""
    return xp.eye(side, dtype=xp.float64)[None, ...]


class Map:
    """A constant matrix that multiplies rows (..., k) from the right, in the rows' precision.

    None stands for the identity, and a vector for a diagonal matrix.
    """

    def __init__(self, matrix: Any, xp: Any) -> None:
        if isinstance(matrix, np.ndarray) and matrix.ndim == 2:
            diagonal, square = matrix.diagonal(), matrix.shape[0] == matrix.shape[1]
            if square and np.count_nonzero(matrix) == np.count_nonzero(diagonal):
                matrix = None if (diagonal == 1).all() else diagonal.copy()
        self._matrix = None if matrix is None else xp.asarray(matrix)
        self._single: Any = None
        self._xp = xp

    def __call__(self, rows: Any, transposed: bool = False) -> Any:
        """rows @ matrix."""
        if (matrix := self._matrix) is None:
            return rows
        if rows.dtype != matrix.dtype:
            if self._single is None:
                self._single = self._xp.astype(matrix, rows.dtype)
            matrix = self._single
        if matrix.ndim == 1:
            return rows * matrix
        matrix = matrix.mT if transposed else matrix
        if rows.ndim < 3 or rows.shape[0] == 1 or matrix.ndim > 2:
            return rows @ matrix
        flat = reshaped(rows, -1, rows.shape[-1]) @ matrix  # not many thin products
        return reshaped(flat, *rows.shape[:-1], -1)

    def adjoint(self, rows: Any) -> Any:
        """rows @ matrix'."""
        return self(rows, True)

    def congruent(self, K: Any, transposed: bool = False) -> Any:
        """matrix' K matrix, or matrix K matrix', for symmetric K."""
        return self(self(K, transposed).mT, transposed)


def cholesky(K: Array) -> Array:
    """The lower factors of NumPy arrays (L, k, k). One alone skips NumPy's copies and checks."""
    if len(K) > 1:
        return np.asarray(np.linalg.cholesky(K))
    upper, failed = lapack.dpotrf(K[0].T)
    if failed:
        raise np.linalg.LinAlgError("The matrix is not positive definite.")
    return np.asarray(upper.T[None])


def triangular_inverse(lower: Any, xp: Any) -> Any:
    """The inverses of lower triangular matrices (..., k, k)."""
    if xp is not np or (lower.ndim > 2 and lower.shape[1] < LEAST_SIDE_APART):
        return xp.linalg.inv(lower)
    if lower.ndim > 2:
        return np.array([triangular_inverse(each, np) for each in lower])
    return lapack.dtrtri(lower.T, lower=0)[0].T


def triangular_solve(lower: Array, right: Array, transposed: bool = False) -> Array:
    """lower^-1 right, or lower^-T right, for NumPy arrays (L, k, k) and (L, k, j)."""
    if len(lower) > 1 and lower.shape[1] < LEAST_SIDE_APART:
        return np.linalg.solve(lower.mT if transposed else lower, right)
    parts = [blas.dtrsm(1.0, lower[i].T, right[i].T, 1, 0, transposed).T for i in range(len(lower))]
    return np.asarray(parts[0][None] if len(parts) == 1 else parts)


def positive_solver(K: Any, xp: Any) -> Callable[[Any], Any]:
    """rows -> rows K^-1, for positive definite K (L, k, k), to be used a few times."""
    if xp is np and K.shape[1] >= LEAST_SIDE_APART:
        factors = [lapack.dpotrf(each.T, lower=1) for each in K]
        if not any(failed for _, failed in factors):
            inverses = np.array([lapack.dtrtri(factor, lower=1)[0] for factor, _ in factors])
            return Map(inverses.mT @ inverses, xp)
    return Map(xp.linalg.inv(K), xp)


def positive_solve(K: Any, rows: Any, xp: Any) -> Any:
    """rows K^-1, for positive definite K (L, k, k) and rows (L, r, k)."""
    if xp is np and K.shape[1] >= LEAST_SIDE_APART and len(K) == len(rows):
        found = [lapack.dposv(A.T, b.T, lower=1) for A, b in zip(K, rows, strict=True)]
        if not any(failed for _, _, failed in found):
            return np.array([solution.T for _, solution, _ in found])
    return xp.linalg.solve(K, rows.mT).mT


def is_cupy(xp: Any) -> bool:
    """Whether the namespace is CuPy's, bare or wrapped."""
    return "cupy" in xp.__name__.split(".")


@contextmanager
def numpy_errors(xp: Any) -> Iterator[None]:
    """Let trial points overflow quietly, and make a failed factorisation raise LinAlgError."""
    with np.errstate(all="ignore"):
        if not is_cupy(xp):
            yield
            return
        with import_module("cupyx").errstate(linalg="raise"):
            yield


def eigenpairs(matrices: Any, xp: Any, above: Array | None = None) -> tuple[Array, Any]:
    """Ascending eigenvalues (L, j) on the host, and eigenvectors (L, d, j).

    Those below `above` (L,) may be left out, or be replaced by `above` and a zero vector.
    """
    count, side, _ = matrices.shape
    if xp is np and count == 1:
        levels, vectors = _lapack_eigenpairs(matrices[0], None if above is None else above.item())
        return levels[None].astype(float, copy=False), vectors[None]
    if side < LEAST_SIDE_APART or not (xp is np or is_cupy(xp)):
        levels, vectors = xp.linalg.eigh(matrices)
        return host(levels).astype(float), vectors
    if xp is not np:  # CuPy's batches go to a slow Jacobi solver
        parts = [xp.linalg.eigh(matrices[index, ...]) for index in range(count)]
        return np.array([host(part[0]) for part in parts], float), xp.stack([p[1] for p in parts])
    floors = [None] * count if above is None else above.tolist()
    parts = list(map(_lapack_eigenpairs, matrices, floors))
    most = max(len(found) for found, _ in parts)
    levels, vectors = np.empty((count, most)), np.zeros((count, side, most), matrices.dtype)
    for index, (found, basis) in enumerate(parts):
        first = most - len(found)
        levels[index, :first], levels[index, first:] = floors[index] or 0.0, found
        vectors[index, :, first:] = basis
    return levels, vectors


def leading_eigenvectors(matrices: Array) -> Array:
    """(L, d), for NumPy arrays."""
    if matrices.shape[1] < LEAST_SIDE_APART:
        return np.asarray(np.linalg.eigh(matrices)[1][:, :, -1])
    return np.array([_lapack_eigenpairs(each, np.inf)[1][:, -1] for each in matrices])


def largest_eigenvalues(matrices: Any, xp: Any) -> Array:
    """(L,), on the host."""
    count, side, _ = matrices.shape
    if xp is np and (count == 1 or side >= LEAST_SIDE_APART):
        return np.array([_lapack_eigenpairs(m, np.inf, False)[0][-1] for m in matrices], float)
    if side < LEAST_SIDE_APART or not is_cupy(xp):
        return host(xp.linalg.eigvalsh(matrices))[:, -1].astype(float)
    return np.array([float(xp.linalg.eigvalsh(matrices[i, ...])[-1]) for i in range(count)])


def _lapack_eigenpairs(
    matrix: Array, above: float | None, with_vectors: bool = True
) -> tuple[Array, Array]:
    """At least the pairs beyond `above`, and the largest. NumPy finds all, in double precision."""
    (every, some), side = _ROUTINES[matrix.dtype], len(matrix)
    if not isfinite(sum(matrix.diagonal().tolist())):
        raise np.linalg.LinAlgError("The matrix is not finite.")
    if above is not None:
        kind, floor = ("V", above) if isfinite(above) else ("I", 0.0)
        levels, vectors, found, _, failed = some(
            matrix.T, with_vectors, kind, 1, floor, np.inf, side, side, lwork=40 * side
        )
        if found and not failed:  # a tight cluster can defeat it
            return levels[:found], vectors[:, :found]
    levels, vectors, failed = every(matrix.T, with_vectors, 1)
    if failed:
        raise np.linalg.LinAlgError("Eigenvalues did not converge.")
    return levels, vectors
