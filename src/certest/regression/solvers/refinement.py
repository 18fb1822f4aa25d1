"""Correct a fit and measure its duality gap, until that is small.

Each pass works at one scale. Most data needs one; data that spans many scales, such as a fill
value that a coefficient must follow, needs a few.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import qr

from certest.common.checks import Array
from certest.regression.models.basis import Basis
from certest.regression.models.loss import lengths
from certest.regression.models.matrices import (
    EPS,
    add_ridge,
    low_median,
    probe,
    solve_columns,
    weighted_grams,
)
from certest.regression.solvers.absolute_deviations import FAR, solve_lad
from certest.regression.solvers.duality_gap import Problem, row_gaps
from certest.regression.solvers.folding import solve_folded, worth_folding
from certest.regression.solvers.newton import solve_coupled

TOLERANCE = 1e-9  # on the gap per row, in median residuals: outliers must not loosen it
BALANCED = 1e-7  # on |Q'G|
MAX_PASSES = 16
GROWTH = 1e5  # of the scale, in a pass; it compounds while the scale keeps growing
NEARLY_ZERO = 1e-3  # the largest residual, in typical ones, of a row that is interpolated
MOST_PRECISE = 10**5  # entries; long doubles are slow


def best_correction(
    problem: Problem, coefficients: Array, residuals: Array, scale: Array
) -> tuple[Array, Array]:
    """Return the best change of the fit, in whitened coordinates, and its dual."""
    basis, loss = problem.basis, problem.loss
    if basis.rank == 0:
        basis = replace(basis, whitener=np.zeros((len(basis.sizes), 1)))
        move, dual = best_correction(replace(problem, basis=basis), coefficients, residuals, scale)
        return move[:0], dual
    if not loss.separable:
        zones = problem.zones[:, 0] / scale if loss.dead_zone else None
        targets = _clipped_residuals(problem, coefficients, residuals, float(scale[0])) / scale
        move, dual = solve_coupled(basis.whitened(), targets, loss.norm, zones)
        return move * scale, dual
    if not loss.dead_zone:
        return _absolute_deviations(basis, residuals, scale, loss.tilt)
    # 2 max(0, |r| - e) = |r - e| + |r + e| - 2 e
    doubled = replace(basis, rows=np.hstack([basis.rows.T, basis.rows.T]).T)
    targets = np.vstack([residuals - problem.zones, residuals + problem.zones])
    move, dual = _absolute_deviations(doubled, targets, scale, 0.0)
    return move, (dual[: len(residuals)] + dual[len(residuals) :]) / 2


def _absolute_deviations(
    basis: Basis, targets: Array, scale: Array, tilt: float
) -> tuple[Array, Array]:
    if len(scale) == 1 and worth_folding(basis):
        move, dual = solve_folded(basis, targets[:, 0], float(scale[0]), tilt)
        return move[:, None], dual[:, None]
    return solve_lad(basis.whitened(), targets, scale, tilt=tilt)


def _clipped_residuals(
    problem: Problem, coefficients: Array, residuals: Array, scale: float
) -> Array:
    """Clip large residuals, in a way that leaves the slope of their loss as it is."""
    norm = problem.loss.norm
    # A curved norm's slope changes with the distance, so there only overflow is prevented.
    limit = min((FAR if norm in (1, np.inf) else 1e130) * scale, 1e305) + 2 * problem.zones
    if norm == 1:
        return np.clip(residuals, -limit, limit)
    sizes = lengths(residuals, norm)[:, None]
    clipped: Array = residuals / np.maximum(sizes, limit) * limit
    if norm == np.inf:
        far = np.flatnonzero(sizes > limit)
        short = problem.shortfalls(far, coefficients, residuals)
        clipped[far] = np.sign(residuals[far]) * np.maximum(limit[far] - short, 0)
    return clipped


def interpolate(problem: Problem, coefficients: Array, dual: Array, scale: Array) -> Array:
    """Pass exactly through the rows whose dual is inside its ball, as every minimiser does."""
    sizes = problem.sizes(dual, problem.loss.dual_norm)
    inside = np.flatnonzero((sizes < 1 - 1e-9).any(axis=1))
    rows, targets = problem.basis.rows[inside], problem.targets[inside]
    residuals = targets - rows @ coefficients
    slack = 1 - sizes[inside]
    exact = slack * (problem.sizes(residuals, problem.loss.norm) < slack * (NEARLY_ZERO * scale))
    whitener = problem.basis.whitener
    whitened = rows @ whitener
    if not exact.any() or not whitened.size:
        return coefficients
    grams = add_ridge(weighted_grams(whitened, exact), 1e-13)
    # Extra precision lets exact data, which has more such rows than unknowns, give exact results.
    overdetermined = np.count_nonzero(exact) > problem.basis.rank * exact.shape[1]
    precise = rows.astype(np.longdouble) if overdetermined and rows.size < MOST_PRECISE else rows
    for _ in range(2):
        residuals = (targets - np.dot(precise, coefficients)).astype(float, copy=False)
        residuals[np.abs(residuals) > NEARLY_ZERO * scale] = (
            0  # the rounding of a huge fitted value
        )
        move = solve_columns(grams, whitened.T @ (exact * residuals))
        coefficients = coefficients + whitener @ move
    return coefficients


def centre_among_ties(
    problem: Problem, coefficients: Array, residuals: Array, dual: Array
) -> Array | None:
    """Move to the middle of the set of minimisers, as a median of an even count does; or None.

    The minimisers pass through the rows whose dual is inside (-1, 1), and keep the others' signs.
    The fit goes to the midpoint along each direction that moves one independent row alone, such as
    one category's.
    """
    basis, loss = problem.basis, problem.loss
    if not loss.separable or loss.dead_zone or not basis.rank:
        return None
    inside = np.abs(dual) < 1 - 1e-6
    moved = None
    for column in range(dual.shape[1]):
        fixed = np.flatnonzero(inside[:, column])
        interpolated = basis.whitened(fixed) / basis.row_norms[fixed, None]
        spread, axes = np.linalg.eigh(interpolated.T @ interpolated)
        free = basis.whitener @ axes[:, spread < 1e-13 * max(spread[-1], 1)]
        if not free.size:
            continue
        # Only rows near the fit, and those of rare categories, can bound the set.
        distances = np.abs(residuals[:, column]) / basis.row_norms
        last = min(int(10 * np.sqrt(basis.rows.size)), len(distances) - 1)
        near = np.flatnonzero(
            (distances <= np.partition(distances, last)[last]) | (basis.row_norms > 0.03)
        )
        effects = basis.rows[near] @ free
        effects[np.abs(effects) < 1e-7 * basis.row_norms[near, None]] = 0
        lead = qr(effects.T, mode="r", pivoting=True)[1][: free.shape[1]]
        alone = np.linalg.pinv(effects[lead])
        left = residuals[near, column]
        moved = coefficients.copy() if moved is None else moved
        for direction, effect in zip((free @ alone).T, (effects @ alone).T, strict=True):
            closing = effect * np.sign(dual[near, column]) * (np.abs(effect) > 1e-9)
            ahead, behind = closing > 0, closing < 0
            if ahead.any() and behind.any():
                ends = (left[ahead] / effect[ahead]).min(), (left[behind] / effect[behind]).max()
                moved[:, column] += (step := ends[0] / 2 + ends[1] / 2) * direction
                left -= step * effect
    return moved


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

    def total_gap(self) -> float:
        """Add the dual's infeasibility to the gap, to rank passes that did not converge."""
        infeasible = len(self.residuals) * self.typical * self.imbalances
        return float(self.gaps.sum() + infeasible.sum())


