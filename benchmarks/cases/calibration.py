"""Calibrated recovery beside partial least squares (PLS), on simulated spectra of mixtures.

The spectra have gains and an interferent that the matrix lacks. Each answer is the r.m.s. error on
new mixtures. PLS gives no intervals, and counts if its error is no more than a tenth below ours.
"""

import warnings
from dataclasses import dataclass
from functools import partial

import numpy as np
from sklearn.cross_decomposition import PLSRegression
from sklearn.model_selection import GridSearchCV

import certest as ce
from benchmarks.harness import Case

READINGS, SOURCES, SAMPLES, SIGMA = 200, 3, 40, 0.005


@dataclass
class Mixtures:
    problem: object
    standards: tuple
    spectra: np.ndarray
    shares: np.ndarray
    calibrated: object = None
    pls: object = None

    def error(self, estimates):
        return np.sqrt(np.mean((estimates - self.shares) ** 2))


def mixtures(count, tiny, fitted=False):
    rng, rows = np.random.default_rng(0), SAMPLES + (10 if tiny else count)
    axis = np.linspace(0, 1, READINGS)[:, None]
    bands = np.exp(-(((axis - [0.3, 0.45, 0.6, 0.5]) / [0.1, 0.15, 0.1, 0.3]) ** 2))
    A, interferent = bands[:, :SOURCES], bands[:, SOURCES]
    shares = rng.dirichlet([3] * SOURCES, rows)
    spectra = shares @ (A * [1.2, 1.0, 0.9]).T + rng.uniform(0, 0.1, (rows, 1)) * interferent
    spectra += rng.normal(0, SIGMA, spectra.shape)
    problem = ce.InverseProblem(A, noise=ce.Gaussian(SIGMA), signals=ce.Polyhedron.simplex(SOURCES))
    standards = spectra[:SAMPLES], shares[:SAMPLES]
    case = Mixtures(problem, standards, spectra[SAMPLES:], shares[SAMPLES:])
    if fitted:
        case.calibrated, case.pls = calibrated(case), cross_validated_pls(case)
    return case


def calibrated(case):
    return ce.design_intervals(case.problem).calibrate(*case.standards)


def cross_validated_pls(case):
    grid, scoring = {"n_components": range(1, 11)}, "neg_mean_squared_error"
    search = GridSearchCV(PLSRegression(scale=False), grid, scoring=scoring, cv=10)
    return search.fit(*case.standards).best_estimator_


def with_intervals(case):
    return case.error((case.calibrated or calibrated(case)).recover_checked(case.spectra).estimate)


def estimates_alone(case):
    warnings.simplefilter("ignore", ce.ModelContradictionWarning)  # a few lie outside the standards
    return case.error(case.calibrated.recover(case.spectra))


def by_pls(case):
    return case.error((case.pls or cross_validated_pls(case)).predict(case.spectra))


def as_accurate(ours, peer):
    return ours <= 1.1 * peer


CASES = [
    Case(
        f"calibrate on {SAMPLES} spectra, and recover 1,000 with intervals",
        partial(mixtures, 1000),
        with_intervals,
        {"PLS, by ten-fold cross-validation": by_pls},
        as_accurate,
    ),
    *(
        Case(
            f"20,000 further spectra, {name}",
            partial(mixtures, 20_000, fitted=True),
            ours,
            {"PLS": by_pls},
            as_accurate,
        )
        for name, ours in (("with intervals", with_intervals), ("estimates alone", estimates_alone))
    ),
]
