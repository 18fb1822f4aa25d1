"""The rivals are what they are said to be, and the data obey what certest is told of them."""

import cvxpy as cp
import numpy as np
import pytest
import statsmodels.api as sm
from scipy import optimize, signal, stats
from sklearn.cross_decomposition import PLSRegression

from certest.studies.rivals import (
    bad_row_trials,
    calibration_trials,
    mixing_trials,
    plant_trials,
    sensor_trials,
    unfolding_trials,
)
from certest.studies.rivals.linear_fits import least_squares
from certest.studies.rivals.scores import Answers, score

SPECTRA = ["two peaks", "falling"]


@pytest.mark.parametrize(("claim", "coverage"), [("each", 0.5), ("all", 0.25)])
def test_a_score_follows_the_claim_and_counts_a_refusal_as_a_miss(claim, coverage):
    estimate = np.array([[0, 0], [3, 0], [0, 6], [0, 0.0]])
    lower, upper = estimate - [1, 4], estimate + np.array([1, 4])
    lower[3, 0] = upper[3, 0] = np.nan
    row = score(Answers(estimate, lower, upper, claim), np.zeros(2), np.array([1, 2]))
    assert row["error"] == pytest.approx(np.sqrt((3**2 + 3**2) / 8))
    assert (row["width"], row["unbounded"]) == (3, 0.25)
    assert (row["coverage"], row["coverage_together"]) == (coverage, 0.25)


def test_least_squares_has_the_intervals_of_statsmodels():
    X, y = np.random.default_rng(0).normal(size=(9, 3)), np.arange(9.0)
    found = least_squares(X, y, 0.1)
    assert np.allclose([found.lower, found.upper], sm.OLS(y, X).fit().conf_int(0.1).T)


@pytest.mark.parametrize("spectrum", SPECTRA)
def test_strict_bounds_equal_the_literal_programs(spectrum):
    data = unfolding_trials.simulated(spectrum, 1, 0)
    (counts,) = data["counts"]
    x = cp.multiply(data["typical"] + 10, cp.Variable(len(counts)))
    shape = [x >= 0, *([cp.diff(x) <= 0, cp.diff(x, 2) >= 0] if data["falls"] else [])]
    misfit = cp.norm((data["A"] @ x - counts) / np.sqrt(np.maximum(counts, 1)))
    least = cp.Problem(cp.Minimize(misfit), shape).solve("CLARABEL")
    limits = stats.chi2.ppf(0.95, len(counts)), least**2 + stats.chi2.ppf(0.95, 1)
    for found, limit in zip(
        unfolding_trials.strict_bounds(data, counts, 0.05), limits, strict=True
    ):
        for k in (0, 4, 9):
            ends = [
                cp.Problem(sense(data["B"][k] @ x), [*shape, misfit <= limit**0.5]).solve(
                    "CLARABEL"
                )
                for sense in (cp.Minimize, cp.Maximize)
            ]
            assert [found.lower[k], found.upper[k]] == pytest.approx(ends, abs=1e-3 * np.ptp(ends))


def test_the_iterations_errors_match_its_scatter_and_the_truth_is_its_fixed_point():
    data = unfolding_trials.simulated("falling", 150, 0)
    found = unfolding_trials.iterated(data, 0.05)[16]
    propagated = (found.upper - found.lower).mean(axis=0) / (2 * 1.96)
    assert propagated == pytest.approx(found.estimate.std(axis=0), rel=0.2)
    exact = data | {"counts": (data["A"] @ data["typical"])[None]}
    assert np.allclose(
        unfolding_trials.iterated(exact, 0.05)[16].estimate, data["B"] @ data["typical"]
    )


def test_the_full_bootstrap_nearly_covers_where_the_librarys_alone_does_not():
    rows = mixing_trials.usual(mixing_trials.simulated(60, 5, 40, 0), 0.05, 1)
    assert rows["weighted NNLS, full bootstrap"]["coverage"] >= 0.75
    assert rows["NNLS, library bootstrap"]["coverage"] <= 0.5


@pytest.mark.parametrize("gains", ["scattered", "drift"])
def test_only_the_bad_gauges_break_their_limits_and_the_usual_test_finds_them(gains):
    data = sensor_trials.simulated(gains, 0.01, 0.01, 2, 30, 0)
    errors = np.abs(data["readings"] - data["truth"] @ data["A"].T)
    broken = errors > 0.01 + np.abs(data["truth"]) @ data["limits"].T
    assert broken.sum(axis=1).max() == 2
    rows = sensor_trials.usual(data, 0.05)
    assert rows["least squares, bad data removed"]["error"] < rows["least squares"]["error"] / 10


def test_pls_predicts_as_scikit_learn_does_with_some_number_of_components():
    data = calibration_trials.simulated("interferent", 40, 1, 0)
    standards, known, y = data["standards"][0], data["known"][0], data["readings"]
    found = calibration_trials.partial_least_squares(standards, known, y[0], 0.05)
    fits = [PLSRegression(k, scale=False).fit(standards, known).predict(y) for k in (4, 5, 6)]
    assert min(np.abs(fit - found.estimate).max() for fit in fits) < 1e-3


@pytest.mark.parametrize(("faults", "count"), [("none", 0), ("in y", 5), ("in X", 5)])
def test_exactly_the_bad_rows_exceed_the_noise(faults, count):
    data = bad_row_trials.simulated(faults, 50, 0.1, 20, 0)
    residuals = data["y"] - data["X"] @ data["truth"][:-1] - data["truth"][-1]
    assert data["bad"] == count
    assert ((np.abs(residuals) > bad_row_trials.NOISE).sum(axis=1) == count).all()


def test_plain_output_error_has_the_intervals_of_curve_fit():
    data = plant_trials.simulated("sensor noise", 200, 0.5, 1, 0)

    def run(u, a1, a2, b1, b2):
        return signal.lfilter([0, b1, b2], [1, -a1, -a2], u)

    fit, covariance = optimize.curve_fit(run, data["u"][0], data["y"][0], data["truth"])
    row = plant_trials.usual(data, 0.05)["plain output error"]
    assert row["error"] == pytest.approx(np.sqrt(np.mean((fit - data["truth"]) ** 2)), rel=1e-3)
    widths = 2 * stats.t.ppf(0.975, 196) * np.sqrt(np.diag(covariance))
    assert row["width"] == pytest.approx(widths.mean(), rel=1e-3)
