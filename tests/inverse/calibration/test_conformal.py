"""The closed forms against full conformal prediction done literally."""

import numpy as np
import pytest

from certest.inverse.calibration.conformal import ErrorFit, allowed_misses


def data(seed, rows, quantities=2):
    rng = np.random.default_rng(seed)
    estimates = rng.standard_t(3, (rows, quantities)) * 10.0 ** rng.integers(-4, 5, quantities)
    return estimates, 1.3 * estimates + rng.standard_t(2, estimates.shape) * estimates.std(axis=0)


def residuals(estimates, truths, slopes):
    columns = []
    for at, errors in enumerate((truths - estimates).T):
        used = estimates[:, [at]] if slopes == 1 else estimates[:, :slopes]
        design = np.column_stack([np.ones(len(used)), used / used.std(axis=0)])
        columns.append(errors - design @ np.linalg.lstsq(design, errors)[0])
    return np.abs(columns).T


def is_kept(scores, misses):
    """Whether the last sample's score is not among the `misses` largest."""
    return (scores[:-1] >= scores[-1]).sum(axis=0) >= misses


def ends(estimates, truths, slopes, epsilon, simultaneous):
    """For the last sample, from the others."""
    fit, new = ErrorFit(estimates[:-1], truths[:-1], slopes), estimates[-1:]
    below, above = fit.margins(new, epsilon, simultaneous)
    centre = new + fit.correction(new)
    return (centre - below)[0], (centre + above)[0]


@pytest.mark.parametrize(
    ("samples", "epsilon", "misses"),
    [(18, 0.05, 0), (19, 0.05, 1), (38, 0.05, 1), (39, 0.05, 2), (48, 1 / 49, 1), (10, 0.09, 0)],
)
def test_the_rank_spends_epsilon_and_no_more(samples, epsilon, misses):
    assert allowed_misses(samples, epsilon) == misses


@pytest.mark.parametrize("slopes", [0, 1, 2])
@pytest.mark.parametrize("seed", range(5))
def test_each_end_is_where_refitting_stops_keeping_the_trial(seed, slopes):
    estimates, truths = data(seed, 30)
    lower, upper = ends(estimates, truths, slopes, 0.1, False)
    for end, outward in ((lower, lower - upper), (upper, upper - lower)):
        for step, expected in ((-1e-6, True), (1e-6, False)):
            truths[-1] = end + step * outward
            assert (is_kept(residuals(estimates, truths, slopes), 3) == expected).all()


@pytest.mark.parametrize("slopes", [0, 1, 2])
@pytest.mark.parametrize("seed", range(4))
def test_the_joint_box_holds_every_kept_trial_and_little_else(seed, slopes):
    estimates, truths = data(seed, 20)
    lower, upper = ends(estimates, truths, slopes, 0.1, True)
    steps, kept = np.linspace(-1.204, 1.204, 25), []
    for offset in np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2):
        truths[-1] = (lower + upper + offset * (upper - lower)) / 2
        found = residuals(estimates, truths, slopes)
        if is_kept((found / np.linalg.norm(found, axis=0)).max(axis=1), 2):
            kept.append(offset)
    assert 0.8 < np.abs(kept).max() <= 1


@pytest.mark.parametrize("simultaneous", [False, True])
def test_of_any_samples_no_more_than_the_share_epsilon_are_missed_by_the_rest(simultaneous):
    """This holds for every data set, and implies coverage for exchangeable ones."""
    most = 0
    for seed in range(30):
        estimates, truths = data(seed, 20, 3)
        if seed % 3 == 0:  # an estimate that is stuck at a bound but for one sample
            estimates[1:, 0] = 0
        missed = []
        for shift in range(20):
            E, T = np.roll(estimates, shift, axis=0), np.roll(truths, shift, axis=0)
            lower, upper = ends(E, T, (1, 3)[seed % 2], 0.1, simultaneous)
            missed.append((T[-1] < lower) | (T[-1] > upper))
        counts = np.any(missed, axis=1).sum() if simultaneous else np.sum(missed, axis=0)
        most = max(most, np.max(counts))
    assert most == 2
