"""`RobustRegressor`: the estimator (3), in scikit-learn's protocol."""

import warnings
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted, validate_data

from certest.common.checks import Array, choice, flag
from certest.regression.certificates.outliers import OutlierCertificate
from certest.regression.estimators.fitted import CUTOFF, Fitted
from certest.regression.estimators.summary import RegressionSummary, summarise
from certest.regression.estimators.tables import as_table, check_rows, design_matrix, sample_weights
from certest.regression.models.balancing import balancing_weights
from certest.regression.models.loss import Loss
from certest.regression.solvers.fit import solve


class DependentColumnsWarning(UserWarning):
    """The design's columns are linearly dependent, so many coefficients give the same fit."""


class RobustRegressor(MultiOutputMixin, RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Linear regression that survives a certified number of arbitrary outliers.

    It minimises sum_k w_k max(0, |y_k - coef x_k - intercept|_norm - dead_zone). With one output
    and no dead zone, that is least absolute deviations.

    Parameters
    ----------
    norm : the p of the l_p norm across a row's outputs, from 1 to inf.
    dead_zone : residuals up to this size cost nothing.
    fit_intercept : whether to add a constant term.
    balance : None, "unit" or "isotropic". Balancing turns down far-out rows of X, which usually
        raises the certified count; "isotropic" does not depend on the columns' units.
    missing : "raise" names the first empty cell; "drop" leaves out the rows that have one.

    Attributes
    ----------
    coef_, intercept_ : (n,) and a float; for y of shape (N, m), (m, n) and (m,).
    objective_ : the minimised loss, weights included.
    gap_ : the absolute duality gap, summed row by row.
    residuals_ : y minus the fit, shaped like y; NaN in dropped rows.
    weights_ : (N,) w, the sample weight times the balancing weight.
    dropped_rows_ : the positions of the rows that were left out for an empty cell.
    column_names_, output_names_ : a data frame's names, or x0, x1, ... and y.
    unique_ : whether this is the only minimiser.
    """

    def __init__(
        self,
        norm: float = 2,
        dead_zone: float = 0.0,
        fit_intercept: bool = True,
        balance: str | None = None,
        missing: str = "raise",
    ) -> None:
        self.norm = norm
        self.dead_zone = dead_zone
        self.fit_intercept = fit_intercept
        self.balance = balance
        self.missing = missing

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit `y`, (N,) or (N, m), on `X`, (N, n). With `X` None, fit the intercept alone."""
        intercept = flag("fit_intercept", self.fit_intercept)
        drop = choice("missing", self.missing, ("raise", "drop")) == "drop"
        if y is None:
            raise ValueError("RobustRegressor requires y to be passed, but the target y is None.")
        responses = as_table("y", y, allow_flat=True)
        X = pd.DataFrame(index=responses.index) if X is None else X
        columns = as_table("x", X, allow_flat=False)
        total, width = columns.values.shape
        check_rows(X, y, total, len(responses.values))
        if width + intercept == 0 or not responses.names:
            raise ValueError("There is nothing to fit: give y a column, and X one or an intercept.")
        loss = Loss.checked(self.norm, self.dead_zone, len(responses.names))
        dropped = np.union1d(columns.incomplete_rows(drop), responses.incomplete_rows(drop))

        design, values = design_matrix(columns.values, intercept), responses.values.copy()
        multiplicity = weights = None
        kept: slice | np.ndarray = slice(None)
        if sample_weight is not None or len(dropped) or self.balance is not None:
            multiplicity = sample_weights(1 if sample_weight is None else sample_weight, total)
            multiplicity[dropped], design[dropped, :width], values[dropped] = 0, 0, 0
            if not multiplicity.any():
                raise ValueError("No row is left to fit: each has zero weight or an empty cell.")
            weights = multiplicity * balancing_weights(design, multiplicity, self.balance)
            kept = kept if weights.all() else np.flatnonzero(weights)
        used = None if weights is None else weights[kept]
        solution = solve(design[kept], values[kept], used, loss, intercept)

        residuals = solution.residuals
        if used is not None:
            residuals = values - design @ solution.coefficients
            residuals[kept], residuals[dropped] = solution.residuals / used[:, None], np.nan
        losses = loss.values(residuals[kept])
        validate_data(self, X, skip_check_array=True)
        self._fitted = Fitted(
            solution=solution,
            design=design,
            residuals=residuals,
            sample_weight=multiplicity,
            balance=self.balance,
            intercept=intercept,
            index=(columns if isinstance(X, pd.DataFrame) else responses).index,
            columns=columns.names,
            outputs=responses.names,
        )
        coefficients = solution.coefficients.T
        offsets = coefficients[:, -1].copy() if intercept else np.zeros(len(coefficients))
        self.coef_ = (coefficients[0, :width] if responses.flat else coefficients[:, :width]).copy()
        self.intercept_ = float(offsets[0]) if responses.flat else offsets
        self.objective_ = float(losses.sum() if used is None else used @ losses)
        self.gap_ = self._fitted.gap
        self.residuals_ = residuals[:, 0] if responses.flat else residuals
        self.residuals_.flags.writeable = False
        self.weights_ = np.broadcast_to(1.0, total) if weights is None else weights
        self.dropped_rows_ = dropped
        self.column_names_, self.output_names_ = columns.names, responses.names
        self._warn()
        return self

    def predict(self, X: Any) -> Array:
        """Return the fitted mean at each row of `X`: (B,), or (B, m) if y had two dimensions."""
        check_is_fitted(self)
        columns = as_table("x", X, allow_flat=False)
        validate_data(self, X, reset=False, skip_check_array=True)
        columns.incomplete_rows(drop=self.missing == "drop")
        predictions: Array = columns.values @ self.coef_.T + self.intercept_
        return predictions

    @property
    def unique_(self) -> bool:
        """Whether no other coefficients reach the same objective."""
        check_is_fitted(self)
        return self._fitted.unique

    def certificate(self) -> OutlierCertificate:
        """Certify how many outliers this fit survives, and how far off its coefficients can be.

        Raises ValueError if the columns are linearly dependent.
        """
        check_is_fitted(self)
        return self._fitted.certificate

    def outliers(self, cutoff: float = CUTOFF) -> np.ndarray:
        """Return the positions of the rows whose residual is far larger than most.

        A row is listed if it lies outside the dead zone and its residual exceeds `cutoff` robust
        standard deviations. With several outputs the cutoff is raised, to keep false alarms in a
        row as rare. The list describes the fit; it is not certified.
        """
        check_is_fitted(self)
        return self._fitted.outliers(cutoff)

    def summary(self, cutoff: float = CUTOFF) -> RegressionSummary:
        """Gather coefficients, outliers, leverages, certificate and uniqueness in one report."""
        check_is_fitted(self)
        return summarise(self._fitted, self.objective_, len(self.dropped_rows_), cutoff)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.missing == "drop"
        return tags

    def _warn(self) -> None:
        if dependence := self._fitted.dependence:
            message = (
                f"{dependence} The fit has the least norm, is not unique, and has no certificate."
            )
            warnings.warn(message, DependentColumnsWarning, stacklevel=3)
        if not self._fitted.solution.converged:
            message = (
                f"The fit stopped short of its tolerance, at a duality gap of {self.gap_:.3g}."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
