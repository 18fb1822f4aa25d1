"""Certified bounds hold for the plant and for the model returned, given the sensors' errors."""

import warnings
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog
from scipy.signal import lfilter

import certest as ce
from certest.identification.certified.equations import Equations
from certest.identification.certified.filtered_bounds import MOST_SIGNS, filtered_intervals, ranges
from certest.identification.reports.model_checks import PoorModelWarning
from tests.identification.plants import A, B, random_plant, record, second_order

pytestmark = pytest.mark.filterwarnings("error")
TRUTH = np.array([1.5, -0.7, 1, 0.5, 0])


def holds(found, truth):
    inside = (found.lower <= truth) & (truth <= found.upper)
    return (inside & (abs(found.estimate - truth) <= found.margin)).all()


@pytest.mark.parametrize("method", ["arx", "output-error"])
@pytest.mark.usefixtures("without_margin")
def test_the_bound_holds_where_the_fit_is_far_from_the_plant(method):
    table = pd.read_csv(Path(__file__).parent / "cases" / "sensor_bound.csv")
    with warnings.catch_warnings(action="ignore", category=PoorModelWarning):
        model = ce.identify(table.u, table.y, 4, 1, 1, method=method)
    found, truth = model.error_bounds(0.01), np.r_[-np.poly([0.9] * 4)[1:], 1e-4, 0]
    assert "a linear system" in found.claim
    assert (found.upper - found.lower).max() < 0.35
    assert holds(found, truth)
    assert method != "arx" or abs(found.estimate - truth).max() > 5


def test_stability_is_assumed_only_if_it_is_stated():
    table = pd.read_csv(Path(__file__).parent / "cases" / "sensor_bound.csv")
    model = ce.identify(table.u, table.y, 4, 1, 1)
    assert np.isinf(model.error_bounds(0.02).margin).all()
    assert "stable=True" in model.error_bounds(0.02).claim
    assert "a linear system" in model.error_bounds(0.01, stable=True).claim
    found = model.error_bounds(0.02, stable=True)
    assert "a stable linear system" in found.claim
    assert np.isfinite(found.margin).all()
    assert holds(found, np.r_[-np.poly([0.9] * 4)[1:], 1e-4, 0])


def explaining(u, y, a, error):
    """The least and greatest b with which some run of a first-order plant stays within `error`."""
    columns = np.column_stack([lfilter([0, 1], [1, -a], u), a ** np.arange(len(u))])
    sides = np.vstack([columns, -columns]), np.r_[y + error, error - y]
    found = [linprog([sign, 0], *sides, bounds=(None, None)) for sign in (1, -1)]
    return [each.x[0] for each in found if each.success]


@pytest.mark.parametrize(("seed", "pole", "error"), [(0, 0.9, 0.1), (1, 0.5, 0.3), (2, -0.7, 0.05)])
def test_the_intervals_are_near_the_set_of_all_plants_that_explain_the_record(seed, pole, error):
    rng = np.random.default_rng(seed)
    u = rng.normal(size=60)
    y = lfilter([0, 1], [1, -pole], u) + rng.uniform(-0.8 * error, 0.8 * error, 60)
    found = ce.identify(u, y, 1, 1, 1, fit_intercept=False).error_bounds(error)
    lower, upper = found.lower, found.upper
    poles = pole + 2 * (upper[0] - lower[0]) * np.linspace(-1, 1, 161)
    plants = np.array([[a, b] for a in poles for b in explaining(u, y, a, error)])
    assert ((lower <= plants) & (plants <= upper)).all()
    assert (upper - lower < 2 * np.ptp(plants, axis=0)).all()


