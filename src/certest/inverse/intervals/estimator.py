"""The interval estimator: fixed tests, and for each observation the ranges that they leave."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from certest.common.archive import storable
from certest.common.checks import Array
from certest.common.threads import blas_threads_for
from certest.common.wording import confidence
from certest.inverse.certificates.disturbance import REPEATS_SHARE, repeats_disagree
from certest.inverse.convolution.small_pictures import flattened
from certest.inverse.estimators.base import BaseEstimator
from certest.inverse.intervals.certificates.acceptance import Acceptance
from certest.inverse.intervals.contrasts import contrast_level, designed_contrasts, middling_signals
from certest.inverse.intervals.diagnosis import Diagnosis, diagnosed
from certest.inverse.intervals.result import IntervalRecovery, interval_recovery
from certest.inverse.intervals.search import Search
from certest.inverse.intervals.space import Space
from certest.inverse.models.noise import Poisson
from certest.inverse.models.problem import InverseProblem
from certest.inverse.models.replicates import Specimens

if TYPE_CHECKING:
    from certest.inverse.calibration.estimator import CalibratedEstimator

# What bounds a chunk of observations: its memory, and the time between reports of progress.
_CHUNK_NUMBERS = 2**22
_CHUNK_WORK = 2**26
_MOST_AT_ONCE = 2048
_LARGEST_REDESIGNED = 2000  # quantities times unknowns


@storable
@dataclass(frozen=True, eq=False, repr=False)
class IntervalEstimator(BaseEstimator):
    """For every signal in the set, the intervals miss with probability at most `epsilon`.

    That is for all quantities together if `simultaneous`, and otherwise for each on its own.
    """

    simultaneous: bool
    outliers: int
    typical: Array | None
    samples: int | None
    redrawn: bool
    contrasts: Array  # (J, m)
    owners: NDArray[np.intp]  # (J,): the quantity that each was designed for
    contrast_share: float  # of epsilon; the rest is for tests of the fit as a whole

    @property
    def method(self) -> str:
        return "interval estimate"

    @property
    def observation_shape(self) -> tuple[int, ...]:
        return (*([self.samples] if self.samples else []), *super().observation_shape)

    def _searching(self, problem: InverseProblem) -> Search:
        """The levels follow from epsilon and the count of tests, so a file cannot overspend."""
        if not (0 < self.epsilon < 1 and 0 <= self.contrast_share < 1):
            raise ValueError("epsilon and its shares must lie between 0 and 1")
        if self.outliers and len(self.contrasts):
            raise ValueError("a gross reading would spoil every contrast")
        of_mean = problem.averaged(self.samples, self.redrawn) if self.samples else problem
        acceptance = Acceptance(
            of_mean,
            self.epsilon,
            self.contrasts,
            self.contrast_share,
            0 * self.owners if self.simultaneous else self.owners,
            self.samples or 1,
            bool(self.outliers),
            problem,
        )
        owners = None if self.simultaneous else self.owners
        return Search(
            Space(of_mean),
            acceptance,
            owners,
            self.outliers * (1 + problem.is_complex),
            self.typical,
        )

    def _searching_anew(self, problem: InverseProblem) -> Search:
        """With the contrasts that a new design would choose, where that is quick."""
        if not len(self.contrasts) or problem.B.size > _LARGEST_REDESIGNED:
            return self._searching(problem)
        space = self._searching(problem).space
        level = contrast_level(self.epsilon * self.contrast_share, problem, self.simultaneous)
        contrasts, owners = designed_contrasts(space, self.typical, level, lambda _: False)
        share = self.contrast_share * bool(len(contrasts))
        return replace(self, contrasts=contrasts, owners=owners, contrast_share=share)._searching(
            problem
        )

    @cached_property
    def _search(self) -> Search:
        return self._searching(self.problem)

    def check(self) -> None:
        """Raise unless the set has a point, and the tests can be built."""
        search = self._search
        nominal = search.space.A @ search.space.anchor
        search.acceptance.readings(nominal[None, None])
        if len(self.contrasts):
            search.acceptance.along_contrasts(nominal[None, None])

    @property
    def prior_ranges(self) -> tuple[Array, Array]:
        """(nu,), (nu,): each quantity's ends over the signal set, without any data."""
        return self._search.prior_ranges

    def _repeats(self, omega: ArrayLike) -> tuple[Array, tuple[int, ...]]:
        batch, shape = self._readings(flattened(self.problem, omega))
        return np.clip(batch.reshape(len(batch), self.samples or 1, -1), -1e100, 1e100), shape

    def recover_checked(
        self, omega: ArrayLike, progress: Callable[[int], object] | None = None
    ) -> IntervalRecovery:
        """Estimates with their intervals. `progress` hears how many observations are done."""
        repeats, shape = self._repeats(omega)
        m, n = self.problem.A.shape
        width = n + self._search.fit.shared_errors + len(self.contrasts)
        step = _CHUNK_NUMBERS // (width * (2 * m + len(self.contrasts) + 4 * n))
        step = max(
            1,
            min(
                step,
                _CHUNK_WORK // (n**3 * len(self.problem.B)),
                _MOST_AT_ONCE >> 3 * self.outliers,
            ),
        )
        parts = []
        with blas_threads_for(n):
            for first in range(0, len(repeats), step):
                parts.append(self._recover(repeats[first : first + step]))
                if progress:
                    progress(min(first + step, len(repeats)))
        arrays = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        return interval_recovery(self, repeats, shape, **arrays)

    def _recover(self, repeats: Array) -> dict[str, Any]:
        found, n = self._search(repeats), self.problem.signals.dimension
        disagree = self._disagree(repeats, found.box_lower[:, :n], found.box_upper[:, :n])
        if disagree.any():
            found.lower[disagree], found.upper[disagree] = self.prior_ranges
        suspects = found.suspects
        if self.problem.is_complex:
            suspects = np.logical_or(*np.split(suspects, 2, axis=1))
        return {
            "estimate": found.estimate,
            "contradicts": found.contradicts | disagree,
            "lower": found.lower,
            "upper": found.upper,
            "suspects": suspects,
            "signal": found.signal[:, :n],
        }

    def _disagree(self, repeats: Array, lower: Array, upper: Array) -> NDArray[np.bool_]:
        if repeats.shape[1] == 1:
            return np.zeros(len(repeats), dtype=bool)
        level, tau = REPEATS_SHARE * self.epsilon, self._search.acceptance.sum_margin
        readings = repeats_disagree(self.problem, self.redrawn, repeats, level, (lower, upper), tau)
        return np.asarray(readings.sum(axis=1) > self.outliers * (1 + self.problem.is_complex))

    def preview(self, x: ArrayLike | None = None) -> IntervalRecovery:
        """What a signal x, by default the typical one, gives if its noise happens to be 0."""
        search, noise = self._search, self.problem.noise
        space = search.space
        x = self.typical if x is None else x
        signal = middling_signals(space, space.A)[-1, : space.n] if x is None else np.asarray(x)
        means = self.problem.mean_matrix @ signal
        if isinstance(noise, Poisson):
            means = np.rint(np.maximum(means + noise.background, 0))
        if self.problem.normalised:
            means = means / (means.sum() or 1)
        repeats = np.tile(means, (1, self.samples or 1, 1))
        return interval_recovery(self, repeats, (), **self._recover(repeats))

    def diagnose(self, omega: ArrayLike) -> Diagnosis:
        """How well one observation fits the model, where it fails, and what noise would fit."""
        repeats, _ = self._repeats(omega)
        if len(repeats) != 1:
            raise ValueError(f"diagnose takes one observation, not {len(repeats)}.")
        with blas_threads_for(self.problem.signals.dimension):
            box = self.problem.signals.bounds
            disagree = bool(self._disagree(repeats, *box)[0])
            names = self.notes.get("observations")
            return diagnosed(self._search, self._searching_anew, repeats, disagree, names)

    def calibrate(
        self, observations: Any, truths: Any, groups: Any = None, *, epsilon: float | None = None
    ) -> "CalibratedEstimator":
        """Correct the bias, and prove intervals by ranks, on samples of known truth.

        The intervals hold however wrong the matrix and the noise are, if new observations are
        exchangeable with these samples. The design must not have used them.

        Parameters
        ----------
        observations : array_like or data frame (rows, *observation_shape)
        truths : array_like or data frame (rows, nu)
            The true B x of each observation.
        groups : array_like (rows,), optional
            Labels that are equal for repeats of one sample. By default, equal truths mark repeats.
        epsilon : float, optional
            By default this estimator's. It needs 1 / epsilon - 1 samples.

        Returns
        -------
        CalibratedEstimator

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
        from certest.inverse.calibration.estimator import calibrated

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
            f"For each observation, with probability at least {confidence(self.epsilon)}, {claim}."
        )

    def summary(self) -> str:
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
        return "\n".join([*lines, "It assumes that:", *(f"  - {a}" for a in self.assumptions())])

    def __repr__(self) -> str:
        return (
            f"IntervalEstimator(quantities={len(self.problem.B)}, epsilon={self.epsilon:g}, "
            f"simultaneous={self.simultaneous}, outliers={self.outliers})"
        )
