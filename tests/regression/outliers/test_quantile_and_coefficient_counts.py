"""The count for a quantile and the count for each coefficient, by brute force and by attack."""

from itertools import combinations, product

import numpy as np
import pytest
from numpy.testing import assert_allclose

import certest as ce
from tests.regression.outliers.oracles import FAMILIES, draw_design, with_ones


def fitted(X, Y, quantile=None):
    """The plain fit of each column of Y: (m, n + 1)."""
    fit = ce.RobustRegressor(1, balance=None, quantile=quantile).fit(X, Y)
    return np.column_stack([fit.coef_, fit.intercept_])


def attacks(X, count, directions):
    """For each direction and sign, `count` huge outliers that follow it: (N, 2 B)."""
    moves = with_ones(X) @ np.vstack([directions, -directions]).T
    order = np.argsort(-np.abs(moves), axis=0, kind="stable")
    return 1e9 * moves * (np.argsort(order, axis=0) < count)


@pytest.mark.parametrize(("quantile", "safe"), [(0.5, 50), (0.9, 10), (0.25, 25), (0.005, 0)])
def test_a_sample_quantile_survives_the_rows_beyond_it(quantile, safe):
    cert = ce.certify_outliers(np.empty((101, 0)), quantile=quantile)
    assert (cert.max_outliers, cert.breaks_at) == (safe, safe + 1)


@pytest.mark.parametrize("quantile", [0.2, 0.7])
@pytest.mark.parametrize("seed", range(3))
def test_the_count_is_that_of_trying_every_set_of_rows_and_signs(quantile, seed):
    X = np.random.default_rng(seed).uniform(size=(15, 1))
    cert = ce.certify_outliers(X, quantile=quantile)

    def worst_error(count):
        choices = list(product(combinations(range(15), count), product([-1, 1], repeat=count)))
        Y = np.zeros((15, len(choices)))
        for at, (rows, signs) in enumerate(choices):
            Y[list(rows), at] = signs
        return np.abs(fitted(X, Y, quantile)).max()

    assert cert.exact
    assert worst_error(cert.max_outliers) < 1e-9 < 1e-3 < worst_error(cert.breaks_at)
    assert cert.paper_count <= cert.max_outliers


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(("columns", "quantile"), [(2, 0.15), (5, 0.8)])
def test_a_quantile_keeps_its_bounds_and_fails_on_its_witness(family, columns, quantile):
    rng, X = np.random.default_rng(0), draw_design(family, 300, columns)
    cert = ce.certify_outliers(X, quantile=quantile)
    assert 0 < cert.max_outliers < cert.breaks_at
    assert (cert.attained_shares <= cert.shares).all()
    witness = np.linalg.lstsq(with_ones(X)[cert.witness.rows], cert.witness.values)[0]
    directions = np.vstack([witness, np.eye(columns + 1), rng.normal(size=(5, columns + 1))])
    Y = attacks(X, cert.max_outliers, directions)
    assert_allclose(fitted(X, Y, quantile), 0, atol=1e-6)
    errors = np.abs(fitted(X, Y + rng.choice([-0.1, 0.1], Y.shape), quantile))
    assert (errors <= cert.coefficient_bounds(0.1, cert.max_outliers)).all()
    broken = np.zeros((300, 1))
    broken[cert.witness.rows, 0] = 1e6 * cert.witness.values
    assert np.abs(fitted(X, broken, quantile)).max() > 1e3


@pytest.mark.parametrize("quantile", [None, 0.7])
@pytest.mark.parametrize("rare", ["level", "reference level", "overlapping"])
def test_each_coefficient_survives_its_own_count(rare, quantile):
    rng = np.random.default_rng(0)
    site = np.repeat(
        [0, 1, 2, 3], [300, 4, 21, 275] if rare != "reference level" else [5, 300, 21, 274]
    )
    X = np.column_stack([rng.normal(size=600), np.eye(4)[site, 1:]])
    if rare == "overlapping":
        X = np.column_stack([X, abs(np.arange(600) - 325) < 5])
    cert = ce.certify_outliers(X, quantile=quantile)
    counts, side = cert.coefficient_counts, X.shape[1] + 1
    assert cert.max_outliers <= 2
    assert counts[0] >= 20
    assert counts.min() >= cert.max_outliers
    if rare == "level":
        assert counts[1:3].tolist() == ([1, 10] if quantile is None else [1, 6])
    directions = np.vstack(
        [np.eye(side), rng.integers(-1, 2, (20, side)), rng.normal(size=(10, side))]
    )
    for count in np.unique(counts):
        Y = attacks(X, count, directions)
        assert_allclose(fitted(X, Y, quantile)[:, counts >= count], 0, atol=1e-4)


def test_the_pull_of_a_category_that_is_taken_over_is_charged_to_the_others():
    """The sound rows of such a category are all on one side, and pull on the slope."""
    x = np.append(np.linspace(-1, 1, 60), [6, -6, 6])
    X = np.column_stack([x, np.arange(63) >= 60])
    counts = ce.certify_outliers(X).coefficient_counts
    assert 1 < counts[0] < ce.certify_outliers(x[:60]).max_outliers
    Y = attacks(X, counts[0], np.array([[1.0, 0, 0], [1, 6, 0], [1, 0, 0.5], [1, -6, 0]]))
    assert_allclose(fitted(X, Y)[:, 0], 0, atol=1e-4)


def test_the_summary_lists_the_counts():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=500), np.arange(500) < 4])
    summary = ce.RobustRegressor().fit(X, rng.normal(size=500)).summary()
    assert summary.coefficient_counts["x1"] == 1 < 80 < summary.coefficient_counts["x0"]
    assert "outliers survived" in str(summary)
