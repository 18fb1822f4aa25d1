"""Turn replicates into problems with a known covariance: one to design on, and one that certifies.

A contrast H is designed on a third of the replicates. Given those, the error along H is normal,
and the held-out replicates give an independent estimate of its variance. Enlarging that estimate
by Student's factor makes the Gaussian radius true. docs/theory/radii.md has the proof.
"""

from dataclasses import replace

import numpy as np
import scipy  # loads scipy.optimize, which is slow to import, only when it is used
from scipy.special import gammainc, ndtr, stdtr, stdtrit

from certest.common.checks import Array
from certest.inverse.models.noise import Gaussian
from certest.inverse.models.perturbations import Family
from certest.inverse.models.problem import InverseProblem
from certest.inverse.models.replicates import Specimens
from certest.inverse.models.tails import NORMAL

# Past _KNEE times its mean, no Gaussian quadratic form has a heavier tail than one square
# (Szekely and Bakirov). A ramp that ends at _FOOT lifts that tail to 1 below the knee.
_KNEE, _FOOT = 1.54, 3.8
_SLOPE = (1 - 2 * ndtr(-np.sqrt(_KNEE))) / (_FOOT - _KNEE)


def student_factor(freedom: float, level: float, rank: int) -> float:
    """c with P(|e| > c s) <= level, for e normal in `rank` dimensions.

    s^2 is the trace of an independent sample covariance. `freedom` is infinite if it is known.
    """
    scalar = float(-stdtrit(freedom, level / 2))
    if rank == 1:
        return scalar

    def excess(c: float) -> float:
        ramp = max(_FOOT - c**2, 0)
        if np.isfinite(half := freedom / 2):
            reach = half * _FOOT / c**2
            ramp = _FOOT * gammainc(half, reach) - c**2 * gammainc(half + 1, reach)
        return float(2 * stdtr(freedom, -c) + _SLOPE * ramp - level)

    return float(
        scipy.optimize.brentq(excess, 0.999 * scalar, 2 + 4 * scalar, rtol=1e-12) * (1 + 1e-9)
    )


def specimens_of(problem: InverseProblem) -> Specimens:
    """The problem's replicates, which must have been given one by one."""
    if not isinstance(measured := problem.uncertainty.measured, Specimens):
        raise ValueError("The problem has no replicates to hold out.")
    return measured


def design_problem(problem: InverseProblem, level: float) -> InverseProblem:
    """What the held-out replicates are likely to show, guessed without their mean or spread."""
    seen, held = specimens_of(problem).split
    normal, student = float(NORMAL.factor(level, 2)), -stdtrit(held.counts - 1, level / 2)
    guess = seen.design_guess(held, (student / normal) ** 2)
    return _known(problem, seen.mean, guess, 1.0, np.zeros(len(problem.A)))


def certifying_problem(
    problem: InverseProblem, level: float, rank: int, shares: Array
) -> InverseProblem:
    """A problem whose Gaussian bound at `level` holds for contrasts designed without it.

    `shares` (m,), positive with a sum below 1, weigh each reading's rounding against the noise.
    """
    if not (shares.min() > 0 and shares.sum() < 1):
        raise ValueError("the shares of rounding must be positive, with a sum below 1")
    held = specimens_of(problem).split[1]
    normal, student = float(NORMAL.factor(level, 2)), _factors(held, level, rank)
    scale = 1 / (normal * np.sqrt(1 - shares.sum()))
    hidden = held.steps @ (held.rounding(student) * problem.ellitope.extents) / normal
    known = scale * student_factor(np.inf, level, rank)
    return _known(problem, held.mean, (held.spread(scale * student),), known, hidden**2 / shares)


def rounding_shares(problem: InverseProblem, H: Array, level: float, rank: int) -> Array:
    """The `shares` that nearly minimise the bound for a contrast H (m, M)."""
    held, extents = specimens_of(problem).split[1], problem.ellitope.extents
    student, normal = _factors(held, level, rank), float(NORMAL.factor(level, 2))
    hidden = np.linalg.norm(H, axis=1) * (held.steps @ (held.rounding(student) * extents))
    random = normal**2 * np.vdot(H, problem.noise.scale_matrix(len(H)) @ H)
    for family in (held.spread(student), *(each.scaled(normal) for each in problem.families)):
        random += np.diag(family.gram(H.T[None], np)[0]) @ extents**2
    whole = np.sqrt(abs(random)) + hidden.sum() * (1 + 1e-3)
    return np.asarray((hidden / whole if whole else hidden) + 1e-6 / len(H))


def _factors(held: Specimens, level: float, rank: int) -> Array:
    by_count = {count: student_factor(count - 1, level, rank) for count in set(held.counts)}
    return np.array([by_count[count] for count in held.counts])


def _known(
    problem: InverseProblem, A: Array, measured: tuple[Family, ...], scale: float, hidden: Array
) -> InverseProblem:
    """`problem` about A, with its known errors times `scale`, and further variances `hidden`."""
    families = (*(family.scaled(scale) for family in problem.families), *measured)
    stated = replace(problem.uncertainty, families=families, measured=None, replicate_mean=None)
    covariance = scale**2 * problem.noise.scale_matrix(len(A)) + np.diag(hidden)
    noise = Gaussian(1, covariance=covariance) if covariance.any() else Gaussian(0)
    return replace(problem, A=A, uncertainty=stated, noise=noise)
