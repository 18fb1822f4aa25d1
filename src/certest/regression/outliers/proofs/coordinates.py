"""The weighted design in well-conditioned coordinates, with a bound on what rounding changed.

Shares and leverages do not depend on the coordinates. All of them are computed for the stored
matrix Q, and `Coordinates` alone carries them over to the exact Diag(w) X T that Q approximates.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from certest.common.checks import Array
from certest.regression.models.basis import Basis
from certest.regression.models.matrices import EPS, blocks, row_lengths
from certest.regression.outliers.proofs.zonotope import Moments, Zonotope, bound_moments

MOST_LEWIS_ROUNDS = 30
LARGEST_SLACK = 0.25


@dataclass(frozen=True, eq=False)
class Coordinates:
    """Q = Diag(w) (X - centre) T, where T makes the unit ball of |Q lam|_1 nearly round."""

    design: Array  # X, (N, n), with the intercept's ones last
    weights: Array  # w > 0, (N,)
    centre: Array  # (n,), 0 unless an intercept absorbs it
    transform: Array  # T, (n, n)
    rows: Array  # Q, (N, n)
    row_errors: Array  # (N,), the distance of each row of Q from its exact value
    distinct: NDArray[np.intp]  # (M,), one row of Q for each set of equal rows
    copy_of: NDArray[np.intp]  # (N,), each row's place in `distinct`
    zonotope: Zonotope  # of Q, with equal rows merged
    moments: Moments
    rounding: float  # the relative error of a sum over the rows
    groups: NDArray[np.intp] | None  # (N,), numbered from 0 without a gap

    def by_group(self, sizes: Array) -> Array:
        """Add up `sizes`, (..., N), within each group. Without groups, each row is its own."""
        if self.groups is None:
            return sizes
        order, starts = self._grouping
        return np.add.reduceat(sizes[..., order], starts, axis=-1)

    def for_rows(self, values: np.ndarray) -> np.ndarray:
        """Give each row the entry of its group, along the last axis."""
        return values if self.groups is None else values[..., self.groups]

    @cached_property
    def _grouping(self) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        groups = np.asarray(self.groups)
        order = np.argsort(groups, kind="stable")
        return order, np.flatnonzero(np.diff(groups[order], prepend=-1))

    @property
    def slack(self) -> float:
        """A bound of |(exact - Q) lam|_1 / |Q lam|_1."""
        return float(self.row_errors.sum()) / self.moments.inradius

    @property
    def distinct_rows(self) -> Array:
        return self.rows if len(self.distinct) == len(self.rows) else self.rows[self.distinct]

    def express(self, vectors: Array) -> tuple[Array, Array]:
        """Return `vectors`, (B, n), in the coordinates of Q, and each one's rounding error.

        With an intercept, each vector's last entry must be 0 or 1.
        """
        return _transform(vectors - vectors[:, -1:] * self.centre, self.transform)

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


def find_coordinates(
    design: Array, weights: Array, basis: Basis, groups: NDArray[np.intp] | None = None
) -> Coordinates:
    """Refine the fit's own centre and whitening, `basis`, which has full rank.

    Raises ValueError if rounding could change the design's losses by too much to prove anything.
    """
    total, side = design.shape
    # A difference is rounded relative to itself, so centring keeps timestamps exact.
    centred = (design - basis.centre) * weights[:, None]
    transform = _lewis_basis(centred, basis.whitener)
    rows, errors = _transform(centred, transform)
    del centred
    distinct, copy_of = equal_rows(rows)
    merged = rows if len(distinct) == total else rows[distinct] * np.bincount(copy_of)[:, None]
    zonotope = Zonotope(merged)
    rounding = (total + 8 * side**2 + 32) * EPS
    moments = bound_moments(zonotope, rounding)
    if not errors.sum() < LARGEST_SLACK * moments.inradius:
        raise ValueError(
            "No certificate exists: the columns are linearly dependent, to within rounding. Drop "
            "one, or correct any row that is many orders of magnitude too large."
        )
    return Coordinates(
        design=design,
        weights=weights,
        centre=basis.centre,
        transform=transform,
        rows=rows,
        row_errors=errors,
        distinct=distinct,
        copy_of=copy_of,
        zonotope=zonotope,
        moments=moments,
        rounding=rounding,
        groups=groups,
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
    copy_of = np.empty(len(rows), dtype=np.intp)
    copy_of[order] = np.cumsum(first) - 1
    return order[first], copy_of


def _transform(centred: Array, basis: Array) -> tuple[Array, Array]:
    # The n + 8 covers this product, the centring and weighting, and later products with a row.
    side = len(basis)
    return centred @ basis, np.abs(centred) @ ((side + 8) * EPS * np.abs(basis).sum(axis=1))


def _lewis_basis(centred: Array, basis: Array) -> Array:
    """Move `basis` towards Lewis's position, sum q q' / |q| = I, which offsets heavy tails."""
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
