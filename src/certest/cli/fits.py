"""What `regress` and `identify` share: the options of a fit, and its report."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from certest.cli.terminal import wrapped
from certest.common.checks import count, nonnegative
from certest.common.wording import rounded_up
from certest.regression.estimators.regressor import RobustRegressor
from certest.regression.estimators.summary import RegressionSummary


@dataclass(frozen=True)
class Fitting:
    """The options of `RobustRegressor`, and the `noise` and `outliers` of its error bounds."""

    norm: float
    dead_zone: float
    intercept: bool
    balance: str | None
    noise: float | None
    outliers: int | None

    def __post_init__(self) -> None:
        if self.noise is None and self.outliers is not None:
            raise ValueError("--outliers sets an error bound, which also needs --noise.")
        nonnegative("--noise", self.noise or 0)
        count("--outliers", self.outliers or 0, least=0)


@dataclass(frozen=True, eq=False)
class Report:
    """A fit of the responses `y`, as tables, words and a JSON record."""

    fit: RobustRegressor
    summary: RegressionSummary
    y: pd.DataFrame
    fitting: Fitting

    @property
    def allowed_outliers(self) -> int:
        """The count for which the error bounds hold."""
        certified = self.summary.certificate.max_outliers if self.summary.certificate else 0
        return certified if self.fitting.outliers is None else self.fitting.outliers

    @cached_property
    def bounds(self) -> "pd.Series[float] | None":
        """Of each coefficient's error, if a noise level was given."""
        certificate, noise = self.summary.certificate, self.fitting.noise
        if certificate is None or noise is None:
            return None
        bounds = certificate.coefficient_bounds(noise, self.allowed_outliers)
        first = np.roll(bounds, int(self.fit.fit_intercept))
        return pd.Series(first, self.summary.coefficients.index, name="error_bound")

    @cached_property
    def residuals(self) -> pd.DataFrame:
        return pd.DataFrame(self.fit.residuals_.reshape(self.y.shape), self.y.index, self.y.columns)

    @cached_property
    def flagged(self) -> np.ndarray:
        """For each row, whether it is treated as an outlier."""
        return np.isin(np.arange(len(self.y)), self.fit.outliers())

    @property
    def leverages(self) -> np.ndarray:
        certificate = self.summary.certificate
        return certificate.leverages if certificate else np.full(len(self.y), np.nan)

    def coefficient_table(self) -> pd.DataFrame:
        table = pd.concat([self.summary.coefficients, self.bounds], axis=1)
        return table.rename_axis("term").reset_index(allow_duplicates=True)

    def row_table(self, **more: pd.DataFrame) -> pd.DataFrame:
        """A row for each of the fit's. `more` holds further columns for each response."""
        parts = {"fitted": self.y - self.residuals.to_numpy(), "residual": self.residuals} | more
        marks = {"outlier": self.flagged, "leverage": self.leverages, "weight": self.fit.weights_}
        named = [part.add_suffix(f"_{name}") for name, part in parts.items()]
        table = pd.concat([self.y, *named, pd.DataFrame(marks, self.y.index)], axis=1)
        return table.reset_index(allow_duplicates=True)

    def remarks(self) -> list[str]:
        """Paragraphs to follow the library's summary."""
        parts = []
        if self.bounds is not None and np.isfinite(self.bounds).all():
            claim = (
                f"If at most {self.allowed_outliers} rows are outliers, and the others err by at "
                f"most {self.fitting.noise:g}, each coefficient is off by at most:"
            )
            bounds = self.bounds.map(rounded_up).to_string()
            parts.append(f"{wrapped([claim])}\n{bounds}")
        if re.search(r"balancing (would certify \d|may certify)", self.summary.explanation):
            parts.append("To balance, pass --balance isotropic.")
        return parts

    def record(self) -> dict[str, Any]:
        """With several responses, each coefficient is an object with a value for each."""
        summary, certificate = self.summary, self.summary.certificate
        table = summary.coefficients
        several = table.shape[1] > 1
        return {
            "coefficients": table.to_dict("index") if several else table.iloc[:, 0].to_dict(),
            "objective": summary.objective,
            "max_outliers": certificate and certificate.max_outliers,
            "breaks_at": certificate and certificate.breaks_at,
            "xi": certificate and certificate.xi,
            "explanation": summary.explanation,
            "error_bounds": None if self.bounds is None else self.bounds.to_dict(),
            "gap": summary.gap,
            "unique": summary.unique,
            "responses": table.columns,
            "rows": len(self.y) - len(self.fit.dropped_rows_),
            "dropped": len(self.fit.dropped_rows_),
            "outliers": summary.outliers.index,
        }
