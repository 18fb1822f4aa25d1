import warnings

import control
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import signal

import certest as ce
from certest.identification.reports.model_checks import PoorModelWarning
from tests.identification.plants import A, B, record, second_order

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("nk", [0, 1, 4])
def test_a_system_with_several_inputs_and_outputs_is_recovered(nk):
    offset = np.array([0.5, -2])
    u, y = record(300, nk, offset)
    faulty = y.copy()
    faulty[[50, 200]] += [[3, -2], [0, 4]]
    model = ce.identify(u, faulty, na=2, nb=2, nk=nk)
    assert_allclose(model.a, A, atol=1e-13)
    assert_allclose(model.b, B, atol=1e-13)
    assert_allclose(model.offset, offset, atol=1e-13)
    assert_allclose(model.simulate(u), y, atol=1e-11)
    first = model.orders.memory - 2  # earlier outputs depend on inputs that are not given
    assert_allclose(model.simulate(u[20:], y[20:])[first:], y[20 + first :], atol=1e-11)
    assert model.regressor.outliers().tolist() == [
        t - model.orders.memory for t in (50, 51, 52, 200, 201, 202)
    ]


@pytest.mark.parametrize("nk", [0, 1, 4])
def test_scipy_simulates_the_export(nk):
    u, y = record(100, nk)
    system = ce.identify(u, y, 2, 2, nk).to_scipy(dt=0.5)
    assert system.dt == 0.5
    assert_allclose(signal.dlsim(system, u)[1], y, atol=1e-11)


def test_signs_names_and_poles():
    u, y = second_order(200)
    model = ce.identify(pd.Series(u, name="valve"), pd.Series(y, name="level"))
    table = model.coefficients["level"]
    expected = {"level[t-1]": 1.5, "level[t-2]": -0.7, "valve[t-1]": 1, "valve[t-2]": 0.5}
    assert table.to_dict() == pytest.approx({"intercept": 0, **expected})
    assert_allclose(np.sort(model.poles), np.sort(np.roots([1, -1.5, 0.7])))
    assert model.stable
    assert "Poles (stable)" in str(model.summary())


def test_poles_of_several_outputs_make_the_polynomial_singular():
    poles = ce.identify(*record(100), 2, 2, 1).poles
    assert len(set(poles)) == 4
    assert_allclose(
        [np.linalg.det(z**2 * np.eye(2) - z * A[0] - A[1]) for z in poles], 0, atol=1e-12
    )


def test_a_finite_impulse_response():
    u = np.random.default_rng(0).normal(size=100)
    y = signal.lfilter([0, 0, 3, 2, 1], 1, u)
    model = ce.identify(u, y, na=0, nb=3, nk=2)
    assert_allclose(model.b.ravel(), [3, 2, 1])
    assert not len(model.poles)
    assert_allclose(signal.dlsim(model.to_scipy(), u)[1][:, 0], y, atol=1e-12)
    assert_allclose(model.simulate(u), y, atol=1e-12)


def test_a_series_without_input():
    y = np.cos(0.3 * np.arange(60))
    model = ce.identify(None, y, na=2)
    assert_allclose(np.sort(model.poles), np.exp([-0.3j, 0.3j]))
    assert_allclose(model.simulate(None, y), y, atol=1e-10)


def test_no_lag_reaches_across_a_join():
    records = [record(length + 9, seed=length) for length in (12, 30, 5)]
    u, y = ([signals[which][9:] for signals in records] for which in (0, 1))
    model = ce.identify(u, y, 2, 2, 1)
    assert len(model.regressor.residuals_) == 47 - 3 * 2
    with warnings.catch_warnings(action="ignore", category=PoorModelWarning):
        joined = ce.identify(np.vstack(u), np.vstack(y), 2, 2, 1, balance=None)
    assert model.regressor.objective_ < 1e-12 < 1 < joined.regressor.objective_
    for run, measured in zip(model.simulate(u, y), y, strict=True):
        assert_allclose(run, measured, atol=1e-11)
    y[1][29] += 1
    assert (
        ce.identify(u, y, 2, 2, 1).faults[["record", "first"]].to_numpy().tolist() == [[1, 29]] * 2
    )


