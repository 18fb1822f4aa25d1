"""Standard errors, intervals and tests that take the estimate to be normally distributed."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import fdtrc, stdtr, stdtrit

from certest.common.checks import Array
from certest.regression.inference.clusters import Clusters
from certest.regression.inference.freedom import Influence
from certest.regression.models.basis import Basis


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
    def p_values(self) -> Array:
        """(m, n), of the two-sided tests that each coefficient is 0."""
        with np.errstate(over="ignore"):
            ratios = np.abs(self.estimates) / np.maximum(self.standard_errors, 1e-300)
        p_values: Array = 2 * stdtr(self._degrees(self._axes), -ratios)
        return p_values

    def intervals(self, level: float) -> Array:
        """Return the coefficients' intervals, (m, n, 2)."""
        margins = stdtrit(self._degrees(self._axes), (1 + level) / 2) * self.standard_errors
        return np.stack([self.estimates - margins, self.estimates + margins], axis=-1)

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
