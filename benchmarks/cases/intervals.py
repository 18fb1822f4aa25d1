"""Intervals beside compiled CVXPY programs for strict bounds, SciPy's NNLS, and HiGHS."""

from functools import partial

import cvxpy as cp
import highspy
import numpy as np
from scipy import sparse
from scipy.optimize import nnls
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.stats import chi2, norm

import certest as ce
from benchmarks.harness import Case

P, U = ce.Polyhedron, ce.Uncertainty
CLARABEL, NNLS, HIGHS = "compiled Clarabel", "nnls, for the estimate alone", "warm-started HiGHS"
PEER_ENDS, PEER_SUBSETS = 6, 5
SETS = {
    "non-negative": lambda n: (P.nonnegative(n), lambda u: [u >= 0]),
    "falling and convex": lambda n: (
        P.nonnegative(n) & P.decreasing(n) & P.convex(n),
        lambda u: [u >= 0, cp.diff(u) <= 0, cp.diff(u, 2) >= 0],
    ),
    "smooth": lambda n: (
        ce.Ellitope.lp_ellipsoid(np.diff(np.eye(n), axis=0) * n**0.5 / 700, 2),
        lambda u: [cp.norm(cp.diff(u)) <= 700 / n**0.5],
    ),
    "box": lambda n: (P.box(5, [10] * n), lambda u: [u >= 5, u <= 10]),
}


def with_strict_bounds(A, B, x, kind, counts, batch, sigma=1.0, designed=True):
    """The estimator, or its problem; the observations; and the peer's program and objective."""
    (m, n), rng, means = A.shape, np.random.default_rng(0), A @ x
    omega = rng.poisson(means, (batch, m)) if counts else rng.normal(means, sigma, (batch, m))
    noise, sd = (
        (ce.Poisson(), np.sqrt(means)) if counts else (ce.Gaussian(sigma), np.full(m, sigma))
    )
    signals, literal = SETS[kind](n)
    problem = ce.InverseProblem(A, B, noise=noise, signals=signals)
    u, objective, seen = (
        cp.Variable(n),
        cp.Parameter(n, value=B[0]),
        cp.Parameter(m, value=omega[0]),
    )
    fits = cp.norm(cp.multiply(1 / sd, seen - A @ u)) <= np.sqrt(chi2.isf(0.05, m))
    strict = cp.Problem(cp.Minimize(objective @ u), [*literal(u), fits])
    strict.get_problem_data("CLARABEL")  # compiles it
    return ce.design_intervals(problem) if designed else problem, omega, strict, objective


