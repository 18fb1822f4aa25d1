"""An identified ARX model: its coefficients, predictions, free runs and scores."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from certest.common.checks import Array, nonnegative
from certest.identification.arx import (
    Dynamics,
    Orders,
    state_space,
    transition_matrix,
)
from certest.identification.records import (
    Record,
    check_channels,
    is_several,
    read_records,
    read_signal,
)
from certest.identification.summary import ModelSummary
from certest.regression.estimators.regressor import RobustRegressor
from certest.regression.outliers.certificate import OutlierCertificate


@dataclass(frozen=True, eq=False, repr=False)
class ARXModel:
    """An identified model with p outputs and q inputs. `regressor` holds its equations' fit.

    `balance_reason` says which fit `balance="auto"` chose, and why; otherwise it is empty.
    """

    regressor: RobustRegressor
    orders: Orders
    records: list[Record]
    balance_reason: str = ""

    @property
    def a(self) -> Array:
        """(na, p, p): `a[i - 1]` multiplies y[t-i]."""
        return self._dynamics.a

    @property
    def b(self) -> Array:
        """(nb, p, q): `b[j]` multiplies u[t-nk-j]."""
        outputs, inputs = len(self.offset), len(self.records[0].inputs.names)
        taps = np.atleast_2d(self.regressor.coef_)[:, outputs * self.orders.na :]
        return taps.reshape(outputs, inputs, self.orders.nb).transpose(2, 0, 1)

    @property
    def offset(self) -> Array:
        """(p,): the constant term of each equation."""
        return np.atleast_1d(self.regressor.intercept_)

    @property
    def poles(self) -> np.ndarray:
        """The na * p roots of det(z^na I - sum_i a[i-1] z^(na-i)), largest first."""
        roots = np.linalg.eigvals(transition_matrix(self.a, self.orders.na))
        return roots[np.argsort(-np.abs(roots), kind="stable")]

    @property
    def stable(self) -> bool:
        """Whether every pole lies inside the unit circle."""
        return bool((np.abs(self.poles) < 1).all())

    def certificate(self, effort: float = 1.0) -> OutlierCertificate:
        """Return the certificate, counted in equations. Its `noise` is equation error."""
        return self.regressor.certificate(effort)

    @property
    def max_bad_readings(self) -> int:
        """How many readings, each of all outputs or of all inputs at one time, may be arbitrary."""
        return self.certificate().max_outliers // self.orders.equations_per_reading

    def predict(self, u: Any, y: Any) -> Array | list[Array]:
        """Predict each output from the measured past. Shaped like `y`; NaN until the lags fill."""
        runs = [self._shaped(self._one_step(record)) for record in self._read(u, y)]
        return runs if is_several(y) else runs[0]

    def simulate(self, u: Any, y: Any = None) -> Array | list[Array]:
        """Run the model on `u` alone, feeding back its own outputs.

        With `y`, each run starts from the first measured outputs, which the result repeats.
        Without, inputs and outputs are 0 before the start.
        """
        if y is not None:
            runs = [self._free_run(record) for record in self._read(u, y)]
        else:
            runs = [self._from_rest(part) for part in (u if is_several(u) else [u])]
        shaped = [self._shaped(run) for run in runs]
        return shaped if is_several(u) or is_several(y) else shaped[0]

    def scores(self, u: Any = None, y: Any = None) -> pd.DataFrame:
        """Return the fit in percent, a row for each output, on new records or on the fitted ones.

        `one_step` and `free_run` are 100 (1 - |y - fit| / |y - mean y|). Faults in y spoil those
        even for the true model, so `robust_one_step` and `robust_free_run` use median sizes.
        """
        records = self.records if u is None and y is None else self._read(u, y)
        start = self.orders.memory
        measured = np.vstack([record.outputs.values[start:] for record in records])
        plain, robust = {}, {}
        for name, run in [("one_step", self._one_step), ("free_run", self._free_run)]:
            fitted = np.vstack([run(record)[start:] for record in records])
            plain[name], robust[f"robust_{name}"] = _percent_fits(measured, fitted)
        return pd.DataFrame(plain | robust, self.records[0].outputs.names)

    @property
    def one_step_fit(self) -> Array:
        """(p,): the percent fit of predictions from the measured past, on the fitted records."""
        return self._scores["one_step"].to_numpy()

    @property
    def free_run_fit(self) -> Array:
        """(p,): the percent fit of a simulation from the inputs alone, on the fitted records."""
        return self._scores["free_run"].to_numpy()

    def to_scipy(self, dt: float = 1.0) -> Any:
        """Return a `scipy.signal.StateSpace` with sample time `dt`, without the offset."""
        from scipy.signal import StateSpace  # slow to import

        if not self.b.size or nonnegative("dt", dt) == 0:
            raise ValueError("A state-space model needs an input, and a sample time dt above 0.")
        return StateSpace(*state_space(self.a, self.b, self.orders), dt=dt)

    def summary(self) -> ModelSummary:
        """Gather the regression's summary, the fits, the poles and the count of readings."""
        regression = self.regressor.summary()
        readings = None if regression.certificate is None else self.max_bad_readings
        return ModelSummary(
            self.orders, regression, self._scores, self.poles, readings, self.balance_reason
        )

    def __repr__(self) -> str:
        _, outputs, inputs = self.b.shape
        na, nb, nk = self.orders.na, self.orders.nb, self.orders.nk
        return f"ARXModel({na=}, {nb=}, {nk=}, {inputs=}, {outputs=})"

    @cached_property
    def _scores(self) -> pd.DataFrame:
        return self.scores()

    def _read(self, u: Any, y: Any) -> list[Record]:
        records = read_records(u, y, self.orders, drop=self.regressor.missing == "drop")
        check_channels(records[0].inputs, self.records[0].inputs)
        check_channels(records[0].outputs, self.records[0].outputs)
        return records

    def _shaped(self, run: Array) -> Array:
        return run[:, 0] if self.records[0].outputs.flat else run

    @property
    def _dynamics(self) -> Dynamics:
        return Dynamics(self.orders, np.atleast_2d(self.regressor.coef_), self.offset)

    def _one_step(self, record: Record) -> Array:
        unknown = np.full((self.orders.memory, len(self.offset)), np.nan)
        explained = self._dynamics.explained(record.inputs.values, record.outputs.values)
        return np.vstack([unknown, explained])

    def _free_run(self, record: Record) -> Array:
        return self._dynamics.free_run(record.inputs.values, record.outputs.values)

    def _from_rest(self, u: Any) -> Array:
        inputs, memory = read_signal("u", u), self.orders.memory
        check_channels(inputs, self.records[0].inputs)
        inputs.incomplete_rows(drop=False)
        padded = np.pad(inputs.values, [(memory, 0), (0, 0)])
        return self._dynamics.run(padded, np.zeros((memory, len(self.offset))))[memory:]


def _percent_fits(measured: Array, fitted: Array) -> tuple[Array, Array]:
    """Return each output's fit by root mean squares, and by medians. Rows with NaN are left out."""
    known = ~(np.isnan(measured) | np.isnan(fitted)).any(axis=1)
    measured, errors = measured[known], np.abs(measured - fitted)[known]
    if not len(measured):
        return np.full(errors.shape[1], np.nan), np.full(errors.shape[1], np.nan)
    with np.errstate(all="ignore"):
        plain = np.hypot.reduce(errors) / np.linalg.norm(measured - measured.mean(axis=0), axis=0)
        spread = np.median(np.abs(measured - np.median(measured, axis=0)), axis=0)
        return 100 * (1 - plain), 100 * (1 - np.median(errors, axis=0) / spread)
