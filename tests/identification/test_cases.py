"""Records that are hard for one reason each, mostly with defaults and no orders given."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import certest as ce
from tests.identification.plants import (
    FAULTS,
    A,
    B,
    faulty_record,
    held_out_fit,
    percent_fit,
    record,
    second_order,
)

pytestmark = pytest.mark.filterwarnings("error")


def identified(name):
    table = pd.read_csv(Path(__file__).parent / "cases" / f"{name}.csv")
    return ce.identify(table.u, table.y)


@pytest.mark.parametrize(
    ("name", "a", "b"), [("coarse_sensor", 0.993, 0.0042), ("bump_test", 0.95, 0.05)]
)
def test_a_first_order_plant_without_faults(name, a, b):
    model = identified(name)
    assert model.a.item() == pytest.approx(a, abs=2e-4)
    assert model.b.item() == pytest.approx(b, rel=0.005)
    assert model.faults.empty


@pytest.mark.parametrize("name", ["two_amplitudes", "noisy_sensor", "frozen_sensor"])
def test_a_second_order_plant(name):
    model = identified(name)
    assert_allclose(model.poles, [0.951, 0.819], atol=0.004)
    assert model.gain.item() == pytest.approx(1, abs=0.01)
    frozen = [["y", "frozen", 401, 549, 149]] * (name == "frozen_sensor")
    assert model.faults.to_numpy().tolist() == frozen


def test_exact_data_with_faults_that_fit_each_other():
    model = identified("alternating_faults")
    assert_allclose(np.r_[model.a.ravel(), model.b.ravel()], [1.5, -0.7, 1, 0.5], atol=1e-12)
    assert model.faults.to_numpy().tolist() == [["y", "burst", 200, 213, 14]]


@pytest.mark.parametrize("fault", FAULTS)
def test_random_plants_with_noise_and_faults(fault):
    fits = []
    for seed in range(100, 112):
        u, truth, y = faulty_record(seed, fault)
        fits.append(held_out_fit(ce.identify(u[: len(y)], y), u, truth, y))
    assert np.median(fits) >= 98
    assert min(fits) >= 90


@pytest.mark.parametrize(("start", "noise"), [(3, 1e-3), (300, 1e-3), (300, 2e-2)])
def test_a_single_step_is_not_taken_for_a_fault(start, noise):
    u = 1.0 * (np.arange(1000) >= start)
    y = lfilter([0, 0.1, 0.05], [1, -1.5, 0.7], u) + noise * np.random.default_rng(2).normal(
        size=1000
    )
    model = ce.identify(u, y)
    assert_allclose(model.a.ravel(), [1.5, -0.7], atol=0.05)
    assert model.faults.empty
    if noise < 0.01:
        assert_allclose(ce.identify(u, y, 2, 2, 1, method="arx").a.ravel(), [1.5, -0.7], atol=0.1)


def test_a_step_test_gives_its_delay_without_bias():
    u, rng = 1.0 * (np.arange(600) >= 50), np.random.default_rng(0)
    truth = lfilter([0] * 8 + [0.01 * 0.05], np.poly([0.99, 0.95]), u)
    models = [ce.identify(u, truth + 0.01 * rng.normal(size=600), 2, 1) for _ in range(9)]
    assert abs(np.median([model.orders.nk for model in models]) - 8) <= 1
    assert np.median([model.gain for model in models]) == pytest.approx(1, abs=0.02)


def test_the_method_suits_the_noise():
    assert ce.identify(*second_order(1000, sensor=0.5)).method == "output-error"
    methods = [ce.identify(*second_order(1000, 0.3, seed), 2, 2, 1).method for seed in range(5)]
    assert methods.count("arx") >= 4


def test_an_integrator_and_a_long_delay():
    rng = np.random.default_rng(0)
    u = np.repeat(rng.normal(size=150), 10)
    truth = lfilter([0] * 60 + [0.1], [1, -1], u)
    model = ce.identify(u, truth + 0.3 * rng.normal(size=1500))
    assert model.orders.shown() == {"na": 1, "nb": 1, "nk": 60}
    assert model.a.item() == pytest.approx(1, abs=2e-4)


def test_coupled_outputs_with_sensor_noise():
    u, truth = record(1500)
    y = truth + 0.3 * np.random.default_rng(1).normal(size=truth.shape)
    model = ce.identify(u, y, na=2, method="output-error")
    assert model.orders.shown() == {"na": 2, "nb": 2, "nk": 1}
    plant = np.hstack([each.transpose(1, 2, 0).reshape(2, -1) for each in (A, B)]).T
    errors = model.summary().standard_errors.iloc[:-1]
    assert (abs(model.coefficients.iloc[:-1] - plant) < 3.5 * errors).all(axis=None)
    assert errors.max(axis=None) < 0.05


def test_outputs_with_their_own_poles_and_delays():
    rng = np.random.default_rng(0)
    u = np.repeat(rng.normal(size=(200, 2)), 4, axis=0)

    def lag(pole, delay, channel):
        return lfilter([0] * delay + [1 - pole], [1, -pole], u[:, channel])

    truth = np.column_stack([lag(0.9, 2, 0) - lag(0.6, 9, 1), lag(0.8, 12, 0) + lag(0.8, 1, 1)])
    model = ce.identify(u, truth + 0.05 * rng.normal(size=truth.shape))
    assert percent_fit(truth, model.simulate(u)) > 98
    assert_allclose(model.gain, [[1, -1], [1, 1]], atol=0.03)
    assert set(model.candidates["output"]) == {"y1", "y2", "all"}
    printed = str(model.summary())
    assert "u1[t-12]" in printed
    assert "u1[t-7]" not in printed


def test_many_short_records_each_have_their_own_state():
    u, y = second_order(3000, sensor=0.3)
    cuts = [slice(start, start + 20 + start % 17) for start in range(0, 2900, 50)]
    model = ce.identify([u[cut] for cut in cuts], [y[cut] for cut in cuts])
    assert_allclose(np.r_[model.a.ravel(), model.b.ravel()], [1.5, -0.7, 1, 0.5], atol=0.03)


def test_a_long_record_is_searched_where_it_moves():
    u, y = second_order(40_000, sensor=0.3)
    u[:32_000] = 0
    y = lfilter([0, 1, 0.5], [1, -1.5, 0.7], u) + 0.3 * np.random.default_rng(1).normal(size=len(u))
    model = ce.identify(u, y)
    assert_allclose(np.r_[model.a.ravel(), model.b.ravel()], [1.5, -0.7, 1, 0.5], atol=0.01)


def test_a_long_record_with_a_drift_and_lost_inputs_is_prewhitened():
    u, y = second_order(60_000, sensor=0.1)
    rng = np.random.default_rng(1)
    y += 0.005 * rng.normal(size=len(y)).cumsum()
    u[rng.choice(len(u), 200)], y[55_000] = np.nan, 1e3
    model = ce.identify(u, y, 2, 2, 1, missing="drop")
    summary = model.summary()
    errors = (summary.coefficients.y.iloc[:-1] - [1.5, -0.7, 1, 0.5]) / summary.standard_errors.y
    assert is_prewhitened(model)
    assert errors.abs().max() < 4
    assert summary.standard_errors.y.iloc[:-1].max() < 1e-3
    assert 55_000 in model.faults["first"].tolist()


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_the_units_do_not_matter(scale):
    u, y = second_order(400, sensor=0.3)
    model, scaled = ce.identify(u, y), ce.identify(u / scale + 5 / scale, scale * (y + 1000))
    assert_allclose(scaled.a, model.a, atol=1e-5)
    assert_allclose(scaled.b, model.b * scale**2, rtol=1e-4)


@pytest.mark.parametrize("size", [0.3, 2])
def test_a_drift_does_not_bend_the_dynamics_at_given_orders(size):
    u, y = second_order(1000, sensor=0.1)
    drift = np.random.default_rng(1).normal(size=1000).cumsum()
    model = ce.identify(u, y + size * drift / drift.std(), 2, 2, 1)
    assert_allclose(np.r_[model.a.ravel(), model.b.ravel()], [1.5, -0.7, 1, 0.5], atol=0.02)


def is_prewhitened(model):
    return model.candidates["method"][0] == "output-error, prewhitened"


def test_coarse_readings_do_not_hide_a_disturbance():
    u, truth, y = faulty_record(5, "none")
    slow = lfilter([1], [1, -0.97], np.random.default_rng(14).normal(size=len(y)))
    y = np.round(2 * (y + 0.2 * slow / slow.std())) / 2
    model = ce.identify(u[: len(y)], y)
    assert is_prewhitened(model)
    assert held_out_fit(model, u, truth, y) > 98


def drifting_fit(seed, fault, size):
    """The fit of a model from a record with a random walk, to the plant's swings on new inputs."""
    u, truth, y = faulty_record(seed, fault)
    drift = np.random.default_rng(seed + 1).normal(size=len(y)).cumsum()
    with warnings.catch_warnings(action="ignore", category=ce.PoorModelWarning):
        model = ce.identify(u[: len(y)], y + size * drift / drift.std())
    run = lfilter(model.dynamics.taps.ravel(), [1, *-model.a.ravel()], u)[len(y) :]
    return percent_fit(*(each - each.mean() for each in (truth[len(y) :], run)))


