"""Filters on photographs that played no part in choosing the design's constants."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import minimize_scalar
from scipy.signal import fftconvolve
from skimage.restoration import wiener

import certest as ce
from certest.inverse.models.convolution import CONTINUATIONS
from certest.inverse.models.filters import Filter, Filtering
from tests.inverse.convolution.scenes import (
    blur_problem,
    blurred,
    disc,
    framed,
    gaussian,
    in_unit_range,
    photograph,
    problem_of,
    roughness,
    streak,
)


def observed(name, kernel, sigma=0.01, share=0.03, side=300):
    scene = photograph(name)[-side:, -side:]
    y = blurred(scene, kernel, share * kernel, sigma, np.random.default_rng(0))
    return framed(scene, kernel), y


def rms(errors):
    return np.sqrt(np.mean(errors**2))


def tuned_wiener_error(x, y, kernel, region):
    """That of scikit-image's filter at its best balance, with the data mirrored against ringing."""
    padded = np.pad(y, 48, "symmetric")

    def error(exponent):
        return rms((wiener(padded, kernel, 10**exponent, clip=False)[48:-48, 48:-48] - x)[region])

    return minimize_scalar(error, bounds=(-5, 1), options={"xatol": 0.05}).fun


@pytest.mark.parametrize(
    "name", ["stereo_motorcycle", "immunohistochemistry", "gravel", "page", "cell"]
)
@pytest.mark.parametrize(
    ("kernel", "sigma"),
    [
        (gaussian(1.7), 0.007),
        (streak(7, 4.0), 0.015),
        (streak(11, 1.2, 0.5), 0.004),
        (disc(2), 0.02),
    ],
    ids=["gaussian", "streak", "long streak", "disc"],
)
def test_the_error_is_within_a_tenth_of_a_wiener_filter_tuned_on_the_truth(name, kernel, sigma):
    x, y = observed(name, kernel, sigma)
    estimator = ce.design_linear(problem_of(x, kernel, sigma=sigma))
    errors, region = estimator.recover(y) - x, estimator.region
    assert rms(errors[region]) <= 1.1 * tuned_wiener_error(x, y, kernel, region)
    assert rms(errors[region]) <= estimator.rms_radius
    assert rms(errors) < rms(y - x)
    assert x[region].size > 0.4 * x.size


def test_a_limit_on_curvature_suits_the_filter_to_a_smooth_scene():
    kernel = streak(8, 0.8)
    x, y = observed("cell", kernel, 0.003)
    curved = problem_of(x, kernel, sigma=0.003)
    plain = replace(curved, signals=in_unit_range(x.shape, 1.2 * roughness(x)))
    both = map(ce.design_linear, (plain, curved))
    before, after = (rms((each.recover(y) - x)[each.region]) for each in both)
    assert after < 0.9 * before


def test_rounding_that_sigma_leaves_out_is_allowed_for():
    kernel = gaussian(1.5)
    x, y = observed("astronaut", kernel, 1e-4, share=0)
    estimator = ce.design_linear(problem_of(x, kernel, share=0, sigma=1e-4))
    exact, rounded = map(estimator.recover_checked, (y, np.rint(255 * y) / 255))
    assert exact.rms_radius == estimator.rms_radius
    assert rms((rounded.estimate - x)[rounded.certified]) < rounded.rms_radius < np.inf


def test_limits_on_the_values_alone_still_give_a_sharper_picture():
    kernel = gaussian(2.0)
    x, y = observed("stereo_motorcycle", kernel)
    box = ce.Ellitope.box(0, np.ones(x.shape))
    with pytest.warns(ce.VacuousRadiusWarning):
        estimator = ce.design_linear(
            blur_problem(kernel, x.shape, 0 * kernel, ce.Gaussian(0.01), box)
        )
    assert rms(estimator.recover(y) - x) < 0.85 * rms(y - x)


@pytest.mark.parametrize("epsilon", [0.05, 0.01, 0.002])
def test_the_average_criterion_buys_a_better_picture_for_at_most_a_quarter(epsilon):
    kernel = gaussian(1.7)
    x, y = observed("stereo_motorcycle", kernel)
    problem = problem_of(x, kernel, noise=ce.FiniteVariance)
    least, average = (ce.design_linear(problem, epsilon, criterion=c) for c in ("radius", None))
    assert 1.1 * least.radius < average.radius <= 1.25 * least.radius
    errors = [rms((each.recover(y) - x)[each.region]) for each in (least, average)]
    assert errors[1] < 0.9 * errors[0]


def test_single_precision_stays_within_its_reserve():
    kernel = disc(3)
    x, y = observed("gravel", kernel, side=400)
    estimator = ce.design_linear(problem_of(x, kernel))
    exact = ce.Convolution(estimator.filter.taps, x.shape)
    errors = [
        np.linalg.norm(estimator.recover_checked(data).estimate - estimator.offset - exact @ data)
        for data in (y, 1000 * y)
    ]
    assert 1e-7 < errors[0] < 0.005 * estimator.radius
    assert errors[1] < 1e-7  # too large for the reserve, so filtered in double precision


