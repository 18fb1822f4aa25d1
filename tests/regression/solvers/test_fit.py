"""The native solvers reach the optimum of independent ones, and their gap is a true bound."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning

from certest.regression.solvers import absolute_deviations, folding, newton, refinement
from tests.regression.estimators.fit_oracles import (
    by_cvxpy,
    contaminated,
    exact_objective,
    least_deviations_by_highs,
    objective,
    plain,
    stacked,
    with_ones,
)

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
LOSSES = [(1, 2), (12, 1), (3, 1), (3, 1.25), (3, 2), (2, 3), (3, np.inf)]


@pytest.mark.parametrize(("outputs", "norm"), LOSSES)
@pytest.mark.parametrize("dead_zone", [0, 0.8])
def test_each_loss_reaches_the_optimum_of_cvxpy(outputs, norm, dead_zone):
    X, Y = contaminated(30, 2, outputs)
    weights = np.random.default_rng(1).uniform(0.2, 3, len(X))
    fit = plain(norm, dead_zone).fit(X, Y, weights)
    peer = objective(X, Y, by_cvxpy(X, Y, norm, dead_zone, weights), norm, dead_zone, weights)
    assert fit.objective_ == pytest.approx(objective(X, Y, stacked(fit), norm, dead_zone, weights))
    assert fit.objective_ == pytest.approx(peer, rel=1e-7)
    assert fit.objective_ - peer <= fit.certificate().gap < 1e-9 * peer


def draw_family(family, rows, rng):
    X, noise = rng.normal(size=(rows, 3)), rng.normal(size=rows)
    if family == "heavy-tailed":
        X, noise = rng.standard_cauchy(X.shape), rng.standard_cauchy(rows)
    elif family == "tied":
        X, noise = X.round(), noise.round()
    elif family == "rare categories":
        X = np.zeros_like(X)
        X[:2, 0], X[2:33, 1], X[::2, 2] = 1, 1, 1
    elif family == "ill-conditioned":
        X[:, 1] = X[:, 0] + 1e-5 * X[:, 1]
    elif family == "uneven noise":
        noise *= np.exp(2 * X[:, 0])
    elif family == "sorted":
        X = np.sort(X, axis=0)
    noise[::10] += 100 * rng.random(len(noise[::10]))
    return X, 1 + X.sum(axis=1) + noise


@pytest.mark.parametrize(
    "family",
    [
        "normal",
        "heavy-tailed",
        "tied",
        "rare categories",
        "ill-conditioned",
        "uneven noise",
        "sorted",
    ],
)
def test_folding_rows_loses_nothing(family):
    X, y = draw_family(family, 6500, np.random.default_rng(0))
    fit = plain().fit(X, y)
    assert fit.objective_ == pytest.approx(least_deviations_by_highs(X, y), rel=1e-10)


def test_a_band_that_is_too_narrow_is_widened(monkeypatch):
    X, y = draw_family("normal", 20_000, np.random.default_rng(1))
    expected = plain().fit(X, y)
    monkeypatch.setattr(folding, "MARGIN", 0.01)
    monkeypatch.setattr(folding, "BAND_PER_COLUMN", 2)
    monkeypatch.setattr(refinement, "MAX_PASSES", 1)
    assert_allclose(stacked(plain().fit(X, y)), stacked(expected), rtol=1e-12)


def test_a_dead_zone_on_many_rows_is_two_shifted_copies():
    X, y = draw_family("normal", 3300, np.random.default_rng(2))
    doubled = least_deviations_by_highs(np.vstack([X, X]), np.append(y - 0.5, y + 0.5))
    fit = plain(dead_zone=0.5).fit(X, y)
    assert fit.objective_ == pytest.approx(doubled / 2 - 0.5 * len(y), rel=1e-10)


@pytest.mark.parametrize("noise", [0, 1e-12, 1e-8])
def test_many_rows_with_next_to_no_noise_are_fitted_to_that_noise(noise):
    rng = np.random.default_rng(3)
    X = rng.normal(size=(30_000, 3))
    y = 1 + X @ [2, -3, 4] + noise * rng.normal(size=len(X))
    y[::4] = 1e9
    error = stacked(plain().fit(X, y))[:, 0] - [2, -3, 4, 1]
    assert np.abs(error).max() <= noise + 2e-15


def test_many_responses_equal_their_own_fits():
    X, Y = contaminated(90, 1, 400)
    Y *= np.logspace(-30, 30, 400)
    Y[:, 7] = 0
    together = stacked(plain(norm=1).fit(X, Y))
    for column in [0, 7, 181, 182, 399]:
        alone = stacked(plain().fit(X, Y[:, column]))
        assert_allclose(together[:, [column]], alone, rtol=1e-11)


@pytest.mark.parametrize(("outputs", "norm"), [(1, 1), (3, 2), (3, np.inf)])
@pytest.mark.parametrize("steps", [1, 3])
def test_a_solver_cut_short_warns_and_its_gap_still_holds(monkeypatch, outputs, norm, steps):
    X, Y = contaminated(40, 2, outputs)
    least = objective(X, Y, by_cvxpy(X, Y, norm), norm)
    monkeypatch.setattr(absolute_deviations, "MAX_STEPS", steps)
    monkeypatch.setattr(newton, "MAX_STEPS", steps)
    monkeypatch.setattr(refinement, "MAX_PASSES", 1)
    with pytest.warns(ConvergenceWarning, match="duality gap"):
        fit = plain(norm).fit(X, Y)
    assert 0 < fit.objective_ - least <= fit.certificate().gap <= fit.gap_


@pytest.mark.parametrize(("outputs", "norm"), [(1, 1), (2, 1), (2, np.inf)])
@pytest.mark.parametrize("shift", [0, 1.7e9])
def test_the_gap_is_small_and_true_beside_fill_values(outputs, norm, shift):
    """No rival's exact loss is lower by more than the gap, though both are near 1e37."""
    X, Y = contaminated(41, 1, outputs)
    X = (X + shift) - shift
    Y[:3] = 1e3
    rival = by_cvxpy(X, Y, norm)
    Y[:3] = 9.97e36
    fit = plain(norm).fit(X + shift, Y)
    excess = exact_objective(X + shift, Y, stacked(fit), norm) - exact_objective(X, Y, rival, norm)
    assert excess <= fit.certificate().gap < (1e-3 if shift else 1e-7)


