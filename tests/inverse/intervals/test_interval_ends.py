"""The ends against CVXPY, enumeration and closed forms."""

from functools import partial
from itertools import combinations

import cvxpy as cp
import numpy as np
import pytest
from scipy.optimize import linprog
from scipy.stats import chi2, norm

import certest as ce
from certest.inverse.intervals import search
from certest.ranges import one_ball

P, n = ce.Polyhedron, 6
X = np.array([0.02, 0.04, 0.09, 0.17, 0.28, 0.4])
SETS = {
    "nonnegative": (P.nonnegative(n), lambda u: [u >= 0]),
    "simplex": (P.simplex(n), lambda u: [u >= 0, cp.sum(u) == 1]),
    "increasing": (P.increasing(n), lambda u: [cp.diff(u) >= 0]),
    "convex": (P.convex(n) & P.nonnegative(n), lambda u: [cp.diff(u, 2) >= 0, u >= 0]),
    "l1 ball": (P.l1_ball(n, 1.01), lambda u: [cp.norm1(u) <= 1.01]),
    "total variation": (P.total_variation(n, 0.4), lambda u: [cp.norm1(cp.diff(u)) <= 0.4]),
    "equality": (P(None, None, np.ones(n), 1), lambda u: [cp.sum(u) == 1]),
    "half-open box": (
        P.box([0.02, 0, 0, -np.inf, -np.inf, 0], [0.02, 1, np.inf, 0.2, np.inf, 1]),
        lambda u: [u[0] == 0.02, u[[1, 2, 5]] >= 0, u[[1, 5]] <= 1, u[3] <= 0.2],
    ),
    "two centres": (
        ce.Ellitope.ball(n, 0.55) & ce.Ellitope.box(0, np.ones(n)) & ce.Ellitope.ball(n, 2.07, 1),
        lambda u: [cp.norm(u) <= 0.55, u >= 0, cp.norm(u - 1) <= 2.07],
    ),
    "cylinder": (
        ce.Ellitope.lp_ellipsoid(np.diff(np.eye(n), axis=0) / 0.2, 2),
        lambda u: [cp.norm(cp.diff(u)) <= 0.2],
    ),
}


def blurred(m=9, seed=0):
    rng = np.random.default_rng(seed)
    A = np.exp(-(((np.linspace(0, 1, m)[:, None] - np.linspace(0, 1, n)) / 0.3) ** 2))
    return A, A @ X + 0.01 * rng.normal(size=m)


def solved_range(u, constraints):
    ends = [cp.Problem(cp.Minimize(s * each), constraints) for s in (1, -1) for each in u]
    least = np.array([end.solve(solver="CLARABEL") for end in ends])
    return least[:n], -least[n:]


def assert_tight(found, lower, upper, share=0.01):
    room, width = 1e-7 * (1 + np.abs(upper)), upper - lower
    assert (found.lower <= lower + room).all()
    assert (found.upper >= upper - room).all()
    assert (found.upper - found.lower <= (1 + share) * width + room).all()


@pytest.mark.parametrize("name", SETS)
@pytest.mark.usefixtures("without_margin")
def test_the_ends_are_those_of_the_literal_program(name):
    (signals, constraints), (A, omega), u = SETS[name], blurred(), cp.Variable(n)
    estimator = ce.design_intervals(ce.InverseProblem(A, noise=ce.Gaussian(0.01), signals=signals))
    H, share = estimator.contrasts, estimator.contrast_share
    tests = [
        cp.norm(omega - A @ u) <= 0.01 * np.sqrt(chi2.isf(0.05 * (1 - share) * 0.97, len(A))),
        H @ (omega - A @ u) <= 0.01 * norm.isf(0.05 * share / len(H)) * np.linalg.norm(H, axis=1),
        cp.abs(omega - A @ u) <= 0.01 * norm.isf(0.05 * (1 - share) * 0.03 / len(A) / 2),
    ]
    found = estimator.recover_checked(omega)
    assert signals.contains(found.estimate)
    lower, upper = solved_range(u, constraints(u) + tests)
    assert (found.lower <= lower + 1e-7).all()
    assert (found.upper >= upper - 1e-7).all()
    lower, upper = solved_range(u, constraints(u) + tests[:2])
    assert (found.upper - found.lower <= 1.01 * (upper - lower) + 1e-7).all()


