"""A weighted regression, with its residuals and their rounding errors."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from certest.common.checks import Array
from certest.regression.models.basis import Basis
from certest.regression.models.loss import Loss, lengths
from certest.regression.models.matrices import low_median, probe


@dataclass(frozen=True, eq=False)
class Problem:
    """Minimise sum_k w_k loss(y_k - B'x_k). A separable loss treats each column by itself."""

    basis: Basis
    responses: Array  # (M, m), not weighted
    weights: Array | None  # (M,)
    loss: Loss

    @cached_property
    def targets(self) -> Array:
        return self.responses if self.weights is None else self.responses * self.weights[:, None]

    @cached_property
    def zones(self) -> Array:
        """Each weighted row's dead zone, (M, 1)."""
        zones = self.loss.dead_zone * (1 if self.weights is None else self.weights[:, None])
        return np.broadcast_to(zones, (len(self.responses), 1))

    def sizes(self, rows: Array, norm: float) -> Array:
        """Return the entries' sizes, (M, m), or the rows' norms, (M, 1), if outputs are coupled."""
        return np.abs(rows) if self.loss.separable else lengths(rows, norm)[:, None]

    def residuals(self, coefficients: Array) -> Array:
        """Return the weighted residuals, with 0 for those that are only rounding."""
        basis = self.basis
        residuals = np.matmul(basis.rows, coefficients, out=np.empty_like(self.targets))
        np.subtract(self.targets, residuals, out=residuals)
        errors = basis.rounding * np.abs(coefficients)
        ceiling = basis.sizes @ errors
        small = np.flatnonzero(((residuals <= ceiling) & (residuals >= -ceiling)).any(axis=1))
        residuals[small] *= np.abs(residuals[small]) > np.abs(basis.rows[small]) @ errors
        return residuals

    def typical(self, residuals: Array) -> Array:
        """Return the median size of a residual, with its dead zone."""
        sample = probe(len(residuals))
        return low_median(self.sizes(residuals[sample], self.loss.norm) + self.zones[sample])

    def errors(self, coefficients: Array, picked: slice | np.ndarray) -> Array:
        """Bound the rounding error in the `picked` rows' residuals."""
        fitted = np.abs(self.basis.rows[picked]) @ np.abs(coefficients)
        return self.basis.rounding * self.sizes(fitted, 1)

    def resolution(self, coefficients: Array) -> Array:
        """Return the median rounding error of a residual."""
        return low_median(self.errors(coefficients, probe(len(self.responses))))

    def shortfalls(self, far: np.ndarray, coefficients: Array, residuals: Array) -> Array:
        """Return max_i |r_i| - |r_j| for the `far` rows, even if r has lost the fitted values."""
        signs, top = np.sign(residuals[far]), np.abs(residuals[far]).argmax(axis=1)[:, None]
        given, fitted = signs * self.responses[far], signs * (self.basis.rows[far] @ coefficients)
        given = np.take_along_axis(given, top, axis=1) - given
        fitted = np.take_along_axis(fitted, top, axis=1) - fitted
        short: Array = (given if self.weights is None else given * self.weights[far, None]) - fitted
        short -= short.min(axis=1, keepdims=True)
        return short
