"""A fit's summary: tables to read in code, a page of text when printed, and HTML in a notebook."""

import textwrap
from dataclasses import dataclass
from html import escape

import numpy as np
import pandas as pd

from certest.common.checks import Array
from certest.common.wording import abridged, rounded_outward, with_bound
from certest.regression.estimators.fitted import Fitted
from certest.regression.estimators.least_norms import NormFit
from certest.regression.models.loss import lengths
from certest.regression.outliers.certificate import OutlierCertificate

ROWS_SHOWN = 10
OUTPUTS_SHOWN = 8
LEVERAGES_KEPT = 5
DIGITS = 8  # of a coefficient; more if its standard error needs them
LEVEL = 0.95
WIDTH = 88

Section = tuple[str, "pd.DataFrame | None"]


@dataclass(frozen=True, eq=False, repr=False)
class RegressionSummary:
    """What a regressor's `summary` found. Rows carry the labels of the data's index.

    Attributes
    ----------
    coefficients : a row for the intercept and for each column, and a column for each output.
    standard_errors, lower, upper : asymptotic, for 95%; shaped like `coefficients`.
    plain_coefficients : the same for the plain fit, if balance="auto" replaced it; otherwise None.
    objective, gap, unique : None for an MM-estimate.
    deviations : each output's robust standard deviation.
    outliers : the residuals of the rows treated as outliers, largest first.
    outlier_cells : shaped like `outliers`; whether each residual is itself too large.
    outlier_groups : with groups, how many of each one's rows are outliers, if any are.
    leverages : for the rows of highest leverage, the largest share of the loss each can carry.
    certificate : None if the columns are linearly dependent.
    explanation : the certificate in words, or why there is none.
    """

    description: str
    coefficients: pd.DataFrame
    standard_errors: pd.DataFrame
    lower: pd.DataFrame
    upper: pd.DataFrame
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
    explanation: str

    def __repr__(self) -> str:
        parts = []
        for text, table in self._sections():
            lines = [textwrap.fill(line, WIDTH) for line in text.split("\n")]
            if table is not None:
                lines.append(table.to_string(max_cols=OUTPUTS_SHOWN + 1))
            parts.append("\n".join(lines))
        return "\n\n".join(parts)

    def _repr_html_(self) -> str:
        parts = []
        for text, table in self._sections():
            parts.append("<p>" + escape(text).replace("\n", "<br>") + "</p>")
            parts.append("" if table is None else table.to_html(max_cols=OUTPUTS_SHOWN + 1))
        # The class keeps MathJax from reading a user's dollar signs as a formula.
        return '<div class="tex2jax_ignore mathjax_ignore">' + "\n".join(parts) + "</div>"

    def _sections(self) -> list[Section]:
        heading = self.description
        if self.objective is not None:
            uniqueness = "unique" if self.unique else "not unique: others reach the same objective"
            heading += (
                f"\nObjective {self.objective:.10g}, duality gap {self.gap:.1e}."
                f"\nThe minimiser is {uniqueness}."
            )
        outputs = self.coefficients.shape[1]
        sections: list[Section] = [(heading, None)]
        sections += [self._coefficients(at) for at in range(min(outputs, OUTPUTS_SHOWN))]
        if outputs > OUTPUTS_SHOWN:
            sections.append((f"Outputs not shown: {outputs - OUTPUTS_SHOWN}.", None))
        sections.append(self._outliers())
        if self.outlier_groups is not None and len(self.outlier_groups):
            title = f"Groups with outliers: {len(self.outlier_groups)}"
            sections.append((title, self.outlier_groups.head(ROWS_SHOWN)))
        if len(self.leverages):
            sections.append(
                ("Rows of highest leverage", self.leverages.map("{:.3g}".format).to_frame())
            )
        return [*sections, (f"Certificate\n{self.explanation}", None)]

    def _coefficients(self, output: int) -> Section:
        values, errors, lower, upper = (
            table.iloc[:, output].tolist()
            for table in (self.coefficients, self.standard_errors, self.lower, self.upper)
        )
        name = self.coefficients.columns[output]
        ends = [rounded_outward(*each) for each in zip(lower, upper, strict=True)]
        cells = {
            "estimate": list(map(_resolved, values, errors)),
            "std. error": [f"{error:.3g}" for error in errors],
            "2.5%": [low for low, _ in ends],
            "97.5%": [high for _, high in ends],
        }
        if self.plain_coefficients is not None:
            cells["plain fit"] = list(
                map(_resolved, self.plain_coefficients.iloc[:, output], errors)
            )
        title = (
            f"Coefficients of {name}, whose residuals have a robust standard deviation of "
            f"{self.deviations.iloc[output]:.3g}.\nStandard errors and intervals are asymptotic, "
            "not certified."
        )
        return title, pd.DataFrame(cells, self.coefficients.index)

    def _outliers(self) -> Section:
        found = len(self.outliers)
        if not found:
            return "No row is treated as an outlier.", None
        shown = f"the {ROWS_SHOWN} largest residuals" if found > ROWS_SHOWN else "residuals"
        table = self.outliers.head(ROWS_SHOWN).map("{:.4g}".format)
        if table.shape[1] > 1:
            cells = self.outlier_cells.head(ROWS_SHOWN).to_numpy()
            named = [abridged(table.columns[marks], 3) for marks in cells]
            table.insert(0, "outlier in", named, allow_duplicates=True)
        return f"Rows treated as outliers: {found} ({shown})", table


