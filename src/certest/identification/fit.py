"""`identify`: FIR and ARX models, with several inputs and outputs, from records with faults."""

from typing import Any

import numpy as np
import pandas as pd

from certest.common.checks import count
from certest.identification.arx import Orders
from certest.identification.model import ARXModel
from certest.identification.records import (
    equation_labels,
    read_records,
)
from certest.regression.estimators.regressor import RobustRegressor

MOST_LAGGED_VALUES = 10**9


def identify(
    u: Any,
    y: Any,
    na: int = 2,
    nb: int = 2,
    nk: int = 1,
    *,
    norm: float = 2,
    dead_zone: float = 0.0,
    fit_intercept: bool = True,
    balance: str | None = "auto",
    missing: str = "raise",
) -> ARXModel:
    """Fit y[t] = offset + sum_{i=1..na} a[i-1] y[t-i] + sum_{j=0..nb-1} b[j] u[t-nk-j].

    Parameters
    ----------
    u, y : inputs (T,) or (T, q) and outputs (T,) or (T, p), as arrays, series or data frames.
        For several records, a list of those; no lag reaches across a join. `u` may be None.
    na, nb, nk : past outputs, input taps, and the delay of the first tap. `na=0` is an FIR model.
    norm, dead_zone, fit_intercept, missing : as in `RobustRegressor`.
    balance : "auto" keeps the plain fit unless gross readings drag it, and then takes "isotropic".
        None, "unit" and "isotropic" are as in `RobustRegressor`.

    Notes
    -----
    Past outputs stand on the right, so `a` is minus the coefficients of the polynomial A(q) in
    A(q) y = B(q) u.
    """
    orders = Orders(count("na", na, 0), 0 if u is None else count("nb", nb, 0), count("nk", nk, 0))
    if orders.na + orders.nb == 0:
        raise ValueError("The model has no lags: na or, with an input, nb must be at least 1.")
    records = read_records(u, y, orders, drop=missing == "drop")
    inputs, outputs = records[0].inputs, records[0].outputs
    if len({*inputs.names, *outputs.names}) < len(inputs.names) + len(outputs.names):
        raise ValueError(f"Each channel needs its own name: {inputs.names} and {outputs.names}.")
    labels, names = equation_labels(records, orders), orders.names(inputs.names, outputs.names)
    if len(labels) * len(names) > MOST_LAGGED_VALUES:
        raise ValueError(
            f"{len(labels)} equations in {len(names)} lagged signals pass the limit of "
            f"{MOST_LAGGED_VALUES:.0e} values; lower na or nb."
        )
    lagged, explained = map(
        np.vstack, zip(*(each.equations(orders) for each in records), strict=True)
    )
    X = pd.DataFrame(lagged, labels, names, copy=False)
    Y = pd.DataFrame(explained, labels, outputs.names)
    balance = "isotropic" if balance == "auto" else balance
    regressor = RobustRegressor(
        norm=norm,
        dead_zone=dead_zone,
        fit_intercept=fit_intercept,
        balance=balance,
        missing=missing,
    )
    return ARXModel(regressor.fit(X, Y.iloc[:, 0] if outputs.flat else Y), orders, records)
