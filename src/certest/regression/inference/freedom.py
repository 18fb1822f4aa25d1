"""Satterthwaite's degrees of freedom: how many rows an estimate and its standard error rest on."""

from dataclasses import dataclass

import numpy as np

from certest.common.checks import Array
from certest.regression.models.basis import Basis
from certest.regression.models.matrices import row_blocks, row_lengths

MOST_ROWS = 200  # an estimate that rests on others has too many degrees for them to matter


@dataclass(frozen=True, eq=False)
class Influence:
    """Row k adds v_k = (u_k'c)^2 to the variance of c'fit, of (sum v)^2 / sum v^2 degrees."""

    root: Array  # (n, rank), whose square is sum_k u_k u_k'
    largest: Array  # (n, K), the u_k of the rows that move the fit most
    most: int  # rows less coefficients

    @classmethod
    def of(cls, basis: Basis, curvatures: Array, sizes: Array) -> "Influence":
        """Take u_k = (sum_j curvature_j z_j z_j')^-1 z_k size_k, for the rows z_k of `basis`."""
        rows = basis.whitened()
        if not (
            np.isfinite([curvatures, sizes]).all() and curvatures.any()
        ):  # the noise has overflowed
            curvatures = sizes = np.ones(len(rows))
        inverse = np.linalg.pinv((rows.T * (curvatures / curvatures.max())) @ rows, hermitian=True)
        rows *= (sizes / sizes.max())[:, None]
        spread, axes = np.linalg.eigh(rows.T @ rows)
        spread = np.maximum(spread, 1e-15 * spread.max(initial=0))
        leverages = row_lengths(rows @ (axes / np.sqrt(spread)))
        picked = np.argpartition(-leverages, min(MOST_ROWS, len(rows)) - 1)[:MOST_ROWS]
        moves = basis.whitener @ inverse
        return cls(moves @ (axes * np.sqrt(spread)), moves @ rows[picked].T, len(rows) - basis.rank)

    def degrees(self, contrasts: Array) -> Array:
        """Return the degrees of freedom (B,) of `contrasts`, (B, n), of the centred columns."""
        concentration = np.empty(len(contrasts))
        for part in row_blocks(len(contrasts), MOST_ROWS):
            whole = np.hypot.reduce(np.abs(contrasts[part] @ self.root), axis=1, keepdims=True)
            shares = (contrasts[part] @ self.largest / np.where(whole > 0, whole, 1)) ** 2
            concentration[part] = np.einsum("bk,bk->b", shares, shares)
        degrees: Array = np.minimum(1 / concentration.clip(1e-300, 1), self.most)
        return degrees
