"""The fit of `MMRegressor`, one output at a time."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from certest.common.checks import Array
from certest.common.threads import blas_threads_for
from certest.regression.breakdown.bisquare import psi_slope
from certest.regression.breakdown.mm import mm_estimate
from certest.regression.breakdown.standard import standardise
from certest.regression.estimators.fitted import Fitted
from certest.regression.estimators.inputs import Data
from certest.regression.inference.covariance import sandwich
from certest.regression.inference.freedom import Influence
from certest.regression.models.basis import Basis, build_basis
from certest.regression.models.loss import Loss
from certest.regression.outliers.certificate import OutlierCertificate
from certest.regression.outliers.counting import count_outliers
from certest.regression.outliers.intervals import Observed

FOLLOWED = 0.5  # a hat value


@dataclass(frozen=True, eq=False)
class MMFit(Fitted):
    """A row is turned down if the bisquare gives it no weight in any output."""

    scales: Array  # (m,)
    closeness: Array  # (N, m), whose squares are the robustness weights
    # For each output, as in `MMEstimate`, of the rows that have a sample weight.
    local_scales: list[Array | None]
    factors: list[Array | None]
    full_rank: bool
    converged: bool

    @cached_property
    def basis(self) -> Basis:
        return build_basis(self.kept_matrix, self.weights[self.kept], self.data.design.intercept)

    @cached_property
    def dependence(self) -> str:
        return "" if self.full_rank else super().dependence

    @property
    def method(self) -> list[str]:
        local = any(each is not None for each in self.local_scales)
        return ["MM-estimate", "bisquare loss"] + ["rows scaled by their local spread"] * local

    def _certify(self, effort: float) -> OutlierCertificate:
        data = self.data
        count = count_outliers(data.design, self.weights, self.loss, effort, self.basis)
        observed = Observed(data.responses, self.coefficients, data.flat, minimises_loss=False)
        return OutlierCertificate(data.design, self.weights, self.loss, "auto", count, observed)

    def _covariance(self) -> Array:
        return np.concatenate([self._sandwich(at) for at in range(self.loss.outputs)])

    def _sandwich(self, output: int) -> Array:
        near, deviations, factors = self._terms(output)
        weights, rows = self.weights[self.kept], self.basis.whitened()
        slopes = psi_slope(near) * factors
        scaled = rows * np.nan_to_num(slopes / weights)[:, None]
        hats = np.einsum("kj,kj->k", scaled @ np.linalg.pinv(scaled.T @ rows, hermitian=True), rows)
        # The fit shrinks each residual; one Newton step of the jackknife undoes that.
        scores = near**2 * np.abs(self.residuals[self.kept, output]) / (1 - hats.clip(0, 0.9))
        # A row that the fit follows closely says little of its own variance.
        scores = np.maximum(scores, deviations * (hats > FOLLOWED)) * factors
        return sandwich(self.basis, weights, scores[:, None], lambda _: slopes[:, None])

    def _influence(self, output: int) -> Influence:
        near, deviations, factors = self._terms(output)
        curvatures = near**2 * factors / self.weights[self.kept]
        return Influence.of(self.basis, curvatures, near * deviations * factors)

    def _terms(self, output: int) -> tuple[Array, Array, Array]:
        """Return the kept rows' closeness, the scale in it, and the factors on their weights."""
        kept, local, given = (
            self.kept[self.data.used],
            self.local_scales[output],
            self.factors[output],
        )
        ones = np.ones(np.count_nonzero(kept))
        deviations = self.scales[output] * ones if local is None else local[kept]
        return self.closeness[self.kept, output], deviations, ones if given is None else given[kept]


def fit_mm(data: Data) -> MMFit:
    """Fit each output of `data`."""
    design, rows = data.design, data.used
    given = design.sample_weight
    with blas_threads_for(design.matrix.shape[1]):
        standard = standardise(
            design.matrix[rows], None if given is None else given[rows], design.intercept, None
        )
        fits = [mm_estimate(standard.output(column)) for column in data.responses[rows].T]
    coefficients = np.column_stack([fit.coefficients for fit in fits])
    closeness = np.zeros(data.responses.shape)
    closeness[rows] = np.column_stack([fit.closeness for fit in fits])
    weights = np.where(closeness.any(axis=1), 1.0 if given is None else given, 0.0)
    weights.flags.writeable = False
    full_rank = standard.rows.shape[1] == len(coefficients)
    if not full_rank:
        coefficients = _least_norm(design.matrix[weights > 0], coefficients, design.intercept)
    return MMFit(
        data=data,
        coefficients=coefficients,
        residuals=data.residuals(coefficients),
        weights=weights,
        loss=Loss.checked(2, 0, len(fits)),
        scales=np.array([fit.scale for fit in fits]),
        closeness=closeness,
        local_scales=[fit.deviations for fit in fits],
        factors=[fit.factors for fit in fits],
        full_rank=full_rank,
        converged=all(fit.converged for fit in fits),
    )


def _least_norm(design: Array, coefficients: Array, intercept: bool) -> Array:
    """Return the coefficients of least norm that give the same fit."""
    basis = build_basis(design, None, intercept)
    return basis.uncentred(basis.whitener @ (basis.whitened().T @ (design @ coefficients)))
