from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import norm

import certest as ce
from certest.inverse.audit.laws import LAWS, allowed_laws
from certest.inverse.audit.report import AuditReport
from tests.inverse import oracle
from tests.inverse.problems import GEOMETRIC, HANNING, example, small


def test_the_gaussian_radius_is_near_the_worst_quantile_and_a_shrunk_one_is_caught():
    ratios = []
    for kernel in (HANNING, GEOMETRIC):
        for gamma in (1e-3, 1e-2, 1e-1):
            estimator = ce.design_linear(example(gamma, kernel=kernel, noise=ce.Gaussian(1e-4)))
            report = ce.audit(estimator)
            assert report.passed
            assert not ce.audit(replace(estimator, radius=0.7 * estimator.radius)).passed
            ratios.append(estimator.radius / report.worst.quantile)
    assert np.exp(np.mean(np.log(ratios))) < 1.25


def test_the_independent_radius_fails_under_dependent_noise():
    def problem(independent):
        return ce.InverseProblem(
            np.ones((100, 1)),
            np.ones((100, 1)),
            np.eye(100)[:, :, None],
            noise=ce.SubGaussian(1, independent),
            signals=ce.Ellitope.ball(1),
        )

    honest, assuming = (
        ce.LinearEstimator.from_contrast(problem(flag), np.eye(100)) for flag in (False, True)
    )
    assert ce.audit(honest, 1000).passed
    assert ce.audit(assuming, 1000).passed
    report = ce.audit(assuming, 1000, laws=["dependent"])
    assert not report.passed
    assert report.worst.coverage < 0.1


@pytest.mark.parametrize("samples", [1, 8])
def test_a_shrunk_finite_variance_radius_is_caught(samples):
    problem = small(noise=ce.FiniteVariance(1e-3), uncertainty="none", shape=(9, 4, 4))
    estimator = ce.design_repeated(problem, samples, redrawn=True)
    assert ce.audit(estimator).passed
    assert not ce.audit(replace(estimator, radius=0.7 * estimator.radius)).passed


def test_the_interval_holds_the_true_quantile():
    problem = ce.InverseProblem([[1.0]], noise=ce.Gaussian(0.1), signals=ce.Ellitope.ball(1))
    estimator = ce.LinearEstimator.from_contrast(problem, [[1.0]])
    truth = 0.1 * norm.ppf(0.975)
    rows = [ce.audit(estimator, 200, seed, significance=0.05).worst for seed in range(100)]
    assert 88 <= sum(row.lower <= truth <= row.upper for row in rows) < 100


def test_the_search_finds_a_boxs_worst_corner():
    rng = np.random.default_rng(0)
    problem = replace(
        small(signals="box", uncertainty="none"), noise=ce.Gaussian(0), norm=ce.ErrorNorm.linf(3)
    )
    estimator = ce.LinearEstimator.from_contrast(problem, rng.standard_normal((6, 3)))
    bias = np.abs(problem.B - estimator.contrast.T @ problem.A) @ problem.signals.half_widths
    assert ce.audit(estimator, 100).worst.quantile == pytest.approx(bias.max(), rel=1e-3)


@pytest.mark.parametrize(
    ("noise", "laws"),
    [
        (ce.Gaussian(1), LAWS[:1]),
        (ce.SubGaussian(1, independent=True), LAWS[:3]),
        (ce.SubGaussian(1), LAWS[:4]),
        (ce.FiniteVariance(1), LAWS),
    ],
)
def test_only_the_laws_of_the_declared_class_are_tried(noise, laws):
    assert allowed_laws(small(noise=noise)) == laws


@pytest.mark.parametrize("law", [law for law in LAWS if law != "student"])
@pytest.mark.parametrize("kind", ["convolution", "entrywise", "dropout"])
def test_each_law_uses_up_the_declared_variance(law, kind):
    rng, x = np.random.default_rng(1), np.linspace(-0.3, 0.5, 5)
    problem = small(uncertainty=kind, noise=ce.FiniteVariance(0), size=0.1)
    omega, directions = ce.simulate(problem, x, law, 40000, rng), oracle.expanded(problem) @ x
    scale = np.abs(directions.T @ directions).max()
    np.testing.assert_allclose(omega.mean(axis=0), problem.mean_matrix @ x, atol=0.03 * scale**0.5)
    np.testing.assert_allclose(np.cov(omega.T), directions.T @ directions, atol=0.05 * scale)


def test_dependent_noise_keeps_its_own_covariance():
    problem = small(noise=ce.SubGaussian(0.5), size=1e-9)
    omega = ce.simulate(problem, np.ones(5), "dependent", 40000, np.random.default_rng(2))
    np.testing.assert_allclose(np.cov(omega.T), 0.25 * np.eye(6), atol=0.01)


def test_the_printed_radius_is_never_below_the_certified_one():
    assert str(AuditReport(0.123412, 0.05, ())) == "The radius 0.1235 stands."


@pytest.mark.parametrize("design", [ce.design_linear, ce.design_polyhedral])
def test_complex_readings_are_recovered_and_audited(design):
    A, x = np.exp(2j * np.pi * np.random.default_rng(0).random((6, 3))), np.array([0.2, 0.3, 0.1])
    estimator = design(ce.InverseProblem(A, noise=ce.Gaussian(0.01), signals=ce.Ellitope.ball(3)))
    np.testing.assert_allclose(estimator.recover(A @ x), x, atol=1e-3)
    assert ce.audit(estimator, 200).passed
