"""A second-order plant, identified from records with noise and faults. All know its orders."""

import numpy as np
from scipy import optimize, signal

from certest.common.checks import Array
from certest.identification.identify_plant import identify
from certest.studies.rivals.linear_fits import least_squares
from certest.studies.rivals.scores import Answers, Named, about, scores, stacked

COEFFICIENTS = np.array([1.5, -0.7, 1, 0.5])  # of y[t-1], y[t-2], u[t-1] and u[t-2]
SPIKE_SHARE, FROZEN_SHARE = 0.02, 0.05


def simulated(disturbance: str, samples: int, noise: float, trials: int, seed: int) -> Named:
    """Return each trial's "u" and "y". The noise is uniform, in the sensor or in the equation.

    A faulty sensor also has spikes of 10 to 50, and freezes once.
    """
    rng = np.random.default_rng(seed)
    u, errors = rng.normal(size=(trials, samples)), rng.uniform(-noise, noise, (trials, samples))
    in_sensor = disturbance != "process noise"
    y = _run(COEFFICIENTS, u)
    y += errors if in_sensor else signal.lfilter([1], [1, *-COEFFICIENTS[:2]], errors)
    if disturbance == "faulty sensor":
        spikes = rng.choice([-1, 1], y.shape) * rng.uniform(10, 50, y.shape)
        y += spikes * (rng.random(y.shape) < SPIKE_SHARE)
        start = samples // 2
        y[:, start : start + round(FROZEN_SHARE * samples)] = y[:, start - 1, None]
    return {"u": u, "y": y, "noise": noise, "in_sensor": in_sensor, "truth": COEFFICIENTS}


def usual(data: Named, epsilon: float) -> Named:
    """Score least squares on the equations, and on the free run, which starts from the truth."""
    arx, output_error = [], []
    for u, y in zip(data["u"], data["y"], strict=True):
        lagged = np.column_stack([y[1:-1], y[:-2], u[1:-1], u[:-2]])
        arx.append(least_squares(lagged, y[2:], epsilon))
        fit = optimize.least_squares(lambda c, u, y: _run(c, u) - y, COEFFICIENTS, args=(u, y))
        # The intervals of the problem that is linearised at the fit.
        output_error.append(least_squares(fit.jac, fit.jac @ fit.x - fit.fun, epsilon))
    methods = {"least-squares ARX": arx, "plain output error": output_error}
    return scores({name: stacked(each) for name, each in methods.items()}, data)


def ours(data: Named, epsilon: float) -> Named:
    """Score `identify` with its standard errors, and its certified bounds where they apply."""
    fitted, certified = [], []
    for u, y in zip(data["u"], data["y"], strict=True):
        model = identify(u, y, na=2, nb=2, nk=1, fit_intercept=False)
        errors = model.standard_errors.to_numpy().ravel()
        fitted.append(about(model.coefficients.to_numpy().ravel(), errors, epsilon))
        if data["in_sensor"]:
            found = model.error_bounds(data["noise"], except_faults=True)
            certified.append(Answers(None, found.lower, found.upper, "all", True))
    methods = {"certest": fitted, "certest, certified": certified}
    return scores({name: stacked(each) for name, each in methods.items() if each}, data)


def _run(coefficients: Array, u: Array) -> Array:
    return np.asarray(signal.lfilter([0, *coefficients[2:]], [1, *-coefficients[:2]], u))
