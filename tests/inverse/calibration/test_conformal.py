"""The closed forms against full conformal prediction done literally."""

from itertools import product

import numpy as np
import pytest

from certest.inverse.calibration.conformal import Parabola, Ridge, allowed_misses, conformal_ends
from certest.inverse.calibration.correction import Predictors, Regressions

OPEN = np.array([[-np.inf] * 2, [np.inf] * 2])


def data(seed, rows, features, quantities=2):
    rng = np.random.default_rng(seed)
    X = rng.standard_t(4, (rows, features)) * 0.7 ** np.arange(features)
    truths = X @ rng.normal(size=(features, quantities)) + 0.2 * rng.standard_t(
        3, (rows, quantities)
    )
    return X, truths * 10.0 ** rng.integers(-4, 5, quantities)


def refitted(X, truths, penalty):
    """Each sample's standardised residual, the roots of the objectives, and PRESS."""
    design = np.column_stack([np.ones(len(X)), X])
    gram = design.T @ design + penalty * np.diag([0] + [1] * X.shape[1])
    maker = np.eye(len(X)) - design @ np.linalg.solve(gram, design.T)
    residuals, freedom = maker @ truths, np.diag(maker)[:, None]
    norms = np.sqrt(np.sum(truths * residuals, axis=0))
    return np.abs(residuals) / np.sqrt(freedom), norms, np.sum((residuals / freedom) ** 2, axis=0)


def is_kept(scores, misses):
    """Whether the last sample's score is not among the `misses` largest."""
    return (scores[:-1] >= scores[-1]).sum(axis=0) >= misses


def joined(X, truths, penalty):
    """The last sample, joining the others."""
    ridge = Ridge(X[:-1], truths[:-1], np.full(2, 1e-20))
    return ridge.joined(ridge.rotated(X[-1:]), penalty, 0.0)


@pytest.mark.parametrize(
    ("samples", "epsilon", "misses"),
    [(18, 0.05, 0), (19, 0.05, 1), (38, 0.05, 1), (39, 0.05, 2), (48, 1 / 49, 1), (10, 0.09, 0)],
)
def test_the_rank_spends_epsilon_and_no_more(samples, epsilon, misses):
    assert allowed_misses(samples, epsilon) == misses


@pytest.mark.parametrize(("features", "penalty"), [(2, 1e-9), (8, 1.0), (50, 1e-3)])
@pytest.mark.parametrize("seed", range(4))
def test_each_end_is_where_refitting_stops_keeping_the_trial(seed, features, penalty):
    X, truths = data(seed, 30, features)
    found = joined(X, truths, penalty)
    lower, upper = found.ends(3, False)[..., 0]
    for end, outward in ((lower, lower - upper), (upper, upper - lower)):
        for step, expected in ((-1e-6, True), (1e-6, False)):
            truths[-1] = end + step * outward
            scores, _, press = refitted(X, truths, penalty)
            assert (is_kept(scores, 3) == expected).all()
            np.testing.assert_allclose(found.press(truths[-1:].T)[:, 0], press, rtol=1e-6)


def test_the_least_ratio_of_two_parabolas_is_that_of_a_fine_grid():
    rng = np.random.default_rng(0)
    first, second = (Parabola(*np.exp(rng.normal(size=(3, 200)))) for _ in range(2))
    t = np.linspace(-2, 5, 5001)[:, None]
    found = first.least_log_ratio(second, np.full(200, -2), np.full(200, 5))
    np.testing.assert_allclose(found, np.log(first(t) / second(t)).min(axis=0), atol=1e-4)


@pytest.mark.parametrize("simultaneous", [False, True])
@pytest.mark.parametrize("penalties", [[0.1], [100, 3, 0.1, 1e-3]])
@pytest.mark.parametrize("seed", range(3))
def test_the_ends_hold_every_trial_that_the_picked_regression_keeps(seed, penalties, simultaneous):
    X, truths = data(seed, 20, 10)
    candidates = [joined(X, truths, penalty) for penalty in penalties]
    lower, upper = conformal_ends(candidates, 2, simultaneous, *OPEN)[:, 0]
    kept, steps = [], np.linspace(-1.505, 1.505, 31)
    for offset in np.array(
        list(product(steps, steps) if simultaneous else zip(steps, steps, strict=True))
    ):
        truths[-1] = (lower + upper + offset * (upper - lower)) / 2
        scores, norms, press = map(
            np.array, zip(*(refitted(X, truths, p) for p in penalties), strict=True)
        )
        if simultaneous:
            best = press.prod(axis=1).argmin()
            kept += list(offset) * int(is_kept((scores[best] / norms[best]).max(axis=1), 2))
        else:
            kept += list(offset[is_kept(scores[press.argmin(axis=0), :, [0, 1]].T, 2)])
    assert 0.8 < np.abs(kept).max() <= 1


@pytest.mark.parametrize("simultaneous", [False, True])
def test_of_any_samples_no_more_than_the_share_epsilon_are_missed_by_the_rest(simultaneous):
    """This holds for every data set, and implies coverage for exchangeable ones."""
    most = 0
    for seed in range(16):
        X, truths = data(seed, 20, (3, 40)[seed % 2])
        estimates = 1.2 * truths + truths.std(axis=0) * np.sin(9 * X[:, :2]) * 0.5 ** (seed % 7)
        if seed % 3 == 0:  # an estimate that is stuck at a bound but for one sample
            estimates[1:, 0] = 0
        samples, missed = Predictors(estimates, X), []
        for at in range(20):
            others = Regressions(samples[np.arange(20) != at], np.delete(truths, at, axis=0))
            lower, upper = others.ends(samples[[at]], 0.1, simultaneous, OPEN)[:, 0]
            missed.append((truths[at] < lower) | (truths[at] > upper))
        counts = np.any(missed, axis=1).sum() if simultaneous else np.sum(missed, axis=0)
        most = max(most, np.max(counts))
    assert most == 2


@pytest.mark.parametrize("seed", range(3))
def test_one_gross_estimate_does_no_more_harm_than_useless_estimates(seed):
    (X, truths), widths = data(seed, 31, 4, 3), []
    errors = truths.std(axis=0) * np.random.default_rng(seed).normal(size=truths.shape)
    spoilt = truths + 0.5 * errors
    spoilt[0] += 30 * truths.std(axis=0)
    for estimates in (truths + 5 * errors, spoilt):
        samples, ranges = Predictors(estimates, X), OPEN[:, [0] * 3]
        ends = Regressions(samples[:30], truths[:30]).ends(samples[30:], 0.05, True, ranges)
        widths.append(np.ptp(ends, axis=0))
    assert (widths[1] < 1.5 * widths[0]).all()


def test_a_large_baseline_under_the_readings_changes_no_end():
    X, truths = data(0, 20, 40)
    X = np.rint(2**20 * X) / 2**20  # so that adding the baseline is exact
    ends = [joined(X + baseline, truths, 1e-9).ends(2, False) for baseline in (0, 2**31)]
    np.testing.assert_allclose(*ends, rtol=1e-4)
