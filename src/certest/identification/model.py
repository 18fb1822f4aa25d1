"""What a user does with an identified model: run it, score it, bound it and save it."""

from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.signal import StateSpace
from scipy.special import ndtri

from certest.common import archive
from certest.common.checks import Array, count, flag, miss_probability, nonnegative
from certest.common.intervals import Intervals, by_output
from certest.common.summary import Summary
from certest.common.wording import confidence
from certest.identification.certified.sensor_bounds import SensorErrors, certify, no_bounds
from certest.identification.evaluation import Evaluation
from certest.identification.fitted_plant import FittedPlant
from certest.identification.readings.records import Record, is_several
from certest.identification.reports.model_summary import summarise, summarise_saved
from certest.identification.reports.prediction_errors import error_covariance, forecast_deviations
from certest.identification.reports.validation import held_out_fit
from certest.identification.saved_plant import SavedPart, SavedPlant, SavedSetting
from certest.identification.stages import Choice

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class PlantModel(FittedPlant):  # numpydoc ignore=PR01
    """A linear dynamic model with p outputs and q inputs, as `identify` returns it.

    It is y[t] = offset + sum_i a[i-1] y[t-i] + sum_j b[j] u[t-nk-j].

    Attributes
    ----------
    method, method_reason : str
        Either "arx" or "output-error", and why that was chosen.
    orders : Orders
        It has `na`, and an `nb` and an `nk` for each input.
    a, b, offset : ndarray
        The coefficients, of shapes (na, p, p), (nb, p, q) and (p,). `b[j]` follows each input's own
        `nk`, and is 0 past its `nb`.
    coefficients, standard_errors : pandas.DataFrame
        A row for each lagged signal and then the intercept, and a column for each output.
    poles : ndarray
        The poles, largest first. `stable` says whether all lie inside the unit circle.
    gain : ndarray of shape (p, q)
        The lasting change of each output for a unit step of each input.
    sample_time : float or None
        In seconds, if the records had dates.
    faults : pandas.DataFrame
        A row for each run of bad readings, with its channel, kind, first and last label, and size.
    held_out_fit : pandas.DataFrame
        The free run's percent fit to held-out readings, beside that of least-squares ARX.
    candidates : pandas.DataFrame
        The models that were tried, from the chosen one down. `relative_error` is the held-out
        error over that of the chosen model. A choice by prediction has `bic` in its place.
    one_step_fit, free_run_fit : ndarray of shape (p,)
        The percent fits on the fitted records, as in `scores`.
    warnings : list of str
        What is wrong with the free run, if anything, and the likely cause.
    regressor : RobustRegressor
        The robust ARX fit of these orders, which is the model only with ``method="arx"``.
        `balance_reason` says what ``balance="auto"`` did in it.
    max_outlier_readings : int
        How many bad readings `regressor` is certified to survive.

    Examples
    --------
    >>> import numpy as np, certest as ce
    >>> from scipy.signal import lfilter
    >>> u, noise = np.random.default_rng(0).normal(size=(2, 500))
    >>> model = ce.identify(u, lfilter([0, 1], [1, -0.5], u) + 0.01 * noise)
    >>> model.gain.round(1), model.simulate(np.ones(4)).round(2) + 0
    (array([[2.]]), array([0.  , 1.  , 1.5 , 1.75]))
    """

    @cached_property
    def held_out_fit(self) -> pd.DataFrame:
        """The free run's percent fit to held-out readings, beside that of least-squares ARX."""
        if self.saved:
            return pd.DataFrame(self.saved.held_out_fit, self.coefficients.columns)
        return held_out_fit(self)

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
        `nk`, with lags that include all of the plant's. The plant must be linear, and nothing but
        its inputs may move it.

        Parameters
        ----------
        noise, input_noise : float or array_like
            The most by which an output, or an input, errs: one number, or one for each channel.
        outliers : int
            How many readings may err by more. A reading is all outputs, or all inputs, at one time.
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
        """Predict each output one step ahead, from the measured past.

        Parameters
        ----------
        u, y : array, data frame, or list of them
            New records, in the form that `identify` takes.

        Returns
        -------
        ndarray or list of ndarray
            Shaped like `y`, with NaN until the lags have filled.

        Examples
        --------
        >>> import numpy as np, certest as ce
        >>> from scipy.signal import lfilter
        >>> u, noise = np.random.default_rng(0).normal(size=(2, 500))
        >>> y = lfilter([0, 1], [1, -0.5], u) + 0.01 * noise
        >>> predicted = ce.identify(u, y).predict(u, y)
        >>> print(predicted[0], np.nanstd(y - predicted).round(2))
        nan 0.01
        """
        evaluation = self.evaluate(u, y)
        return self._as_given(evaluation.one_step, evaluation.records, is_several(y))

    def simulate(self, u: Any, y: Any = None, steps: int = 0) -> Array | list[Array]:
        """Run the model on `u` alone, feeding back its own outputs.

        While a delay fills, the inputs are taken to have been held at their first values.

        Parameters
        ----------
        u : array, data frame, list of them, or None
            The inputs, or None for a model that has none.
        y : array, data frame, or list of them, optional
            Outputs as long as `u` give the initial state. Shorter ones are the past: the result
            repeats them, and runs on with a forecast of any slow disturbance. Without `y`, all is
            0 before the start.
        steps : int, default 0
            For a model with no input, how many samples to forecast after `y`.

        Returns
        -------
        ndarray or list of ndarray
            The outputs, with a row for each sample.

        Examples
        --------
        >>> import numpy as np, certest as ce
        >>> from scipy.signal import lfilter
        >>> u, noise = np.random.default_rng(0).normal(size=(2, 500))
        >>> y = lfilter([0, 1], [1, -0.5], u) + 0.01 * noise
        >>> model = ce.identify(u, y)
        >>> model.simulate(np.ones(4))[1:].round(2)
        array([1.  , 1.5 , 1.75])

        To run on from the record, give its outputs as the past.

        >>> print(model.simulate(np.append(u, np.ones(50)), y)[-1].round(1))
        2.0
        """
        records = self._extended(self._read(u, y), steps)
        runs = [self._evaluation([record]).free_run[0] for record in records]
        return self._as_given(runs, records, is_several(u) or is_several(y))

    def predict_interval(
        self, u: Any, y: Any = None, epsilon: float = 0.05, steps: int = 0
    ) -> Intervals:
        """Simulate one record, with an interval for each of its readings.

        With inputs, the width comes from the free run's errors on the fitted or the held-out
        readings, whichever are larger. Without inputs, it grows with the horizon of the forecast.
        The intervals are approximate, and are too narrow if the plant drifts from its record, as
        real plants often do. Check them on a later record.

        Parameters
        ----------
        u : array, data frame or None
            The inputs, or None for a model that has none.
        y : array or data frame, optional
            As in `simulate`. Without it, the plant starts at rest, at the first inputs.
        epsilon : float, default 0.05
            The probability that an interval misses: 0.05 gives 95% intervals.
        steps : int, default 0
            For a model with no input, how many samples to forecast after `y`.

        Returns
        -------
        Intervals
            A row for each sample that is simulated. A past that `y` gives is left out.

        Examples
        --------
        >>> import numpy as np, certest as ce
        >>> from scipy.signal import lfilter
        >>> u, noise = np.random.default_rng(0).normal(size=(2, 500))
        >>> model = ce.identify(u, lfilter([0, 1], [1, -0.5], u) + 0.1 * noise)
        >>> model.predict_interval(np.ones(20))[-1].round(1)
        array([1.8, 2.2])
        """
        epsilon = miss_probability(epsilon)
        if is_several(u) or is_several(y):
            raise ValueError("predict_interval takes one record at a time.")
        (record,) = self._extended(self._read(u, y), steps)
        labels = pd.RangeIndex(len(record.rows)) if steps else record.labels
        run = self._evaluation([record if record.history else replace(record, history=None)])
        first = record.history or (0 if self.orders.nb else self.orders.memory)
        shown = record.rows >= first
        middle = run.free_run[0][record.rows[shown]]
        deviations = forecast_deviations(self.dynamics, self._error_covariance, len(record))
        margins = -ndtri(epsilon / 2) * deviations[record.rows[shown] - first]
        claim = (
            "Asymptotic. Each interval holds its reading with a probability of about "
            f"{confidence(epsilon)}, if that is no fault, the errors are nearly normal, and the "
            "plant and its disturbances are as they were in the fitted record."
        )
        ends, outputs = np.stack([middle - margins, middle + margins], axis=-1), record.outputs
        flat = self.setting.records[0].outputs.flat
        return by_output(middle, ends, claim, flat, sample=labels[shown], output=outputs.names)

    def scores(self, u: Any = None, y: Any = None) -> pd.DataFrame:
        """Return the fit in percent, a row for each output, on new records or on the fitted ones.

        Parameters
        ----------
        u, y : array, data frame, or list of them, optional
            New records, in the form that `identify` takes.

        Returns
        -------
        pandas.DataFrame
            `one_step` and `free_run` are ``100 (1 - |y - fit| / |y - mean y|)``. Faults in y spoil
            those even for the true model, so the ``robust_`` forms use median sizes, and
            `without_faults` is the free run's fit to the other readings.

        Examples
        --------
        >>> import numpy as np, certest as ce
        >>> from scipy.signal import lfilter
        >>> u, noise = np.random.default_rng(0).normal(size=(2, 500))
        >>> y = lfilter([0, 1], [1, -0.5], u) + 0.01 * noise
        >>> model = ce.identify(u[:300], y[:300])
        >>> print(model.scores(u[300:], y[300:]).loc["y", "free_run"].round())
        99.0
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
        """Return the model in SciPy's state-space form, without the offset.

        Parameters
        ----------
        dt : float, optional
            The sample time. By default it is the model's, or else 1.

        Returns
        -------
        scipy.signal.StateSpace
            A discrete-time system.

        Examples
        --------
        >>> import numpy as np, certest as ce
        >>> from scipy.signal import lfilter
        >>> u, noise = np.random.default_rng(0).normal(size=(2, 500))
        >>> y = lfilter([0, 1], [1, -0.5], u) + 0.01 * noise
        >>> system = ce.identify(u, y).to_scipy(dt=0.1)
        >>> print(system.dt, np.linalg.eigvals(system.A).max().round(2))
        0.1 0.5
        """
        return StateSpace(*self._state_space(dt), dt=dt or self.sample_time or 1.0)

    def to_control(self, dt: float | None = None) -> Any:
        """Return the model in python-control's state-space form, without the offset.

        Parameters
        ----------
        dt : float, optional
            The sample time. By default it is the model's, if that is known.

        Returns
        -------
        control.StateSpace
            A discrete-time system with the channels' names.

        Examples
        --------
        >>> import numpy as np, certest as ce
        >>> from scipy.signal import lfilter
        >>> u, noise = np.random.default_rng(0).normal(size=(2, 500))
        >>> y = lfilter([0, 1], [1, -0.5], u) + 0.01 * noise
        >>> print(ce.identify(u, y).to_control().dcgain().round(1))
        2.0
        """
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
        """Gather the coefficients, gains, time constants, fits, faults and certificate.

        Returns
        -------
        Summary
            It prints as a report. Standard errors are asymptotic. Beside `coefficients`,
            `standard_errors`, `held_out_fit`, `faults`, `candidates` and `warnings`, it has:

            - `conf_int` and `p_values`, for the coefficients;
            - `gains`, with a row for each output and input, and the ends of a 95% interval;
            - `modes`, with a row for each real pole or pair, and its time constant and period;
            - `scores` and `holdout_scores`, as `scores` gives them;
            - `residual_test`, the p-value that past inputs explain nothing more;
            - `max_outlier_readings` and `explanation`, from the certificate.

        Examples
        --------
        >>> import numpy as np, certest as ce
        >>> from scipy.signal import lfilter
        >>> u, noise = np.random.default_rng(0).normal(size=(2, 500))
        >>> y = lfilter([0, 1], [1, -0.5], u) + 0.01 * noise
        >>> summary = ce.identify(u, y).summary()
        >>> print(summary.gains["gain"].round(1).tolist(), summary.warnings)
        [2.0] []
        """
        return (summarise if self.has_data else summarise_saved)(self, self.held_out_fit)

    def save(self, path: str | PathLike[str], with_data: bool = False) -> None:
        """Write the model to a file, for `certest.load` and ``certest predict``.

        By default the file holds no sample of the records. The loaded model still simulates,
        predicts and scores new records, and has its coefficients, gains and intervals. Its faults,
        certificate and error bounds need the records, and raise an error that says so.

        Parameters
        ----------
        path : str or path-like
            The file, whose name usually ends in ``.npz``.
        with_data : bool, default False
            Whether to store the records too, so that all methods work after loading.

        Examples
        --------
        >>> import pathlib, tempfile
        >>> import numpy as np, certest as ce
        >>> from scipy.signal import lfilter
        >>> u, noise = np.random.default_rng(0).normal(size=(2, 500))
        >>> y = lfilter([0, 1], [1, -0.5], u) + 0.01 * noise
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     ce.identify(u, y).save(pathlib.Path(folder, "plant.npz"))
        ...     loaded = ce.load(pathlib.Path(folder, "plant.npz"))
        >>> loaded.gain.round(1)
        array([[2.]])
        """
        if flag("with_data", with_data) and not self.has_data:
            raise archive.RowsNotSavedError
        saved = SavedPlant(
            setting=SavedSetting.of(self.setting, with_data),
            parts=tuple(map(SavedPart.of, self.parts)),
            check_inputs=self.evaluation.check_inputs,
            is_regressor=self.is_regressor,
            reason=self.method_reason,
            candidates=tuple(self.choice.tried),
            covariance=self.covariance,
            error_covariance=self._error_covariance,
            held_out_fit={str(name): each.to_numpy() for name, each in self.held_out_fit.items()},
            holds_out=self.holds_out,
            warnings=tuple(self.warnings),
            longest_record=self.longest_record,
        )
        archive.write(path, saved)

    def plot(self, u: Any = None, y: Any = None) -> "Figure":
        """Draw the records beside the free run, the step and frequency responses, and residuals.

        Parameters
        ----------
        u, y : array, data frame, or list of them, optional
            New records, which are drawn after the fitted ones in place of any held-out part.

        Returns
        -------
        matplotlib.figure.Figure
            The figure, which `savefig` writes to a file.

        Examples
        --------
        >>> import numpy as np, certest as ce
        >>> from scipy.signal import lfilter
        >>> u, noise = np.random.default_rng(0).normal(size=(2, 500))
        >>> y = lfilter([0, 1], [1, -0.5], u) + 0.01 * noise
        >>> figure = ce.identify(u, y, holdout=0.3).plot()
        """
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

    def __repr__(self) -> str:
        _, outputs, inputs = self.dynamics.taps.shape
        return f"PlantModel({self.orders}, {inputs=}, {outputs=}, method={self.method!r})"

    @cached_property
    def _error_covariance(self) -> Array:
        if self.saved:
            return self.saved.error_covariance
        return error_covariance(self, self.held_out_fit["model"].to_numpy())

    def _read(self, u: Any, y: Any) -> list[Record]:
        return self.setting.reader.records(u, y, like=self.setting.records[0])

    def _extended(self, records: list[Record], steps: int) -> list[Record]:
        if not count("steps", steps, 0):
            return records
        if self.orders.nb:
            raise ValueError("steps is for a series with no input; give the inputs to come in u.")
        return [record.extended(steps) for record in records]

    def _evaluation(self, records: list[Record]) -> Evaluation:
        for record in records:
            if record.history is None and len(record) <= self.orders.memory:
                raise ValueError(
                    f"The lags reach back {self.orders.memory} samples, but the record to be "
                    f"scored has only {len(record)}."
                )
        return Evaluation(self.parts, records, self.evaluation.check_inputs)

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


def restored_plant(saved: SavedPlant) -> PlantModel:
    """Return the model that was `saved`."""
    setting, parts = saved.setting.restored(), [part.restored() for part in saved.parts]
    # A file gives the orders of several inputs back as tuples.
    tried = [
        {name: list(value) if isinstance(value, tuple) else value for name, value in row.items()}
        for row in saved.candidates
    ]
    choice = Choice(parts, saved.reason, tried)
    evaluation = Evaluation(parts, setting.records, saved.check_inputs)
    model = PlantModel(setting, choice, evaluation, saved=saved)
    model.conf_int()  # it fails unless the names, coefficients and covariance agree in shape
    return model
