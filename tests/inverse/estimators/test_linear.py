from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

import certest as ce
from certest.common.wording import rounded_up
from certest.inverse.estimators.estimator_base import without_weakness_warnings
from tests.inverse.problems import GEOMETRIC, HANNING, every_kind, example, small

NOISES = [
    ce.SubGaussian(0.02),
    ce.SubGaussian(0.02, True),
    ce.Gaussian(0.02),
    ce.FiniteVariance(0.01),
]


@pytest.mark.parametrize(
    ("noise", "ratio"), [(ce.Gaussian(1e-4), 1.7), (ce.SubGaussian(1e-4, independent=True), 1.3)]
)
def test_best_is_far_below_the_papers_radius(noise, ratio):
    problems = [
        example(gamma, kernel=kernel, noise=noise)
        for kernel in (HANNING, GEOMETRIC)
        for gamma in (1e-3, 1e-2, 1e-1)
    ]
    ratios = [
        ce.design_linear(p, bound="paper").radius / ce.design_linear(p).radius for p in problems
    ]
    assert np.exp(np.mean(np.log(ratios))) > ratio


@pytest.mark.parametrize(("index", "kinds"), list(enumerate(every_kind())))
def test_best_is_never_above_the_paper(index, kinds):
    problem = small(index, *kinds, noise=NOISES[index % 4])
    epsilon = (0.05, 0.5, 1e-4)[index % 3]
    best = ce.design_linear(problem, epsilon)
    assert best.radius <= ce.design_linear(problem, epsilon, bound="paper").radius
    assert best.gap <= 1.001e-3
    assert best.radius * (1 - 2e-3) <= ce.certify_linear(problem, best.contrast, epsilon)


@pytest.mark.parametrize(
    ("noise", "factor"), [(ce.Gaussian, 1.959964), (ce.SubGaussian, np.sqrt(2 * np.log(40)))]
)
def test_the_split_is_in_proportion_to_each_part_alone(noise, factor):
    problem = ce.InverseProblem(
        [[1.0]], uncertainty=[[[0.03]]], noise=noise(0.02), signals=ce.Ellitope.ball(1)
    )
    estimator = ce.LinearEstimator.from_contrast(problem, [[0.999]])
    alone = np.array([0.001, 0.999 * factor * 0.02, 0.999 * factor * 0.03])
    found = [estimator.split[name] for name in ("bias", "noise", "uncertainty")]
    np.testing.assert_allclose(found, estimator.radius * alone / alone.sum(), rtol=1e-5)


def test_stronger_assumptions_only_shrink_the_radius():
    noises = [ce.FiniteVariance(0.02), *NOISES[:3]]
    radii = [ce.design_linear(small(noise=noise)).radius for noise in noises]
    assert radii == sorted(set(radii), reverse=True)


def test_the_radius_is_that_of_the_returned_contrast():
    problem = example(noise=ce.Gaussian(1e-4))
    estimator = ce.design_linear(problem)
    assert estimator.argument == "gaussian"
    assert ce.certify_linear(problem, estimator.contrast) == pytest.approx(estimator.radius, 1e-6)


def test_recovery_takes_one_observation_or_a_batch():
    problem = small(signals="off-centre ball", uncertainty="dropout", size=1e-3)
    estimator = ce.design_linear(problem)
    omega = ce.simulate(problem, problem.signals.centre, "gaussian", 4, np.random.default_rng(0))
    expected = omega @ estimator.contrast + estimator.offset
    np.testing.assert_allclose(estimator.recover(omega), expected)
    np.testing.assert_allclose(estimator.recover(omega[0]), expected[0])
    with pytest.raises(ValueError, match=r"omega must have shape \(6,\)"):
        estimator.recover(omega.T)


@pytest.mark.parametrize("design", [ce.design_linear, ce.design_polyhedral])
def test_an_observation_that_contradicts_the_model_is_reported(design):
    problem, rng = example(1e-3, n=16), np.random.default_rng(0)
    omega = ce.simulate(problem, problem.signals.boundary_points(rng, 1)[0], "gaussian", 50, rng)
    omega[7] *= 20
    with pytest.warns(ce.ModelContradictionWarning, match=r"1 of 50.*rows 7\)"):
        design(problem).recover(omega)


