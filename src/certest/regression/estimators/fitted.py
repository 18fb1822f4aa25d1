"""What any regressor keeps of its fit, and the diagnoses that are worked out when asked for."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_ndtr, ndtri_exp

from certest.common.checks import Array, nonnegative
from certest.common.threads import blas_threads_for
from certest.common.wording import abridged
from certest.regression.breakdown.forward_search import Bulk, forward_search
from certest.regression.breakdown.s_estimate import ScaledFit
from certest.regression.breakdown.standard import standardise
from certest.regression.estimators.inputs import Data
from certest.regression.inference.asymptotic import Asymptotic, Influence
from certest.regression.inference.exact import Batching, choose_batching, exact_intervals
from certest.regression.inference.sandwich import Clusters
from certest.regression.models.balancing import in_robust_units
from certest.regression.models.basis import Basis, build_basis
from certest.regression.models.loss import Loss, lengths
from certest.regression.models.scales import least_listing_scale, robust_deviation
from certest.regression.outliers.outlier_certificate import OutlierCertificate

CUTOFF = 3.0
COLUMNS_NAMED = 12
HUGE = 1e8  # in a column's median sizes; such a row can round the others away


@dataclass(frozen=True, eq=False)
class Fitted(ABC):
    """A fit, with all the rows that it was asked for, those without weight included."""

    data: Data
    coefficients: Array  # (n, m), with the intercept last
    residuals: Array  # (N, m), not weighted
    weights: Array  # (N,), 0 in the rows that were excluded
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
    def refit(self, data: Data) -> "Fitted":
        """Fit other `data` by the same method."""

    @abstractmethod
    def _certify(self, effort: float) -> OutlierCertificate: ...

    @abstractmethod
    def _covariance(self, clusters: Clusters | None) -> tuple[Array, Array]:
        """Return the `blocks` and the `units` of `Asymptotic`."""

    @abstractmethod
    def _influence(self, output: int, clusters: Clusters | None) -> Influence: ...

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
    def excluded(self) -> NDArray[np.intp]:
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
        residuals = self.residuals[self.kept]
        if self.loss.tilt:
            residuals = residuals - np.median(residuals, axis=0)
        pairs = zip(self.data.responses[self.data.used].T, residuals.T, strict=True)
        return np.array([robust_deviation(*pair, self.basis.rank) for pair in pairs])

    @cached_property
    def bulks(self) -> list[Bulk]:
        """For each output, the forward search from this fit: its sound rows, and their spread."""
        design, used = self.data.design, self.data.used
        weights = self.data.unequal_weights
        basis, found = None if len(self.excluded) else self.basis, []
        with blas_threads_for(design.matrix.shape[1]):
            standard = standardise(design.matrix[used], weights, design.intercept, basis)
            for at, deviation in enumerate(self.deviations):
                output = standard.output(self.data.responses[used, at])
                start = ScaledFit(output.fit_of(self.coefficients[:, at]), deviation)
                found.append(forward_search(output, start))
        return found

    def sound_rows(self, output: int) -> NDArray[np.intp]:
        """Return a sample of the rows in which this output is no gross outlier."""
        bulk, used = self.bulks[output], np.arange(len(self.weights))[self.data.used]
        return used[bulk.output.design.sample.rows[bulk.sound]]

    @cached_property
    def local_deviations(self) -> Array:
        """(M, m): the standard deviation of the noise in each used row."""
        design = self.bulks[0].output.design
        return np.column_stack(
            [bulk.deviations(design.design, design.weights) for bulk in self.bulks]
        )

    @cached_property
    def standardised(self) -> Array:
        """(M, m): the used rows' residuals, in robust standard deviations or larger local ones.

        A row that was excluded is never excused by its local one.
        """
        used, varies = self.data.used, [bulk.spread.varies for bulk in self.bulks]
        scales = np.maximum(
            self.deviations, list(map(least_listing_scale, self.data.responses[used].T))
        )
        if any(varies):
            scales = np.maximum(self.local_deviations * varies * self.kept[used, None], scales)
        with np.errstate(over="ignore"):
            standardised: Array = np.clip(self.residuals[used] / scales, -1e300, 1e300)
        return standardised - np.median(standardised, axis=0) if self.loss.tilt else standardised

    def threshold(self, cutoff: float) -> float:
        """Raise `cutoff`, so that a clean row is flagged as rarely as with one output."""
        tail = log_ndtr(-nonnegative("cutoff", cutoff)) - np.log(self.loss.outputs)
        return float(-ndtri_exp(tail))

    def outlier_cells(self, cutoff: float) -> NDArray[np.bool_]:
        """Return (N, m): whether each residual exceeds `cutoff` standard deviations."""
        cells = np.zeros(self.residuals.shape, dtype=bool)
        used = self.data.used
        cells[used] = np.abs(self.standardised) > self.threshold(cutoff)
        rows = np.flatnonzero(cells.any(axis=1))
        sizes = lengths(self.residuals[rows], self.loss.norm)
        cells[rows[sizes <= self.loss.dead_zone * (1 + 1e-7)]] = False
        return cells

    @cached_property
    def asymptotic(self) -> Asymptotic:
        numbers = self.data.design.group_numbers(self.kept)
        clusters = None if numbers is None else Clusters(self.basis, numbers)
        with blas_threads_for(self.basis.rank), np.errstate(over="ignore", invalid="ignore"):
            blocks, units = self._covariance(clusters)
            influences = [self._influence(at, clusters) for at in range(self.loss.outputs)]
        return Asymptotic(self.basis, self.coefficients.T, blocks, units, influences, clusters)

    def batching(self, level: float, outliers: int) -> Batching | None:
        """Return the batching of the exact intervals, or None if the table is too small."""
        design = self.data.design
        rows = np.arange(len(self.weights))[self.data.used]
        side = design.matrix.shape[1]
        return choose_batching(design.tally(rows), len(rows), side, level, outliers)

    def exact_intervals(self, batching: Batching) -> Array:
        """Return (m, n, 2). They use every row, since the check chose its rows by looking at y."""
        design, used = self.data.design, self.data.used
        weights = self.data.unequal_weights
        given = design.matrix[used], self.data.responses[used], weights, design.intercept
        return exact_intervals(*given, design.group_numbers(used), batching)

    def _rows_that_hide_the_rest(self) -> NDArray[np.intp]:
        """Return the huge rows, if the design has a higher rank without them."""
        design, rows = self.data.design, np.flatnonzero(self.kept)
        huge = (np.abs(in_robust_units(design.matrix[rows], design.intercept)) > HUGE).any(axis=1)
        if huge.any() and not huge.all():
            others = build_basis(design.matrix[rows[~huge]], None, design.intercept)
            if others.rank > self.basis.rank:
                return rows[huge]
        return rows[:0]
