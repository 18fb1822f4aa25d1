"""Minimise (3): solve for a correction, measure the duality gap, and repeat until it is small."""

from dataclasses import dataclass, replace

import numpy as np

from certest.common.checks import Array
from certest.common.threads import blas_threads_for
from certest.regression.models.loss import Loss, lengths
from certest.regression.models.zonotope import blocks
from certest.regression.solvers.basis import (
    EPS,
    Basis,
    add_ridge,
    build_basis,
    low_median,
    probe,
    solve_columns,
    weighted_grams,
)
from certest.regression.solvers.duality import Problem, row_gaps
from certest.regression.solvers.folding import solve_folded, worth_folding
from certest.regression.solvers.interior import FAR, solve_lad
from certest.regression.solvers.newton import solve_coupled

TOLERANCE = 1e-9  # on the gap per row, in median residuals: outliers must not loosen it
BALANCED = 1e-7  # on |Q'G|
MAX_PASSES = 16
GROWTH = 1e5  # of the scale, in a pass; it compounds while the scale keeps growing
BATCH_ENTRIES = 2**14
MOST_COUPLED_COEFFICIENTS = 5000


@dataclass(frozen=True, eq=False)
class Solution:
    """A fit B, with the proof that loss(B) - loss(C) <= gap + tilt * sum_k w_k |(B - C)'x_k|."""

    problem: Problem
    coefficients: Array  # B, (n, m), for the design as it was given
    centred: Array  # the same fit, for the rows of the basis
    residuals: Array  # (M, m), weighted
    gap: float
    tilt: float  # what rounding leaves of the dual constraint X'G = 0
    converged: bool

    def excess_loss(self, shares: Array) -> float:
        """Bound the loss of this fit minus the least loss, given upper bounds of r(0), r(1), ...

        The tilt counts in proportion to L, the weighted distance to a minimiser. Call the d largest
        residuals outliers, with r(d) < 1/2, and let l be the sum of the others and of all dead
        zones. Then L <= 2 l / (1 - 2 r(d)), so outliers do not inflate the bound.
        """
        problem = self.problem
        moving = problem.basis.rows.any(axis=1)
        sizes = np.sort(lengths(self.residuals, problem.loss.norm) * moving)
        others = np.cumsum(sizes)[::-1][: len(shares)] + problem.zones.sum() + self.gap
        return self.gap + self.tilt * float(np.min(2 * others / (1 - 2 * shares)))


@dataclass(frozen=True, eq=False)
class _Pass:
    """A fit of some columns. The last three fields have an entry for each separate problem."""

    coefficients: Array
    residuals: Array
    gaps: Array
    imbalances: Array
    converged: np.ndarray


def solve(
    design: Array, responses: Array, weights: Array | None, loss: Loss, intercept: bool
) -> Solution:
    """Minimise sum_k w_k loss(y_k - B'x_k), for `design` (M, n), `responses` (M, m), w > 0.

    With an `intercept`, the design's last column is ones. Dependent columns get the fit whose
    other coefficients have the least norm.
    """
    total, side = design.shape
    unknowns = min(side, total) * (1 if loss.separable else loss.outputs)
    if not loss.separable and unknowns > MOST_COUPLED_COEFFICIENTS:
        raise ValueError(
            f"{loss.outputs} outputs and {side} columns make {unknowns} coupled coefficients; the "
            f"limit is {MOST_COUPLED_COEFFICIENTS}. With norm=1 and no dead zone, outputs are "
            "fitted one by one and have no limit."
        )
    with blas_threads_for(unknowns):
        basis = build_basis(design, weights, intercept)
        problem = Problem(basis, responses, weights, loss)
        # NumPy is slow along a short axis, so a few columns go one at a time.
        batch = BATCH_ENTRIES // total if min(BATCH_ENTRIES // total, loss.outputs) >= 8 else 1
        if not loss.separable:
            parts = [np.asfortranarray(responses)]
        else:
            parts = [np.ascontiguousarray(responses[:, at]) for at in blocks(loss.outputs, batch)]
        passes = [_refine(replace(problem, responses=part), intercept) for part in parts]

    centred = np.hstack([each.coefficients for each in passes])
    coefficients = centred.copy()
    coefficients[-1] -= basis.centre @ centred
    # Rounding, and zeroing what is only rounding, each move a residual, which counts twice.
    moved = (4 * basis.sizes + basis.sizes[-1] * np.abs(basis.centre)) @ np.abs(centred).sum(axis=1)
    gap = sum(each.gaps.sum() for each in passes) + basis.rounding * np.sqrt(total) * moved
    # |<Q'G, D>| <= |Q'G|_F |Q D|_F, and the 2 covers the error in the orthonormality of Q.
    imbalance = np.linalg.norm(np.concatenate([each.imbalances for each in passes]))
    return Solution(
        problem,
        coefficients,
        centred,
        residuals=passes[0].residuals
        if len(passes) == 1
        else np.hstack([each.residuals for each in passes]),
        gap=float(gap),
        tilt=float(2 * imbalance * loss.outputs ** max(0, 0.5 - 1 / loss.norm)),
        converged=all(each.converged.all() for each in passes),
    )


