"""The state of an identified model: its coefficients, their errors, its faults and certificate."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import ndtri

from certest.common.archive import RowsNotSavedError
from certest.common.checks import Array, miss_probability
from certest.common.intervals import Intervals, by_output
from certest.common.wording import confidence
from certest.identification.arx import Dynamics, Orders
from certest.identification.certified.equations import Equations, ModelCertificate
from certest.identification.evaluation import Evaluation
from certest.identification.readings.faults import fault_table
from certest.identification.reports.delta_method import parameter_covariance, static_gains
from certest.identification.reports.model_checks import diagnose
from certest.identification.runs import Part, run_on
from certest.identification.saved_plant import SavedPlant
from certest.identification.setting import Setting
from certest.identification.stages import Choice
from certest.regression.estimators.regressor import RobustRegressor


@dataclass(frozen=True, eq=False, repr=False)
class FittedPlant:
    """What the reports and figures read of a `PlantModel`, whose docstring lists the attributes."""

    setting: Setting
    choice: Choice
    evaluation: Evaluation  # on the fitted records
    own_regressor: RobustRegressor | None = None  # if the coefficients are a regressor's
    saved: SavedPlant | None = None  # if it was loaded from a file

    @property
    def has_data(self) -> bool:
        """Whether it has the fitted records, which a saved model holds only if asked to."""
        return self.saved is None or bool(self.saved.setting.records)

    @property
    def fitted(self) -> Evaluation:
        """The runs, predictions, faults and scores on the fitted records."""
        if not self.has_data:
            raise RowsNotSavedError
        return self.evaluation

    @property
    def holds_out(self) -> bool:
        """Whether `holdout` kept back a part of the records."""
        return self.saved.holds_out if self.saved else self.setting.holds_out

    @property
    def longest_record(self) -> int:
        """The number of samples in the longest fitted record."""
        return self.saved.longest_record if self.saved else max(map(len, self.setting.records))

    @property
    def parts(self) -> list[Part]:
        return self.choice.parts

    @property
    def dynamics(self) -> Dynamics:
        return self.evaluation.dynamics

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
        return self.saved.is_regressor if self.saved else self.own_regressor is not None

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
        if self.saved:
            return self.saved.covariance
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

        Examples
        --------
        >>> import numpy as np, certest as ce
        >>> from scipy.signal import lfilter
        >>> u, noise = np.random.default_rng(0).normal(size=(2, 500))
        >>> y = lfilter([0, 1], [1, -0.5], u) + 0.01 * noise
        >>> ce.identify(u, y).conf_int()["y[t-1]"].round(2)
        array([0.5, 0.5])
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
        if self.saved:
            return list(self.saved.warnings)
        return diagnose(self.fitted, self.held_out, self.is_regressor)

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
        """Certify how many bad equations the robust ARX fit of these orders survives.

        For bounds in terms of the sensors' errors, see `error_bounds`.

        Parameters
        ----------
        effort : float, default 1
            The work to spend on raising the count, as in `certify_outliers`.

        Returns
        -------
        OutlierCertificate
            Its counts are of equations, and its `noise` is the error of an equation.

        References
        ----------
        L. Bako, "On a class of optimization-based robust estimators".

        Examples
        --------
        >>> import numpy as np, certest as ce
        >>> from scipy.signal import lfilter
        >>> u, noise = np.random.default_rng(0).normal(size=(2, 500))
        >>> y = lfilter([0, 1], [1, -0.5], u) + 0.01 * noise
        >>> ce.identify(u, y, method="arx").certificate().max_outliers > 50
        True
        """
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

    @cached_property
    def held_out(self) -> Evaluation | None:
        """The evaluation on the part that `holdout` kept back, run on to from the fitted part."""
        if not self.setting.holds_out:
            return None
        ends, runs = [], []
        for fitted, whole in zip(self.fitted.sound, self.setting.whole, strict=True):
            ends.append(whole.part(len(fitted), len(whole)))
            (later,) = Evaluation(self.parts, ends[-1:], self.fitted.check_inputs).sound
            runs.append(run_on(self.parts, fitted, later.inputs.values))
        return Evaluation(self.parts, ends, self.fitted.check_inputs, runs)

    @cached_property
    def _equations(self) -> Equations:
        return Equations(self.setting.records, self.orders, self.setting.options)

    def _labelled(self, ends: Array, claim: str) -> Intervals:
        table, flat = self.coefficients, self.setting.records[0].outputs.flat
        values, labels = table.to_numpy().T, {"output": list(table), "term": list(table.index)}
        return by_output(values, np.full((*values.shape, 2), ends), claim, flat, **labels)
