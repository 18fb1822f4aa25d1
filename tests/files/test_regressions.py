"""From a table to a regression's columns, and to a record's channels."""

import numpy as np
import pytest

from certest.files.record_tables import read_record
from certest.files.regressions import read_regression

TABLE = """name,Air.Flow,my dose,site,batch,y
a,1,2,north,10,1.5
b,2,4,south,2,2.5
c,3,8,north,2,4
d,5,16,east,10,7
"""


@pytest.fixture
def read(tmp_path):
    def reader(*arguments, text=TABLE, using=read_regression, **options):
        (tmp_path / "table.csv").write_text(text)
        return using(tmp_path / "table.csv", *arguments, **options)

    return reader


def test_by_default_every_other_column_is_a_predictor_but_names(read):
    data = read(["Y"])
    assert list(data.X) == ["Air.Flow", "my dose", "site[T.north]", "site[T.south]", "batch"]
    assert data.X["site[T.north]"].tolist() == [1, 0, 1, 0]
    assert "'name'" in data.notes[0]


def test_choices_of_columns(read):
    data = read(
        ["y,air.flow"], ["site", "b*"], categories=["batch"], weights="my dose", label="name"
    )
    assert list(data.y) == ["y", "Air.Flow"]
    assert list(data.X) == ["site[T.north]", "site[T.south]", "batch[T.10]"]
    assert data.weights.to_dict() == {"a": 2, "b": 4, "c": 8, "d": 16}


@pytest.mark.parametrize("intercept", [True, False])
def test_a_formula_names_and_codes_categories_as_predictors_do(read, intercept):
    listed = read(["y"], ["site", "Air.Flow"], intercept=intercept)
    written = read(formula="Y ~ site + air.flow", intercept=intercept)
    assert written.X.equals(listed.X)
    assert written.intercept == intercept


def test_a_formula_transforms_columns_with_awkward_names(read):
    data = read(formula="log(y) ~ log2(my dose) + I(Air.Flow**2) - 1")
    np.testing.assert_allclose(data.X, [[1, 1], [2, 4], [3, 9], [4, 25]])
    np.testing.assert_allclose(data.y["log(y)"], np.log([1.5, 2.5, 4, 7]))
    assert not data.intercept
    assert list(read(formula="y ~ . - site", ignore=["batch"]).X) == ["Air.Flow", "my dose"]


def test_missing_values_are_dropped_only_on_request_and_only_where_used(read):
    text = TABLE.replace("east", "")
    with pytest.raises(ValueError, match=r"line 5, column 'site' is missing.*--drop-missing"):
        read(["y"], text=text)
    assert read(["y"], text=text, drop_missing=True).dropped_lines == [5]
    assert len(read(["y"], ["batch"], text=text).y) == 4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"responses": ["stie"]}, "no column 'stie'. Did you mean 'site'"),
        ({"responses": ["site"]}, "line 2, column 'site' is 'north'"),
        ({"responses": ["y"], "predictors": ["y"]}, "both a response and a predictor"),
        ({"responses": ["y"], "text": TABLE.replace("east", "North")}, "Spell them alike"),
        ({"responses": ["y"], "text": TABLE.replace(",16,", ",high,")}, "'my dose' is 'high'"),
        ({"responses": ["y"], "weights": "batch", "text": TABLE.replace("10", "-1")}, "negative"),
        ({"formula": "y ~ absent"}, "absent.*The columns are"),
        ({"formula": "y ~ (batch"}, "Cannot evaluate the formula"),
        ({"formula": "y ~ log(batch - 2)"}, r"line 3: log\(batch - 2\) has no finite value"),
        ({"formula": "y + batch"}, "one ~"),
        ({"formula": "~ batch"}, "columns to its left"),
        ({"formula": "y ~ batch | site"}, "and no "),
        ({"formula": "y ~ batch + y"}, "both a response and a predictor"),
        ({}, "Give --response"),
    ],
)
def test_a_mistake_is_named(read, options, message):
    with pytest.raises(ValueError, match=message):
        read(**options)


