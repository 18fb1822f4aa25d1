"""The interval estimator: fixed tests, and for each observation the ranges that they leave."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from certest.common.archive import storable
from certest.common.checks import Array, choice, nonnegative, real_array
from certest.common.summary import Section, Summary, assuming
from certest.common.threads import blas_threads_for, in_parallel
from certest.common.wording import confidence
from certest.inverse.estimators.estimator_base import Estimator, require_progress
from certest.inverse.estimators.model_readings import contradicting_step, flattened, model_readings
from certest.inverse.intervals.cells import Cells, own_cells
from certest.inverse.intervals.contrasts import central_signals
from certest.inverse.intervals.diagnosis import Diagnosis, diagnosed
from certest.inverse.intervals.procedure import Plan, Procedure
from certest.inverse.intervals.result import IntervalRecovery, interval_recovery
from certest.inverse.models.noise import Poisson
from certest.inverse.models.problem import InverseProblem
from certest.inverse.models.replicates import Specimens

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from certest.inverse.calibration.calibrated import CalibratedEstimator

_LARGEST_REDESIGNED = 2000  # quantities times unknowns


@storable
@dataclass(frozen=True, eq=False, repr=False)
class IntervalEstimator(Estimator):
    """An estimator with certified intervals, as `design_intervals` returns it.

    For every signal in the set, the intervals miss with probability at most `epsilon`. That is for
    all quantities together if `simultaneous`, and otherwise for each on its own.

    Parameters
    ----------
    problem, epsilon, simultaneous, outliers, typical, samples, redrawn : object
        As they were given to `design_intervals`.
    contrasts : ndarray (J, m)
        The combinations of readings that were designed as tests.
    owners : ndarray of int (J,)
        The quantity that each contrast was designed for.
    contrast_share : float
        The share of `epsilon` that the contrasts spend. The rest is for tests of the whole fit.
    notes : dict
        As in `Estimator`.

    Attributes
    ----------
    prior_ranges : tuple of ndarray (nu,)
        Each quantity's lower and upper end over the signal set, without any data.
    """

    simultaneous: bool
    outliers: int
    typical: Array | None
    samples: int | None
    redrawn: bool
    contrasts: Array
    owners: NDArray[np.intp]
    contrast_share: float

    @property
    def method(self) -> str:
        return "interval estimate"

    @property
    def observation_shape(self) -> tuple[int, ...]:
        return (*([self.samples] if self.samples else []), *super().observation_shape)

    def _procedure_for(self, problem: InverseProblem) -> Procedure:
        settings = self.epsilon, self.simultaneous, self.outliers, self.typical
        plan = Plan(self.contrasts, self.owners, self.contrast_share)
        return Procedure(problem, *settings, self.samples, self.redrawn).with_plan(plan)

    def _redesigned(self, problem: InverseProblem) -> Procedure:
        """With the contrasts that a new design would choose, where that is quick."""
        procedure = self._procedure_for(problem)
        if not len(self.contrasts) or problem.B.size > _LARGEST_REDESIGNED:
            return procedure
        return procedure.with_plan(procedure.designed())

    @cached_property
    def _procedure(self) -> Procedure:
        return self._procedure_for(self.problem)

    def check(self) -> None:
        """Raise unless the set has a point, and the tests can be built."""
        self._procedure.check()

    @property
    def prior_ranges(self) -> tuple[Array, Array]:
        """(nu,), (nu,): each quantity's ends over the signal set, without any data."""
        return self._procedure.prior_ranges

    def _repeats(self, omega: ArrayLike, missing: str = "raise") -> tuple[Array, tuple[int, ...]]:
        names, shape = self.notes.get("observations"), self.observation_shape
        choice("missing", missing, ("raise", "drop"))
        batch, shape = model_readings(
            self.problem, flattened(self.problem, omega), shape, names, True, copy=False
        )
        if missing == "raise" and np.isnan(batch.max()):
            where = np.argwhere(np.isnan(batch.reshape(*shape, *batch.shape[1:])))[0].tolist()
            raise ValueError(
                f"omega{where} is nan; replace it with a finite number, or leave it out with "
                'recover_checked(omega, missing="drop").'
            )
        return batch.reshape(len(batch), self.samples or 1, -1), shape

    def recover_checked(
        self,
        omega: ArrayLike,
        progress: Callable[[int], object] | None = None,
        *,
        sigma: ArrayLike | None = None,
        missing: str = "raise",
        time_limit: float | None = None,
    ) -> IntervalRecovery:
        """Estimate the quantities, with a certified interval of each.

        Parameters
        ----------
        omega : array_like or data frame (..., m)
            One observation, or a batch, which is shared among the cores. Repeats have the shape
            (..., samples, m).
        progress : callable, optional
            Called now and then with the number of observations that are done.
        sigma : array_like or data frame, optional
            The noise's scale in each cell of `omega`, in place of the problem's. The tests are
            chosen from it, so **it must not depend on the noise**. The square root of a count
            does; declare `Poisson` noise for counts.
        missing : {"raise", "drop"}
            Whether a NaN in `omega` is an error, or a reading to leave out. **Whether a reading is
            missing must not depend on its noise**, as it does below a limit of detection.
        time_limit : float, optional
            Seconds after which no further end is optimised. Those ends are valid, but wider. The
            estimates are always completed.

        Returns
        -------
        IntervalRecovery
            The estimates and the ends, and which observations contradict the model.

        Examples
        --------
        >>> import numpy as np, certest as ce
        >>> A, signals = [[1, 0], [0, 1], [1, 1]], ce.Polyhedron.nonnegative(2)
        >>> problem = ce.InverseProblem(A, noise=ce.Gaussian(0.1), signals=signals)
        >>> found = ce.design_intervals(problem).recover_checked(
        ...     [2.0, np.nan, 5.0], sigma=[0.01, 0.01, 0.02], missing="drop"
        ... )
        >>> found.estimate.round(2), found.upper.round(1)
        (array([2., 3.]), array([2. , 3.1]))
        """
        require_progress(progress)
        seconds = np.inf if time_limit is None else nonnegative("time_limit", time_limit)
        deadline = time.monotonic() + seconds
        repeats, shape = self._repeats(omega, missing)
        names = self.notes.get("observations")
        cells = own_cells(self.problem, repeats, shape, sigma, names)
        step = contradicting_step(self.problem, repeats) if sigma is None else 0.0
        return self._recover(repeats, shape, cells, deadline, progress, step).labelled_as(omega)

    def _estimated(self, omega: ArrayLike) -> IntervalRecovery:
        repeats, shape = self._repeats(omega)
        step = contradicting_step(self.problem, repeats)
        return self._recover(repeats, shape, Cells(), None, None, step)

    def _recover(
        self,
        repeats: Array,
        shape: tuple[int, ...],
        cells: Cells,
        deadline: float | None,
        progress: Callable[[int], object] | None = None,
        rounding_step: float = 0.0,
    ) -> IntervalRecovery:
        """A chunk at a time, on all cores. Without a `deadline`, the ends are the set's own."""
        procedure, count = self._procedure, len(repeats)
        step = procedure.chunk_size(count, bool(cells))
        chunks = [slice(first, min(first + step, count)) for first in range(0, count, step)]
        arrays: dict[str, Any] = {}
        with blas_threads_for(self.problem.signals.dimension * (len(chunks) == 1)):
            parts = in_parallel(
                lambda some: procedure(repeats[some], cells[some], deadline), chunks
            )
            for chunk, part in zip(chunks, parts, strict=True):
                arrays = arrays or {
                    k: np.empty((count, *a.shape[1:]), a.dtype) for k, a in part.items()
                }
                for name, array in part.items():
                    arrays[name][chunk] = array
                if progress:
                    progress(chunk.stop)
        arrays.setdefault("suspects", np.broadcast_to(False, (count, self.observation_shape[-1])))
        return interval_recovery(self, repeats, shape, rounding_step, **arrays)

    def preview(self, x: ArrayLike | None = None) -> IntervalRecovery:
        """Show the intervals that a signal would give if its noise happened to be 0.

        Parameters
        ----------
        x : array_like (n,), optional
            By default the typical signal, or else the middle of a bounded set, or a flat signal.

        Returns
        -------
        IntervalRecovery
            Its widths are about those that such a signal will give.
        """
        space, noise = self._procedure.space, self.problem.noise
        x = self.typical if x is None else x
        signal = (
            central_signals(space, space.A)[-1, : space.n] if x is None else real_array("x", x, 1)
        )
        if len(signal) != space.n:
            raise ValueError(
                f"x must have {space.n} entries, one for each unknown, not {len(signal)}."
            )
        means = self.problem.mean_matrix @ signal
        if isinstance(noise, Poisson):
            means = np.rint(np.maximum(means + noise.background, 0))
        if self.problem.normalised:
            means = means / (means.sum() or 1)
        return self._recover(np.tile(means, (1, self.samples or 1, 1)), (), Cells(), np.inf)

    def diagnose(self, omega: ArrayLike) -> Diagnosis:
        """Say how well one observation fits the model, where it fails, and what noise would fit.

        Parameters
        ----------
        omega : array_like (m,) or (samples, m)
            One observation.

        Returns
        -------
        Diagnosis
            It prints as a few sentences.

        Examples
        --------
        >>> import certest as ce
        >>> signals = ce.Polyhedron.nonnegative(1)
        >>> problem = ce.InverseProblem([[1]] * 6, noise=ce.Gaussian(0.1), signals=signals)
        >>> diagnosis = ce.design_intervals(problem).diagnose([2, 2, 2, 5, 2, 2])
        >>> diagnosis.contradicts, diagnosis.worst
        (True, ['reading 4'])
        """
        repeats = self._repeats(omega)[0].astype(float)
        if len(repeats) != 1:
            raise ValueError(f"diagnose takes one observation, not {len(repeats)}.")
        with blas_threads_for(self.problem.signals.dimension):
            names = self.notes.get("observations")
            return diagnosed(self._procedure, self._redesigned, repeats, names)

    def calibrate(
        self, observations: Any, truths: Any, groups: Any = None, *, epsilon: float | None = None
    ) -> "CalibratedEstimator":
        """Correct the bias, and prove intervals by ranks, on samples of known truth.

        The intervals hold however wrong the matrix and the noise are, if new observations are
        exchangeable with these samples. The design must not have used them.

        Parameters
        ----------
        observations : array_like or data frame (rows, m)
            One for each sample, or (rows, samples, m) with repeats.
        truths : array_like or data frame (rows, nu)
            The true B x of each observation.
        groups : array_like (rows,), optional
            Labels that are equal for repeats of one sample. By default, equal truths mark repeats.
        epsilon : float, optional
            By default this estimator's. It needs 1 / epsilon - 1 samples.

        Returns
        -------
        CalibratedEstimator
            Its summary also shows how this estimator did on the samples.

        Examples
        --------
        >>> import numpy as np, certest as ce
        >>> rng = np.random.default_rng(0)
        >>> A, x = rng.uniform(size=(8, 2)), rng.uniform(size=(40, 2))
        >>> readings = 1.2 * x @ A.T + rng.normal(0, 0.01, (40, 8))  # with a gain that A lacks
        >>> signals = ce.Polyhedron.nonnegative(2)
        >>> problem = ce.InverseProblem(A, noise=ce.Gaussian(0.01), signals=signals)
        >>> calibrated = ce.design_intervals(problem).calibrate(readings, x)
        >>> calibrated.recover(1.2 * A @ [0.3, 0.6]).round(1)
        array([0.3, 0.6])
        """
        from certest.inverse.calibration.calibrated import calibrated

        return calibrated(self, observations, truths, groups, epsilon)

    def assumptions(self) -> list[str]:
        lines = super().assumptions()
        if self.samples:
            matrix = "is drawn afresh for each" if self.redrawn else "may be the same in all"
            lines.append(f"the repeats have independent noise, and the matrix {matrix}")
        if self.outliers:
            lines.append(f"at most {self.outliers} readings are exceptions, which may be anything")
        return lines

    @property
    def promise(self) -> str:
        """What the intervals cover, as a sentence."""
        if outdated := self.notes.get("outdated"):
            return str(outdated)
        whole = "all its intervals hold the true values together"
        claim = whole if self.simultaneous else "each interval, taken alone, holds the true value"
        return (
            "An observation is one set of readings. With probability at least "
            f"{confidence(self.epsilon)} over its random errors, {claim}."
        )

    @property
    def claim(self) -> str:
        return f"Certified. {self.promise}"

    def summary(self) -> Summary:
        lines = [
            f"Interval estimate of {len(self.problem.B)} quantities from "
            f"{self.observation_shape[-1]} readings.",
            self.promise,
            "The intervals are found from each observation, so their widths depend on it.",
        ]
        measured = self.problem.uncertainty.measured
        if isinstance(measured, Specimens) and len(self.contrasts):
            seen, held = (int(part.counts.sum()) for part in measured.split)
            if measured.together:
                seen, held = (count // len(measured.counts) for count in (seen, held))
            lines.append(f"It is designed on {seen} replicates, and certified on {held} others.")
        return Summary([Section("\n".join(lines)), assuming(self.assumptions())])

    def plot(self) -> "Figure":
        return self.preview().plot()

    def __repr__(self) -> str:
        return (
            f"IntervalEstimator(quantities={len(self.problem.B)}, epsilon={self.epsilon:g}, "
            f"simultaneous={self.simultaneous}, outliers={self.outliers})"
        )
