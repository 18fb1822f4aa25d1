"""Units, rank, weights and bad input."""

import dataclasses
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import certest as ce
from tests.regression.outliers import oracles
from tests.regression.outliers.oracles import draw_design


@pytest.mark.parametrize("balance", [None, "isotropic"])
@pytest.mark.parametrize(("rows", "columns"), [(200, 1), (400, 6)])
@pytest.mark.parametrize(
    ("shift", "scale"), [(1.7e9, 1), (0, 1e-9), (0, 1e-200), (0, 1e200), (1.7e15, 1e6)]
)
def test_units_change_nothing(shift, scale, rows, columns, balance):
    X = np.round(draw_design("gaussian", rows, columns) * 2**20) / 2**20
    moved = X.copy()
    moved[:, 0] = scale * X[:, 0] + shift
    plain, cert = (ce.certify_outliers(each, balance=balance) for each in (X, moved))
    assert (cert.max_outliers, cert.breaks_at) == (plain.max_outliers, plain.breaks_at)
    assert cert.xi == pytest.approx(plain.xi, rel=1e-6)
    slope = plain.coefficient_bounds(1, 3)[0]
    assert cert.coefficient_bounds(1, 3)[0] * scale == pytest.approx(slope, rel=1e-6)
    assert_allclose(
        cert.prediction_bound(moved[:3], 1, 3), plain.prediction_bound(X[:3], 1, 3), rtol=1e-6
    )
    assert cert.error_bound(1, 3) >= cert.coefficient_bounds(1, 3).max() * (1 - 1e-6)


@pytest.mark.parametrize(("rows", "columns"), [(30, 1), (2000, 6)])
@pytest.mark.parametrize("balance", [None, "isotropic"])
def test_a_category_seen_once_is_named_and_the_rest_is_certified(rows, columns, balance):
    others = draw_design("gaussian", rows, columns)
    X = np.column_stack([others, np.arange(rows) == 17])
    cert = ce.certify_outliers(X, balance=balance)
    rest = ce.certify_outliers(np.delete(others, 17, 0), sample_weight=np.delete(cert.weights, 17))
    assert cert.max_outliers == rest.max_outliers > 3
    assert cert.uncertified == [f"column {columns}"]
    expected = np.insert(rest.coefficient_bounds(0.1, 3), columns, np.inf)
    assert_allclose(cert.coefficient_bounds(0.1, 3), expected, rtol=1e-6)
    assert np.isinf(cert.prediction_bound(X[16:19], 0, 3)).tolist() == [False, True, False]
    assert (cert.self_decomposable, cert.xi, cert.paper_count) == (False, np.inf, 0)
    assert "seen once does: 17." in cert.explain()
    assert "line 19." in cert.explain([f"line {row + 2}" for row in range(rows)])
    assert np.isfinite(cert.coefficient_bounds(noise=0.1, outliers=0)).all()
    assert 0 < cert.error_bound(noise=0.1, outliers=0) < np.inf
    with pytest.warns(ce.UncertifiedWarning):
        assert cert.error_bound(noise=0.1, outliers=1) == np.inf


def test_a_reference_category_seen_once_leaves_the_slopes_certified():
    site = np.append(0, 1 + np.arange(59) % 2)
    X = np.column_stack([1.7e9 + draw_design("gaussian", 60, 1), site == 1, site == 2])
    cert = ce.certify_outliers(X)
    assert cert.uncertified == ["column 1", "column 2", "the intercept"]
    assert cert.max_outliers == ce.certify_outliers(X[1:, :2]).max_outliers > 3
    assert np.isinf(cert.prediction_bound(X[:3], 1, 2)).tolist() == [True, False, False]


@pytest.mark.parametrize("value", [1e6, 1e20, 9.97e36])
@pytest.mark.parametrize("columns", [1, 6])
def test_a_fill_value_in_x_is_named_and_balancing_repairs_it(value, columns):
    X = draw_design("gaussian", 200, columns)
    X[5, 0] = value
    cert = ce.certify_outliers(X)
    assert (cert.max_outliers, cert.witness.rows.tolist()) == (0, [5])
    balanced = ce.certify_outliers(X, balance="isotropic").max_outliers
    assert balanced > 20
    assert ": 5." in cert.explain()
    assert f"Isotropic balancing would certify {balanced}." in cert.explain()


def test_a_strong_certificate_gives_no_advice():
    text = ce.certify_outliers(oracles.public_design("engel"), balance="isotropic").explain()
    assert text.startswith("Any 74 of the 235 rows")
    assert "leverage" not in text


def test_dependent_columns_are_named():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"age": rng.normal(50, 9, 40), "dose": rng.normal(size=40)})
    with pytest.raises(ValueError, match=r"rounding: age, again\. Drop"):
        ce.certify_outliers(table.assign(again=table["age"]))
    with pytest.raises(ValueError, match=r"rounding: age, months, the intercept\. Drop"):
        ce.certify_outliers(table.assign(months=12 * table["age"] + 6))
    with pytest.raises(ValueError, match=r"rounding: a, b, c, the intercept\. Drop"):
        ce.certify_outliers(table.join(pd.get_dummies(list("abcc" * 10))))
    with pytest.raises(ValueError, match=r"rounding: same, the intercept\. Drop"):
        ce.certify_outliers(table.assign(same=3.0))
    with pytest.raises(ValueError, match=r"rounding: column 2\. Drop"):
        ce.certify_outliers(table.assign(zero=0.0).to_numpy(), balance="isotropic")
    with pytest.raises(ValueError, match="3 coefficients cannot be determined from 2 rows"):
        ce.certify_outliers(table[:2])


