from dataclasses import replace

import numpy as np
import pytest

import certest as ce
from tests.inverse import oracle
from tests.inverse.problems import (
    GEOMETRIC,
    HANNING,
    SETS,
    UNCERTAINTIES,
    every_kind,
    example,
    small,
)


@pytest.mark.parametrize(("gamma", "optimum"), [(1e-3, 0.0677), (1e-2, 0.1876), (1e-1, 0.7800)])
def test_the_examples_relaxations(gamma, optimum):
    estimator = ce.design_polyhedral(example(gamma), bound="paper")
    assert estimator.relaxation == pytest.approx(optimum, rel=2e-3)
    promised = 2 * np.sqrt(4 * np.log(4 * 32 * (32 + 32 + 9 + 1))) * optimum
    assert 2 * optimum * 0.998 <= estimator.radius <= promised
    assert estimator.a_priori_radius == pytest.approx(promised, rel=2e-3)


@pytest.mark.parametrize(
    "kinds",
    [*every_kind(), *(("ellipsoid", "euclidean", kind) for kind in UNCERTAINTIES)],
    ids="/".join,
)
def test_design_agrees_with_the_literal_30_23_and_24(kinds):
    problem = small(1, *kinds, noise=ce.SubGaussian(0.005), shape=(4, 4, 2), size=0.003)
    estimator, optimum = (
        ce.design_polyhedral(problem, bound="paper"),
        oracle.relaxation_optimum(problem),
    )
    assert estimator.gap <= 5e-3
    assert estimator.relaxation * (1 - estimator.gap) <= optimum * (1 + 1e-6)
    assert estimator.relaxation >= optimum * (1 - 1e-6)
    H = estimator.contrast
    risk = oracle.polyhedral_risk(problem, H, estimator.proof.blocks)
    assert risk * (1 - 1e-6) <= estimator.radius <= risk * (1 + 1e-3)
    chi = 2 * np.sqrt(2 * np.log(2 * 4 * problem.norm.seminorms / 0.05))
    assert (0.005 * chi * np.linalg.norm(H, axis=0) <= 1).all()
    if problem.families and H.size:
        assert chi * oracle.column_norm(problem, H[:, 0]) <= 1 + 1e-6


def test_the_printed_double_sum_understates_the_relaxation():
    stack = [sign * 0.01 * np.outer(row, np.eye(4)[0]) for row in np.eye(4) for sign in (1, -1)]
    problem = ce.InverseProblem(
        np.eye(4), uncertainty=stack, noise=ce.SubGaussian(0), signals=ce.Ellitope.ball(4)
    )
    assert oracle.relaxation_optimum(problem, double_sum=True) == pytest.approx(0.0901, abs=1e-4)
    estimator = ce.design_polyhedral(problem, bound="paper", tol=1e-4)
    assert estimator.relaxation == pytest.approx(0.1802, abs=1e-4)


def test_rank_one_perturbations_give_the_literal_31():
    rng = np.random.default_rng(0)
    stack = 0.01 * np.einsum("ai,aj->aij", rng.standard_normal((7, 6)), rng.standard_normal((7, 5)))
    problem = replace(small(noise=ce.SubGaussian(0.002)), uncertainty=stack)
    estimator = ce.design_polyhedral(problem, bound="paper")
    assert estimator.relaxation == pytest.approx(oracle.relaxation_optimum(problem), rel=1e-3)


def test_mixed_uncertainty_has_the_same_relaxation_as_its_dense_stack():
    gain = ce.Uncertainty.dense(0.02 * np.eye(4)[None])
    problem = ce.InverseProblem(
        np.eye(4),
        uncertainty=gain + ce.Uncertainty.entrywise(0.015 * np.eye(4)),
        noise=ce.SubGaussian(1e-4),
        signals=ce.Ellitope.ball(4),
    )
    relaxation = ce.design_polyhedral(problem, bound="paper").relaxation
    assert relaxation == pytest.approx(oracle.relaxation_optimum(problem), rel=1e-3)


def test_the_rounding_follows_its_seed():
    first, again, other = (
        ce.design_polyhedral(example(n=16), bound="paper", seed=seed).contrast for seed in (0, 0, 1)
    )
    np.testing.assert_array_equal(first, again)
    assert not np.allclose(first, other)


