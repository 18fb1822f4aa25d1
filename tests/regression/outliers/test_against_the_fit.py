"""The estimator keeps each promise, fails on each witness, and refutes the printed bounds."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning

import certest as ce
from tests.regression.outliers import oracles
from tests.regression.outliers.oracles import FAMILIES, draw_design, with_ones

pytestmark = pytest.mark.filterwarnings("ignore:.*not unique")


def coefficients(fit):
    """(n + 1, m), the intercept last."""
    return np.vstack([np.atleast_2d(fit.coef_).T, np.atleast_1d(fit.intercept_)])


def attacks(X, cert, count, rng):
    """Yield rows and values: the witness short of its last rows, the highest leverages, chance."""
    weights = cert.weights[cert.witness.rows]
    heaviest = np.argsort(-np.abs(cert.witness.values) * weights)[:count]
    yield cert.witness.rows[heaviest], cert.witness.values[heaviest]
    for rows in (np.argsort(-cert.leverages)[:count], rng.permutation(len(X))[:count]):
        yield rows, np.sign(with_ones(X)[rows] @ with_ones(X)[rows[0]])


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(("rows", "columns"), [(45, 2), (400, 6)])
@pytest.mark.parametrize("balance", [None, "isotropic"])
def test_the_witness_breaks_the_fit_and_the_safe_count_does_not(family, rows, columns, balance):
    rng = np.random.default_rng(0)
    X, truth = draw_design(family, rows, columns), rng.normal(size=columns + 1)
    clean = with_ones(X) @ truth
    cert = ce.certify_outliers(X, balance=balance)
    assert cert.max_outliers > 0
    for attacked, values in attacks(X, cert, cert.max_outliers, rng):
        y = clean.copy()
        y[attacked] += 1e12 * values
        fit = ce.RobustRegressor(balance=balance).fit(X, y)
        assert_allclose(coefficients(fit)[:, 0], truth, atol=1e-7)

    broken = ce.RobustRegressor(balance=balance).fit(X, clean + oracles.corrupt(cert.witness, rows))
    if cert.witness.tie:
        assert not broken.unique_
    else:
        assert np.abs(broken.predict(X) - clean).max() > 1e3


@pytest.mark.parametrize("seed", range(30))
def test_errors_stay_within_the_bounds(seed):
    rng = np.random.default_rng(seed)
    rows, columns = [(40, 1), (60, 2), (250, 6)][seed % 3]
    X = draw_design(FAMILIES[seed // 5], rows, columns, seed)
    norm, outputs = [(2, 1), (1, 2), (2, 3), (np.inf, 3), (3, 2)][seed % 5]
    options = {
        "norm": norm,
        "dead_zone": rng.choice([0, 0.05, 0.3]),
        "balance": [None, "unit", "isotropic"][rng.integers(3)],
    }
    weights = rng.uniform(0.7, 1.4, rows)
    before = ce.certify_outliers(X, outputs=outputs, sample_weight=weights, **options)
    count = (before.max_outliers + 1) // 2
    truth = rng.normal(size=(columns + 1, outputs))
    for attacked, values in attacks(X, before, max(count, 1), rng):
        # The noise pushes one way, along a direction of the design, as hard as it may.
        push = np.sign(with_ones(X) @ rng.normal(size=columns + 1))[:, None] * np.ones(outputs)
        y = with_ones(X) @ truth + 0.1 * push / np.linalg.norm(np.ones(outputs), norm)
        y[attacked[:count]] += 1e9 * values[:count, None]
        fit = ce.RobustRegressor(**options).fit(X, y, sample_weight=weights)
        cert, error = fit.certificate(), coefficients(fit) - truth
        assert cert.max_outliers == before.max_outliers
        assert 0 < np.linalg.norm(error) <= cert.error_bound(0.1, count) < np.inf
        assert (np.linalg.norm(error, norm, axis=1) <= cert.coefficient_bounds(0.1, count)).all()
        missed = np.linalg.norm(with_ones(2 * X[:4]) @ error, norm, axis=1)
        assert (missed <= cert.prediction_bound(2 * X[:4], 0.1, count)).all()


def fit_without_intercept(x, y, **options):
    """Return the estimate's error, the truth being 0, and its certificate."""
    fit = ce.RobustRegressor(fit_intercept=False, **{"balance": None} | options).fit(
        np.reshape(x, (-1, 1)), y
    )
    return np.linalg.norm(fit.coef_), fit.certificate()