@pytest.mark.parametrize("boundary", ["unknown", "zero"])
def test_single_precision_keeps_its_tolerance_far_from_zero(boundary):
    rng, mode = np.random.default_rng(0), CONTINUATIONS[boundary]
    taps, data = Filter(rng.normal(size=(5, 7)), (2, 3)), 100 + rng.random((1, 200, 150))
    exact = fftconvolve(np.pad(data[0], [(2, 2), (3, 3)], mode), taps.taps, "valid")
    errors = {
        tolerance: np.linalg.norm(Filtering(taps, (200, 150), mode, 0.0, tolerance)(data) - exact)
        for tolerance in np.geomspace(1e-5, 100, 15)
    }
    assert all(error <= tolerance for tolerance, error in errors.items())
    assert max(errors.values()) > 1e-5


def test_useless_data_are_ignored():
    kernel, noise = np.ones(9) / 9, ce.FiniteVariance(5.0)
    problem = blur_problem(kernel, (500,), 0.3 * kernel, noise, in_unit_range(500, 1.0))
    estimator = ce.design_linear(problem, criterion="radius")
    assert estimator.vacuous
    assert estimator.radius == pytest.approx(0.5 * 500**0.5, rel=0.01)


@pytest.fixture(scope="module")
def case():
    x, y = observed("gravel", streak(4, 1.0), side=90)
    return ce.design_linear(problem_of(x, streak(4, 1.0))), x, y


def test_the_radius_is_told_as_an_rms_error_and_a_psnr(case):
    estimator, x, _ = case
    assert estimator.rms_radius == pytest.approx(estimator.radius / x[estimator.region].size ** 0.5)
    assert estimator.psnr == pytest.approx(-20 * np.log10(estimator.rms_radius))
    summary = " ".join(estimator.summary().split())
    assert f"PSNR of at least {np.floor(10 * estimator.psnr) / 10} dB" in summary


def test_units_do_not_matter(case):
    estimator, x, y = case
    problem = estimator.problem
    box = ce.Ellitope.box(0, np.full(x.shape, 1e6))
    signals = box & ce.Ellitope.as_rough_as(1e6 * x, x.shape)
    kernel = 1e-9 * problem.A.kernel
    scaled = ce.design_linear(
        blur_problem(kernel, x.shape, 0.03 * kernel, ce.Gaussian(1e-5), signals)
    )
    assert scaled.radius == pytest.approx(1e6 * estimator.radius, rel=1e-3)
    assert np.allclose(scaled.recover(1e-3 * y) / 1e6, estimator.recover(y), atol=1e-4)


def test_data_that_the_model_cannot_explain_are_marked_or_refused(case):
    estimator, _, y = case
    assert estimator.recover_checked([y, 255 * y, y - 1]).unexplained.tolist() == [
        False,
        True,
        True,
    ]
    with pytest.warns(ce.ModelContradictionWarning):
        estimator.recover((255 * y.clip(0, 1)).astype(np.uint8))
    with pytest.warns(
        ce.ModelContradictionWarning, match=f"{len(y)} pixels are clipped or missing"
    ):
        estimator.recover(np.where(np.arange(len(y)) == 3, np.nan, y))
    with pytest.raises(ValueError, match="colour channels first"):
        estimator.recover(np.dstack([y, y, y]))


def test_a_saved_filter_is_proved_again(case, tmp_path):
    estimator, _, y = case
    estimator.save(path := tmp_path / "filter.npz")
    loaded = ce.load(path)
    assert np.array_equal(loaded.recover(y), estimator.recover(y))
    assert loaded.summary() == estimator.summary()
    sharper = replace(estimator.filter, taps=1.3 * estimator.filter.taps)
    for forged in (
        replace(estimator, radius=0.99 * estimator.radius),
        replace(estimator, filter=sharper),
    ):
        forged.save(path)
        with pytest.raises(ValueError, match="broken certificate"):
            ce.load(path)


def test_a_design_that_is_stopped_at_once_is_still_certified(case):
    stopped = ce.design_linear(case[0].problem, criterion="radius", time_limit=0)
    assert stopped.radius == stopped.certified_radius() == case[0].radius


def test_the_paper_s_bound_is_larger(case):
    paper = ce.design_linear(case[0].problem, bound="paper")
    assert paper.argument == "paper"
    assert paper.radius > case[0].radius


@pytest.mark.parametrize("boundary", ["unknown", "periodic", "zero"])
@pytest.mark.parametrize(
    ("shape", "taps"),
    [((1,), (1,)), ((5,), (5,)), ((8, 8), (3, 3)), ((1, 40), (1, 3)), ((3, 9000), (3, 2))],
)
def test_tiny_thin_and_exact_problems_are_designed(shape, taps, boundary):
    kernel, x = np.arange(np.prod(taps), 0, -1).reshape(taps), np.full(shape, 0.3)
    problem = blur_problem(
        kernel, shape, 0 * kernel, ce.Gaussian(0), ce.Ellitope.box(0, np.ones(shape)), boundary
    )
    estimator = ce.design_linear(problem)
    errors = (estimator.recover(problem.A @ x) - x)[estimator.region]
    assert errors.size
    assert np.linalg.norm(errors) <= estimator.radius


@pytest.mark.parametrize(
    ("shape", "kernel"), [((2048, 2048), gaussian(1.5)), ((4 * 10**6,), np.ones(9) / 9)]
)
def test_memory_is_a_few_copies_of_the_data(shape, kernel):
    y = np.full(shape, 0.5)
    tracemalloc.start()
    problem = blur_problem(
        kernel, shape, 0.03 * kernel, ce.Gaussian(0.01), in_unit_range(shape, 50)
    )
    estimate = ce.design_linear(problem).recover(y)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 4 * y.nbytes
    assert np.allclose(estimate, 0.5)
