"""`certest regress` reports what the library computes."""

from io import StringIO
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import certest as ce


@pytest.fixture
def table(certest):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=40), "site": ["a", "b"] * 20})
    data["y"] = 1 + 2 * data.x - 3 * (data.site == "b")
    data.loc[[3, 8], "y"] += [50, -80]
    data.to_csv("data.csv", index=False)
    return data


def test_regress_recovers_the_truth_and_its_certificate(certest, table):
    record = certest.json("regress data.csv --response Y")
    assert record["coefficients"] == pytest.approx({"intercept": 1, "x": 2, "site[T.b]": -3})
    assert record["objective"] == pytest.approx(130)
    X = np.column_stack([table.x, table.site == "b"])
    assert record["max_outliers"] == ce.certify_outliers(X).max_outliers >= 2
    assert record["outliers"] == [10, 5]


def test_every_option_of_the_fit_reaches_the_library(certest, table):
    table = table.assign(z=np.cos(table.x), w=1.0 + table.index % 3)
    table.to_excel("data.xlsx", index=False)
    options = "--weights w --balance isotropic --norm 1 --dead-zone 0.1 --no-intercept"
    record = certest.json(f"regress data.xlsx -y y -y z -x x {options} --noise 0.2 --outliers 1")
    fit = ce.RobustRegressor(1, 0.1, False, "isotropic").fit(
        table[["x"]], table[["y", "z"]], table.w
    )
    assert record["objective"] == pytest.approx(fit.objective_)
    assert list(record["coefficients"]["x"]) == ["y", "z"]
    bound = fit.certificate().coefficient_bounds(0.2, 1)[0]
    assert record["error_bounds"] == pytest.approx({"x": bound})


def test_tables_and_plots(certest, table):
    result = certest.run("regress data.csv -y y -o - --rows rows.csv --plot fit.png --noise 0.1")
    coefficients = pd.read_csv(StringIO(result.stdout), index_col="term")
    np.testing.assert_allclose(coefficients["y"], [1, 2, -3])
    certificate = ce.certify_outliers(np.column_stack([table.x, table.site == "b"]))
    bounds = certificate.coefficient_bounds(0.1, certificate.max_outliers)
    np.testing.assert_allclose(coefficients["error_bound"], bounds[[2, 0, 1]], rtol=1e-3)
    assert "off by at most" in " ".join(result.stderr.split())
    rows = pd.read_csv("rows.csv", index_col="line")
    assert rows["y_residual"][rows["outlier"]].to_dict() == pytest.approx({5: 50, 10: -80})
    assert Path("fit.png").read_bytes().startswith(b"\x89PNG")


def test_a_weak_certificate_names_the_rows_and_the_remedy(certest, table):
    table.loc[6, "x"] = 1000
    table.assign(name=[f"plot{at}" for at in table.index]).to_csv("data.csv", index=False)
    said = certest("regress data.csv -y y -x x --label name")
    assert "high leverage: plot6" in said
    balanced = certest.json("regress data.csv -y y -x x --balance isotropic")["max_outliers"]
    assert f"balancing would certify {balanced}." in said
    assert "pass --balance isotropic" in said


def test_dropped_rows_are_counted(certest, table):
    table.loc[[0, 1], "x"] = np.nan
    table.to_csv("data.csv", index=False)
    assert "line 2, column 'x' is missing" in certest.error("regress data.csv -y y")
    assert "missing value: 2 (line 2, 3)" in certest("regress data.csv -y y --drop-missing")
    record = certest.json("regress data.csv -y y --drop-missing")
    assert (record["rows"], record["dropped"]) == (38, 2)


def test_dependent_columns_give_a_warning_and_no_certificate(certest, table):
    table.assign(twice=2 * table.x).to_csv("data.csv", index=False)
    result = certest.run("regress data.csv -y y --json --noise 1 --plot fit.svg --rows rows.csv")
    assert result.stderr.startswith("Warning: These columns are linearly dependent")
    assert '"max_outliers": null' in result.stdout


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("regress data.csv", "Give --response"),
        ("regress data.csv -y z", "no column 'z'"),
        ("regress data.csv -y y --rows data.csv", "is an input"),
        ("regress data.csv -y y -o out.xlsx", "would hold CSV"),
        ("regress data.csv -y y --norm 0.5", "norm"),
        ("regress data.csv -y y --outliers 2", "also needs --noise"),
    ],
)
def test_a_mistake_gets_one_message(certest, table, line, message):
    assert message in certest.error(line)
