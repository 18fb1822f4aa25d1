"""`RobustRegressor`, the estimator (3), and `MMRegressor`, in scikit-learn's protocol."""

import warnings
from typing import Any, Self, cast

from sklearn.exceptions import ConvergenceWarning

from certest.regression.estimators.base import LinearRegressor
from certest.regression.estimators.fitted import Fitted
from certest.regression.estimators.inputs import read_data
from certest.regression.estimators.least_norms import NormFit, fit_norms
from certest.regression.estimators.mm import fit_mm
from certest.regression.models.loss import Loss


class DependentColumnsWarning(UserWarning):
    """The design's columns are linearly dependent, so many coefficients give the same fit."""


def _warn_of_dependence(fitted: Fitted) -> None:
    if fitted.dependence:
        outcome = "The fit has the least norm, is not unique, and has no certificate."
        warnings.warn(f"{fitted.dependence} {outcome}", DependentColumnsWarning, stacklevel=3)


class RobustRegressor(LinearRegressor):
    """Linear regression that survives a certified number of arbitrary outliers.

    It minimises sum_k w_k max(0, |y_k - coef x_k - intercept|_norm - dead_zone). With one output
    and no dead zone, that is least absolute deviations.

    Parameters
    ----------
    norm : the p of the l_p norm across a row's outputs, from 1 to inf.
    dead_zone : residuals up to this size cost nothing.
    fit_intercept : whether to add a constant term.
    balance : "auto" checks the plain fit against a high-breakdown one and, if they disagree, turns
        down the rows that it rejects. None is the plain fit. "unit" and "isotropic" turn down all
        far-out rows of X, which usually raises the certified count.
    missing : "raise" names the first empty cell; "drop" leaves out the rows that have one.

    Attributes
    ----------
    coef_, intercept_ : (n,) and a float; for y of shape (N, m), (m, n) and (m,).
    objective_ : the minimised loss, weights included.
    gap_ : the absolute duality gap, summed row by row.
    residuals_ : y minus the fit, shaped like y; NaN in dropped rows.
    weights_ : (N,) w, the sample weight times the balancing weight; 0 in rows turned down.
    balance_reason_ : what balance="auto" did, in words; otherwise empty.
    dropped_rows_ : the positions of the rows that were left out for an empty cell.
    column_names_, output_names_ : a data frame's names, or x0, x1, ... and y.
    unique_ : whether this is the only minimiser.
    """

    def __init__(
        self,
        norm: float = 2,
        dead_zone: float = 0.0,
        fit_intercept: bool = True,
        balance: str | None = "auto",
        missing: str = "raise",
    ) -> None:
        self.norm = norm
        self.dead_zone = dead_zone
        self.fit_intercept = fit_intercept
        self.balance = balance
        self.missing = missing

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit `y`, (N,) or (N, m), on `X`, (N, n). With `X` None, fit the intercept alone.

        `groups`, (N,), labels rows that fail together, such as one sensor's readings. A group is
        turned down whole, and the certificate counts groups.
        """
        fitted = cast(NormFit, self.fit_quietly(X, y, sample_weight, groups)._fit)
        _warn_of_dependence(fitted)
        if not fitted.minimiser.converged:
            message = (
                f"The fit stopped short of its tolerance, at a duality gap of {self.gap_:.3g}."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    def fit_quietly(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Do the same as `fit`, but raise no warning; `unique_` and `gap_` tell the outcome."""
        data = read_data(X, y, sample_weight, groups, self.fit_intercept, self.missing)
        loss = Loss.checked(self.norm, self.dead_zone, len(data.outputs))
        fitted = fit_norms(data, loss, self.balance)
        self._adopt(fitted, X)
        self.objective_, self.gap_ = fitted.objective, fitted.gap
        self.balance_reason_ = fitted.verdict
        return self

    @property
    def unique_(self) -> bool:
        """Whether no other coefficients reach the same objective."""
        return cast(NormFit, self._fitted).unique


class MMRegressor(LinearRegressor):
    """Linear regression with a breakdown point of 50%, and 95% efficiency under Gaussian noise.

    Each output gets Yohai's MM-estimate with Tukey's bisquare loss, as from R's `lmrob`. If the
    noise is clearly much larger in some rows of X, each row is first divided by its local spread.

    Parameters
    ----------
    fit_intercept, missing : as in `RobustRegressor`.

    Attributes
    ----------
    scale_ : the S-estimate of the noise's standard deviation; (m,) for y of shape (N, m).
    robustness_weights_ : each residual's weight in the fit, from 0 to 1; shaped like y.
    weights_ : (N,) the sample weights; 0 in rows with no robustness weight.
    coef_, intercept_, residuals_, dropped_rows_, column_names_, output_names_ : as in
        `RobustRegressor`.
    """

    def __init__(self, fit_intercept: bool = True, missing: str = "raise") -> None:
        self.fit_intercept = fit_intercept
        self.missing = missing

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit as `RobustRegressor` does. With `groups`, the certificate counts groups."""
        fitted = fit_mm(read_data(X, y, sample_weight, groups, self.fit_intercept, self.missing))
        self._adopt(fitted, X)
        self.scale_ = self._shaped(fitted.scales)
        self.robustness_weights_ = self._shaped(fitted.closeness.T**2).T
        _warn_of_dependence(fitted)
        if not fitted.converged:
            warnings.warn("The MM-estimate did not settle.", ConvergenceWarning, stacklevel=2)
        return self
