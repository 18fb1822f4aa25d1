"""Other libraries' inputs, scikit-learn's tools, and what a notebook shows."""

from datetime import date, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import certest as ce

pytestmark = pytest.mark.parametrize("kind", [ce.RobustRegressor, ce.MMRegressor])
rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(60, 2)), columns=["flow", "heat"])
y = (2 * X.flow - X.heat + 0.1 * rng.normal(size=60)).rename("yield")


def test_polars_frames_keep_their_names_and_dates_are_refused(kind):
    table, responses = pl.DataFrame(X.to_dict("list")), pl.Series("yield", y.to_numpy())
    fit = kind().fit(table, responses, pl.Series(np.ones(60)))
    assert (fit.column_names_, fit.output_names_) == (["flow", "heat"], ["yield"])
    assert_allclose(fit.predict(table), kind().fit(X, y).predict(X))
    assert ce.certify_outliers(table).columns == ["flow", "heat"]
    with pytest.raises(ValueError, match="same order"):
        fit.predict(table.select("heat", "flow"))
    with pytest.raises(ValueError, match="in the order flow, heat"):
        fit.certificate().prediction_bound(table.select("heat", "flow"), 1, 1)
    days = [date(2020, 1, 1) + timedelta(day) for day in range(60)]
    with pytest.raises(ValueError, match="'day' has the type Date"):
        kind().fit(table.with_columns(day=pl.Series(days)), responses)
    with pytest.raises(ValueError, match="has the type datetime64"):
        kind().fit(np.array(days, "datetime64[D]")[:, None], y)


@pytest.mark.parametrize("name", ["sample_weight", "groups"])
def test_shuffled_labels_are_refused(kind, name):
    shuffled = {name: (1.0 + X.index.to_series() % 5)[::-1]}
    with pytest.raises(ValueError, match=f"X and {name} have the same row labels"):
        kind().fit(X, y, **shuffled)
    with pytest.raises(ValueError, match=f"y and {name} have the same row labels"):
        kind().fit(X.to_numpy(), y, **shuffled)
    with pytest.raises(ValueError, match=f"X and {name} have the same row labels"):
        ce.certify_outliers(X, **shuffled)


@pytest.mark.parametrize("groups", [[1, 2], ["a", None] * 30, [1.0, np.nan] * 30])
def test_bad_groups_are_named(kind, groups):
    with pytest.raises(ValueError, match="groups"):
        kind().fit(X, y, groups=groups)


def test_cross_validation_leaves_out_rows_with_an_empty_cell(kind):
    holed, unread = X.mask(np.arange(120).reshape(60, 2) % 13 == 0), y.mask(y.index % 11 == 0)
    assert cross_val_score(kind(missing="drop"), holed, unread).min() > 0.98
    fit, complete = (
        kind(missing="drop").fit(holed, unread),
        holed.notna().all(axis=1) & unread.notna(),
    )
    assert fit.score(holed, unread) == fit.score(X[complete], y[complete])


def test_sparse_matrices(kind):
    site = (np.arange(60) % 3)[:, None]
    with pytest.warns(ce.DependentColumnsWarning):
        pipeline = make_pipeline(OneHotEncoder(), kind()).fit(site, 5 * site[:, 0] + y / 100)
    assert_allclose(pipeline.predict([[0], [2]]), [0, 10], atol=0.02)
    dense = X.to_numpy()
    assert_allclose(kind().fit(sparse.csr_array(dense), y).coef_, kind().fit(dense, y).coef_)
    assert ce.certify_outliers(sparse.csr_array(dense)).max_outliers > 5
    with pytest.raises(ValueError, match="fitted as a dense matrix"):
        kind().fit(sparse.csr_array((60, 10**8)), y)


def test_a_notebook_shows_tables_and_plots_with_the_users_text_as_text(kind):
    names = ["<b>run</b> $1", *range(1, 60)]
    spoilt = (y + 50 * (y.index == 0)).set_axis(names).rename("<i>$y$")
    fit = kind().fit(X.set_axis(names), spoilt)
    page = fit.summary()._repr_html_()
    assert page.count("<table") == 3
    assert "asymptotic" in page
    assert "&lt;b&gt;run" in page
    assert "<b>" not in page
    assert "<i>" not in page
    figure = fit.plot()
    _, leverage, quantiles, *predictors = figure.axes
    assert [panel.get_xlabel() for panel in predictors] == ["flow", "heat"]
    assert (leverage.get_xlabel(), quantiles.get_xlabel()) == ("leverage", "normal quantile")
    assert leverage.texts[0].get_text() == r"<b>run</b> \$1"
    assert sum(line.get_linestyle() == "--" for line in leverage.lines) == 3
    assert figure._repr_png_().startswith(b"\x89PNG")
