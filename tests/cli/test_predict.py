"""`certest predict` treats new rows as the fit treated its own."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import certest as ce
from certest.common import archive


@pytest.fixture
def table(certest):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.uniform(1, 5, 240), "dose mg": rng.integers(1, 4, 240)})
    data["site"] = ["north", "east", "west"] * 80
    data["y"] = np.log(data.x) + data["dose mg"] + (data.site == "west") + rng.normal(0, 0.1, 240)
    data.to_csv("data.csv", index=False)
    return data


@pytest.mark.parametrize(
    "options",
    [
        ["-y", "y"],
        ["-y", "y", "--category", "dose mg", "--no-intercept", "--method", "mm"],
        ["--formula", "y ~ ."],
        ["--formula", "y ~ 0 + site:x + np.sqrt(x) + I(x > 3)"],
        ["--formula", "y ~ poly(x, 2) + scale(`dose mg`) * C(site, Treatment('west'))"],
        ["--formula", "log(y) ~ bs(x, df=4) + C(`dose mg`) + site"],
    ],
)
def test_a_few_of_the_fitted_rows_get_their_fitted_values(certest, table, options):
    certest("regress data.csv --rows rows.csv --save model.npz", *options)
    few = table[table.site == "west"].iloc[:4]
    few[["site", "dose mg", "x"]].rename(columns=str.upper).to_csv("new.csv", index=False)
    found = certest.json("predict model.npz new.csv")
    fitted = pd.read_csv("rows.csv").filter(like="_fitted").iloc[few.index]
    np.testing.assert_allclose(found["estimates"], fitted)
    assert (np.array(found["lower"]) < fitted).all(axis=None)
    assert found["claim"].startswith("Proved by ranks.")


def test_tables_labels_coverage_and_plot(certest, table):
    table[:120].to_csv("data.csv", index=False)
    new = table[120:].assign(name=[f"plot {at}" for at in range(120)])
    new.loc[121, "x"] = np.nan
    new.to_csv("new.csv", index=False)
    assert "without the data" in certest("regress data.csv -y y --save model.npz")
    assert "line 3, column 'x' is missing" in certest.error("predict model.npz new.csv")
    said = certest("predict model.npz new.csv --label name --drop-missing -o out.csv --plot p.png")
    out = pd.read_csv("out.csv", index_col="name")
    assert list(out) == ["y", "y_lower", "y_upper", "y_measured"]
    assert list(out.index[:2]) == ["plot 0", "plot 2"]
    share = out.y_measured.between(out.y_lower, out.y_upper).mean()
    assert share > 0.85
    assert f"hold {share:.1%} of" in said
    assert Path("p.png").read_bytes().startswith(b"\x89PNG")


def test_other_levels_need_the_data(certest, table):
    certest("regress data.csv -y y --save model.npz")
    assert "--with-data" in certest.error("predict model.npz data.csv --epsilon 0.2")
    assert "write 0.05" in certest.error("predict model.npz data.csv --epsilon 0.95")
    certest("regress data.csv -y y --save model.npz --with-data")
    assert "at least 80%" in certest("predict model.npz data.csv --epsilon 0.2")


@pytest.mark.parametrize("named", [True, False])
def test_a_fit_from_python_is_applied(certest, table, named):
    X = table[["x", "dose mg"]]
    fit = ce.RobustRegressor().fit(X if named else X.to_numpy(), table.y)
    fit.save("model.npz")
    X.to_csv("new.csv", index=False)
    found = certest.json(f"predict model.npz {'data' if named else 'new'}.csv")
    np.testing.assert_allclose(np.ravel(found["estimates"]), table.y - fit.residuals_)
    assert named or "have no names" in certest.error("predict model.npz data.csv")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"site": "wset"}, "line 2, column 'site' is 'wset', a level that"),
        ({"x": -1}, "line 2: log(x) has no finite value"),
        ({"dose mg": 7}, "Cannot evaluate the model's formula"),
    ],
)
def test_rows_that_the_model_cannot_take_are_refused(certest, table, change, message):
    certest("regress data.csv --save model.npz --formula", "y ~ log(x) + site + C(`dose mg`)")
    table[:3].assign(**change).to_csv("new.csv", index=False)
    assert message in certest.error("predict model.npz new.csv")


@pytest.mark.parametrize(
    "term",
    [
        "open('made.txt', 'w')",
        "np.save('made', x)",
        "x.to_csv('made.txt')",
        "log([each for each in x])",
        "scale(x, center='a\"b')",
    ],
)
def test_a_saved_formula_runs_only_listed_functions(certest, table, term):
    certest("regress data.csv --save model.npz --formula y~log(x)")
    saved = archive.read("model.npz")
    saved.notes["encoding"]["formula"]["terms"] = [[(term, "python")]]
    archive.write("model.npz", replace(saved))
    assert "cannot hold the term" in certest.error("predict model.npz data.csv")
    assert not list(Path().glob("made*"))


def test_a_formula_that_could_not_be_loaded_is_not_saved(certest, table):
    line = "regress data.csv --save model.npz --formula y~I(x-np.mean(x))"
    assert "cannot hold the term" in certest.error(line)
    assert not Path("model.npz").exists()


def test_each_command_names_the_other_for_the_wrong_file(certest, table):
    certest("regress data.csv -y y --save model.npz")
    assert "use certest predict" in certest.error("recover model.npz data.csv")
    problem = ce.InverseProblem(np.eye(2), noise=ce.Gaussian(0.1), signals=ce.Ellitope.ball(2))
    ce.design_linear(problem).save("estimator.npz")
    assert "use certest recover" in certest.error("predict estimator.npz data.csv")
    assert "not a certest file" in certest.error("predict data.csv model.npz")


@pytest.fixture
def record(certest):
    u, noise = np.random.default_rng(0).normal(size=(2, 400))
    y = 20 + lfilter([0, 1], [1, -0.7], u) + 0.1 * noise
    data = pd.DataFrame({"clock": np.arange(400) / 2, "heat": u, "temp": y})
    data[:300].to_csv("record.csv", index=False)
    return data[300:]


@pytest.mark.parametrize("columns", [["clock", "heat", "temp"], ["heat"]])
def test_a_plant_is_run_on_a_new_record(certest, record, columns):
    certest("identify record.csv -u heat -y temp --time clock --save model.npz")
    record[columns].to_csv("new.csv", index=False)
    certest("predict model.npz new.csv -o out.csv")
    out = pd.read_csv("out.csv")
    assert out.columns[0] == ("clock" if "clock" in columns else "line")
    assert ("temp_measured" in out) == ("temp" in columns)
    assert record.temp.between(out.temp_lower.values, out.temp_upper.values).mean() > 0.85
    assert (out.temp_upper - out.temp_lower).max() < 0.5
    record[::2].to_csv("new.csv", index=False)
    assert "sample time must be 0.5" in certest.error("predict model.npz new.csv")


def test_a_series_is_forecast(certest, record):
    certest("identify record.csv -y temp --na 1 --save model.npz")
    found = certest.json("predict model.npz record.csv --steps 3")
    model, y = ce.load("model.npz"), pd.read_csv("record.csv").temp
    assert found["labels"] == [1, 2, 3]
    assert found["estimates"][0][0] == pytest.approx(model.offset[0] + model.a.item() * y.iloc[-1])


def test_bare_columns_are_read_as_they_were_identified(certest, record):
    record[["heat", "temp"]].to_csv("bare.csv", index=False, header=False)
    certest("identify bare.csv --save model.npz")
    assert certest.json("predict model.npz bare.csv")["coverage"]["y"] > 0.85
