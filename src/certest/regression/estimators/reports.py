"""A summary's joint tests, exact intervals and remarks on the residuals."""

import numpy as np
import pandas as pd

from certest.common.checks import Array
from certest.common.wording import abridged
from certest.regression.estimators.fitted import Fitted
from certest.regression.inference.shape import shape_remarks

LEVEL = 0.95
ROWS_PER_COEFFICIENT = 3  # in a batch; with fewer, exact intervals are too wide to be worth showing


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


def exact_report(fitted: Fitted, outliers: int | None) -> tuple[Array | None, str]:
    """Return the exact intervals (m, n, 2), if a summary should show them, and their assumption."""
    design = fitted.data.design
    unit = "rows" if design.groups is None else "groups"
    if fitted.loss.tilt:
        return None, ""
    batching, rows = fitted.batching(LEVEL, outliers or 0), len(fitted.weights[fitted.data.used])
    if batching is None:
        return None, f"The {unit} are too few for exact intervals." * (outliers is not None)
    if outliers is None and rows < ROWS_PER_COEFFICIENT * batching.count * design.matrix.shape[1]:
        return None, ""
    if outliers is None and len(fitted.excluded):
        return None, f"For exact intervals, state how many {unit} may be outliers."
    assumption = f"the {unit} are independent and their errors are symmetric about 0"
    if outliers:
        assumption += f", except in at most {outliers} {unit}, which may be arbitrary"
    return fitted.exact_intervals(batching), f"Exact {LEVEL:.0%} intervals, proved if {assumption}."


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
