"""The usual ways to unfold a spectrum: iterating from a guess, and strict bounds."""

import clarabel
import numpy as np
from scipy import sparse, stats
from scipy.optimize import nnls

from certest.common.checks import Array
from certest.studies.rivals.scores import Answers, Named, about, score, scores, stacked
from certest.studies.rivals.spectra import shape_constraints

USUAL_ITERATIONS = 4
_TRIED_ITERATIONS = 2 ** np.arange(9)


def usual(data: Named, epsilon: float) -> Named:
    """Return each method's scores. The tuned iteration stops where its error is least."""
    path = iterated(data, epsilon)
    tuned = min(path.values(), key=lambda each: score(each, data["truth"], data["unit"])["error"])
    together, alone = zip(*(strict_bounds(data, y, epsilon) for y in data["counts"]), strict=True)
    methods = {
        f"iterative, {USUAL_ITERATIONS} steps": path[USUAL_ITERATIONS],
        "iterative, tuned on the truth": tuned,
        "strict bounds": stacked(list(together)),
        "strict bounds, one at a time": stacked(list(alone)),
    }
    return scores(methods, data)


def iterated(data: Named, epsilon: float) -> dict[int, Answers]:
    """D'Agostini's iteration from the guess, by its count of steps.

    The Poisson errors are propagated through every step, by the derivative (trials, n, m).
    """
    A, B, counts = data["A"], data["B"], data["counts"]
    shares = A.T / A.sum(axis=0)[:, None]
    x = np.tile(data["typical"], (len(counts), 1))
    derivative, path = np.zeros((*x.shape, len(A))), {}
    for step in range(1, _TRIED_ITERATIONS[-1] + 1):
        means = x @ A.T
        ratios = counts / means
        factors = ratios @ shares.T
        of_ratios = (np.eye(len(A)) - ratios[..., None] * (A @ derivative)) / means[..., None]
        derivative = factors[..., None] * derivative + x[..., None] * (shares @ of_ratios)
        x = x * factors
        if step in _TRIED_ITERATIONS:
            variances = np.einsum("tqm,tm->tq", (B @ derivative) ** 2, counts)
            path[step] = about(x @ B.T, np.sqrt(variances), epsilon)
    return path


def strict_bounds(data: Named, counts: Array, epsilon: float) -> tuple[Answers, Answers]:
    """The range of each wide bin over the spectra of the right shape whose chi-square is small.

    The limit is the chi-square point for all readings; or, one at a time, the least chi-square plus
    the point for one degree of freedom. Counts are taken as normal, with themselves as variances.
    """
    # The set is the cone of these rays, so the best fit is a non-negative least squares.
    rays = -np.linalg.inv(shape_constraints(data))
    deviations = np.sqrt(np.maximum(counts, 1))
    matrix, readings = data["A"] @ rays / deviations[:, None], counts / deviations
    lengths = np.linalg.norm(matrix, axis=0)
    matrix, targets = matrix / lengths, data["B"] @ rays / lengths
    best, misfit = nnls(matrix, readings, maxiter=100 * len(lengths))
    limits = stats.chi2.isf(epsilon, len(counts)), misfit**2 + stats.chi2.isf(epsilon, 1)
    together, alone = (
        _changes(matrix, readings - matrix @ best, best, targets, limit) + targets @ best
        for limit in limits
    )
    return Answers(None, together[0], together[1], "all"), Answers(None, alone[0], alone[1])


def _changes(matrix: Array, residual: Array, best: Array, targets: Array, limit: float) -> Array:
    """(2, quantities): the ends of targets d, for d >= -best, |residual - matrix d|^2 <= limit."""
    m, n = matrix.shape
    ends = np.full((2, len(targets)), np.nan)
    if residual @ residual >= limit:
        return ends
    kept = np.where(np.abs(matrix) > 1e-12, matrix, 0)
    rows = sparse.csc_matrix(np.vstack([-np.eye(n), np.zeros(n), kept]))
    sides = np.concatenate([best, [np.sqrt(limit)], residual])
    cones = [clarabel.NonnegativeConeT(n), clarabel.SecondOrderConeT(m + 1)]
    settings = clarabel.DefaultSettings()
    settings.verbose, settings.iterative_refinement_enable = False, False
    settings.tol_gap_rel = settings.tol_gap_abs = settings.tol_feas = 1e-6
    solver = clarabel.DefaultSolver(
        sparse.csc_matrix((n, n)), sides[:n], rows, sides, cones, settings
    )
    for side, sign in enumerate((1, -1)):
        for place, target in enumerate(targets):
            solver.update(q=sign * target / np.linalg.norm(target))
            ends[side, place] = target @ solver.solve().x
    return ends
