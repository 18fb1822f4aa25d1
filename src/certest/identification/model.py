"""An identified model: its coefficients, runs, scores, faults and certificate."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.signal import StateSpace
from scipy.special import ndtri

from certest.common.checks import Array, count, flag, miss_probability, nonnegative
from certest.common.intervals import Intervals, by_output
from certest.common.summary import Summary
from certest.common.wording import confidence
from certest.identification.arx import Dynamics, Orders
from certest.identification.certified.equations import Equations, ModelCertificate
from certest.identification.certified.sensor_bounds import SensorErrors, certify, no_bounds
from certest.identification.evaluation import Evaluation
from certest.identification.readings.faults import fault_table
from certest.identification.readings.records import Record, is_several
from certest.identification.reports.delta_method import parameter_covariance, static_gains
from certest.identification.reports.model_checks import diagnose
from certest.identification.reports.summary import summarise
from certest.identification.reports.validation import held_out_fit
from certest.identification.runs import Part, run_on
from certest.identification.setting import Setting
from certest.identification.stages import Choice
from certest.regression.estimators.regressor import RobustRegressor

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class PlantModel:
    """A model A(q) y = B(q) u + offset, with p outputs and q inputs.

    `identify` returns it. `method` says how it was fitted, and `method_reason` why.
    """

    setting: Setting
    choice: Choice
    fitted: Evaluation  # the runs, predictions, faults and scores on the fitted records
    own_regressor: RobustRegressor | None = None  # if the coefficients are a regressor's

    @property
    def parts(self) -> list[Part]:
        return self.choice.parts

    @property
    def dynamics(self) -> Dynamics:
        return self.fitted.dynamics

    @property
    def method(self) -> str:
        """Either "arx" or, if any output was fitted by its free run, "output-error"."""
        return "arx" if all(part.method == "arx" for part in self.parts) else "output-error"

    @property
    def method_reason(self) -> str:
        return self.choice.reason

    @property
    def is_regressor(self) -> bool:
        """Whether the coefficients are those of `regressor`, for which the counts are proved."""
        return self.own_regressor is not None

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
        """A row for each lagged signal and then the intercept, and a column for each output."""
        return self.by_term(self.dynamics.parameters)

    def by_term(self, values: Array) -> pd.DataFrame:
        """Label `values`, (n + 1, p) with the offset last, as `coefficients` is."""
        terms, outputs = self._equations.terms, self.setting.records[0].outputs.names
        table = pd.DataFrame(values, [*terms, "intercept"], outputs)
        return table if self.setting.options["fit_intercept"] else table.iloc[:-1]

    @cached_property
    def covariance(self) -> Array:
        """The asymptotic covariance of the parameters, (n + 1, p) raveled, with the offset last."""
        if self.own_regressor:
            return self._equations.covariance(self.own_regressor)
        return parameter_covariance(self.parts)

    @property
    def standard_errors(self) -> pd.DataFrame:
        """The asymptotic standard errors, labelled as `coefficients` is."""
        variances = np.abs(np.diag(self.covariance))
        return self.by_term(np.sqrt(variances).reshape(self.dynamics.parameters.shape))

    def conf_int(self, epsilon: float = 0.05) -> Intervals:
        """Return each coefficient's asymptotic confidence interval.

        Parameters
        ----------
        epsilon : float, default 0.05
            The probability that an interval misses its coefficient: 0.05 gives 95% intervals.

        Returns
        -------
        Intervals
            For the n + 1 rows of `coefficients`, with a first axis of p if y had two dimensions.
        """
        epsilon = miss_probability(epsilon)
        values, errors = self.coefficients.to_numpy().T, self.standard_errors.to_numpy().T
        ends = values[..., None] + errors[..., None] * ndtri(epsilon / 2) * np.array([1, -1])
        claim = (
            "Asymptotic. Each interval holds its coefficient with a probability of about "
            f"{confidence(epsilon)}, if the plant is linear with {self.orders} and the record is "
            "long."
        )
        return self._labelled(ends, claim)

    @cached_property
    def candidates(self) -> pd.DataFrame:
        """The models that were tried: the chosen one, and then the others from the best down."""
        return pd.DataFrame(self.choice.tried)

    @cached_property
    def faults(self) -> pd.DataFrame:
        """A row for each run of bad readings: channel, kind, first, last and their number."""
        return fault_table(self.setting.records, self.fitted.input_kinds, self.fitted.kinds)

    @cached_property
    def warnings(self) -> list[str]:
        """What is wrong with the free run, if anything, and the likely cause."""
        return diagnose(self.fitted, self.held_out, self.is_regressor)

    @cached_property
    def held_out_fit(self) -> pd.DataFrame:
        """The free run's percent fit to held-out readings, beside that of least-squares ARX."""
        return held_out_fit(self)

    @cached_property
    def regressor(self) -> RobustRegressor:
        """The robust equation-error fit at these orders, whichever fit the model is."""
        return self.own_regressor or self._equations.fit_whole(self.fitted.has_faults)

    @property
    def balance_reason(self) -> str:
        """What `balance="auto"` did in `regressor`, and why; otherwise empty."""
        if self.setting.options["balance"] == "auto" and not self.fitted.has_faults:
            return "The plain fit was kept, since no reading is a fault."
        return str(self.regressor.balance_reason_)

    def certificate(self, effort: float = 1.0) -> ModelCertificate:
        """Return the certificate in equations. For the sensors' errors, see `error_bounds`."""
        distance = (
            self.dynamics.parameters - self._equations.dynamics(self.regressor).parameters
        ).T
        scope = "The counts are of equations, and hold for this model."
        if not self.is_regressor:
            scope = (
                "The counts hold for the robust equation-error fit of these orders, not for this "
                "model; error bounds hold for this model."
            )
        if self.warnings:
            scope = f"{' '.join(self.warnings)} No certificate makes such a model good. {scope}"
        distance = distance if self.regressor.fit_intercept else distance[:, :-1]
        return ModelCertificate.of(self.regressor.certificate(effort), distance, scope)

    @property
    def max_outlier_readings(self) -> int:
        """How many bad readings, of all outputs or all inputs at a time, `regressor` survives."""
        return self.regressor.certificate().max_outliers // self.orders.equations_per_reading

    def error_bounds(
        self,
        noise: Any,
        input_noise: Any = 0.0,
        outliers: int = 0,
        *,
        except_faults: bool = False,
        stable: bool = False,
    ) -> Intervals:
        """Certify an interval for each of the plant's coefficients, given the sensors' errors.

        The bounds rest only on what you state. So `identify` must have been given `na`, `nb` and
        `nk`, with lags that include all of the plant's.

        Parameters
        ----------
        noise, input_noise : float or array_like
            The most by which an output, or an input, errs: one number, or one for each channel.
        outliers : int
            How many readings may err by more.
        except_faults : bool
            States that the readings in `faults` may err by more too, beside the `outliers`.
        stable : bool
            States that the plant is stable, which is used if the record alone gives no bound.

        Returns
        -------
        Intervals
            Shaped as those of `conf_int`. Their `margin` bounds the error of this model. If nothing
            can be certified, the ends are infinite and the `claim` says why.

        Examples
        --------
        >>> import numpy as np
        >>> from scipy.signal import lfilter
        >>> import certest as ce
        >>> u, noise = np.random.default_rng(0).uniform(-1, 1, size=(2, 300))
        >>> y = lfilter([0, 2], [1, -0.8], u) + 0.1 * noise
        >>> found = ce.identify(u, y, na=1, nb=1, nk=1).error_bounds(0.1)
        >>> lower, upper = found["y[t-1]"]
        >>> bool(0.75 < lower <= 0.8 <= upper < 0.85)
        True
        """
        errors = SensorErrors.checked(noise, input_noise, outliers, self.dynamics)
        except_faults, stable = flag("except_faults", except_faults), flag("stable", stable)
        faulty = self._equations.touching(self.fitted.input_kinds, self.fitted.kinds)
        excepted = faulty & except_faults
        if self.setting.given.complete:
            ends, claim = certify(self.dynamics, self._equations, excepted, errors, stable)
        else:
            ends, claim = no_bounds(
                f"the orders were searched, and the plant may have more lags than {self.orders}. "
                "Give `identify` values of na, nb and nk that include all of the plant's lags.",
            )
        sentences = [claim, *self.warnings]
        if (faulty & ~excepted).any() and not np.isfinite(ends).all(axis=-1).any():
            sentences.append(
                "If you know that only the listed faults are past the limit, say so "
                "with except_faults=True, or --except-faults."
            )
        return self._labelled(ends, " ".join(sentences))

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
        runs = [self._evaluation([record]).free_run[0] for record in records]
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

    def summary(self) -> Summary:
        """Gather the coefficients, gains, time constants, fits, faults and certificate."""
        return summarise(self)

    def plot(self, u: Any = None, y: Any = None) -> "Figure":
        """Draw the fitted and held-out records, or new ones, with the responses and residuals."""
        from certest.identification.plots.overview import identification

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
    def held_out(self) -> Evaluation | None:
        """The same for the part that `holdout` kept back, run on to from the fitted part."""
        if not self.setting.holds_out:
            return None
        ends, runs = [], []
        for fitted, whole in zip(self.fitted.sound, self.setting.whole, strict=True):
            ends.append(whole.part(len(fitted), len(whole)))
            (later,) = Evaluation(self.parts, ends[-1:], self.fitted.check_inputs).sound
            runs.append(run_on(self.parts, fitted, later.inputs.values))
        return Evaluation(self.parts, ends, self.fitted.check_inputs, runs)

    def __repr__(self) -> str:
        _, outputs, inputs = self.dynamics.taps.shape
        return f"PlantModel({self.orders}, {inputs=}, {outputs=}, method={self.method!r})"

    @cached_property
    def _equations(self) -> Equations:
        return Equations(self.setting.records, self.orders, self.setting.options)

    def _labelled(self, ends: Array, claim: str) -> Intervals:
        table, flat = self.coefficients, self.setting.records[0].outputs.flat
        values, labels = table.to_numpy().T, {"output": list(table), "term": list(table.index)}
        return by_output(values, np.full((*values.shape, 2), ends), claim, flat, **labels)

    def _read(self, u: Any, y: Any) -> list[Record]:
        return self.setting.reader.records(u, y, like=self.setting.records[0])

    def _evaluation(self, records: list[Record], known: Any = None) -> Evaluation:
        for record in records:
            if record.history is None and len(record) <= self.orders.memory:
                raise ValueError(
                    f"The lags reach back {self.orders.memory} samples, but the record to be "
                    f"scored has only {len(record)}."
                )
        return Evaluation(self.parts, records, self.fitted.check_inputs)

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
