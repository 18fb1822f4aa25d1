"""Radii hold in simulation. Each trap is shown to break the naive radius, and not ours."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest

import certest as ce
from tests.inverse.coverage import assert_covers, least_miss_rate, misses
from tests.inverse.problems import every_kind, small

DESIGNS = {
    "linear": ce.design_linear,
    "linear, paper": partial(ce.design_linear, bound="paper"),
    "linear, rms": partial(ce.design_linear, criterion="rms"),
    "polyhedral": ce.design_polyhedral,
    "polyhedral, paper": partial(ce.design_polyhedral, bound="paper"),
    "mean": partial(ce.design_repeated, samples=5, redrawn=False),
    "median": partial(ce.design_repeated, samples=40, redrawn=True, epsilon=0.002),
    "median, paper": partial(ce.design_repeated, samples=40, redrawn=True, bound="paper"),
    "contrasts": partial(ce.design_repeated, samples=20, redrawn=True, kind="polyhedral"),
    "contrasts, paper": partial(
        ce.design_repeated, samples=20, redrawn=True, kind="polyhedral", bound="paper"
    ),
}
NOISES = [ce.Gaussian(0.003), ce.SubGaussian(0.003), ce.FiniteVariance(0.001)]
KINDS = list(every_kind())


@pytest.mark.parametrize("turn", range(3))
@pytest.mark.parametrize(("index", "name"), list(enumerate(DESIGNS)))
def test_every_estimator_covers_at_its_worst_boundary_signal(index, name, turn):
    kinds = KINDS[(3 * index + 7 * turn) % len(KINDS)]
    estimator = DESIGNS[name](small(index, *kinds, noise=NOISES[turn], size=3e-4))
    report = ce.audit(estimator, trials=400)
    np.testing.assert_allclose(estimator.problem.signals.gauge([r.signal for r in report.rows]), 1)
    assert report.passed


@pytest.mark.parametrize("design", [ce.design_linear, ce.design_polyhedral])
def test_the_matrix_error_acts_on_the_centre_too(design):
    rng, stack = np.random.default_rng(0), 0.002 * np.eye(2)[None]
    centred = ce.InverseProblem(
        np.eye(2), uncertainty=stack, noise=ce.Gaussian(1e-3), signals=ce.Ellitope.box([-1, -1], 1)
    )
    estimator, x = design(replace(centred, signals=ce.Ellitope.box([19, 19], 21))), np.full(2, 21.0)
    omega = x + 0.002 * rng.standard_normal((2000, 1)) * x + 1e-3 * rng.standard_normal((2000, 2))
    assert_covers(estimator, x, omega)
    assert least_miss_rate(misses(estimator, x, omega, design(centred).radius)) > 0.1


@pytest.mark.parametrize("kind", ["linear", "polyhedral"])
def test_a_shared_eta_breaks_the_fresh_radius_and_not_its_own(kind):
    rng, x = np.random.default_rng(3), np.ones(1)
    problem = ce.InverseProblem(
        [[1.0]], uncertainty=[[[0.02]]], noise=ce.Gaussian(0.01), signals=ce.Ellitope.ball(1)
    )
    omega = 1 + 0.02 * rng.standard_normal((1000, 1, 1)) + 0.01 * rng.standard_normal((1000, 64, 1))
    assert_covers(ce.design_repeated(problem, 64, redrawn=False, kind=kind), x, omega)
    fresh = ce.design_repeated(problem, 64, redrawn=True, kind=kind)
    assert least_miss_rate(misses(fresh, x, omega)) > 0.2


@pytest.mark.parametrize("noise", [ce.Gaussian(1e-3), ce.FiniteVariance(1e-3)])
def test_dropout_is_not_normal(noise):
    rng, x, rate = np.random.default_rng(4), np.ones(1), 0.02
    problem = ce.InverseProblem(
        [[1.0]], uncertainty=ce.Uncertainty.dropout(rate), noise=noise, signals=ce.Ellitope.ball(1)
    )
    omega = (rng.random((20000, 1)) >= rate) + 1e-3 * rng.standard_normal((20000, 1))
    unbiased = [[1 / (1 - rate)]]
    estimator = ce.LinearEstimator.from_contrast(problem, unbiased, epsilon=0.01)
    assert_covers(estimator, x, omega)
    normal = replace(
        problem, A=problem.mean_matrix, noise=ce.Gaussian(1e-3), uncertainty=[[[0.14]]]
    )
    naive = ce.certify_linear(normal, unbiased, epsilon=0.01)
    assert least_miss_rate(misses(estimator, x, omega, naive)) > 0.01


@pytest.mark.parametrize("design", [ce.design_linear, ce.design_polyhedral])
def test_finite_variance_allows_rare_large_shocks(design):
    rng, x = np.random.default_rng(5), np.zeros(1)
    problem = ce.InverseProblem([[1.0]], noise=ce.FiniteVariance(1e-3), signals=ce.Ellitope.ball(1))
    rate = 0.002
    omega = (
        1e-3 / np.sqrt(rate) * rng.choice([-1, 0, 1], (10**5, 1), p=[rate / 2, 1 - rate, rate / 2])
    )
    estimator = design(problem, epsilon=0.001)
    assert_covers(estimator, x, omega)
    naive = design(replace(problem, noise=ce.SubGaussian(1e-3)), epsilon=0.001).radius
    assert least_miss_rate(misses(estimator, x, omega, naive)) > 0.001
