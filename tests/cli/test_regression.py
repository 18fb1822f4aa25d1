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
    record = certest.json(f"regress data.xlsx -y y -y z -x x {options} --noise 5 --outliers 2")
    fit = ce.RobustRegressor(1, 0.1, False, "isotropic").fit(
        table[["x"]], table[["y", "z"]], table.w
    )
    assert record["objective"] == pytest.approx(fit.objective_)
    assert list(record["coefficients"]["x"]) == ["y", "z"]
    intervals = fit.certificate().coefficient_intervals(5, 2)[:, 0]
    np.testing.assert_allclose(list(record["intervals"]["x"].values()), intervals)
    assert 0 < record["error_bounds"]["x"] <= fit.certificate().coefficient_bounds(5, 2)[0]


@pytest.mark.usefixtures("without_margin")
def test_tables_and_plots(certest, table):
    outputs = "-o - --rows rows.csv --plot fit.png"
    result = certest.run(f"regress data.csv -y y {outputs} --noise 0.1 --outliers 2")
    coefficients = pd.read_csv(StringIO(result.stdout), index_col="term")
    np.testing.assert_allclose(coefficients["y"], [2, -3, 1])
    # Both outliers are found, and the other rows are exact: each site's level is known to 0.1.
    np.testing.assert_allclose(coefficients["error_bound"].iloc[[2, 1]], [0.1, 0.2])
    np.testing.assert_allclose(coefficients["y_certified_lower"].iloc[[2, 1]], [0.9, -3.2])
    assert "at most 2 rows are outliers" in " ".join(result.stderr.split())
    rows = pd.read_csv("rows.csv", index_col="line")
    assert rows["y_residual"][rows["outlier"]].to_dict() == pytest.approx({5: 50, 10: -80})
    assert Path("fit.png").read_bytes().startswith(b"\x89PNG")


def test_a_weak_certificate_names_the_rows_and_the_remedy(certest, table):
    table.loc[6, "x"] = 1000
    table.assign(name=[f"plot{at}" for at in table.index]).to_csv("data.csv", index=False)
    said = certest("regress data.csv -y y -x x --label name --balance none")
    assert "high leverage: plot6" in said
    balanced = certest.json("regress data.csv -y y -x x --balance isotropic")["max_outliers"]
    assert f"balancing would certify {balanced}." in said
    assert "or --balance isotropic" in said


def test_dropped_rows_are_counted(certest, table):
    table.loc[[0, 1], "x"] = np.nan
    table.to_csv("data.csv", index=False)
    assert "line 2, column 'x' is missing" in certest.error("regress data.csv -y y")
    assert "missing value: 2 (line 2, 3)" in certest("regress data.csv -y y --drop-missing")
    record = certest.json("regress data.csv -y y --drop-missing")
    assert (record["rows"], record["dropped"]) == (38, 2)


def test_dependent_columns_give_a_warning_and_no_certificate(certest, table):
    table.assign(twice=2 * table.x).to_csv("data.csv", index=False)
    outputs = "--json --plot fit.svg --rows rows.csv"
    result = certest.run(f"regress data.csv -y y {outputs} --noise 1 --outliers 2")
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
        ("regress data.csv -y y --method mm --balance none", "do not apply"),
        ("regress data.csv -y y --outliers 2 --quantile 0.9", "also needs --noise"),
        ("regress data.csv -y y --noise 0.1", "also needs --outliers"),
    ],
)
def test_a_mistake_gets_one_message(certest, table, line, message):
    assert message in certest.error(line)


