"""An interval estimator that is corrected, and certified, on samples of known truth."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from math import ceil
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from certest.common.archive import storable
from certest.common.checks import Array, fraction
from certest.common.frames import check_row_labels
from certest.common.names import or_numbered
from certest.common.summary import Section, Summary, assuming
from certest.common.wording import ceiling, confidence
from certest.inverse.calibration.conformal import allowed_misses
from certest.inverse.calibration.correction import Correction, Predictors, Projection
from certest.inverse.calibration.performance import Performance, performance_table
from certest.inverse.calibration.samples import known_truths, sample_numbers
from certest.inverse.estimators.estimator_base import (
    Estimator,
    VacuousRadiusWarning,
    require_progress,
    wants_weakness_warnings,
)
from certest.inverse.estimators.model_readings import flattened, model_readings
from certest.inverse.intervals.estimator import IntervalEstimator
from certest.inverse.intervals.result import IntervalRecovery, interval_recovery

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Of the diagonal of the box that the samples span. On four real data sets, with 20 samples, this
# flags under 3% of like samples. Any more passes pure tissue after mixtures of at most 70%.
_MOST_EXTRAPOLATION = 1 / 7
_MOST_MISFIT = 2  # times the largest among the samples
_MOST_FOLDS = 25
_CHUNK = 20_000  # observations between two reports of progress
_NO_MISSING = (
    "Calibration takes no missing readings, since its regressions use every reading. Leave out "
    "the incomplete observations, or design and calibrate without those readings."
)


@storable
@dataclass(frozen=True, eq=False, repr=False)
class CalibratedEstimator(Estimator):
    """An interval estimator that `IntervalEstimator.calibrate` has corrected on known samples.

    If a new observation is exchangeable with those samples, its intervals miss with probability at
    most `epsilon`, whatever is wrong with the matrix and the noise.

    Parameters
    ----------
    problem, epsilon : object
        As in `Estimator`.
    uncalibrated : IntervalEstimator
        The estimator that was calibrated.
    observations, truths : ndarray
        The calibration samples, which a saved file contains too.
    groups : ndarray of int
        The sample that each row measures.
    groups_stated : bool
        Whether the groups were given. Otherwise they are the rows of equal truth.
    notes : dict
        As in `Estimator`.

    Attributes
    ----------
    before, after : object
        The `error`, `width` and `coverage` of each quantity on the samples, with the `estimates`,
        `lower` and `upper` behind them. `after` is cross-validated.
    sample_count : int
        The number of samples, with the repeats of one counted once.
    least_epsilon : float
        The least epsilon that so many samples can prove.

    References
    ----------
    V. Vovk, A. Gammerman and G. Shafer, "Algorithmic Learning in a Random World", 2005.
    """

    uncalibrated: IntervalEstimator
    observations: NDArray[Any]
    truths: Array
    groups: NDArray[np.intp]
    groups_stated: bool

    contradiction: ClassVar[str] = (
        "their estimates or residuals lie far outside the calibrated range, so no bound covers "
        "them. Check their units, or calibrate on samples like them."
    )

    @property
    def method(self) -> str:
        return "calibrated interval estimate"

    @property
    def observation_shape(self) -> tuple[int, ...]:
        return self.uncalibrated.observation_shape

    @property
    def simultaneous(self) -> bool:
        """Whether all intervals hold together, as the uncalibrated estimator's do."""
        return self.uncalibrated.simultaneous

    @property
    def prior_ranges(self) -> tuple[Array, Array]:
        """(nu,), (nu,): each quantity's ends over the signal set, without any data."""
        return self.uncalibrated.prior_ranges

    @property
    def sample_count(self) -> int:
        """The number of calibration samples, with the repeats of one counted once."""
        return int(self.groups.max()) + 1

    @property
    def least_epsilon(self) -> float:
        """The least epsilon that so many samples can prove: 1 / (n + 1)."""
        return 1 / (self.sample_count + 1)

    @property
    def vacuous(self) -> bool:
        """Whether the samples are too few for `epsilon`, so that intervals are the set's ranges."""
        return not allowed_misses(self.sample_count, self.epsilon)

    def check(self) -> None:
        """Raise unless the samples fit the estimator. The intervals are proved anew from them."""
        fraction("epsilon", self.epsilon)
        self.uncalibrated.check()
        known_truths(self.uncalibrated, self.truths, len(self._known.estimate))
        if self.groups.shape != (len(self.truths),) or not np.bincount(self.groups).all():
            raise ValueError("its groups do not number its samples")

    @cached_property
    def _known(self) -> Any:
        """The uncalibrated estimates of the calibration samples."""
        return self.uncalibrated._estimated(self.observations)

    def _predictors(self, found: IntervalRecovery) -> Predictors:
        """Readings are in units of their declared noise, and the fit replaces suspect ones."""
        noise, m = self.problem.noise, len(self.problem.A)
        scales = np.sqrt(noise.variances(m)) + noise.limits(m)
        readings = found.fitted + _residuals(found)
        return Predictors(found.estimate, readings / (scales if scales.all() else 1))

    def _fitted_to(self, rows: Any) -> Correction:
        known = self._predictors(self._known)[rows]
        return Correction(known, self.truths[rows], self.groups[rows], self.groups_stated)

    @cached_property
    def _correction(self) -> Correction:
        return self._fitted_to(slice(None))

    @cached_property
    def _extrapolation_limits(self) -> Array:
        """(nu,): how far one estimate alone may lie outside the range of the samples' estimates."""
        both = np.array([self._known.estimate, self.truths])
        spans = np.ptp(both, axis=1).max(axis=0) + 1e-6 * np.abs(both).max(axis=(0, 1)) + 1e-100
        return np.asarray(_MOST_EXTRAPOLATION * np.sqrt(len(spans)) * spans)

    def _is_far(self, found: IntervalRecovery) -> NDArray[np.bool_]:
        """A set such as the simplex confines the estimates, so the residuals are compared too."""
        known = self._known
        inside = np.clip(found.estimate, known.estimate.min(axis=0), known.estimate.max(axis=0))
        distances = np.linalg.norm((found.estimate - inside) / self._extrapolation_limits, axis=1)
        rounding = 1e-6 * np.linalg.norm(known.fitted, axis=1).max()
        most_misfit = _MOST_MISFIT * np.linalg.norm(_residuals(known), axis=1).max() + rounding
        return np.asarray(
            (distances > 1) | (np.linalg.norm(_residuals(found), axis=1) > most_misfit)
        )

    @cached_property
    def _projection(self) -> Projection:
        errors = self._correction.predict(self._correction.known) - self.truths
        return Projection(self.problem, errors.std(axis=0) + 1e-2 * np.ptp(self.truths, axis=0))

    def _inside(self, corrected: Array, signals: Array) -> Array:
        return np.clip(self._projection(corrected, signals), *self.prior_ranges)

    def recover_checked(
        self,
        omega: ArrayLike,
        progress: Callable[[int], object] | None = None,
        *,
        sigma: None = None,
        missing: str = "raise",
    ) -> IntervalRecovery:
        """Correct the estimates, and give them intervals that are proved by ranks.

        Parameters
        ----------
        omega : array_like
            One observation, or a batch.
        progress : callable, optional
            Called now and then with the number of observations that are done.
        sigma, missing : object
            These options of uncalibrated intervals are refused, since every observation must be
            treated as the calibration samples were.

        Returns
        -------
        IntervalRecovery
            `contradicts` marks the observations that lie far outside the calibrated range.

        Examples
        --------
        >>> import numpy as np, certest as ce
        >>> rng = np.random.default_rng(0)
        >>> A, x = rng.uniform(size=(8, 2)), rng.uniform(size=(40, 2))
        >>> readings = 1.2 * x @ A.T + rng.normal(0, 0.01, (40, 8))
        >>> signals = ce.Polyhedron.nonnegative(2)
        >>> problem = ce.InverseProblem(A, noise=ce.Gaussian(0.01), signals=signals)
        >>> calibrated = ce.design_intervals(problem).calibrate(readings, x)
        >>> calibrated.recover_checked([1.2 * A @ [0.3, 0.6], A @ [5, 5]]).contradicts
        array([False,  True])
        """
        if sigma is not None:
            raise ValueError(
                "A calibrated estimator takes no sigma for each cell: its widths come from the "
                "errors on the calibration samples. Leave sigma out, or use `uncalibrated`."
            )
        if missing != "raise":
            raise ValueError(_NO_MISSING)
        require_progress(progress)
        return self._recover(omega, progress, with_ends=True).labelled_as(omega)

    def _estimated(self, omega: ArrayLike) -> IntervalRecovery:
        return self._recover(omega, None, with_ends=False)

    def _recover(
        self, omega: ArrayLike, progress: Callable[[int], object] | None, with_ends: bool
    ) -> IntervalRecovery:
        batch, shape = _as_given(self.uncalibrated, omega)
        parts = []
        for first in range(0, len(batch), _CHUNK):
            parts.append(self._recover_chunk(batch[first : first + _CHUNK], with_ends))
            if progress:
                progress(min(first + _CHUNK, len(batch)))
        arrays = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        return interval_recovery(self, arrays.pop("readings")[:, None], shape, 0.0, **arrays)

    def _recover_chunk(self, batch: NDArray[Any], with_ends: bool) -> dict[str, Any]:
        found: Any = self.uncalibrated._estimated(batch)
        new, is_far = self._predictors(found), self._is_far(found)
        estimate = self._inside(self._correction.predict(new), found.signal)
        ranges = np.array(self.prior_ranges)
        lower, upper = np.repeat(ranges[:, None], len(estimate), axis=1)
        if with_ends:
            lower[~is_far], upper[~is_far] = self._correction.ends(
                new[~is_far], self.epsilon, self.simultaneous, ranges
            )
        return {
            "estimate": estimate,
            "contradicts": is_far,
            "lower": np.minimum(lower, estimate),
            "upper": np.maximum(upper, estimate),
            "suspects": found.suspects,
            "signal": found.signal,
            "readings": found.readings,
        }

    @cached_property
    def before(self) -> Performance:
        """How the uncalibrated estimator does on the calibration samples, each taken alone."""
        found = self.uncalibrated.recover_checked(self.observations)
        lower, upper, sound = found.lower, found.upper, ~found.unexplained
        if found.batch_test.rejects_model and sound.any():
            alone = self.uncalibrated.recover_checked(self.observations[sound])
            lower[sound], upper[sound] = alone.lower, alone.upper
        return Performance(self.truths, found.estimate, lower, upper, found.unexplained)

    @cached_property
    def after(self) -> Performance:
        """The same after calibration, by cross-validation over the samples.

        Where the samples that remain are too few for `epsilon`, they give the level that they can.
        """
        known, ranges = self._correction.known, np.array(self.prior_ranges)
        folds, corrected = self.groups % _MOST_FOLDS, known.estimates.copy()
        ends = np.repeat(ranges[:, None], len(folds), axis=1)
        for fold in np.unique(folds) if self.sample_count > 1 else ():
            rest, held = self._fitted_to(folds != fold), folds == fold
            epsilon = max(self.epsilon, 1 / (len(np.unique(rest.groups)) + 1))
            corrected[held] = rest.predict(known[held])
            ends[:, held] = rest.ends(known[held], epsilon, self.simultaneous, ranges)
        estimates = self._inside(corrected, self._known.signal)
        lower, upper = np.minimum(ends[0], estimates), np.maximum(ends[1], estimates)
        return Performance(self.truths, estimates, lower, upper, np.zeros(len(folds), dtype=bool))

    @property
    def promise(self) -> str:
        """What the intervals cover, as a sentence."""
        if self.vacuous:
            least = ceiling(self.least_epsilon, 2)
            return (
                f"A level of {confidence(self.epsilon)} needs {ceil(1 / self.epsilon - 1 - 1e-9)} "
                f"calibration samples, so the intervals are only the ranges of the signal set. "
                f"With {self.sample_count}, the level that can be proved is {confidence(least)}: "
                f"calibrate with an epsilon of {least:g}."
            )
        whole = "all its intervals hold the true values together"
        claim = whole if self.simultaneous else "each interval, taken alone, holds the true value"
        return (
            "For a new observation like the calibration samples, with probability at least "
            f"{confidence(self.epsilon)} over the draw of it and of them, {claim}."
        )

    def assumptions(self) -> list[str]:
        return [
            "new observations and calibration samples are exchangeable: drawn from one "
            "population, and measured in one way",
            "the estimator was designed without the calibration samples",
            "each true value lies within the range that the signal set allows",
        ]

    @property
    def claim(self) -> str:
        return self.promise if self.vacuous else f"Proved by ranks. {self.promise}"

    def summary(self) -> Summary:
        """The promise, and a table of error, width and coverage before and after calibration."""
        rows, count = len(self.truths), self.sample_count
        names = or_numbered(self.notes.get("targets"), "x", len(self.problem.B))
        lines = [
            f"Interval estimate of {len(names)} quantities from {self.observation_shape[-1]} "
            f"readings, calibrated on {count} sample{'s' * (count > 1)}."
        ]
        if rows > count:
            reason = "group" if self.groups_stated else "truth"
            lines.append(f"Of the {rows} observations, those of one {reason} count as one sample.")
        heading = Section("\n".join([*lines, self.promise]))
        performance = performance_table(names, self.before, self.after)
        return Summary([heading, *performance, assuming(self.assumptions())])

    def plot(self) -> "Figure":
        """Draw the errors and intervals of the calibration samples, before and after.

        Returns
        -------
        matplotlib.figure.Figure
            A mislabelled sample stands out in it.
        """
        from certest.inverse.plots.calibration_errors import calibration

        names = or_numbered(self.notes.get("targets"), "x", len(self.problem.B))
        return calibration(names, self.before, self.after, self.promise * self.vacuous)

    def __repr__(self) -> str:
        return (
            f"CalibratedEstimator(quantities={len(self.problem.B)}, samples={self.sample_count}, "
            f"epsilon={self.epsilon:g}, simultaneous={self.simultaneous})"
        )


