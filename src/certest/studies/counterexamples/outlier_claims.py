"""Counterexamples to bounds printed in Bako's paper. The true coefficient is always 0."""

from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from certest.common.checks import Array
from certest.regression.estimators.regressor import RobustRegressor


def printed_bounds() -> pd.DataFrame:
    """Return, for each case, the printed bound with Remark 4's sigma, the error, and our bound."""
    far_row = [8] + [1] * 11
    cases = {
        "dead zone": _case([1, 1, 1], [0, 0, 0], [0, 0, 10], dead_zone=1),
        "Remark 5": _case(far_row, [0, 1, 1] + [0] * 9, [1000] + [0] * 11, by_remark_5=True),
        "Remark 4": _case([1, 1, 1], np.full((3, 16), 0.25), [0, 0, 0], norm=np.inf),
        "Remark 1": _case([0.01, 0.01, 1], [0.1, 0.1, 0], [0, 0, 0], balance="unit"),
    }
    return pd.DataFrame({"case": name} | row for name, row in cases.items())


def _case(
    x: ArrayLike,
    dense: ArrayLike,
    gross: ArrayLike,
    by_remark_5: bool = False,
    balance: str | None = None,
    **options: Any,
) -> dict[str, Any]:
    X = np.asarray(x, dtype=float)[:, None]
    E, F = (np.reshape(errors, (len(X), -1)) for errors in (dense, gross))
    fit = RobustRegressor(fit_intercept=False, balance=balance, **options).fit(X, E + F)
    certificate, outliers = fit.certificate(), int(np.count_nonzero(F))
    sizes = np.linalg.norm(E, fit.norm, axis=1)
    limit = certificate.max_outliers if by_remark_5 else certificate.threshold
    sigma = np.linalg.norm(fit.weights_[:, None] * X)
    return {
        "x": _spelt(X),
        "noise": _spelt(E),
        "outliers": _spelt(F),
        "outputs": E.shape[1],
        "dead_zone": float(fit.dead_zone),
        "printed": 2 * sizes.sum() / (sigma * (1 - outliers / limit)),
        "error": np.linalg.norm(fit.coef_),
        "certified": certificate.error_bound(sizes.max(), outliers),
    }


def _spelt(table: Array) -> str:
    """Write the first column as "8, 1 (11)", with the length of each run in brackets."""
    runs = ((value, len(list(run))) for value, run in groupby(table[:, 0]))
    return ", ".join(f"{value:g}" + f" ({length})" * (length > 1) for value, length in runs)
