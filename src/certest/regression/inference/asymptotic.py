"""Standard errors, intervals and tests that take the estimate to be normally distributed."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import fdtrc, stdtrit

from certest.common.checks import Array
from certest.regression.inference.sandwich import Clusters
from certest.regression.models.basis import Basis
from certest.regression.models.matrices import blocks, product_lengths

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
        leverages = product_lengths(rows, axes / np.sqrt(variances)) ** 2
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


@dataclass(frozen=True, eq=False)
class Asymptotic:
    """The law of a fit's error. Results have a first axis of m, for the outputs."""

    basis: Basis
    estimates: Array  # (m, n)
    blocks: Array  # (m, rank, rank), the covariance in the basis's coordinates, in `units` squared
    units: Array  # (m,)
    influences: list[Influence]
    clusters: Clusters | None

    @cached_property
    def covariance(self) -> Array:
        """(m, n, n), with NaN for a coefficient that is undetermined or rests on one row."""
        moves = self._axes @ self.basis.whitener * self.units[:, None, None]
        with np.errstate(over="ignore", invalid="ignore"):
            covariance: Array = moves @ self.blocks @ moves.mT
        covariance[:, self._unknown] = covariance[:, :, self._unknown] = np.nan
        return covariance

    @cached_property
    def standard_errors(self) -> Array:
        """(m, n)."""
        return np.where(self._unknown, np.nan, self._errors(self._axes))

    @property
    def degrees(self) -> Array:
        """(m, n), the degrees of freedom of each coefficient's standard error."""
        return self._degrees(self._axes)

    def margins(self, design: Array, level: float) -> Array:
        """Return the half-widths, (m, B), of the intervals of the fit at `design`, (B, n)."""
        centred = design - self.basis.centre
        margins = stdtrit(self._degrees(centred), (1 + level) / 2) * self._errors(centred)
        return np.where(self._rests_on_one(centred), np.nan, margins)

    def joint_test(self, columns: list[int]) -> Array:
        """Return Wald's F for `columns` being all 0, its degrees, and the p-value: (m, 4).

        Columns without a standard error are left out. The denominator's degrees of freedom are the
        harmonic mean of the coefficients' own.
        """
        known = [at for at in columns if not self._unknown[at]]
        results = np.full((len(self.units), 4), np.nan)
        if not known or not np.isfinite(self.blocks).all():
            return results
        axes, count = self._axes[known], len(known)
        moves = axes @ self.basis.whitener
        sizes = np.hypot.reduce(moves, axis=1)
        moves /= sizes[:, None]
        degrees = count / (1 / self._degrees(axes)).sum(axis=1)
        for at, block in enumerate(moves @ self.blocks @ moves.T):
            shrink, freedom = 1.0, degrees[at]
            if self.clusters is not None:  # Hotelling's law, for a covariance from few groups
                groups = self.clusters.count
                shrink, freedom = (groups - count) / (groups - 1), min(freedom, groups - count)
            if freedom > 0 and np.linalg.matrix_rank(block, hermitian=True) == count:
                values = self.estimates[at, known] / self.units[at] / sizes
                ratio = shrink * values @ np.linalg.solve(block, values) / count
                results[at] = ratio, count, freedom, fdtrc(count, freedom, ratio)
        return results

    @cached_property
    def _axes(self) -> Array:
        """(n, n): each coefficient, as a contrast of the centred columns."""
        return self.basis.uncentred(np.eye(len(self.basis.centre)))

    @cached_property
    def _unknown(self) -> np.ndarray:
        unknown = self._rests_on_one(self._axes)
        unknown[list(self.basis.dependent)] = True
        return unknown

    def _rests_on_one(self, contrasts: Array) -> np.ndarray:
        """Whether one row or group decides a part of each contrast, and so leaves no residual."""
        basis = self.basis
        if self.clusters is None:
            lone = basis.whitened(basis.lone_rows).T
        else:
            lone = self.clusters.lone_directions
        moves = contrasts @ basis.whitener
        rests: np.ndarray = np.abs(moves @ lone).sum(axis=1) > 1e-3 * np.abs(moves).sum(axis=1)
        return rests

    def _errors(self, contrasts: Array) -> Array:
        """Return the standard errors (m, B), with no square that could overflow."""
        moves = contrasts @ self.basis.whitener
        sizes = np.abs(moves).max(axis=1, initial=1e-300)
        moves /= sizes[:, None]
        variances = ((moves @ self.blocks) * moves).sum(axis=2)
        with np.errstate(over="ignore"):
            errors: Array = np.sqrt(variances.clip(0)) * sizes * self.units[:, None]
        return errors

    def _degrees(self, contrasts: Array) -> Array:
        return np.array([influence.degrees(contrasts) for influence in self.influences])
