"""The fit of `MMRegressor`, one output at a time."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from certest.common.checks import Array
from certest.common.threads import blas_threads_for
from certest.regression.breakdown.mm_estimate import MMEstimate, mm_estimate
from certest.regression.breakdown.s_estimate import psi_slope
from certest.regression.breakdown.standard import standardise
from certest.regression.estimators.fitted import Fitted
from certest.regression.estimators.inputs import Data
from certest.regression.inference.asymptotic import Influence
from certest.regression.inference.sandwich import Clusters, sandwich
from certest.regression.models.basis import Basis, build_basis
from certest.regression.models.loss import Loss
from certest.regression.outliers.consistent_fits import Observed
from certest.regression.outliers.counting import count_outliers
from certest.regression.outliers.outlier_certificate import OutlierCertificate

HIGH_HAT_VALUE = 0.5


@dataclass(frozen=True, eq=False)
class MMFit(Fitted):
    """A row is excluded if the bisquare gives it no weight in any output."""

    estimates: list[MMEstimate]  # of the rows that have a sample weight
    closeness: Array  # (N, m), whose squares are the robustness weights
    full_rank: bool

    @cached_property
    def basis(self) -> Basis:
        return build_basis(self.kept_matrix, self.weights[self.kept], self.data.design.intercept)

    @cached_property
    def dependence(self) -> str:
        return "" if self.full_rank else super().dependence

    @property
    def method(self) -> list[str]:
        local = any(each.unequal for each in self.estimates)
        return ["MM-estimate", "bisquare loss"] + ["rows scaled by their local spread"] * local

    def refit(self, data: Data) -> "MMFit":
        return fit_mm(data)

    def _certify(self, effort: float) -> OutlierCertificate:
        data = self.data
        count = count_outliers(data.design, self.weights, self.loss, effort, self.basis)
        observed = Observed(
            data.responses, self.coefficients, data.outputs, data.flat, minimises_loss=False
        )
        return OutlierCertificate(data.design, self.weights, self.loss, "auto", count, observed)

    def _covariance(self, clusters: Clusters | None) -> tuple[Array, Array]:
        blocks = [self._sandwich(at, clusters) for at in range(self.loss.outputs)]
        return np.concatenate(blocks), np.array([each.scale for each in self.estimates])

    def _sandwich(self, output: int, clusters: Clusters | None) -> Array:
        near, deviations, factors = self._terms(output)
        rows, scale = self.basis.whitened(), self.estimates[output].scale
        scaled = rows * (psi_slope(near) * factors / self.weights[self.kept])[:, None]
        bread = scaled.T @ rows
        scores = near**2 * self.residuals[self.kept, output] / scale
        if clusters is not None:
            return sandwich(bread, clusters.meat(rows, (scores * factors)[:, None]), 1)
        hats = np.einsum("kj,kj->k", scaled @ np.linalg.pinv(bread, hermitian=True), rows)
        # The fit shrinks each residual; one Newton step of the jackknife undoes that.
        scores = np.abs(scores) / (1 - hats.clip(0, 0.9))
        # A row that the fit follows closely says little of its own variance.
        rows *= (np.maximum(scores, deviations / scale * (hats > HIGH_HAT_VALUE)) * factors)[
            :, None
        ]
        return sandwich(bread, rows.T @ rows, 1)

    def _influence(self, output: int, clusters: Clusters | None) -> Influence:
        near, deviations, factors = self._terms(output)
        curvatures = near**2 * factors / self.weights[self.kept]
        return Influence.of(self.basis, curvatures, near * deviations * factors, clusters)

    def _terms(self, output: int) -> tuple[Array, Array, Array]:
        """Return the kept rows' closeness, the scale in it, and the factors on their weights."""
        found, kept = self.estimates[output], self.kept[self.data.used]
        factors = found.weights[kept] / self.weights[self.kept]
        return found.closeness[kept], found.deviations[kept], factors


def fit_mm(data: Data) -> MMFit:
    """Fit each output of `data`."""
    design, rows = data.design, data.used
    given = design.sample_weight
    with blas_threads_for(design.matrix.shape[1]):
        standard = standardise(design.matrix[rows], data.unequal_weights, design.intercept, None)
        fits = [
            mm_estimate(standard.output(column), design.groups is None)
            for column in data.responses[rows].T
        ]
    coefficients = np.column_stack([fit.coefficients for fit in fits])
    closeness = np.zeros(data.responses.shape)
    closeness[rows] = np.column_stack([fit.closeness for fit in fits])
    weights = np.where(closeness.any(axis=1), 1.0 if given is None else given, 0.0)
    weights.flags.writeable = False
    full_rank = standard.rank == len(coefficients)
    if not full_rank:
        coefficients = _least_norm(design.matrix[weights > 0], coefficients, design.intercept)
    return MMFit(
        data=data,
        coefficients=coefficients,
        residuals=data.residuals(coefficients),
        weights=weights,
        loss=Loss.checked(2, 0, len(fits)),
        estimates=fits,
        closeness=closeness,
        full_rank=full_rank,
    )


def _least_norm(design: Array, coefficients: Array, intercept: bool) -> Array:
    """Return the coefficients of least norm that give the same fit."""
    basis = build_basis(design, None, intercept)
    return basis.uncentred(basis.whitener @ (basis.whitened().T @ (design @ coefficients)))
