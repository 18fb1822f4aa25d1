"""Say how an observation contradicts the model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from certest.common.checks import Array
from certest.common.names import or_numbered
from certest.common.wording import ceiling
from certest.inverse.intervals.procedure import Procedure
from certest.inverse.models.noise import AdditiveNoise, Poisson
from certest.inverse.models.problem import InverseProblem

_MOST_NAMED = 3
_LARGEST_FACTOR = 1e12
_PRECISION = 1.05  # of the noise level that would fit


@dataclass(frozen=True, eq=False)
class Diagnosis:
    """How one observation fits the model, as `IntervalEstimator.diagnose` returns it.

    These are clues, with no certificate. A noise level that is raised until the data fit can hide a
    wrong matrix.

    Parameters
    ----------
    contradicts : bool
        Whether no signal in the set explains the readings.
    misfit : float
        About how many times wider the tests would have to be. Its limit is 1.
    residuals : ndarray (m,)
        Those of the estimate, in standard deviations.
    names : tuple of str
        The readings' names.
    noise_factor : float
        How many times the declared noise would fit. It is 1 if the declared noise does, and
        otherwise infinite for counts and for zero noise.
    repeats_disagree : bool
        Whether the repeats differ by more than the noise allows.
    remedy : str
        A sentence on the noise that would fit.

    Attributes
    ----------
    worst : list of str
        The few readings that are most at fault, the worst first.
    """

    contradicts: bool
    misfit: float
    residuals: Array
    names: tuple[str, ...]
    noise_factor: float
    repeats_disagree: bool
    remedy: str

    @property
    def worst(self) -> list[str]:
        """The few readings that are most at fault, the worst first."""
        return [self.names[at] for at in self._order]

    @property
    def _order(self) -> list[int]:
        sizes = np.abs(self.residuals)
        order = np.argsort(-sizes, kind="stable")[:_MOST_NAMED]
        return [int(at) for at in order if sizes[at] >= sizes.max() / 3]

    def __str__(self) -> str:
        if self.repeats_disagree:
            return "The repeats differ by far more than the noise allows: are they of one signal?"
        if not self.contradicts:
            return "Some signal in the set explains the readings."
        faults = ", ".join(f"{self.names[at]} ({self.residuals[at]:+.3g} SD)" for at in self._order)
        return (
            f"The misfit is {ceiling(self.misfit, 3):g} times its limit. "
            f"Most at fault: {faults}. {self.remedy}"
        )


def diagnosed(
    procedure: Procedure,
    redesigned: Callable[[InverseProblem], Procedure],
    repeats: Array,
    names: Sequence[str] | None,
) -> Diagnosis:
    """For one observation (1, samples, m). `redesigned` gives the tests for another noise."""
    problem, found = procedure.problem, procedure.explain(repeats)
    disagree = bool(procedure.disagree(repeats, *problem.signals.bounds)[0])
    signal = procedure.signals(repeats, found)
    residuals = procedure.fitter.standardised(repeats.mean(axis=1), signal)[0]
    residuals *= ~procedure.suspects(found)[0]
    if problem.is_complex:
        residuals = np.hypot(*np.split(residuals, 2))

    def fits(factor: float) -> bool:
        noise = problem.noise.scaled(factor) or problem.noise
        try:
            return not redesigned(replace(problem, noise=noise)).explain(repeats).contradicts[0]
        except ValueError:  # so much noise that the model is refused
            return True

    is_empty, misfit = bool(found.contradicts[0]), float(found.misfit[0])
    factor, m = 1.0, len(problem.A)
    has_level = problem.noise.variances(m).any() or problem.noise.limits(m).any()
    if is_empty:
        misfit = max(misfit, 1.0)
        factor = _least_factor(fits, misfit) if has_level else np.inf
    labels = tuple(or_numbered(names, "reading ", len(residuals)))
    remedy = _remedy(problem, factor, misfit) if is_empty else ""
    return Diagnosis(is_empty or disagree, misfit, residuals, labels, factor, disagree, remedy)


def _least_factor(fits: Callable[[float], bool], guess: float) -> float:
    low, high = 1.0, min(guess * _PRECISION, _LARGEST_FACTOR)
    while not fits(high):
        if high > _LARGEST_FACTOR:
            return np.inf
        low, high = high, high * max(4, high / low)
    while high > low * _PRECISION:
        middle = float(np.sqrt(low * high))
        low, high = (low, middle) if fits(middle) else (middle, high)
    return high


def _remedy(problem: InverseProblem, factor: float, misfit: float) -> str:
    noise = problem.noise
    if isinstance(noise, Poisson):
        return f"Counts with about {misfit**2:.2g} times the Poisson variance would fit."
    if np.isinf(factor):
        return f"Errors about {misfit:.2g} times as large as all those declared would fit."
    times = f"Noise {ceiling(factor, 2):g} times as large would fit"
    if isinstance(noise, AdditiveNoise) and noise.covariance is None:
        return f"{times}: sigma {ceiling(factor * noise.sigma, 2):g}."
    return f"{times}."
