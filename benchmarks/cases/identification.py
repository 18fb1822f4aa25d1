"""The output-error fit beside SciPy's `least_squares`, and the whole search of `identify`.

The plant has two poles and two taps; its readings have 10% noise and 2% spikes. Both sides minimise
the Cauchy loss of the free run over the coefficients, the offset and the initial state.
"""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.optimize import least_squares
from scipy.signal import lfilter

import certest as ce
from benchmarks.harness import Case
from certest.identification.arx import Dynamics, Orders
from certest.identification.output_error.descent import minimise
from certest.identification.output_error.sensitivities import Simulator
from certest.identification.readings.records import Reader
from certest.identification.readings.segments import Segments

SCALE, DOF = 0.5, 6.0  # the scale is above the noise's, so that as a floor it is held fixed


def record(samples, warm_up):
    samples = 300 if warm_up else samples
    rng = np.random.default_rng(0)
    u = rng.normal(size=samples)
    y = lfilter([0, 1, 0.5], [1, -1.5, 0.7], u) + 0.43 * rng.normal(size=samples)
    y[rng.choice(samples, samples // 50)] += 10
    return u, y


def arx_start(u, y):
    """Least squares on the equations, and a state of 0: a, b, the offset and the state."""
    lagged = np.column_stack([y[1:-1], y[:-2], u[1:-1], u[:-2], np.ones(len(y) - 2)])
    return np.append(np.linalg.lstsq(lagged, y[2:])[0], [0, 0])


def delayed(signal, lag):
    return np.concatenate([np.zeros(lag), signal[: len(signal) - lag]])


def by_scipy(data, analytic):
    u, y = data
    drives = np.array([delayed(u, 1), delayed(u, 2), np.ones(len(u)), *np.eye(2, len(u))]) + 1e-120

    def run(point):
        return lfilter([1], [1, *-point[:2]], point[2:] @ drives)

    def jacobian(point):
        fed_back = run(point)
        signals = np.vstack([delayed(fed_back, 1), delayed(fed_back, 2), drives])
        return lfilter([1], [1, *-point[:2]], signals).T

    options = {"loss": "cauchy", "f_scale": SCALE * DOF**0.5, "ftol": 0.01 / len(u)}
    jac = jacobian if analytic else "2-point"
    with np.errstate(all="ignore"):
        return least_squares(lambda point: run(point) - y, arx_start(u, y), jac, **options).x[:4]


def from_the_same_start(data):
    segments = Segments.of(Reader(False, 0).records(*data), intercept=True)
    orders, start = Orders(2, (2,), (1,)), arx_start(*data)
    simulator = Simulator(replace(segments, floors=np.array([SCALE])), orders)
    parameters = segments.centred(Dynamics(orders, start[None, :4], start[4:5]))
    return minimise(simulator, parameters, np.zeros((1, 2, 1)), DOF, tolerance=0.01).parameters[
        :4, 0
    ]


def identified(data, *orders, **options):
    model = ce.identify(*data, *orders, **options)
    return np.append(model.a, model.b)


def at_given_orders(data):
    return identified(data, 2, 2, 1, method="output-error")


PEERS = {
    "least_squares": partial(by_scipy, analytic=False),
    "least_squares with its Jacobian": partial(by_scipy, analytic=True),
}
CASES = [
    *(
        Case(
            f"{name}, {samples:,} samples",
            partial(record, samples),
            ours,
            PEERS,
            partial(np.allclose, rtol=0, atol=tolerance),
        )
        for name, ours, tolerance in [
            ("output error from one start", from_the_same_start, 1e-3),
            ("identify at given orders, with its starts and faults", at_given_orders, 1e-2),
        ]
        for samples in (1_000, 10_000, 100_000, 1_000_000)
    ),
    *(
        Case(
            f"identify with the whole search, {samples:,} samples",
            partial(record, samples),
            identified,
        )
        for samples in (1_000, 10_000, 100_000, 1_000_000)
    ),
]
