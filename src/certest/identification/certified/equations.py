"""The robust regression of each output on the lagged signals, and its certificate."""

from collections.abc import Collection
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import pandas as pd

from certest.common.checks import Array
from certest.identification.arx import Dynamics, Orders
from certest.identification.readings.records import Mask, Record, labels_of
from certest.regression.estimators.regressor import RobustRegressor
from certest.regression.outliers.outlier_certificate import OutlierCertificate

SAFE = 1 + 1e-9  # covers the rounding of a few sums


@dataclass(frozen=True, eq=False)
class Equations:
    """The equations of `records` at these `orders`, and the options of `RobustRegressor`."""

    records: list[Record]
    orders: Orders
    options: dict[str, Any]

    @property
    def samples(self) -> list[np.ndarray]:
        """For each record, the samples that have an equation."""
        return [np.arange(self.orders.memory, len(record)) for record in self.records]

    @property
    def terms(self) -> list[str]:
        first = self.records[0]
        return self.orders.names(first.inputs.names, first.outputs.names)

    def sides(self) -> tuple[Array, Array]:
        """The lagged signals, (N, n), and the outputs that they explain, (N, p)."""
        values = [(each.inputs.values, each.outputs.values) for each in self.records]
        lagged = np.vstack([self.orders.regressors(u, y) for u, y in values])
        return lagged, np.vstack([y[self.orders.memory :] for _, y in values])

    def fit(self, kept: Mask | None = None, warn: bool = False) -> RobustRegressor:
        """Fit all equations, or the `kept` ones. Those that touch a missing reading drop out."""
        (lagged, explained), outputs = self.sides(), self.records[0].outputs
        labels = labels_of(self.records, self.samples)
        if kept is not None:
            lagged, explained, labels = lagged[kept], explained[kept], labels[kept]
        X = pd.DataFrame(lagged, labels, self.terms, copy=False)
        Y = pd.DataFrame(explained, labels, outputs.names)
        regressor = RobustRegressor(**self.options)
        if np.isnan(lagged).any() or np.isnan(explained).any():
            regressor.missing = "drop"
        fit = regressor.fit if warn else regressor.fit_quietly
        return fit(X, Y.iloc[:, 0] if outputs.flat else Y)

    def fit_whole(self, has_faults: bool, warn: bool = False) -> RobustRegressor:
        """Fit all equations. With no fault, `balance="auto"` has nothing to guard against, and
        it could take a step's transient for outliers."""
        is_plain = self.options["balance"] == "auto" and not has_faults
        options = self.options | {"balance": None} if is_plain else self.options
        return Equations(self.records, self.orders, options).fit(warn=warn)

    def dynamics(self, regressor: RobustRegressor) -> Dynamics:
        offset = np.atleast_1d(regressor.intercept_)
        return Dynamics(self.orders, np.atleast_2d(regressor.coef_), offset)

    def covariance(self, regressor: RobustRegressor) -> Array:
        """The covariance of `Dynamics.parameters`, raveled; outputs count as independent."""
        terms, outputs = len(self.terms) + 1, len(self.records[0].outputs.names)
        whole = np.zeros((terms, outputs, terms, outputs))
        blocks = np.asarray(regressor.covariance_)
        size = blocks.shape[-1]
        for at, block in enumerate(blocks.reshape(outputs, size, size)):
            whole[:size, at, :size, at] = block
        return whole.reshape(terms * outputs, -1)

    def touching(self, inputs: list[np.ndarray], outputs: list[np.ndarray]) -> Mask:
        """Mark the equations that hold a marked reading; each mask is shaped like its signal."""
        parts = [
            self.orders.regressors(u, y).any(axis=1) | y[self.orders.memory :].any(axis=1)
            for u, y in zip(inputs, outputs, strict=True)
        ]
        return np.concatenate(parts)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ModelCertificate(OutlierCertificate):
    """Counts are of equations, and `noise` is equation error. The error bounds are the model's.

    `distance`, (p, n), is the model's coefficients minus the equation-error fit's, with any
    intercept last; each bound grows by it. `scope` says in words what is covered.
    """

    distance: Array
    scope: str

    @classmethod
    def of(cls, found: OutlierCertificate, distance: Array, scope: str) -> "ModelCertificate":
        same = {each.name: getattr(found, each.name) for each in fields(found) if each.init}
        return cls(**same, distance=distance, scope=scope)

    def error_bound(self, noise: float, outliers: int) -> float:
        return super().error_bound(noise, outliers) + SAFE * float(np.linalg.norm(self.distance))

    def coefficient_bounds(self, noise: float, outliers: int) -> Array:
        further: Array = SAFE * np.linalg.norm(self.distance, self.loss.norm, axis=0)
        return super().coefficient_bounds(noise, outliers) + further

    def prediction_bound(self, X: Any, noise: float, outliers: int) -> Array | float:
        bounds, width = super().prediction_bound(X, noise, outliers), len(self.columns)
        moved = np.asarray(X, dtype=float) @ self.distance[:, :width].T + self.distance[
            :, width:
        ].sum(axis=1)
        further: Array = SAFE * np.linalg.norm(moved, self.loss.norm, axis=-1)
        return bounds + further

    def explain(self, row_names: Collection[object] | None = None) -> str:
        return f"{self.scope} {super().explain(row_names)}"
