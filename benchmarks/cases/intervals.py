"""The ends of intervals in batches, beside a compiled CVXPY program for strict bounds."""

from functools import partial

import cvxpy as cp
import numpy as np
from scipy.stats import chi2

import certest as ce
from benchmarks.harness import Case

PEER = "compiled Clarabel"
PEER_ENDS = 6


def unfolding(n, batch, counts, tiny):
    """A blurred, non-negative spectrum, of which ten sums are wanted."""
    n, batch = (3, 2) if tiny else (n, batch)
    m, grid, rng = max(n, 8), np.linspace(0, 1, n), np.random.default_rng(0)
    A = np.exp(-0.5 * ((np.linspace(0, 1, m)[:, None] - grid) * n / 1.5) ** 2)
    A /= A.sum(axis=0)
    sums = min(n, 10)
    B = 1.0 * (np.arange(n) * sums // n == np.arange(sums)[:, None])
    x = 100 * (1.1 + np.sin(9 * grid))
    omega = rng.poisson(A @ x, (batch, m)) if counts else rng.normal(A @ x, 1, (batch, m))
    noise, sd = (ce.Poisson(), np.sqrt(A @ x)) if counts else (ce.Gaussian(1), np.ones(m))
    problem = ce.InverseProblem(A, B, noise=noise, signals=ce.Polyhedron.nonnegative(n))
    u, objective, seen = cp.Variable(n), cp.Parameter(n), cp.Parameter(m)
    fits = cp.norm(cp.multiply(1 / sd, seen - A @ u)) <= np.sqrt(chi2.isf(0.05, m))
    strict = cp.Problem(cp.Minimize(objective @ u), [u >= 0, fits])
    objective.value, seen.value = B[0], omega[0]
    strict.solve(solver="CLARABEL")  # compiles it
    return ce.design_intervals(problem), omega, strict, objective


def intervals(data):
    found = data[0].recover_checked(data[1])
    return (found.upper - found.lower)[0, : PEER_ENDS // 2]


def strict_bounds(data):
    estimator, _, strict, objective = data
    least = []
    for objective.value in np.kron(estimator.problem.B[: PEER_ENDS // 2], [[1], [-1]]):
        least.append(strict.solve(solver="CLARABEL"))
    return -np.reshape(least, (-1, 2)).sum(axis=1)


def sensors(m, wrong, batch, tiny):
    m, wrong, batch = (8, 1, 1) if tiny else (m, wrong, batch)
    rng = np.random.default_rng(0)
    A = rng.normal(size=(m, 3))
    omega = A @ [1, 2, 3] + rng.uniform(-0.02, 0.02, (batch, m)) + 5 * (np.arange(m) < wrong)
    limits, box = ce.Uncertainty.tolerance(0.02 * np.abs(A)), ce.Ellitope.box(0, np.full(3, 10))
    problem = ce.InverseProblem(A, uncertainty=limits, noise=ce.Bounded(0.02), signals=box)
    return ce.design_intervals(problem, outliers=wrong), omega


def diets(batch, tiny):
    rng = np.random.default_rng(0)
    means = rng.dirichlet(np.full(40, 2), 10)
    library = [mean * (1 + 0.1 * rng.normal(size=(30, 40))) for mean in means]
    measured, simplex = ce.Uncertainty.column_replicates(library, 20), ce.Polyhedron.simplex(10)
    problem = ce.InverseProblem(
        measured.replicate_mean, uncertainty=measured, noise=ce.Gaussian(1e-4), signals=simplex
    )
    return ce.design_intervals(problem), rng.dirichlet(np.ones(10), 1 if tiny else batch) @ means


CASES = [
    *(
        Case(
            f"{2 * min(n, 10) * batch:,} ends, {n} unknowns, {'counts' if counts else 'Gaussian'}",
            partial(unfolding, n, batch, counts),
            intervals,
            {PEER: strict_bounds},
            # The methods differ, so their widths need only be alike, or ours narrower.
            agrees=lambda ours, peer: bool(np.median(ours / peer) < 1.3),
            scale={PEER: 2 * min(n, 10) * batch / PEER_ENDS},
        )
        for n, batch, counts in [
            (3, 2000, False),
            (10, 500, False),
            (40, 100, False),
            (40, 100, True),
            (100, 20, False),
            (500, 2, False),
        ]
    ),
    Case("100 diets of 10 sources, from replicates", partial(diets, 100), intervals),
    Case("100 sets of 16 sensors, 2 wrong", partial(sensors, 16, 2, 100), intervals),
    Case("10 sets of 160 sensors, 20 wrong", partial(sensors, 160, 20, 10), intervals),
]
