"""Certified bounds hold for the plant and for the model returned, given the sensors' errors."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import certest as ce
from certest.identification.reports.diagnosis import PoorModelWarning
from tests.identification.plants import A, B, record, second_order

pytestmark = pytest.mark.filterwarnings("error")
TRUTH = np.array([[0, 1.5, -0.7, 1, 0.5]]).T


def holds(found, truth):
    inside = (found.lower <= truth) & (truth <= found.upper)
    return (inside & (abs(found.coefficients - truth) <= found.bounds)).all(axis=None)


@pytest.mark.parametrize("method", ["arx", "output-error"])
def test_the_bound_holds_where_the_fit_is_far_from_the_plant(method):
    table = pd.read_csv(Path(__file__).parent / "cases" / "sensor_bound.csv")
    with warnings.catch_warnings(action="ignore", category=PoorModelWarning):
        model = ce.identify(table.u, table.y, 4, 1, 1, method=method)
    found, truth = model.error_bounds(0.01), np.r_[0, -np.poly([0.9] * 4)[1:], 1e-4][:, None]
    assert "a stable linear system" in found.claim
    assert np.isfinite(found.bounds).all(axis=None)
    assert holds(found, truth)
    assert method != "arx" or abs(model.coefficients - truth).max(axis=None) > 5


@pytest.mark.parametrize("seed", range(6))
def test_the_bound_holds_for_the_largest_errors_of_both_sensors(seed):
    rng = np.random.default_rng(seed)
    u, y = second_order(300, seed=seed)
    patterns = [rng.choice([-1, 1], 300), np.sign(y), (-1) ** np.arange(300)]
    model = ce.identify(u - 0.01 * np.sign(u), y + 0.02 * patterns[seed % 3], 2, 2, 1)
    found = model.error_bounds(0.02, 0.01)
    assert "a linear system" in found.claim
    assert found.bounds.max(axis=None) < 0.3
    assert holds(found, TRUTH)


def test_a_bound_that_took_the_sensors_error_for_the_equations_would_fail():
    """Both plants give these readings, so the interval must hold both."""
    u = np.repeat([1.0, -1.0] * 3, 30)
    first, second = (lfilter([0, b], [1, -0.5], u) for b in (1, 1.01))
    model = ce.identify(u, (first + second) / 2, 1, 1, 1)
    found = model.error_bounds(np.abs(first - second).max() / 2 * (1 + 1e-9))
    assert holds(found, np.array([[0, 0.5, 1]]).T)
    assert holds(found, np.array([[0, 0.5, 1.01]]).T)
    assert found.bounds.loc["u[t-1]"].item() < 0.02


def test_listed_faults_and_further_bad_readings_are_allowed_for():
    u, y = second_order(600)
    y += np.random.default_rng(0).uniform(-0.01, 0.01, 600)
    y[100:200], y[[300, 450]] = y[100], y[[300, 450]] + 0.022
    model = ce.identify(u, y, 2, 2, 1)
    found = model.error_bounds(0.01, bad_readings=2)
    assert "but the listed faults and at most 2 bad readings" in found.claim
    assert holds(found, TRUTH)
    assert found.bounds.max(axis=None) < 0.1
    assert "contradicts" in str(model.error_bounds(0.001))
    assert "can spoil 900 equations" in str(model.error_bounds(0.01, bad_readings=300))
    assert np.isinf(model.error_bounds(0.001).bounds).all(axis=None)


def test_several_outputs_each_have_their_own_error():
    u, y = record(400)
    y += np.random.default_rng(0).uniform(-1, 1, y.shape) * [0.001, 0.004]
    found = ce.identify(u, y, 2, 2, 1).error_bounds([0.001, 0.004])
    truth = np.hstack(
        [np.zeros((2, 1)), *(each.transpose(1, 2, 0).reshape(2, -1) for each in (A, B))]
    ).T
    assert holds(found, truth)
    assert found.bounds.max(axis=None) < 0.05


def test_every_printed_coefficient_lies_within_its_printed_bound():
    u, y = second_order(300)
    found = ce.identify(u, y + 123456.789, 2, 2, 1).error_bounds(1e-7)
    printed = np.array([line.split()[1:] for line in str(found).splitlines()[-5:]], dtype=float)
    truth = TRUTH[:, 0] + [0.2 * 123456.789, 0, 0, 0, 0]
    assert (np.abs(printed[:, 0] - truth) <= printed[:, 1]).all()
    assert printed[0, 1] < 0.5


def test_the_certificate_in_equations_is_that_of_the_model_returned():
    model = ce.identify(*second_order(300, sensor=1.0), 2, 2, 1)
    certificate, own = model.certificate(), model.regressor.certificate()
    moved = (
        np.r_[model.a.ravel(), model.b.ravel(), model.offset]
        - np.r_[model.regressor.coef_, model.regressor.intercept_]
    )
    assert np.abs(moved).max() > 0.1
    assert certificate.coefficient_bounds(1, 0) - own.coefficient_bounds(1, 0) == pytest.approx(
        np.abs(moved)
    )
    assert certificate.error_bound(1, 0) - own.error_bound(1, 0) == pytest.approx(
        np.linalg.norm(moved)
    )
    row = np.ones(4)
    assert certificate.prediction_bound(row, 1, 0) - own.prediction_bound(
        row, 1, 0
    ) == pytest.approx(abs(moved.sum()))
    assert "not for this output-error model" in certificate.explain()


def test_readings_of_zero_bound_nothing():
    with pytest.warns(PoorModelWarning):
        model = ce.identify(np.tile([0.1, -0.1, 0.1], 20), np.zeros(60), 0, 1, 1)
    assert np.isinf(model.error_bounds(0, 0.1).bounds).all(axis=None)
