"""Inputs on which other robust regression programs fail, or silently go wrong."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import certest as ce
from tests.regression.estimators.fit_oracles import contaminated, stacked

pytestmark = pytest.mark.filterwarnings("error")
NORMS = [1, 1.5, 2, 3, np.inf]
x, noise = np.random.default_rng(0).normal(size=(2, 200))
X, y = x[:, None], 1 + 2 * x + noise


def fit(X, y, sample_weight=None, **options):
    return ce.RobustRegressor(**options).fit(X, y, sample_weight)


def test_timestamps_give_the_same_fit():
    stamps = X + 1.7e9
    plain, stamped = fit(stamps - 1.7e9, y), fit(stamps, y)
    assert_allclose(stamped.coef_, plain.coef_, rtol=1e-13)
    assert_allclose(stamped.predict(stamps), plain.predict(X), atol=2e-6)
    assert stamped.objective_ == pytest.approx(plain.objective_, rel=1e-13)
    assert stamped.unique_


@pytest.mark.parametrize("unit", [1e-200, 1e-9, 1e9, 1e200])
def test_units_give_the_same_fit(unit):
    plain = stacked(fit(X, y))
    assert_allclose(stacked(fit(X * unit, y)) * [[unit], [1]], plain, rtol=1e-12)
    assert_allclose(stacked(fit(X, y * unit)) / unit, plain, rtol=1e-12)


@pytest.mark.parametrize("fill", [1e12, 1e20, 9.97e36, 1e300])
def test_the_size_of_gross_errors_does_not_matter(fill):
    moderate, huge = (fit(X, np.where(np.arange(200) < 10, size, y)) for size in (1e3, fill))
    assert_allclose(stacked(huge), stacked(moderate), rtol=1e-13)
    assert huge.outliers()[:10].tolist() == list(range(10))
    assert huge.certificate().gap < 1e-8


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("dead_zone", [0, 0.3])
@pytest.mark.parametrize("spoilt", [slice(1), slice(None)])
def test_nor_does_it_with_several_outputs(norm, dead_zone, spoilt):
    X, Y = contaminated(100, 2, 3)
    fits = []
    for fill in (1e15, 9.97e36, 1e300):
        Y[:10, spoilt] = fill
        fits.append(fit(X, Y, norm=norm, dead_zone=dead_zone))
        assert_allclose(stacked(fits[-1]), stacked(fits[0]), atol=1e-6)
    assert fits[1].certificate().gap < 1e-6


def test_an_exact_line_with_one_outlier_is_exact():
    line = 1 + 2 * np.arange(20.0)
    line[3] = 500
    found = fit(np.arange(20)[:, None], line)
    assert (found.coef_[0], found.intercept_, found.unique_) == (2, 1, True)
    assert found.outliers().tolist() == [3]


@pytest.mark.parametrize("level", [0, 0.1, -7e9])
def test_a_constant_response_is_exact(level):
    found = fit(X, np.full(200, level))
    assert (found.coef_[0], found.intercept_, found.objective_) == (0, level, 0)
    assert found.unique_
    assert not len(found.outliers())


@pytest.mark.parametrize("shift", [0, 1.7e9])
def test_a_repeated_column_is_named_and_shares_its_coefficient(shift):
    table = pd.DataFrame({"a": x + shift, "other": noise**2, "copy": x + shift})
    with pytest.warns(ce.DependentColumnsWarning, match=r"dependent: 'a', 'copy'\."):
        found = fit(table, y)
    first, other = fit(table[["a", "other"]], y).coef_
    assert_allclose(found.coef_, [first / 2, other, first / 2], rtol=1e-10)
    assert not found.unique_
    with pytest.raises(ValueError, match="'a', 'copy'"):
        found.certificate()
    assert found.summary().certificate is None
    assert "no certificate" in str(found.summary())


def test_all_dummies_with_an_intercept_are_named():
    dummies = pd.get_dummies(np.array(["a", "b", "c"])[np.arange(99) % 3])
    with pytest.warns(ce.DependentColumnsWarning, match="'a', 'b', 'c', the intercept"):
        found = fit(dummies, y[:99])
    medians = np.median(y[:99].reshape(-1, 3), axis=0)
    assert_allclose(found.coef_, medians - medians.mean())
    assert found.intercept_ == pytest.approx(medians.mean())
    assert not found.unique_


def test_constant_and_empty_columns_get_no_coefficient():
    table = pd.DataFrame({"x": x, "constant": 0.1, "zero": 0})
    with pytest.warns(ce.DependentColumnsWarning, match="'constant', 'zero', the intercept"):
        assert_allclose(fit(table, y).coef_, [fit(X, y).coef_[0], 0, 0])
    with pytest.warns(ce.DependentColumnsWarning, match="'zero'"):
        assert fit(table[["zero"]], y, fit_intercept=False).objective_ == np.abs(y).sum()


@pytest.mark.parametrize("value", [5, 1e12, 9.97e36])
def test_a_category_seen_once_is_fitted_and_leaves_the_rest_certified(value):
    table = pd.DataFrame({"x": x, "rare": np.arange(200) == 7}, [f"site {k}" for k in range(200)])
    found, rest = fit(table, np.where(table.rare, value, y)), fit(X[~table.rare], y[~table.rare])
    assert_allclose(stacked(found)[[0, 2]], stacked(rest), rtol=1e-12)
    assert found.predict(table)[7] == pytest.approx(value)
    assert found.certificate().max_outliers == rest.certificate().max_outliers > 30
    assert np.isnan(found.standard_errors_).tolist() == [False, True, False]
    assert "site 7" in found.summary().explanation


@pytest.mark.parametrize("balance", [None, "unit"])
def test_a_fill_value_in_a_category_seen_once_leaves_exact_data_exact(balance):
    dummies = np.eye(4)[[0, 0, 0, 1, 1, 2, 2, 3], 1:]
    found = fit(dummies, [1, 1, 1, 3, 3, -2, -2, 9.97e36], [1, 2, 3] * 2 + [1, 3], balance=balance)
    assert_allclose(stacked(found)[:, 0], [2, -3, 9.97e36, 1], rtol=1e-14)


def test_an_empty_cell_is_named_and_dropped_only_on_request():
    table = pd.DataFrame({"dose": x, "effect": y}, index=range(1000, 1200)).astype("Float64")
    table.loc[1005, "dose"] = table.loc[1009, "effect"] = pd.NA
    with pytest.raises(ValueError, match="Row 1005, column 'dose' is missing"):
        fit(table[["dose"]], table.effect)
    with pytest.raises(ValueError, match="Row 9, column 'y' is missing"):
        fit(X, np.ma.masked_array(y, table.effect.isna()))
    found = fit(table[["dose"]], table.effect, missing="drop")
    complete = fit(table.dropna()[["dose"]], table.dropna().effect)
    assert_allclose(stacked(found), stacked(complete))
    assert found.dropped_rows_.tolist() == np.flatnonzero(np.isnan(found.residuals_)).tolist()
    assert found.dropped_rows_.tolist() == [5, 9]
    assert found.certificate().max_outliers == complete.certificate().max_outliers
    assert "2 dropped" in str(found.summary())


def test_an_even_count_of_values_has_many_medians():
    found = fit(None, [1, 2, 3, 4])
    assert found.intercept_ == pytest.approx(2.5)
    assert not found.unique_
    assert "not unique" in str(found.summary())


def test_a_repeated_value_can_be_the_median():
    found = fit(None, [1, 1, 1, 5, 9])
    assert (found.intercept_, found.unique_) == (1, True)


@pytest.mark.parametrize("norm", NORMS)
def test_equal_rows_give_that_row(norm):
    found = fit(None, [[0.1, -2, 3e5]] * 6, norm=norm)
    assert found.intercept_.tolist() == [0.1, -2, 3e5]
    assert found.unique_


@pytest.mark.parametrize("outputs", [1, 3])
@pytest.mark.parametrize("balance", [None, "unit", "isotropic"])
def test_a_weight_repeats_a_row_and_zero_removes_it(outputs, balance):
    X, Y = contaminated(60, 2, outputs)
    counts = np.arange(60) % 3
    weighted = fit(X, Y, counts, balance=balance)
    repeated = fit(X.repeat(counts, axis=0), Y.repeat(counts, axis=0), balance=balance)
    assert_allclose(stacked(weighted), stacked(repeated), atol=1e-8)
    assert weighted.objective_ == pytest.approx(repeated.objective_)


def test_three_million_rows_need_a_few_copies_of_the_data():
    X, Y = contaminated(3_000_000, 1, 1)
    tracemalloc.start()
    found = fit(X, Y[:, 0])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * (X.nbytes + Y.nbytes)
    assert abs(np.sign(found.residuals_).sum()) <= 2
    assert found.intercept_ == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("fill", [9.97e36, 1e300])
def test_a_row_of_fill_values_in_x_is_named(fill):
    X = np.random.default_rng(0).normal(size=(200, 3))
    y = 1 + X @ [2, 3, 4]
    X[5, :2] = fill
    with pytest.warns(ce.DependentColumnsWarning, match="lost in rounding: 5. .*isotropic"):
        assert fit(X, y, balance=None).coef_[2] == pytest.approx(4, abs=1)
    for regressor in (
        ce.RobustRegressor(),
        ce.RobustRegressor(balance="isotropic"),
        ce.MMRegressor(),
    ):
        assert regressor.fit(X, y).coef_ == pytest.approx([2, 3, 4])
        assert regressor.summary().outliers.index.tolist() == [5]