def test_theorem_3_misses_the_dead_zone():
    error, cert = fit_without_intercept([1, 1, 1], [0, 0, 10], dead_zone=1)
    assert error == pytest.approx(1)  # (20) prints 0: there is no dense noise
    assert cert.error_bound(noise=0, outliers=1) == pytest.approx(2)


def test_remark_5_may_not_put_the_exact_count_in_place_of_the_threshold():
    x, y = np.array([8.0] + [1] * 11), np.array([1000, 1, 1] + [0] * 9)
    error, cert = fit_without_intercept(x, y)
    dense = 2  # the sum of the dense errors
    printed = 2 * dense / (1 - 1 / cert.max_outliers)
    assert error == pytest.approx(1)
    assert printed / cert.sigma == pytest.approx(0.421, abs=1e-3)
    assert printed / np.linalg.norm(x) == pytest.approx(0.924, abs=1e-3)
    assert cert.error_bound(noise=dense / 11, outliers=1) == pytest.approx(4 / 3)


def test_remark_4_needs_a_factor_for_several_outputs():
    error, cert = fit_without_intercept([1, 1, 1], np.full((3, 16), 0.25), norm=np.inf)
    printed = 2 * 0.75 / np.sqrt(3)
    assert printed < error == pytest.approx(1)
    assert cert.error_bound(noise=0.25, outliers=0) == pytest.approx(2)


def test_remark_1_rescales_the_noise():
    error, cert = fit_without_intercept([0.01, 0.01, 1], [0.1, 0.1, 0], balance="unit")
    assert error == pytest.approx(10)
    assert 2 * 0.2 / cert.sigma == pytest.approx(0.133, abs=1e-3)
    # 13.3 from the two noisy rows; the certificate allows noise in the third as well.
    assert cert.error_bound(noise=0.1, outliers=0) == pytest.approx(13.4)


@pytest.mark.parametrize("norm", [1, 2, np.inf])
def test_remark_2_gains_nothing_as_one_direction_attains_xi_in_any_norm(norm):
    X = draw_design("gaussian", 15, 2)
    rng = np.random.default_rng(0)
    single = oracles.vertex_directions(with_ones(X))[:, :, None] * rng.normal(size=3)
    directions = np.vstack([single, rng.standard_cauchy(size=(5000, 3, 3))])
    sizes = np.linalg.norm(with_ones(X) @ directions, ord=norm, axis=2)
    delta = (sizes / (sizes.sum(axis=1, keepdims=True) - sizes)).max()
    assert delta == pytest.approx(ce.certify_outliers(X, norm, outputs=3).xi)


def test_theorem_2_is_strict():
    cert = ce.certify_outliers(np.ones((50, 1)), fit_intercept=False)
    assert cert.paper_count == 24
    regressor = ce.RobustRegressor(fit_intercept=False)
    assert not regressor.fit(np.ones((50, 1)), oracles.corrupt(cert.witness, 50)).unique_


def test_more_effort_narrows_the_bracket_of_a_fit():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(150, 3)), rng.normal(size=150)
    fit = ce.RobustRegressor().fit(X, y)
    assert not fit.certificate(effort=0.01).exact
    assert fit.certificate(effort=10).exact
    assert fit.certificate(effort=10).gap >= fit.gap_ > 0


def test_the_certificate_of_a_fit_names_rows_by_their_labels():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 2)), index=range(100, 160))
    X.loc[107, 0] = 400
    assert "leverage: 107" in ce.RobustRegressor().fit(X, X[1]).certificate().explain()


def test_outliers_do_not_inflate_the_gap_of_a_fit_that_stops_short(monkeypatch):
    monkeypatch.setattr("certest.regression.solvers.refinement.BALANCED", -1)
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(100, 2)), rng.normal(size=100)
    y[:3] = 1e30
    with pytest.warns(ConvergenceWarning):
        assert ce.RobustRegressor().fit(X, y).gap_ < 1e-6