def test_weights_scale_rows_and_rows_without_weight_or_size_are_dropped():
    X = draw_design("gaussian", 40, 2)
    weights = np.random.default_rng(1).uniform(0.5, 2, 40)
    weights[:4], X[4:7] = 0, 0
    cert = ce.certify_outliers(X, fit_intercept=False, sample_weight=weights)
    scaled = ce.certify_outliers((weights[:, None] * X)[7:], fit_intercept=False)
    assert_allclose(cert.shares, scaled.shares)
    assert_allclose(cert.leverages, np.append(np.zeros(7), scaled.leverages))
    assert_array_equal(cert.witness.rows, scaled.witness.rows + 7)


def test_a_weight_is_not_a_repeated_row():
    weighted = ce.certify_outliers(np.empty((5, 0)), sample_weight=[4, 1, 1, 1, 1])
    assert (weighted.max_outliers, ce.certify_outliers(np.empty((8, 0))).max_outliers) == (0, 3)


def test_as_many_rows_as_coefficients():
    cert = ce.certify_outliers(draw_design("gaussian", 12, 11))
    assert (cert.max_outliers, cert.breaks_at, cert.xi) == (0, 1, np.inf)
    assert ce.certify_outliers([[2.0]], fit_intercept=False).breaks_at == 1


def test_a_certificate_can_be_pickled_and_given_a_gap():
    cert = ce.certify_outliers(draw_design("gaussian", 300, 6))
    copy = pickle.loads(pickle.dumps(dataclasses.replace(cert, gap=1e-3)))
    assert cert.error_bound(0, 2) == 0 < copy.error_bound(0, 2)
    assert copy.explain() == cert.explain()


def test_memory_is_linear_in_the_rows():
    X = draw_design("gaussian", 100_000, 5)
    tracemalloc.start()
    cert = ce.certify_outliers(X, effort=0.1)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert cert.max_outliers > 12_000
    assert peak < 20 * X.nbytes


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X": [[1.0], [np.nan]]}, r"X\[1, 0\] is nan"),
        ({"norm": 0.5}, "norm must be at least 1"),
        ({"outputs": 0}, "outputs must be a whole number"),
        ({"balance": "rows"}, "balance must be one of"),
        ({"dead_zone": -1}, "dead_zone must be finite and at least 0"),
        ({"fit_intercept": "false"}, "fit_intercept must be True or False"),
        ({"sample_weight": [1, 1]}, "2 entries, but X has 3 rows"),
        ({"sample_weight": [1, -1, 1]}, r"sample_weight\[1\] must be"),
        ({"sample_weight": [0, 0, 0], "balance": "isotropic"}, "from 0 rows"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        ce.certify_outliers(**{"X": [1.0, 2.0, 4.0], **arguments})


def test_a_data_frame_keeps_its_labels_in_explanations_and_errors():
    table = pd.DataFrame(
        {"dose": draw_design("gaussian", 30, 1)[:, 0], "rare": np.arange(30) == 7},
        index=np.arange(30) + 1990,
    )
    cert = ce.certify_outliers(table)
    assert "seen once does: 1997." in cert.explain()
    assert ce.certify_outliers(table["dose"]).columns == ["dose"]
    with pytest.raises(ValueError, match="row_names has 1 entries, but X has 30 rows"):
        cert.explain(["first"])
    with pytest.raises(ValueError, match="Row 1990, column 'site' is 'north', not a number"):
        ce.certify_outliers(table.assign(site="north"))
    for kind in ("float64", "Float64"):
        holed = table["dose"].where(table.index != 1993).astype(kind)
        with pytest.raises(ValueError, match="Row 1993, column 'dose' is missing"):
            ce.certify_outliers(table.assign(dose=holed))
    with pytest.raises(ValueError, match="Column 'day' has the type datetime64"):
        ce.certify_outliers(pd.Series(pd.to_datetime(["2020", "2021", None]), name="day"))


def test_a_loose_leverage_bound_is_not_reported_as_a_row_that_stands_alone():
    cert = ce.certify_outliers(draw_design("gaussian", 40, 2))
    bounds = {"leverages": np.ones(40), "shares": np.minimum(np.arange(21.0), 1)}
    loose = dataclasses.replace(cert, count=dataclasses.replace(cert.count, **bounds))
    assert "Not one outlier" in loose.explain()
    assert "alone" not in loose.explain()


@pytest.mark.parametrize(("scale", "weight"), [(1e-310, 1), (1e-200, 1e-110), (1e200, 1e200)])
def test_a_column_beyond_the_range_of_floating_point_is_named(scale, weight):
    X = draw_design("gaussian", 30, 2) * [1, scale]
    with pytest.raises(ValueError, match="column 1, times the weights, is too large or too small"):
        ce.certify_outliers(X, sample_weight=weight)


def test_explaining_a_large_design_takes_no_second_certificate():
    X = np.random.default_rng(0).standard_t(2, size=(60_000, 3))
    certificate = ce.certify_outliers(X)
    assert certificate.balanced_count is None
    assert "Isotropic balancing may certify more." in certificate.explain()