def unfolding(n, sums, batch, kind, counts, designed, tiny):
    """A blurred spectrum."""
    n, sums, batch = (4, 3, 2) if tiny else (n, sums, batch)
    m, grid = max(n, 8), np.linspace(0, 1, n)
    A = np.exp(-0.5 * ((np.linspace(0, 1, m)[:, None] - grid) * n / 1.5) ** 2)
    A = sparse.csr_array(A * (A > 1e-12) / A.sum(axis=0))
    B = 1.0 * (np.arange(n) * sums // n == np.arange(sums)[:, None])
    x = 2e4 * np.exp(-6 * grid) if "falling" in kind else 100 * (1.1 + np.sin(9 * grid))
    return with_strict_bounds(A, B, x, kind, counts, batch, designed=designed)


def boreholes(tiny):
    """Straight rays between two boreholes, 5 apart, through cells of side 0.25."""
    (down, across, count), rng = (4, 2, 12) if tiny else (48, 20, 702), np.random.default_rng(0)
    ends = rng.uniform(0, down, (count, 1)) + rng.uniform(-20, 20, (count, 1)) * [0, 1]
    ends, along = np.clip(ends, 0, down - 1e-9), (np.arange(400) + 0.5) / 400
    cells = (ends[:, :1] + along * np.diff(ends)).astype(int) * across + (along * across).astype(
        int
    )
    lengths = 0.25 * np.hypot(across, np.diff(ends)) / 400 + 0 * cells
    rays = np.repeat(np.arange(len(cells)), 400)
    A = sparse.csr_array((lengths.ravel(), (rays, cells.ravel())), (len(cells), down * across))
    x = 7 + np.sin(np.arange(down * across) // across / 5)
    return with_strict_bounds(A, np.eye(len(x)), x, "box", False, 1, 0.8, designed=False)


def picture(tiny):
    """A blurred picture of 64 by 64, of which the sums over 20 blocks are wanted."""
    side = 5 if tiny else 64
    taps = np.exp(-0.5 * (np.arange(-3, 4) / 1.2) ** 2)
    line = sparse.diags_array(list(taps / taps.sum()), offsets=range(-3, 4), shape=(side, side))
    X, Y = (each.ravel() for each in np.meshgrid(*[(np.arange(side) + 0.5) / side] * 2))
    x = 100 * (1.1 + np.sin(9 * X) * np.cos(5 * Y)) * (np.hypot(X - 0.5, Y - 0.5) < 0.47)
    B = 1.0 * ((4 * Y).astype(int) * 5 + (5 * X).astype(int) == np.arange(20)[:, None])
    A = sparse.kron(line, line, "csr")
    return with_strict_bounds(A, B, x, "non-negative", False, 1, designed=False)


def intervals(data):
    estimator = data[0] if hasattr(data[0], "recover") else ce.design_intervals(data[0])
    found = estimator.recover_checked(data[1])
    return (found.upper - found.lower)[0, : PEER_ENDS // 2]


def strict_bounds(data):
    given, _, strict, objective = data
    least = []
    for objective.value in np.kron(
        getattr(given, "problem", given).B[: PEER_ENDS // 2], [[1], [-1]]
    ):
        least.append(strict.solve(solver="CLARABEL"))
    return -np.reshape(least, (-1, 2)).sum(axis=1)


def pixels(batch, relative, kind, tiny):
    """180 bands of 4 sources, stored in single precision."""
    rng, bands, batch = (
        np.random.default_rng(0),
        np.linspace(0, 1, 180)[:, None],
        9 if tiny else batch,
    )
    peaks = [((bands - rng.random(4)) / rng.uniform(0.05, 0.3, 4)) ** 2 for _ in range(4)]
    A = 0.2 + sum(rng.uniform(0.1, 0.5, 4) * np.exp(-peak) for peak in peaks)
    omega = np.empty((batch, 180), np.float32)
    for part in np.array_split(omega, 1 + batch // 10_000):
        x = rng.dirichlet(np.full(4, 0.5), len(part))
        part[:] = rng.normal(x @ A.T, np.sqrt(1e-4 + x**2 @ (relative * A.T) ** 2))
    errors, noise = U.entrywise(relative * A), ce.Gaussian(0.01)
    problem = ce.InverseProblem(A, None, errors, noise=noise, signals=getattr(P, kind)(4))
    return ce.design_intervals(problem), omega


def unmixed(data):
    return data[0].recover_checked(data[1]).estimate[:10_000]


def by_nnls(data):
    return np.array([nnls(data[0].problem.A, row)[0] for row in data[1][:10_000].astype(float)])


def network(present, tiny):
    """Both flows of 186 lines and the injections at 118 buses, from the buses' angles."""
    (buses, lines), rng = (8, 12) if tiny else (118, 186), np.random.default_rng(0)
    places = rng.random((buses, 2))
    distances = np.triu(np.linalg.norm(places[:, None] - places, axis=2))
    costs = np.where(distances > 0, distances * rng.uniform(1, 2, distances.shape), np.inf)
    costs[minimum_spanning_tree(distances).nonzero()] = 0
    first, second = np.unravel_index(np.argsort(costs, axis=None)[:lines], costs.shape)
    incidence = np.eye(buses)[first] - np.eye(buses)[second]
    flows = incidence * rng.uniform(5, 30, (lines, 1))
    A = np.vstack([flows, -flows, incidence.T @ flows])[:, 1:]
    omega = (
        rng.normal(A @ rng.uniform(-0.5, 0.5, buses - 1), 0.02) + 2 * present * np.eye(len(A))[0]
    )
    problem = ce.InverseProblem(A, noise=ce.Gaussian(0.02), signals=P.box(-10, [10] * (buses - 1)))
    limits = np.append(omega, -omega) + 0.02 * norm.isf(0.025 / len(A))
    return ce.design_intervals(problem, outliers=1), omega[None], np.vstack([A, -A]), limits


def gauges(m, n, wrong, present, batch, tiny):
    m, n, wrong, batch = (8, 3, 1, 1) if tiny else (m, n, wrong, batch)
    rng = np.random.default_rng(0)
    A = rng.normal(size=(m, n))
    omega = (A * (1 + rng.uniform(-0.01, 0.01, A.shape))) @ rng.uniform(0.5, 2, n)
    omega = omega + rng.uniform(-0.05, 0.05, (batch, m)) + 20 * (np.arange(m) < present * wrong)
    errors, noise = U.tolerance(0.01 * np.abs(A)), ce.Bounded(0.05)
    problem = ce.InverseProblem(A, None, errors, noise=noise, signals=P.box(0, [10] * n))
    rows, limits = (
        np.vstack([A, -A]) - 0.01 * np.abs(np.vstack([A, A])),
        np.append(omega[0], -omega[0]),
    )
    return ce.design_intervals(problem, outliers=wrong), omega, rows, limits + 0.05


def by_enumeration(data):
    """All the ends, for a few of the choices of the wrong readings."""
    estimator, _, rows, limits = data
    solver, matrix, (count, n) = highspy.Highs(), sparse.csr_array(rows), rows.shape
    solver.setOptionValue("output_flag", False)
    solver.addVars(n, *estimator.problem.signals.bounds)
    entries = matrix.nnz, matrix.indptr[:-1], matrix.indices, matrix.data
    solver.addRows(count, np.full(count, -np.inf), limits, *entries)
    for first in range(PEER_SUBSETS):
        dropped = (
            np.add.outer([0, count // 2], first + np.arange(estimator.outliers)).ravel() % count
        )
        for row in dropped:
            solver.changeRowBounds(row, -np.inf, np.inf)
        for cost in np.vstack([np.eye(n), -np.eye(n)]):
            solver.changeColsCost(n, np.arange(n, dtype=np.int32), cost)
            solver.run()
            if solver.getModelStatus() == highspy.HighsModelStatus.kInfeasible:
                break
        for row in dropped:
            solver.changeRowBounds(row, -np.inf, limits[row])


def diets(batch, tiny):
    rng = np.random.default_rng(0)
    means = rng.dirichlet(np.full(40, 2), 10)
    library = [mean * (1 + 0.1 * rng.normal(size=(30, 40))) for mean in means]
    measured = U.column_replicates(library, 20)
    problem = ce.InverseProblem(
        measured.replicate_mean, None, measured, noise=ce.Gaussian(1e-4), signals=P.simplex(10)
    )
    return ce.design_intervals(problem), rng.dirichlet(np.ones(10), 1 if tiny else batch) @ means


def beside_clarabel(name, make, ends):
    # The methods differ, so their widths need only be alike, or ours narrower.
    def agrees(ours, peer):
        return bool(np.median(ours / peer) < 1.3)

    peers, scale = {CLARABEL: strict_bounds}, {CLARABEL: ends / PEER_ENDS}
    return Case(name, make, intervals, peers, agrees, scale, seconds=120)


def beside_highs(name, make, subsets):
    peers, scale = {HIGHS: by_enumeration}, {HIGHS: subsets / PEER_SUBSETS}
    return Case(name, make, intervals, peers, lambda ours, _: bool(np.isfinite(ours).all()), scale)


CASES = [
    *(
        beside_clarabel(
            f"{2 * sums * batch:,} ends, {n} unknowns, {kind}, {'counts' if counts else 'Gaussian'}"
            + ", with the design" * (not designed),
            partial(unfolding, n, sums, batch, kind, counts, designed),
            2 * sums * batch,
        )
        for n, sums, batch, kind, counts, designed in [
            (3, 3, 2000, "non-negative", False, True),
            (10, 10, 500, "non-negative", False, True),
            (40, 10, 100, "non-negative", False, True),
            (40, 10, 100, "non-negative", True, True),
            (60, 10, 100, "falling and convex", True, True),
            (60, 60, 20, "falling and convex", True, True),
            (60, 10, 20, "smooth", False, True),
            (100, 10, 20, "non-negative", False, True),
            (300, 300, 1, "non-negative", False, False),
            (500, 10, 2, "non-negative", False, True),
        ]
    ),
    beside_clarabel("all ends of 960 cells between boreholes, with the design", boreholes, 1920),
    beside_clarabel("20 sums of 4,096 pixels, with the design", picture, 40),
    *(
        Case(
            f"{batch:,} pixels, {kind}, {'entrywise errors' if relative else 'an exact matrix'}",
            partial(pixels, batch, relative, kind),
            unmixed,
            {NNLS: by_nnls},
            agrees=lambda ours, peer: bool(np.std(ours - peer) < 0.01),
            scale={NNLS: batch / 10_000},
        )
        for batch, relative, kind in [
            (50_000, 0, "nonnegative"),
            (50_000, 0, "simplex"),
            (50_000, 0.02, "nonnegative"),
            (1_000_000, 0, "nonnegative"),
        ]
    ),
    beside_highs("117 unknowns, 490 readings, 1 wrong", partial(network, True), 490),
    beside_highs(
        "117 unknowns, 490 readings, 1 allowed and none wrong", partial(network, False), 490
    ),
    beside_highs("60 x 20 with tolerances, 2 wrong", partial(gauges, 60, 20, 2, True, 1), 1770),
    beside_highs("60 x 20, 2 allowed and none wrong", partial(gauges, 60, 20, 2, False, 1), 1770),
    Case("100 diets of 10 sources, from replicates", partial(diets, 100), intervals),
    Case("100 sets of 16 sensors, 2 wrong", partial(gauges, 16, 3, 2, True, 100), intervals),
    Case("10 sets of 160 sensors, 20 wrong", partial(gauges, 160, 3, 20, True, 10), intervals),
]
