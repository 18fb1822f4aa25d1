"""Errors that many readings share, restated as further unknowns.

A gain or a background is one number that moves many readings. Charging it to each test separately
would lose most of what the readings say. So a gain is confined to an interval, at the cost of part
of epsilon, and the tests are those of the signal that the matrix sees. A background that was
counted is an unknown like the others, and its counts are further readings.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from certest.common.checks import Array
from certest.inverse.models.noise import Poisson
from certest.inverse.models.perturbations import Dense, Entrywise, Family, RankOneColumns
from certest.inverse.models.polyhedra import of_constraints
from certest.inverse.models.problem import InverseProblem
from certest.inverse.models.semidefinite import EPS
from certest.inverse.models.sets import Constraints, NormBall
from certest.inverse.models.uncertainty import Uncertainty

# Gains take half of epsilon. Below this deviation they take less, and nothing as it goes to 0.
_SMALL_GAIN = 1e-3
_LEAST_GAIN = 0.1  # a gain that may be smaller than this stays an error of the matrix
_TYPICAL_BACKGROUND = 0.1  # of the typical readings; the counts themselves may not guide a design


@dataclass(frozen=True)
class CommonGain:
    """The unknown g, between `low` and `high`. The others are z = g x."""

    index: int
    low: float
    high: float
    is_free: bool  # whether the set, being a cone, ties g to no other unknown

    def least_ratio(self, ratio: Array | float, least: Array) -> Array:
        """A lower bound of c'z / g, from the `least` value of c'z - `ratio` g."""
        rest = least / np.where(least > 0, self.high, self.low)
        return np.asarray(
            ratio + rest - 4 * EPS * (np.abs(ratio) * self.high / self.low + np.abs(rest))
        )

    def linearised(self, targets: Array, point: Array) -> Array:
        """(nu, N): rows that change as `targets` z / g does near `point` (N,)."""
        ratios, unit = targets @ point / point[self.index], np.eye(len(point))[self.index]
        return np.asarray(targets - np.outer(ratios, unit))


@dataclass(frozen=True, eq=False)
class Restated:
    """A problem whose first unknowns are the signal as the matrix sees it."""

    problem: InverseProblem
    epsilon: float  # what is left for its tests
    typical: Array | None
    gain: CommonGain | None = None  # by which its quantities are to be divided
    further_readings: Array | None = None  # (k,), to follow each observation's own


def with_gains_as_unknowns(
    problem: InverseProblem, epsilon: float, typical: Array | None
) -> Restated:
    """Restate the members of the matrix's errors that are multiples of it or of its columns."""
    restated = Restated(problem, epsilon, typical)
    if problem.uncertainty.measured or problem.normalised or problem.uncertainty.dropout_rate:
        return restated
    # Contrasts allow for the sources' gains more narrowly, except among many small counts.
    is_counted = isinstance(problem.noise, Poisson) and len(problem.A) >= 2 * problem.A.shape[1]
    common, sources, others = _gains(problem, is_counted and problem.signals.bounds[0].min() >= 0)
    sizes = np.array([common, sources.max()])
    if not sizes.any():
        return restated
    levels = epsilon * np.minimum(sizes / _SMALL_GAIN, 1) / (1 + np.count_nonzero(sizes))
    each = np.maximum(levels / [1, max(np.count_nonzero(sources), 1)], 1e-300)
    factors = problem.tails.factor(each, 2) * (1 + 1e-9)
    # The errors add: column j has the factor g + e_j, which is g times 1 + e_j / g.
    low, high = 1 - factors[0] * common, 1 + factors[0] * common
    if low - factors[1] * sources.max() < _LEAST_GAIN:
        return restated
    stated = Uncertainty(tuple(others), limits=problem.uncertainty.limits)
    stated = stated.scaled(1 / low)  # these act on x, which is at most z / low in size
    exact = replace(problem, A=problem.mean_matrix, uncertainty=stated)
    restated = Restated(exact, epsilon - levels.sum(), typical)
    if sources.any():
        restated = _with_source_gains(restated, factors[1] * sources / low)
    return _with_common_gain(restated, low, high) if common else restated


def without_common_gain(problem: InverseProblem) -> InverseProblem:
    """The problem whose gain is exactly 1."""
    stated = Uncertainty(tuple(_gains(problem, False)[2]), limits=problem.uncertainty.limits)
    return replace(problem, A=problem.mean_matrix, uncertainty=stated)


def _gains(problem: InverseProblem, has_sources: bool) -> tuple[float, Array, list[Family]]:
    """The deviations of the common gain and of each source's (n,), and the other errors."""
    A, n = problem.mean_matrix, problem.A.shape[1]
    common, sources = 0.0, np.zeros(n)
    others: list[Family] = []
    for family in problem.families:
        if isinstance(family, Dense):
            factors = _factors(family.values.reshape(family.count, -1), A.ravel())
            common = float(np.hypot(common, np.linalg.norm(factors)))
            others += [Dense(family.values[factors == 0])] * (not factors.all())
        elif isinstance(family, RankOneColumns) and has_sources:
            factors = _factors(family.values, family.columns @ A.T)
            if not np.array_equal(factors != 0, family.values.any(axis=1)):
                others.append(family)
                continue
            sources = np.sqrt(sources**2 + factors**2 @ family.columns)
        else:
            others.append(family)
    return common, sources, others


