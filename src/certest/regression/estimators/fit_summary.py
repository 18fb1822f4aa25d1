"""What the summary of a regression holds, and how it is laid out."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from certest.common.checks import Array
from certest.common.intervals import Intervals
from certest.common.summary import Section, Summary, p_value, with_errors
from certest.common.wording import abridged, with_ends
from certest.regression.estimators.fitted import Fitted
from certest.regression.estimators.least_norms import NormFit
from certest.regression.estimators.reports import (
    EPSILON,
    Estimates,
    category_tests,
    exact_report,
    remarks,
)
from certest.regression.models.loss import lengths
from certest.regression.outliers.outlier_certificate import OutlierCertificate

ROWS_SHOWN = 10
OUTPUTS_SHOWN = 8
LEVERAGES_KEPT = 5
ASYMPTOTIC = "Standard errors, intervals and p-values are asymptotic, not certified."


@dataclass(frozen=True, eq=False)
class CoefficientTables:
    """The part of a summary that needs no rows. A regressor's `summary` describes the fields."""

    description: str
    coefficients: pd.DataFrame
    standard_errors: pd.DataFrame
    p_values: pd.DataFrame
    conf_int: Intervals

    def printed(self, output: int) -> pd.DataFrame:
        values, errors, p_values = (
            table.iloc[:, output]
            for table in (self.coefficients, self.standard_errors, self.p_values)
        )
        lower, upper = self.ends(output)
        return with_errors(values, errors, lower, upper, p_values)

    def ends(self, output: int) -> Array:
        """Return (2, n): the lower and the upper ends for one output."""
        ends: Array = np.asarray(self.conf_int).reshape(-1, len(self.coefficients), 2)[output].T
        return ends


@dataclass(frozen=True, eq=False)
class RegressionFindings(CoefficientTables):
    """All that the summary of a fit holds. Rows carry the labels of the data's index."""

    remarks: list[str]
    exact_conf_int: Intervals | None
    exact_assumption: str
    joint_tests: pd.DataFrame | None
    plain_coefficients: pd.DataFrame | None
    objective: float | None
    gap: float | None
    unique: bool | None
    deviations: "pd.Series[float]"
    outliers: pd.DataFrame
    outlier_cells: pd.DataFrame
    outlier_groups: pd.DataFrame | None
    leverages: "pd.Series[float]"
    certificate: OutlierCertificate | None
    coefficient_counts: "pd.Series[int] | None"
    explanation: str

    def sections(self) -> list[tuple[str, pd.DataFrame | None]]:
        heading = self.description
        if self.objective is not None:
            uniqueness = "unique" if self.unique else "not unique: others reach the same objective"
            heading += (
                f"\nObjective {self.objective:.10g}, duality gap {self.gap:.1e}."
                f"\nThe minimiser is {uniqueness}."
            )
        outputs = self.coefficients.shape[1]
        sections: list[tuple[str, pd.DataFrame | None]] = [(heading, None)]
        sections += [self._coefficients(at) for at in range(min(outputs, OUTPUTS_SHOWN))]
        if outputs > OUTPUTS_SHOWN:
            sections.append((f"Outputs not shown: {outputs - OUTPUTS_SHOWN}.", None))
        if self.exact_conf_int is not None:
            sections.append(self.exact_conf_int.section(OUTPUTS_SHOWN * len(self.coefficients)))
        elif self.exact_assumption:
            sections.append((self.exact_assumption, None))
        if self.joint_tests is not None:
            sections.append(self._joint_tests(self.joint_tests))
        if self.remarks:
            sections.append(("\n".join(self.remarks), None))
        sections.append(self._outliers())
        if self.outlier_groups is not None and len(self.outlier_groups):
            title = f"Groups with outliers: {len(self.outlier_groups)}"
            sections.append((title, self.outlier_groups.head(ROWS_SHOWN)))
        if len(self.leverages):
            sections.append(
                ("Rows of highest leverage", self.leverages.map("{:.3g}".format).to_frame())
            )
        counts = self.coefficient_counts
        table = None if counts is None or counts.nunique() == 1 else counts.to_frame()
        return [*sections, (f"Certificate\n{self.explanation}", table)]

    def _coefficients(self, output: int) -> Section:
        table = self.printed(output)
        if self.plain_coefficients is not None:
            shown = map(with_ends, self.plain_coefficients.iloc[:, output], *self.ends(output))
            table["plain fit"] = [plain for plain, _, _ in shown]
        title = (
            f"Coefficients of {self.coefficients.columns[output]}, whose residuals have a robust "
            f"standard deviation of {self.deviations.iloc[output]:.3g}.\n{ASYMPTOTIC}"
        )
        return Section(title, table)

    def _joint_tests(self, tests: pd.DataFrame) -> Section:
        table = tests[["F"]].map("{:.3g}".format).join(tests[["df1", "df2"]].map("{:.0f}".format))
        table["p-value"] = tests["p_value"].map(p_value)
        one = self.coefficients.shape[1] == 1
        return Section(
            "Joint tests that a term has no effect", table.droplevel(1) if one else table
        )

    def _outliers(self) -> Section:
        found = len(self.outliers)
        if not found:
            return Section("No row is treated as an outlier.")
        shown = f"The {ROWS_SHOWN} largest" if found > ROWS_SHOWN else "Their"
        table = self.outliers.head(ROWS_SHOWN).map("{:.4g}".format)
        if table.shape[1] > 1:
            cells = self.outlier_cells.head(ROWS_SHOWN).to_numpy()
            named = [abridged(table.columns[marks], 3) for marks in cells]
            table.insert(0, "outlier in", named, allow_duplicates=True)
        return Section(f"Rows treated as outliers: {found}. {shown} residuals are:", table)


