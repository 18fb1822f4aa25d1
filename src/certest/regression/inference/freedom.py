"""Satterthwaite's degrees of freedom: how many rows, or groups, a standard error rests on."""

from dataclasses import dataclass

import numpy as np

from certest.common.checks import Array
from certest.regression.inference.clusters import Clusters
from certest.regression.models.basis import Basis
from certest.regression.models.matrices import blocks, row_lengths

MOST_UNITS = 200  # an estimate that rests on others has too many degrees for them to matter
BLOCK_ENTRIES = 2**20


@dataclass(frozen=True, eq=False)
class Influence:
    """Row k adds (u_k'c)^2 to the variance of c'fit.

    With v the sum of that over each row or group, there are (sum v)^2 / sum v^2 degrees.
    """

    root: Array  # (n, rank), whose square is sum_k u_k u_k'
    largest: Array  # (K, n, depth), the same for each of the rows or groups that move the fit most
    most: int
    share: float = 1.0  # of the rows that tell; a quantile tau has 2 min(tau, 1 - tau)

    @classmethod
    def of(
        cls, basis: Basis, curvatures: Array, sizes: Array, clusters: Clusters | None
    ) -> "Influence":
        """Take u_k = (sum_j curvature_j z_j z_j')^-1 z_k size_k, for the rows z_k of `basis`."""
        rows, most = basis.whitened(), len(sizes) - basis.rank
        if not (np.isfinite([curvatures, sizes]).all() and curvatures.any()):
            curvatures = sizes = np.ones(len(rows))  # the noise has overflowed
        inverse = np.linalg.pinv((rows.T * (curvatures / curvatures.max())) @ rows, hermitian=True)
        rows *= (sizes / sizes.max())[:, None]
        variances, axes = np.linalg.eigh(rows.T @ rows)
        variances = np.maximum(variances, 1e-15 * variances.max(initial=0))
        leverages = row_lengths(rows @ (axes / np.sqrt(variances))) ** 2
        if clusters is None:
            largest = rows[_largest(leverages), :, None]
        else:
            groups = clusters.members(_largest(np.bincount(clusters.numbers, leverages)))
            largest = np.array([_root(rows[each].T @ rows[each]) for each in groups])
            most = min(most, clusters.count - 1)
        moves = basis.whitener @ inverse
        return cls(moves @ (axes * np.sqrt(variances)), moves @ largest, most)

    def degrees(self, contrasts: Array) -> Array:
        """Return the degrees of freedom (B,) of `contrasts`, (B, n), of the centred columns."""
        concentration = np.empty(len(contrasts))
        for part in blocks(len(contrasts), BLOCK_ENTRIES // max(self.largest[:, 0].size, 1)):
            whole = np.hypot.reduce(np.abs(contrasts[part] @ self.root), axis=1, keepdims=True)
            moves = np.tensordot(
                contrasts[part] / np.where(whole > 0, whole, 1), self.largest, (1, 1)
            )
            concentration[part] = ((moves**2).sum(axis=2) ** 2).sum(axis=1)
        degrees: Array = np.minimum(
            np.maximum(self.share / concentration.clip(1e-300), 1), self.most
        )
        return degrees


def _largest(sizes: np.ndarray) -> np.ndarray:
    return np.argpartition(-sizes, min(MOST_UNITS, len(sizes)) - 1)[:MOST_UNITS]


def _root(gram: Array) -> Array:
    variances, axes = np.linalg.eigh(gram)
    root: Array = axes * np.sqrt(variances.clip(0))
    return root