def _refine(problem: Problem, intercept: bool) -> _Pass:
    """Each pass works at one scale; data that spans many, such as fill values, may need several."""
    basis, (total, outputs) = problem.basis, problem.responses.shape
    coefficients: Array = np.zeros((len(basis.sizes), outputs))
    residuals = problem.targets
    if intercept:
        coefficients[-1] = low_median(problem.responses[probe(total)])
        residuals = residuals - basis.rows[:, -1:] * coefficients[-1]
    scale = _scale(problem, residuals, problem.typical(residuals))
    growth, stalled = np.full_like(scale, GROWTH), False
    for _ in range(MAX_PASSES):
        move, dual = _correction(problem, coefficients, residuals, scale)
        coefficients = coefficients + basis.whitener @ move
        if not problem.loss.dead_zone and not stalled:
            coefficients = _polish(problem, coefficients, dual, scale)
        negligible = np.abs(coefficients) * basis.sizes[:, None] <= EPS * scale
        coefficients[negligible] = 0

        residuals = problem.residuals(coefficients)
        typical, resolution = problem.typical(residuals), problem.resolution(coefficients)
        gaps, rounding = row_gaps(problem, coefficients, residuals, dual, typical + resolution)
        gap = np.maximum(gaps.sum(axis=0), 0) * (1 + total * EPS)
        imbalances, error = basis.imbalance(dual)
        goal = total * TOLERANCE * typical
        if (gap > goal).any():
            # No fit can close the part of a row's gap that is rounding in its residual.
            gaps = np.maximum(gaps - 4 * problem.errors(coefficients, slice(None)), 0)
        converged = ((gap <= goal) | (gaps.sum(axis=0) <= goal)) & (imbalances <= BALANCED + error)
        if converged.all():
            break
        # A large gap in one row means that the fit has reached a row that was pulled in.
        wanted = _scale(problem, residuals, np.maximum(typical, gaps.max(axis=0)))
        ratio = np.minimum(wanted / growth, scale) / scale * growth
        scale, growth = scale * ratio, np.where(ratio > 0.99 * growth, growth * GROWTH, GROWTH)
        # Polishing can undo the balance among coupled rows that the fit does not pass through.
        stalled = not problem.loss.separable and 0.01 < ratio[0] < 100
    # A snapped dual is within (norm + outputs) roundings of an exact subgradient.
    steepness = problem.loss.norm if problem.loss.norm < np.inf else 1
    snapping = (
        0 if problem.loss.separable else (steepness + 4) * (outputs + 8) * EPS * np.sqrt(total)
    )
    return _Pass(coefficients, residuals, gap + rounding, imbalances + error + snapping, converged)