def calibrated(
    estimator: IntervalEstimator, observations: Any, truths: Any, groups: Any, epsilon: float | None
) -> CalibratedEstimator:
    """See `IntervalEstimator.calibrate`."""
    epsilon = estimator.epsilon if epsilon is None else fraction("epsilon", epsilon)
    check_row_labels(observations=observations, truths=truths, groups=groups)
    batch, shape = _as_given(estimator, observations)
    if len(shape) > 1:
        raise ValueError(f"observations must have one row for each sample, not the axes {shape}.")
    values, names = known_truths(estimator, truths, len(batch))
    result = CalibratedEstimator(
        estimator.problem,
        epsilon,
        estimator,
        batch,
        values,
        sample_numbers(groups, values),
        groups is not None,
        notes={"observations": estimator.notes.get("observations"), "targets": names},
    )
    if result.vacuous and wants_weakness_warnings.get():
        warnings.warn(result.promise, VacuousRadiusWarning, stacklevel=3)
    return result


def _as_given(estimator: IntervalEstimator, omega: Any) -> tuple[NDArray[Any], tuple[int, ...]]:
    """A checked, flat batch that the estimator accepts again, and its leading axes."""
    problem, names = estimator.problem, estimator.notes.get("observations")
    batch, shape = model_readings(
        problem, flattened(problem, omega), estimator.observation_shape, names, allow_missing=True
    )
    for row, *_, column in np.argwhere(np.isnan(batch)):
        raise ValueError(f"Observation {row + 1} lacks reading {column + 1}. {_NO_MISSING}")
    if not problem.is_complex:
        return batch, shape
    real, imaginary = np.split(batch, 2, axis=-1)
    return real + 1j * imaginary, shape


def _residuals(found: IntervalRecovery) -> Array:
    """(B, m), with 0 for the readings that the fit left out."""
    parts = found.readings.shape[1] // found.suspects.shape[1]  # 2 for complex readings
    unused = np.tile(found.suspects, parts) | np.isnan(found.readings)
    return np.where(unused, 0, found.readings - found.fitted)
