"""A force read by redundant gauges, whose sensitivities have tolerances and some of which fail."""

import numpy as np

from certest.common.checks import Array
from certest.inverse.intervals.interval_design import design_intervals
from certest.inverse.models.noise import Bounded
from certest.inverse.models.polyhedra import Polyhedron
from certest.inverse.models.problem import InverseProblem
from certest.inverse.models.uncertainty import Uncertainty
from certest.studies.rivals.linear_fits import huber, least_squares
from certest.studies.rivals.scores import Answers, Named, recovered, scores, stacked

GAUGES = 16
RANGE = 10.0  # of each of the force's three components
CUTOFF = 3.0  # of the largest normalised residual


def simulated(
    gains: str, tolerance: float, noise: float, bad: int, trials: int, seed: int
) -> Named:
    """Return the nominal "A", the "limits" of its errors, and each trial's "truth" and "readings".

    Sensitivities are "scattered" uniformly within the relative `tolerance`; or they "drift", all by
    one such factor, as with temperature. `bad` gauges add an error of 0.1 to 10.
    """
    rng = np.random.default_rng(seed)
    A = rng.normal(size=(GAUGES, 3))
    A /= np.linalg.norm(A, axis=1, keepdims=True)
    truth = rng.uniform(-RANGE / 2, RANGE / 2, (trials, 3))
    readings = rng.uniform(-noise, noise, (trials, GAUGES))
    faults = rng.choice([-1, 1], readings.shape) * 10 ** rng.uniform(-1, 1, readings.shape)
    readings += faults * (rng.random(readings.shape).argsort(axis=1) < bad)
    shape = (trials, GAUGES, 3) if gains == "scattered" else (trials, 1, 1)
    readings += np.matvec(A * (1 + rng.uniform(-tolerance, tolerance, shape)), truth)
    limits = tolerance * np.abs(A)
    return {"A": A, "limits": limits, "noise": noise, "truth": truth, "readings": readings}


def usual(data: Named, epsilon: float) -> Named:
    """Score least squares, alone and after the usual test for bad data, and Huber's fit."""
    A, readings = data["A"], data["readings"]
    methods = {
        "least squares": [least_squares(A, y, epsilon) for y in readings],
        "least squares, bad data removed": [_after_testing(data, y, epsilon) for y in readings],
        "Huber": [huber(A, y, epsilon) for y in readings],
    }
    return scores({name: stacked(each) for name, each in methods.items()}, data)


def ours(data: Named, epsilon: float, allowed: int) -> Named:
    """Score intervals that allow for so many bad gauges."""
    problem = InverseProblem(
        data["A"],
        uncertainty=Uncertainty.tolerance(data["limits"]),
        noise=Bounded(data["noise"]),
        signals=Polyhedron.box(-RANGE, np.full(3, RANGE)),
    )
    estimator = design_intervals(problem, epsilon, outliers=allowed)
    return scores({"certest": recovered(estimator, data["readings"])}, data)


def _after_testing(data: Named, y: Array, epsilon: float) -> Answers:
    """Weighted least squares, dropping the worst reading while its normalised residual is large.

    The variances are those of uniform errors within the limits, at the fit so far.
    """
    A, kept = data["A"], np.arange(len(y))
    x = np.linalg.lstsq(A, y)[0]
    while True:
        deviations = np.sqrt((data["noise"] ** 2 + data["limits"][kept] ** 2 @ x**2) / 3)
        X, weighted = A[kept] / deviations[:, None], y[kept] / deviations
        inverse = np.linalg.pinv(X)
        x = inverse @ weighted
        normalised = np.abs(weighted - X @ x) / np.sqrt(1 - np.diag(X @ inverse))
        if normalised.max() <= CUTOFF or len(kept) <= len(y) // 2:
            return least_squares(X, weighted, epsilon)
        kept = np.delete(kept, normalised.argmax())
