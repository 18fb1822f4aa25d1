"""What `RobustRegressor` and `MMRegressor` share: scikit-learn's protocol, and every report."""

import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils.validation import check_is_fitted, validate_data

from certest.common.checks import Array, choice, count, miss_probability
from certest.common.frames import check_row_labels, row_labels
from certest.common.intervals import Intervals, by_output
from certest.common.summary import Summary
from certest.common.wording import confidence
from certest.regression.estimators.diagnostics import diagnose
from certest.regression.estimators.fitted import CUTOFF, Fitted
from certest.regression.estimators.inputs import incomplete_rows, read_columns
from certest.regression.estimators.prediction import Band, prediction_band
from certest.regression.estimators.reports import asymptotic_intervals, exact_intervals, joint_test
from certest.regression.estimators.summary import summarise
from certest.regression.models.design_matrix import design_matrix, sample_weights
from certest.regression.outliers.outlier_certificate import OutlierCertificate, UncertifiedWarning

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class LinearRegressor(MultiOutputMixin, RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """A fitted linear model. With y of shape (N, m), most results gain a first axis of m."""

    missing: str
    _fit: Fitted
    _bands: dict[float, Band]

    def predict(self, X: Any) -> Array:
        """Return the fitted mean at each row of `X`: (B,), or (B, m) if y had two dimensions."""
        predictions: Array = self._new_rows(X) @ self.coef_.T + self.intercept_
        return predictions

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return R squared. With missing="drop", rows with an empty cell are left out of it."""
        check_row_labels(X=X, y=y, sample_weight=sample_weight)
        responses, predictions = read_columns("y", y, allow_flat=True), self.predict(X)
        if len(predictions) != len(responses.values):
            raise ValueError(f"X has {len(predictions)} rows, but y has {len(responses.values)}.")
        complete = ~np.isnan(predictions.reshape(len(predictions), -1).sum(axis=1))
        complete[incomplete_rows(responses, drop=self.missing == "drop")] = False
        weights = sample_weights(sample_weight, len(complete))[complete]
        return float(
            r2_score(responses.values[complete], predictions[complete], sample_weight=weights)
        )

    @property
    def covariance_(self) -> Array:
        """The asymptotic covariance of the coefficients: (n + 1, n + 1), the intercept last."""
        return self._shaped(self._fitted.asymptotic.covariance.copy())

    @property
    def standard_errors_(self) -> Array:
        """The asymptotic standard errors: (n + 1,), the intercept last."""
        return self._shaped(self._fitted.asymptotic.standard_errors.copy())

    @property
    def p_values_(self) -> Array:
        """The asymptotic two-sided p-value of each coefficient: (n + 1,), the intercept last."""
        return self._shaped(self._fitted.asymptotic.p_values)

    def joint_test(self, columns: Sequence[str]) -> pd.DataFrame:
        """Test that several coefficients are all 0, as for the indicators of one category.

        Parameters
        ----------
        columns : sequence of str
            Names from `column_names_`.

        Returns
        -------
        pandas.DataFrame
            For each output, Wald's "F", its degrees of freedom "df1" and "df2", and the
            asymptotic "p_value".

        Examples
        --------
        >>> import numpy as np
        >>> import certest as ce
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(100, 3))
        >>> fit = ce.RobustRegressor().fit(X, X[:, 0] + rng.normal(size=100))
        >>> bool(fit.joint_test(["x0", "x1"]).p_value["y"] < 0.001)
        True
        """
        fitted = self._fitted
        names, known = [columns] if isinstance(columns, str) else columns, self.column_names_
        places = {known.index(choice("columns", name, tuple(known))) for name in names}
        return joint_test(fitted, sorted(places))

    def conf_int(
        self, epsilon: float = 0.05, method: str = "asymptotic", outliers: int = 0
    ) -> Intervals:
        """Return each coefficient's confidence interval.

        Parameters
        ----------
        epsilon : float, default 0.05
            The probability that an interval misses its coefficient: 0.05 gives 95% intervals.
        method : {"asymptotic", "exact"}, default "asymptotic"
            Both take the rows, or the groups, to be independent, and allow each its own variance.
            "exact" is proved at any number of rows, if the errors are symmetric about 0.
        outliers : int, default 0
            For "exact": this many rows, or groups, may be arbitrary. Rows that the fit excluded
            are among the data here, so count them.

        Returns
        -------
        Intervals
            Of shape (n + 1,) or (m, n + 1), with the intercept last. Where the rows are too few for
            a coefficient, the asymptotic interval is NaN and the exact one is infinite.

        Examples
        --------
        >>> import numpy as np
        >>> import certest as ce
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(1000, 1))
        >>> fit = ce.RobustRegressor().fit(X, 2 * X[:, 0] + rng.standard_cauchy(1000))
        >>> fit.conf_int(method="exact")["x0"].round(1)
        array([2. , 2.2])
        """
        fitted, epsilon = self._fitted, miss_probability(epsilon)
        outliers = count("outliers", outliers, least=0)
        if choice("method", method, ("asymptotic", "exact")) == "asymptotic":
            if outliers:
                raise ValueError('outliers applies to method="exact" alone.')
            return asymptotic_intervals(fitted, epsilon)
        if fitted.loss.tilt:
            raise ValueError("Exact intervals rest on symmetric errors, so only a median has them.")
        found = exact_intervals(fitted, epsilon, outliers)
        if fitted.batching(1 - epsilon, outliers) is None:
            warnings.warn(found.claim, UncertifiedWarning, stacklevel=2)
        return found

    def predict_interval(self, X: Any, epsilon: float = 0.05, of: str = "response") -> Intervals:
        """Return an interval at each row of `X`.

        Parameters
        ----------
        X : array or data frame of shape (B, n)
            The new rows.
        epsilon : float, default 0.05
            The probability that an interval misses: 0.05 gives 95% intervals.
        of : {"response", "mean"}, default "response"
            The interval of a new "response" is proved for rows that are drawn as the fitted ones
            were. A warning says if it leaves out gross outliers, or if the table is too small for
            the proof. That of the "mean" is for the true fit at `X`, and is asymptotic.

        Returns
        -------
        Intervals
            Of shape (B,) or (B, m), labelled by the rows of `X`. The estimates are `predict(X)`.

        Examples
        --------
        >>> import numpy as np
        >>> import certest as ce
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(2000, 1))
        >>> fit = ce.RobustRegressor().fit(X, X[:, 0] + rng.exponential(size=2000))
        >>> fit.predict_interval([[1.0]])[0].round()
        array([1., 5.])
        """
        fitted, epsilon = self._fitted, miss_probability(epsilon)
        design, level = design_matrix(self._new_rows(X), fitted.data.design.intercept), 1 - epsilon
        middle = design @ fitted.coefficients
        ends: Array
        if choice("of", of, ("response", "mean")) == "mean":
            margins = fitted.asymptotic.margins(design, level).T
            ends = np.stack([middle - margins, middle + margins], axis=-1)
            claim = (
                "Asymptotic. Each interval holds the true fit at its row with a probability of "
                f"about {confidence(epsilon)}, if the rows or groups are independent and many."
            )
        else:
            if level not in self._bands:
                self._bands[level] = prediction_band(fitted, level)
            _warn_of_limits(band := self._bands[level], level)
            ends, claim = band.intervals(design, fitted), _claim(band, epsilon)
        rows = range(len(design)) if (labels := row_labels(X)) is None else labels
        return by_output(
            middle, ends, claim, fitted.data.flat, row=rows, output=fitted.data.outputs
        )

    def certificate(self, effort: float = 1.0) -> OutlierCertificate:
        """Certify how many outliers this fit survives, and how far off its coefficients can be.

        `effort` is as in `certify_outliers`. Raises ValueError if the columns are dependent.
        """
        return self._fitted.certificate(effort)

    def outliers(self, cutoff: float = CUTOFF) -> np.ndarray:
        """Return the positions of the rows whose residual is far larger than most.

        A row is listed if it lies outside the dead zone and its residual exceeds `cutoff` robust
        standard deviations. With several outputs the cutoff is raised, to keep false alarms in a
        row as rare. The list describes the fit; it is not certified.
        """
        return np.flatnonzero(self._fitted.outlier_cells(cutoff).any(axis=1))

    def outlier_cells(self, cutoff: float = CUTOFF) -> np.ndarray:
        """Return the row and the output of each residual that `outliers` objects to: (K, 2)."""
        return np.argwhere(self._fitted.outlier_cells(cutoff))

    def summary(self, cutoff: float = CUTOFF, outliers: int | None = None) -> Summary:
        """Gather coefficients, their errors, outliers, leverages and certificate in one report.

        Parameters
        ----------
        cutoff : float, default 3
            A residual beyond so many robust standard deviations is listed as an outlier.
        outliers : int, optional
            The arbitrary rows that the exact intervals allow for. By default they allow for none,
            and are left out if the fit excluded rows.

        Returns
        -------
        Summary
            It prints as a report, and its attributes are tables.
        """
        allowed = None if outliers is None else count("outliers", outliers, least=0)
        return summarise(self._fitted, cutoff, allowed)

    def plot(self, cutoff: float = CUTOFF) -> "Figure":
        """Draw, for each output, the fit, and its residuals against leverage and each predictor."""
        from certest.regression.plots.fits import regression

        return regression(diagnose(self._fitted, cutoff))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan, tags.input_tags.sparse = self.missing == "drop", True
        return tags

    @property
    def _fitted(self) -> Fitted:
        check_is_fitted(self)
        return self._fit

    def _shaped(self, by_output: Array) -> Array:
        shaped: Array = by_output[0] if self._fit.data.flat else by_output
        return shaped

    def _new_rows(self, X: Any) -> Array:
        check_is_fitted(self)
        columns = read_columns("x", X, allow_flat=False)
        validate_data(self, _header(X), reset=False, skip_check_array=True)
        incomplete_rows(columns, drop=self.missing == "drop")
        return columns.values

    def _adopt(self, fitted: Fitted, X: Any) -> None:
        """Become the regressor whose fit of `X` is `fitted`."""
        data, design = fitted.data, fitted.data.design
        header = pd.DataFrame(index=data.index) if X is None else _header(X)
        validate_data(self, header, skip_check_array=True)
        self._fit, self._bands = fitted, {}
        self.coef_ = self._shaped(fitted.coefficients.T[:, : len(design.columns)].copy())
        offsets = (
            fitted.coefficients[-1].copy() if design.intercept else np.zeros(len(data.outputs))
        )
        self.intercept_ = float(offsets[0]) if data.flat else offsets
        self.residuals_ = fitted.residuals[:, 0] if data.flat else fitted.residuals
        self.residuals_.flags.writeable = False
        self.weights_, self.dropped_rows_ = fitted.weights, data.dropped
        self.column_names_, self.output_names_ = design.columns, data.outputs


def _claim(band: Band, epsilon: float) -> str:
    subject = "a new response" + " that is no gross outlier" * bool(band.left_out.any())
    if not band.proved:
        return (
            f"Asymptotic. Each interval holds {subject} with a probability of about "
            f"{confidence(epsilon)}, if the errors are nearly normal."
        )
    return (
        f"Proved by ranks. Each interval holds {subject} with probability at least "
        f"{confidence(epsilon)}, on average over rows that are drawn as the fitted ones were."
    )


def _warn_of_limits(band: Band, level: float) -> None:
    if not band.proved:
        message = (
            f"The rows, or groups, are too few to prove {100 * level:g}% prediction intervals, so "
            "these assume nearly normal errors."
        )
        warnings.warn(message, UncertifiedWarning, stacklevel=3)
    if share := band.left_out.max():
        message = (
            f"About {100 * share:.2g}% of the rows are gross outliers. The prediction intervals "
            f"leave those out, and cover {100 * level:g}% of the other rows."
        )
        warnings.warn(message, UserWarning, stacklevel=3)


def _header(X: Any) -> Any:
    """Show a frame's column names as pandas does: scikit-learn may not see another library's."""
    if row_labels(X) is None:
        table = nw.from_native(X, pass_through=True)
        if isinstance(table, nw.DataFrame | nw.LazyFrame):
            return pd.DataFrame(columns=table.collect_schema().names())
    return X
