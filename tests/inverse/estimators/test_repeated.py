from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import minimize

import certest as ce
from tests.inverse import oracle
from tests.inverse.problems import GEOMETRIC, HANNING, example, small

HEAVY = ce.FiniteVariance(0.01)


def repeats(problem, samples, trials=3):
    rng = np.random.default_rng(0)
    x = problem.signals.boundary_points(rng, 1)[0]
    return ce.simulate(problem, x, "student", trials, rng, samples)


def test_the_reliable_estimate_is_the_papers():
    problem = small(noise=HEAVY, size=0.003)
    estimator = ce.design_repeated(problem, 29, redrawn=True, bound="paper")
    assert estimator.radius == pytest.approx(8 * oracle.rms_optimum(problem), rel=1e-3)
    assert estimator.radius == pytest.approx(8 * estimator.rms_bound)
    omega = repeats(problem, 29)[0]
    points = omega @ estimator.contrast
    median = minimize(lambda z: np.linalg.norm(points - z, axis=1).sum(), points.mean(0), tol=1e-10)
    np.testing.assert_allclose(estimator.recover(omega), median.x, atol=1e-6)


def test_overlapping_pieces_agree_on_a_point_near_every_median():
    problem = small(norm="overlapping", noise=HEAVY, size=0.003)
    estimator = ce.design_repeated(problem, 40, redrawn=True, bound="paper")
    assert estimator.contrast.shape == (3, 6, 3)
    omega = repeats(problem, 40, 20)
    recovery = estimator.recover_checked(omega)
    assert not recovery.contradicts.any()
    means = np.einsum("lrn,lmn,bm->blr", problem.norm.roots, estimator.contrast, omega.mean(axis=1))
    images = np.einsum("lrn,bn->blr", problem.norm.roots, recovery.estimate)
    assert np.linalg.norm(images - means, axis=2).max() < estimator.radius / 2
    assert estimator.recover_checked(omega + 100 * np.arange(6)).contradicts.all()


def test_the_median_of_contrasts_is_the_papers():
    problem = small(noise=ce.FiniteVariance(0.002), size=0.001)
    estimator = ce.design_repeated(problem, 12, True, bound="paper", kind="polyhedral")
    assert estimator.relaxation == pytest.approx(
        oracle.relaxation_optimum(problem, chi=8), rel=1e-3
    )
    H = estimator.contrast
    sizes = [max(0.002 * np.linalg.norm(h), oracle.column_norm(problem, h)) for h in H.T]
    assert max(sizes) == pytest.approx(1 / 8, rel=1e-6)
    omega = repeats(problem, 12)[0]
    spoilt = np.vstack([omega[:7], np.full((5, 6), 1e9)])
    found = estimator.recover_checked(spoilt)
    assert found.contradicts
    assert problem.norm(found.estimate - estimator.recover(omega)) < estimator.radius


@pytest.mark.parametrize(("kind", "needed"), [("linear", 29), ("polyhedral", 12)])
def test_too_few_repeats_say_how_many_are_needed(kind, needed):
    with pytest.raises(ValueError, match=f"at least {needed} repeats"):
        ce.design_repeated(small(noise=HEAVY), needed - 1, True, bound="paper", kind=kind)


def test_the_user_must_say_whether_the_matrix_is_redrawn():
    with pytest.raises(TypeError, match="redrawn"):
        ce.design_repeated(small(), samples=64)
    with pytest.raises(ValueError, match="needs redrawn=True"):
        ce.design_repeated(small(), 64, redrawn=False, bound="paper")


def test_a_shared_matrix_error_does_not_shrink():
    problem = small(noise=ce.Gaussian(0.1))
    shared = ce.design_repeated(problem, 100, redrawn=False)
    quiet = replace(problem, noise=ce.Gaussian(0.01))
    assert shared.radius == pytest.approx(ce.design_linear(quiet).radius, rel=1e-3)
    both = replace(quiet, uncertainty=problem.uncertainty.scaled(0.1))
    fresh = ce.design_repeated(problem, 100, redrawn=True)
    assert fresh.radius == pytest.approx(ce.design_linear(both).radius, rel=1e-3)
    assert (shared.blocks, fresh.blocks) == (1, 1)


@pytest.mark.parametrize("epsilon", [0.05, 1e-4])
def test_the_radius_falls_as_repeats_are_added(epsilon):
    problem = small(noise=ce.FiniteVariance(0.002), size=0.001)
    radii = [
        ce.design_repeated(problem, K, True, epsilon).radius for K in (1, 4, 16, 64, 256, 1024)
    ]
    assert (np.diff(radii) < 0).all()


def test_the_mean_wins_until_epsilon_is_very_small():
    problem = small(noise=HEAVY, size=0.003)
    assert ce.design_repeated(problem, 200, True, 0.05).blocks == 1
    cautious = ce.design_repeated(problem, 200, True, 1e-5)
    assert cautious.blocks > 1
    assert cautious.radius < ce.design_linear(problem.averaged(200, True), 1e-5).radius / 2


@pytest.mark.parametrize("kind", ["linear", "polyhedral"])
@pytest.mark.parametrize("norm", ["euclidean", "linf", "overlapping"])
@pytest.mark.parametrize(
    ("noise", "uncertainty"), [(HEAVY, "dense"), (ce.Gaussian(0.01), "dropout")]
)
def test_best_is_never_above_the_paper(kind, norm, noise, uncertainty):
    problem = small(norm=norm, uncertainty=uncertainty, noise=noise, size=1e-5)
    paper, best = (ce.design_repeated(problem, 97, True, 1e-4, b, kind) for b in ("paper", "best"))
    assert best.radius <= paper.radius


def test_best_is_six_times_smaller_at_64_repeats():
    ratios = []
    for kernel in (HANNING, GEOMETRIC):
        for gamma in (1e-3, 1e-2, 1e-1):
            problem = example(gamma, kernel=kernel, noise=ce.FiniteVariance(1e-4))
            paper, best = (
                ce.design_repeated(problem, 64, True, bound=b) for b in ("paper", "best")
            )
            ratios.append(paper.radius / best.radius)
    assert np.exp(np.mean(np.log(ratios))) > 6
