"""An identified model: its coefficients, runs, scores, faults and certificate."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.signal import StateSpace

from certest.common.checks import Array, count, nonnegative
from certest.identification.arx import Dynamics, Orders
from certest.identification.equation_error.bounds import ErrorBounds, SensorErrors, certify
from certest.identification.equation_error.certificate import ModelCertificate
from certest.identification.equation_error.equations import Equations
from certest.identification.equation_error.least_squares import LeastSquaresFit
from certest.identification.output_error.estimates import OutputErrorModel
from certest.identification.readings.faults import fault_table
from certest.identification.readings.records import Record, is_several
from certest.identification.reports.diagnosis import diagnose
from certest.identification.reports.evaluation import Evaluation, OutputErrorEvaluation, continued
from certest.identification.reports.summary import ModelSummary, summarise
from certest.identification.reports.uncertainty import estimate_covariance, static_gains
from certest.identification.selection import fit_equations
from certest.identification.setting import Setting
from certest.regression.estimators.regressor import RobustRegressor

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class ARXModel:
    """A model A(q) y = B(q) u + offset, with p outputs and q inputs.

    `method` says how it was fitted, and `method_reason` why.
    """

    setting: Setting
    dynamics: Dynamics
    method_reason: str
    output_error: OutputErrorModel | None = None
    equation_error: tuple[RobustRegressor, str] | None = None
    searched: OutputErrorModel | pd.DataFrame | None = None
    compared: bool = False  # with an output-error fit, which lost
    least_squares: LeastSquaresFit | None = None  # if it has replaced `equation_error`

    @property
    def method(self) -> str:
        """Either "arx" or "output-error"."""
        return "output-error" if self.output_error else "arx"

    @property
    def is_regressor(self) -> bool:
        """Whether the coefficients are those of `regressor`, for which the counts are proved."""
        return not (self.output_error or self.least_squares)

    @property
    def orders(self) -> Orders:
        return self.dynamics.orders

    @property
    def a(self) -> Array:
        """(na, p, p): `a[i - 1]` multiplies y[t-i]."""
        return self.dynamics.a

    @property
    def b(self) -> Array:
        """(nb, p, q): `b[j]` multiplies u[t-nk-j], with each input's own nk."""
        return self.dynamics.b

    @property
    def offset(self) -> Array:
        """(p,): the constant term of each equation."""
        return self.dynamics.offset

    @property
    def poles(self) -> np.ndarray:
        """The na * p roots of det(z^na I - sum_i a[i-1] z^(na-i)), largest first."""
        return self.dynamics.poles

    @property
    def stable(self) -> bool:
        """Whether every pole lies inside the unit circle."""
        return bool((np.abs(self.poles) < 1).all())

    @property
    def gain(self) -> Array:
        """(p, q): the lasting change of each output for a unit step of each input."""
        return static_gains(self.dynamics)[0]

    @property
    def sample_time(self) -> float | None:
        return self.setting.sample_time

    @property
    def coefficients(self) -> pd.DataFrame:
        """A row for the intercept and for each lagged signal, and a column for each output."""
        return self.by_term(self.dynamics.parameters)

    def by_term(self, values: Array) -> pd.DataFrame:
        """Label `values`, (n + 1, p) with the offset last, as `coefficients` is."""
        terms, outputs = self._equations.terms, self.setting.records[0].outputs.names
        table = pd.DataFrame(np.roll(values, 1, axis=0), ["intercept", *terms], outputs)
        return table if self.setting.options["fit_intercept"] else table.iloc[1:]

    @cached_property
    def covariance(self) -> Array:
        """The asymptotic covariance of the parameters, (n + 1, p) raveled, with the offset last."""
        if self.least_squares:
            return self.least_squares.covariance
        if not self.output_error:
            return self._equations.covariance(self.regressor)
        covariance = np.zeros((self.dynamics.parameters.size,) * 2)
        for estimate, places in zip(
            self.output_error.estimates, self.output_error.places, strict=True
        ):
            covariance[np.ix_(places, places)] = estimate_covariance(estimate)
        return covariance

    @cached_property
    def candidates(self) -> pd.DataFrame:
        """The orders that were tried, best first, and their BIC above the best one's."""
        searched = self.output_error or self.searched
        if isinstance(searched, OutputErrorModel):
            return searched.candidates(self.setting.records[0].outputs.names)
        return (
            pd.DataFrame([self.orders.shown() | {"criterion": 0.0}])
            if searched is None
            else searched
        )

    @cached_property
    def faults(self) -> pd.DataFrame:
        """A row for each run of bad readings: channel, kind, first, last and their number."""
        return fault_table(self.setting.records, self.setting.input_faults, self.fitted.kinds)

    @cached_property
    def warnings(self) -> list[str]:
        """What is wrong with the free run, if anything, and the likely cause."""
        return diagnose(self.fitted, self.held_out, not (self.output_error or self.compared))

    @property
    def regressor(self) -> RobustRegressor:
        """The robust equation-error fit at these orders, whichever fit the model is."""
        return self._checked[0]

    @property
    def balance_reason(self) -> str:
        """What `balance="auto"` did in `regressor`, and why; otherwise empty."""
        return self._checked[1]

    def certificate(self, effort: float = 1.0) -> ModelCertificate:
        """Return the certificate in equations. For the sensors' errors, see `error_bounds`."""
        distance = (
            self.dynamics.parameters - self._equations.dynamics(self.regressor).parameters
        ).T
        scope = "The counts are of equations, and hold for this model."
        if not self.is_regressor:
            kind = "output-error" if self.output_error else "least-squares"
            scope = (
                "The counts hold for the robust equation-error fit of these orders, not for this "
                f"{kind} model; error bounds hold for this model."
            )
        if self.warnings:
            scope = f"{' '.join(self.warnings)} No certificate makes such a model good. {scope}"
        distance = distance if self.regressor.fit_intercept else distance[:, :-1]
        return ModelCertificate.of(self.regressor.certificate(effort), distance, scope)

    @property
    def max_bad_readings(self) -> int:
        """How many bad readings, of all outputs or all inputs at a time, `regressor` survives."""
        return self.regressor.certificate().max_outliers // self.orders.equations_per_reading

    def error_bounds(
        self, output_error: Any, input_error: Any = 0.0, bad_readings: int = 0
    ) -> ErrorBounds:
        """Certify how far each coefficient can be from the plant's, given the sensors' errors.

        Each reading errs by at most `output_error` or `input_error`, one number or one for each
        channel, except the listed `faults` and at most `bad_readings` others.
        """
        errors = SensorErrors.checked(output_error, input_error, bad_readings, self.dynamics)
        faulty = self._equations.touching(self.setting.input_faults, self.fitted.kinds)
        found = certify(self.dynamics, self._equations, faulty, errors, self.coefficients)
        return replace(found, claim=" ".join([*self.warnings, found.claim]))

    def predict(self, u: Any, y: Any) -> Array | list[Array]:
        """Predict each output from the measured past. Shaped like `y`; NaN until the lags fill."""
        evaluation = self.evaluate(u, y)
        return self._as_given(evaluation.one_step, evaluation.records, is_several(y))

    def simulate(self, u: Any, y: Any = None, steps: int = 0) -> Array | list[Array]:
        """Run the model on `u` alone, feeding back its own outputs.

        Without `y`, all is 0 before the start. A `y` as long as `u` gives the initial state. A
        shorter one is the past: the result repeats it, and runs on. With no input, `steps` more
        samples are forecast in that way.
        """
        records = self._read(u, y)
        if count("steps", steps, 0):
            if self.orders.nb:
                raise ValueError(
                    "steps is for a series with no input; give the inputs to come in u."
                )
            records = [record.extended(steps) for record in records]
        runs = [
            self._evaluation([record]).free_run[0]
            if record.history is None
            else continued(self._evaluation([record]))
            for record in records
        ]
        return self._as_given(runs, records, is_several(u) or is_several(y))

    def scores(self, u: Any = None, y: Any = None) -> pd.DataFrame:
        """Return the fit in percent, a row for each output, on new records or on the fitted ones.

        `one_step` and `free_run` are 100 (1 - |y - fit| / |y - mean y|). Faults in y spoil those
        even for the true model, so the `robust_` forms use median sizes, and `without_faults` is
        the free run's fit to the other readings.
        """
        return (self.fitted if u is None and y is None else self.evaluate(u, y)).scores.copy()

    @property
    def one_step_fit(self) -> Array:
        """(p,): the percent fit of predictions from the measured past, on the fitted records."""
        return self.fitted.scores["one_step"].to_numpy()

    @property
    def free_run_fit(self) -> Array:
        """(p,): the percent fit of a simulation from the inputs alone, on the fitted records."""
        return self.fitted.scores["free_run"].to_numpy()

    def to_scipy(self, dt: float | None = None) -> Any:
        """Return a `scipy.signal.StateSpace` without the offset; `dt` is the sample time, or 1."""
        return StateSpace(*self._state_space(dt), dt=dt or self.sample_time or 1.0)

    def to_control(self, dt: float | None = None) -> Any:
        """Return a python-control `StateSpace` with the channels' names, without the offset."""
        try:
            import control
        except ImportError:
            raise ImportError(
                "to_control needs python-control: pip install 'certest[control]'."
            ) from None
        first = self.setting.records[0]
        # python-control reads a dot as a subsystem's name.
        inputs, outputs = (
            [name.replace(".", "_") for name in each.names]
            for each in (first.inputs, first.outputs)
        )
        return control.ss(
            *self._state_space(dt), dt or self.sample_time or True, inputs=inputs, outputs=outputs
        )

    def summary(self) -> ModelSummary:
        """Gather the coefficients, gains, time constants, fits, faults and certificate."""
        return summarise(self)

    def plot(self, u: Any = None, y: Any = None) -> "Figure":
        """Draw the fitted and held-out records, or new ones, with the step response and poles."""
        from certest.plots.identification import identification

        later = self.held_out if u is None and y is None else self.evaluate(u, y)
        return identification(self, later)

    def evaluate(self, u: Any, y: Any) -> Evaluation:
        """Return the runs, predictions, faults and scores on new records."""
        records = self._read(u, y)
        for record in records:
            if record.history is not None:
                raise ValueError(f"u has {len(record)} samples, but y has {record.history}.")
        return self._evaluation(records)

    @cached_property
    def fitted(self) -> Evaluation:
        """The same for the fitted records."""
        known = self.output_error and (self.output_error.runs, self.output_error.kinds)
        return self._evaluation(self.setting.repaired, known)

    @cached_property
    def held_out(self) -> Evaluation | None:
        """The same for the part that `holdout` kept back."""
        return self._evaluation(self.setting.held_out) if self.setting.held_out else None

    def __repr__(self) -> str:
        _, outputs, inputs = self.dynamics.taps.shape
        return f"ARXModel({self.orders}, {inputs=}, {outputs=}, method={self.method!r})"

    @cached_property
    def _equations(self) -> Equations:
        return Equations(self.setting.records, self.orders, self.setting.options)

    @cached_property
    def _checked(self) -> tuple[RobustRegressor, str]:
        return self.equation_error or fit_equations(
            self._equations, self.setting.repaired, quietly=True
        )

    def _read(self, u: Any, y: Any) -> list[Record]:
        return self.setting.reader.records(u, y, like=self.setting.records[0])

    def _evaluation(self, records: list[Record], known: Any = None) -> Evaluation:
        for record in records:
            if record.history is None and len(record) <= self.orders.memory:
                raise ValueError(
                    f"The lags reach back {self.orders.memory} samples, but the record to be "
                    f"scored has only {len(record)}."
                )
        if not self.output_error:
            return Evaluation(self.dynamics, records)
        return OutputErrorEvaluation(self.dynamics, records, self.output_error, known)

    def _as_given(
        self, runs: list[Array], records: list[Record], several: bool
    ) -> Array | list[Array]:
        columns = 0 if self.setting.records[0].outputs.flat else slice(None)
        shaped = [run[record.rows, columns] for run, record in zip(runs, records, strict=True)]
        return shaped if several else shaped[0]

    def _state_space(self, dt: float | None) -> tuple[Array, Array, Array, Array]:
        if not self.b.size or (dt is not None and nonnegative("dt", dt) == 0):
            raise ValueError("A state-space model needs an input, and a sample time dt above 0.")
        return self.dynamics.state_space()
