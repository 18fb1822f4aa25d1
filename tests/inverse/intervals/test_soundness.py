"""Every signal that passes the tests lies within the ends.

The tests are written out here from docs/theory/intervals-proofs.md. Each observation is pushed in a
harmful direction until its signal only just passes them.
"""

from itertools import product

import numpy as np
import pytest
from scipy.special import gammaln
from scipy.stats import chi2, norm

import certest as ce
from certest.inverse.intervals.certificates.counts import deviance

P, U, EPSILON = ce.Polyhedron, ce.Uncertainty, 0.05
SETS = ["nonnegative", "free", "half open", "falling", "simplex", "far box", "ball"]
ERRORS = ["exact", "entrywise", "dense", "tolerance", "outliers"]


def signal_in(kind, rng, n, units):
    """A set, and a signal on one of its faces, both in the given units."""
    x = rng.exponential(size=n) * (rng.random(n) < 0.5) + np.eye(n)[0]
    lower, upper = np.zeros(n), np.full(n, np.inf)
    if kind == "falling":
        steps = np.diff(np.eye(n), axis=0) / units
        return P.nonnegative(n) & P(steps, 0), np.sort(x)[::-1] * units
    if kind == "simplex":
        return P(-np.eye(n), 0, 1 / units, 1), x / x.sum() * units
    if kind == "ball":
        rows = np.diag(1 / units) / np.linalg.norm(x) / (1 + 1e-9)
        return ce.Ellitope.lp_ellipsoid(rows, 2), x * units
    if kind == "half open":
        lower[::3], upper[1::3] = -np.inf, x[1::3]
    elif kind != "nonnegative":
        x, upper = x * rng.choice([-1, 1], n), np.full(n, np.inf if kind == "free" else 1e20)
        lower = -upper
    return P.box(lower * units, upper * units), x * units


def largest_ratio(estimator, errors, deviation, hard, has_ball):
    """Of each row of `errors` to its limits. `deviation` and `hard` take contrasts (k, m)."""
    H, share, m = estimator.contrasts, estimator.contrast_share, errors.shape[1]
    guards, unit = EPSILON * (1 - share), np.eye(m)
    z = norm.isf(guards * (0.03 if has_ball else 1) / m / 2)
    ratios = [np.abs(errors) / (hard(unit) + z * deviation(unit))]
    if len(H):
        ratios.append(errors @ H.T / (hard(H) + norm.isf(EPSILON * share / len(H)) * deviation(H)))
    if has_ball:
        lengths = np.linalg.norm(errors / deviation(unit), axis=1, keepdims=True)
        ratios.append(lengths / np.sqrt(chi2.isf(0.97 * guards, m)))
    return np.hstack(ratios).max(axis=1, keepdims=True)


def check(seed, kind, errors):
    rng = np.random.default_rng([seed, SETS.index(kind), ERRORS.index(errors)])
    n = int(rng.choice([2, 4, 7] if errors == "outliers" else [2, 5, 12, 30]))
    m, wild = n + int(rng.integers(5, 25)), 8 * (seed % 2)
    units, scales = 10 ** rng.uniform(-wild, wild, n), 10 ** rng.uniform(-wild, wild, m)
    plain = np.resize(np.eye(n), (m, n)) + rng.choice([0.1, 0.5]) * rng.normal(size=(m, n)) / n**0.5
    A, sigma = scales[:, None] * plain / units, scales * 10 ** rng.uniform(-4, -2)
    signals, x = signal_in(kind, rng, n, units)
    size = scales[:, None] / units * 0.05 / n**0.5
    sd, limits = (
        size * (errors == "entrywise"),
        size / n**0.5 * (errors in ("tolerance", "outliers")),
    )
    members = size / n**0.5 * rng.normal(size=(2, m, n)) * (errors == "dense")
    stated = U.entrywise(sd) + U.dense(members) + (U.tolerance(limits) if limits.any() else U())
    noise, wrong = ce.Gaussian(1, covariance=sigma**2), 2 * (errors == "outliers")
    problem = ce.InverseProblem(A, uncertainty=stated, noise=noise, signals=signals)
    estimator = ce.design_intervals(problem, EPSILON, outliers=wrong)
    if 0 < estimator._procedure._matrix_weight < 1:
        return None

    def deviation(H):
        own = H**2 @ (sigma**2 + sd**2 @ x**2)
        return np.sqrt(own + np.sum((H @ (members @ x).T) ** 2, axis=1))

    probes = np.linalg.pinv(plain)[rng.integers(n, size=3)]
    sizes = deviation(np.eye(m)) + limits @ np.abs(x)
    directions = sizes * np.vstack([probes, -probes, np.sign(probes), -np.sign(probes), np.ones(m)])
    hard = lambda H: np.abs(H) @ limits @ np.abs(x)  # noqa: E731
    ratio = largest_ratio(estimator, directions, deviation, hard, errors == "exact")
    shortfalls = np.linspace(1e-7, 2e-7, len(ratio))[:, None]  # ties would look like rounding
    omega = A @ x + directions / ratio * (1 - shortfalls)
    omega[:, :wrong] += sizes[:wrong] * rng.choice([-3, 30, 1e9], (len(omega), wrong))
    found = estimator.recover_checked(omega)
    assert not found.unexplained.any()
    assert ((found.lower <= x) & (x <= found.upper)).all()
    return np.median((found.upper - found.lower) / units)


