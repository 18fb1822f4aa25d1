"""Each derivative against finite differences, and each fit against an independent solver."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize
from scipy.signal import lfilter

from certest.identification.arx import Dynamics, Orders
from certest.identification.candidates.equation_error import fit_equations
from certest.identification.candidates.lags import LagProducts
from certest.identification.candidates.output_error import fit_free_run
from certest.identification.given_orders import Choices
from certest.identification.noise_model import HUBER_CORNER, deviation
from certest.identification.readings.records import Reader
from certest.identification.readings.segments import Segments
from certest.identification.reports.delta_method import (
    frequency_response,
    gain_intervals,
    static_gains,
    step_response,
    time_constants,
)
from tests.identification.plants import record, second_order

SECOND_ORDER = Orders(2, (2,), (1,))


def differentiated(function, point, step=1e-6):
    """Central differences, with the derivative by each entry of `point` on the last axis."""
    moves = step * np.eye(point.size).reshape(-1, *point.shape)
    changes = [function(point + move) - function(point - move) for move in moves]
    return np.stack(changes, -1) / (2 * step)


def segments_of(u, y):
    return Segments.of(Reader(True, 100).records(u, y), intercept=True)


def test_the_free_run_fit_reaches_scipys_minimum_of_hubers_loss():
    u, y = second_order(400, sensor=0.5)
    y[5::37] += 30
    segments = segments_of(u, y)
    fit = fit_free_run(segments, SECOND_ORDER, np.reshape([1.2, -0.5], (2, 1, 1)), None, 1e-9)

    def errors(point):
        drive = lfilter([0, *point[2:4]], 1, u) + point[4] + point[5:] @ np.eye(2, len(u))
        return lfilter([1], [1, *-point[:2]], drive) - y

    corner = HUBER_CORNER * deviation(fit.errors.ravel(), 0) * y.std()
    options = {"loss": "huber", "f_scale": corner, "ftol": 1e-14, "xtol": 1e-14}
    expected = optimize.least_squares(errors, [1.5, -0.7, 1, 0.5, 0, 0, 0], **options).x
    assert_allclose(fit.dynamics.parameters.ravel(), expected[:5], atol=1e-5)


def test_the_held_out_runs_of_an_output_error_fit_are_near_those_of_real_refits():
    u, y = second_order(500, sensor=0.5)
    fit = fit_free_run(segments_of(u, y), SECOND_ORDER, np.reshape([1.5, -0.7], (2, 1, 1)), None)
    rest = segments_of(u, np.where(np.arange(500) // 100 == 2, np.nan, y))
    refit = fit_free_run(rest, SECOND_ORDER, fit.a, None, 1e-6).dynamics
    expected = refit.run(u[:, None], y[:2, None])[200:300, 0]
    held_out, own = (
        each[0, 0, 200:300] * y.std() + y.mean()
        for each in (fit.held_out, fit.segments.outputs - fit.errors)
    )
    assert np.abs(held_out - expected).max() < np.abs(own - expected).max() / 4


def test_the_held_out_run_of_coupled_equations_is_that_of_least_squares_on_the_rest():
    u, y = record(200)
    y += np.random.default_rng(1).normal(size=y.shape)
    orders = Orders(2, (2, 1, 3), (0, 4, 1))
    (fit,) = fit_equations(segments_of(u, y), orders, robust=False)
    lagged = np.column_stack([orders.regressors(u, y), np.ones(196)])
    kept = np.arange(4, 200) // 40 != 2
    solved = np.linalg.lstsq(lagged[kept], y[4:][kept])[0]
    expected = Dynamics(orders, solved[:-1].T, solved[-1]).run(u[76:120], y[76:80])[4:]
    assert_allclose(fit.held_out[0, :, 80:120].T * y.std(0) + y.mean(0), expected, atol=1e-9)


def test_the_scan_of_lags_finds_what_a_fit_of_each_finds():
    u, y = second_order(300, noise=2)
    u, choices = np.roll(u, -6), Choices([range(1, 5)], [range(12)])
    segments = segments_of(u, y)
    found = LagProducts(segments, 2, choices, segments.known, 20).best([0], 2, choices).orders

    def criterion(orders):
        lagged = np.column_stack([orders.regressors(u[:, None], y[:, None])[-280:], np.ones(280)])
        squares = np.linalg.lstsq(lagged, y[20:])[1].item()
        prices = np.log(280) * orders.nb[0] + 2 * np.log1p(abs(orders.nk[0] - 1))
        return 280 * np.log(squares) + prices

    every = [Orders(2, (nb,), (nk,)) for nb in range(1, 5) for nk in range(12)]
    assert found == min(every, key=criterion) == Orders(2, (2,), (7,))


@pytest.mark.parametrize("outputs", [1, 2])
@pytest.mark.parametrize(
    "quantity",
    [
        static_gains,
        lambda model: time_constants(model)[1:],
        lambda model: frequency_response(model, 0.7),
        lambda model: step_response(model, 1, 12),
    ],
    ids=["gain", "time", "frequency", "step"],
)
def test_the_derivatives_of_what_is_reported(outputs, quantity):
    orders = Orders(3, (2, 1), (1, 4))
    point = 0.3 * np.random.default_rng(0).normal(size=(orders.width(outputs) + 1, outputs))

    def at(parameters):
        return quantity(Dynamics(orders, parameters[:-1].T, parameters[-1]))

    expected = differentiated(lambda each: at(each)[0], point)
    assert_allclose(at(point)[1], expected, rtol=1e-5, atol=1e-6)


def test_fiellers_interval_holds_the_gains_that_a_z_test_keeps():
    model = Dynamics(Orders(1, (1,), (1,)), np.array([[0.9, 0.3]]), np.zeros(1))
    covariance = np.array([[4e-4, -2e-4, 0], [-2e-4, 9e-4, 0], [0, 0, 1]])
    for gain in np.ravel(gain_intervals(model, covariance)):
        contrast = np.array([gain, 1, 0])  # of b - gain (1 - a)
        z = (0.3 - gain * 0.1) / np.sqrt(contrast @ covariance @ contrast)
        assert abs(z) == pytest.approx(1.959964)
    assert np.isinf(gain_intervals(model, 9 * covariance)).all()
