"""Bad readings cost less than the noise, and each is listed once."""

import warnings

import numpy as np
import pytest
from scipy.signal import lfilter

import certest as ce
from certest.identification.reports.model_checks import PoorModelWarning
from tests.identification.plants import A, B, faulty_record, second_order

pytestmark = pytest.mark.filterwarnings("error")
SYSTEMS = {
    "SISO": (np.reshape([0.7, -0.1], (2, 1, 1)), np.reshape([1, 0.5], (2, 1, 1))),
    "MIMO": (A, B),
}


def simulate(system, noise, rng, smooth=False):
    a, b = SYSTEMS[system]
    u, y = rng.normal(size=(1000, b.shape[2])), noise * rng.normal(size=(1000, a.shape[1]))
    if smooth:
        u = lfilter([0.05], [1, -1.8, 0.81], u, axis=0)
    for t in range(2, 1000):
        y[t] += a[0] @ y[t - 1] + a[1] @ y[t - 2] + b[0] @ u[t - 1] + b[1] @ u[t - 2]
    return {"u": u, "y": y}


def error(signals, system, **options):
    a, b = SYSTEMS[system]
    model = ce.identify(**signals, na=2, nb=2, nk=1, **options)
    return max(np.abs(model.a - a).max(), np.abs(model.b - b).max())


@pytest.mark.parametrize("faults", [1, 20, 50])
@pytest.mark.parametrize("faulty", ["u", "y"])
@pytest.mark.parametrize("system", SYSTEMS)
def test_faults_of_any_size_cost_less_than_the_noise(system, faulty, faults):
    rng, noise = np.random.default_rng(faults), 0.05
    clean = simulate(system, noise, rng)
    # An input is checked only where it stands out from its neighbours.
    for size in (5, 20, 100, 1e3, 1e12)[3 * (faulty == "u") :]:
        signals = {name: values.copy() for name, values in clean.items()}
        signs = rng.choice([-1, 1], (faults, signals[faulty].shape[1]))
        signals[faulty][rng.choice(1000, faults, replace=False)] += size * noise * signs
        assert error(signals, system, check_inputs=faulty == "u") < noise, size


@pytest.mark.parametrize("fill", [-9999, 1e300])
@pytest.mark.parametrize("faulty", ["u", "y"])
@pytest.mark.parametrize("times", [[0], [1, 500], [999], range(300, 340), range(25)], ids=str)
def test_fill_values_at_the_ends_and_in_bursts(times, faulty, fill):
    signals = simulate("MIMO", 0.05, np.random.default_rng(0))
    signals[faulty][list(times)] = fill
    assert error(signals, "MIMO") < 0.02


def test_faults_of_mixed_sizes_beside_empty_cells_in_several_records():
    rng = np.random.default_rng(0)
    u, y = simulate("SISO", 0.05, rng).values()
    y[rng.choice(1000, 20), 0] += np.logspace(0, 12, 20)
    y[[200, 700]], y[[201, 501]] = np.nan, 1e5
    signals = {"u": [u[:500], u[500:]], "y": [y[:500], y[500:]]}
    assert error(signals, "SISO", missing="drop") < 0.02


@pytest.mark.parametrize("faulty", ["u", "y"])
def test_faults_within_the_range_of_a_smooth_signal(faulty):
    signals = simulate("SISO", 1e-4, np.random.default_rng(0), smooth=True)
    signals[faulty][1::25] += signals[faulty].std()
    assert error(signals, "SISO", check_inputs=faulty == "u") < 1e-3


@pytest.mark.parametrize(("method", "sensor"), [("auto", 0), ("auto", 0.2), ("arx", 0)])
def test_each_bad_reading_is_listed_once(method, sensor):
    u, y = second_order(1000, sensor=sensor)
    y[100], y[200:230], y[400:406], u[700] = 60, -99, y[400:406] + 20, 9999
    assert ce.identify(u, y, method=method).faults.to_numpy().tolist() == [
        ["u", "spike", 700, 700, 1],
        ["y", "spike", 100, 100, 1],
        ["y", "dropout", 200, 229, 30],
        ["y", "burst", 400, 405, 6],
    ]


