"""A fit's summary: tables to read in code, and a page of text when printed."""

import textwrap
from dataclasses import dataclass

import numpy as np
import pandas as pd

from certest.common.checks import Array
from certest.regression.estimators.fitted import Fitted
from certest.regression.models.loss import lengths
from certest.regression.outliers.certificate import OutlierCertificate

ROWS_SHOWN = 10
LEVERAGES_KEPT = 5
WIDTH = 88


@dataclass(frozen=True, eq=False, repr=False)
class RegressionSummary:
    """What `RobustRegressor.summary` found. Rows carry the labels of the data's index.

    Attributes
    ----------
    coefficients : a row for the intercept and for each column, and a column for each output.
    outliers : the residuals of the rows treated as outliers, largest first.
    leverages : for the rows of highest leverage, the largest share of the loss each can carry.
    certificate : None if the columns are linearly dependent.
    explanation : the certificate in words, or why there is none.
    """

    description: str
    coefficients: pd.DataFrame
    objective: float
    gap: float
    unique: bool
    outliers: pd.DataFrame
    leverages: "pd.Series[float]"
    certificate: OutlierCertificate | None
    explanation: str

    def __repr__(self) -> str:
        uniqueness = "unique" if self.unique else "not unique: others reach the same objective"
        parts = [
            f"{textwrap.fill(self.description, WIDTH)}\n"
            f"Objective {self.objective:.10g}, duality gap {self.gap:.1e}.\n"
            f"The minimiser is {uniqueness}.",
            f"Coefficients\n{_text(self.coefficients, 8)}",
            self._outlier_text(),
        ]
        if len(self.leverages):
            parts.append(f"Rows of highest leverage\n{_text(self.leverages.to_frame(), 3)}")
        parts.append(f"Certificate\n{textwrap.fill(self.explanation, WIDTH)}")
        return "\n\n".join(parts)

    def _outlier_text(self) -> str:
        found = len(self.outliers)
        if not found:
            return "No row is treated as an outlier."
        shown = f"the {ROWS_SHOWN} largest residuals" if found > ROWS_SHOWN else "residuals"
        table = _text(self.outliers.head(ROWS_SHOWN), 4)
        return f"Rows treated as outliers: {found} ({shown})\n{table}"


def _text(table: pd.DataFrame, digits: int) -> str:
    return table.to_string(float_format=lambda value: f"{value:.{digits}g}", max_cols=8)


def summarise(fitted: Fitted, cutoff: float) -> RegressionSummary:
    """Summarise `fitted`, listing as outliers the rows beyond `cutoff` standard deviations."""
    solution = fitted.solution
    terms = ["intercept"] * fitted.intercept + fitted.columns
    coefficients = np.roll(solution.coefficients, int(fitted.intercept), axis=0)
    flagged = fitted.outliers(cutoff)
    sizes = lengths(fitted.residuals[flagged], solution.problem.loss.norm)
    flagged = flagged[np.argsort(-sizes, kind="stable")]

    certificate: OutlierCertificate | None = None
    leverages: Array = np.empty(0)
    try:
        certificate = fitted.certificate()
    except ValueError as refusal:
        explanation = str(refusal)
    else:
        explanation, leverages = certificate.explain(), certificate.leverages
        if len(flagged) > certificate.max_outliers:
            explanation += (
                " More rows look like outliers than are certified, so the error bounds hold only "
                "with a noise level that covers the rest."
            )
    highest = np.argsort(-leverages, kind="stable")[:LEVERAGES_KEPT]
    return RegressionSummary(
        description=_describe(fitted),
        coefficients=pd.DataFrame(coefficients, terms, fitted.outputs),
        objective=fitted.objective,
        gap=fitted.gap,
        unique=fitted.unique,
        outliers=pd.DataFrame(fitted.residuals[flagged], fitted.index[flagged], fitted.outputs),
        leverages=pd.Series(leverages[highest], fitted.index[highest], name="leverage"),
        certificate=certificate,
        explanation=explanation,
    )


def _describe(fitted: Fitted) -> str:
    loss = fitted.solution.problem.loss
    several = f"Sum of l{loss.norm:g} norms over {loss.outputs} outputs"
    method = "Least absolute deviations" if loss.outputs == 1 else several
    parts = [f"{method} on {len(fitted.solution.residuals)} rows"]
    if loss.dead_zone:
        parts.append(f"dead zone {loss.dead_zone:g}")
    if fitted.balance:
        parts.append(f"{fitted.balance} balancing")
    if len(fitted.dropped):
        parts.append(f"{len(fitted.dropped)} dropped for an empty cell")
    return ", ".join(parts) + "."
