"""`RobustRegressor`, which is Bako's estimator (3), and `MMRegressor`."""

import warnings
from typing import Any, Self, cast

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from certest.common.checks import Array
from certest.regression.estimators.base import LinearRegressor
from certest.regression.estimators.fitted import Fitted
from certest.regression.estimators.inputs import read_data
from certest.regression.estimators.least_norms import NormFit, fit_norms
from certest.regression.estimators.mm_fit import MMFit, fit_mm
from certest.regression.estimators.saved_fit import SavedFit
from certest.regression.models.loss import Loss


class DependentColumnsWarning(UserWarning):
    """The design's columns are linearly dependent, so many coefficients give the same fit.

    Examples
    --------
    >>> import warnings
    >>> import certest as ce
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     fit = ce.RobustRegressor().fit([[0, 0], [1, 1], [2, 2], [3, 3]], [0, 2, 4, 6])
    >>> caught[0].category.__name__, fit.coef_.round(6)
    ('DependentColumnsWarning', array([1., 1.]))
    """


def _warn_of_dependence(fitted: Fitted) -> None:
    if fitted.dependence:
        outcome = "The fit has the least norm, is not unique, and has no certificate."
        warnings.warn(f"{fitted.dependence} {outcome}", DependentColumnsWarning, stacklevel=3)


