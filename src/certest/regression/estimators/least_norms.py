"""The fit of `RobustRegressor`: weight the rows, minimise, and put them back in their places."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from certest.common.checks import Array, choice
from certest.common.wording import abridged
from certest.regression.breakdown.check import CheckedFit, fit_checked
from certest.regression.estimators.fitted import Fitted
from certest.regression.estimators.inputs import Data
from certest.regression.inference.covariance import norm_covariance
from certest.regression.inference.freedom import Influence
from certest.regression.models.balancing import BALANCES, row_weights
from certest.regression.models.basis import Basis
from certest.regression.models.loss import Loss
from certest.regression.outliers.certificate import OutlierCertificate
from certest.regression.outliers.counting import count_outliers
from certest.regression.outliers.intervals import Observed
from certest.regression.outliers.proofs.shares import safe_count
from certest.regression.solvers.fit import Minimiser, minimise
from certest.regression.solvers.uniqueness import is_unique


@dataclass(frozen=True, eq=False)
class NormFit(Fitted):
    """A minimiser of the weighted sum of the residuals' norms."""

    minimiser: Minimiser  # of the kept rows
    balance: str | None
    verdict: str  # of balance="auto"
    plain: Array | None  # the coefficients of the plain fit, if it was replaced

    @property
    def basis(self) -> Basis:
        return self.minimiser.problem.basis

    @property
    def method(self) -> list[str]:
        several = f"Sum of l{self.loss.norm:g} norms over {self.loss.outputs} outputs"
        parts = ["Least absolute deviations" if self.loss.outputs == 1 else several]
        parts += [f"dead zone {self.loss.dead_zone:g}"] * bool(self.loss.dead_zone)
        return parts + [f"{self.balance} balancing"] * (self.balance in BALANCES)

    @property
    def objective(self) -> float:
        rows = slice(None) if self.kept.all() else self.kept
        return float((self.weights[rows] * self.loss.values(self.residuals[rows])).sum())

    @cached_property
    def gap(self) -> float:
        """The duality gap. A solve that stopped short also answers for its infeasible dual."""
        if self.minimiser.converged:
            return self.minimiser.gap
        with suppress(ValueError):  # with a certified count, outliers do not inflate it
            return self.certificate().gap
        return self.minimiser.excess_loss(np.zeros(1))

    @cached_property
    def unique(self) -> bool:
        return is_unique(self.minimiser)

    def _certify(self, effort: float) -> OutlierCertificate:
        data = self.data
        count = count_outliers(data.design, self.weights, self.loss, effort, self.basis)
        shares = count.shares[: safe_count(count.shares) + 1]
        gap = self.minimiser.excess_loss(shares, data.design.group_numbers(self.kept))
        observed = Observed(data.responses, self.coefficients, data.flat, minimises_loss=True)
        return OutlierCertificate(
            data.design, self.weights, self.loss, self.balance, count, observed, gap
        )

    def _covariance(self) -> Array:
        weights, residuals = self.weights[self.kept], self.residuals[self.kept]
        return norm_covariance(self.basis, weights, residuals, self._noise, self.loss)

    def _influence(self, output: int) -> Influence:
        noise = self._noise[:, output]
        return Influence.of(
            self.basis, noise.min() / noise / self.weights[self.kept], np.ones(len(noise))
        )

    @cached_property
    def _noise(self) -> Array:
        """(M, m): the standard deviations in the kept rows, even where they vary only a little."""
        matrix, kept = self.kept_matrix, self.kept[self.data.used]
        return np.column_stack(
            [
                self.spreads[at].deviations(matrix) if local is None else local[kept]
                for at, local in enumerate(self.local_deviations)
            ]
        )


def fit_norms(data: Data, loss: Loss, balance: str | None) -> NormFit:
    """Fit `data`; `balance` is that of `RobustRegressor`."""
    design, total = data.design, len(data.responses)
    weights, rows = design.sample_weight, data.used
    if balance is not None and choice("balance", balance, ("auto", *BALANCES)) != "auto":
        weights = row_weights(design.matrix, weights, balance)
        rows = rows if weights.all() else np.flatnonzero(weights)
    given = design.matrix[rows], data.responses[rows], None if weights is None else weights[rows]
    weights = np.ones(total) if weights is None else weights.copy()
    verdict, plain = "", None
    if balance == "auto":
        checked = fit_checked(*given, loss, design.intercept, design.group_numbers(rows))
        minimiser, dropped = checked.chosen, np.flatnonzero(checked.turned_down)
        if len(dropped):
            dropped, plain = np.arange(total)[rows][dropped], checked.plain.coefficients
            weights[dropped] = 0
            rows = np.flatnonzero(weights)
        verdict = _verdict(checked, data, dropped)
    else:
        minimiser = minimise(*given, loss, design.intercept)

    residuals, used = minimiser.residuals, minimiser.problem.weights
    residuals = residuals if used is None else residuals / used[:, None]
    if len(residuals) < total:
        residuals, fitted = data.residuals(minimiser.coefficients), residuals
        residuals[rows] = fitted
    weights.flags.writeable = False
    return NormFit(
        data, minimiser.coefficients, residuals, weights, loss, minimiser, balance, verdict, plain
    )


def _verdict(checked: CheckedFit, data: Data, dropped: np.ndarray) -> str:
    if len(dropped):
        drag = f"{checked.drag:.2g}" if checked.drag < 99 else "over 100"
        return (
            f"A high-breakdown fit disagrees with the plain fit, which was {drag} standard "
            f"deviations off in the other rows. Rows turned down: {len(dropped)} "
            f"({abridged(data.index[dropped])})."
        )
    return "A high-breakdown fit agrees with the plain fit, which stands."
