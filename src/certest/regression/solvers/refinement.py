"""Correct a fit and measure its duality gap, until that is small.

Each pass works at one scale. Most data needs one; data that spans many scales, such as a fill
value that a coefficient must follow, needs a few.
"""

from dataclasses import dataclass

import numpy as np

from certest.common.checks import Array
from certest.regression.models.matrices import EPS, low_median, probe
from certest.regression.solvers.corrections import best_correction, centre_among_ties, interpolate
from certest.regression.solvers.duality import row_gaps
from certest.regression.solvers.problem import Problem

TOLERANCE = 1e-9  # on the gap per row, in median residuals: outliers must not loosen it
BALANCED = 1e-7  # on |Q'G|
MAX_PASSES = 16
GROWTH = 1e5  # of the scale, in a pass; it compounds while the scale keeps growing


@dataclass(frozen=True, eq=False)
class Pass:
    """A fit of some columns, with a gap for each that is fitted by itself, or one for them all."""

    coefficients: Array  # (n, m)
    residuals: Array  # (M, m)
    gaps: Array
    imbalances: Array  # (m,), upper bounds of |Q'g|
    typical: Array  # the median size of a residual
    worst_row: Array  # the largest gap in a row
    converged: bool

    def shortcoming(self) -> float:
        """Rank passes that did not converge."""
        infeasible = len(self.residuals) * self.typical * self.imbalances
        return float(self.gaps.sum() + infeasible.sum())


def refine(problem: Problem, intercept: bool) -> Pass:
    """Return the first pass that converges, or else the best."""
    basis, (total, outputs) = problem.basis, problem.responses.shape
    coefficients: Array = np.zeros((len(basis.sizes), outputs))
    residuals = problem.targets
    if intercept:
        coefficients[-1] = low_median(problem.responses[probe(total)])
        residuals = residuals - basis.rows[:, -1:] * coefficients[-1]
    scale = _nonzero_scale(problem, residuals, problem.typical(residuals))
    growth, stalled, passes = np.full_like(scale, GROWTH), False, list[Pass]()
    for _ in range(MAX_PASSES):
        move, dual = best_correction(problem, coefficients, residuals, scale)
        coefficients = coefficients + basis.whitener @ move
        if not problem.loss.dead_zone and not stalled:
            coefficients = interpolate(problem, coefficients, dual, scale)
        coefficients[np.abs(coefficients) * basis.sizes[:, None] <= EPS * scale] = 0
        latest = _measure(problem, coefficients, dual)
        if latest.converged:
            middle = centre_among_ties(problem, coefficients, latest.residuals, dual)
            centred = latest if middle is None else _measure(problem, middle, dual)
            return centred if centred.converged else latest
        residuals, passes = latest.residuals, [min([*passes, latest], key=Pass.shortcoming)]

        # A large gap in one row means that the fit has reached a row that was pulled in.
        wanted = _nonzero_scale(problem, residuals, np.maximum(latest.typical, latest.worst_row))
        with np.errstate(over="ignore"):
            ratio = np.minimum(wanted / scale, growth)
            scale = np.minimum(wanted, scale * growth)
        growth = np.where(ratio > 0.99 * growth, growth * GROWTH, GROWTH)
        # Interpolating can undo the balance among coupled rows that the fit does not pass through.
        stalled = not problem.loss.separable and 0.01 < ratio[0] < 100
    return passes[0]


def _measure(problem: Problem, coefficients: Array, dual: Array) -> Pass:
    loss, residuals, total = problem.loss, problem.residuals(coefficients), len(dual)
    typical, resolution = problem.typical(residuals), problem.resolution(coefficients)
    rows, rounding = row_gaps(problem, coefficients, residuals, dual, typical + resolution)
    gaps, goal = np.maximum(rows.sum(axis=0), 0) * (1 + total * EPS), total * TOLERANCE * typical
    small = gaps <= goal
    if not small.all():
        # No fit can close the part of a row's gap that is rounding in its residual.
        rows = np.maximum(rows - 4 * problem.errors(coefficients, slice(None)), 0)
        small |= rows.sum(axis=0) <= goal

    imbalances, error = problem.basis.imbalance(dual)
    converged = bool(small.all() and imbalances.max() <= BALANCED + error)
    if not loss.separable:
        # The stored dual is this near to one that lies exactly in its ball.
        steepness = loss.norm if loss.norm < np.inf else 1
        error += (steepness + 4) * (loss.outputs + 8) * EPS * np.sqrt(total)
    worst_row = rows.max(axis=0)
    return Pass(
        coefficients, residuals, gaps + rounding, imbalances + error, typical, worst_row, converged
    )


def _nonzero_scale(problem: Problem, residuals: Array, proposed: Array) -> Array:
    """Replace a `proposed` scale of 0 by the median of the nonzero residuals, or by 1."""
    scale = proposed.copy()
    if not scale.all():
        sizes = np.sort(problem.sizes(residuals, problem.loss.norm), axis=0)
        middle = len(sizes) - 1 - np.count_nonzero(sizes, axis=0) // 2
        scale = np.where(scale > 0, scale, sizes[middle, np.arange(len(scale))])
    return np.where(scale > 0, scale, 1)
