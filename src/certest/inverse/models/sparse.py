"""A_a that were given densely but are mostly zero, in the form that a design works with."""

from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from certest.inverse.models.perturbations import Dense, Family, ListedFamily
from certest.inverse.models.shifts import Shifts

_LARGEST_DENSITY = 0.02
_LEAST_ENTRIES = 96**2  # of one member: below that, dense products are faster


def compacted(family: Family, dtype: Any) -> Family:
    """The same A_a on NumPy arrays: as shifts or as sparse matrices, if they are such."""
    if not isinstance(family, Dense) or prod(family.shape) < _LEAST_ENTRIES:
        return family.moved(np, dtype)
    if np.count_nonzero(family.values) > _LARGEST_DENSITY * family.values.size:
        return family.moved(np, dtype)
    members = [csr_array(member) for member in family.values]
    shifts = [_as_shift(member) for member in members]
    if all(shifts):
        scales, offsets = zip(*filter(None, shifts), strict=True)
        return Shifts(np.array(scales), offsets, family.shape[:1], family.shape[1:])
    return Sparse(tuple(member.astype(dtype) for member in members))


def _as_shift(member: Any) -> tuple[float, tuple[int]] | None:
    """The scale and the offset of a matrix that is one whole, constant diagonal."""
    rows, columns = member.nonzero()
    if not len(rows) or np.ptp(rows - columns) or np.ptp(member.data):
        return None
    offset = int(rows[0] - columns[0])
    return (float(member.data[0]), (offset,)) if member.diagonal(-offset).all() else None


@dataclass(frozen=True, eq=False)
class Sparse(ListedFamily):
    """`values` is a tuple of SciPy's sparse matrices."""

    @property
    def count(self) -> int:
        return len(self.values)

    @property
    def shape(self) -> tuple[int, int]:
        return self.values[0].shape[0], self.values[0].shape[1]

    def images(self, G: Any, xp: Any) -> Any:
        return np.stack([_times(G, member) for member in self.values], axis=1)

    def pull(self, D: Any, xp: Any) -> Any:
        return sum(_times(D[:, a], member.T) for a, member in enumerate(self.values))

    def applied(self, signals: Any, xp: Any) -> Any:
        return np.concatenate([_times(signals, member.T) for member in self.values], axis=1)

    def gram(self, G: Any, xp: Any) -> Any:
        return _congruent_sum(G.mT @ G, [member.T for member in self.values])

    def covariance(self, X: Any, xp: Any) -> Any:
        return _congruent_sum(X, list(self.values))


def _times(rows: Any, matrix: Any) -> Any:
    return (rows.reshape(-1, rows.shape[2]) @ matrix).reshape(*rows.shape[:2], -1)


def _congruent_sum(forms: Any, members: list[Any]) -> Any:
    return np.array([sum(M @ (M @ form).T for M in members) for form in forms])