class RobustRegressor(LinearRegressor):
    """Linear regression that survives a certified number of arbitrary outliers.

    It minimises ``sum_k w_k max(0, |y_k - coef x_k - intercept|_norm - dead_zone)``, where w is the
    sample weight times the balancing weight. With one output and no dead zone, that is least
    absolute deviations.

    Parameters
    ----------
    norm : float, default 2
        The p of the l_p norm across a row's outputs, from 1 to inf. Take 2 if a fault spoils a
        whole row, and 1 if it spoils single outputs. Give the outputs comparable units.
    dead_zone : float, default 0
        Residuals up to this size cost nothing.
    fit_intercept : bool, default True
        Whether to add a constant term.
    balance : {"auto", None, "unit", "isotropic"}, default "auto"
        "auto" looks for faulty rows with a high-breakdown fit, and excludes them if they drag
        the plain fit. None is the plain fit. "unit" and "isotropic" give all far-out rows of X
        less weight, which usually raises the certified count. The check of "auto" takes a few
        milliseconds for each output. It is skipped if y has only two values.
    missing : {"raise", "drop"}, default "raise"
        "raise" names the first empty cell; "drop" leaves the rows that have one out of `fit` and
        `score`, and predicts NaN for them, which scikit-learn's named scorers refuse.
    quantile : float, optional
        Fit this quantile of each output, by Koenker and Bassett's check function. `norm` then has
        no effect, there can be no dead zone, and "auto" excludes only faults that are far out in X.

    Attributes
    ----------
    coef_ : ndarray of shape (n,) or (m, n)
        The slopes; the second shape is for y of shape (N, m).
    intercept_ : float or ndarray of shape (m,)
        The constant term.
    objective_ : float
        The minimised loss, weights included.
    gap_ : float
        The absolute duality gap, summed row by row.
    unique_ : bool
        Whether no other coefficients reach the same objective.
    standard_errors_, p_values_, covariance_ : ndarray
        Asymptotic, for the n slopes and then the intercept, with a first axis of m if y has one.
    residuals_ : ndarray shaped like y
        The responses minus the fit; NaN in dropped rows.
    weights_ : ndarray of shape (N,)
        The sample weight times the balancing weight; 0 in rows that were excluded.
    balance_reason_ : str
        What balance="auto" did, in words; otherwise empty.
    dropped_rows_ : ndarray of int
        The positions of the rows that were left out for an empty cell.
    column_names_, output_names_ : list of str
        A data frame's names, or x0, x1, ... and y.

    Notes
    -----
    Outputs that are fitted together may have 5,000 coefficients in all. With ``norm=1`` and no dead
    zone they are fitted one by one, without limit. The regressor keeps a copy of its data, from
    which everything but the fit is computed on first use.

    References
    ----------
    L. Bako, "On a class of optimization-based robust estimators".

    Examples
    --------
    >>> import numpy as np
    >>> import certest as ce
    >>> X = np.arange(20.0)[:, None]
    >>> y = 1 + 2 * X[:, 0]
    >>> X[3] = 3000  # a typing error
    >>> fit = ce.RobustRegressor().fit(X, y)
    >>> fit.coef_.round(6), fit.outliers()
    (array([2.]), array([3]))
    """

    _kind = "RobustRegressor"

    def __init__(
        self,
        norm: float = 2,
        dead_zone: float = 0.0,
        fit_intercept: bool = True,
        balance: str | None = "auto",
        missing: str = "raise",
        quantile: float | None = None,
    ) -> None:
        self.norm = norm
        self.dead_zone = dead_zone
        self.fit_intercept = fit_intercept
        self.balance = balance
        self.missing = missing
        self.quantile = quantile

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit the responses `y` on the columns of `X`.

        Parameters
        ----------
        X : array or data frame of shape (N, n), or None
            The predictors. With None, the intercept is fitted alone.
        y : array or data frame of shape (N,) or (N, m)
            The responses.
        sample_weight : array of shape (N,), optional
            Weight 2 counts a row twice in the loss, and 0 removes it. Doubling all weights changes
            no standard error.
        groups : array of shape (N,), optional
            Labels of rows that belong together, such as one sensor's readings. Standard errors
            and intervals allow for dependence within a group, and the certificate counts groups.

        Returns
        -------
        self
            The fitted regressor.
        """
        fitted = cast(NormFit, self.fit_quietly(X, y, sample_weight, groups)._fitted)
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
        loss = Loss.checked(self.norm, self.dead_zone, len(data.outputs), self.quantile)
        fitted = fit_norms(data, loss, self.balance, self.quantile)
        self._adopt(fitted, X)
        return self

    @property
    def objective_(self) -> float:
        """The minimised loss, weights included."""
        return cast(NormFit, self._fitted).objective

    @property
    def gap_(self) -> float:
        """The duality gap: the most by which `objective_` can exceed the least loss."""
        return cast(NormFit, self._fitted).gap

    @property
    def balance_reason_(self) -> str:
        """What ``balance="auto"`` did, in words; otherwise empty."""
        return cast(NormFit, self._fitted).verdict

    @property
    def unique_(self) -> bool:
        """Whether no other coefficients reach the same objective."""
        return cast(NormFit, self._fitted).unique


class MMRegressor(LinearRegressor):
    """Linear regression with a breakdown point of 50%, and 95% efficiency under Gaussian noise.

    Each output gets Yohai's MM-estimate with Tukey's bisquare loss, as from R's `lmrob`. If the
    variances are clearly unequal, each row is first divided by its local standard deviation.
    Sample weights count rows, where `lmrob` takes them for inverse variances. With skewed noise,
    the intercept is neither the mean nor the median. The methods are those of `RobustRegressor`.

    Parameters
    ----------
    fit_intercept : bool, default True
        Whether to add a constant term.
    missing : {"raise", "drop"}, default "raise"
        "raise" names the first empty cell; "drop" leaves out the rows that have one.

    Attributes
    ----------
    scale_ : float or ndarray of shape (m,)
        The S-estimate of the noise's standard deviation.
    robustness_weights_ : ndarray shaped like y
        Each residual's weight in the fit, from 0 to 1.
    weights_ : ndarray of shape (N,)
        The sample weights; 0 in rows with no robustness weight.
    coef_, intercept_, standard_errors_, p_values_, covariance_, residuals_ : ndarray
        As in `RobustRegressor`.

    References
    ----------
    V. J. Yohai, "High breakdown-point and high efficiency robust estimates for regression", Annals
    of Statistics 15 (1987).

    Examples
    --------
    >>> import certest as ce
    >>> fit = ce.MMRegressor().fit(None, [9.8, 10.1, 10.0, 9.9, 10.2, 99.0])
    >>> round(fit.intercept_, 2), fit.outliers()
    (10.0, array([5]))
    """

    _kind = "MMRegressor"

    def __init__(self, fit_intercept: bool = True, missing: str = "raise") -> None:
        self.fit_intercept = fit_intercept
        self.missing = missing

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit as `RobustRegressor` does."""
        fitted = fit_mm(read_data(X, y, sample_weight, groups, self.fit_intercept, self.missing))
        self._adopt(fitted, X)
        _warn_of_dependence(fitted)
        if not all(each.converged for each in fitted.estimates):
            warnings.warn("The MM-estimate did not settle.", ConvergenceWarning, stacklevel=2)
        return self

    @property
    def scale_(self) -> Array:
        """The S-estimate of the noise's standard deviation, for each output."""
        return self._shaped(np.array([each.scale for each in cast(MMFit, self._fitted).estimates]))

    @property
    def robustness_weights_(self) -> Array:
        """Each residual's weight in the fit, from 0 to 1, shaped like y."""
        return self._shaped(cast(MMFit, self._fitted).closeness.T ** 2).T


def restored_regressor(saved: SavedFit) -> LinearRegressor:
    """Return the regressor that was `saved`."""
    kinds = {kind._kind: kind for kind in (RobustRegressor, MMRegressor)}
    regressor: LinearRegressor = kinds[saved.kind](**saved.parameters)
    regressor._restore(saved)
    return regressor
