"""A saved regressor predicts as before, and holds its rows only if asked to."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import certest as ce
from certest.common import archive

KINDS = [ce.RobustRegressor, ce.MMRegressor]


def table(rows=400):
    """Noise that grows with a column, clock times, wrong x and y, and private labels."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"dose": rng.lognormal(size=rows), "age": rng.normal(size=rows)})
    y = (1 + 2 * X.dose - X.age + X.dose * rng.normal(size=rows) / 2).rename("effect")
    X.loc[:3, "age"] += 200
    X.index = y.index = pd.Index([f"patient{at}" for at in range(rows)], name="name")
    return X, y, rng.uniform(1, 2, rows), [f"ward{at % 80}" for at in range(rows)]


def reloaded(fit, folder, **options):
    fit.save(folder / "fit.npz", **options)
    return ce.load(folder / "fit.npz")


@pytest.mark.parametrize("kind", KINDS)
def test_a_fit_without_its_rows_predicts_as_before(kind, tmp_path):
    X, y, weights, groups = table()
    fit = kind().fit(X, y, weights, groups)
    usual = fit.predict_interval(X, 0.2)
    loaded = reloaded(reloaded(fit, tmp_path), tmp_path)
    assert (type(loaded), loaded.get_params()) == (kind, fit.get_params())
    assert_array_equal(loaded.predict(X), fit.predict(X))
    assert_array_equal(loaded.predict_interval(X, 0.2), usual)
    assert loaded.predict_interval(X).to_frame().equals(fit.predict_interval(X).to_frame())
    assert_array_equal(loaded.conf_int(0.03), fit.conf_int(0.03))
    assert_array_equal(loaded.covariance_, fit.covariance_)
    assert loaded.summary().p_values.equals(fit.summary().p_values)
    with pytest.raises(ValueError, match="feature names"):
        loaded.predict(X[["age", "dose"]])


@pytest.mark.parametrize("kind", KINDS)
def test_no_row_is_in_the_file(kind, tmp_path):
    X, y, weights, groups = table()
    fit = kind().fit(X, y, weights, groups)
    assert "varies with" in " ".join(fit.summary().remarks)
    fit.save(tmp_path / "fit.npz")
    content = (tmp_path / "fit.npz").read_bytes()
    assert not any(
        word.encode(code) in content
        for word in ("patient", "ward")
        for code in ("utf-8", "utf-32-le")
    )
    with np.load(tmp_path / "fit.npz") as members:
        stored = np.concatenate([members[name].ravel() for name in members if name != "manifest"])
    residuals = fit.residuals_[np.abs(fit.residuals_) > 1e-9]
    private = np.concatenate([X.to_numpy().ravel(), y, weights, residuals, fit.predict(X)])
    assert not np.isclose(private[:, None], stored, rtol=1e-10, atol=0).any()


def test_what_needs_the_rows_says_so(tmp_path):
    X, y, *_ = table()
    loaded = reloaded(ce.RobustRegressor().fit(X, y), tmp_path)
    assert "saved without its rows" in loaded.summary()
    for ask in (
        loaded.outliers,
        loaded.certificate,
        loaded.plot,
        lambda: loaded.residuals_,
        lambda: loaded.conf_int(method="exact"),
        lambda: loaded.predict_interval(X, of="mean"),
        lambda: loaded.predict_interval(X, 0.3),
        lambda: loaded.save(tmp_path / "again.npz", with_data=True),
    ):
        with pytest.raises(ValueError, match="with_data=True"):
            ask()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", KINDS)
def test_with_its_rows_a_fit_is_whole(kind, tmp_path):
    X, y, weights, groups = table()
    X.index = y.index = pd.date_range("2024-03-30", periods=len(X), freq="h", tz="Europe/Paris")
    X.iloc[9, 0] = np.nan
    fit = kind(missing="drop").fit(X, pd.concat([y, -y.rename("other")], axis=1), weights, groups)
    loaded = reloaded(fit, tmp_path, with_data=True)
    assert loaded.summary() == fit.summary()
    assert_array_equal(loaded.residuals_, fit.residuals_)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("with_data", [False, True])
def test_bare_arrays_and_a_fit_without_intercept_or_columns(with_data, tmp_path):
    X, y = (each.to_numpy() for each in table()[:2])
    fit = ce.RobustRegressor(fit_intercept=False, quantile=0.7).fit(X, y)
    assert_array_equal(reloaded(fit, tmp_path, with_data=with_data).predict(X), fit.predict(X))
    median = reloaded(ce.RobustRegressor().fit(None, y[:51]), tmp_path, with_data=with_data)
    assert median.intercept_ == pytest.approx(np.median(y[:51]))


def test_saved_coefficients_outrank_a_different_fit_of_the_saved_rows(tmp_path):
    X, y, *_ = table()
    fit, path = ce.RobustRegressor().fit(X, y), tmp_path / "fit.npz"
    fit.save(path, with_data=True)
    saved = archive.read(path)
    archive.write(path, replace(saved, rows=replace(saved.rows, y=saved.rows.y + 1)))
    with pytest.warns(UserWarning, match="fits the saved rows differently"):
        assert_allclose(ce.load(path).predict(X), fit.predict(X))
    archive.write(path, replace(saved, kind="Other"))
    with pytest.raises(ValueError, match="holds a broken model"):
        ce.load(path)