def _scale(problem: Problem, residuals: Array, proposed: Array) -> Array:
    """Replace a `proposed` scale of 0 by the median of the nonzero residuals, or by 1."""
    scale = proposed.copy()
    if not scale.all():
        sizes = np.sort(problem.sizes(residuals, problem.loss.norm), axis=0)
        middle = len(sizes) - 1 - np.count_nonzero(sizes, axis=0) // 2
        scale = np.where(scale > 0, scale, sizes[middle, np.arange(len(scale))])
    return np.where(scale > 0, scale, 1)


def _correction(
    problem: Problem, coefficients: Array, residuals: Array, scale: Array
) -> tuple[Array, Array]:
    """Return the best change of the fit, in whitened coordinates, and its dual."""
    basis, loss = problem.basis, problem.loss
    if basis.rank == 0:
        basis = replace(basis, whitener=np.zeros((len(basis.sizes), 1)))
        move, dual = _correction(replace(problem, basis=basis), coefficients, residuals, scale)
        return move[:0], dual
    if not loss.separable:
        zones = problem.zones[:, 0] / scale if loss.dead_zone else None
        targets = _pulled_in(problem, coefficients, residuals, float(scale[0])) / scale
        move, dual = solve_coupled(basis.whitened(), targets, loss.norm, zones)
        return move * scale, dual
    if not loss.dead_zone:
        return _absolute_deviations(basis, residuals, scale)
    # 2 max(0, |r| - e) = |r - e| + |r + e| - 2 e
    doubled = replace(basis, rows=np.hstack([basis.rows.T, basis.rows.T]).T)
    targets = np.vstack([residuals - problem.zones, residuals + problem.zones])
    move, dual = _absolute_deviations(doubled, targets, scale)
    return move, (dual[: len(residuals)] + dual[len(residuals) :]) / 2


def _absolute_deviations(basis: Basis, targets: Array, scale: Array) -> tuple[Array, Array]:
    if len(scale) == 1 and worth_folding(basis):
        move, dual = solve_folded(basis, targets[:, 0], float(scale[0]))
        return move[:, None], dual[:, None]
    return solve_lad(basis.whitened(), targets, scale)


def _pulled_in(problem: Problem, coefficients: Array, residuals: Array, scale: float) -> Array:
    """Bring far rows nearer, in a way that leaves the slope of their loss as it is."""
    norm = problem.loss.norm
    # A curved norm's slope changes with the distance, so there only overflow is prevented.
    limit = (FAR if norm in (1, np.inf) else 1e130) * scale + 2 * problem.zones
    if norm == 1:
        return np.clip(residuals, -limit, limit)
    sizes = lengths(residuals, norm)[:, None]
    pulled: Array = residuals / np.maximum(sizes, limit) * limit
    if norm == np.inf:
        far = np.flatnonzero(sizes > limit)
        short = problem.shortfalls(far, coefficients, residuals)
        pulled[far] = np.sign(residuals[far]) * np.maximum(limit[far] - short, 0)
    return pulled


def _polish(problem: Problem, coefficients: Array, dual: Array, scale: Array) -> Array:
    """Pass exactly through the rows whose dual is inside its ball, as every minimiser does."""
    sizes = problem.sizes(dual, problem.loss.dual_norm)
    inside = np.flatnonzero((sizes < 1 - 1e-9).any(axis=1))
    rows, targets = problem.basis.rows[inside], problem.targets[inside]
    residuals = targets - rows @ coefficients
    slack = 1 - sizes[inside]
    exact = slack * (problem.sizes(residuals, problem.loss.norm) < slack * (1e-3 * scale))
    whitener = problem.basis.whitener
    whitened = rows @ whitener
    if not exact.any() or not whitened.size:
        return coefficients
    grams = add_ridge(weighted_grams(whitened, exact), 1e-13)
    for _ in range(2):
        coefficients = coefficients + whitener @ solve_columns(
            grams, whitened.T @ (exact * residuals)
        )
        residuals = targets - rows @ coefficients
    return coefficients