@pytest.mark.parametrize("seed", range(12))
def test_the_filtered_intervals_hold_with_extreme_errors_faults_and_gaps(seed):
    rng = np.random.default_rng(seed)
    taps, denominator = random_plant(rng, 1 + seed % 3)
    u = np.repeat(rng.normal(size=300), 2)
    y = lfilter(taps, denominator, u)
    errors = [1e-3 * y.std(), 1e-3 * (seed % 2)]
    u, y = u + errors[1] * np.sign(u), y + 50 + errors[0] * rng.choice([-1, 1], 600)
    y[[150, 151, 400]], u[480] = [1e4, -1e4, np.nan], np.nan
    nk, parts = np.flatnonzero(taps)[0], [slice(40, 300), slice(330, 600)]
    orders = len(denominator) - 1, len(taps) - nk, nk
    model = ce.identify([u[k] for k in parts], [y[k] for k in parts], *orders, missing="drop")
    equations = Equations(model.setting.records, model.orders, model.setting.options)
    faulty = equations.touching(model.fitted.input_kinds, model.fitted.kinds)
    lower, upper = filtered_intervals(model.dynamics, equations, faulty, np.array(errors))
    truth = np.r_[-denominator[1:], taps[nk:], 50 * denominator.sum()]
    assert ((lower <= truth) & (truth <= upper)).all()
    assert (upper - lower)[0, : orders[0]].max() < 0.1


@pytest.mark.parametrize("seed", range(4))
def test_orthant_ranges_against_every_pattern_of_signs(seed):
    rng, width = np.random.default_rng(seed), 3 + seed
    X, slopes = np.linalg.qr(rng.normal(size=(80, width)))[0], rng.uniform(0.01, 0.03, width)
    residuals, function = rng.uniform(-0.9, 0.9, 80), rng.normal(size=width)
    limits, exact = np.r_[1 + residuals, 1 - residuals], []
    for *signs, side in product([1, -1], repeat=width + 1):
        rows = np.vstack([X, -X]) - signs * slopes
        exact.append(side * linprog(side * function, rows, limits, bounds=(None, None)).fun)
    lower, upper = ranges(X, residuals, 1.0, slopes, function[None]).ravel()
    assert lower <= min(exact) + 1e-9
    assert max(exact) - 1e-9 <= upper
    assert upper - lower < np.ptp(exact) * (1 + 1e-4 if width <= MOST_SIGNS else 1.5)
    assert np.isnan(ranges(X, residuals, 0.1, slopes, function[None])).all()
    assert np.isinf(ranges(X, residuals, 1.0, 30 * slopes, function[None])).all()


@pytest.mark.parametrize("seed", range(6))
def test_the_bound_holds_for_the_largest_errors_of_both_sensors(seed):
    rng = np.random.default_rng(seed)
    u, y = second_order(300, seed=seed)
    patterns = [rng.choice([-1, 1], 300), np.sign(y), (-1) ** np.arange(300)]
    model = ce.identify(u - 0.01 * np.sign(u), y + 0.02 * patterns[seed % 3], 2, 2, 1)
    found = model.error_bounds(0.02, 0.01)
    assert "a linear system" in found.claim
    assert found.margin.max() < 0.3
    assert holds(found, TRUTH)


def test_a_limit_that_is_two_percent_low_is_contradicted_or_harmless():
    certified = 0
    for seed in range(12):
        rng = np.random.default_rng(seed)
        u = rng.normal(size=300)
        y = lfilter([0, 1], [1, -0.5], u) + rng.uniform(-0.102, 0.102, 300)
        found = ce.identify(u, y, 1, 1, 1).error_bounds(0.1)
        lower, upper = found["y[t-1]"]
        assert lower <= 0.5 <= upper
        certified += upper - lower < 0.05
    assert 2 <= certified < 12


def test_an_absurd_limit_and_too_few_sound_equations_are_named():
    u, y = second_order(30)
    y[2::3] = 9999
    with warnings.catch_warnings(action="ignore", category=PoorModelWarning):
        model = ce.identify(u, y, 2, 2, 1, method="output-error")
    with pytest.raises(ValueError, match="input_noise must be at most"):
        model.error_bounds(0.01, 1e200)
    assert "equations for 5 coefficients" in model.error_bounds(0.01, except_faults=True).claim


def test_a_bound_that_took_the_sensors_error_for_the_equations_would_fail():
    """Both plants give these readings, so the interval must hold both."""
    u = np.repeat([1.0, -1.0] * 3, 30)
    first, second = (lfilter([0, b], [1, -0.5], u) for b in (1, 1.01))
    model = ce.identify(u, (first + second) / 2, 1, 1, 1)
    found = model.error_bounds(np.abs(first - second).max() / 2 * (1 + 1e-9))
    assert holds(found, np.array([0.5, 1, 0]))
    assert holds(found, np.array([0.5, 1.01, 0]))
    assert found.margin[1] < 0.02