def test_a_drift_does_not_bend_the_dynamics():
    assert np.median([drifting_fit(seed, "spikes", 0.3) for seed in range(100, 106)]) > 95


def test_a_drift_as_large_as_the_response_does_not_pass_for_a_slow_plant():
    assert np.median([drifting_fit(seed, "none", 1) for seed in range(104, 110)]) > 90


@pytest.mark.parametrize("pole", [1, 0.8])
def test_the_errors_get_their_own_autoregression(pole):
    u, y = second_order(1000)
    y += lfilter([0.1], [1, -pole], np.random.default_rng(1).normal(size=1000))
    (noise,) = ce.identify(u, y, 2, 2, 1, method="output-error").parts[0].noise
    assert noise.taps == pytest.approx([1, -pole], abs=0.07)


@pytest.mark.parametrize("spacing", [2, 10])
def test_an_output_that_is_read_seldom_is_whitened_by_its_own_readings(spacing):
    rng = np.random.default_rng(0)
    u = np.repeat(rng.normal(size=300), 10)
    y = lfilter([0, 0, 0.1], [1, -0.9], u) + 0.01 * rng.normal(size=3000).cumsum()
    y = np.where(np.arange(3000) % spacing, np.nan, y + 0.03 * rng.normal(size=3000))
    model = ce.identify(u, y, missing="drop")
    assert model.orders.na == 1
    assert model.gain.item() == pytest.approx(1, abs=0.03)


