"""Unfold two smeared spectra by iterating from a guess, by strict bounds, and by certest.

The two peaks follow Stanley, Patil and Kuusela, JINST 17 (2022) P10013. The falling spectrum has
the form of a jet spectrum in transverse momentum.
"""

from itertools import pairwise

import clarabel
import numpy as np
from scipy import sparse, stats
from scipy.optimize import nnls
from scipy.stats import norm

from certest.common.checks import Array
from certest.inverse.intervals.interval_design import design_intervals
from certest.inverse.models.noise import Poisson
from certest.inverse.models.polyhedra import Polyhedron
from certest.inverse.models.problem import InverseProblem
from certest.inverse.models.sets import SignalSet
from certest.studies.rivals.scores import Answers, Named, about, recovered, score, scores, stacked

WIDE_BINS = 10
_NODES = 16  # in each fine bin

USUAL_ITERATIONS = 4
_TRIED_ITERATIONS = 2 ** np.arange(9)


def simulated(spectrum: str, trials: int, seed: int) -> Named:
    """Return the response "A", the sums "B" over wide bins, their "truth", and the "counts".

    "typical" is a wrong guess of the fine bins, as from an imperfect simulation.
    """
    edges, resolution, true, guessed, total = (_peaks if spectrum == "two peaks" else _falling)()
    n = len(edges) - 1
    nodes = _nodes(edges)
    A = np.diff(norm.cdf(edges[:, None, None], nodes, resolution), axis=0).mean(axis=2)
    x, typical = (total * each.sum(axis=1) / each.sum() for each in (true, guessed))
    B = np.kron(np.eye(WIDE_BINS), np.ones(n // WIDE_BINS))
    falls = spectrum == "falling"
    return {
        "edges": edges,
        "A": A,
        "B": B,
        "falls": falls,
        "typical": typical,
        "truth": B @ x,
        "unit": B @ x if falls else total / WIDE_BINS,
        "counts": np.random.default_rng(seed).poisson(A @ x, (trials, n)).astype(float),
    }


def shape_constraints(data: Named) -> Array:
    """Return G such that G x <= 0 says x >= 0, and of a falling spectrum that it is convex."""
    unit = np.eye(len(data["typical"]))
    if not data["falls"]:
        return -unit
    return np.vstack([-unit[-1:], np.diff(unit, axis=0)[-1:], -np.diff(unit, 2, axis=0)])


def _nodes(edges: Array) -> Array:
    return np.array([np.linspace(*ends, 2 * _NODES + 1)[1::2] for ends in pairwise(edges)])


def _peaks() -> tuple[Array, Array | float, Array, Array, float]:
    edges = np.linspace(-7, 7, 41)
    t = _nodes(edges)
    true = 0.3 * norm.pdf(t, -2, 1) + 0.7 * norm.pdf(t, 2, 1)
    guessed = 0.3 * norm.pdf(t, -1.8, 0.8) + 0.7 * norm.pdf(t, 1.8, 1.2)
    return edges, 0.35, true, guessed, 1e4


def _falling() -> tuple[Array, Array | float, Array, Array, float]:
    edges = np.linspace(400, 1000, 31)
    t = _nodes(edges)
    true, guessed = (t**-power * (1 - t / 3500) ** edge for power, edge in ((5, 10), (6, 12)))
    return edges, np.sqrt(1 + t + (0.05 * t) ** 2), true, guessed, 1e6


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


def ours(data: Named, epsilon: float) -> tuple[Named, Named]:
    """Return each design's scores, and the first trial's simultaneous intervals, to be drawn."""
    n, guess = len(data["typical"]), data["typical"]
    signals: SignalSet = Polyhedron.nonnegative(n)
    if data["falls"]:
        signals = signals & Polyhedron.decreasing(n) & Polyhedron.convex(n)
    problem = InverseProblem(data["A"], data["B"], noise=Poisson(), signals=signals)
    designs = {
        "certest": design_intervals(problem, epsilon, typical=guess),
        "certest, no guess": design_intervals(problem, epsilon),
        "certest, one at a time": design_intervals(problem, epsilon, False, guess),
    }
    methods = {name: recovered(each, data["counts"]) for name, each in designs.items()}
    first = {end: vars(methods["certest"])[end][0] for end in ("estimate", "lower", "upper")}
    shown = {"edges": data["edges"], "counts": data["counts"][0], "truth": data["truth"]}
    return scores(methods, data), first | shown | {"falls": data["falls"]}