def test_listed_faults_and_further_bad_readings_are_allowed_for():
    u, y = second_order(600)
    y += np.random.default_rng(0).uniform(-0.01, 0.01, 600)
    y[100:200], y[[300, 450]] = y[100], y[[300, 450]] + 0.022
    model = ce.identify(u, y, 2, 2, 1)
    found = model.error_bounds(0.01, outliers=2, except_faults=True)
    assert "but the listed faults and at most 2 bad readings" in found.claim
    assert holds(found, TRUTH)
    assert found.margin.max() < 0.1
    assert "contradicts" in str(model.error_bounds(0.001, except_faults=True))
    assert "can spoil 900 equations" in str(model.error_bounds(0.01, outliers=300))
    assert np.isinf(model.error_bounds(0.001).margin).all()


def test_the_list_of_faults_counts_only_if_the_user_vouches_for_it():
    u, y = second_order(600)
    y += np.random.default_rng(0).uniform(-0.01, 0.01, 600)
    y[[100, 300]] += 5
    model = ce.identify(u, y, 2, 2, 1)
    assert model.faults["first"].tolist() == [100, 300]
    assert np.isinf(model.error_bounds(0.01).margin).all()
    assert "except_faults=True" in model.error_bounds(0.01).claim
    for stated in [{"outliers": 2}, {"except_faults": True}]:
        found = model.error_bounds(0.01, **stated)
        assert ("listed faults" in found.claim) == ("except_faults" in stated)
        assert holds(found, TRUTH)
        assert found.margin.max() < 0.1


@pytest.mark.parametrize("given", [{}, {"na": 2, "nb": 2}, {"nb": 2, "nk": 1}])
def test_searched_orders_certify_nothing(given):
    """The plant has a fast third pole, which a search can drop."""
    rng = np.random.default_rng(1)
    u, denominator = rng.normal(size=500), np.convolve([1, -1.5, 0.7], [1, -0.15])
    y = lfilter([0, 1, 0.5], denominator, u) + rng.normal(0, 0.2 / 3, 500).clip(-0.2, 0.2)
    found = ce.identify(u, y, **given).error_bounds(0.2)
    assert np.isinf(found.margin).all()
    assert "the orders were searched" in found.claim
    declared = ce.identify(u, y, 3, 2, 1).error_bounds(0.2)
    assert holds(declared, np.r_[-denominator[1:], 1, 0.5, 0])


def test_threads_leave_the_warning_filters_as_they_were():
    u, y = second_order(300)
    y += np.random.default_rng(0).uniform(-0.1, 0.1, 300)
    ce.identify(u, y, 2, 2, 1).error_bounds(0.1)  # imports may add filters of their own
    before = list(warnings.filters)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: ce.identify(u, y, 2, 2, 1).error_bounds(0.1), range(8)))
    assert warnings.filters == before


def test_several_outputs_each_have_their_own_error():
    u, y = record(400)
    y += np.random.default_rng(0).uniform(-1, 1, y.shape) * [0.001, 0.004]
    found = ce.identify(u, y, 2, 2, 1).error_bounds([0.001, 0.004])
    truth = np.hstack(
        [*(each.transpose(1, 2, 0).reshape(2, -1) for each in (A, B)), np.zeros((2, 1))]
    )
    assert holds(found, truth)
    assert found.margin.max() < 0.05


def test_every_printed_interval_holds_its_coefficient():
    u, y = second_order(300)
    found = ce.identify(u, y + 123456.789, 2, 2, 1).error_bounds(1e-7)
    printed = np.array([line.split()[1:] for line in str(found).splitlines()[-5:]], dtype=float)
    truth = TRUTH + np.array([0, 0, 0, 0, 0.2 * 123456.789])
    assert ((printed[:, 1] <= truth) & (truth <= printed[:, 2])).all()
    assert printed[-1, 2] - printed[-1, 1] < 1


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
    assert "not for this model" in certificate.explain()


def test_readings_of_zero_bound_nothing():
    with pytest.warns(PoorModelWarning):
        model = ce.identify(np.tile([0.1, -0.1, 0.1], 20), np.zeros(60), 0, 1, 1)
    assert np.isinf(model.error_bounds(0, 0.1).margin).all()