def test_whitened_coarse_readings_keep_their_steps():
    """Most filtered readings are then near 0, and a loss with no floor would ignore the others."""
    rng = np.random.default_rng(0)
    u = np.repeat(rng.choice([-1.0, 1], 20), 100)
    truth = lfilter([0, 0.003], [1, -1.95, 0.953], u)
    y = truth + lfilter([0.03], [1, -0.95], rng.normal(size=2000))
    model = ce.identify(u, np.round(4 * y) / 4)
    assert is_prewhitened(model)
    assert percent_fit(truth, model.simulate(u)) > 95


def test_a_step_at_the_very_start_is_taken_from_rest():
    summary = identified("one_sample_before_step").summary()
    assert summary.gains["gain"].item() == pytest.approx(0.5, abs=0.01)
    assert "taken to have been at rest" in summary.description


def test_a_slow_plant_is_not_taken_for_a_long_delay():
    rng, denominator = np.random.default_rng(0), np.poly([0.99, 0.98, 0.97])
    u = np.repeat(rng.normal(size=20), 150)
    truth = lfilter([0, 0, denominator.sum()], denominator, u)
    model = ce.identify(u, truth + 0.01 * truth.std() * rng.normal(size=3000))
    assert percent_fit(truth, model.simulate(u)) > 99.5
