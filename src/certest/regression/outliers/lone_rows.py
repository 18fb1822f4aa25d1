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
from certest.regression.models.design import Design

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

    A category is where a column is not 0. With an intercept it is also where a run of indicators
    that exclude each other are all 0: the level that has no column.
    """
    matrix = design.matrix if len(rows) == len(design.matrix) else design.matrix[rows]
    side = matrix.shape[1]
    columns = range(side - design.intercept)
    changes, covered = [np.eye(side)[at] for at in columns], None
    for at in columns if design.intercept else ():
        high = matrix[:, at] == 1
        if not (high | (matrix[:, at] == 0)).all():
            covered = None
            continue
        if covered is None or (covered & high).any():
            covered = np.zeros(len(rows), dtype=bool)
            changes.append(np.eye(side)[-1])
        covered |= high
        changes[-1][at] = -1
    moved = (sum(each[at] * matrix[:, at] for at in np.flatnonzero(each)) != 0 for each in changes)
    pairs = zip(changes, moved, strict=True)
    small = [each for each, marked in pairs if design.tally(np.compress(marked, rows)) <= most]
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
