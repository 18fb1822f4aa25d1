"""Fit a user's table: check it, weight its rows, solve, and put the rows back in their places."""

from typing import Any

import numpy as np
import pandas as pd

from certest.common.checks import choice, flag
from certest.regression.estimators.design import design_matrix, sample_weights
from certest.regression.estimators.fitted import Fitted
from certest.regression.estimators.tables import as_table, check_rows
from certest.regression.models.balancing import row_weights
from certest.regression.models.loss import Loss
from certest.regression.solvers.fit import minimise


def fit_table(
    X: Any,
    y: Any,
    balance: str | None,
    sample_weight: Any,
    *,
    norm: float,
    dead_zone: float,
    fit_intercept: bool,
    missing: str,
) -> Fitted:
    """Fit without a warning; the arguments are those of `RobustRegressor` and its `fit`."""
    intercept = flag("fit_intercept", fit_intercept)
    drop = choice("missing", missing, ("raise", "drop")) == "drop"
    if y is None:
        raise ValueError("RobustRegressor requires y to be passed, but the target y is None.")
    responses = as_table("y", y, allow_flat=True)
    X = pd.DataFrame(index=responses.index) if X is None else X
    columns = as_table("x", X, allow_flat=False)
    total, width = columns.values.shape
    check_rows(X, y, total, len(responses.values))
    if width + intercept == 0 or not responses.names:
        raise ValueError("There is nothing to fit: give y a column, and X one or an intercept.")
    loss = Loss.checked(norm, dead_zone, len(responses.names))
    dropped = np.union1d(columns.incomplete_rows(drop), responses.incomplete_rows(drop))

    design, values = design_matrix(columns.values, intercept), responses.values.copy()
    multiplicity = weights = None
    kept: slice | np.ndarray = slice(None)
    if sample_weight is not None or len(dropped) or balance is not None:
        multiplicity = sample_weights(sample_weight, total)
        multiplicity[dropped], design[dropped, :width], values[dropped] = 0, 0, 0
        if not multiplicity.any():
            raise ValueError("No row is left to fit: each has zero weight or an empty cell.")
        weights = row_weights(design, multiplicity, balance)
        weights.flags.writeable = False
        kept = kept if weights.all() else np.flatnonzero(weights)
    used = None if weights is None else weights[kept]
    solution = minimise(design[kept], values[kept], used, loss, intercept)

    residuals = solution.residuals
    if used is not None:
        residuals = values - design @ solution.coefficients
        residuals[kept], residuals[dropped] = solution.residuals / used[:, None], np.nan
    losses = loss.values(residuals[kept])
    return Fitted(
        solution=solution,
        design=design,
        residuals=residuals,
        objective=float(losses.sum() if used is None else used @ losses),
        sample_weight=multiplicity,
        weights=np.broadcast_to(1.0, total) if weights is None else weights,
        balance=balance,
        intercept=intercept,
        dropped=dropped,
        index=(columns if isinstance(X, pd.DataFrame) else responses).index,
        columns=columns.names,
        outputs=responses.names,
        flat=responses.flat,
    )