def test_a_power_ball_is_as_tight_as_the_cube_and_the_ball_around_it():
    A, omega = blurred()
    signals, u = ce.Ellitope.lp_ball(n, 4, 0.43), cp.Variable(n)
    problem = ce.InverseProblem(A, noise=ce.Bounded(0.03), signals=signals)
    found = ce.design_intervals(problem).recover_checked(omega)
    assert signals.contains(found.estimate)
    literal = [cp.norm(u, 4) <= 0.43, cp.abs(omega - A @ u) <= 0.03]
    assert_tight(found, *solved_range(u, literal), share=np.inf)
    lower, upper = solved_range(u, [cp.abs(u) <= 0.43, cp.norm(u) <= 0.43 * n**0.25, literal[1]])
    assert (found.upper - found.lower <= 1.01 * (upper - lower)).all()


def enumerated(A, omega, limit, tolerance, wrong):
    """The exact range for x >= 0, and for each sign pattern otherwise."""
    ends, size = [], A.shape[1]
    for kept in map(list, combinations(range(len(A)), len(A) - wrong)):
        G = np.vstack([A[kept] - tolerance[kept], -A[kept] - tolerance[kept]])
        solve = partial(linprog, A_ub=G, b_ub=limit + np.r_[omega[kept], -omega[kept]])
        if solve(np.zeros(size)).status == 0:
            ends.append([solve(c).fun for c in np.vstack([np.eye(size), -np.eye(size)])])
    least = np.min(ends, axis=0)
    return least[:size], -least[size:]


def sensors(seed, m, wrong):
    rng = np.random.default_rng(seed)
    A, x = rng.normal(size=(m, 3)), rng.uniform(0.5, 2, 3)
    omega = (A * (1 + 0.02 * rng.choice([-1, 1], A.shape))) @ x + rng.uniform(-0.02, 0.02, m)
    omega[:wrong] += np.resize([9.97e36, -0.9], wrong)
    return A, x, omega


def with_tolerances(A, signals, wrong):
    limits = ce.Uncertainty.tolerance(0.02 * np.abs(A))
    problem = ce.InverseProblem(A, uncertainty=limits, noise=ce.Bounded(0.02), signals=signals)
    return ce.design_intervals(problem, outliers=wrong)


@pytest.mark.parametrize(
    "signals", [P.nonnegative(3), ce.Ellitope.ball(3, 10), P.box(-np.inf, [np.inf] * 3)]
)
@pytest.mark.parametrize(("seed", "present"), [(0, 2), (1, 2), (2, 1), (3, 0)])
@pytest.mark.usefixtures("without_margin")
def test_two_bad_channels_among_sixteen_give_the_exact_range(signals, seed, present):
    A, _, omega = sensors(seed, 16, present)
    found = with_tolerances(A, signals, 2).recover_checked(omega)
    assert_tight(found, *enumerated(A, omega, 0.02, 0.02 * np.abs(A), 2), share=0.02)
    assert found.suspects[:present].all()
    assert found.suspects.sum() == present or present < 2


@pytest.mark.parametrize("signals", [ce.Ellitope.ball(3, 10), P.box(-np.inf, [np.inf] * 3)])
def test_many_readings_are_relaxed_and_stay_close_to_the_exact_range(signals, monkeypatch):
    A, x, omega = sensors(4, 30, 2)
    exact = with_tolerances(A, signals, 2).recover_checked(omega)
    monkeypatch.setattr(search, "MOST_BRANCHES", 0)
    room = 0.01 * (exact.upper - exact.lower)
    found = with_tolerances(A, signals, 2).recover_checked(omega)
    assert_tight(found, exact.lower + room, exact.upper - room, share=0.5)
    A, x, omega = sensors(5, 200, 12)
    found = with_tolerances(A, signals, 12).recover_checked(omega)
    assert np.flatnonzero(found.suspects).tolist() == list(range(12))
    assert ((found.lower <= x) & (x <= found.upper) & (found.upper - found.lower < 0.1)).all()


def test_an_end_that_the_data_do_not_bound_is_infinite():
    A, B = [[1, 1, 0], [2, 2, 0]], [[1, 1, 0], [1, 0, 0], [0, 0, 1]]
    for signals, lower, upper in [
        (P.box(-np.inf, [np.inf] * 3), [0.95, -np.inf, -np.inf], [1.05, np.inf, np.inf]),
        (P.nonnegative(3), [0.95, 0, 0], [1.05, 1.05, np.inf]),
        (P.nonnegative(3) & P.increasing(3), [0.95, 0, 0.475], [1.05, 0.525, np.inf]),
    ]:
        problem = ce.InverseProblem(A, B, noise=ce.Bounded(0.1), signals=signals)
        found = ce.design_intervals(problem).recover_checked([1, 2])
        np.testing.assert_allclose([found.lower, found.upper], [lower, upper], atol=1e-3)


