"""The ingredients of the error bounds against literal programs."""

import dataclasses

import numpy as np
import pytest
from numpy.testing import assert_allclose

import certest as ce
from tests.regression.outliers import oracles
from tests.regression.outliers.oracles import FAMILIES, draw_design, with_ones


@pytest.mark.parametrize(("rows", "columns"), [(40, 2), (300, 6)])
def test_bounds_follow_the_formula_with_weights_a_dead_zone_and_a_gap(rows, columns):
    X = 3 + draw_design("gaussian", rows, columns)
    weights = np.random.default_rng(0).uniform(0.5, 2, rows)
    cert = ce.certify_outliers(X, sample_weight=weights, dead_zone=0.3)
    cert = dataclasses.replace(cert, gap=0.7)
    factor = (np.sort(weights)[2:].sum() * (0.1 + 0.3) + 0.7) / (1 - 2 * cert.shares[2])
    new = draw_design("heavy-tailed", 3, columns, seed=1)
    vectors = np.vstack([np.eye(columns + 1), with_ones(new)])
    exact = [oracles.least_sup_norm(weights[:, None] * with_ones(X), each) for each in vectors]
    bounds = np.append(cert.coefficient_bounds(0.1, 2), cert.prediction_bound(new, 0.1, 2))
    assert_allclose(bounds, factor * np.array(exact), rtol=1e-6)
    assert cert.prediction_bound(new[0], 0.1, 2) == pytest.approx(bounds[-3])
    assert cert.error_bound(0.1, 2) == pytest.approx(factor / cert.sigma)


@pytest.mark.parametrize("family", FAMILIES)
def test_enumerated_sigma_is_the_least_loss_of_a_unit_direction(family):
    X = draw_design(family, 30, 2)
    losses = np.abs(oracles.vertex_directions(with_ones(X)) @ with_ones(X).T).sum(axis=1)
    assert ce.certify_outliers(X).sigma == pytest.approx(losses.min(), rel=1e-7)


@pytest.mark.parametrize("family", FAMILIES)
def test_sigma_is_never_below_the_sharpened_remark_4(family):
    X = draw_design(family, 500, 7)
    cert = ce.certify_outliers(X, norm=np.inf, outputs=4)
    least = np.linalg.svd(with_ones(X), compute_uv=False)[-1]
    assert cert.sigma >= np.sqrt(1 + 1 / cert.xi) * least / 2 * (1 - 1e-7)


def test_past_the_count_no_bound_is_certified():
    cert = ce.certify_outliers(oracles.public_design("stackloss"))
    assert cert.error_bound(noise=1, outliers=3) < np.inf
    for bound in (
        cert.error_bound,
        cert.coefficient_bounds,
        lambda **given: cert.prediction_bound([60, 20, 85], **given),
    ):
        for outliers in (4, 1000):
            with pytest.warns(ce.UncertifiedWarning, match="certified count is 3"):
                assert np.isposinf(bound(noise=0, outliers=outliers)).all()


@pytest.mark.parametrize("columns", [2, 7])
def test_the_prediction_at_the_origin_has_no_error(columns):
    cert = ce.certify_outliers(draw_design("gaussian", 100, columns), fit_intercept=False)
    assert cert.prediction_bound(np.zeros(columns), 1, 1) < 1e-100
    with pytest.warns(ce.UncertifiedWarning):
        assert cert.prediction_bound(np.zeros(columns), 1, 99) == np.inf


def test_bad_arguments_are_named():
    cert = ce.certify_outliers(oracles.public_design("stackloss"))
    with pytest.raises(ValueError, match="noise must be finite and at least 0"):
        cert.error_bound(-1, 1)
    with pytest.raises(ValueError, match="outliers must be a whole number"):
        cert.error_bound(1, 0.1)
    with pytest.raises(ValueError, match=r"one row, of shape \(3,\), or B rows"):
        cert.prediction_bound([1, 2], 1, 1)


def test_new_rows_with_their_columns_in_another_order_are_refused():
    X = oracles.public_design("stackloss")
    cert = ce.certify_outliers(X)
    assert cert.prediction_bound(X.iloc[0], 1, 1) == pytest.approx(
        cert.prediction_bound(X, 1, 1)[0]
    )
    renamed = X.set_axis(["WATERTEMP", "ACIDCONC", "STACKLOSS"], axis=1)
    for shuffled in (X.iloc[:, ::-1], X.iloc[0, ::-1], renamed):
        with pytest.raises(ValueError, match="in the order AIRFLOW, WATERTEMP, ACIDCONC"):
            cert.prediction_bound(shuffled, 1, 1)


@pytest.mark.parametrize("balance", ["unit", "isotropic"])
def test_a_row_near_zero_does_not_spoil_the_balanced_bounds(balance):
    angles = np.linspace(0, 2 * np.pi, 41)[1:]  # sin(pi) is 1e-16, and gets a weight of 1e16
    X = np.column_stack([np.sin(angles), np.sin(2 * angles)])
    y = 0.1 * np.sign(X[:, 0])
    y[[3, 4]] = 1e9
    fit = ce.RobustRegressor(fit_intercept=False, balance=balance).fit(X, y)
    bounds = fit.certificate().coefficient_bounds(noise=0.1, outliers=2)
    assert (np.abs(fit.coef_) <= bounds).all()
    assert bounds.max() < 2


def test_the_heaviest_rows_are_given_up_only_while_the_count_has_room():
    # Every weighted row is 1, so r(d) = d / 9, sigma = 9 and the count is 4.
    weights = np.array([1e12, 50, 1, 1, 1, 1, 1, 1, 1])
    cert = ce.certify_outliers(1 / weights, fit_intercept=False, sample_weight=weights)
    candidates = [(50 + 6) / (1 - 2 * 2 / 9), 6 / (1 - 2 * 3 / 9), 5 / (1 - 2 * 4 / 9)]
    assert cert.error_bound(noise=1, outliers=1) == pytest.approx(2 * min(candidates) / 9)
    assert cert.error_bound(noise=1, outliers=3) == pytest.approx(2 * (50 + 4) / (1 - 8 / 9) / 9)
