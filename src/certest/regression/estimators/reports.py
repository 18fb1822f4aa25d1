"""A fit's confidence intervals and joint tests, and remarks on its residuals."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from certest.common.archive import storable
from certest.common.checks import Array
from certest.common.intervals import Intervals, by_output
from certest.common.wording import abridged, confidence
from certest.regression.estimators.fitted import Fitted
from certest.regression.inference.shape import shape_remarks

EPSILON = 0.05  # of a summary's intervals
ROWS_PER_COEFFICIENT = 3  # in a batch; with fewer, exact intervals are too wide to be worth showing


@storable
@dataclass(frozen=True, eq=False)
class Estimates:
    """A fit's coefficients with their names and asymptotic errors. It holds no row of the table."""

    method: str  # the method and the number of rows, in words
    columns: tuple[str, ...]  # of X; an intercept follows them
    outputs: tuple[str, ...]
    flat: bool  # y had one dimension
    unit: str  # "rows" or "groups", whichever are independent
    values: Array  # (m, n)
    standard_errors: Array  # (m, n)
    degrees: Array  # (m, n), of freedom
    covariance: Array  # (m, n, n)

    @classmethod
    def of(cls, fitted: Fitted) -> Self:
        data, law, (name, *options) = fitted.data, fitted.asymptotic, fitted.method
        parts = [f"{name} on {len(fitted.weights[data.used])} rows", *options]
        parts += [f"{len(data.dropped)} dropped for an empty cell"] * bool(len(data.dropped))
        names = tuple(data.design.columns), tuple(data.outputs)
        numbers = fitted.coefficients.T, law.standard_errors, law.degrees, law.covariance
        return cls(", ".join(parts) + ".", *names, data.flat, _unit(fitted), *numbers)

    @property
    def terms(self) -> list[str]:
        return [*self.columns, "intercept"][: self.values.shape[1]]

    @property
    def p_values(self) -> Array:
        """(m, n), of the two-sided tests that each coefficient is 0."""
        with np.errstate(over="ignore"):
            ratios = np.abs(self.values) / np.maximum(self.standard_errors, 1e-300)
        p_values: Array = 2 * stdtr(self.degrees, -ratios)
        return p_values

    def intervals(self, epsilon: float) -> Intervals:
        """Return the intervals that Student's law gives."""
        margins = -stdtrit(self.degrees, epsilon / 2) * self.standard_errors
        ends = np.stack([self.values - margins, self.values + margins], axis=-1)
        claim = (
            "Asymptotic. Each interval holds its coefficient with a probability of about "
            f"{confidence(epsilon)}, if the {self.unit} are independent and many."
        )
        labels = {"output": list(self.outputs), "term": self.terms}
        return by_output(self.values, ends, claim, self.flat, **labels)

    def table(self, values: Array) -> pd.DataFrame:
        """Arrange `values`, (m, n), with a row for each term and a column for each output."""
        return pd.DataFrame(values.T, self.terms, list(self.outputs))


def joint_test(fitted: Fitted, columns: list[int]) -> pd.DataFrame:
    """Return a row for each output."""
    results = fitted.asymptotic.joint_test(columns)
    return pd.DataFrame(results, fitted.data.outputs, ["F", "df1", "df2", "p_value"])


def category_tests(fitted: Fitted) -> pd.DataFrame | None:
    """Return the joint test of each term that has several columns, by term and output."""
    tests = {
        name: joint_test(fitted, each) for name, each in fitted.data.design.joint_terms.items()
    }
    return pd.concat(tests) if tests else None


def exact_intervals(fitted: Fitted, epsilon: float, outliers: int) -> Intervals:
    """Return the coefficients' exact intervals, which are infinite if the table is too small."""
    unit = _unit(fitted)
    if (batching := fitted.batching(1 - epsilon, outliers)) is None:
        ends = np.full((*fitted.coefficients.T.shape, 2), [-np.inf, np.inf])
        return _labelled(fitted, ends, f"The {unit} are too few for exact intervals at this level.")
    exceptions = f", except in at most {outliers} {unit}, which may be arbitrary" * bool(outliers)
    claim = (
        "Exact. Each interval holds its coefficient with probability at least "
        f"{confidence(epsilon)}, if the {unit} are independent and their errors are symmetric "
        f"about 0{exceptions}."
    )
    return _labelled(fitted, fitted.exact_intervals(batching), claim)


def exact_report(fitted: Fitted, outliers: int | None) -> tuple[Intervals | None, str]:
    """Return the exact intervals, if a summary should show them, or else what they lack."""
    if fitted.loss.tilt:
        return None, ""
    unit, width = _unit(fitted), fitted.data.design.matrix.shape[1]
    batching = fitted.batching(1 - EPSILON, outliers or 0)
    rows = len(fitted.weights[fitted.data.used])
    if batching is None:
        return None, f"The {unit} are too few for exact intervals." * (outliers is not None)
    if outliers is None and rows < ROWS_PER_COEFFICIENT * batching.count * width:
        return None, ""
    if outliers is None and len(fitted.excluded):
        return None, (
            f"For intervals that are exact under any symmetric errors, state how many {unit} may "
            "be outliers, with outliers=N or --outliers N."
        )
    found = exact_intervals(fitted, EPSILON, outliers or 0)
    return found, found.claim


def _labelled(fitted: Fitted, ends: Array, claim: str) -> Intervals:
    data = fitted.data
    labels = {"output": data.outputs, "term": data.design.labels}
    return by_output(fitted.coefficients.T, ends, claim, data.flat, **labels)


def _unit(fitted: Fitted) -> str:
    return "rows" if fitted.data.design.groups is None else "groups"


def remarks(fitted: Fitted, most: int) -> list[str]:
    """Say what the residuals of the first `most` outputs show, and what to try."""
    data, found = fitted.data, []
    columns = data.design.columns
    variables = [*data.design.terms, "the fitted value", "the weight"]
    for at, name in enumerate(data.outputs[:most]):
        bulk, rows = fitted.bulks[at], fitted.sound_rows(at)
        matrix, sample = data.design.matrix[rows], bulk.output.design.sample.rows[bulk.sound]
        if bulk.scale > bulk.output.floor or np.ptp(fitted.residuals[rows, at]) > bulk.scale:
            standardised = fitted.residuals[rows, at] / fitted.local_deviations[sample, at]
            found += shape_remarks(name, columns, matrix, data.responses[rows, at], standardised)
        if bulk.spread.varies:
            named = abridged([variables[each] for each in bulk.spread.curves], 3)
            found.append(
                f"The noise in {name} is larger in some rows, which are judged by their own "
                f"spread. It varies with {named}."
            )
    return found
