"""Each derivative against finite differences, and the descent against SciPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

from certest.identification.arx import Dynamics, Orders
from certest.identification.output_error.descent import minimise, solve_shared
from certest.identification.output_error.sensitivities import Simulator
from certest.identification.readings.records import Reader
from certest.identification.readings.segments import Segments
from certest.identification.reports.uncertainty import static_gains, time_constants
from certest.identification.student import normalisation, student_loss, student_scales
from tests.identification.plants import record, second_order


def differentiated(function, point, step=1e-6):
    """Central differences, with the derivative by each entry of `point` on the last axis."""
    moves = step * np.eye(point.size).reshape(-1, *point.shape)
    return np.stack([function(point + move) - function(point - move) for move in moves], -1) / (
        2 * step
    )


def simulator_of(outputs, orders, intercept=True):
    u, y = record(70)
    records = Reader(False, 100).records([u[:40], u[40:]], [y[:40, :outputs], y[40:, :outputs]])
    return Simulator(Segments.of(records, intercept), orders)


@pytest.mark.parametrize("free", ["all", "linear", "offset", "state"])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("outputs", [1, 2])
def test_the_jacobian_of_the_free_run(outputs, intercept, free):
    orders, rng = Orders(3, (2, 1, 3), (0, 6, 1)), np.random.default_rng(0)
    simulator = simulator_of(outputs, orders, intercept)
    parameters = 0.2 * rng.normal(size=(orders.width(outputs) + 1, outputs))
    state, moving = rng.normal(size=(2, 3, outputs)), simulator.moving(free)
    ((_, found),) = simulator.jacobian(parameters, simulator.run(parameters, state), free)

    def run(mixed):
        plain, moved = simulator.basis(free).T @ mixed, parameters.copy()
        moved[moving] += plain[:-3]
        return simulator.run(moved, state + plain[-3:])

    expected = differentiated(run, np.zeros((len(simulator.basis(free)), outputs)))
    assert np.abs(expected).max() > 0.5
    assert_allclose(found, np.moveaxis(expected, -1, 1), atol=1e-7)


def test_the_shared_step_solves_the_whole_system():
    rng = np.random.default_rng(0)
    rows, sides = rng.normal(size=(3, 5, 20)), rng.normal(size=(3, 20, 1))
    whole = np.zeros((3, 20, 3 + 3 * 2))
    for at in range(3):
        whole[at, :, :3], whole[at, :, 3 + 2 * at : 5 + 2 * at] = rows[at, :3].T, rows[at, 3:].T
    expected = np.linalg.lstsq(whole.reshape(60, -1), sides.ravel())[0]
    steps = solve_shared(rows @ rows.mT, rows @ sides, 2, 0)[..., 0]
    assert_allclose(np.r_[steps[0, :3], steps[:, 3:].ravel()], expected)


@pytest.mark.parametrize("dof", [2.0, 6.0])
def test_the_loss_and_its_scale_are_students(dof):
    errors = 3 * np.random.default_rng(0).standard_t(3, size=20_000)
    squares, weights = errors[None, None] ** 2, np.ones((1, 1, len(errors)))
    scales = student_scales(squares, weights, np.array([1e-9]), dof)
    assert scales.item() == pytest.approx(stats.t.fit(errors, fdf=dof, floc=0)[2], rel=2e-3)
    loss = student_loss(squares, weights, scales, dof) + len(errors) * normalisation(dof)
    assert loss == pytest.approx(-2 * stats.t.logpdf(errors, dof, scale=scales).sum())


def test_the_descent_reaches_scipys_minimum():
    u, y = second_order(400, sensor=0.5)
    y[::37] += 30
    simulator = Simulator(
        Segments.of(Reader(False, 100).records(u, y), True), Orders(2, (2,), (1,))
    )
    start = np.array([1.2, -0.5, 0.7, 0.7, 0, 0, 0])
    fit = minimise(simulator, start[:5, None], start[None, 5:, None], 6.0, tolerance=1e-8)

    def errors(point):
        return (
            simulator.run(point[:5, None], point[None, 5:, None]) - simulator.segments.outputs
        ).ravel()

    options = {
        "loss": "cauchy",
        "f_scale": 6**0.5 * fit.scales.item(),
        "ftol": 1e-14,
        "xtol": 1e-14,
    }
    assert_allclose(
        fit.parameters.ravel(), optimize.least_squares(errors, start, **options).x[:5], atol=1e-6
    )


@pytest.mark.parametrize("outputs", [1, 2])
@pytest.mark.parametrize(
    "quantity",
    [lambda model: static_gains(model), lambda model: time_constants(model)[1:]],
    ids=["gain", "time"],
)
def test_the_derivatives_of_gains_and_time_constants(outputs, quantity):
    orders = Orders(3, (2, 1), (1, 4))
    point = 0.3 * np.random.default_rng(0).normal(size=(orders.width(outputs) + 1, outputs))

    def at(parameters):
        return quantity(Dynamics(orders, parameters[:-1].T, parameters[-1]))

    assert_allclose(
        at(point)[1], differentiated(lambda each: at(each)[0], point), rtol=1e-5, atol=1e-6
    )