def test_best_is_less_than_half_the_papers_rounding_for_gaussian_noise():
    ratios = []
    for kernel in (HANNING, GEOMETRIC):
        for gamma in (1e-3, 1e-2):
            problem = example(gamma, kernel=kernel, noise=ce.Gaussian(1e-4))
            paper, best = (ce.design_polyhedral(problem, bound=name) for name in ("paper", "best"))
            ratios.append(paper.radius / best.radius)
    assert min(ratios) > 1
    assert np.exp(np.mean(np.log(ratios))) > 2


@pytest.mark.parametrize("kinds", every_kind()[::4], ids="/".join)
def test_best_keeps_the_union_bound_and_never_loses(kinds):
    problem = small(2, *kinds, noise=ce.SubGaussian(0.003), shape=(5, 4, 2), size=0.002)
    best = ce.design_polyhedral(problem)
    assert best.radius <= ce.design_polyhedral(problem, bound="paper").radius
    scales = [
        0.003 * np.linalg.norm(h) + (oracle.column_norm(problem, h) if problem.families else 0)
        for h in best.contrast.T
    ]
    assert sum(2 * np.exp(-0.5 / np.square(scales))) <= 0.05 * (1 + 1e-5)


def test_the_risk_of_any_contrast():
    problem = small(signals="box", norm="overlapping", noise=ce.SubGaussian(0.002), size=0.001)
    estimator = ce.certify_polyhedral(problem, np.hstack([np.eye(6), np.zeros((6, 1))]))
    H = estimator.contrast
    assert np.count_nonzero(H) == np.count_nonzero(np.diag(H)) == 6
    risk = oracle.polyhedral_risk(problem, H, [range(6)] * 3)
    assert risk * (1 - 1e-6) <= estimator.radius <= risk * (1 + 1e-4)


def test_a_column_outside_the_admissible_set_proves_nothing():
    estimator = ce.design_polyhedral(example(n=16))
    assert replace(estimator, contrast=1.001 * estimator.contrast).certified_radius() == np.inf


@pytest.mark.parametrize("kind", SETS)
def test_recovery_finds_the_least_residual_within_the_set(kind):
    rng = np.random.default_rng(3)
    problem = small(signals=kind, noise=ce.SubGaussian(0.002), size=0.001, shape=(7, 5, 3))
    estimator = ce.certify_polyhedral(problem, rng.standard_normal((7, 4 + len(kind) % 5)))
    z = problem.signals.boundary_points(rng, 8) - problem.signals.centre
    x = problem.signals.centre + z * np.array([0, 0.5, 1, 1, 1.01, 1.5, 3, 100])[:, None]
    omega = x @ problem.A.T + 0.002 * rng.standard_normal((8, 7))
    signals, residuals = estimator.recover_signals(omega[:, None])
    assert problem.signals.gauge(signals).max() <= 1
    expected = [oracle.least_residual(problem, estimator.contrast, row) for row in omega]
    np.testing.assert_allclose(residuals, expected, rtol=1e-4, atol=1e-4)
    contradicts = estimator.recover_checked(omega).contradicts
    np.testing.assert_array_equal(contradicts, np.array(expected) > 1)
    assert contradicts[-1]


@pytest.mark.parametrize("uncertainty", UNCERTAINTIES)
def test_the_rounding_keeps_the_papers_promise_on_an_ellipsoid(uncertainty):
    problem = small(5, uncertainty=uncertainty, noise=ce.SubGaussian(2e-4), size=1e-4)
    estimator, q = ce.design_polyhedral(problem, bound="paper"), len(oracle.expanded(problem))
    kappa = 4 * np.log(4 * 6 * (6 + 5 + q + 1))
    promised = 2 * np.sqrt(kappa) * oracle.relaxation_optimum(problem)
    assert estimator.radius <= promised
    assert estimator.a_priori_radius == pytest.approx(promised, rel=2e-3)


def test_on_an_ellipsoid_any_gap_well_above_tol_is_reported():
    estimator = replace(ce.design_polyhedral(example(n=16)), gap=4e-3)
    with pytest.warns(ce.GapWarning):
        estimator.warn_if_weak(1e-4)


@pytest.mark.parametrize("seed", [3, 59, 68])
def test_idle_columns_do_not_slow_a_seminorm_of_rank_one_under_heavy_tails(seed):
    noise = ce.FiniteVariance(0.01)
    problem = small(seed, "cylinders", "overlapping", "entrywise", noise, (9, 6, 4), 2.5e-4)
    alone = replace(problem, B=problem.targets[2, :1], norm=None)
    expected = ce.design_polyhedral(alone, epsilon=0.05 / 3).radius
    assert ce.design_polyhedral(problem)._seminorm_radii()[2] <= 1.01 * expected
