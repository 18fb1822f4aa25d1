"""`certest regress`: a robust fit of a table, with its certificate."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from certest.cli.terminal import Outputs, working, wrapped
from certest.common.checks import Array, count, nonnegative
from certest.common.names import listed
from certest.common.wording import rounded_outward, with_joint_bound
from certest.files.regressions import Regression, read_regression
from certest.regression.estimators.base import LinearRegressor
from certest.regression.estimators.regressor import MMRegressor, RobustRegressor
from certest.regression.estimators.summary import RegressionSummary
from certest.regression.models.loss import lengths
from certest.regression.models.matrices import EPS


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
class Certified:
    """What follows from --noise. Tables are shaped like the summary's coefficients."""

    outliers: int
    lower: pd.DataFrame
    upper: pd.DataFrame
    bounds: "pd.Series[float]"  # of each coefficient's error, in the norm across responses


@dataclass(frozen=True, eq=False)
class Report:
    """A fit of the responses `y`, as tables, words and a JSON record."""

    fit: LinearRegressor
    summary: RegressionSummary
    y: pd.DataFrame
    fitting: Fitting

    @cached_property
    def certified(self) -> Certified | None:
        certificate, table = self.summary.certificate, self.summary.coefficients
        noise, outliers = self.fitting.noise, self.fitting.outliers
        if certificate is None or noise is None or outliers is None:
            return None
        intervals = certificate.coefficient_intervals(noise, outliers)
        shift, intervals = int(certificate.design.intercept), intervals.reshape(-1, len(table), 2)
        lower, upper = np.roll(intervals, shift, axis=1).T
        bounds = np.roll(certificate.quiet().coefficient_bounds(noise, outliers), shift)
        farthest = np.maximum(upper - table.to_numpy(), table.to_numpy() - lower)
        with np.errstate(invalid="ignore"):
            reach = lengths(farthest, certificate.loss.norm) * (1 + 8 * table.shape[1] * EPS)
        bounds = np.where(np.isnan(lower).any(axis=1), np.nan, np.fmin(bounds, reach))
        return Certified(
            outliers,
            pd.DataFrame(lower, table.index, table.columns),
            pd.DataFrame(upper, table.index, table.columns),
            pd.Series(bounds, table.index, name="error_bound"),
        )

    @cached_property
    def residuals(self) -> pd.DataFrame:
        return pd.DataFrame(self.fit.residuals_.reshape(self.y.shape), self.y.index, self.y.columns)

    @cached_property
    def flagged(self) -> np.ndarray:
        """For each row, whether it is treated as an outlier."""
        return np.isin(np.arange(len(self.y)), self.fit.outliers())

    def coefficient_table(self) -> pd.DataFrame:
        summary, certified = self.summary, self.certified
        parts = {
            "std_error": summary.standard_errors,
            "2.5%": summary.lower,
            "97.5%": summary.upper,
            "p_value": summary.p_values,
        }
        if summary.exact_lower is not None and summary.exact_upper is not None:
            parts |= {"exact_lower": summary.exact_lower, "exact_upper": summary.exact_upper}
        if certified:
            parts |= {"certified_lower": certified.lower, "certified_upper": certified.upper}
        named = [part.add_suffix(f"_{name}") for name, part in parts.items()]
        bounds = [certified.bounds] if certified else []
        table = pd.concat([summary.coefficients, *bounds, *named], axis=1)
        return table.rename_axis("term").reset_index(allow_duplicates=True)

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
        """Paragraphs to follow the library's summary."""
        parts = []
        if self.certified and np.isfinite(self.certified.bounds).any():
            parts.append(self._certified_text(self.certified))
        if self.summary.exact_assumption.startswith("For exact"):
            parts.append("To state a number of outliers, pass --outliers N.")
        if re.search(r"balancing (would certify \d|may certify)", self.summary.explanation):
            parts.append("To balance, pass --balance isotropic.")
        return parts

    def record(self) -> dict[str, Any]:
        """With several responses, each coefficient is an object with a value for each."""
        summary, certificate, certified = self.summary, self.summary.certificate, self.certified
        plain, groups = summary.plain_coefficients, summary.outlier_groups
        rows, outputs = np.nonzero(summary.outlier_cells.to_numpy())
        cells = zip(summary.outliers.index[rows].tolist(), self.y.columns[outputs], strict=True)
        exact = [each for each in (summary.exact_lower, summary.exact_upper) if each is not None]
        tests, counts = summary.joint_tests, summary.coefficient_counts
        return {
            "method": self.fitting.method,
            "quantile": self.fitting.quantile,
            "coefficients": _by_term(summary.coefficients),
            "standard_errors": _by_term(summary.standard_errors),
            "conf_int": _by_term(summary.lower, summary.upper),
            "p_values": _by_term(summary.p_values),
            "exact_conf_int": _by_term(*exact) if exact else None,
            "joint_tests": None if tests is None else _by_term(_p_values(tests, self.y.columns)),
            "remarks": summary.remarks,
            "balance_reason": getattr(self.fit, "balance_reason_", ""),
            "plain_coefficients": None if plain is None else _by_term(plain),
            "objective": summary.objective,
            "max_outliers": certificate and certificate.max_outliers,
            "coefficient_counts": None if counts is None else counts.to_dict(),
            "breaks_at": certificate and certificate.breaks_at,
            "xi": certificate and certificate.xi,
            "uncertified": certificate and certificate.uncertified,
            "explanation": summary.explanation,
            "allowed_outliers": certified and certified.outliers,
            "intervals": certified and _by_term(certified.lower, certified.upper),
            "error_bounds": certified and certified.bounds.to_dict(),
            "gap": summary.gap,
            "unique": summary.unique,
            "responses": summary.coefficients.columns,
            "rows": len(self.y) - len(self.fit.dropped_rows_),
            "dropped": len(self.fit.dropped_rows_),
            "outliers": summary.outliers.index,
            "outlier_cells": list(cells),
            "outlier_groups": None if groups is None else groups.index,
        }

    def _certified_text(self, certified: Certified) -> str:
        table, certificate = self.summary.coefficients, self.summary.certificate
        assert certificate is not None
        values, lower, upper = (
            each.to_numpy() for each in (table, certified.lower, certified.upper)
        )

        def norm(errors: Any) -> float:
            return float(lengths(np.array([errors]), certificate.loss.norm)[0])

        lines = []
        for at, bound in enumerate(certified.bounds):
            shown, covering = with_joint_bound(values[at], bound, norm)
            for text, low, high in zip(shown, lower[at], upper[at], strict=True):
                lines.append([text, covering, *rounded_outward(low, high)])
        index = table.index if table.shape[1] == 1 else pd.MultiIndex.from_product(table.axes)
        cells = pd.DataFrame(lines, index, ["estimate", "off by at most", "at least", "at most"])
        claim = (
            f"Certified intervals. If at most {certified.outliers} {certificate.unit} are "
            f"outliers, and the others err by at most {self.fitting.noise!r}, the true "
            "coefficients lie here:"
        )
        text = f"{wrapped([claim])}\n{cells.to_string()}"
        if _outside(values, lower, upper):
            text += (
                "\nAn estimate can lie outside its interval, since the fit does not use --noise."
            )
        return text