def test_a_record_keeps_missing_samples_in_place_and_refuses_uneven_time(read):
    text = "t,U1,u2,y\n0,1,2,3\n5,NA,NA,NA\n10,4,5,6\n15,7,8,9\n"
    record = read((), (), "t", True, text=text, using=read_record)
    u, y = record.inputs, record.outputs
    assert (list(u), y.index.tolist()) == (["U1", "u2"], [0, 5, 10, 15])
    assert y["y"].isna().tolist() == [False, True, False, False]
    with pytest.raises(ValueError, match="column 't'"):
        read((), (), "t", True, text=text.replace("15", "12"), using=read_record)


@pytest.mark.parametrize("blank", ["", ","])
def test_a_blank_row_of_a_record_without_times_is_a_lost_sample(read, blank):
    text = f"u,y\n1,2\n3,4\n{blank}\n5,6\n\n"
    with pytest.raises(ValueError, match="line 4 is blank"):
        read((), (), text=text, using=read_record)
    record = read((), (), None, True, text=text, using=read_record)
    assert record.outputs["y"].isna().tolist() == [False, False, True, False]
    assert "lost samples: 1" in record.notes[-1]


def test_a_double_spaced_record_has_lost_no_samples(read):
    record = read((), (), text="u,y\n\n1,2\n\n3,4\n\n5,6\n", using=read_record)
    assert record.outputs["y"].tolist() == [2, 4, 6]


@pytest.mark.parametrize("term", ['Q("my dose")', "Q('MY DOSE')", "`my dose`"])
def test_a_formula_quotes_names_as_patsy_and_r_do(read, term):
    assert read(formula=f"y ~ log2({term})").X.to_dict("list") == {"log2(my dose)": [1, 2, 3, 4]}


@pytest.mark.parametrize(
    ("name", "numbers"),
    [("id", "7 7 2"), ("PlotID", "8 1 5"), ("No.", "2 3 1"), ("RECORD", "4 5 9")],
)
def test_an_identifier_is_a_predictor_only_on_request(read, name, numbers):
    text = "{},x,y\n{},1,3\n{},4,9\n{},2,5\n".format(name, *numbers.split())
    for data in (read(["y"], text=text), read(formula="y ~ .", text=text)):
        assert list(data.X) == ["x"]
        assert repr(name) in data.notes[0]
    assert list(read(["y"], [name, "x"], text=text).X) == [name, "x"]


def test_measurements_stay_predictors_whatever_their_names(read):
    data = read(["y"], text="day,ID,NO,y\n1,2.5,31,3\n2,3.5,12,9\n3,1.5,40,5\n")
    assert list(data.X) == ["day", "ID", "NO"]
    assert "'day' counts the rows" in data.notes[0]


def test_groups_keep_their_labels_and_are_no_predictor_unasked(read):
    text = TABLE.replace("east", "")
    data = read(["y"], groups="site", text=text, drop_missing=True)
    assert data.groups.to_dict() == {2: "north", 3: "south", 4: "north"}
    assert list(data.X) == ["Air.Flow", "my dose", "batch"]
    with pytest.raises(ValueError, match="line 5, column 'site' is missing"):
        read(["y"], groups="site", text=text)


@pytest.mark.parametrize(
    ("left", "expected"),
    [
        ("y - z", [[4], [3], [6]]),
        ("y / z", [[5], [2], [4]]),
        ("y * z", [[5], [18], [16]]),
        ("y^2", [[25], [36], [64]]),
        ("-y", [[-5], [-6], [-8]]),
        ("y + 1", [[6], [7], [9]]),
        ("y + z - x", [[5], [7], [6]]),
        ("y + z", [[5, 1], [6, 3], [8, 2]]),
    ],
)
def test_the_left_of_a_formula_is_arithmetic_or_a_list_of_responses(read, left, expected):
    data = read(formula=f"{left} ~ x", text="x,y,z\n1,5,1\n2,6,3\n4,8,2\n")
    assert (data.y.to_numpy().tolist(), list(data.X)) == (expected, ["x"])
