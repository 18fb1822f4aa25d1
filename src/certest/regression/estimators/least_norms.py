"""The fit of `RobustRegressor`: weight the rows, minimise, and put them back in their places."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from certest.common.checks import Array, choice
from certest.common.wording import abridged
from certest.regression.breakdown.check import CheckedFit, fit_checked
from certest.regression.estimators.fitted import Fitted
from certest.regression.estimators.inputs import Data
from certest.regression.inference.asymptotic import Influence
from certest.regression.inference.sandwich import Clusters, norm_covariance
from certest.regression.models.balancing import BALANCES, row_weights
from certest.regression.models.basis import Basis
from certest.regression.models.design_matrix import indicator_changes, moved_rows
from certest.regression.models.loss import Loss
from certest.regression.models.matrices import MEDIAN_SIZE, row_blocks
from certest.regression.models.scales import least_scale
from certest.regression.outliers.consistent_fits import Observed
from certest.regression.outliers.counting import count_outliers
from certest.regression.outliers.outlier_certificate import OutlierCertificate
from certest.regression.outliers.proofs.shares import safe_count
from certest.regression.solvers.minimiser import Minimiser, is_unique, minimise

NOISE_RANGE = 1e-6  # of the largest noise; a covariance matrix loses a smaller one in rounding


@dataclass(frozen=True, eq=False)
class NormFit(Fitted):
    """A minimiser of the weighted sum of the residuals' norms."""

    minimiser: Minimiser  # of the kept rows
    balance: str | None
    quantile: float | None
    verdict: str  # of balance="auto"
    plain: Array | None  # the coefficients of the plain fit, if it was replaced

    @property
    def basis(self) -> Basis:
        return self.minimiser.problem.basis

    @property
    def method(self) -> list[str]:
        several = f"Sum of l{self.loss.norm:g} norms over {self.loss.outputs} outputs"
        parts = ["Least absolute deviations" if self.loss.outputs == 1 else several]
        if self.quantile is not None:
            parts = [f"Regression of the {self.quantile:g} quantile"]
        parts += [f"dead zone {self.loss.dead_zone:g}"] * bool(self.loss.dead_zone)
        return parts + [f"{self.balance} balancing"] * (self.balance in BALANCES)

    @property
    def objective(self) -> float:
        rows = slice(None) if self.kept.all() else self.kept
        weights, residuals = self.weights[rows], self.residuals[rows]
        totals = (
            (weights[part] * self.loss.values(residuals[part])).sum()
            for part in row_blocks(len(weights), 4 * self.loss.outputs)
        )
        return self._loss_unit * float(sum(totals))

    @cached_property
    def gap(self) -> float:
        """The duality gap. A solve that stopped short also answers for its infeasible dual."""
        if self.minimiser.converged:
            return self._loss_unit * self.minimiser.gap
        with suppress(ValueError):  # with a certified count, outliers do not inflate it
            return self._loss_unit * self.certificate().gap
        return self._loss_unit * self.minimiser.excess_loss(np.full(1, abs(self.loss.tilt) / 2))

    @cached_property
    def unique(self) -> bool:
        return is_unique(self.minimiser)

    def refit(self, data: Data) -> "NormFit":
        return fit_norms(data, self.loss, self.balance, self.quantile)

    @property
    def _loss_unit(self) -> float:
        """The check function of a quantile is half of the tilted loss."""
        return 1.0 if self.quantile is None else 0.5

    def _certify(self, effort: float) -> OutlierCertificate:
        data = self.data
        count = count_outliers(data.design, self.weights, self.loss, effort, self.basis)
        shares = count.shares[: safe_count(count.shares) + 1]
        gap = self.minimiser.excess_loss(shares, data.design.group_numbers(self.kept))
        observed = Observed(
            data.responses, self.coefficients, data.outputs, data.flat, minimises_loss=True
        )
        return OutlierCertificate(
            data.design, self.weights, self.loss, self.balance, count, observed, gap
        )

    def _covariance(self, clusters: Clusters | None) -> tuple[Array, Array]:
        loss, noise = self.loss, self._noise
        floors = np.array([least_scale(each) for each in self.data.responses[self.data.used].T])
        units = noise.mean(axis=0)
        parts = [slice(at, at + 1) for at in range(loss.outputs)]
        if not loss.separable:
            units[:], parts = units.max(), [slice(None)]
        with np.errstate(over="ignore"):
            residuals = np.clip(self.residuals[self.kept] / units, -1e100, 1e100)
        blocks = []
        for part in parts:
            own = replace(loss, dead_zone=loss.dead_zone / units[part][0], outputs=len(units[part]))
            given = residuals[:, part], noise[:, part] / units[part], floors[part] / units[part]
            blocks.append(
                norm_covariance(self.basis, self.weights[self.kept], *given, own, clusters)
            )
        return np.concatenate(blocks), units

    def _influence(self, output: int, clusters: Clusters | None) -> Influence:
        noise = self._noise[:, output]
        curvatures = noise.min() / noise / self.weights[self.kept]
        found = Influence.of(self.basis, curvatures, np.ones(len(noise)), clusters)
        return replace(found, share=1 - abs(self.loss.tilt))

    @cached_property
    def _noise(self) -> Array:
        """(M, m): the standard deviation of the noise in each kept row, for the standard errors.

        The model of the variances leaves out gross outliers. A category that consists of them
        still decides its own coefficient, so its noise is at least what its own residuals show.
        """
        modelled, matrix = self.local_deviations[self.kept[self.data.used]], self.kept_matrix
        noise, residuals = modelled.copy(), self.residuals[self.kept]
        for change in indicator_changes(matrix, self.data.design.intercept):
            if len(rows := np.flatnonzero(moved_rows(matrix, change))):
                own, shape = residuals[rows], modelled[rows]
                deviation = np.median(np.abs(own - np.median(own, axis=0)), axis=0) / MEDIAN_SIZE
                noise[rows] = np.maximum(noise[rows], shape / np.median(shape, axis=0) * deviation)
        return np.asarray(np.maximum(noise, NOISE_RANGE * noise.max(axis=0)))