@pytest.mark.parametrize("method", ["lad", "mm"])
@pytest.mark.usefixtures("without_margin")
def test_a_wrong_x_does_not_drag_the_default(certest, table, method):
    table.loc[6, "x"] = 1000
    table.to_csv("data.csv", index=False)
    record = certest.json(f"regress data.csv -y y --method {method} --noise 0.1 --outliers 3")
    assert record["coefficients"] == pytest.approx({"intercept": 1, "x": 2, "site[T.b]": -3})
    assert (record["outliers"], record["allowed_outliers"]) == ([8, 10, 5], 3)
    assert record["intervals"]["site[T.b]"] == pytest.approx([-3.2, -2.8])
    if method == "lad":
        plain = certest.json("regress data.csv -y y --balance none")["coefficients"]
        assert record["plain_coefficients"] == plain
        assert abs(plain["x"]) < 0.1
        assert "plain fit" in certest("regress data.csv -y y")


@pytest.mark.parametrize(("offset", "noise"), [(1700000037.25, 0.01), (1.2345678912, 1e-9)])
def test_every_printed_number_lies_within_its_printed_bound(certest, offset, noise):
    x = np.arange(60.0)
    y = offset + 2 * x + np.random.default_rng(0).uniform(-noise, noise, 60)
    pd.DataFrame({"x": x, "y": y}).to_csv("clock.csv", index=False)
    said = certest.run(f"regress clock.csv -y y --noise {1.01 * noise} --outliers 0").stdout
    for term, truth in {"intercept": offset, "x": 2}.items():
        lines = [line.split()[1:] for line in said.splitlines() if line.startswith(f"{term} ")]
        summarised, (estimate, least, most) = float(lines[0][0]), map(float, lines[-1])
        assert max(abs(estimate - truth), abs(summarised - truth)) < noise
        assert truth - noise < least <= truth <= most < truth + noise


def test_a_noise_level_that_the_data_contradict_gives_no_interval(certest, table):
    result = certest.run("regress data.csv -y y --noise 0.1 --outliers 1")
    assert "No coefficients fit all but 1 rows" in " ".join(result.stderr.split())
    assert "Certified." not in result.stdout


@pytest.mark.usefixtures("without_margin")
def test_groups_are_counted_and_named(certest):
    x = np.tile(np.linspace(-1, 1, 6), 7)
    sensor = np.repeat(list("abcdefg"), 6)
    pd.DataFrame({"x": x, "sensor": sensor, "y": 2 * x + 9 * (sensor == "c")}).to_csv(
        "data.csv", index=False
    )
    record = certest.json("regress data.csv -y y --groups sensor --noise 0.1 --outliers 1")
    assert (record["max_outliers"], record["outlier_groups"]) == (3, ["c"])
    assert record["intervals"]["x"] == pytest.approx([1.9, 2.1])


def test_a_table_of_bare_numbers(certest):
    Path("bare.txt").write_text("logger 7\n0 1\n1 3\n2 5\n3 7\n")
    record = certest.json("regress bare.txt -y 2 -x 1 --skip-lines 1 --no-header")
    assert list(record["coefficients"].values()) == pytest.approx([2, 1])


def test_a_quantile_reaches_the_library(certest, table):
    table.assign(y=table.y + np.sin(table.index)).to_csv("data.csv", index=False)
    record = certest.json("regress data.csv -y y -x x --quantile 0.8 --balance none")
    fit = ce.RobustRegressor(quantile=0.8, balance=None).fit(
        table[["x"]], pd.read_csv("data.csv").y
    )
    assert record["coefficients"]["x"] == pytest.approx(fit.coef_[0])
    assert record["max_outliers"] == fit.certificate().max_outliers


def test_tests_and_exact_intervals_are_reported(certest):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=300), "site": ["a", "b", "c"] * 100})
    data.assign(y=data.x + rng.normal(size=300)).to_csv("data.csv", index=False)
    record = certest.json("regress data.csv -y y --outliers 2 --plot fit.png")
    assert record["p_values"]["x"] < 1e-6 < record["joint_tests"]["site"]
    assert record["exact_conf_int"]["x"][0] < 1 < record["exact_conf_int"]["x"][1]
    assert "except in at most 2 rows" in certest("regress data.csv -y y --outliers 2")
