"""`certest regress`: a robust fit of a table, with its certificate."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from certest.cli.coefficients import CertifiedBounds, CoefficientReport, by_term
from certest.cli.terminal import Outputs, working
from certest.common.checks import count, nonnegative
from certest.common.names import listed
from certest.common.summary import Summary, wrapped
from certest.files.regressions import Regression, read_regression
from certest.files.saved_formulas import require_safe
from certest.regression.estimators.base import LinearRegressor
from certest.regression.estimators.regressor import MMRegressor, RobustRegressor
from certest.regression.models.loss import lengths


@dataclass(frozen=True)
class Fitting:
    """The regressor and its options, and the `noise` and `outliers` of its certified intervals."""

    norm: float
    dead_zone: float
    intercept: bool
    balance: str | None
    noise: float | None
    outliers: int | None
    method: str = "lad"
    quantile: float | None = None

    def __post_init__(self) -> None:
        if self.noise is not None and self.outliers is None:
            raise ValueError(
                "--noise also needs --outliers: the most rows, or groups, that may err by more "
                "than that. The data cannot prove this number, since a moderate error can hide "
                "among the sound rows. A generous one only widens the intervals."
            )
        nonnegative("--noise", self.noise or 0)
        count("--outliers", self.outliers or 0, least=0)
        options = self.norm, self.dead_zone, self.balance, self.quantile
        if self.method == "mm" and options != (2, 0, "auto", None):
            raise ValueError(
                "--norm, --dead-zone, --balance and --quantile do not apply to --method mm."
            )
        if self.noise is None and self.outliers is not None and self.quantile not in (None, 0.5):
            raise ValueError("With --quantile, --outliers also needs --noise.")

    def regressor(self, intercept: bool) -> RobustRegressor | MMRegressor:
        if self.method == "mm":
            return MMRegressor(intercept)
        return RobustRegressor(
            self.norm, self.dead_zone, intercept, self.balance, quantile=self.quantile
        )


@dataclass(frozen=True, eq=False)
class Report:
    """A fit of the responses `y`, as tables, words and a JSON record."""

    fit: LinearRegressor
    summary: Summary
    y: pd.DataFrame
    fitting: Fitting

    @cached_property
    def certified(self) -> CertifiedBounds | None:
        certificate = self.summary.certificate
        noise, outliers = self.fitting.noise, self.fitting.outliers
        if certificate is None or noise is None or outliers is None:
            return None
        intervals = certificate.coefficient_intervals(noise, outliers)
        margins = np.atleast_2d(intervals.margin).T
        with np.errstate(invalid="ignore"):
            reach = lengths(margins, certificate.loss.norm)
        bounds = np.fmin(certificate.quiet().coefficient_bounds(noise, outliers), reach)
        contradicted = np.isnan(margins).any(axis=1)
        return CertifiedBounds(intervals, outliers, np.where(contradicted, np.nan, bounds))

    @property
    def coefficients(self) -> CoefficientReport:
        return CoefficientReport(self.summary, self.summary.exact_conf_int, self.certified)

    @cached_property
    def residuals(self) -> pd.DataFrame:
        return pd.DataFrame(self.fit.residuals_.reshape(self.y.shape), self.y.index, self.y.columns)

    @cached_property
    def flagged(self) -> np.ndarray:
        """For each row, whether it is treated as an outlier."""
        return np.isin(np.arange(len(self.y)), self.fit.outliers())

    def row_table(self) -> pd.DataFrame:
        """A row for each of the fit's."""
        parts = {"fitted": self.y - self.residuals.to_numpy(), "residual": self.residuals}
        certificate = self.summary.certificate
        leverages = certificate.leverages if certificate else np.nan
        marks = {"outlier": self.flagged, "leverage": leverages, "weight": self.fit.weights_}
        named = [part.add_suffix(f"_{name}") for name, part in parts.items()]
        table = pd.concat([self.y, *named, pd.DataFrame(marks, self.y.index)], axis=1)
        return table.reset_index(allow_duplicates=True)

    def remarks(self) -> list[str]:
        """The certified intervals, if there are any, to follow the library's summary."""
        if self.certified is None or not np.isfinite(self.certified.error_bounds).any():
            return []
        found = self.certified.intervals
        text = str(Summary([found.section()]))
        if ((found.estimate < found.lower) | (found.estimate > found.upper)).any():
            text += (
                "\nAn estimate can lie outside its interval, since the fit does not use --noise."
            )
        return [text]

    def record(self) -> dict[str, Any]:
        summary, certificate = self.summary, self.summary.certificate
        plain, groups = summary.plain_coefficients, summary.outlier_groups
        rows, outputs = np.nonzero(summary.outlier_cells.to_numpy())
        cells = zip(summary.outliers.index[rows].tolist(), self.y.columns[outputs], strict=True)
        tests, counts = summary.joint_tests, summary.coefficient_counts
        return self.coefficients.record() | {
            "method": self.fitting.method,
            "quantile": self.fitting.quantile,
            "joint_tests": None if tests is None else by_term(_p_values(tests, self.y.columns)),
            "remarks": summary.remarks,
            "balance_reason": getattr(self.fit, "balance_reason_", ""),
            "plain_coefficients": None if plain is None else by_term(plain),
            "objective": summary.objective,
            "max_outliers": certificate and certificate.max_outliers,
            "coefficient_counts": None if counts is None else counts.to_dict(),
            "breaks_at": certificate and certificate.breaks_at,
            "xi": certificate and certificate.xi,
            "uncertified": certificate and certificate.uncertified,
            "gap": summary.gap,
            "unique": summary.unique,
            "rows": len(self.y) - len(self.fit.dropped_rows_),
            "dropped": len(self.fit.dropped_rows_),
            "outliers": summary.outliers.index,
            "outlier_cells": list(cells),
            "outlier_groups": None if groups is None else groups.index,
        }


def _p_values(tests: pd.DataFrame, responses: pd.Index) -> pd.DataFrame:
    """Arrange the joint tests' p-values by term and response."""
    values = tests["p_value"].to_numpy().reshape(-1, len(responses))
    return pd.DataFrame(values, tests.index.unique(0), responses)


def run(path: Path, fitting: Fitting, results: Outputs, **reading: Any) -> None:
    """Read, fit and report. `reading` holds the options of `read_regression`."""
    results.check([path])
    with working("Reading the table") as tell:
        data = read_regression(path, intercept=fitting.intercept, **reading)
        if results.estimator and data.encoding["formula"]:
            require_safe(data.encoding["formula"], list(data.encoding["levels"]))
        tell(f"Fitting {len(data.y):,} rows")
        fit = fitting.regressor(data.intercept).fit(data.X, data.y, data.weights, data.groups)
        tell("Certifying")
        report = Report(fit, fit.summary(outliers=fitting.outliers), data.y, fitting)
        remarks = report.remarks()
    fit.notes_["encoding"] = data.encoding
    saved = results.write_model(fit)
    results.write_table(results.csv, report.coefficients.table)
    results.write_table(results.rows, report.row_table)
    results.write_plot(fit.plot)
    results.show(
        lambda: "\n\n".join([str(report.summary), *remarks, *_notes(data), *saved]),
        lambda: report.record() | {"dropped": len(data.dropped_lines), "notes": data.notes},
    )


def _notes(data: Regression) -> list[str]:
    notes = list(data.notes)
    if lines := data.dropped_lines:
        notes.append(f"Dropped for a missing value: {len(lines):,} (line {listed(lines)}).")
    if data.y.index.name == "line":
        notes.append("Rows are numbered by their line in the file, as in a spreadsheet.")
    return [wrapped(notes)] if notes else []