def test_one_step_and_free_run_fits_are_separate():
    u, y = second_order(400, noise=0.5)
    model = ce.identify(u, y, 2, 2, 1, method="arx", fit_intercept=False)
    numerator, denominator = [0, *model.b.ravel()], [1, *-model.a.ravel()]
    past = signal.lfiltic(numerator, denominator, y[1::-1], u[1::-1])
    free_run = signal.lfilter(numerator, denominator, u[2:], zi=past)[0]
    one_step = (signal.lfilter(numerator, 1, u) + signal.lfilter([0, *model.a.ravel()], 1, y))[2:]
    spread = np.linalg.norm(y[2:] - y[2:].mean())
    assert_allclose(model.one_step_fit, 100 * (1 - np.linalg.norm(y[2:] - one_step) / spread))
    assert_allclose(model.free_run_fit, 100 * (1 - np.linalg.norm(y[2:] - free_run) / spread))
    assert model.free_run_fit < model.one_step_fit - 10
    assert_allclose(model.predict(u, y), [np.nan, np.nan, *one_step])


def test_robust_scores_see_past_faults_in_new_data():
    model = ce.identify(*second_order(200))
    u, y = second_order(300, seed=1)
    y[100] = 1e4
    scores = model.scores(u, y).loc["y"]
    assert scores.free_run < 1
    assert scores.robust_free_run == pytest.approx(100)
    assert scores.robust_one_step == pytest.approx(100)


def test_an_unstable_model_scores_minus_infinity():
    rng = np.random.default_rng(0)
    y, u = rng.normal(size=3000), rng.normal(size=3000)
    u[:-1] = y[1:] - 3 * y[:-1] + 1e-3 * u[:-1]  # a controller holds y[t] = 3 y[t-1] + u[t-1]
    with pytest.warns(PoorModelWarning, match="unstable.*feedback"):
        model = ce.identify(u, y)
    assert not model.stable
    assert model.one_step_fit > 99
    assert model.free_run_fit == -np.inf


@pytest.mark.parametrize(("faulty", "nb", "spoilt"), [("y", 2, 3), ("u", 5, 5)])
def test_the_certified_number_of_bad_readings_is_survived(faulty, nb, spoilt):
    rng = np.random.default_rng(0)
    u = rng.normal(size=400)
    taps = np.array([0, 1, 0.5, -0.4, 0.3, 0.8][: nb + 1])
    signals = {"u": u, "y": signal.lfilter(taps, [1, -0.6, 0.3], u)}
    signals[faulty][20:400:80] = 1e3 * rng.normal(size=5)
    model = ce.identify(**signals, na=2, nb=nb, nk=1, balance="isotropic", check_inputs=True)
    assert model.max_outlier_readings == model.certificate().max_outliers // spoilt >= 5
    assert len(model.regressor.outliers()) == 5 * spoilt
    assert_allclose(model.regressor.coef_, [0.6, -0.3, *taps[1:]], atol=1e-12)


def test_a_missing_reading_drops_its_equations_on_request():
    u, y = second_order(100)
    u[40], y[[0, 70]] = np.nan, np.nan
    with pytest.raises(ValueError, match="Row 40, column 'u' is missing"):
        ce.identify(u, y)
    model = ce.identify(u, y, missing="drop")
    assert (model.regressor.dropped_rows_ + 2).tolist() == [2, 41, 42, 70, 71, 72]
    assert_allclose(model.scores(), 100)
    assert model.simulate(u, y)[70] == pytest.approx(second_order(100)[1][70])


ONES = np.ones(9)
PAIR = pd.DataFrame({"a": ONES, "b": ONES})


@pytest.mark.parametrize(
    ("u", "y", "orders", "message"),
    [
        (ONES, ONES[:5], {}, "u has 9 samples, but y has 5"),
        (ONES, ONES, {"nb": 2, "nk": 8}, "reach back 9 samples, but the record has only 9"),
        (ONES, ONES, {"na": 0, "nb": 0}, "no lags"),
        (ONES, ONES, {"na": 1.5}, "na must be a whole number"),
        ([ONES, ONES], [ONES], {}, "u has 2 records, but y has 1"),
        ([ONES, ONES[:2]], [ONES, ONES[:2]], {"na": 2}, "In record 1: The lags"),
        (
            [PAIR, PAIR.rename(columns={"a": "c"})],
            [ONES, ONES],
            {},
            "In record 1: The channels must be",
        ),
        (PAIR, PAIR, {}, "its own name"),
        (np.ones(10**5), np.ones(10**5), {"nb": 50_000}, "pass the limit"),
        (np.ones(10**4), np.ones(10**4), {"na": 9000}, "pass the limit"),
        (ONES, ONES, {"na": 4}, "leave only 5 equations"),
        (PAIR, ONES, {"nb": [1, 2, 3]}, "nb has 3 entries"),
        (PAIR, ONES, {"nk": {"c": 1}}, "nk names \\['c'\\]"),
        (None, ONES, {"method": "output-error"}, "needs an input"),
        (ONES, ONES, {"time_limit": -1}, "time_limit must be"),
        (ONES, ONES, {"method": "oe"}, "method must be one of"),
        (ONES, ONES * np.nan, {"missing": "drop"}, "'y' has no readings"),
    ],
)
def test_bad_records_are_named(u, y, orders, message):
    with pytest.raises(ValueError, match=message):
        ce.identify(u, y, **orders)


