"""The equation-error fit: a robust regression of each output on the lagged signals."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from certest.common.checks import Array
from certest.identification.arx import Dynamics, Orders
from certest.identification.readings.records import Mask, Record, labels_of
from certest.regression.estimators.regressor import RobustRegressor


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

    def fit(self, kept: Mask | None = None) -> RobustRegressor:
        """Fit all equations, or the `kept` ones. Those that touch a missing reading drop out."""
        (lagged, explained), outputs = self.sides(), self.records[0].outputs
        values = [(each.inputs.values, each.outputs.values) for each in self.records]
        labels = labels_of(self.records, self.samples)
        if kept is not None:
            lagged, explained, labels = lagged[kept], explained[kept], labels[kept]
        X = pd.DataFrame(lagged, labels, self.terms, copy=False)
        Y = pd.DataFrame(explained, labels, outputs.names)
        incomplete = any(np.isnan(signal).any() for pair in values for signal in pair)
        regressor = RobustRegressor(**self.options)
        regressor.missing = "drop" if incomplete else regressor.missing
        return regressor.fit(X, Y.iloc[:, 0] if outputs.flat else Y)

    def fit_quietly(self, kept: Mask | None = None) -> RobustRegressor:
        """The same, for a trial fit whose warnings are not the user's concern."""
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            return self.fit(kept)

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
