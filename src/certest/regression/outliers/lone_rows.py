"""Rows that decide a coefficient alone, as a category seen once does, or a small one together.

A lone row is fitted exactly whatever it holds, and has no effect on the fit of the others. So the
others can be certified by themselves, for every quantity that the lone rows do not move.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import qr

from certest.common.checks import Array
from certest.regression.models.basis import Basis
from certest.regression.models.design_matrix import Design, indicator_changes, moved_rows

LARGEST_WHOLE = 2**20  # sums of products of such numbers are exact


@dataclass(frozen=True, eq=False)
class LoneRows:
    """Independent changes of the coefficients that move `rows`, and no other row at all."""

    rows: NDArray[np.intp]
    changes: Array  # (L, n), whole numbers

    def moves(self, vectors: Array) -> NDArray[np.bool_]:
        """Whether the changes may move the prediction at each of `vectors`, (B, n)."""
        touched = self.changes.any(axis=0)
        entries = vectors[:, touched]
        whole = ((entries == np.rint(entries)) & (np.abs(entries) <= LARGEST_WHOLE)).all(axis=1)
        moved: NDArray[np.bool_] = ~whole | (
            (entries * whole[:, None]) @ self.changes.T[touched]
        ).any(axis=1)
        return moved

    def other_columns(self, intercept: bool) -> NDArray[np.intp]:
        """Return columns that span the other rows, the intercept among them."""
        side = self.changes.shape[1]
        if not len(self.rows):
            return np.arange(side)
        pivots = qr(self.changes[:, : side - intercept], mode="r", pivoting=True)[1]
        return np.delete(np.arange(side), pivots[: len(self.changes)])


def no_rows(design: Array, _: Basis) -> LoneRows:
    """Set no row of `design` apart."""
    return LoneRows(np.empty(0, dtype=np.intp), np.empty((0, design.shape[1])))


def find_small_categories(design: Design, rows: NDArray[np.intp], most: float) -> LoneRows:
    """Return the places among `rows` of the categories that have at `most` so many rows, or groups.

    The rows in which a column is not 0 count as a category too.
    """
    matrix = design.matrix if len(rows) == len(design.matrix) else design.matrix[rows]
    side = matrix.shape[1]
    references = [each for each in indicator_changes(matrix, design.intercept) if each.min() < 0]
    changes = [*np.eye(side)[: side - design.intercept], *references]
    small = [each for each in changes if design.tally(rows[moved_rows(matrix, each)]) <= most]
    found = LoneRows(rows[:0], np.reshape(small, (-1, side)))
    return LoneRows(np.flatnonzero(found.moves(matrix)), found.changes)


def find_lone_rows(design: Array, basis: Basis) -> LoneRows:
    """Return the rows of `design` that are lone in exact arithmetic, unless they move it all."""
    rows, changes = [], []
    for row in basis.lone_rows:
        change = basis.whitener @ basis.whitened(row[None])[0]
        change[np.abs(change) * basis.sizes < 1e-7] = 0
        shift = basis.centre @ change
        change[-1] = (change[-1] - shift) * (abs(change[-1] - shift) > 1e-7 * abs(shift))
        if not change.any():
            continue
        whole = np.rint(
            np.minimum(np.abs(change / np.abs(change[change != 0]).min()), LARGEST_WHOLE)
        )
        candidate = LoneRows(row[None], (whole * np.sign(change))[None])
        if np.flatnonzero(candidate.moves(design)).tolist() == [row]:
            rows.append(row)
            changes.append(candidate.changes[0])
    if rows and np.any(changes, axis=0).all():
        rows, changes = [], []
    return LoneRows(np.array(rows, dtype=np.intp), np.reshape(changes, (-1, design.shape[1])))