@pytest.mark.parametrize(("unit", "offset"), [(1e-12, 0), (1e12, 0), (1, 1e7)])
def test_units_and_offsets_change_nothing(unit, offset):
    A, omega = blurred()

    def ends(unit, offset):
        signals = ce.Ellitope.box(offset, np.full(n, offset + unit))
        problem = ce.InverseProblem(A / unit, noise=ce.Gaussian(0.01), signals=signals)
        found = ce.design_intervals(problem).recover_checked(omega + A.sum(axis=1) * offset)
        return (np.array([found.lower, found.estimate, found.upper]) - offset) / unit

    np.testing.assert_allclose(ends(unit, offset), ends(1, 0), atol=2e-3)


def test_exact_readings_give_the_signal():
    A, _ = blurred()
    problem = ce.InverseProblem(A, noise=ce.Gaussian(0), signals=P.nonnegative(n))
    found = ce.design_intervals(problem).recover_checked(A @ X)
    assert not found.contradicts
    assert ((found.lower <= X) & (found.upper >= X) & (found.upper - found.lower < 1e-5)).all()


@pytest.mark.parametrize("fault", ["not a number", "garbled"])
def test_a_failing_solver_costs_width_alone(fault, monkeypatch):
    (A, omega), rng = blurred(), np.random.default_rng(1)
    problem = ce.InverseProblem(
        A, uncertainty=0.01 * A[None], noise=ce.Gaussian(0.01), signals=P.simplex(n)
    )
    estimator = ce.design_intervals(problem)
    sound = estimator.recover_checked(omega)

    def broken(sets, tasks, found, solve=one_ball.solve):
        solve(sets, tasks, found)
        if tasks.objectives.any():
            factors = rng.normal(1, 0.5, found.multipliers.shape)
            found.multipliers[...] *= factors if fault == "garbled" else np.nan

    monkeypatch.setattr(one_ball, "solve", broken)
    found, room = estimator.recover_checked(omega), 0.02 * (sound.upper - sound.lower)
    assert (found.lower <= sound.lower + room).all()
    assert (found.upper >= sound.upper - room).all()
    assert (found.upper - found.lower).sum() > 1.1 * (sound.upper - sound.lower).sum()


FREE = P.box(-np.inf, [np.inf] * 5)


@pytest.mark.parametrize(("m", "wrong", "sd"), [(50, 0, 0.02), (40, 8, 0), (60, 6, 0.002)])
def test_a_free_signal_gets_the_ends_that_a_wide_box_gives(m, wrong, sd):
    rng = np.random.default_rng(6)
    A, x = rng.normal(size=(m, 5)), rng.normal(size=5)
    omega = A @ x + 0.01 * rng.normal(size=m) + 5 * (np.arange(m) < wrong)

    def found(signals):
        errors = ce.Uncertainty.entrywise(np.full(A.shape, sd))
        problem = ce.InverseProblem(A, None, errors, noise=ce.Gaussian(0.01), signals=signals)
        return ce.design_intervals(problem, outliers=wrong).recover_checked(omega)

    free, boxed = found(FREE), found(P.box(-10, [10] * 5))
    assert ((free.lower <= x) & (x <= free.upper)).all()
    assert np.sum(free.upper - free.lower) < 1.3 * np.sum(boxed.upper - boxed.lower) < 1


@pytest.mark.parametrize("noise", [ce.Gaussian(0), ce.Gaussian(1e-11), ce.Bounded(1e-12)])
def test_too_few_exact_readings_give_the_range_of_the_linear_program(noise):
    A = np.random.default_rng(7).normal(size=(6, 12))
    omega, unit = A[:, :3] @ [1, 0.5, 0.2], np.eye(12)
    exact = [
        [s * linprog(s * c, A_eq=A, b_eq=omega, bounds=(0, 2)).fun for c in unit] for s in (1, -1)
    ]
    problem = ce.InverseProblem(A, noise=noise, signals=P.box(0, [2] * 12))
    assert_tight(ce.design_intervals(problem).recover_checked(omega), *np.array(exact))


@pytest.mark.parametrize(
    ("signals", "x"),
    [
        (P([[1, -1, 0], [-1, 1, 0]], 0) & P.nonnegative(3), [0.2, 0.2, 0.7]),
        (P([[1, -1, 0], [0, 1, -1], [-1, 0, 1]], 0), [0.4, 0.4, 0.4]),
        (P.convex(20) & P.decreasing(20), np.exp(-np.arange(20) / 5)),
    ],
)
def test_a_set_with_little_room_keeps_its_estimate(signals, x):
    problem = ce.InverseProblem(np.eye(len(x)), noise=ce.Gaussian(1e-3), signals=signals)
    found = ce.design_intervals(problem).recover_checked(x)
    np.testing.assert_allclose([found.lower, found.estimate, found.upper], [x] * 3, atol=0.01)