def test_each_input_has_its_own_taps_and_delay():
    u = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 2)), columns=["fuel", "air"])
    y = signal.lfilter([0, 2], [1, -0.6], u.fuel) + signal.lfilter(
        [0] * 7 + [1, -3], [1, -0.6], u.air
    )
    for orders in [{}, {"na": 1, "nb": [1, 2], "nk": [1, 7]}, {"nk": {"air": 7}, "method": "arx"}]:
        model = ce.identify(u, y, **orders)
        assert model.orders.shown() == {"na": 1, "nb": [1, 2], "nk": [1, 7]}
        assert_allclose(model.b[:, 0], [[2, 1], [0, -3]], atol=1e-12)
        assert_allclose(signal.dlsim(model.to_scipy(), u)[1][:, 0], y, atol=1e-11)


def test_python_control_simulates_the_export():
    u, y = record(100)
    named = pd.DataFrame(u, columns=["a.1", "b", "c"])
    system = ce.identify(named, y, 2, 2, 1, sample_time=0.5).to_control()
    assert (system.dt, system.input_labels) == (0.5, ["a_1", "b", "c"])
    assert_allclose(control.forced_response(system, U=u.T).outputs.T, y, atol=1e-11)


@pytest.mark.parametrize("method", ["arx", "output-error"])
@pytest.mark.parametrize("known", [2, 3, 40])
def test_a_run_goes_on_from_initial_outputs_alone(method, known):
    model = ce.identify(*second_order(200), 2, 2, 1, method=method)
    u, y = (each[50:] for each in second_order(200, seed=1))
    assert_allclose(model.simulate(u, y[:known]), y, atol=1e-7)
    with pytest.raises(ValueError, match="needs 2 initial outputs, but y has 1"):
        model.simulate(u, y[:1])


def test_a_series_is_forecast_past_its_faults():
    truth = 3 + np.cos(0.3 * np.arange(130))
    y = truth[:100].copy()
    y[[20, 61]] = 50, -4
    model = ce.identify(None, y)
    assert (model.orders.na, model.faults["first"].tolist()) == (2, [20, 61])
    assert_allclose(model.simulate(None, y, steps=30)[100:], truth[100:], atol=1e-9)


def test_the_papers_fit_is_the_plain_regression():
    u, y = second_order(200, sensor=0.5)
    X = np.column_stack([y[1:-1], y[:-2], u[1:-1], u[:-2]])
    plain = ce.RobustRegressor(balance=None).fit(X, y[2:])
    for options in [{"method": "arx"}, {}]:
        model = ce.identify(u, y, 2, 2, 1, balance=None, **options)
        assert_allclose(np.r_[model.a.ravel(), model.b.ravel()], plain.coef_, atol=1e-12)
    model = ce.identify(u, y, 2, 2, 1)
    assert model.method == "output-error"
    assert_allclose(model.regressor.coef_, plain.coef_, atol=1e-12)


def test_progress_is_reported_and_can_end_the_search():
    u, y = second_order(500, sensor=0.3)
    steps = []
    whole = ce.identify(u, y, progress=steps.append)
    assert [step.candidates for step in steps] == list(range(1, len(steps) + 1))
    assert "output-error with na=2, nb=2, nk=1" in [step.stage for step in steps]
    assert "stopped" not in whole.method_reason
    for options in [{"time_limit": 0}, {"progress": lambda step: True}]:
        model = ce.identify(u, y, **options)
        assert len(model.candidates) == 1
        assert "stopped early" in model.method_reason
        assert model.free_run_fit > 85
    with pytest.raises(TypeError, match="progress must be a function"):
        ce.identify(u, y, progress=True)


def test_a_run_that_starts_again_after_a_lost_input_copies_no_scored_output():
    u, y = second_order(300, noise=0.3)
    u[100], y[1] = np.nan, np.nan
    run = ce.identify(u, y, 2, 2, 1, method="arx", missing="drop").simulate(u, y)
    assert not (run == y)[2:].any()
    assert np.isnan(run[2:]).sum() == 5
