"""Each quantity's own radius."""

from dataclasses import replace

import numpy as np
import pytest

import certest as ce
from tests.inverse.coverage import least_miss_rate
from tests.inverse.problems import small


def uneven(noise, signals="box", uncertainty="dense"):
    """Five quantities of very different sizes."""
    problem = small(3, signals, "linf", uncertainty, noise, shape=(5, 6, 5), size=0.003)
    B = np.vstack([problem.B[:3], problem.A[:2]]) * np.geomspace(1, 1e-4, 5)[:, None]
    return replace(problem, B=B)


@pytest.mark.parametrize("signals", ["ellipsoid", "box", "off-centre box", "cylinders"])
@pytest.mark.parametrize(
    "noise", [ce.Gaussian(0.01), ce.SubGaussian(0.01), ce.FiniteVariance(0.003)]
)
def test_each_radius_is_that_of_designing_for_its_quantity_alone(noise, signals):
    problem = uneven(noise, signals)
    estimator = ce.design_linear(problem)
    alone = [
        ce.design_linear(replace(problem, B=row[None], norm=None), 0.01, solver="clarabel").radius
        for row in problem.B
    ]
    np.testing.assert_allclose(estimator.radii, alone, rtol=1.2e-3)
    assert estimator.radii.max() == pytest.approx(estimator.radius, rel=1e-12)


def test_quantities_take_different_bounds_and_keep_them_in_a_file(tmp_path):
    problem = ce.InverseProblem(
        [[1.0, 0, 0], [0, 1, 0.3]],
        np.vstack([np.eye(3), [0, 0, 0]]),
        noise=ce.FiniteVariance(0.02),
        signals=ce.Ellitope.box(-1, [1, 1, 1]),
        norm=ce.ErrorNorm.linf(4),
    )
    estimator = ce.design_linear(problem)
    assert estimator.alternatives
    np.testing.assert_allclose(estimator.radii[2:], [1, 0], atol=1e-3)
    assert estimator.radii[0] == pytest.approx(0.02 * np.sqrt(4 / 0.05), 1e-3)
    estimator.save(tmp_path / "e.npz")
    np.testing.assert_allclose(ce.load(tmp_path / "e.npz").radii, estimator.radii)


def test_the_radii_hold_together_and_not_when_smaller():
    sizes = np.geomspace(1e-4, 1e-2, 6)
    problem = ce.InverseProblem(
        np.eye(6),
        noise=ce.Gaussian(1, covariance=sizes**2),
        signals=ce.Ellitope.ball(6),
        norm=ce.ErrorNorm.linf(6),
    )
    estimator = ce.design_linear(problem)
    errors = np.abs(
        sizes * np.random.default_rng(0).standard_normal((20000, 6)) @ estimator.contrast
    )
    assert least_miss_rate((errors > estimator.radii).any(axis=1)) <= 0.05
    assert least_miss_rate((errors > 0.8 * estimator.radii).any(axis=1)) > 0.05


@pytest.mark.parametrize("design", [ce.design_linear, ce.design_polyhedral])
def test_other_norms_give_what_the_radius_implies(design):
    R = np.array([[2.0, 1, 0], [1, 3, 0], [0, 0, 0.25]])
    estimator = design(replace(small(size=1e-3), norm=ce.ErrorNorm([R])))
    expected = estimator.radius * np.sqrt(np.diag(np.linalg.inv(R)))
    np.testing.assert_allclose(estimator.radii, expected)


@pytest.mark.parametrize(
    "design",
    [
        ce.design_polyhedral,
        lambda problem: ce.design_linear(problem, bound="paper"),
        lambda problem: ce.design_repeated(problem, 40, True, 1e-5).core,
    ],
)
def test_other_estimators_bound_small_quantities_by_small_radii(design):
    problem = uneven(ce.FiniteVariance(0.001), "ellipsoid")
    estimator = design(problem)
    assert estimator.radii.max() == pytest.approx(estimator.radius)
    assert estimator.radii[-1] < 1e-3 * estimator.radius


@pytest.mark.parametrize("seed", range(4))
def test_the_papers_radius_is_proved_again_when_a_quantity_is_better_off_without_data(seed):
    problem = small(seed, norm="linf", size=0.1)
    problem = replace(problem, B=problem.B * [[1], [1], [0.1]])
    estimator = ce.design_linear(problem, bound="paper")
    assert estimator.certified_radius() == pytest.approx(estimator.radius, rel=1e-12)
    assert estimator.gap <= 1.001e-3