def _p_values(tests: pd.DataFrame, responses: pd.Index) -> pd.DataFrame:
    """Arrange the joint tests' p-values by term and response."""
    values = tests["p_value"].to_numpy().reshape(-1, len(responses))
    return pd.DataFrame(values, tests.index.unique(0), responses)


def _outside(values: Array, lower: Array, upper: Array) -> bool:
    return bool(((values < lower) | (values > upper)).any())


def _by_term(*tables: pd.DataFrame) -> dict[str, Any]:
    """Map each term to its entry of one table, or to its entries of two."""
    first = tables[0]
    entries = first.to_numpy() if len(tables) == 1 else np.stack(tables, axis=-1)
    return {
        term: row[0] if len(row) == 1 else dict(zip(first.columns, row, strict=True))
        for term, row in zip(first.index, entries.tolist(), strict=True)
    }


def run(path: Path, fitting: Fitting, results: Outputs, **reading: Any) -> None:
    """Read, fit and report. `reading` holds the options of `read_regression`."""
    results.check([path])
    with working("Reading the table") as tell:
        data = read_regression(path, intercept=fitting.intercept, **reading)
        tell(f"Fitting {len(data.y):,} rows")
        fit = fitting.regressor(data.intercept).fit(data.X, data.y, data.weights, data.groups)
        tell("Certifying")
        report = Report(fit, fit.summary(outliers=fitting.outliers), data.y, fitting)
        remarks = report.remarks()
    results.write_table(results.csv, report.coefficient_table)
    results.write_table(results.rows, report.row_table)
    results.write_plot(fit.plot)
    results.show(
        lambda: "\n\n".join([str(report.summary), *remarks, *_notes(data)]),
        lambda: report.record() | {"dropped": len(data.dropped_lines), "notes": data.notes},
    )


def _notes(data: Regression) -> list[str]:
    notes = list(data.notes)
    if lines := data.dropped_lines:
        notes.append(f"Dropped for a missing value: {len(lines):,} (line {listed(lines)}).")
    if data.y.index.name == "line":
        notes.append("Rows are numbered by their line in the file, as in a spreadsheet.")
    return [wrapped(notes)] if notes else []
