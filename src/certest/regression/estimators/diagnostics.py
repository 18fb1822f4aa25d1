"""The numbers behind a fit's plots."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from certest.common.checks import Array
from certest.regression.estimators.fitted import Fitted
from certest.regression.models.basis import build_basis
from certest.regression.models.loss import lengths


@dataclass(frozen=True, eq=False)
class Diagnostics:
    """A row for each one that was fitted or turned down."""

    X: pd.DataFrame
    y: pd.DataFrame
    fitted: Array  # (N, m)
    standardised: Array  # (N, m), the residuals in robust standard deviations
    flagged: np.ndarray  # (N, m)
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
        standardised = np.clip(fitted.residuals[used] / fitted.yardsticks, -1e300, 1e300)
    return Diagnostics(
        X=pd.DataFrame(matrix[:, : len(design.columns)], index, design.columns),
        y=pd.DataFrame(data.responses[used], index, data.outputs),
        fitted=matrix @ fitted.coefficients,
        standardised=standardised,
        flagged=flagged,
        cutoff=fitted.threshold(cutoff),
        leverages=leverages,
        high_leverage=3 * max(basis.rank, 1) / np.count_nonzero(sound),
    )