@pytest.mark.parametrize("design", [ce.design_linear, ce.design_polyhedral])
def test_a_useless_radius_is_said_to_be_so(design):
    with pytest.warns(ce.VacuousRadiusWarning, match="no better than ignoring the data"):
        estimator = design(example(0.5))
    assert estimator.vacuous
    assert estimator.radius == pytest.approx(0.7800, abs=1e-4)
    assert "no better" in estimator.summary()
    assert not design(example()).vacuous


def test_the_summary_names_the_argument_and_the_assumptions():
    summary = ce.design_linear(small(uncertainty="mixed", size=0.002)).summary()
    for words in ("at least 95%", "dominated by", "possibly dependent"):
        assert words in " ".join(summary.split())


@pytest.mark.parametrize("radius", [0.123401, 1.0, 9.99901e-13, 123456.0])
def test_printed_radii_are_rounded_up(radius):
    assert radius <= float(rounded_up(radius)) <= radius * 1.001


@pytest.mark.parametrize("stop", [{"time_limit": 0}, {"progress": lambda now: now.gap < 0.5}])
def test_a_design_stopped_early_is_valid_and_says_its_gap(stop):
    with pytest.warns(ce.GapWarning, match="stopped at a gap"):
        estimator = ce.design_linear(example(1e-3), bound="paper", tol=1e-7, **stop)
    assert estimator.radius * (1 - estimator.gap) <= 0.067668 < estimator.radius
    assert estimator.radius == ce.certify_linear(example(1e-3), estimator.contrast, bound="paper")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"epsilon": 0}, "epsilon must lie strictly between 0 and 1"),
        ({"epsilon": 1}, "epsilon must lie strictly between 0 and 1"),
        ({"epsilon": "0.05"}, "epsilon must be a number"),
        ({"bound": "tight"}, "bound must be one of 'best', 'paper'"),
        ({"solver": "gurobi"}, "solver must be one of 'native'"),
        ({"tol": -1}, "tol must lie"),
    ],
)
@pytest.mark.parametrize("design", [ce.design_linear, ce.design_polyhedral, ce.compare])
def test_bad_arguments_are_named(design, arguments, message):
    with pytest.raises(ValueError, match=message):
        design(small(), **arguments)


def test_a_transposed_contrast_is_named():
    with pytest.raises(ValueError, match=r"H must have shape \(6, 3\)"):
        ce.certify_linear(small(), np.ones((3, 6)))


def test_one_call_compares_the_estimators():
    problem = example(n=16)
    comparison = ce.compare(problem)
    radii = ce.design_linear(problem).radius, ce.design_polyhedral(problem).radius
    assert [each.radius for each in comparison.estimators.values()] == sorted(radii)
    assert comparison.best.radius == min(radii)
    heavy = replace(problem, noise=ce.FiniteVariance(1e-4))
    assert ce.compare(heavy, samples=20, redrawn=True).best.samples == 20
    with pytest.raises(ValueError, match="redrawn must be True or False"):
        ce.compare(problem, samples=20)


@pytest.mark.parametrize("repeats", [{}, {"samples": 4, "redrawn": True}])
def test_with_replicates_there_is_no_choice_between_radii(repeats):
    stack = np.eye(3) + 0.01 * np.random.default_rng(0).standard_normal((12, 3, 3))
    errors = ce.Uncertainty.replicates(stack)
    problem = ce.InverseProblem(
        errors.replicate_mean, None, errors, noise=ce.Gaussian(0.01), signals=ce.Ellitope.ball(3)
    )
    assert list(ce.compare(problem, **repeats).estimators) == ["linear"]


def test_after_a_stop_the_gap_is_that_of_the_bound_that_won():
    problem, stages = example(1e-3, noise=ce.Gaussian(1e-4)), []
    ce.design_linear(problem, progress=lambda now: stages.append(now.stage))
    estimator = ce.design_linear(problem, progress=lambda now: now.stage != stages[0])
    assert (estimator.argument, len(set(stages)) > 1) == ("gaussian", True)
    assert estimator.gap <= 1e-3
    assert "before ruling out others" in estimator.summary()


def test_a_quiet_design_in_one_thread_does_not_silence_another():
    problem = ce.InverseProblem(np.eye(2), noise=ce.Gaussian(100), signals=ce.Ellitope.ball(2))
    with pytest.warns(ce.VacuousRadiusWarning) as told, ThreadPoolExecutor(1) as pool:  # noqa: PT031
        pool.submit(int).result()
        with without_weakness_warnings():
            ce.design_linear(problem)
            pool.submit(ce.design_linear, problem).result()
    assert len(told) == 1
