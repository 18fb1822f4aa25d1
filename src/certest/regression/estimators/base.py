"""What `RobustRegressor` and `MMRegressor` share: scikit-learn's protocol, and every report."""

import warnings
from collections.abc import Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils.validation import check_is_fitted, validate_data

from certest.common import archive
from certest.common.checks import Array, choice, count, flag, miss_probability
from certest.common.frames import check_row_labels, row_labels
from certest.common.intervals import Intervals, by_output
from certest.common.summary import Summary
from certest.common.wording import confidence
from certest.regression.estimators.diagnostics import diagnose
from certest.regression.estimators.fit_summary import summarise, summarise_saved
from certest.regression.estimators.fitted import CUTOFF, Fitted
from certest.regression.estimators.inputs import incomplete_rows, read_columns
from certest.regression.estimators.prediction import Band, prediction_band
from certest.regression.estimators.reports import Estimates, exact_intervals, joint_test
from certest.regression.estimators.saved_fit import SavedFit, SavedRows
from certest.regression.models.design_matrix import design_matrix, sample_weights
from certest.regression.outliers.outlier_certificate import OutlierCertificate, UncertifiedWarning

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SAVED_EPSILONS = 0.1, 0.05, 0.01  # a file without rows holds the prediction intervals for these


class LinearRegressor(MultiOutputMixin, RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """A fitted linear model. With y of shape (N, m), most results gain a first axis of m."""

    missing: str
    _kind: str  # the name under which files know the class
    _fit: Fitted | None  # None if it was loaded without its rows
    _saved: Estimates | None
    _bands: dict[float, Band]

    def predict(self, X: Any) -> Array:
        """Return the fitted value at each row of `X`.

        Parameters
        ----------
        X : array or data frame of shape (B, n)
            The new rows. A data frame must have the columns that were fitted, in their order.

        Returns
        -------
        ndarray of shape (B,) or (B, m)
            The second shape is for a y of two dimensions.
        """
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
    def residuals_(self) -> Array:
        """The responses minus the fit, shaped like y, with NaN in the rows that were dropped."""
        residuals = self._shaped(self._fitted.residuals.T).T
        residuals.flags.writeable = False
        return residuals

    @property
    def weights_(self) -> Array:
        """Each row's weight in the fit, (N,), which is 0 if the row was excluded."""
        return self._fitted.weights

    @property
    def dropped_rows_(self) -> np.ndarray:
        """The positions of the rows that were left out for an empty cell."""
        return self._fitted.data.dropped

    @property
    def covariance_(self) -> Array:
        """The asymptotic covariance of the coefficients: (n + 1, n + 1), the intercept last."""
        return self._shaped(self._estimates.covariance.copy())

    @property
    def standard_errors_(self) -> Array:
        """The asymptotic standard errors: (n + 1,), the intercept last."""
        return self._shaped(self._estimates.standard_errors.copy())

    @property
    def p_values_(self) -> Array:
        """The asymptotic two-sided p-value of each coefficient: (n + 1,), the intercept last."""
        return self._shaped(self._estimates.p_values)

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
        array([1.8, 2.3])
        """
        epsilon = miss_probability(epsilon)
        outliers = count("outliers", outliers, least=0)
        if choice("method", method, ("asymptotic", "exact")) == "asymptotic":
            if outliers:
                raise ValueError('outliers applies to method="exact" alone.')
            return self._estimates.intervals(epsilon)
        fitted = self._fitted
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
        rows, epsilon = self._new_rows(X), miss_probability(epsilon)
        design = design_matrix(rows, len(self._coefficients) > rows.shape[1])
        middle = design @ self._coefficients
        ends: Array
        if choice("of", of, ("response", "mean")) == "mean":
            margins = self._fitted.asymptotic.margins(design, 1 - epsilon).T
            ends = np.stack([middle - margins, middle + margins], axis=-1)
            claim = (
                "Asymptotic. Each interval holds the true fit at its row with a probability of "
                f"about {confidence(epsilon)}, if the rows or groups are independent and many."
            )
        else:
            (band := self._band(epsilon)).warn_of_limits()
            ends, claim = band.intervals(design, self._coefficients), band.claim
        index = range(len(design)) if (labels := row_labels(X)) is None else labels
        return by_output(middle, ends, claim, self._flat, row=index, output=self.output_names_)

    def certificate(self, effort: float = 1.0) -> OutlierCertificate:
        """Certify how many outliers this fit survives, and how far off its coefficients can be.

        Parameters
        ----------
        effort : float, default 1
            The work to spend on raising the count, as in `certify_outliers`.

        Returns
        -------
        OutlierCertificate
            The counts, and the methods that give certified bounds.

        Raises
        ------
        ValueError
            If the columns are linearly dependent.
        """
        return self._fitted.certificate(effort)

    def outliers(self, cutoff: float = CUTOFF) -> np.ndarray:
        """Return the positions of the rows whose residual is far larger than most.

        A row is listed if it lies outside the dead zone and its residual exceeds `cutoff` robust
        standard deviations. With several outputs the cutoff is raised, to keep false alarms in a
        row as rare. The robust standard deviation is the median absolute residual over 0.6745,
        and at least half the step to which y was recorded. The list is not certified.

        Parameters
        ----------
        cutoff : float, default 3
            The size of residual beyond which a row is listed, in robust standard deviations.

        Returns
        -------
        ndarray of int
            The positions of the rows, in rising order.
        """
        return np.flatnonzero(self._fitted.outlier_cells(cutoff).any(axis=1))

    def outlier_cells(self, cutoff: float = CUTOFF) -> np.ndarray:
        """Return the residuals for which `outliers` lists their rows.

        Parameters
        ----------
        cutoff : float, default 3
            The size of residual beyond which a row is listed, in robust standard deviations.

        Returns
        -------
        ndarray of int, of shape (K, 2)
            The position of the row and of the output, for each such residual.
        """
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
            It prints as a report, and has these attributes:

            - `coefficients`, `standard_errors` and `p_values` are tables with a row for each term
              and a column for each output. `plain_coefficients` is the fit that was replaced by
              ``balance="auto"``, or None.
            - `conf_int` and `exact_conf_int` are 95% `Intervals`. The second is None if the table
              is too small, and `exact_assumption` says what it rests on or lacks.
            - `joint_tests` has Wald's test for each category.
            - `deviations` is each output's robust standard deviation.
            - `outliers` has the residuals of the outlying rows, largest first, and
              `outlier_cells` marks those that are too large. `outlier_groups` counts them by group.
            - `leverages` is the largest share of the loss that each of five rows can carry.
            - `certificate`, `coefficient_counts` and `explanation` tell how many outliers the fit
              survives. The first two are None if the columns are linearly dependent.
            - `description` and `remarks` are sentences on the method and on the residuals.
            - `objective`, `gap` and `unique` describe the minimiser, and are None for an
              MM-estimate.
        """
        allowed = None if outliers is None else count("outliers", outliers, least=0)
        estimates = self._estimates
        if self._fit is None and allowed is None:
            return summarise_saved(estimates)
        return summarise(self._fitted, estimates, cutoff, allowed)

    def plot(self, cutoff: float = CUTOFF) -> "Figure":
        """Draw, for each output, the fit, and its residuals against leverage and each predictor.

        Parameters
        ----------
        cutoff : float, default 3
            The size of residual beyond which a row is marked, in robust standard deviations.

        Returns
        -------
        matplotlib.figure.Figure
            The figure, which `savefig` writes to a file.
        """
        from certest.regression.plots.fits import regression

        return regression(diagnose(self._fitted, cutoff))

    def save(self, path: str | PathLike[str], with_data: bool = False) -> None:
        """Write the fit to a file, for `certest.load` and ``certest predict``.

        By default the file holds no row of the table, and no row's label, weight or residual. The
        loaded regressor still has its coefficients, standard errors, asymptotic `conf_int`,
        `predict` and a short `summary`. It has the `predict_interval` of a response for an epsilon
        of 0.1, 0.05 or 0.01, and for any that was used before saving. Everything else needs the
        rows, and raises an error that says so.

        Parameters
        ----------
        path : str or path-like
            The file, whose name usually ends in ``.npz``.
        with_data : bool, default False
            Whether to store the rows too. Loading then fits them again, and all methods work.

        Examples
        --------
        >>> import tempfile, certest as ce
        >>> fit = ce.MMRegressor().fit(None, [9.8, 10.1, 10.0, 9.9, 10.2, 99.0])
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     fit.save(f"{folder}/fit.npz", with_data=True)
        ...     print(ce.load(f"{folder}/fit.npz").outliers())
        [5]
        """
        estimates = self._estimates
        rows = SavedRows.of(self._fitted.data) if flag("with_data", with_data) else None
        usual = () if self._fit is None else SAVED_EPSILONS
        bands = tuple(map(self._band, sorted({*usual, *self._bands})))
        kind, named = self._kind, hasattr(self, "feature_names_in_")
        saved = SavedFit(kind, self.get_params(), named, estimates, bands, self.notes_, rows)
        archive.write(path, saved)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan, tags.input_tags.sparse = self.missing == "drop", True
        return tags

    @property
    def _fitted(self) -> Fitted:
        check_is_fitted(self)
        if self._fit is None:
            raise archive.RowsNotSavedError
        return self._fit

    @property
    def _estimates(self) -> Estimates:
        check_is_fitted(self)
        self._saved = self._saved or Estimates.of(self._fitted)
        return self._saved

    def _band(self, epsilon: float) -> Band:
        if epsilon not in self._bands:
            if self._fit is None:
                known = ", ".join(f"{each:g}" for each in self._bands)
                raise archive.RowsNotSavedError(f"An epsilon other than {known}")
            self._bands[epsilon] = prediction_band(self._fit, epsilon)
        return self._bands[epsilon]

    def _shaped(self, by_output: Array) -> Array:
        shaped: Array = by_output[0] if self._flat else by_output
        return shaped

    def _new_rows(self, X: Any) -> Array:
        check_is_fitted(self)
        columns = read_columns("x", X, allow_flat=False)
        validate_data(self, _header(X), reset=False, skip_check_array=True)
        incomplete_rows(columns, drop=self.missing == "drop")
        return columns.values

    def _adopt(self, fitted: Fitted, X: Any) -> None:
        """Become the regressor whose fit of `X` is `fitted`."""
        data = fitted.data
        header = pd.DataFrame(index=data.index) if X is None else _header(X)
        validate_data(self, header, skip_check_array=True)
        self._fit, self._saved, self._bands = fitted, None, {}
        self.notes_: dict[str, Any] = {}
        self._set_coefficients(fitted.coefficients, data.design.columns, data.outputs, data.flat)

    def _restore(self, saved: SavedFit) -> None:
        """Become the regressor that was `saved`. Its rows are fitted again, if it has them."""
        estimates, columns = saved.estimates, list(saved.estimates.columns)
        self._fit = None
        if saved.rows is not None:
            self.fit(*saved.rows.arguments(estimates, saved.named))
            errors = np.nan_to_num(estimates.standard_errors)
            if not np.allclose(self._coefficients.T, estimates.values, 1e-9, 1e-3 * errors):
                message = (
                    "This version of certest fits the saved rows differently. The saved "
                    "coefficients are kept, and the rows are left out."
                )
                warnings.warn(message, UserWarning, stacklevel=5)
                self._fit = None
        header = pd.DataFrame(columns=columns if saved.named else range(len(columns)))
        validate_data(self, header, skip_check_array=True)
        self._saved, self.notes_ = estimates, saved.notes
        self._bands = {band.epsilon: band for band in saved.bands}
        self._set_coefficients(estimates.values.T, columns, list(estimates.outputs), estimates.flat)

    def _set_coefficients(
        self, coefficients: Array, columns: list[str], outputs: list[str], flat: bool
    ) -> None:
        """`coefficients` are (n, m), with any intercept last."""
        self._coefficients, self._flat = coefficients, flat
        self.column_names_, self.output_names_ = columns, outputs
        self.coef_ = self._shaped(coefficients[: len(columns)].T.copy())
        offsets = coefficients[len(columns) :].sum(axis=0)
        self.intercept_ = float(offsets[0]) if flat else offsets


def _header(X: Any) -> Any:
    """Show a frame's column names as pandas does: scikit-learn may not see another library's."""
    if row_labels(X) is None:
        table = nw.from_native(X, pass_through=True)
        if isinstance(table, nw.DataFrame | nw.LazyFrame):
            return pd.DataFrame(columns=table.collect_schema().names())
    return X