def _factors(rows: Array, bases: Array) -> Array:
    """The factor by which each row is a multiple of its base, to its last digit; otherwise 0."""
    bases = np.broadcast_to(bases, rows.shape)
    largest = np.arange(len(rows)), np.abs(bases).argmax(axis=1)
    factors = rows[largest] / np.where(bases[largest] == 0, np.inf, bases[largest])
    is_multiple = np.abs(rows - factors[:, None] * bases) <= 4 * EPS * np.abs(rows)
    return np.where(is_multiple.all(axis=1), factors, 0)


def _with_source_gains(restated: Restated, reach: Array) -> Restated:
    """The unknowns are z, then x >= 0, with |z - x| <= `reach` x."""
    problem, n = restated.problem, len(reach)
    unit = np.eye(n)
    ties = np.block([[unit, -np.diag(1 + reach)], [-unit, np.diag(1 - reach)]])
    stated = problem.signals.description.embedded(n, 0) & _below(ties, np.zeros(2 * n))
    A, B = np.pad(problem.A, [(0, 0), (0, n)]), np.pad(problem.B, [(0, 0), (n, 0)])
    errors = _padded(problem.uncertainty, (0, 0), (n, 0))  # the other errors act on x
    typical = None if restated.typical is None else np.tile(restated.typical, 2)
    return replace(restated, problem=_problem(problem, A, B, errors, stated), typical=typical)


def _with_common_gain(restated: Restated, low: float, high: float) -> Restated:
    """The unknowns are z, then g, with z / g in the set.

    A ball of the set takes the radius that the largest g gives it.
    """
    problem, old = restated.problem, restated.problem.signals.description
    n = problem.signals.dimension
    balls = [
        NormBall(np.column_stack([b.P, -b.offset]) / high, 0 * b.offset, b.p) for b in old.balls
    ]
    G, E = np.column_stack([old.G, -old.h]), np.column_stack([old.E, -old.e])
    stated = Constraints(G, 0 * old.h, E, 0 * old.e, tuple(balls))
    stated &= _below(np.outer([1, -1], np.eye(n + 1)[n]), np.array([high, -low]))
    A, B = (np.pad(part, [(0, 0), (0, 1)]) for part in (problem.A, problem.B))
    errors = _padded(problem.uncertainty, (0, 0), (0, 1))
    return Restated(
        _problem(problem, A, B, errors, stated),
        restated.epsilon,
        None if restated.typical is None else np.append(restated.typical, 1),
        CommonGain(n, low, high, not (old.h.any() or old.e.any() or old.balls)),
    )


def with_background_as_unknowns(restated: Restated) -> Restated:
    """The last unknowns are the means of the background counts, and the last readings those."""
    problem, noise = restated.problem, restated.problem.noise
    if not isinstance(noise, Poisson) or noise.background_counts is None:
        return restated
    if problem.uncertainty.measured:
        raise ValueError("A counted background does not go with replicates of the matrix.")
    if problem.uncertainty.dropout_rate:
        raise ValueError("A counted background does not go with dropout.")
    (m, n), counts = problem.A.shape, np.atleast_1d(noise.background_counts)
    k, scale = len(counts), np.broadcast_to(noise.background_scale, m)
    shapes = np.diag(scale) if k == m else scale[:, None]
    A = np.block([[problem.mean_matrix, shapes], [np.zeros((k, n)), np.eye(k) / noise.exposures]])
    stated = problem.signals.description.embedded(0, k)
    stated &= _below(-np.eye(n + k)[n:], np.zeros(k))
    errors = Uncertainty(problem.families, limits=problem.uncertainty.limits)
    wide = _problem(
        problem,
        A,
        np.pad(problem.B, [(0, 0), (0, k)]),
        _padded(errors, (0, k), (0, k)),
        stated,
        noise=Poisson(exposures=noise.exposures),
    )
    typical = restated.typical
    if typical is not None:
        background = _TYPICAL_BACKGROUND * np.abs(problem.mean_matrix @ typical) @ (shapes > 0)
        typical = np.append(typical, background / np.maximum(shapes.sum(axis=0), 1e-100))
    return replace(
        restated, problem=wide, typical=typical, further_readings=counts / noise.exposures
    )


def _below(G: Array, h: Array) -> Constraints:
    return replace(Constraints.none(G.shape[1]), G=G, h=h)


def _padded(errors: Uncertainty, rows: tuple[int, int], columns: tuple[int, int]) -> Uncertainty:
    """The errors of a matrix that has exact rows and columns before and after its own."""
    families: list[Family] = []
    for family in errors.families:
        if isinstance(family, Entrywise):
            families.append(Entrywise(np.pad(family.values, [rows, columns])))
        elif isinstance(family, RankOneColumns):
            parts = np.pad(family.values, [(0, 0), rows]), np.pad(family.columns, [(0, 0), columns])
            families.append(RankOneColumns(*parts))
        else:
            families.append(Dense(np.pad(family.members(), [(0, 0), rows, columns])))
    limits = None if errors.limits is None else np.pad(errors.limits, [rows, columns])
    return Uncertainty(tuple(families), limits=limits)


def _problem(
    like: InverseProblem,
    A: Array,
    B: Array,
    errors: Uncertainty,
    stated: Constraints,
    **changes: Any,
) -> InverseProblem:
    return replace(like, A=A, B=B, uncertainty=errors, signals=of_constraints(stated), **changes)
