"""`identify` beside SIPPY's N4SID over nine orders, and at given orders beside SciPy.

SIPPY is optional: `pip install sippy_unipi`. SciPy's `least_squares` minimises Huber's loss of the
free run over the coefficients, the offset and the initial state, from one start.
"""

from functools import partial
from importlib.util import find_spec

import numpy as np
from scipy.optimize import least_squares
from scipy.signal import dlsim, lfilter

import certest as ce
from benchmarks.harness import Case

NOISE = 0.43  # a tenth of the second-order plant's response


def record(samples, warm_up):
    """Two poles and two taps, with 10% noise and 2% spikes."""
    samples = 300 if warm_up else samples
    rng = np.random.default_rng(0)
    u = rng.normal(size=samples)
    y = lfilter([0, 1, 0.5], [1, -1.5, 0.7], u) + NOISE * rng.normal(size=samples)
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

    options = {"loss": "huber", "f_scale": 2.5 * NOISE, "ftol": 0.01 / len(u)}
    jac = jacobian if analytic else "2-point"
    with np.errstate(all="ignore"):
        return least_squares(lambda point: run(point) - y, arx_start(u, y), jac, **options).x[:4]


def identified(data, *orders, **options):
    model = ce.identify(*data, *orders, **options)
    return np.append(model.a, model.b)


def at_given_orders(data):
    return identified(data, 2, 2, 1, method="output-error")


def disturbed_plant(samples, inputs, outputs, warm_up):
    """Six states, with sensor noise and a slow disturbance. The inputs go on past the outputs."""
    samples, rng = 300 if warm_up else samples, np.random.default_rng(0)
    u = np.repeat(rng.normal(size=(samples // 2, inputs)), 3, axis=0)
    driven = zip(np.linspace(0.3, 0.95, 6), rng.normal(size=(6, inputs)) @ u.T, strict=True)
    states = np.array([lfilter([0, 1 - pole], [1, -pole], drive) for pole, drive in driven])
    truth = (rng.normal(size=(outputs, 6)) @ states).T
    white, slow = rng.normal(size=(2, samples, outputs))
    errors = 0.05 * white + lfilter([0.03], [1, -0.95], slow, axis=0)
    return u, truth[:samples] + truth.std(axis=0) * errors, truth[samples:]


def percent_fit(truth, run):
    return 100 * np.mean(1 - np.linalg.norm(truth - run, axis=0) / np.linalg.norm(truth, axis=0))


def searched(data):
    u, y, later = data
    return percent_fit(later, ce.identify(u[: len(y)], y).simulate(u, y)[len(y) :])


def by_sippy(data):
    """Fit nine orders and run only the sixth, which is the plant's: SIPPY is spared the choice."""
    from sippy_unipi import system_identification

    u, y, later = data
    found = [
        system_identification(y.T.copy(), u[: len(y)].T.copy(), "N4SID", SS_fixed_order=order)
        for order in range(1, 10)
    ][5]
    return percent_fit(later, dlsim((found.A, found.B, found.C, found.D, 1), u)[1][len(y) :])


SCIPY = {
    "least_squares": partial(by_scipy, analytic=False),
    "least_squares with its Jacobian": partial(by_scipy, analytic=True),
}
SIPPY = {"SIPPY's N4SID, nine orders": by_sippy} if find_spec("sippy_unipi") else {}
SIZES = (1_000, 10_000, 100_000, 1_000_000)
CASES = [
    *(
        Case(
            f"identify with the whole search, {samples:,} samples, {inputs} in and {outputs} out",
            partial(disturbed_plant, samples, inputs, outputs),
            searched,
            SIPPY,
            lambda ours, peer: ours > peer - 3,  # in points of the fit to new data
        )
        for samples, inputs, outputs in [(4_000, 1, 1), (1_200, 3, 6), (2_500, 5, 2), (6_000, 3, 3)]
    ),
    *(
        Case(
            f"identify at given orders, with its starts and faults, {samples:,} samples",
            partial(record, samples),
            at_given_orders,
            SCIPY,
            partial(np.allclose, rtol=0, atol=1e-2),
        )
        for samples in SIZES
    ),
    *(
        Case(
            f"identify with the whole search, {samples:,} samples",
            partial(record, samples),
            identified,
        )
        for samples in SIZES
    ),
]