def test_the_gap_is_absolute():
    fit = plain().fit(None, [0] * 20 + [1e12])
    assert fit.intercept_ == 0
    assert fit.certificate().error_bound(noise=0, outliers=1) < 1e-12


@pytest.mark.parametrize("seed", range(150))
def test_awkward_problems_converge_to_a_point_that_no_step_improves(seed):
    rng = np.random.default_rng(seed)
    rows, (outputs, norm) = rng.choice([5, 12, 60]), LOSSES[rng.integers(len(LOSSES))]
    X = [rng.normal, rng.standard_cauchy][seed % 2](size=(rows, 2))
    noise = [0, 1e-9, 1][seed % 3] * rng.normal(size=(rows, outputs))
    Y = with_ones(X) @ rng.integers(-2, 3, (3, outputs)) + (noise.round() if seed % 5 else noise)
    Y[rng.random(rows) < 0.2] = rng.choice([30, 1e4])
    weights, dead_zone = np.exp(rng.normal(size=rows)), rng.choice([0, 0, 1e-6, 0.5, 30])
    fit = plain(norm, dead_zone).fit(X, Y, weights)
    for size in np.logspace(-6, 0, 25):
        moved = stacked(fit) + size * rng.normal(size=(3, outputs))
        assert objective(X, Y, moved, norm, dead_zone, weights) >= fit.objective_ - fit.gap_


def test_too_many_coupled_coefficients_are_refused():
    X, Y = contaminated(10, 2, 2000)
    with pytest.raises(ValueError, match=r"6000 coupled coefficients.*norm=1"):
        plain().fit(X, Y)
