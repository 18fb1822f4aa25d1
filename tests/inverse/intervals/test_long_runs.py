"""Time limits, threads, large batches and large problems."""

import numpy as np
import pytest

import certest as ce
from certest.common import threads
from certest.inverse.intervals import fitting
from certest.ranges import solver
from tests.inverse.intervals.models import MODELS, N

P, X = ce.Polyhedron, np.array([0.5, 0.3, 0.2])


@pytest.mark.parametrize("name", ["gaussian", "entrywise", "few counts", "tolerance and outliers"])
def test_past_the_time_limit_the_ends_are_wider_and_the_estimates_the_same(name):
    estimator = MODELS[name].design(P.nonnegative(N))
    omega = MODELS[name].draw(X, np.random.default_rng(0), 1)
    found, hurried = (
        estimator.recover_checked(omega),
        estimator.recover_checked(omega, time_limit=0),
    )
    assert ((hurried.lower <= found.lower) & (found.upper <= hurried.upper)).all()
    assert np.sum(hurried.upper - hurried.lower) > 1.2 * np.sum(found.upper - found.lower)
    np.testing.assert_allclose(hurried.estimate, found.estimate, atol=0.03)


@pytest.mark.parametrize("name", ["gaussian", "entrywise", "few counts", "outliers"])
def test_a_result_depends_on_neither_its_batch_nor_the_threads(name, monkeypatch):
    monkeypatch.setattr(threads, "core_count", lambda: 3)
    estimator, omega = MODELS[name].design(), MODELS[name].draw(X, np.random.default_rng(1), 600)
    found, alone = estimator.recover_checked(omega), estimator.recover_checked(omega[-1])
    np.testing.assert_allclose(found.estimate[-1], alone.estimate, atol=1e-9)
    np.testing.assert_allclose([found.lower[-1], found.upper[-1]], [alone.lower, alone.upper], 1e-3)


@pytest.mark.parametrize("kind", [np.uint16, np.float32])
def test_a_batch_is_not_copied(kind):
    estimator = MODELS["few counts"].design()
    omega = MODELS["few counts"].draw(X, np.random.default_rng(2), 5).astype(kind)
    found = estimator.recover_checked(omega)
    assert np.shares_memory(found.readings, omega)
    np.testing.assert_array_equal(found.upper, estimator.recover_checked(omega.tolist()).upper)


def test_the_method_for_large_problems_takes_a_set_that_no_test_bounds(monkeypatch):
    monkeypatch.setattr(solver, "LARGEST_FACTORED", 0)
    errors, noise = ce.Uncertainty.tolerance(np.ones((9, 9))), ce.Bounded(1)
    problem = ce.InverseProblem(
        np.eye(9), np.ones((1, 9)), errors, noise=noise, signals=P.nonnegative(9)
    )
    assert np.isinf(ce.design_intervals(problem).recover_checked(np.ones(9)).upper).all()


@pytest.mark.parametrize("noise", [ce.Gaussian(3), ce.Poisson(), ce.Bounded(3)], ids=repr)
def test_the_method_for_large_problems_agrees_with_the_exact_one(noise, monkeypatch):
    grid, rng = np.arange(40), np.random.default_rng(3)
    A, x = np.maximum(1 - np.abs(grid[:, None] - grid) / 3, 0) / 3, 300 * np.sin(grid / 5) ** 2
    B, omega = np.kron(np.eye(4), np.ones(10)), np.rint(A @ x + rng.uniform(0, 2, (2, 40)))
    estimator = ce.design_intervals(ce.InverseProblem(A, B, noise=noise, signals=P.nonnegative(40)))
    exact = estimator.recover_checked(omega)
    for module in (solver, fitting):
        monkeypatch.setattr(module, "LARGEST_FACTORED", 0)
    found, width = estimator.recover_checked(omega), exact.upper - exact.lower
    np.testing.assert_allclose(found.upper - found.lower, width, 0.02)
    assert (np.abs(found.estimate - B @ x) < 0.15 * width).all()
