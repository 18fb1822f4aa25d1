"""Linear algebra on the arrays of any array API namespace `xp`, in either precision."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import numpy as np
from scipy.linalg import blas, lapack

from certest.common.checks import Array

_LEAST_SIDE_APART = 20  # smaller matrices are faster in one batch
_SIDE_PER_VECTOR = 5  # past this fraction of the vectors, finding all of them is faster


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
        return float(factors[0]) * matrices
    return xp.asarray(factors[:, None, None], dtype=matrices.dtype) * matrices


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
        flat = self._xp.reshape(rows, (-1, rows.shape[-1])) @ matrix  # not many thin products
        return self._xp.reshape(flat, (*rows.shape[:-1], -1))

    def adjoint(self, rows: Any) -> Any:
        """rows @ matrix'."""
        return self(rows, True)

    def congruent(self, K: Any, transposed: bool = False) -> Any:
        """matrix' K matrix, or matrix K matrix', for symmetric K."""
        return self(self(K, transposed).mT, transposed)


def eigenpairs(matrices: Any, xp: Any, wanted: int | None = None) -> tuple[Array, Any]:
    """Ascending eigenvalues (L, j) on the host, and eigenvectors (L, d, j), of matrices (L, d, d).

    They are the largest, and at least `wanted` in number: by default, all.
    """
    count, side, _ = matrices.shape
    if xp is np and (count == 1 or side >= _LEAST_SIDE_APART):
        parts = [_lapack_eigenpairs(matrix, wanted or side, True) for matrix in matrices]
    elif is_cupy(xp) and side >= _LEAST_SIDE_APART:  # its batches go to a slow Jacobi solver
        parts = [xp.linalg.eigh(matrices[index, ...]) for index in range(count)]
    else:
        levels, vectors = xp.linalg.eigh(matrices)
        return host(levels).astype(float), vectors
    if count == 1:
        return host(parts[0][0]).astype(float)[None], parts[0][1][None, ...]
    return np.array([host(part[0]) for part in parts], float), xp.stack([part[1] for part in parts])


def largest_eigenvalues(matrices: Any, xp: Any) -> Array:
    """(L,), on the host."""
    count, side, _ = matrices.shape
    if side < _LEAST_SIDE_APART or not (xp is np or is_cupy(xp)):
        return host(xp.linalg.eigvalsh(matrices))[:, -1].astype(float)
    if xp is np:
        return np.array([_lapack_eigenpairs(each, 1, False)[0][-1] for each in matrices], float)
    return np.array([float(xp.linalg.eigvalsh(matrices[i, ...])[-1]) for i in range(count)])


def _lapack_eigenpairs(matrix: Array, wanted: int, vectors: bool) -> tuple[Array, Array]:
    """NumPy's own routine finds every pair, and in double precision only."""
    side, single = len(matrix), matrix.dtype == np.float32
    if not np.isfinite(matrix.trace()):
        raise np.linalg.LinAlgError("The matrix is not finite.")
    if wanted * _SIDE_PER_VECTOR <= side:
        levels, basis, found, _, failed = (lapack.ssyevr if single else lapack.dsyevr)(
            matrix.T, vectors, "I", 1, il=side - wanted + 1, iu=side, lwork=40 * side
        )
        if found == wanted and not failed:  # a tight cluster can defeat it
            return levels[:wanted], basis
    levels, basis, failed = (lapack.ssyevd if single else lapack.dsyevd)(matrix.T, vectors, 1)
    if failed:
        raise np.linalg.LinAlgError("Eigenvalues did not converge.")
    return (
        (levels, basis)
        if wanted * _SIDE_PER_VECTOR > side
        else (levels[-wanted:], basis[:, -wanted:])
    )


def triangular_inverse(lower: Any, xp: Any) -> Any:
    """The inverses of lower triangular matrices (..., k, k)."""
    if xp is not np or (lower.ndim > 2 and lower.shape[1] < _LEAST_SIDE_APART):
        return xp.linalg.inv(lower)
    if lower.ndim > 2:
        return np.array([triangular_inverse(each, np) for each in lower])
    return lapack.dtrtri(lower.T, lower=0)[0].T


def triangular_solve(lower: Array, right: Array, transposed: bool = False) -> Array:
    """lower^-1 right, or lower^-T right, for NumPy arrays (L, k, k) and (L, k, j)."""
    if len(lower) > 1 and lower.shape[1] < _LEAST_SIDE_APART:
        return np.linalg.solve(lower.mT if transposed else lower, right)
    pairs = zip(lower, right, strict=True)
    return np.array([blas.dtrsm(1.0, C.T, b.T, 1, 0, transposed).T for C, b in pairs])


def positive_solver(K: Any, xp: Any) -> Callable[[Any], Any]:
    """rows -> rows K^-1, for positive definite K (L, k, k), to be used a few times."""
    if xp is np and K.shape[1] >= _LEAST_SIDE_APART:
        factors = [lapack.dpotrf(each.T, lower=1) for each in K]
        if not any(failed for _, failed in factors):
            inverses = np.array([lapack.dtrtri(factor, lower=1)[0] for factor, _ in factors])
            return Map(inverses.mT @ inverses, xp)
    return Map(xp.linalg.inv(K), xp)


def positive_solve(K: Any, rows: Any, xp: Any) -> Any:
    """rows K^-1, for positive definite K (L, k, k) and rows (L, r, k)."""
    if xp is np and K.shape[1] >= _LEAST_SIDE_APART and len(K) == len(rows):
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
