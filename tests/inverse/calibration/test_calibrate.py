"""Calibration of an instrument whose gains, baseline and noise are not those of its model."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import certest as ce

A = np.random.default_rng(0).uniform(size=(12, 3))
ACTUAL = A * [1.3, 1.0, 0.8] + 0.02


def mixtures(count, seed=1, repeats=1):
    rng = np.random.default_rng(seed)
    x = rng.dirichlet([8, 8, 8], count)
    prepared = np.repeat(x @ ACTUAL.T + 0.01 * rng.standard_t(4, (count, 12)), repeats, axis=0)
    return prepared + rng.normal(0, 0.002, prepared.shape), np.repeat(x, repeats, axis=0)


def design(B=None, signals=None, sigma=0.03, **options):
    signals = signals or ce.Polyhedron.simplex(3)
    problem = ce.InverseProblem(A, B, noise=ce.Gaussian(sigma), signals=signals)
    return ce.design_intervals(problem, **options)


def holds(found, truths):
    return (found.lower <= truths) & (truths <= found.upper)


@pytest.mark.parametrize("simultaneous", [False, True])
def test_it_removes_the_bias_and_holds_at_its_level(simultaneous):
    estimator, (omega, x) = design(epsilon=0.2, simultaneous=simultaneous), mixtures(1000, seed=2)
    calibrated = estimator.calibrate(*mixtures(400))
    found = calibrated.recover_checked(omega)
    coverage = holds(found, x).all(axis=1).mean() if simultaneous else holds(found, x).mean()
    assert coverage == pytest.approx(0.8, abs=0.05)
    assert np.abs(found.estimate - x).mean() < 0.25 * calibrated.before.error.mean()
    assert calibrated.before.coverage.min() < 0.5
    errors = np.sqrt(np.mean((found.estimate - x) ** 2, axis=0))
    np.testing.assert_allclose(calibrated.after.error, errors, rtol=0.15)
    assert found.contradicts.mean() < 0.01


@pytest.mark.parametrize("samples", [12, 30])
def test_estimates_stay_in_the_set_and_in_their_intervals(samples):
    rng = np.random.default_rng(3)
    x = rng.dirichlet([0.3] * 3, samples + 100)
    omega = x @ ACTUAL.T + rng.normal(0, 0.02, (len(x), 12))
    calibrated = design(epsilon=0.1).calibrate(omega[:samples], x[:samples])
    found = calibrated.recover_checked(omega[samples:])
    assert calibrated.problem.signals.contains(found.estimate, 1e-8).all()
    assert (found.estimate < 1e-4).any()
    assert holds(found, found.estimate).all()


def test_sums_over_an_open_set_are_corrected():
    B, (omega, x) = np.array([[1.0, 1, 0]]), mixtures(60)
    estimator = design(B, ce.Polyhedron.nonnegative(3))
    calibrated = estimator.calibrate(omega[:40], x[:40] @ B[0])
    found = calibrated.recover_checked(omega[40:])
    assert np.abs(found.estimate - x[40:] @ B.T).mean() < calibrated.before.error[0] / 3
    assert holds(found, x[40:] @ B.T).mean() >= 0.85


def test_too_few_samples_still_show_the_errors_and_name_the_level():
    omega, x = mixtures(11, repeats=3)
    with pytest.warns(ce.VacuousRadiusWarning, match="needs 19.*With 11.*epsilon of 0.084"):
        calibrated = design().calibrate(omega, x)
    found = calibrated.recover_checked(omega[0])
    np.testing.assert_allclose([found.lower, found.upper], [[0] * 3, [1] * 3], atol=1e-9)
    assert f"{calibrated.before.error[0]:#.2g}" in calibrated.summary()
    assert len(calibrated.plot().axes) == 6
    for proved in (
        design().calibrate(omega, x, epsilon=0.084),
        design().calibrate(omega, x, range(33)),
    ):
        found = proved.recover_checked(omega[0])
        assert (found.upper - found.lower).max() < 0.3


@pytest.mark.filterwarnings("ignore::certest.VacuousRadiusWarning")
@pytest.mark.parametrize("count", [1, 2, 5])
def test_a_handful_of_samples_does_not_spoil_the_estimate(count):
    calibrated, (omega, x) = design().calibrate(*mixtures(count)), mixtures(50, seed=2)
    assert np.abs(calibrated.recover_checked(omega).estimate - x).mean() < 0.05
    assert "calibrated on" in calibrated.summary()


def test_copies_of_the_samples_add_nothing():
    (omega, x), new = mixtures(25), mixtures(5, seed=2)[0]
    once = design().calibrate(omega, x).recover_checked(new)
    thrice = design().calibrate(np.tile(omega, (3, 1)), np.tile(x, (3, 1)), list(range(25)) * 3)
    np.testing.assert_allclose(thrice.recover_checked(new).upper, once.upper, atol=1e-6)


def test_equal_truths_are_covered_as_separate_samples_too():
    rng, (omega, x) = np.random.default_rng(4), mixtures(400)
    x[100:] = 1 / 3  # most samples are one control, which scatters more than the rest
    omega[100:] = x[100:] @ ACTUAL.T + rng.normal(0, 0.05, (300, 12))
    found = design(epsilon=0.1).calibrate(omega[::2], x[::2]).recover_checked(omega[1::2])
    assert holds(found, x[1::2]).all(axis=1).mean() > 0.85


def test_observations_far_from_the_samples_are_flagged():
    calibrated, (usual, _) = design().calibrate(*mixtures(30)), mixtures(200, seed=2)
    odd = [ACTUAL[:, 2], usual[0] + 0.3 * (-1) ** np.arange(12)]  # a pure source; interference
    found = calibrated.recover_checked([*odd, *usual])
    assert found.contradicts[:2].all()
    others = (design().calibrate(*mixtures(30, seed)) for seed in range(3, 13))
    assert np.mean([each.recover_checked(usual).contradicts for each in others]) < 0.05
    assert (found.upper - found.lower)[:2].min() > 0.999
    with pytest.warns(ce.ModelContradictionWarning, match="calibrated range"):
        calibrated.recover(odd[0])
    assert calibrated.recover_checked([*odd, *odd, usual[0]]).contradicts.all()


@pytest.mark.parametrize("kind", ["repeats", "complex", "outliers"])
def test_other_kinds_of_observation_are_calibrated_and_saved(kind, tmp_path):
    omega, x = mixtures(30, repeats=2)
    estimator = design(samples=2, redrawn=False) if kind == "repeats" else design(outliers=1)
    omega, x = omega.reshape(30, 2, 12) if kind == "repeats" else omega[::2], x[::2]
    if kind == "complex":
        estimator, omega = ce.design_intervals(replace(estimator.problem, A=1j * A)), 1j * omega
    calibrated = estimator.calibrate(omega[:24], x[:24])
    calibrated.save(tmp_path / "c.npz")
    loaded = ce.load(tmp_path / "c.npz")
    found = loaded.recover_checked(omega[24:].reshape(2, 3, *omega.shape[1:]))
    assert loaded.summary() == calibrated.summary()
    np.testing.assert_equal(found.lower[1], calibrated.recover_checked(omega[24:]).lower[3:])
    np.testing.assert_allclose(found.estimate.reshape(6, 3), x[24:], atol=0.08)


def test_frames_are_matched_by_name():
    omega, x = mixtures(20)
    estimator = replace(design(), notes={"targets": ("liver", "brain", "lung")})
    truths = pd.DataFrame(x, columns=["Liver", "Brain", "Lung"]).iloc[:, ::-1].assign(note="a")
    np.testing.assert_equal(estimator.calibrate(pd.DataFrame(omega), truths).truths, x)
    with pytest.raises(ValueError, match="another order"):
        estimator.calibrate(pd.DataFrame(omega), truths[::-1])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x: {"truths": x[1:]}, r"shape \(20, 3\)"),
        (lambda x: {"truths": 100 * x}, "allows only .* to 1. Check the units"),
        (lambda x: {"truths": x * np.nan}, r"truths\[0, 0\] is nan"),
        (lambda x: {"truths": x, "groups": [1, 2]}, "one label for each of the 20"),
        (lambda x: {"truths": x, "groups": [None] * 20}, "no label for observation 1"),
        (lambda x: {"truths": x, "epsilon": 95}, "between 0 and 1"),
    ],
)
def test_bad_samples_are_refused_by_name(change, message):
    omega, x = mixtures(20)
    with pytest.raises(ValueError, match=message):
        design().calibrate(omega, **change(x))


def test_an_interferent_that_the_matrix_lacks_is_learned_from_the_readings():
    (omega, x), rng = mixtures(80), np.random.default_rng(5)
    omega += rng.uniform(size=(80, 1)) * np.linspace(0, 1, 12)
    calibrated = design(sigma=0.3).calibrate(omega[:40], x[:40])
    estimates = np.column_stack(
        [np.ones(80), calibrated.uncalibrated.recover_checked(omega).estimate]
    )
    affine = estimates[40:] @ np.linalg.lstsq(estimates[:40], x[:40], rcond=1e-6)[0]
    errors = calibrated.recover_checked(omega[40:]).estimate - x[40:]
    assert errors.std() < 0.5 * (affine - x[40:]).std()


def test_widths_do_not_depend_on_the_units_of_the_quantities():
    (omega, x), widths = mixtures(40), []
    for units in (np.ones(3), np.array([1e-12, 1, 1e12])):
        problem = ce.InverseProblem(
            A / units, noise=ce.Gaussian(0.03), signals=ce.Polyhedron.nonnegative(3)
        )
        found = (
            ce.design_intervals(problem)
            .calibrate(omega[:30], x[:30] * units)
            .recover_checked(omega[30:])
        )
        widths.append(np.median(found.upper - found.lower, axis=0) / units)
    np.testing.assert_allclose(*widths, rtol=0.3)


def test_own_error_bars_and_missing_readings_are_refused_with_the_reason():
    omega, x = mixtures(20)
    calibrated = design().calibrate(omega, x)
    with pytest.raises(ValueError, match="no sigma for each cell"):
        calibrated.recover_checked(omega, sigma=0.1)
    with pytest.raises(ValueError, match="no missing readings"):
        calibrated.recover_checked(omega, missing="drop")
    with pytest.raises(TypeError, match="progress must be a function"):
        calibrated.recover_checked(omega, True)
    omega[2, 4] = np.nan
    for use in (calibrated.recover, lambda omega: design().calibrate(omega, x)):
        with pytest.raises(ValueError, match=r"Observation 3 lacks reading 5\. Calibration takes"):
            use(omega)


@pytest.mark.parametrize("options", [{}, {"outliers": 1}, {"sigma": 0.5}])
def test_an_observation_is_treated_alike_in_any_batch(options):
    """The proof by ranks needs this, since the samples are estimated in a batch of their own."""
    omega, x = mixtures(40)
    omega[-1] *= 1e6
    calibrated = design(**options).calibrate(omega[:20], x[:20])
    together = calibrated.recover_checked(omega[20:])
    for row in range(3):
        alone = calibrated.recover_checked(omega[20 + row])
        np.testing.assert_allclose(alone.signal, together.signal[row], atol=1e-9)
        np.testing.assert_allclose(alone.upper, together.upper[row], atol=1e-9)
        np.testing.assert_allclose(calibrated.recover(omega[20 + row]), alone.estimate)


def test_the_last_repeats_of_a_sample_are_covered_as_the_first_are():
    def series(count, seed):
        """Each sample is measured eight times, and degrades meanwhile."""
        (omega, x), rng = mixtures(count, seed, repeats=8), np.random.default_rng(seed)
        return omega + rng.normal(0, np.tile(0.01 * np.arange(8), count)[:, None], omega.shape), x

    (omega, x), standards = series(50, 2), series(100, 1)
    calibrated = design(epsilon=0.1).calibrate(*standards, groups=np.arange(800) // 8)
    assert holds(calibrated.recover_checked(omega), x).all(axis=1).mean() >= 0.88
