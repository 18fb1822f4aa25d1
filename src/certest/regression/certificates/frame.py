"""The weighted design in well-conditioned coordinates, with a bound on what rounding changed.

Shares and leverages do not depend on the coordinates. All of them are computed for the stored
matrix Q, and `Frame` alone carries them over to the exact Diag(w) X T that Q approximates.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from certest.common.checks import Array
from certest.regression.certificates.moments import Moments, bound_moments
from certest.regression.models.matrices import EPS, blocks, qr_triangle, row_lengths
from certest.regression.models.zonotope import Zonotope

MOST_LEWIS_ROUNDS = 30
LARGEST_SLACK = 0.25
# Nearer to underflow than this, rounding errors are no longer relative.
SMALLEST_COLUMN = 1e-290


@dataclass(frozen=True, eq=False)
class Frame:
    """Q = Diag(w) (X - centre) T, where T makes the unit ball of |Q lam|_1 nearly round."""

    design: Array  # X, (N, n), with the intercept's ones last
    weights: Array  # w > 0, (N,)
    centre: Array  # (n,), zero without an intercept
    basis: Array  # T, (n, n)
    rows: Array  # Q, (N, n)
    row_errors: Array  # (N,), the distance of each row of Q from its exact value
    distinct: NDArray[np.intp]  # (M,), one row of Q for each set of equal rows
    group: NDArray[np.intp]  # (N,), each row's place in `distinct`
    zonotope: Zonotope  # of Q, with equal rows merged
    moments: Moments
    rounding: float  # the relative error of a sum over the rows

    @property
    def slack(self) -> float:
        """A bound of |(exact - Q) lam|_1 / |Q lam|_1."""
        return float(self.row_errors.sum()) / self.moments.inradius

    @property
    def distinct_rows(self) -> Array:
        return self.rows if len(self.distinct) == len(self.rows) else self.rows[self.distinct]

    def coordinates(self, vectors: Array) -> tuple[Array, Array]:
        """Return `vectors`, (B, n), in the coordinates of Q, and each one's rounding error.

        With an intercept, each vector's last entry must be 0 or 1.
        """
        return _transform(vectors - vectors[:, -1:] * self.centre, self.basis)

    def lone_rows(self) -> NDArray[np.intp]:
        """Return the rows that the others all but fail to span: their hat value is 1."""
        whitened = self.rows @ np.linalg.inv(qr_triangle(self.rows))
        return np.flatnonzero(row_lengths(whitened) > 1 - 1e-9)

    def safe_leverages(self, bounds: Array, errors: Array) -> Array:
        """Carry over upper `bounds` of s(v) for Q, with each v known to within `errors`."""
        return (bounds + errors / self.moments.inradius) * (1 + self.rounding) / (1 - self.slack)

    def safe_shares(self, shares: Array) -> Array:
        """Carry over upper bounds of r(0), r(1), ... for Q."""
        safe = np.minimum((shares * (1 + self.rounding) + self.slack) / (1 - self.slack), 1)
        safe[0] = 0
        return safe

    def attained_shares(self, shares: Array) -> Array:
        """Carry over the shares of one direction for Q, rounding down."""
        return np.maximum((shares * (1 - self.rounding) - self.slack) / (1 + self.slack), 0)


def build_frame(design: Array, weights: Array, intercept: bool, names: Sequence[str]) -> Frame:
    """Change coordinates, or raise ValueError naming the columns that make it impossible."""
    total, side = design.shape
    if total < side:
        raise ValueError(
            f"No certificate exists: {side} coefficients cannot be determined from {total} rows "
            "that are nonzero and have a positive weight."
        )
    centre = np.zeros(side)
    if intercept:
        # A difference is rounded relative to itself, so centring keeps timestamps exact.
        centre[:-1] = np.median(design[:: 1 + total // 1000, :-1], axis=0)
    with np.errstate(over="ignore", invalid="ignore"):
        centred = (design - centre) * weights[:, None]
    triangle = qr_triangle(centred)
    sizes = np.abs(triangle).max(axis=0)
    out_of_range = ~np.isfinite(sizes) | ((sizes > 0) & (sizes < SMALLEST_COLUMN))
    if out_of_range.any():
        raise ValueError(
            f"No certificate can be computed: {names[int(out_of_range.argmax())]}, times the "
            "weights, is too large or too small for floating point. Rescale it, or the weights."
        )
    sizes[sizes == 0] = SMALLEST_COLUMN
    _, singular, axes = np.linalg.svd(triangle / sizes)
    if singular[-1] <= 16 * side * EPS * singular[0]:
        raise ValueError(_dependence(axes[-1], centre, sizes, names))

    basis = _lewis_basis(centred, np.linalg.inv(triangle / sizes) / sizes[:, None])
    rows, errors = _transform(centred, basis)
    del centred
    distinct, group = equal_rows(rows)
    merged = rows if len(distinct) == total else rows[distinct] * np.bincount(group)[:, None]
    zonotope = Zonotope(merged)
    rounding = (total + 8 * side**2 + 32) * EPS
    moments = bound_moments(zonotope, rounding)
    if not errors.sum() < LARGEST_SLACK * moments.inradius:
        raise ValueError(_dependence(axes[-1], centre, sizes, names))
    return Frame(
        design, weights, centre, basis, rows, errors, distinct, group, zonotope, moments, rounding
    )


def equal_rows(rows: Array) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return one index for each set of equal rows, and each row's place among those."""
    key = np.einsum("kj,j->k", rows, np.sqrt(np.arange(rows.shape[1]) + np.pi))
    order = np.argsort(key)
    first = np.ones(len(rows), dtype=bool)
    alike = np.flatnonzero(np.diff(key[order]) == 0)
    first[alike + 1] = (rows[order[alike]] != rows[order[alike + 1]]).any(axis=1)
    if first.all():
        return np.arange(len(rows)), np.arange(len(rows))
    group = np.empty(len(rows), dtype=np.intp)
    group[order] = np.cumsum(first) - 1
    return order[first], group


def _transform(centred: Array, basis: Array) -> tuple[Array, Array]:
    # The n + 8 covers this product, the centring and weighting, and later products with a row.
    side = len(basis)
    return centred @ basis, np.abs(centred) @ ((side + 8) * EPS * np.abs(basis).sum(axis=1))


def _lewis_basis(centred: Array, basis: Array) -> Array:
    """Move `basis` towards Lewis's position, sum q q' / |q| = I, which tames heavy tails."""
    for _ in range(MOST_LEWIS_ROUNDS):
        form = np.zeros_like(basis)
        for part in blocks(len(centred), 4096):
            rows = centred[part] @ basis
            form += (rows / row_lengths(rows)[:, None]).T @ rows
        spectrum = np.linalg.eigvalsh(form)
        if spectrum[-1] < 1.002 * spectrum[0]:
            break
        basis = basis @ np.linalg.inv(np.linalg.cholesky(form / spectrum.mean()).T)
    scaled: Array = basis / spectrum.mean()
    return scaled


def _dependence(null: Array, centre: Array, sizes: Array, names: Sequence[str]) -> str:
    involved = np.abs(null) > 1e-6 * np.abs(null).max()
    if centre.any():
        terms = np.where(involved, null * (sizes.min() / sizes), 0)
        terms[:-1] *= -centre[:-1]
        involved[-1] = abs(terms.sum()) > 1e-6 * np.abs(terms).sum()
    listed = ", ".join(np.array(names)[involved])
    return (
        "No certificate exists: these columns are zero or linearly dependent, to within rounding: "
        f"{listed}. Drop one, or correct any row that is many orders of magnitude too large."
    )
