"""`identify` with its default balancing, against the true system."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import signal
from tests.identification.test_identification import A, B

import certest as ce

pytestmark = pytest.mark.filterwarnings("error")
SYSTEMS = {
    "SISO": (np.reshape([0.7, -0.1], (2, 1, 1)), np.reshape([1, 0.5], (2, 1, 1))),
    "MIMO": (A, B),
}


def simulate(system, noise, rng, smooth=False):
    a, b = SYSTEMS[system]
    u, y = rng.normal(size=(1000, b.shape[2])), noise * rng.normal(size=(1000, a.shape[1]))
    if smooth:
        u = signal.lfilter([0.05], [1, -1.8, 0.81], u, axis=0)
    for t in range(2, 1000):
        y[t] += a[0] @ y[t - 1] + a[1] @ y[t - 2] + b[0] @ u[t - 1] + b[1] @ u[t - 2]
    return {"u": u, "y": y}


def error(model, system):
    a, b = SYSTEMS[system]
    return max(np.abs(model.a - a).max(), np.abs(model.b - b).max())


def test_one_bad_reading_does_not_change_an_exact_model():
    u = np.random.default_rng(0).normal(size=1000)
    y = signal.lfilter([0, 1, 0.5], [1, -0.7, 0.1], u)
    y[50] += 1000
    assert error(ce.identify(u, y, balance=None), "SISO") > 0.1
    model = ce.identify(u, y)
    assert error(model, "SISO") < 1e-12
    assert model.regressor.outliers().tolist() == [48, 49, 50]
    assert "The fit was balanced" in str(model.summary())
    assert model.max_bad_readings >= 40


@pytest.mark.parametrize("faults", [1, 5, 20, 50])
@pytest.mark.parametrize("faulty", ["u", "y"])
@pytest.mark.parametrize("system", SYSTEMS)
def test_faults_of_any_size_cost_less_than_the_noise(system, faulty, faults):
    rng, noise = np.random.default_rng(faults), 0.05
    clean = simulate(system, noise, rng)
    for size in (5, 20, 100, 1e3, 1e6, 1e12):
        signals = {name: values.copy() for name, values in clean.items()}
        signs = rng.choice([-1, 1], (faults, signals[faulty].shape[1]))
        signals[faulty][rng.choice(1000, faults, replace=False)] += size * noise * signs
        assert error(ce.identify(**signals), system) < noise, size


@pytest.mark.parametrize("fill", [-9999, 9.97e36, 1e300])
@pytest.mark.parametrize("faulty", ["u", "y"])
@pytest.mark.parametrize(
    "times", [[0], [1, 500], [999], range(300, 340), range(25)], ids=lambda times: str(times)
)
def test_fill_values_at_the_ends_and_in_bursts(times, faulty, fill):
    signals = simulate("MIMO", 0.05, np.random.default_rng(0))
    signals[faulty][list(times)] = fill
    assert error(ce.identify(**signals), "MIMO") < 0.02


def test_faults_of_mixed_sizes_beside_empty_cells_in_several_records():
    rng = np.random.default_rng(0)
    u, y = simulate("SISO", 0.05, rng).values()
    y[rng.choice(1000, 20), 0] += np.logspace(0, 12, 20)
    y[[200, 700]], y[[201, 501]] = np.nan, 1e5
    model = ce.identify([u[:500], u[500:]], [y[:500], y[500:]], missing="drop")
    assert error(model, "SISO") < 0.02


@pytest.mark.parametrize("faulty", ["u", "y"])
def test_faults_within_the_range_of_a_smooth_signal(faulty):
    rng = np.random.default_rng(0)
    signals = simulate("SISO", 1e-4, rng, smooth=True)
    signals[faulty][1::25] += signals[faulty].std()
    assert error(ce.identify(**signals, balance=None), "SISO") > 0.1
    assert error(ce.identify(**signals), "SISO") < 1e-3


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("system", SYSTEMS)
def test_a_record_without_faults_keeps_the_plain_fit(system, seed):
    signals = simulate(system, 0.1 * seed, np.random.default_rng(seed))
    model, plain = ce.identify(**signals), ce.identify(**signals, balance=None)
    assert model.regressor.objective_ == plain.regressor.objective_
    assert "The plain fit was kept" in str(model.summary())
    assert not plain.balance_reason


@pytest.mark.parametrize(("start", "noise"), [(3, 1e-3), (300, 1e-3), (300, 3e-4)])
def test_a_step_response_is_not_taken_for_a_fault(start, noise):
    u = 1.0 * (np.arange(1000) >= start)
    y = signal.lfilter([0, 0.1, 0.05], [1, -1.5, 0.7], u)
    y += noise * np.random.default_rng(2).normal(size=1000)
    assert_allclose(ce.identify(u, y).a.ravel(), [1.5, -0.7], atol=0.1)
    assert ce.identify(u, y, balance="isotropic").a[0] < 1.2


def test_the_certificate_is_that_of_the_fit_returned():
    rng = np.random.default_rng(0)
    u, errors = rng.normal(size=1000), rng.uniform(-0.01, 0.01, 1000)
    y = signal.lfilter([0, 1, 0.5], [1, -0.7, 0.1], u) + signal.lfilter([1], [1, -0.7, 0.1], errors)
    y[100:600:100] = 1e6
    model = ce.identify(u, y)
    X, weights = np.column_stack([y[1:-1], y[:-2], u[1:-1], u[:-2]]), model.regressor.weights_
    again = ce.RobustRegressor().fit(X, y[2:], sample_weight=weights)
    assert_allclose(model.regressor.coef_, again.coef_, atol=1e-12)
    assert_allclose(model.certificate().shares, again.certificate().shares, atol=1e-9)
    bounds = model.certificate().coefficient_bounds(noise=0.01, outliers=15)
    assert (np.abs(model.regressor.coef_ - [0.7, -0.1, 1, 0.5]) <= bounds[:4]).all()
    assert bounds.max() < 0.3


def test_when_every_equation_is_suspect_the_balancing_is_isotropic():
    rng = np.random.default_rng(0)
    u = rng.normal(size=300)
    y = signal.lfilter([0, 1, 0.5], 1, u)
    u[::10] = 1e3 * rng.normal(size=30)
    model = ce.identify(u, y, na=0, nb=10)
    assert model.regressor.balance == "isotropic"
    assert "nearly every equation" in model.balance_reason
