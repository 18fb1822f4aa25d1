"""Exact r(d), leverages and sigma, by visiting each direction orthogonal to n - 1 rows.

These are the vertices of the ball |Q lam|_1 <= 1, and all three are maxima of convex functions.
"""

from dataclasses import dataclass
from itertools import chain, combinations
from math import comb
from typing import Any

import numpy as np
from numpy.typing import NDArray

from certest.common.checks import Array
from certest.regression.models.matrices import BLOCK_ENTRIES, EPS, blocks, row_lengths
from certest.regression.outliers.proofs.coordinates import Coordinates

LARGEST_ANGLE_ERROR = 1e-10


@dataclass(frozen=True, eq=False)
class Vertices:
    """Every vertex of |Q lam|_1 <= 1, up to sign, each to within `error` in the 2-norm."""

    points: Array  # (V, n)
    error: float

    def leverages(self, targets: Array) -> Array:
        """Return s(v), rounded up, for `targets`, (B, n)."""
        largest = np.zeros(len(targets))
        for part in blocks(len(self.points), BLOCK_ENTRIES // len(targets)):
            np.maximum(largest, np.abs(targets @ self.points[part].T).max(axis=1), out=largest)
        return largest + self.error * row_lengths(targets)

    def largest_norm(self, matrix: Array) -> float:
        """Return the largest |matrix lam|_2 / |Q lam|_1, rounded up."""
        largest = row_lengths(self.points @ matrix.T).max()
        return float(largest + self.error * np.linalg.norm(matrix))


def enumeration_cost(coordinates: Coordinates) -> int:
    """Count the operations of `find_vertices` and of the shares along each vertex."""
    total, side = coordinates.rows.shape
    subsets = comb(len(coordinates.distinct), side - 1)
    # Each product in a cofactor is one call into NumPy, which costs as much as 500 more subsets.
    return int(subsets * total + (subsets + 500) * side * 2**side)


def find_vertices(coordinates: Coordinates) -> Vertices:
    """Enumerate the vertices."""
    rows = coordinates.distinct_rows
    side = rows.shape[1]
    # Whole numbers below 2^53, so that doubtful cofactors can be repeated without rounding.
    whole = np.rint(np.ldexp(rows, 53 - np.frexp(np.abs(rows).max(axis=1))[1][:, None]))
    flat = np.fromiter(chain.from_iterable(combinations(range(len(rows)), side - 1)), np.intp)
    subsets = flat.reshape(comb(len(rows), side - 1), side - 1)
    found = [_normals(whole[subsets[part]]) for part in blocks(len(subsets), 8192)]
    normals = np.vstack([normal for normal, _ in found])
    angle = max(angle for _, angle in found) + (side + 4) * EPS
    losses = np.concatenate(
        [coordinates.zonotope.support(normals[part]) for part in blocks(len(normals), 256)]
    )
    inradius = coordinates.moments.inradius
    error = 2 * angle / inradius * (1 + coordinates.zonotope.lengths.sum() / inradius)
    return Vertices(normals / losses[:, None], float(error))


def _normals(whole: Array) -> tuple[Array, float]:
    """Return unit normals to the independent sets in `whole`, (B, n - 1, n), and their error."""
    side = whole.shape[2]
    scaled = np.ldexp(whole, -53)
    normals = _cofactors(scaled)
    errors = side**2 * EPS * np.abs(scaled).sum(axis=2).prod(axis=1) / row_lengths(normals)
    doubtful = errors > LARGEST_ANGLE_ERROR
    if doubtful.any():
        exact = _cofactors(whole[doubtful].astype(np.int64).astype(object))
        normals[doubtful] = exact / np.maximum(np.abs(exact).max(axis=1, keepdims=True), 1)
    normals = normals[normals.any(axis=1)]
    return normals / row_lengths(normals)[:, None], float(errors[~doubtful].max(initial=0))


def _cofactors(sets: NDArray[Any]) -> NDArray[Any]:
    """Return the cross products of `sets`, (B, n - 1, n), with no division: integers stay exact."""
    batch, depth, side = sets.shape
    entries = np.ascontiguousarray(sets.transpose(1, 2, 0))
    minors: dict[tuple[int, ...], Any] = {(): np.ones(batch, dtype=sets.dtype)}
    for row in range(depth):
        minors = {
            columns: sum(
                (-1) ** place
                * entries[row, column]
                * minors[columns[:place] + columns[place + 1 :]]
                for place, column in enumerate(columns)
            )
            for columns in combinations(range(side), row + 1)
        }
    signed = [(-1) ** place * minor for place, minor in enumerate(minors.values())]
    return np.stack(signed[::-1], axis=1)
