"""The audit: an estimator's error quantile at the worst signal found, law by law."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import bdtr

from certest.common.archive import storable
from certest.common.checks import Array, count, fraction, require_type
from certest.common.threads import blas_threads_for
from certest.common.wording import rounded_up
from certest.inverse.audit.laws import allowed_laws, simulate
from certest.inverse.audit.search import linearisation, suspects, worst_signal
from certest.inverse.estimators.base import Estimator
from certest.inverse.estimators.repeated import RepeatedEstimator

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
    """One row for each law that was tried."""

    radius: float
    epsilon: float
    rows: tuple[AuditRow, ...]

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
        return "\n".join([f"The radius {rounded_up(self.radius)} {verdict}.", *lines])


def audit(
    estimator: Estimator,
    trials: int = 4000,
    seed: int = 0,
    *,
    laws: Sequence[str] | None = None,
    significance: float = 1e-3,
) -> AuditReport:
    """Search for the worst signal under each law, then measure the error there on fresh draws.

    `laws` defaults to all that the declared noise allows. A valid radius is reported as exceeded
    with probability at most `significance`. Passing is evidence, and no proof.
    """
    require_type("estimator", estimator, Estimator)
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
    rows = []
    with blas_threads_for(max(problem.A.shape)):
        linear = linearisation(estimator)
        starts = suspects(problem, linear, rng)
        sorted_errors = partial(_errors, estimator, linear, spike_rate)
        for law in names:
            common = int(rng.integers(2**63))  # the same draws for every signal of the search

            def badness(x: Array, law: str = law, common: int = common) -> float:
                few = max(100, trials // _SEARCH_SHARE)
                errors = sorted_errors(x, law, few, np.random.default_rng(common))
                return float(errors[int(few * (1 - max(2 * epsilon, 0.1))) :].mean())

            signal = worst_signal(problem.ellitope, starts, badness, rng)
            errors = sorted_errors(signal, law, trials, rng)
            lower, upper = np.concatenate([[0], errors, [np.inf]])[[low, high + 1]].tolist()
            quantile = float(np.quantile(errors, 1 - epsilon, method="inverted_cdf"))
            coverage = float(np.mean(errors <= estimator.radius))
            rows.append(
                AuditRow(law, signal, quantile, lower, upper, coverage, lower > estimator.radius)
            )
    return AuditReport(estimator.radius, epsilon, tuple(rows))


def _errors(
    estimator: Estimator,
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
