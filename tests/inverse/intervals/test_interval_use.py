"""Interval estimators as users meet them: estimates, diagnoses, files and refusals."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.optimize import nnls

import certest as ce
from certest.inverse.models.noise import AdditiveNoise
from certest.inverse.models.tails import FINITE_VARIANCE
from tests.inverse.intervals.models import MODELS, SIGNALS, A, M, N

P, X = ce.Polyhedron, np.array(SIGNALS["interior"])
BLUR = ce.convolution_matrix((40, 40), np.exp(-0.5 * (np.arange(-6, 7) / 2) ** 2) / 5, 6)


def relative_error(problem, omega, truths, usual):
    estimator = ce.design_intervals(problem, time_limit=0)
    errors = estimator.recover_checked(omega).estimate - truths
    return np.linalg.norm(errors) / np.linalg.norm(usual - truths)


@pytest.mark.parametrize("shape", ["spikes", "steps"])
def test_spikes_and_steps_are_estimated_as_well_as_by_nnls(shape):
    rng, spikes = np.random.default_rng(0), np.zeros((6, 40))
    for row in spikes:
        row[rng.choice(np.arange(4, 36), 3, replace=False)] = rng.uniform(0.5, 1, 3)
    L, signals = np.eye(40), P.nonnegative(40)
    if shape == "steps":
        L, signals = np.tri(40), signals & P.increasing(40)
    omega = spikes @ (BLUR @ L).T + 0.003 * rng.normal(size=spikes.shape)
    usual = np.array([L @ nnls(BLUR @ L, row, maxiter=10**4)[0] for row in omega])
    problem = ce.InverseProblem(BLUR, noise=ce.Gaussian(0.003), signals=signals)
    assert relative_error(problem, omega, spikes @ L.T, usual) < 1.25


def test_a_spectrum_from_few_counts_is_estimated_as_well_as_by_mlem():
    grid, rng = np.linspace(0, 1, 30), np.random.default_rng(1)
    response = np.exp(-(((np.linspace(0, 1, 7)[:, None] - grid) / 0.3) ** 2))
    truth = 300 * (0.2 + np.exp(-(((grid - 0.7) / 0.15) ** 2)))
    counts, usual = rng.poisson(response @ truth, (8, 7)), np.ones((8, 30))
    for _ in range(200):
        usual *= (counts / (usual @ response.T)) @ response / response.sum(axis=0)
    problem = ce.InverseProblem(response, noise=ce.Poisson(), signals=P.nonnegative(30))
    assert relative_error(problem, counts, truth, usual) < 1.25


def test_one_clear_source_is_told_although_the_others_are_alike():
    problem = ce.InverseProblem(
        [[-30, -10, -10, -12], [6, 9, 14, 12]],
        uncertainty=ce.Uncertainty.entrywise([[1, 1.5, 1.5, 1.5], [2, 2, 2, 2]]),
        noise=ce.Gaussian(0.2),
        signals=P.simplex(4),
    )
    found = ce.design_intervals(problem).recover_checked([[-30, 6], [-10, 11]])
    assert found.lower[0, 0] > 0.8
    assert found.upper[1, 0] < 0.2
    np.testing.assert_allclose(found.estimate[:, 0], [1, 0], atol=0.03)


@pytest.mark.parametrize("name", ["gaussian", "entrywise", "tolerance"])
def test_a_contradiction_names_its_reading_and_a_noise_that_fits(name):
    estimator, omega = MODELS[name].design(), A @ X + 0.6 * (np.arange(M) == 4)
    found, diagnosis = estimator.recover_checked(omega), estimator.diagnose(omega)
    assert found.contradicts
    np.testing.assert_array_equal([found.lower, found.upper], [[0] * N, [1] * N])
    assert (diagnosis.misfit > 1, diagnosis.worst[0]) == (True, "reading 5")
    assert "times its limit" in str(diagnosis)
    for factor, contradicts in [(1.01, False), (0.85, True)]:
        noise = estimator.problem.noise.scaled(factor * diagnosis.noise_factor)
        noisier = ce.design_intervals(replace(estimator.problem, noise=noise))
        assert noisier.recover_checked(omega).contradicts == contradicts
    assert not estimator.diagnose(A @ X).contradicts


@pytest.mark.parametrize("kind", ["intervals", "radius"])
def test_repeats_that_disagree_contradict_the_model(kind):
    problem = ce.InverseProblem(A, noise=ce.Gaussian(0.01), signals=ce.Ellitope.ball(N, 2))
    design = ce.design_intervals if kind == "intervals" else ce.design_repeated
    estimator = design(problem, samples=2, redrawn=False)
    alike = A @ X + 0.01 * np.random.default_rng(2).normal(size=(200, 2, M))
    assert estimator.recover_checked(alike).contradicts.mean() <= 0.05
    assert estimator.recover_checked([A @ X, A @ X[::-1]]).contradicts


@pytest.mark.parametrize("name", MODELS)
def test_a_saved_estimator_gives_the_same_intervals(name, tmp_path):
    estimator = MODELS[name].design(P.nonnegative(N) & P.l1_ball(N, 2) & ce.Ellitope.ball(N, 3))
    omega = MODELS[name].draw(X, np.random.default_rng(3), 2)
    estimator.save(tmp_path / "e.npz")
    loaded = ce.load(tmp_path / "e.npz")
    assert loaded.summary() == estimator.summary()
    found, expected = loaded.recover_checked(omega), estimator.recover_checked(omega)
    for name in ("estimate", "lower", "upper", "contradicts", "suspects"):
        np.testing.assert_equal(getattr(found, name), getattr(expected, name))


def test_a_file_cannot_overspend_epsilon(tmp_path):
    replace(MODELS["gaussian"].design(), contrast_share=1.5).save(tmp_path / "e.npz")
    with pytest.raises(ValueError, match="broken certificate"):
        ce.load(tmp_path / "e.npz")


@pytest.mark.parametrize("design", [ce.design_intervals, ce.design_linear])
def test_frames_are_matched_by_name(design):
    names, omega = [f"band {letter}" for letter in "abcdefghij"], A @ X
    estimator = replace(design(MODELS["gaussian"].design().problem), notes={"observations": names})
    shuffled = {"site": ["weir"]} | {
        n.upper(): [v] for n, v in zip(names[::-1], omega[::-1], strict=True)
    }
    expected, series = estimator.recover(omega), pd.Series(omega, names).iloc[::-1]
    for given in (pd.DataFrame(shuffled), pl.DataFrame(shuffled), series, series.to_frame()):
        np.testing.assert_allclose(estimator.recover(given).ravel(), expected)
    with pytest.raises(ValueError, match="lacks the estimator's observations 'band j'"):
        estimator.recover(pd.DataFrame(shuffled).drop(columns="BAND J"))


@dataclass(frozen=True, eq=False)
class Unheard(AdditiveNoise):
    tails = FINITE_VARIANCE


@pytest.mark.parametrize(
    "change",
    [
        {"noise": ce.Poisson()},
        {"noise": ce.Bounded(0.1)},
        {"noise": Unheard(0.1)},
        {"signals": P.nonnegative(N)},
        {"signals": ce.Ellitope.ball(N) & ce.Ellitope.ball(N, 1, 0.1)},
        {"uncertainty": ce.Uncertainty.tolerance(0.02 * A)},
        {"uncertainty": ce.Uncertainty.summaries(A, 0.01 * A, 12)},
    ],
)
def test_estimators_with_a_radius_say_which_one_can(change):
    problem = replace(MODELS["gaussian"].design().problem, **change)
    for design in (ce.design_linear, ce.design_polyhedral, ce.compare):
        with pytest.raises(ValueError, match="design_intervals"):
            design(problem)
    assert not ce.design_intervals(problem).preview(X).contradicts


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: MODELS["gaussian"].design(P.simplex(N) & P.l1_ball(N, 0.5)), "contradict"),
        (lambda: MODELS["gaussian"].design(P([[1, 1, 0], [-1, -1, 0]], [0, -1])), "contradict"),
        (lambda: MODELS["gaussian"].design(outliers=5), "fewer than half"),
        (lambda: MODELS["gaussian"].design(typical=[1, 2]), "typical must have 3"),
        (lambda: MODELS["gaussian"].design(samples=3), "redrawn must be"),
        (lambda: MODELS["gaussian"].design().recover(A @ X + 1j), "omega is complex"),
        (lambda: MODELS["few counts"].design().recover(A @ X), "are counts"),
        (lambda: MODELS["normalised"].design().recover(-A @ X), "no positive sum"),
        (lambda: P.simplex(3) & P.simplex(4), "one dimension"),
        (lambda: P(np.eye(2), None), "go together"),
    ],
)
def test_a_mistake_is_named(attempt, message):
    with pytest.raises(ValueError, match=message):
        attempt()


def test_a_long_run_reports_its_progress():
    problem = ce.InverseProblem(
        np.eye(3), noise=ce.Gaussian(0.01), signals=ce.Polyhedron.simplex(3)
    )
    omega, reports = np.random.default_rng(0).dirichlet(np.ones(3), 5000), []
    ce.design_intervals(problem).recover_checked(omega, reports.append)
    assert len(reports) > 1
    assert (np.diff(reports) > 0).all()
    assert reports[-1] == len(omega)
