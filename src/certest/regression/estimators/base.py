"""What `RobustRegressor` and `MMRegressor` share: scikit-learn's protocol, and every report."""

from typing import TYPE_CHECKING, Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils.validation import check_is_fitted, validate_data

from certest.common.checks import Array, choice
from certest.common.frames import check_row_labels, row_labels
from certest.regression.estimators.diagnostics import diagnose
from certest.regression.estimators.fitted import CUTOFF, Fitted
from certest.regression.estimators.inputs import confidence_level, incomplete_rows, read_columns
from certest.regression.estimators.summary import RegressionSummary, summarise
from certest.regression.models.design import design_matrix, sample_weights
from certest.regression.outliers.certificate import OutlierCertificate

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class LinearRegressor(MultiOutputMixin, RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """A fitted linear model. With y of shape (N, m), most results gain a first axis of m."""

    missing: str
    _fit: Fitted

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
        return self._shaped(self._fitted.covariance.copy())

    @property
    def standard_errors_(self) -> Array:
        """The asymptotic standard errors: (n + 1,), the intercept last."""
        return self._shaped(self._fitted.standard_errors)

    def conf_int(self, level: float = 0.95) -> Array:
        """Return each coefficient's confidence interval: (n + 1, 2), the intercept last.

        The intervals are asymptotic, not certified. They take the rows to be independent, and allow
        each its own variance. A coefficient that the rows cannot cross-check gets NaN.
        """
        return self._shaped(self._fitted.confidence_intervals(confidence_level(level)))

    def predict_interval(self, X: Any, level: float = 0.95, of: str = "response") -> Array:
        """Return an asymptotic interval at each row of `X`: (B, 2), or (B, m, 2).

        It is `of` a new "response" that is no gross outlier, or of the true "mean" there.
        """
        response = choice("of", of, ("response", "mean")) == "response"
        fitted = self._fitted
        design = design_matrix(self._new_rows(X), fitted.data.design.intercept)
        middle = design @ fitted.coefficients
        margins = fitted.prediction_margins(design, confidence_level(level), response)
        intervals = np.stack([middle - margins, middle + margins], axis=-1)
        return intervals[:, 0] if fitted.data.flat else intervals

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

    def summary(self, cutoff: float = CUTOFF) -> RegressionSummary:
        """Gather coefficients, their errors, outliers, leverages and certificate in one report."""
        return summarise(self._fitted, cutoff)

    def plot(self, cutoff: float = CUTOFF) -> "Figure":
        """Draw, for each output, the fit, its residuals against leverage, and their Q-Q plot."""
        from certest.plots.fits import regression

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
        self._fit = fitted
        self.coef_ = self._shaped(fitted.coefficients.T[:, : len(design.columns)].copy())
        offsets = (
            fitted.coefficients[-1].copy() if design.intercept else np.zeros(len(data.outputs))
        )
        self.intercept_ = float(offsets[0]) if data.flat else offsets
        self.residuals_ = fitted.residuals[:, 0] if data.flat else fitted.residuals
        self.residuals_.flags.writeable = False
        self.weights_, self.dropped_rows_ = fitted.weights, data.dropped
        self.column_names_, self.output_names_ = design.columns, data.outputs


def _header(X: Any) -> Any:
    """Show a frame's column names as pandas does: scikit-learn may not see another library's."""
    if row_labels(X) is None:
        table = nw.from_native(X, pass_through=True)
        if isinstance(table, nw.DataFrame | nw.LazyFrame):
            return pd.DataFrame(columns=table.collect_schema().names())
    return X