def test_inputs_are_trusted_unless_they_are_checked():
    u, _ = second_order(1000)
    u[500] = 30  # a real pulse
    y = lfilter([0, 1, 0.5], [1, -1.5, 0.7], u) + 0.05 * np.random.default_rng(1).normal(size=1000)
    assert ce.identify(u, y).faults.empty
    u[[300, 640]] = 40, -300
    with pytest.warns(PoorModelWarning, match="check_inputs=True"):
        assert "u" not in set(ce.identify(u, y).faults["channel"])
    model = ce.identify(u, y, check_inputs=True)
    assert model.faults[["channel", "first"]].to_numpy().tolist() == [["u", 300], ["u", 640]]
    assert model.gain.item() == pytest.approx(7.5, abs=0.03)


def test_sunshine_and_pulses_are_no_faults():
    rng = np.random.default_rng(0)
    sunshine = np.clip(np.sin(np.arange(600) / 8) - 0.7, 0, None) * rng.uniform(300, 900, 600)
    for u in [sunshine, 10.0 * np.isin(np.arange(600), [40, 170, 400])]:
        y = lfilter([0, 1], [1, -0.6], u / u.max()) + 0.005 * rng.normal(size=600)
        model = ce.identify(u, y)
        assert model.faults.empty
        assert model.gain.item() * u.max() == pytest.approx(2.5, abs=0.05)


def test_the_misfit_of_a_plant_that_is_not_linear_is_no_fault():
    u = np.repeat(np.random.default_rng(0).normal(size=150), 10)
    y = lfilter([0, 0.3], [1, -0.7], np.exp(0.4 * u))
    assert ce.identify(u, y).faults["readings"].sum() < 0.01 * len(y)


def test_saturation_is_listed():
    u, y = second_order(1000, sensor=0.2)
    faults = ce.identify(u, np.clip(y, -7, 6)).faults
    assert set(faults["kind"]) == {"saturation"}
    assert faults["readings"].sum() == np.count_nonzero((y > 6) | (y < -7))


@pytest.mark.parametrize("sensor", ["none", "coarse"])
def test_a_sound_record_has_no_faults(sensor):
    for seed in range(200, 206):
        u, _, y = faulty_record(seed, sensor)
        assert ce.identify(u[: len(y)], y).faults.empty


def test_a_smooth_disturbance_is_no_fault_and_does_not_drag_the_model():
    u, y = second_order(1000, sensor=0.1)
    y[500:600] += 5 * np.hanning(100)
    model = ce.identify(u, y, 2, 2, 1)
    assert model.faults.empty
    assert model.gain.item() == pytest.approx(7.5, abs=0.03)


def test_a_stretch_between_missing_inputs_may_be_shorter_than_the_lags():
    u, y = second_order(400)
    u = np.append(u[8:], np.zeros(8))
    u[[100, 104]] = np.nan
    assert ce.identify(u, y, method="arx", missing="drop").orders.nk == (9,)


def test_the_papers_fit_gets_its_orders_from_the_sound_readings():
    u, y = second_order(500)
    y[[60, 210, 400]] = 9999, -45, 0
    with warnings.catch_warnings(action="ignore", category=PoorModelWarning):
        assert ce.identify(u, y, balance=None).orders.shown() == {"na": 2, "nb": 2, "nk": 1}


@pytest.mark.parametrize("decimals", [2, 3])
def test_a_rounded_record_that_mostly_rests_keeps_its_pole(decimals):
    u = np.repeat(np.random.default_rng(1).choice([0.0, 1], 30), 20)
    model = ce.identify(u, lfilter([0, 0.3], [1, -0.7], u).round(decimals))
    assert model.a.item() == pytest.approx(0.7, abs=0.005)
    assert model.faults.empty


def test_an_output_logged_at_half_the_rate_has_no_faults():
    u, y = second_order(600, sensor=0.2)
    y[1::2] = np.nan
    model = ce.identify(u, y, missing="drop")
    assert model.faults.empty
    assert np.isfinite(model.simulate(u, y)).all()


@pytest.mark.parametrize("fill", [0, -999])
def test_a_sensor_that_starts_late_is_simulated_from_a_steady_state(fill):
    u = np.repeat(np.random.default_rng(0).choice([-1.0, 1], 30), 20)
    truth = lfilter([0, 0.1], [1, -0.9], u - u[0]) + u[0]
    y = truth + 0.03 * np.random.default_rng(1).normal(size=600)
    y[:60] = fill
    model = ce.identify(u, y)
    assert model.faults[["kind", "last"]].to_numpy().tolist() == [["dropout", 59]]
    assert np.abs(model.simulate(u, y) - truth).max() < 0.05
