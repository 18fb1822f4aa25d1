"""Counts, shares and leverages against literal programs and exact arithmetic."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import certest as ce
from tests.regression.outliers import oracles
from tests.regression.outliers.oracles import FAMILIES, draw_design, with_ones


@pytest.mark.parametrize(
    ("name", "xi", "by_threshold", "exact"),
    [("engel", 0.05414454, 9, (36, 47, 74)), ("stackloss", 0.24597836, 2, (3, 3, 4))],
)
def test_counts_of_public_data(name, xi, by_threshold, exact):
    X = oracles.public_design(name)
    found = [ce.certify_outliers(X, balance=kind) for kind in (None, "unit", "isotropic")]
    assert found[0].xi == pytest.approx(xi, abs=1e-8)
    assert found[0].paper_count == by_threshold
    assert tuple(cert.max_outliers for cert in found) == exact
    assert all(cert.exact for cert in found)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("columns", [2, 7])
def test_xi_is_the_papers_linear_program(family, columns):
    X = draw_design(family, 48, columns)
    cert = ce.certify_outliers(X)
    assert cert.self_decomposable
    assert cert.xi == pytest.approx(oracles.literal_xi(with_ones(X)), rel=1e-6)
    assert cert.threshold == pytest.approx((1 + 1 / cert.xi) / 2)
    assert cert.paper_count <= cert.counts["sum of leverages"] <= cert.max_outliers


@pytest.mark.parametrize("family", ["gaussian", "heavy-tailed", "tied", "mixed"])
def test_leverages_are_upper_bounds_and_tight_where_they_decide(family):
    X = draw_design(family, 240, 6)
    design = with_ones(X)
    exact = np.array([oracles.least_sup_norm(design, row) for row in design])
    cert = ce.certify_outliers(X)
    assert (cert.leverages >= exact * (1 - 1e-8)).all()
    assert cert.leverages.max() == pytest.approx(exact.max(), rel=1e-7)
    assert cert.max_outliers >= (np.cumsum(np.sort(exact)[::-1]) < 0.5 - 1e-9).sum()


@pytest.mark.parametrize("family", ["gaussian", "tied"])
def test_enumerated_shares_are_the_maximum_over_rows_and_signs(family):
    X = draw_design(family, 8, 2)
    cert = ce.certify_outliers(X)
    literal = [oracles.literal_share(with_ones(X), count) for count in (1, 2, 3)]
    assert_allclose(cert.shares[1:4], literal, rtol=1e-7)
    assert_allclose(cert.attained_shares[1:4], literal, rtol=1e-7)


def test_ties_are_decided_as_in_rational_arithmetic():
    ties = 0
    for seed in range(40):
        X = np.random.default_rng(seed).integers(-2, 3, size=(14, 2)).astype(float)
        cert = ce.certify_outliers(X)
        assert cert.max_outliers == cert.breaks_at - 1 == oracles.rational_count(with_ones(X))
        ties += cert.witness.tie
    assert ties >= 3


@pytest.mark.parametrize("wobble", [1e-16, 1e-13, 1e-10, 1e-7])
def test_nearly_collinear_rows_never_raise_the_count(wobble):
    for seed in range(8):
        rng = np.random.default_rng(seed)
        X = 0.1 * rng.integers(-2, 3, size=(14, 2)) + wobble * rng.normal(size=(14, 2))
        cert = ce.certify_outliers(X)
        assert cert.max_outliers <= oracles.rational_count(with_ones(X)) < cert.breaks_at
        assert cert.breaks_at - cert.max_outliers <= 2


@pytest.mark.parametrize("rows", [2, 50, 98, 200_000])
@pytest.mark.parametrize("value", [1.0, 0.1, 1 / 3])
def test_half_of_equal_rows_is_a_tie_and_is_not_certified(rows, value):
    cert = ce.certify_outliers(np.full((rows, 1), value), fit_intercept=False)
    assert cert.paper_count == cert.max_outliers == rows // 2 - 1
    assert (cert.breaks_at, cert.witness.tie) == (rows // 2, True)


def test_a_tie_in_a_small_category_of_a_large_design():
    X = np.column_stack([draw_design("gaussian", 3000, 6), np.arange(3000) < 10])
    cert = ce.certify_outliers(X)
    assert (cert.max_outliers, cert.breaks_at, cert.witness.tie) == (4, 5, True)
    assert cert.witness.rows.max() < 10


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(("rows", "columns"), [(300, 1), (120, 2), (50, 3), (24, 5)])
def test_brackets_contain_the_enumerated_values(family, rows, columns, monkeypatch):
    X = draw_design(family, rows, columns, seed=rows)
    exact = ce.certify_outliers(X)
    assert "enumeration" in exact.counts
    monkeypatch.setattr("certest.regression.outliers.search.evidence.ENUMERATION_PRODUCTS", 0)
    for effort in (0, 0.02, 1):
        cert = ce.certify_outliers(X, effort=effort)
        assert "enumeration" not in cert.counts
        assert (cert.shares >= exact.attained_shares).all()
        assert (cert.attained_shares <= exact.shares).all()
        assert (cert.leverages >= exact.leverages * (1 - 1e-7)).all()
        assert cert.max_outliers <= exact.max_outliers < cert.breaks_at
        assert cert.sigma <= exact.sigma * (1 + 1e-7)
        assert (cert.count.coefficient_gains >= exact.count.coefficient_gains * (1 - 1e-7)).all()
    assert cert.breaks_at <= exact.breaks_at + 1
    if columns <= 2:
        assert cert.max_outliers == exact.max_outliers


@pytest.mark.parametrize(("rows", "columns"), [(20_000, 1), (2000, 2)])
def test_cones_close_the_bracket_beyond_enumeration(rows, columns):
    cert = ce.certify_outliers(draw_design("gaussian", rows, columns))
    assert cert.exact
    assert cert.counts["cones"] == cert.max_outliers > cert.counts["sum of leverages"]
    # Half of E|z| lies in the outer 23.9% of a normal law.
    assert cert.max_outliers / rows == pytest.approx(0.239, abs=0.012)


def test_moments_beat_leverages_on_many_columns():
    cert = ce.certify_outliers(draw_design("gaussian", 5000, 11))
    assert cert.max_outliers == cert.counts["moments"] > 1.2 * cert.counts["sum of leverages"]


@pytest.mark.parametrize("norm", [1, 1.5, 2, 4, np.inf])
def test_shares_bound_every_matrix_direction(norm):
    X = draw_design("gaussian", 20, 2)
    cert = ce.certify_outliers(X, norm=norm, outputs=4)
    directions = np.random.default_rng(0).standard_cauchy(size=(20_000, 3, 4))
    sizes = np.sort(np.linalg.norm(with_ones(X) @ directions, ord=norm, axis=2))[:, ::-1]
    shares = (np.cumsum(sizes, axis=1) / sizes.sum(axis=1, keepdims=True)).max(axis=0)
    assert (shares[:10] <= cert.shares[1:]).all()
    assert shares[0] > 0.9 * cert.shares[1]
    assert (sizes.sum(axis=1) >= cert.sigma * np.linalg.norm(directions, axis=(1, 2))).all()


def test_the_sup_norm_does_not_inherit_one_outputs_shares():
    X = draw_design("gaussian", 60, 2)
    one = ce.certify_outliers(X, norm=np.inf)
    assert ce.certify_outliers(X, norm=np.inf, outputs=2).max_outliers == one.max_outliers
    assert ce.certify_outliers(X, norm=2, outputs=9).max_outliers == one.max_outliers
    many = ce.certify_outliers(X, norm=np.inf, outputs=9)
    assert many.max_outliers == one.counts["sum of leverages"] < one.max_outliers
