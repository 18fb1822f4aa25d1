"""The engine against the literal programs, and on degenerate problems."""

import tracemalloc
from dataclasses import replace

import array_api_strict
import numpy as np
import pytest

import certest as ce
from certest.inverse.solvers import objective
from tests.inverse import oracle
from tests.inverse.problems import GEOMETRIC, every_kind, example, form, small

ORACLE_ERROR = 1e-6


def assert_brackets(value, gap, optimum, tol):
    """The value is feasible, and the lower bound that its gap claims is true."""
    assert gap <= tol * 1.001
    assert value * (1 - gap) <= optimum * (1 + ORACLE_ERROR)
    assert value >= optimum * (1 - ORACLE_ERROR)


@pytest.mark.parametrize(
    ("n", "gamma", "optimum"),
    [(32, 1e-3, 0.067668), (32, 1e-2, 0.138267), (32, 1e-1, 0.756637), (64, 1e-2, 0.11306)],
)
def test_the_examples_optima(n, gamma, optimum):
    estimator = ce.design_linear(example(gamma, n), bound="paper", tol=5e-5)
    assert estimator.radius == pytest.approx(optimum, rel=1e-4)
    assert estimator.gap <= 5e-5


@pytest.mark.parametrize("kinds", every_kind(), ids="/".join)
def test_design_agrees_with_the_literal_9(kinds):
    problem = small(1, *kinds, shape=(4, 4, 3), size=0.01)
    estimator = ce.design_linear(problem, bound="paper")
    assert_brackets(estimator.radius, estimator.gap, oracle.linear_optimum(problem), 1e-3)


@pytest.mark.parametrize("kinds", every_kind()[::2], ids="/".join)
def test_design_agrees_with_the_literal_13(kinds):
    problem = small(2, *kinds, noise=ce.FiniteVariance(0.05), shape=(4, 4, 3))
    estimator, optimum = ce.design_linear(problem, criterion="rms"), oracle.rms_optimum(problem)
    assert optimum * (1 - ORACLE_ERROR) <= estimator.rms_bound <= optimum * (1 + 1.1e-3)
    assert estimator.gap <= 1.001e-3


def test_a_noise_covariance_is_the_same_as_whitening():
    rng, white = np.random.default_rng(0), small(noise=ce.Gaussian(0.05))
    mixing = rng.standard_normal((6, 6))
    coloured = replace(
        white,
        A=mixing @ white.A,
        uncertainty=mixing @ oracle.expanded(white),
        noise=ce.Gaussian(0.05, covariance=mixing @ mixing.T),
    )
    radii = [ce.design_linear(each, tol=1e-5).radius for each in (white, coloured)]
    assert radii[0] == pytest.approx(radii[1], rel=2e-5)


def degenerate_problems():
    base = small(4)
    return {
        "no uncertainty": replace(base, uncertainty=None),
        "zero uncertainty": replace(base, uncertainty=np.zeros((2, 6, 5))),
        "no noise": replace(base, noise=ce.SubGaussian(0)),
        "rank one": replace(base, A=np.outer(base.A[:, 0], base.A[0])),
        "rank one, exact": replace(
            base, A=np.outer(base.A[:, 0], base.A[0]), uncertainty=None, noise=ce.SubGaussian(0)
        ),
        "A = 0": replace(base, A=np.zeros((6, 5))),
        "wide": small(4, shape=(2, 7, 3)),
        "tall": small(4, shape=(12, 2, 3)),
        "scalar": small(4, shape=(1, 1, 1)),
        "optimum at H = 0": replace(base, noise=ce.SubGaussian(50)),
        "optimum without bias": small(4, noise=ce.SubGaussian(1e-4), size=1e-4),
    }


@pytest.mark.parametrize(("name", "problem"), degenerate_problems().items())
def test_degenerate_problems(name, problem):
    estimator = ce.design_linear(problem, bound="paper", tol=1e-4)
    assert_brackets(estimator.radius, estimator.gap, oracle.linear_optimum(problem), 1e-4)
    assert ce.design_linear(problem).radius <= estimator.radius * (1 + 1e-3)
    if name in ("A = 0", "optimum at H = 0"):
        assert not estimator.contrast.any()


@pytest.mark.parametrize("design", [ce.design_linear, ce.design_polyhedral])
def test_nothing_to_estimate_has_radius_zero(design):
    estimator = design(replace(small(), B=np.zeros((3, 5))))
    assert (estimator.radius, estimator.gap) == (0, 0)


@pytest.mark.filterwarnings("ignore::certest.GapWarning")
@pytest.mark.parametrize("centre", [0, 300])
def test_exact_data_through_an_ill_conditioned_matrix_is_no_worse_than_noisy_data(centre):
    blur = np.exp(-(np.subtract.outer(np.arange(32), np.arange(32)) ** 2) / 32)
    signals = ce.Ellitope.lp_ellipsoid(example().signals.rows, 2, centre)
    exact, noisy = (
        ce.design_linear(ce.InverseProblem(blur, noise=ce.SubGaussian(sigma), signals=signals))
        for sigma in (0, 1e-6)
    )
    assert exact.radius <= noisy.radius < 0.1


