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
    asymptotic_intervals,
    category_tests,
    exact_report,
    remarks,
)
from certest.regression.models.loss import lengths
from certest.regression.outliers.outlier_certificate import OutlierCertificate

ROWS_SHOWN = 10
OUTPUTS_SHOWN = 8
LEVERAGES_KEPT = 5


@dataclass(frozen=True, eq=False)
class RegressionFindings:
    """What a regressor's `summary` found. Rows carry the labels of the data's index.

    Attributes
    ----------
    description : str
        The method, and what the check for faulty rows found.
    remarks : list of str
        What the residuals show, such as a bend, skew or a floor, and what to try.
    coefficients : pandas.DataFrame
        A row for each column of X and then the intercept, and a column for each output.
    standard_errors, p_values : pandas.DataFrame
        Asymptotic; shaped like `coefficients`.
    conf_int : Intervals
        The asymptotic 95% intervals.
    exact_conf_int : Intervals or None
        The exact 95% intervals, if the table is large enough.
    exact_assumption : str
        What the exact intervals rest on, or what they lack.
    joint_tests : pandas.DataFrame or None
        Wald's test for each category, by category and output.
    plain_coefficients : pandas.DataFrame or None
        The plain fit, if balance="auto" replaced it.
    objective, gap : float or None
        None for an MM-estimate.
    unique : bool or None
        Whether no other coefficients reach the objective; None for an MM-estimate.
    deviations : pandas.Series
        Each output's robust standard deviation.
    outliers : pandas.DataFrame
        The residuals of the rows treated as outliers, largest first.
    outlier_cells : pandas.DataFrame
        Shaped like `outliers`; whether each residual is itself too large.
    outlier_groups : pandas.DataFrame or None
        With groups, how many of each one's rows are outliers, if any are.
    leverages : pandas.Series
        For the rows of highest leverage, the largest share of the loss that each can carry.
    certificate : OutlierCertificate or None
        None if the columns are linearly dependent.
    coefficient_counts : pandas.Series or None
        How many outliers each coefficient is proved to survive.
    explanation : str
        The certificate in words, or why there is none.
    """

    description: str
    remarks: list[str]
    coefficients: pd.DataFrame
    standard_errors: pd.DataFrame
    p_values: pd.DataFrame
    conf_int: Intervals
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
        values, errors, p_values = (
            table.iloc[:, output]
            for table in (self.coefficients, self.standard_errors, self.p_values)
        )
        lower, upper = np.asarray(self.conf_int).reshape(-1, len(values), 2)[output].T
        table = with_errors(values, errors, lower, upper, p_values)
        if self.plain_coefficients is not None:
            shown = map(with_ends, self.plain_coefficients.iloc[:, output], lower, upper)
            table["plain fit"] = [plain for plain, _, _ in shown]
        title = (
            f"Coefficients of {values.name}, whose residuals have a robust standard deviation of "
            f"{self.deviations.iloc[output]:.3g}.\nStandard errors, intervals and p-values are "
            "asymptotic, not certified."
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
        shown = f"the {ROWS_SHOWN} largest residuals" if found > ROWS_SHOWN else "residuals"
        table = self.outliers.head(ROWS_SHOWN).map("{:.4g}".format)
        if table.shape[1] > 1:
            cells = self.outlier_cells.head(ROWS_SHOWN).to_numpy()
            named = [abridged(table.columns[marks], 3) for marks in cells]
            table.insert(0, "outlier in", named, allow_duplicates=True)
        return Section(f"Rows treated as outliers: {found} ({shown})", table)


def summarise(fitted: Fitted, cutoff: float, outliers: int | None) -> Summary:
    """Summarise `fitted`; the other arguments are those of a regressor's `summary`."""
    data, design = fitted.data, fitted.data.design

    def by_term(values: Array) -> pd.DataFrame:
        return pd.DataFrame(values, design.labels, data.outputs)

    cells = fitted.outlier_cells(cutoff)
    flagged = np.flatnonzero(cells.any(axis=1))
    sizes = lengths(fitted.residuals[flagged], fitted.loss.norm)
    flagged = flagged[np.argsort(-sizes, kind="stable")]
    certificate, explanation = _certificate(fitted, flagged)
    leverages = np.empty(0) if certificate is None else certificate.leverages
    highest = np.argsort(-leverages, kind="stable")[:LEVERAGES_KEPT]
    exact, assumption = exact_report(fitted, outliers)
    counts = None
    if certificate is not None:
        counts = pd.Series(certificate.coefficient_counts, design.labels, name="outliers survived")
    least = fitted if isinstance(fitted, NormFit) else None
    findings = RegressionFindings(
        description=_describe(fitted),
        remarks=remarks(fitted, OUTPUTS_SHOWN),
        coefficients=by_term(fitted.coefficients),
        standard_errors=by_term(fitted.asymptotic.standard_errors.T),
        p_values=by_term(fitted.asymptotic.p_values.T),
        conf_int=asymptotic_intervals(fitted, EPSILON),
        exact_conf_int=exact,
        exact_assumption=assumption,
        joint_tests=category_tests(fitted),
        plain_coefficients=None if least is None or least.plain is None else by_term(least.plain),
        objective=None if least is None else least.objective,
        gap=None if least is None else least.gap,
        unique=None if least is None else least.unique,
        deviations=pd.Series(fitted.deviations, data.outputs),
        outliers=pd.DataFrame(fitted.residuals[flagged], data.index[flagged], data.outputs),
        outlier_cells=pd.DataFrame(cells[flagged], data.index[flagged], data.outputs),
        outlier_groups=_outlier_groups(fitted, flagged),
        leverages=pd.Series(leverages[highest], data.index[highest], name="leverage"),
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


def _describe(fitted: Fitted) -> str:
    name, *options = fitted.method
    parts = [f"{name} on {len(fitted.weights[fitted.data.used])} rows", *options]
    if len(fitted.data.dropped):
        parts.append(f"{len(fitted.data.dropped)} dropped for an empty cell")
    sentences = [", ".join(parts) + ".", fitted.verdict if isinstance(fitted, NormFit) else ""]
    if (groups := fitted.data.design.groups) is not None:
        sentences.append(
            f"Standard errors allow for dependence within {len(groups.labels)} groups."
        )
    return " ".join(filter(None, sentences))