def fit_norms(data: Data, loss: Loss, balance: str | None, quantile: float | None) -> NormFit:
    """Fit `data`; `balance` and `quantile` are those of `RobustRegressor`."""
    design, total = data.design, len(data.responses)
    weights, rows = design.sample_weight, data.used
    if balance is not None and choice("balance", balance, ("auto", *BALANCES)) != "auto":
        weights = row_weights(design.matrix, weights, balance)
        rows = rows if weights.all() else np.flatnonzero(weights)
    given = design.matrix[rows], data.responses[rows], None if weights is None else weights[rows]
    verdict, plain, dropped = "", None, np.empty(0, dtype=np.intp)
    if balance == "auto":
        checked = fit_checked(*given, loss, design.intercept, design.group_numbers(rows))
        minimiser, dropped = checked.chosen, np.flatnonzero(checked.excluded)
        if len(dropped):
            dropped, plain = np.arange(total)[rows][dropped], checked.plain.coefficients
        verdict = _verdict(checked, data, dropped)
    else:
        minimiser = minimise(*given, loss, design.intercept)

    weights = np.ones(total) if weights is None else weights.copy()
    weights[dropped] = 0
    residuals, used = minimiser.residuals, minimiser.problem.weights
    residuals = residuals if used is None else residuals / used[:, None]
    if len(residuals) < total:
        residuals, fitted = data.residuals(minimiser.coefficients), residuals
        residuals[weights > 0] = fitted
    weights.flags.writeable = False
    common = data, minimiser.coefficients, residuals, weights, loss
    return NormFit(*common, minimiser, balance, quantile, verdict, plain)


def _verdict(checked: CheckedFit, data: Data, dropped: np.ndarray) -> str:
    if not checked.checked:
        reason = "y has only two values" if checked.has_spare_rows else "the rows are too few"
        return f"This is the plain fit. It was not checked for faulty rows, because {reason}."
    faults, unchecked = np.count_nonzero(checked.faults), np.delete(data.outputs, checked.checked)
    verdict = "A high-breakdown fit finds no faulty rows, so every row is kept."
    if len(dropped):
        verdict = (
            "A high-breakdown fit finds rows whose residuals are far beyond all the others, and "
            "that bias the plain fit, which uses every row. Rows excluded: "
            f"{len(dropped)} ({abridged(data.index[dropped])})."
        )
    elif faults:
        verdict = (
            "A high-breakdown fit finds rows whose residuals are far beyond all the others "
            f"({faults}), but they do not bias the fit, so every row is kept."
        )
    if len(unchecked):
        verdict += f" Outputs with only two values were not checked: {abridged(unchecked)}."
    return verdict
