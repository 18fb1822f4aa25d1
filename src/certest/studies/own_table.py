"""Fit and certify a regression on a user's table."""

from typing import Any

import numpy as np
import pandas as pd

from certest.regression.estimators.regressor import RobustRegressor


def fit(data: dict[str, Any], norm: float, dead_zone: float, balance: str | None) -> dict[str, Any]:
    """Return the "objective", and the "coefficients" by response and term."""
    model = _fitted(data, norm, dead_zone, balance)
    terms = [*data["predictors"], *["intercept"] * data["intercept"]]
    rows = np.column_stack([model.coef_, model.intercept_])[:, : len(terms)]
    coefficients = {
        response: dict(zip(terms, row, strict=True))
        for response, row in zip(data["responses"], rows, strict=True)
    }
    return {"objective": model.objective_, "coefficients": coefficients}


def certify(
    data: dict[str, Any], norm: float, dead_zone: float, balance: str | None
) -> dict[str, Any]:
    """Return the outlier counts. They are the fit's own, since "auto" chooses from the data."""
    certificate = _fitted(data, norm, dead_zone, balance).certificate()
    return {
        "rows": len(data["X"]),
        "max_outliers": certificate.max_outliers,
        "breaks_at": certificate.breaks_at,
    }


def _fitted(
    data: dict[str, Any], norm: float, dead_zone: float, balance: str | None
) -> RobustRegressor:
    model = RobustRegressor(
        norm, fit_intercept=data["intercept"], dead_zone=dead_zone, balance=balance
    )
    return model.fit(data["X"], data["y"], data["weights"])


def tabulate(points: list[dict[str, Any]]) -> pd.DataFrame:
    """Return a row for each coefficient at each point."""
    return pd.DataFrame(
        point["values"]
        | {"response": response, "term": term, "coefficient": value}
        | {"objective": point["fit"]["objective"]}
        | point["counts"]
        for point in points
        for response, terms in point["fit"]["coefficients"].items()
        for term, value in terms.items()
    )