def _resolved(value: float, error: float) -> str:
    """`value` to DIGITS digits, or to as many more as `error` needs."""
    usual = f"{value:.{DIGITS}g}"
    rounding = abs(float(usual) - value)
    if rounding <= 1e-14 * abs(value) or rounding <= 1e-3 * error:
        return usual
    return with_bound(value, error / 10 if error > 0 else 1e-12 * abs(value))[0]


def summarise(fitted: Fitted, cutoff: float) -> RegressionSummary:
    """Summarise `fitted`, listing as outliers the rows beyond `cutoff` standard deviations."""
    data, design = fitted.data, fitted.data.design

    def by_term(values: Array) -> pd.DataFrame:
        terms = ["intercept"] * design.intercept + design.columns
        return pd.DataFrame(np.roll(values, int(design.intercept), axis=0), terms, data.outputs)

    cells = fitted.outlier_cells(cutoff)
    flagged = np.flatnonzero(cells.any(axis=1))
    sizes = lengths(fitted.residuals[flagged], fitted.loss.norm)
    flagged = flagged[np.argsort(-sizes, kind="stable")]
    certificate, explanation = _certificate(fitted, flagged)
    leverages = np.empty(0) if certificate is None else certificate.leverages
    highest = np.argsort(-leverages, kind="stable")[:LEVERAGES_KEPT]
    lower, upper = fitted.confidence_intervals(LEVEL).T
    least = fitted if isinstance(fitted, NormFit) else None
    return RegressionSummary(
        description=_describe(fitted),
        coefficients=by_term(fitted.coefficients),
        standard_errors=by_term(fitted.standard_errors.T),
        lower=by_term(lower),
        upper=by_term(upper),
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
        explanation=explanation,
    )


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
    rows = {"rows": fitted.data.used, "outliers": flagged, "turned down": fitted.turned_down}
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
    pairs = zip(fitted.data.outputs, fitted.local_deviations, strict=True)
    if uneven := [output for output, local in pairs if local is not None]:
        sentences.append(
            f"The noise in {abridged(uneven)} is larger in some rows, which are judged by their "
            "own spread."
        )
    if fitted.constant_outputs:
        sentences.append(
            f"Most values of {abridged(fitted.constant_outputs)} are equal, and the fit is that "
            "constant. It says nothing of how the other values vary."
        )
    return " ".join(filter(None, sentences))