def refine(problem: Problem, intercept: bool) -> Pass:
    """Return the first pass that converges, or else the best."""
    basis, (total, outputs) = problem.basis, problem.responses.shape
    coefficients: Array = np.zeros((len(basis.sizes), outputs))
    residuals = problem.targets
    if intercept:
        coefficients[-1] = low_median(problem.responses[probe(total)])
        residuals = basis.rows[:, -1:] * -coefficients[-1]
        residuals += problem.targets
    scale = _nonzero_scale(problem, residuals, problem.typical(residuals))
    growth, stalled, passes = np.full_like(scale, GROWTH), False, list[Pass]()
    for _ in range(MAX_PASSES):
        move, dual = best_correction(problem, coefficients, residuals, scale)
        del residuals  # on a large table, fresh memory costs more than the arithmetic in it
        coefficients = coefficients + basis.whitener @ move
        if not problem.loss.dead_zone and not stalled:
            coefficients = interpolate(problem, coefficients, dual, scale)
        coefficients[np.abs(coefficients) * basis.sizes[:, None] <= EPS * scale] = 0
        latest = _measure(problem, coefficients, dual)
        if latest.converged:
            middle = centre_among_ties(problem, coefficients, latest.residuals, dual)
            centred = latest if middle is None else _measure(problem, middle, dual)
            return centred if centred.converged else latest
        residuals, passes = latest.residuals, [min([*passes, latest], key=Pass.total_gap)]

        # A large gap in one row means that the fit has reached a row that was clipped.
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

    imbalances, error = problem.basis.imbalance(dual + loss.tilt if loss.tilt else dual)
    error *= 1 + abs(loss.tilt)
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
