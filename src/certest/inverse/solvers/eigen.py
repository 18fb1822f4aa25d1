"""Eigenvalues of symmetric matrices (L, d, d), of which only the largest are usually needed."""

from math import isfinite
from typing import Any

import numpy as np
from scipy.linalg import lapack

from certest.common.checks import Array
from certest.inverse.solvers.arrays import LEAST_SIDE_APART, host, is_cupy

_ROUTINES = {np.dtype(k): lapack.get_lapack_funcs(("syevd", "syevr"), dtype=k) for k in "fd"}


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