@pytest.mark.parametrize("seed", range(4))
def test_where_rounding_decides_the_radius_it_is_still_that_of_the_stored_contrast(seed):
    estimator = ce.design_linear(small(seed, "product", "overlapping", "none", ce.Gaussian(0)))
    assert estimator.certified_radius() == pytest.approx(estimator.radius, rel=1e-12, abs=0)


@pytest.mark.parametrize("signals", ["ellipsoid", "box", "cylinders"])
def test_single_precision_changes_neither_the_optimum_nor_its_proof(signals, monkeypatch):
    problem, kinds = small(0, signals, shape=(26, 25, 24), size=1e-3), []
    evaluate = objective.Objective.evaluate
    monkeypatch.setattr(
        objective.Objective,
        "evaluate",
        lambda self, V, logs: kinds.append(V.dtype) or evaluate(self, V, logs),
    )
    single = ce.design_linear(problem, bound="paper")
    assert kinds.count(np.float32) > 20
    monkeypatch.setattr(objective, "_SINGLE_ERROR", 0)
    double = ce.design_linear(problem, bound="paper", tol=1e-4)
    assert single.gap <= 1e-3
    assert single.radius * (1 - single.gap) <= double.radius
    assert double.radius * (1 - double.gap) <= single.radius


def test_exact_data_is_inverted():
    problem = replace(small(), uncertainty=None, noise=ce.SubGaussian(0))
    estimator = ce.design_linear(problem)
    assert estimator.radius < 1e-9
    np.testing.assert_allclose(estimator.contrast.T @ problem.A, problem.B, atol=1e-10)


@pytest.mark.parametrize("kernel", [GEOMETRIC, [5, 4, 1, 2, 1, 0.5, 0.2]])
def test_the_gap_closes_when_the_bias_vanishes(kernel):
    estimator = ce.design_linear(example(2e-3, kernel=kernel), bound="paper", tol=1e-4)
    assert estimator.gap <= 1e-4
    assert estimator.split["bias"] < 1e-3 * estimator.radius


@pytest.mark.parametrize("design", [ce.design_linear, ce.design_polyhedral])
@pytest.mark.parametrize(("seen", "target"), [(1e-12, 1e9), (1e12, 1e-9)])
def test_units_change_nothing(design, seen, target):
    rng = np.random.default_rng(5)
    base, T = small(5), form(rng, 5)
    base = replace(base, signals=ce.Ellitope.ellipsoid(T))
    rows, columns = seen * 10 ** rng.uniform(-4, 4, (6, 1)), 10 ** rng.uniform(-6, 6, 5)
    scaled = ce.InverseProblem(
        rows * base.A * columns,
        target * base.B * columns,
        rows * oracle.expanded(base) * columns,
        noise=ce.SubGaussian(0.02, covariance=rows[:, 0] ** 2),
        signals=ce.Ellitope.ellipsoid(T * np.outer(columns, columns)),
    )
    quantity = "radius" if design is ce.design_linear else "relaxation"
    expected = target * getattr(design(base, tol=1e-4), quantity)
    assert getattr(design(scaled, tol=1e-4), quantity) == pytest.approx(expected, rel=2e-4)


@pytest.mark.parametrize(
    "parts", [{"signals": ce.Ellitope.lp_ball(32, np.inf)}, {"norm": ce.ErrorNorm.linf(16)}]
)
def test_boxes_and_the_largest_error_reach_a_tight_gap(parts):
    estimator = ce.design_linear(example(1e-3, **parts), bound="paper", tol=1e-3)
    assert estimator.gap <= 1e-3
    assert not estimator.vacuous


def test_entrywise_uncertainty_is_never_expanded():
    rng, n = np.random.default_rng(0), 120
    problem = ce.InverseProblem(
        np.eye(n) + rng.standard_normal((n, n)) / n,
        uncertainty=ce.Uncertainty.entrywise(1e-3 * rng.random((n, n))),
        noise=ce.SubGaussian(1e-3),
        signals=ce.Ellitope.ball(n),
    )
    tracemalloc.start()
    ce.design_linear(problem, tol=1e-2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 150 * problem.A.nbytes


@pytest.mark.parametrize(
    "kinds",
    [
        ("ellipsoid", "euclidean", "convolution"),
        ("box", "linf", "entrywise"),
        *every_kind()[::3],
        *every_kind()[4::9],
        *every_kind()[5::9],
    ],
    ids="/".join,
)
def test_the_engine_needs_only_the_array_api(kinds):
    problem = small(6, *kinds)
    strict = ce.design_linear(problem, namespace=array_api_strict)
    assert strict.radius == pytest.approx(ce.design_linear(problem).radius, rel=1e-3)


@pytest.mark.parametrize("noise", [1e-6, 1e-4])
def test_the_start_is_not_cautious_where_the_best_contrast_has_no_bias(noise):
    kernel, seen = np.outer([1, 3, 1], [1, 3, 1]) / 25, []
    problem = ce.InverseProblem(
        ce.convolution2d_matrix((6, 6), kernel),
        uncertainty=ce.Uncertainty.convolution2d((6, 6), kernel / 500),
        noise=ce.Gaussian(noise),
        signals=ce.Ellitope.ball(36),
    )
    estimator = ce.design_linear(problem, progress=seen.append)
    assert seen[0].value < 1.3 * estimator.radius
