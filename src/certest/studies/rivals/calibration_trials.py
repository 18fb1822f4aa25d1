"""Spectra whose declared model may be wrong, with fresh standards of known truth in each trial."""

from dataclasses import replace

import numpy as np
from sklearn.cross_decomposition import PLSRegression

from certest.common.checks import Array
from certest.inverse.intervals.interval_design import design_intervals
from certest.inverse.models.noise import Gaussian
from certest.inverse.models.polyhedra import Polyhedron
from certest.inverse.models.problem import InverseProblem
from certest.studies.rivals.linear_fits import least_squares
from certest.studies.rivals.scores import Answers, Named, about, recovered, scores, stacked

WAVELENGTHS = np.linspace(0, 1, 30)
GAINS = np.array([1.25, 1.0, 0.8])
NOISE = 0.01
MOST_COMPONENTS = 6
FOLDS = 5


def simulated(fault: str, standards: int, trials: int, seed: int) -> Named:
    """Return "A", and each trial's "standards" with their "known" heights, "readings" and "truth".

    The `fault` that A lacks is "none", "gains" on its columns, or a broad "interferent".
    """
    rng = np.random.default_rng(seed)
    A = np.exp(-(((WAVELENGTHS[:, None] - [0.3, 0.5, 0.7]) / 0.15) ** 2))
    heights = rng.uniform(0.2, 1, (trials, standards + 1, 3))
    spectra = heights @ (A * GAINS if fault == "gains" else A).T
    spectra += rng.normal(0, NOISE, spectra.shape)
    if fault == "interferent":
        shape = np.exp(-(((WAVELENGTHS - 0.45) / 0.3) ** 2))
        spectra += rng.uniform(0, 0.2, (trials, standards + 1, 1)) * shape
    known = {"standards": spectra[:, 1:], "known": heights[:, 1:]}
    return {"A": A, "fault": fault, "readings": spectra[:, 0], "truth": heights[:, 0], **known}


def usual(data: Named, epsilon: float) -> Named:
    """Score least squares with the declared matrix, and PLS on the standards."""
    trials = zip(data["standards"], data["known"], data["readings"], strict=True)
    methods = {
        "least squares": [least_squares(data["A"], y, epsilon) for y in data["readings"]],
        "PLS": [partial_least_squares(*trial, epsilon) for trial in trials],
    }
    return scores({name: stacked(each) for name, each in methods.items()}, data)


def partial_least_squares(standards: Array, known: Array, y: Array, epsilon: float) -> Answers:
    """With the number of components, and the standard errors, from cross-validation."""
    folds, errors = np.arange(len(known)) % FOLDS, np.empty((MOST_COMPONENTS, *known.shape))
    for held in folds == np.arange(FOLDS)[:, None]:
        errors[:, held] = _nested(standards[~held], known[~held], standards[held]) - known[held]
    deviations = np.sqrt(np.mean(errors**2, axis=1))
    best = deviations.sum(axis=1).argmin()
    estimate = _nested(standards, known, y[None])[best, 0]
    return about(estimate, deviations[best], epsilon, len(known) - 1)


def _nested(standards: Array, known: Array, new: Array) -> Array:
    """(components, new, 3): the predictions with the first component, the first two, and so on."""
    model = PLSRegression(MOST_COMPONENTS, scale=False, tol=1e-4).fit(standards, known)
    terms = model.transform(new).T[..., None] * model.y_loadings_.T[:, None]
    return np.asarray(known.mean(axis=0) + np.cumsum(terms, axis=0))


def ours(data: Named, epsilon: float) -> Named:
    """Score the declared model's intervals, which are certified if it is right, and calibration."""
    problem = InverseProblem(data["A"], noise=Gaussian(NOISE), signals=Polyhedron.nonnegative(3))
    estimator, readings = design_intervals(problem, epsilon), data["readings"]
    before = stacked([recovered(estimator, y) for y in readings])
    trials = zip(data["standards"], data["known"], readings, strict=True)
    after = [recovered(estimator.calibrate(standards, known), y) for standards, known, y in trials]
    methods = {
        "certest, uncalibrated": replace(before, certified=data["fault"] == "none"),
        "certest, calibrated": stacked(after),
    }
    return scores(methods, data)
