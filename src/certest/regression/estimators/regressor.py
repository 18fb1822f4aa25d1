"""`RobustRegressor`: the estimator (3), in scikit-learn's protocol."""

import warnings
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted, validate_data

from certest.common.checks import Array
from certest.regression.estimators.fitted import CUTOFF, Fitted
from certest.regression.estimators.fitting import fit_table
from certest.regression.estimators.summary import RegressionSummary, summarise
from certest.regression.estimators.tables import as_table
from certest.regression.outliers.certificate import OutlierCertificate

OPTIONS = ("norm", "dead_zone", "fit_intercept", "missing")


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
        options = {name: getattr(self, name) for name in OPTIONS}
        return self._adopt(fit_table(X, y, self.balance, sample_weight, **options), X)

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

    def certificate(self, effort: float = 1.0) -> OutlierCertificate:
        """Certify how many outliers this fit survives, and how far off its coefficients can be.

        `effort` is as in `certify_outliers`. Raises ValueError if the columns are dependent.
        """
        check_is_fitted(self)
        return self._fitted.certificate(effort)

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
        return summarise(self._fitted, cutoff)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.missing == "drop"
        return tags

    def _adopt(self, fitted: Fitted, X: Any) -> Self:
        """Become the regressor whose fit of `X` is `fitted`, and warn the caller's caller."""
        given = pd.DataFrame(index=fitted.index) if X is None else X
        validate_data(self, given, skip_check_array=True)
        self._fitted, flat = fitted, fitted.flat
        self.coef_ = fitted.slopes[0] if flat else fitted.slopes
        self.intercept_ = float(fitted.offsets[0]) if flat else fitted.offsets
        self.objective_, self.gap_ = fitted.objective, fitted.gap
        self.residuals_ = fitted.residuals[:, 0] if flat else fitted.residuals
        self.residuals_.flags.writeable = False
        self.weights_, self.dropped_rows_ = fitted.weights, fitted.dropped
        self.column_names_, self.output_names_ = fitted.columns, fitted.outputs
        if fitted.dependence:
            outcome = "The fit has the least norm, is not unique, and has no certificate."
            warnings.warn(f"{fitted.dependence} {outcome}", DependentColumnsWarning, stacklevel=3)
        if not fitted.solution.converged:
            message = (
                f"The fit stopped short of its tolerance, at a duality gap of {self.gap_:.3g}."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        return self
