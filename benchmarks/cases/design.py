"""Design and recovery for inverse problems.

The peers solve the paper's own matrix inequalities, with an ellipsoid first turned into a ball,
without which SCS does not converge. "scaled SCS" is certest's CVXPY back end, which also whitens
the observations. A peer's answer is the certified radius of its contrast, and it counts if that
is within ten times the gap asked of certest.
"""

import warnings
from dataclasses import replace
from functools import partial

import cvxpy as cp
import numpy as np

import certest as ce
from benchmarks.harness import Case
from certest.inverse.certificates.arguments import valid_formulas
from certest.inverse.solvers.conic import conic_contrast
from certest.inverse.solvers.control import Control
from tests.inverse import oracle
from tests.inverse.problems import GEOMETRIC, example

warnings.simplefilter("ignore", UserWarning)
GAUSSIAN = ce.Gaussian(1e-4)


def blur(n, **options):
    return lambda tiny: example(n=12 if tiny else n, **options)


def box(tiny, size=32):
    n = 12 if tiny else size
    return example(1e-3, n, signals=ce.Ellitope.lp_ball(n, np.inf))


def largest_error(tiny, size=32):
    n = 12 if tiny else size
    return example(n=n, norm=ce.ErrorNorm.linf(n // 2))


SPECTRA = {
    "random dense": lambda n: np.linspace(1, 0.1, n),
    "ill-conditioned": lambda n: np.geomspace(1, 1e-8, n),
    "low-rank": lambda n: 1.0 * (np.arange(n) < n // 3),
}


def dense(family, size, tiny):
    n, rng = 8 if tiny else size, np.random.default_rng(size)
    left, right = np.linalg.qr(rng.standard_normal((2, n, n)))[0]
    return ce.InverseProblem(
        left * SPECTRA[family](n) @ right,
        rng.standard_normal((n // 2, n)) / np.arange(1, n + 1) @ right,
        2e-3 * rng.standard_normal((9, n, n)) / np.sqrt(n),
        noise=ce.SubGaussian(1e-3),
        signals=ce.Ellitope.ball(n),
    )


def entrywise(size, tiny, unit_box=False):
    n, rng = 8 if tiny else size, np.random.default_rng(0)
    A = np.eye(n) + rng.standard_normal((n, n)) / (2 * np.sqrt(n))
    return ce.InverseProblem(
        A,
        uncertainty=ce.Uncertainty.entrywise(0.1 * rng.random((n, n)) / n),
        noise=ce.Gaussian(1e-3),
        signals=ce.Ellitope.box(0, np.ones(n)) if unit_box else ce.Ellitope.ball(n),
    )


def image(tiny):
    side, kernel = 4 if tiny else 24, np.outer([1, 3, 1], [1, 3, 1]) / 25
    return ce.InverseProblem(
        ce.convolution2d_matrix((side, side), kernel),
        uncertainty=ce.Uncertainty.convolution2d((side, side), kernel / 500),
        noise=GAUSSIAN,
        signals=ce.Ellitope.ball(side**2),
    )


KERNELS = {
    "geometric": GEOMETRIC,
    "lopsided": [5, 4, 1, 2, 1, 0.5, 0.2],
    "Gaussian": np.exp(-(np.arange(-6, 7) ** 2) / 8),
}


def listed_shifts(tiny):
    problem = example(n=12 if tiny else 640)
    members = [0.01 * np.eye(len(problem.A), k=-a) for a in range(9)]
    return replace(problem, uncertainty=members)


def tall(readings, tiny):
    m, rng = 300 if tiny else readings, np.random.default_rng(0)
    A = np.exp(-((np.linspace(0, 5, m)[:, None] - np.arange(1, 5)) ** 2))
    return ce.InverseProblem(
        A,
        uncertainty=ce.Uncertainty.entrywise(0.2 * A * rng.random(A.shape)),
        noise=ce.Gaussian(0.01),
        signals=ce.Ellitope.box(0, np.ones(4)),
    )


def largest_error_on_a_box(size, tiny):
    n = 12 if tiny else size
    signals, norm = ce.Ellitope.box(0, np.ones(n)), ce.ErrorNorm.linf(n // 2)
    return example(1e-3, n, GEOMETRIC, signals=signals, norm=norm)


def for_two_seconds(problem):
    return ce.design_linear(problem, time_limit=2).radius


def on_a_ball(problem):
    if problem.signals.constraints > 1:
        return problem
    W = problem.signals.axes
    ball, members = ce.Ellitope.ball(len(W)), oracle.expanded(problem) @ W
    return replace(problem, A=problem.A @ W, B=problem.B @ W, uncertainty=members, signals=ball)


def literal(problem, **solver):
    H = cp.Variable((len(problem.A), len(problem.B)))
    oracle.linear_optimum(on_a_ball(problem), H=H, **solver)
    return ce.certify_linear(problem, H.value, bound="paper")


def scaled_scs(problem, eps):
    formula = valid_formulas(problem, 0.05, "paper")[0]
    G = conic_contrast(problem, formula, False, Control(100 * eps, "scs"))
    return ce.certify_linear(problem, problem.norm.assemble(G).T, bound="paper")


def linear(problem, tol=1e-3, bound="paper"):
    estimator = ce.design_linear(problem, bound=bound, tol=tol)
    if estimator.gap > 1.001 * tol:
        raise RuntimeError(f"stopped at a gap of {estimator.gap:.2g}")
    return estimator.radius


def against_cvxpy(name, make, tol, eps, solvers=("SCS",)):
    """One case against the paper's inequalities, and one against certest's own back end.

    `eps` is SCS's accuracy, which has to be tighter on some problems for its answer to count.
    """
    options = {"SCS": {"eps": eps}, "CVXOPT": {"kktsolver": "chol"}}
    peers = {
        each: partial(literal, solver=each.upper(), **options.get(each, {})) for each in solvers
    }
    case = Case(
        f"linear, {name}, gap {tol:g}",
        make,
        partial(linear, tol=tol),
        peers,
        lambda ours, peer: abs(peer / ours - 1) <= 10 * tol,
        seconds=25,
    )
    scaled = {"scaled SCS": partial(scaled_scs, eps=eps)}
    return [case, replace(case, name=f"{case.name}, own back end", peers=scaled)]


def best_against_paper(name, make):
    peers = {'bound="paper"': linear}
    return Case(f"best, {name}", make, partial(linear, bound="best"), peers, np.less_equal)


def polyhedral(problem, bound="paper"):
    return ce.design_polyhedral(problem, bound=bound).relaxation


def observations(tiny):
    problem, rng = example(), np.random.default_rng(0)
    signals = problem.signals.boundary_points(rng, 1 if tiny else 20)
    omega = np.vstack([ce.simulate(problem, x, "gaussian", 100, rng) for x in signals])
    return ce.design_polyhedral(problem, bound="paper"), omega


def recover(data):
    estimator, omega = data
    return estimator.recover_signals(omega[:, None])[1]


def recover_compiled(data):
    estimator, omega = data
    problem, H = estimator.problem, estimator.contrast
    z, seen = cp.Variable(problem.A.shape[1]), cp.Parameter(H.shape[1])
    residual = cp.norm_inf(H.T @ problem.A @ problem.signals.axes @ z - seen)
    program, residuals = cp.Problem(cp.Minimize(residual), [cp.norm(z) <= 1]), []
    for seen.value in omega @ H:
        residuals.append(program.solve(solver="CLARABEL"))
    return residuals


def heavy(tiny):
    return example(n=12 if tiny else 128, noise=ce.FiniteVariance(1e-4))


EVERY_SOLVER = ("SCS", "Clarabel", "CVXOPT")
RELAXATION_PEERS = {
    name: lambda problem, name=name: oracle.relaxation_optimum(
        on_a_ball(problem), solver=name.upper()
    )
    for name in EVERY_SOLVER
}

CASES = [
    *against_cvxpy("n = 32", blur(32), 1e-4, 1e-4, EVERY_SOLVER),
    *against_cvxpy("n = 64", blur(64), 1e-4, 1e-4),
    *against_cvxpy("box, n = 32", box, 1e-2, 1e-3),
    *against_cvxpy("l_inf error, n = 32", largest_error, 1e-2, 1e-3, ("SCS", "Clarabel")),
    *(
        case
        for family in SPECTRA
        for case in against_cvxpy(
            f"{family}, n = 32",
            partial(dense, family, 32),
            1e-4,
            1e-6 if family == "random dense" else 1e-5,
        )
    ),
    Case("linear, box, n = 32, gap 0.001", box, linear),
    Case("linear, l_inf error, n = 32, gap 0.001", largest_error, linear),
    Case("linear, n = 256, gap 0.0001", blur(256), partial(linear, tol=1e-4)),
    Case("linear, n = 640, gap 0.001", blur(640), linear, seconds=120),
    Case("linear, n = 1024, gap 0.001", blur(1024), linear, seconds=300),
    Case("linear, n = 640, shifts given as matrices", listed_shifts, linear, seconds=120),
    *(
        Case(f"best, {name} kernel, n = {n}", blur(n, kernel=kernel), partial(linear, bound="best"))
        for n in (32, 256)
        for name, kernel in KERNELS.items()
    ),
    *(
        Case(
            f"best, entrywise, {m:,} readings of 4 unknowns",
            partial(tall, m),
            partial(linear, bound="best"),
        )
        for m in (300, 3000, 100_000)
    ),
    Case(
        "best, l_inf error on a box, n = 128, gap 0.01",
        partial(largest_error_on_a_box, 128),
        partial(linear, bound="best", tol=1e-2),
        seconds=120,
    ),
    Case(
        "time limit of 2 s, l_inf error on a box, n = 512",
        partial(largest_error_on_a_box, 512),
        for_two_seconds,
    ),
    Case("time limit of 2 s, n = 1024", blur(1024), for_two_seconds),
    Case(
        "least average error, n = 128",
        blur(128),
        lambda problem: ce.design_linear(problem, criterion="average").radius,
    ),
    *(Case(f"linear, {each}, n = 320", partial(dense, each, 320), linear) for each in SPECTRA),
    Case("linear, box, n = 320, gap 0.01", partial(box, size=320), partial(linear, tol=1e-2)),
    Case(
        "linear, l_inf error, n = 320, gap 0.01",
        partial(largest_error, size=320),
        partial(linear, tol=1e-2),
    ),
    best_against_paper("sub-Gaussian, n = 32", blur(32)),
    best_against_paper("Gaussian, n = 32", blur(32, noise=GAUSSIAN)),
    best_against_paper("second kernel, n = 32", blur(32, kernel=GEOMETRIC)),
    best_against_paper("Gaussian, n = 256", blur(256, noise=GAUSSIAN)),
    best_against_paper("l_inf error, n = 32", largest_error),
    best_against_paper("box, n = 32", box),
    best_against_paper("24 x 24 image", image),
    Case(
        "best, entrywise, n = 200",
        partial(entrywise, 200),
        partial(linear, bound="best"),
    ),
    Case(
        "best, entrywise, 0 <= x <= 1, n = 200, gap 0.01",
        partial(entrywise, 200, unit_box=True),
        partial(linear, bound="best", tol=1e-2),
    ),
    *(
        Case(
            f"polyhedral, {bound}, n = 32, against (30) alone",
            blur(32),
            partial(polyhedral, bound=bound),
            RELAXATION_PEERS,
            lambda ours, peer: abs(peer / ours - 1) <= 1e-2,
            seconds=15,
        )
        for bound in ("paper", "best")
    ),
    Case("polyhedral, paper, n = 256", blur(256), polyhedral, seconds=120),
    Case("polyhedral, best, n = 256", blur(256), partial(polyhedral, bound="best"), seconds=120),
    Case(
        "polyhedral, best, entrywise, n = 200",
        partial(entrywise, 200),
        partial(polyhedral, bound="best"),
        seconds=120,
    ),
    Case(
        "polyhedral recovery, 2,000 observations",
        observations,
        recover,
        {"compiled Clarabel": recover_compiled},
        partial(np.allclose, atol=1e-4),
    ),
    Case(
        "repeated, 640 samples, n = 128",
        heavy,
        lambda problem: ce.design_repeated(problem, 640, True, 1e-4).radius,
    ),
    Case(
        "audit of a linear estimate, n = 256",
        lambda tiny: ce.design_linear(blur(256)(tiny), tol=0.1),
        lambda estimator: ce.audit(estimator).worst.quantile,
    ),
]
