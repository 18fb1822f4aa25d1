"""The audit: an estimator's error quantile at the worst signal found, law by law."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.special import bdtr

from certest.common.archive import storable
from certest.common.checks import Array, count, fraction, require_type
from certest.common.threads import blas_threads_for
from certest.common.wording import rounded_up
from certest.inverse.audit.laws import allowed_laws, simulate
from certest.inverse.audit.worst_cases import linearisation, starting_signals, worst_signal
from certest.inverse.certificates.disturbance import fixes_the_sum
from certest.inverse.estimators.estimator_base import Estimator, RadiusEstimator
from certest.inverse.estimators.repeated import RepeatedEstimator
from certest.inverse.models.problem import require_dense

_SEARCH_SHARE = 16  # each signal of the search gets trials / 16 draws
_CHUNK_NUMBERS = 2**23


@storable
@dataclass(frozen=True, eq=False)
class AuditRow:
    """The (1 - epsilon)-quantile of the error at `signal`, with its interval, from fresh draws."""

    law: str
    signal: Array
    quantile: float
    lower: float
    upper: float  # infinite when the trials are too few to bound the quantile
    coverage: float  # the share of errors within the radius
    exceeded: bool  # the whole interval lies above the radius


@storable
@dataclass(frozen=True, eq=False)
class AuditReport:
    """The result of `audit`, which prints as a table with a row for each law.

    Parameters
    ----------
    radius : float
        The radius that was tested, or 1 for intervals.
    epsilon : float
        The probability with which it may be exceeded.
    rows : tuple
        For each `law`: the worst `signal` found, the error's `quantile` there with its confidence
        limits `lower` and `upper`, the `coverage`, and whether the radius is `exceeded`.
    of_intervals : bool
        Whether the errors are distances from the intervals' middles, in half-widths.

    Attributes
    ----------
    passed : bool
        Whether no law exceeded the radius significantly.
    worst : object
        The row with the largest quantile.
    """

    radius: float
    epsilon: float
    rows: tuple[AuditRow, ...]
    of_intervals: bool = False

    @property
    def passed(self) -> bool:
        """Whether no law exceeded the radius significantly."""
        return not any(row.exceeded for row in self.rows)

    @property
    def worst(self) -> AuditRow:
        """The row of largest quantile."""
        return max(self.rows, key=lambda row: row.quantile)

    def __str__(self) -> str:
        lines = [
            f"{row.law:11} quantile {row.quantile:.4g} in [{row.lower:.4g}, {row.upper:.4g}], "
            f"coverage {row.coverage:.2%}{', EXCEEDED' if row.exceeded else ''}"
            for row in self.rows
        ]
        verdict = "stands" if self.passed else "is exceeded"
        claim = (
            "intervals' half-width" if self.of_intervals else f"radius {rounded_up(self.radius)}"
        )
        return "\n".join([f"The {claim} {verdict}.", *lines])


def audit(
    estimator: Estimator,
    trials: int = 4000,
    seed: int = 0,
    *,
    laws: Sequence[str] | None = None,
    significance: float = 1e-3,
) -> AuditReport:
    """Test an estimator's bounds by simulation, at the worst signals that a search finds.

    For a radius the search covers the boundary of the set. For intervals it tries interior points,
    faces and corners, with tolerances at their adverse limits, and outliers that are placed after
    the noise is seen. The error is then measured on fresh draws. Passing is evidence, and no proof.

    Parameters
    ----------
    estimator : RadiusEstimator or IntervalEstimator
        An estimator of a problem with no `Convolution`.
    trials : int, default 4000
        The draws for each law. They must be many more than ``1 / epsilon``.
    seed : int, default 0
        The seed of the search and the draws.
    laws : list of str, optional
        Laws of `simulate`. The default is all that the declared class of noise contains.
    significance : float, default 1e-3
        The probability with which a valid bound may be reported as exceeded.

    Returns
    -------
    AuditReport
        The error's (1 - epsilon)-quantile under each law, with an exact binomial interval.

    Examples
    --------
    >>> import numpy as np, certest as ce
    >>> from dataclasses import replace
    >>> problem = ce.InverseProblem(np.eye(1), noise=ce.Gaussian(0.1), signals=ce.Ellitope.ball(1))
    >>> estimator = ce.design_linear(problem)
    >>> too_small = replace(estimator, radius=0.7 * estimator.radius)
    >>> ce.audit(estimator).passed, ce.audit(too_small).passed
    (True, False)
    """
    require_type("estimator", estimator, Estimator)
    if not isinstance(estimator, RadiusEstimator):
        # Intervals load the compiler, which the pipeline's many audits of radii do not need.
        from certest.inverse.intervals.estimator import IntervalEstimator

        if not isinstance(estimator, IntervalEstimator):
            raise ValueError(
                "The audit simulates the declared model, on which calibrated intervals do not "
                "rest. Their summary() has the cross-validated coverage."
            )
    require_dense(estimator.problem)
    if estimator.problem.normalised and not fixes_the_sum(estimator.problem):
        raise ValueError(
            "The audit of normalised readings needs a set that fixes the signal's sum."
        )
    problem, epsilon = estimator.problem, estimator.epsilon
    trials, rng = count("trials", trials, 20), np.random.default_rng(count("seed", seed, 0))
    names = allowed_laws(problem) if laws is None else (laws,) if isinstance(laws, str) else laws
    if not names:
        raise ValueError("laws is empty; leave it out to try all that the noise allows.")
    level = fraction("significance", significance) / len(names)
    below = bdtr(np.arange(trials), trials, 1 - epsilon)  # P(quantile < the k-th sorted error)
    low, high = np.searchsorted(below, [level, 1 - level])
    # Spikes are made as rare, and so as large, as still reaches the interval's lower end.
    reach = 1 - (low - 1) / trials
    spike_rate = min(reach + 3 * float(np.sqrt(reach / trials)), 0.99)
    rows, radius = [], estimator.radius if isinstance(estimator, RadiusEstimator) else 1.0
    with blas_threads_for(max(problem.A.shape)):
        attack = _on_radius if isinstance(estimator, RadiusEstimator) else _on_intervals
        for law, (signal, errors) in zip(
            names, attack(estimator, names, trials, spike_rate, rng), strict=True
        ):
            lower, upper = np.concatenate([[0], errors, [np.inf]])[[low, high + 1]].tolist()
            quantile = float(np.quantile(errors, 1 - epsilon, method="inverted_cdf"))
            coverage = float(np.mean(errors <= radius))
            rows.append(AuditRow(law, signal, quantile, lower, upper, coverage, lower > radius))
    return AuditReport(radius, epsilon, tuple(rows), not isinstance(estimator, RadiusEstimator))


def _tail_error(
    sorted_errors: Callable[..., Array], epsilon: float, law: str, few: int, seed: int, attack: Any
) -> float:
    """The mean of the largest errors. One `seed` gives every attack of a search the same draws."""
    errors = sorted_errors(attack, law, few, np.random.default_rng(seed))
    return float(errors[int(few * (1 - max(2 * epsilon, 0.1))) :].mean())


def _on_radius(
    estimator: Any, laws: Sequence[str], trials: int, spike_rate: float, rng: np.random.Generator
) -> Iterator[tuple[Array, Array]]:
    """For each law, the worst signal found, and sorted errors there on fresh draws."""
    linear, few = linearisation(estimator), max(100, trials // _SEARCH_SHARE)
    starts = starting_signals(estimator.problem, linear, rng)
    errors = partial(_errors, estimator, linear, spike_rate)
    for law in laws:
        tail_error = partial(
            _tail_error, errors, estimator.epsilon, law, few, int(rng.integers(2**63))
        )
        signal = worst_signal(estimator.problem.ellitope, starts, tail_error, rng)
        yield signal, errors(signal, law, trials, rng)


def _on_intervals(
    estimator: Any, laws: Sequence[str], trials: int, spike_rate: float, rng: np.random.Generator
) -> Iterator[tuple[Array, Array]]:
    from certest.inverse.audit.interval_attacks import extreme_signals, miss_scores

    signals, few = extreme_signals(estimator, rng), max(20, trials // (2 * _SEARCH_SHARE))
    attacks = list(
        zip(signals, rng.integers(len(estimator.problem.B), size=len(signals)), strict=True)
    )
    scores = partial(miss_scores, estimator, spike_rate)
    for law in laws:
        tail_error = partial(
            _tail_error, scores, estimator.epsilon, law, few, int(rng.integers(2**63))
        )
        worst = max(attacks, key=tail_error)
        yield worst[0], scores(worst, law, trials, rng)


def _errors(
    estimator: RadiusEstimator,
    linear: Array,
    spike_rate: float,
    x: Array,
    law: str,
    trials: int,
    rng: np.random.Generator,
) -> Array:
    """The sorted errors (trials,) of fresh estimates of the signal x."""
    problem = estimator.problem
    samples, redrawn = None, True
    if isinstance(estimator, RepeatedEstimator):
        samples, redrawn = estimator.samples, estimator.redrawn
    step = max(1, _CHUNK_NUMBERS // int(np.prod(estimator.observation_shape)))
    errors = []
    for size in np.diff([*range(0, trials, step), trials]):
        omega = simulate(problem, x, law, size, rng, samples, redrawn, linear, spike_rate)
        errors.append(problem.norm(estimator.recover_checked(omega).estimate - problem.B @ x))
    return np.sort(np.concatenate(errors))