@pytest.mark.parametrize(("kind", "errors"), list(product(SETS, ERRORS)))
def test_a_signal_that_only_just_passes_lies_within_the_ends(kind, errors):
    widths = [check(seed, kind, errors) for seed in range(4)]
    assert np.median([width for width in widths if width is not None]) < 1.5


def test_many_small_errors_on_an_open_set_do_not_cut_off_the_signal():
    A, x, rng = 0.9 * np.eye(12) + 0.1, np.eye(12)[0], np.random.default_rng(1)
    errors, noise = U.entrywise(np.full(A.shape, 0.05)), ce.Gaussian(1e-3)
    problem = ce.InverseProblem(A, uncertainty=errors, noise=noise, signals=P.nonnegative(12))
    omega = (A + 0.05 * rng.normal(size=(200, 12, 12))) @ x + 1e-3 * rng.normal(size=(200, 12))
    found = ce.design_intervals(problem).recover_checked(omega)
    assert ((found.lower > x) | (found.upper < x)).any(axis=1).mean() <= 0.05
    assert np.median(found.upper - found.lower) < 0.5


def test_a_direction_that_only_small_entries_see_is_kept():
    signals = P.box([-np.inf, -np.inf, -1e-15], [np.inf, np.inf, 1e-15])
    problem = ce.InverseProblem([[1, 1, 0], [1, 2, 1e16]], noise=ce.Bounded(0.01), signals=signals)
    found = ce.design_intervals(problem).recover_checked([6, 10])
    np.testing.assert_allclose([found.lower[2], found.upper[2]], [-1e-15, 1e-15])
    np.testing.assert_allclose([found.lower[1], found.upper[1]], [-6, 14], atol=0.1)


@pytest.mark.parametrize("wild", [0, 15])
def test_a_direction_that_nothing_sees_leaves_the_other_quantities_alone(wild):
    rng = np.random.default_rng(2)
    units, scales = 2.0 ** rng.integers(-3 * wild, 3 * wild + 1, (2, 4))
    A = scales[:, None] * np.diff(np.eye(4), axis=0, append=np.eye(4)[:1]) / units
    B, free = np.array([[1, -1, 0, 0], [1, 0, 0, 0]]) / units, P.box(-np.inf, [np.inf] * 4)
    problem = ce.InverseProblem(A, B, noise=ce.Bounded(0.1 * scales), signals=free)
    found = ce.design_intervals(problem).recover_checked(scales * [1, 1, 1, -3])
    np.testing.assert_allclose([found.lower, found.upper], [[-1.1, -np.inf], [-0.9, np.inf]], 0.1)


@pytest.mark.parametrize("redrawn", [True, False])
def test_each_repeat_may_have_its_own_wrong_reading(redrawn):
    problem = ce.InverseProblem(np.ones((5, 1)), noise=ce.Bounded(0.1), signals=P.nonnegative(1))
    estimator = ce.design_intervals(problem, outliers=1, samples=3, redrawn=redrawn)
    for size in (0.19, 5, 1e30):
        found = estimator.recover_checked(1.09 + size * np.eye(3, 5))
        assert not found.contradicts
        assert 0.98 < found.lower[0] <= 1 <= found.upper[0] < 1.2


@pytest.mark.parametrize("count", [3, 400, 10**5, 10**5 + 1, 10**7, 10**9])
@pytest.mark.parametrize("level", [0.05, 1e-6, 1e-14])
def test_the_interval_of_a_count_leaves_out_its_level_and_little_less(count, level):
    ends, steps = (
        ce.Poisson().means(np.array([1.0 * count]), level),
        np.arange(20 * count**0.5 + 30),
    )
    for mean, sign in zip(np.ravel(ends), (1, -1), strict=True):
        k = (count + sign * steps)[count + sign * steps >= 0]
        tail = np.exp(k * np.log(mean) - mean - gammaln(k + 1)).sum()
        assert 0.5 * level / 2 < tail <= level / 2 * (1 + 1e-14 * count + 1e-9)


@pytest.mark.parametrize("size", [2, 30, 3000])
def test_the_ends_for_counts_are_those_of_a_grid(size):
    rng = np.random.default_rng(3)
    A = rng.uniform(0.1, 1, (6, 2)) + np.resize(np.eye(2), (6, 2))
    problem = ce.InverseProblem(A, noise=ce.Poisson(0.5), signals=P.nonnegative(2))
    counts = np.rint(A @ [size, size / 2] + 0.5)
    found = ce.design_intervals(problem, time_limit=0).recover_checked(counts)
    room = found.upper - found.lower
    sides = np.linspace(np.maximum(found.lower - room, 0), found.upper + room, 400).T
    grid = np.stack(np.meshgrid(*sides), axis=-1).reshape(-1, 2)
    low, high = problem.noise.means(counts, 0.03 * EPSILON / 6)
    passes = deviance(counts, grid @ A.T + 0.5).sum(axis=1) <= chi2.isf(0.97 * EPSILON, 6)
    passed = grid[passes & ((low <= grid @ A.T) & (grid @ A.T <= high)).all(axis=1)]
    assert ((found.lower <= passed) & (passed <= found.upper)).all()
    assert (room < 1.15 * np.ptp(passed, axis=0)).all()
