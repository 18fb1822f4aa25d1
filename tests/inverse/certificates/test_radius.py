"""Each radius against its formula, written out with dense matrices."""

import numpy as np
import pytest
from scipy.optimize import minimize_scalar
from scipy.stats import norm as normal

import certest as ce
from certest.inverse.certificates.arguments import valid_formulas
from certest.inverse.certificates.radius import seminorm_radii
from certest.inverse.solvers.control import Control
from certest.inverse.solvers.linear_proposals import propose_radius_multipliers
from tests.inverse import oracle
from tests.inverse.problems import every_kind, small

T = np.log(20)


def value_of(problem, H, name, epsilon=0.05):
    formula = next(each for each in valid_formulas(problem, epsilon, "best") if each.name == name)
    G = problem.norm.roots @ H.T
    multipliers = propose_radius_multipliers(problem, formula, G, Control(), 1e-7)
    return seminorm_radii(problem, formula, G, multipliers).max()


def parts(problem, H):
    """E, the C_a and sigma G, with the plane of signals made a unit disc."""
    W = np.linalg.inv(problem.signals.rows)
    E, C = (problem.B - H.T @ problem.A) @ W, H.T @ oracle.expanded(problem) @ W
    return E, C, problem.noise.sigma * H.T


def worst_over_circle(radius_at):
    def negated(angle):
        return -radius_at(np.array([np.cos(angle), np.sin(angle)]))

    start = min(np.linspace(0, np.pi, 200), key=negated)
    return -minimize_scalar(negated, bounds=(start - 0.02, start + 0.02)).fun


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("noise", "name"),
    [
        (ce.Gaussian(0.05), "gaussian"),
        (ce.Gaussian(0.05), "sub-gaussian"),
        (ce.Gaussian(0.05), "sub-gaussian-envelope"),
        (ce.Gaussian(0.05), "sub-gaussian-cross"),
        (ce.SubGaussian(0.05), "sub-gaussian"),
        (ce.SubGaussian(0.05), "sub-gaussian-envelope"),
        (ce.SubGaussian(0.05), "sub-gaussian-cross"),
        (ce.FiniteVariance(0.05), "chebyshev"),
        (ce.FiniteVariance(0.05, True), "markov"),
    ],
)
def test_a_radius_is_its_formula_at_the_worst_signal(seed, noise, name):
    problem = small(seed, noise=noise, shape=(4, 2, 3), size=0.05)
    H = np.linalg.pinv(problem.A, 0.2).T @ problem.B.T
    E, C, G = parts(problem, H)
    join = np.hypot if noise.independent else np.add
    envelope = np.hstack(list(C))

    def radius_at(x):
        b, s2, o1 = np.linalg.norm(E @ x), np.linalg.norm(C @ x), np.linalg.norm(G, 2)
        s = join(np.linalg.norm(G), s2)
        largest = join(o1, s2)
        if name.endswith("cross"):
            largest = join(o1, np.linalg.norm(C.reshape(len(C), -1), 2))
        if name.endswith("envelope"):
            apart = o1 + np.linalg.norm(envelope, 2)
            largest = np.linalg.norm(np.hstack([G, envelope]), 2) if noise.independent else apart
        return {
            "gaussian": b + normal.ppf(0.975) * s,
            "chebyshev": b + s / np.sqrt(0.05),
            "markov": np.hypot(b, s) / np.sqrt(0.05),
        }.get(name, np.hypot(b, s) + np.sqrt(2 * T) * largest)

    assert value_of(problem, H, name) == pytest.approx(worst_over_circle(radius_at), rel=1e-6)


def test_the_papers_radius_and_rms_bound_have_closed_forms_on_an_ellipsoid():
    problem = small()
    H = np.random.default_rng(0).standard_normal((6, 3))
    E, C, G = parts(problem, H)
    bias, spread = np.linalg.norm(E, 2), np.linalg.norm(G) + np.linalg.norm(np.vstack(C), 2)
    expected = bias + (1 + np.sqrt(2 * np.log(40))) * spread
    estimator = ce.LinearEstimator.from_contrast(problem, H, bound="paper")
    assert expected <= estimator.radius <= expected * (1 + 1e-10)
    assert estimator.rms_bound == pytest.approx(bias + spread, rel=1e-10)
    assert estimator.split["bias"] == pytest.approx(bias, rel=1e-9)
    heavy = ce.certify_linear(problem.second_moments(), H, bound="paper")
    assert heavy == pytest.approx((bias + spread) / np.sqrt(0.05), rel=1e-10)


@pytest.mark.parametrize("kinds", every_kind()[1::4], ids="/".join)
def test_the_radius_of_any_contrast_is_the_literal_10(kinds):
    problem = small(3, *kinds, shape=(4, 4, 3))
    H = np.random.default_rng(0).standard_normal((4, 3))
    expected = oracle.linear_optimum(problem, H=H)
    radius = ce.certify_linear(problem, H, bound="paper")
    assert expected * (1 - 1e-6) <= radius <= expected * (1 + 2e-4)


@pytest.mark.parametrize(
    ("problem", "epsilon", "forbidden"),
    [
        (small(noise=ce.SubGaussian(1, independent=True)), 0.05, "gaussian"),
        (small(noise=ce.Gaussian(1), uncertainty="dropout"), 0.05, "gaussian"),
        (small(noise=ce.Gaussian(1)), 0.3, "gaussian"),
        (small(noise=ce.FiniteVariance(1)), 0.05, "sub-gaussian"),
        (small(noise=ce.FiniteVariance(1)), 0.05, "paper"),
    ],
)
def test_no_argument_assumes_more_than_was_declared(problem, epsilon, forbidden):
    assert forbidden not in [formula.name for formula in valid_formulas(problem, epsilon, "best")]


def test_a_scalar_error_takes_chernoffs_bound():
    problem = ce.InverseProblem([[1.0]], noise=ce.SubGaussian(0.01), signals=ce.Ellitope.ball(1))
    assert ce.certify_linear(problem, [[1.0]]) == pytest.approx(0.01 * np.sqrt(2 * np.log(40)))


def test_an_offset_adds_its_distance_from_the_default():
    problem = small(signals="off-centre box")
    estimator = ce.design_linear(problem)
    H, shift = estimator.contrast, np.array([0.3, 0, 0.4])
    centre = problem.signals.centre
    np.testing.assert_allclose(estimator.offset, problem.B @ centre - H.T @ problem.A @ centre)
    moved = ce.certify_linear(problem, H, offset=estimator.offset + shift)
    assert moved == pytest.approx(ce.certify_linear(problem, H) + 0.5)


def test_a_far_centre_that_the_perturbations_annihilate_hides_nothing():
    stack = np.random.default_rng(0).integers(-9, 9, (13, 3, 2)) @ [[1.0, -1, 0], [0, 1, -1]]
    near = np.array([8.0, 0, 0])
    radii = [
        ce.certify_linear(
            ce.InverseProblem(
                np.eye(3),
                uncertainty=stack,
                noise=ce.Gaussian(0),
                signals=ce.Ellitope.ball(3, centre=c),
            ),
            np.eye(3),
            bound="paper",
        )
        for c in (near, near + 2.0**30)
    ]
    assert radii[1] >= radii[0]
