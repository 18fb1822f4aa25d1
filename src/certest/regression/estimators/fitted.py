"""What any regressor keeps of its fit, and the diagnoses that are worked out when asked for."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_ndtr, ndtri_exp, stdtrit

from certest.common.checks import Array, nonnegative
from certest.common.wording import abridged
from certest.regression.breakdown.local_scale import local_scale_about
from certest.regression.breakdown.standard import standardise
from certest.regression.estimators.inputs import Data
from certest.regression.inference.deviation import departures, robust_deviation
from certest.regression.inference.freedom import Influence
from certest.regression.inference.spread import Spread, fit_spread
from certest.regression.models.balancing import in_robust_units
from certest.regression.models.basis import Basis, build_basis
from certest.regression.models.loss import Loss, lengths
from certest.regression.outliers.certificate import OutlierCertificate
from certest.regression.outliers.lone_rows import nearly_lone

CUTOFF = 3.0
COLUMNS_NAMED = 12
HUGE = 1e8  # in a column's median sizes; such a row can round the others away


@dataclass(frozen=True, eq=False)
class Fitted(ABC):
    """A fit, with all the rows that it was asked for, those without weight included."""

    data: Data
    coefficients: Array  # (n, m), with the intercept last
    residuals: Array  # (N, m), not weighted
    weights: Array  # (N,), 0 in the rows that were turned down
    loss: Loss  # whose norm measures a row's error
    _certificates: dict[float, OutlierCertificate] = field(default_factory=dict, init=False)

    @property
    @abstractmethod
    def basis(self) -> Basis:
        """That of the `kept` rows, times their weights."""

    @property
    @abstractmethod
    def method(self) -> list[str]:
        """The method's name and its options, in words."""

    @abstractmethod
    def _certify(self, effort: float) -> OutlierCertificate: ...

    @abstractmethod
    def _covariance(self) -> Array:
        """Return the asymptotic covariance (m, n, n), for the centred columns of `basis`."""

    @abstractmethod
    def _influence(self, output: int) -> Influence: ...

    @cached_property
    def kept(self) -> NDArray[np.bool_]:
        """(N,): whether each row has a weight in the fit."""
        return self.weights > 0

    @property
    def kept_matrix(self) -> Array:
        """(M, n): the design's `kept` rows, which are not copied if they are all of it."""
        matrix = self.data.design.matrix
        return matrix if self.kept.all() else matrix[self.kept]

    @cached_property
    def turned_down(self) -> NDArray[np.intp]:
        """The rows that were given a weight, but have none in the fit."""
        rows = np.arange(len(self.weights))[self.data.used]
        return rows[~self.kept[rows]]

    @cached_property
    def dependence(self) -> str:
        """Sentences that name the linearly dependent columns, or "" if there are none."""
        names = [*map(repr, self.data.design.columns), "the intercept"]
        involved = [names[column] for column in self.basis.dependent]
        if not involved:
            return ""
        dependent = f"These columns are linearly dependent: {abridged(involved, COLUMNS_NAMED)}."
        if not len(rows := self._rows_that_hide_the_rest()):
            return dependent
        return (
            f"{dependent} The cause is these rows, whose values are so large that the others are "
            f"lost in rounding: {abridged(self.data.index[rows])}. Correct them, or balance the "
            'fit with balance="isotropic".'
        )

    def certificate(self, effort: float = 1.0) -> OutlierCertificate:
        """Certify the design with the weights that were fitted, once for each `effort`."""
        if self.dependence:
            raise ValueError(f"{self.dependence} There is no certificate for such columns.")
        effort = nonnegative("effort", effort)
        if effort not in self._certificates:
            self._certificates[effort] = self._certify(effort)
        return self._certificates[effort]

    @cached_property
    def deviations(self) -> Array:
        """(m,): the robust standard deviation of each output's residuals."""
        given = self.data.responses[self.data.used].T, self.residuals[self.kept].T, self._departures
        return np.array(
            [robust_deviation(*each, self.basis.rank) for each in zip(*given, strict=True)]
        )

    @cached_property
    def local_deviations(self) -> list[Array | None]:
        """For each output whose noise varies with x, its standard deviation in the used rows."""
        data, used = self.data, self.data.used
        weights = None if data.design.sample_weight is None else data.design.sample_weight[used]
        basis = None if len(self.turned_down) else self.basis
        standard = standardise(data.design.matrix[used], weights, data.design.intercept, basis)
        given = data.responses[used].T, self.residuals[used].T, self.deviations
        found = (local_scale_about(standard, *each) for each in zip(*given, strict=True))
        return [None if each is None else each.deviations for each in found]

    @cached_property
    def yardsticks(self) -> Array:
        """What each used row's residual is judged by: (m,), or (M, m) if some noise varies."""
        pairs = list(zip(self.local_deviations, self.deviations, strict=True))
        kept = self.kept[self.data.used]
        sizes = (
            usual if local is None else np.maximum(local * kept, usual) for local, usual in pairs
        )
        return np.stack(np.broadcast_arrays(*sizes), axis=-1)

    @property
    def constant_outputs(self) -> list[str]:
        """The outputs whose fit is the value that most of their responses have."""
        pairs = zip(self.data.outputs, self._departures, strict=True)
        return [name for name, others in pairs if len(others)]

    def threshold(self, cutoff: float) -> float:
        """Raise `cutoff`, so that a clean row is flagged as rarely as with one output."""
        tail = log_ndtr(-nonnegative("cutoff", cutoff)) - np.log(self.loss.outputs)
        return float(-ndtri_exp(tail))

    def outlier_cells(self, cutoff: float) -> NDArray[np.bool_]:
        """Return (N, m): whether each residual exceeds `cutoff` standard deviations."""
        cells = np.zeros(self.residuals.shape, dtype=bool)
        used = self.data.used
        cells[used] = np.abs(self.residuals[used]) > self.threshold(cutoff) * self.yardsticks
        rows = np.flatnonzero(cells.any(axis=1))
        sizes = lengths(self.residuals[rows], self.loss.norm)
        cells[rows[sizes <= self.loss.dead_zone * (1 + 1e-7)]] = False
        return cells

    @cached_property
    def covariance(self) -> Array:
        """(m, n, n), with NaN for a coefficient that is undetermined, or rests on one row."""
        basis = self.basis
        uncentre = basis.uncentred(np.eye(len(basis.centre)))
        with np.errstate(over="ignore", invalid="ignore"):
            covariance: Array = uncentre @ self._centred_covariance @ uncentre.T
        unknown: Any = (np.abs(uncentre @ self._lone_moves) * basis.sizes[:, None] > 1e-3).any(
            axis=1
        )
        unknown[list(basis.dependent)] = True
        covariance[:, unknown] = covariance[:, :, unknown] = np.nan
        return covariance

    @property
    def standard_errors(self) -> Array:
        """(m, n)."""
        variances = np.einsum("mjj->mj", self.covariance)
        errors: Array = np.sqrt(np.where(variances < 0, np.nan, variances))
        return errors

    def student_points(self, contrasts: Array, level: float) -> Array:
        """Return the half-widths (m, B), in standard errors, for centred `contrasts`, (B, n)."""
        degrees = np.array([influence.degrees(contrasts) for influence in self._influences])
        points: Array = stdtrit(degrees, (1 + level) / 2)
        return points

    def confidence_intervals(self, level: float) -> Array:
        """Return (m, n, 2)."""
        uncentre = self.basis.uncentred(np.eye(len(self.basis.centre)))
        margins = self.student_points(uncentre, level) * self.standard_errors
        return np.stack([self.coefficients.T - margins, self.coefficients.T + margins], axis=-1)

    def prediction_margins(self, design: Array, level: float, response: bool) -> Array:
        """Return half-widths (B, m) for the fit at `design`, (B, n), or for a new `response`."""
        centred = design - self.basis.centre
        variances = ((centred @ self._centred_covariance) * centred).sum(axis=2).T
        variances[(np.abs(centred @ self._lone_moves) * self.weights.max() > 1e-6).any(axis=1)] = (
            np.nan
        )
        margins: Array = self.student_points(centred, level).T * np.sqrt(np.maximum(variances, 0))
        if response:
            errors = np.column_stack([spread.margin(design, level) for spread in self.spreads])
            margins = np.hypot(margins, errors)
        return margins

    @cached_property
    def spreads(self) -> list[Spread]:
        """How each output's errors grow and shrink with x."""
        matrix = self.kept_matrix
        pairs = zip(self.residuals[self.kept].T, self.deviations, strict=True)
        return [fit_spread(matrix, residuals, deviation) for residuals, deviation in pairs]

    @cached_property
    def _centred_covariance(self) -> Array:
        return self._covariance()

    @cached_property
    def _influences(self) -> list[Influence]:
        return [self._influence(at) for at in range(self.loss.outputs)]

    @cached_property
    def _lone_moves(self) -> Array:
        """(n, L): the changes that each move one row alone. Its residual is 0, and says nothing."""
        return self.basis.whitener @ self.basis.whitened(nearly_lone(self.basis)).T

    @cached_property
    def _departures(self) -> list[Array]:
        fitted = self.kept_matrix @ self.coefficients
        return list(map(departures, self.data.responses[self.data.used].T, fitted.T))

    def _rows_that_hide_the_rest(self) -> NDArray[np.intp]:
        """Return the huge rows, if the design has a higher rank without them."""
        design, rows = self.data.design, np.flatnonzero(self.kept)
        huge = (np.abs(in_robust_units(design.matrix[rows], design.intercept)) > HUGE).any(axis=1)
        if huge.any() and not huge.all():
            others = build_basis(design.matrix[rows[~huge]], None, design.intercept)
            if others.rank > self.basis.rank:
                return rows[huge]
        return rows[:0]
