"""The numbers behind a fit's plots."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from certest.common.checks import Array
from certest.regression.estimators.fitted import Fitted
from certest.regression.models.basis import build_basis
from certest.regression.models.design_matrix import Design
from certest.regression.models.loss import lengths


@dataclass(frozen=True, eq=False)
class Diagnostics:
    """A row for each one that was fitted or excluded."""

    X: pd.DataFrame
    predictors: pd.DataFrame  # X, with each category's indicators as one categorical column
    y: pd.DataFrame
    fitted: Array  # (N, m)
    standardised: Array  # (N, m), the residuals in robust standard deviations
    flagged: np.ndarray  # (N, m)
    kept: np.ndarray  # (N,), false in the rows that were excluded
    cutoff: float
    leverages: Array  # (N,), x'(X'X)^-1 x for the X of the rows that are no outliers
    high_leverage: float  # three times their mean


def diagnose(fitted: Fitted, cutoff: float) -> Diagnostics:
    """Measure each row against the sound ones, so that a cluster of outliers cannot hide itself."""
    data, design = fitted.data, fitted.data.design
    used, index = data.used, data.index[data.used]
    matrix, flagged = design.matrix[used], fitted.outlier_cells(cutoff)[used]
    sound = fitted.kept[used] & ~flagged.any(axis=1)
    sound |= not sound.any()
    basis = build_basis(matrix[sound], None, design.intercept)
    with np.errstate(over="ignore", invalid="ignore"):
        whitened = np.column_stack([(matrix - basis.centre) @ basis.whitener, 0 * sound])
        leverages = np.fmin(lengths(whitened, 2), 1e100) ** 2
    X = pd.DataFrame(matrix[:, : len(design.columns)], index, design.columns)
    return Diagnostics(
        X=X,
        predictors=_with_categories(X, design),
        y=pd.DataFrame(data.responses[used], index, data.outputs),
        fitted=matrix @ fitted.coefficients,
        standardised=fitted.standardised,
        flagged=flagged,
        kept=fitted.kept[used],
        cutoff=fitted.threshold(cutoff),
        leverages=leverages,
        high_leverage=3 * max(basis.rank, 1) / np.count_nonzero(sound),
    )


def _with_categories(X: pd.DataFrame, design: Design) -> pd.DataFrame:
    categories, merged = {}, list[int]()
    for term, columns in design.joint_terms.items():
        if design.are_levels(columns):
            names = [design.columns[at].removeprefix(term) for at in columns]
            levels = [name.removeprefix("[T.").strip("[]_") for name in names]
            codes = X.iloc[:, columns].to_numpy() @ np.arange(1, len(columns) + 1)
            categories[term] = pd.Categorical(np.array(["(base)", *levels])[codes.astype(int)])
            merged += columns
    others = X.iloc[:, np.delete(np.arange(X.shape[1]), merged)]
    return pd.concat([others, pd.DataFrame(categories, X.index)], axis=1)
