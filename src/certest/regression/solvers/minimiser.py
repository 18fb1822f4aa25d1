"""Minimise the loss, bound the distance to the minimum, and decide whether the fit is unique."""

from dataclasses import dataclass, replace

import numpy as np

from certest.common.checks import Array
from certest.common.threads import blas_threads_for
from certest.regression.models.basis import build_basis
from certest.regression.models.loss import Loss, lengths
from certest.regression.models.matrices import blocks, row_blocks
from certest.regression.solvers.duality_gap import Problem
from certest.regression.solvers.refinement import refine

BATCH_ENTRIES = 2**15
MOST_COUPLED_COEFFICIENTS = 5000
AT_KINK = 1e-7  # in median residuals
AT_VERTEX = 1e-10  # the same, where the fit interpolates its rows
FLAT = 1e-11


@dataclass(frozen=True, eq=False)
class Minimiser:
    """A fit B, with the proof that loss(B) - loss(C) <= gap + kappa * sum_k w_k |(B - C)'x_k|."""

    problem: Problem
    coefficients: Array  # B, (n, m), for the design as it was given
    centred: Array  # the same fit, for the rows of the basis
    residuals: Array  # (M, m), weighted
    gap: float
    kappa: float  # what rounding leaves of the dual constraint X'G = 0
    converged: bool

    def excess_loss(self, shares: Array, groups: np.ndarray | None = None) -> float:
        """Bound the loss of this fit minus the least loss, given upper bounds of r(0), r(1), ...

        kappa counts in proportion to L, the weighted distance to a minimiser. Call the d largest
        residuals outliers, with r(d) < 1/2, and let l be the sum of the others and of all dead
        zones. Then L <= 2 l / (1 - 2 r(d)), so outliers do not inflate the bound. With
        `groups`, (M,), d counts those.
        """
        problem = self.problem
        moving = problem.basis.rows.any(axis=1)
        sizes = lengths(self.residuals, problem.loss.norm) * moving
        sizes = np.sort(sizes if groups is None else np.bincount(groups, sizes))
        others = np.cumsum(sizes)[::-1][: len(shares)] + problem.zones.sum() + self.gap
        return self.gap + self.kappa * float(np.min(2 * others / (1 - 2 * shares)))


def minimise(
    design: Array, responses: Array, weights: Array | None, loss: Loss, intercept: bool
) -> Minimiser:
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
        passes = [refine(replace(problem, responses=part), intercept) for part in parts]

    centred = np.hstack([each.coefficients for each in passes])
    coefficients = basis.uncentred(centred)
    # Rounding, and zeroing what is only rounding, each move a residual, which counts twice.
    moved = (4 * basis.sizes + basis.sizes[-1] * np.abs(basis.centre)) @ np.abs(centred).sum(axis=1)
    gap = sum(each.gaps.sum() for each in passes) + basis.rounding * np.sqrt(total) * moved
    # |<Q'G, D>| <= |Q'G|_F |Q D|_F, and the 2 covers the error in the orthonormality of Q.
    imbalance = np.linalg.norm(np.concatenate([each.imbalances for each in passes]))
    return Minimiser(
        problem,
        coefficients,
        centred,
        residuals=np.hstack([each.residuals for each in passes]),
        gap=float(gap),
        kappa=float(2 * imbalance * loss.outputs ** max(0, 0.5 - 1 / loss.norm)),
        converged=all(each.converged for each in passes),
    )


def is_unique(solution: Minimiser) -> bool:
    """Whether no other coefficients reach the same loss, to within the solver's accuracy."""
    problem, residuals = solution.problem, solution.residuals
    basis, loss = problem.basis, problem.loss
    if basis.dependent:
        return False
    interpolated = loss.separable and not loss.dead_zone
    tolerance = (AT_VERTEX if interpolated else AT_KINK) * problem.typical(residuals)
    # A row of little weight is near a kink in any case, and says nothing by being there.
    shortness = np.minimum(basis.row_norms / np.median(basis.row_norms), 1)[:, None]
    tolerance = (tolerance + 4 * problem.resolution(solution.centred)) * shortness
    excess = problem.sizes(residuals, loss.norm) - problem.zones
    if loss.separable:
        kinks = (np.flatnonzero(column) for column in (np.abs(excess) <= tolerance).T)
        return all(_spans(basis.whitened(rows), np.ones((len(rows), 1, 1))) for rows in kinks)
    active = np.flatnonzero(excess >= -tolerance)
    at_kink = (excess <= tolerance)[active, 0]
    return _spans(basis.whitened(active), _curvatures(solution, active, at_kink, tolerance[active]))


def _curvatures(
    solution: Minimiser, active: np.ndarray, at_kink: np.ndarray, tolerance: Array
) -> Array:
    """Return, for each `active` row, an (m, m) matrix that spans where its loss is not linear."""
    norm, residuals = solution.problem.loss.norm, solution.residuals[active]
    identity = np.eye(residuals.shape[1])
    if norm == 1:
        zero = np.abs(residuals) <= tolerance
        slope = np.sign(residuals) * ~zero * at_kink[:, None]
        curvatures = identity * zero[:, None] + slope[:, None] * slope[..., None]
    else:
        if norm == np.inf:
            tied = (
                solution.problem.shortfalls(active, solution.centred, solution.residuals)
                <= tolerance
            )
            linear = np.sign(residuals) * tied
        else:
            tied, linear = np.ones(residuals.shape, dtype=bool), residuals.copy()
        linear[at_kink] = 0
        linear /= np.maximum(lengths(linear, 2), 1e-300)[:, None]
        curvatures = identity * tied[:, None] - linear[:, None] * linear[..., None]
    curvatures[lengths(residuals, norm) <= tolerance[:, 0]] = identity
    result: Array = curvatures
    return result


def _spans(rows: Array, curvatures: Array) -> bool:
    """Whether the sum of bends_k (x) q_k q_k' has full rank."""
    outputs, side = curvatures.shape[1], rows.shape[1]
    units = rows / np.maximum(lengths(rows, 2), 1e-300)[:, None]
    total = np.zeros((outputs, side, outputs * side))
    for part in row_blocks(len(rows), outputs * side):
        for output in range(outputs):
            lifted = curvatures[part, output, :, None] * units[part, None]
            total[output] += units[part].T @ lifted.reshape(len(lifted), -1)
    spread = np.linalg.eigvalsh(total.reshape(outputs * side, -1))
    return bool(spread[0] > FLAT * max(spread[-1], 1))