def summarise_saved(estimates: Estimates) -> Summary:
    """Summarise a fit that was saved without its rows."""
    found = CoefficientTables(estimates.method, *_tables(estimates))
    sections = [Section(found.description)]
    for at, name in enumerate(estimates.outputs[:OUTPUTS_SHOWN]):
        sections.append(Section(f"Coefficients of {name}.\n{ASYMPTOTIC}", found.printed(at)))
    lacking = "This fit was saved without its rows, so it lists no outliers and has no certificate."
    return Summary([*sections, Section(lacking)], found)


def _tables(estimates: Estimates) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame, Intervals]:
    return (
        estimates.table(estimates.values),
        estimates.table(estimates.standard_errors),
        estimates.table(estimates.p_values),
        estimates.intervals(EPSILON),
    )


def summarise(fitted: Fitted, estimates: Estimates, cutoff: float, outliers: int | None) -> Summary:
    """Summarise `fitted`; the other arguments are those of a regressor's `summary`."""
    data, design = fitted.data, fitted.data.design
    cells = fitted.outlier_cells(cutoff)
    flagged = np.flatnonzero(cells.any(axis=1))
    sizes = lengths(fitted.residuals[flagged], fitted.loss.norm)
    flagged = flagged[np.argsort(-sizes, kind="stable")]
    certificate, explanation = _certificate(fitted, flagged)
    leverages = pd.Series(dtype=float)
    if certificate is not None:
        leverages = pd.Series(certificate.leverages, data.index).nlargest(LEVERAGES_KEPT)
    exact, assumption = exact_report(fitted, outliers)
    counts = None
    if certificate is not None:
        counts = pd.Series(certificate.coefficient_counts, design.labels, name="outliers survived")
    least = fitted if isinstance(fitted, NormFit) else None
    findings = RegressionFindings(
        _describe(fitted, estimates.method),
        *_tables(estimates),
        remarks=remarks(fitted, OUTPUTS_SHOWN),
        exact_conf_int=exact,
        exact_assumption=assumption,
        joint_tests=category_tests(fitted),
        plain_coefficients=None
        if least is None or least.plain is None
        else estimates.table(least.plain.T),
        objective=None if least is None else least.objective,
        gap=None if least is None else least.gap,
        unique=None if least is None else least.unique,
        deviations=pd.Series(fitted.deviations, data.outputs),
        outliers=pd.DataFrame(fitted.residuals[flagged], data.index[flagged], data.outputs),
        outlier_cells=pd.DataFrame(cells[flagged], data.index[flagged], data.outputs),
        outlier_groups=_outlier_groups(fitted, flagged),
        leverages=leverages.rename("leverage"),
        certificate=certificate,
        coefficient_counts=counts,
        explanation=explanation,
    )
    return Summary(findings.sections(), findings)


def _certificate(fitted: Fitted, flagged: np.ndarray) -> tuple[OutlierCertificate | None, str]:
    try:
        certificate = fitted.certificate()
    except ValueError as refusal:
        return None, str(refusal)
    explanation = certificate.explain()
    if fitted.data.design.tally(flagged[fitted.kept[flagged]]) > certificate.max_outliers:
        explanation += (
            f" More {certificate.unit} look like outliers than are certified, so the error bounds "
            "hold only with a noise level that covers the rest."
        )
    return certificate, explanation


def _outlier_groups(fitted: Fitted, flagged: np.ndarray) -> pd.DataFrame | None:
    groups = fitted.data.design.groups
    if groups is None:
        return None
    rows = {"rows": fitted.data.used, "outliers": flagged, "excluded": fitted.excluded}
    counts = {
        name: np.bincount(groups.numbers[picked], minlength=len(groups.labels))
        for name, picked in rows.items()
    }
    table = pd.DataFrame(counts, pd.Index(groups.labels))
    return table[counts["outliers"] > 0].sort_values("outliers", ascending=False, kind="stable")


def _describe(fitted: Fitted, method: str) -> str:
    sentences = [method, fitted.verdict if isinstance(fitted, NormFit) else ""]
    if (groups := fitted.data.design.groups) is not None:
        sentences.append(
            f"Standard errors allow for dependence within {len(groups.labels)} groups."
        )
    return " ".join(filter(None, sentences))
