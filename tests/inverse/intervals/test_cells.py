"""Each observation's own error bars, and missing readings."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import nnls

import certest as ce
from tests.inverse.intervals.models import MODELS, STACK, A, M, N

P, U, X = ce.Polyhedron, ce.Uncertainty, np.array([0.5, 0.3, 0.2])
RNG = np.random.default_rng(0)
SIGMA = 10 ** RNG.uniform(-3, -1.5, (6, M))
PRESENT = RNG.random((6, M)) < np.c_[[1, 1, 0.8, 0.8, 0.7, 0.7]]
OMEGA = RNG.normal(A @ X, SIGMA)
GAPPED = np.where(PRESENT, OMEGA, np.nan)


def assert_alike(found, own):
    room = 0.03 * (own.upper - own.lower)  # the levels of absent readings are left unspent
    for name in ("lower", "estimate", "upper"):
        assert (np.abs(getattr(found, name) - getattr(own, name)) <= room).all()


@pytest.mark.parametrize("signals", [P.simplex(N), P.nonnegative(N)], ids=["simplex", "cone"])
@pytest.mark.parametrize("size", [0, 1])
@pytest.mark.parametrize("simultaneous", [True, False])
def test_each_observation_gets_what_its_own_design_would_give(signals, size, simultaneous):
    def designed(rows, noise):
        stated = U.entrywise(0.02 * size * A[rows]) + U.dense(size * STACK[:, rows])
        problem = ce.InverseProblem(A[rows], None, stated, noise=noise, signals=signals)
        return ce.design_intervals(problem, 0.05, simultaneous, X)

    found = designed(slice(None), ce.Gaussian(0.01)).recover_checked(
        GAPPED, sigma=SIGMA, missing="drop"
    )
    for at, rows in enumerate(PRESENT):
        own = designed(rows, ce.Gaussian(1, covariance=SIGMA[at, rows] ** 2))
        assert_alike(found[at], own.recover_checked(OMEGA[at, rows]))


def test_the_estimate_is_weighted_nnls():
    found = (
        MODELS["gaussian"]
        .design(P.nonnegative(N))
        .recover_checked(GAPPED, sigma=SIGMA, missing="drop")
    )
    weights = PRESENT / SIGMA
    usual = [nnls(w[:, None] * A, w * row)[0] for w, row in zip(weights, OMEGA, strict=True)]
    is_well_posed = np.ptp([found.lower, found.upper], axis=0).max(axis=1) < 0.2
    assert is_well_posed.sum() == 5
    np.testing.assert_allclose(
        found.estimate[is_well_posed], np.array(usual)[is_well_posed], atol=1e-8
    )


@pytest.mark.parametrize("name", [n for n in MODELS if "repeat" not in n and n != "normalised"])
def test_every_model_takes_missing_readings(name):
    model, rng = MODELS[name], np.random.default_rng(1)
    omega = np.where(np.arange(M) == rng.integers(M, size=(40, 1)), np.nan, model.draw(X, rng, 40))
    found = model.design(P.nonnegative(N)).recover_checked(omega, missing="drop")
    assert ((found.lower > X) | (found.upper < X) | found.contradicts[:, None]).any(1).mean() <= 0.1
    assert np.median(found.upper - found.lower) < 1.2 * model.widest


def test_an_observation_with_too_few_readings_gets_what_they_show():
    problem = ce.InverseProblem(np.eye(2), noise=ce.Gaussian(0.01), signals=P.nonnegative(2))
    found = ce.design_intervals(problem).recover_checked(
        [[1, np.nan], [np.nan] * 2], missing="drop"
    )
    np.testing.assert_allclose(found.lower, [[1, 0], [0, 0]], atol=0.05)
    np.testing.assert_allclose(found.upper, [[1, np.inf], [np.inf] * 2], atol=0.05)


def test_a_frame_of_sigma_is_matched_by_name():
    names = list("abcdefghij")
    estimator = replace(MODELS["gaussian"].design(), notes={"observations": names})
    shuffled = pd.DataFrame(SIGMA, columns=names).iloc[:, ::-1]
    found = [estimator.recover_checked(OMEGA, sigma=each).upper for each in (shuffled, SIGMA)]
    np.testing.assert_array_equal(*found)


@pytest.mark.parametrize(
    ("name", "omega", "options", "message"),
    [
        ("gaussian", GAPPED, {}, 'missing="drop"'),
        ("gaussian", OMEGA, {"missing": "skip"}, "missing must be one of"),
        ("gaussian", OMEGA, {"sigma": SIGMA[:2]}, "omega's shape"),
        ("gaussian", OMEGA, {"sigma": 0 * SIGMA}, "must be positive"),
        ("gaussian", OMEGA, {"sigma": GAPPED}, "is nan for reading"),
        ("correlated", OMEGA, {"sigma": SIGMA}, "uncorrelated"),
        ("few counts", np.ones(M), {"sigma": 1}, "uncorrelated"),
        ("normalised", GAPPED, {"missing": "drop"}, "divided by their sum"),
        ("fresh repeats", GAPPED[2:], {"missing": "drop"}, "Repeats take neither"),
    ],
)
def test_a_mistake_is_named(name, omega, options, message):
    with pytest.raises(ValueError, match=message):
        MODELS[name].design().recover_checked(omega, **options)


def test_own_error_bars_go_with_summaries():
    stated = ce.Uncertainty.summaries(A, 0.01 * A, 9, resolution=0)
    problem = ce.InverseProblem(A, None, stated, noise=ce.Gaussian(0.01), signals=P.simplex(N))
    estimator, omega = ce.design_intervals(problem), A @ [0.5, 0.3, 0.2]
    own, usual = estimator.recover_checked(omega, sigma=0.01), estimator.recover_checked(omega)
    np.testing.assert_allclose([own.lower, own.upper], [usual.lower, usual.upper], 1e-6)


def test_own_error_bars_may_depend_on_the_matrix_although_the_stated_sigma_is_zero():
    errors, x = ce.Uncertainty.entrywise([[0.1]]), P.box(0.5, [1.5])
    own, usual = (
        ce.design_intervals(
            ce.InverseProblem([[1]], None, errors, noise=ce.SubGaussian(sigma), signals=x)
        ).recover_checked([1], sigma=0.05)
        for sigma in (0, 0.05)
    )
    np.testing.assert_allclose([own.lower, own.upper], [usual.lower, usual.upper], 1e-3)
