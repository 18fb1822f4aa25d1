"""Observations are put into the order of the matrix's rows."""

import numpy as np
import pytest

from certest.files.observations import read_observations

NAMES = ("red", "green", "blue")
BOTH = [[1, 2, 3], [4, 5, 6]]


@pytest.fixture
def read(tmp_path):
    def reader(text, names=NAMES, **options):
        (tmp_path / "readings.csv").write_text(text)
        return read_observations(tmp_path / "readings.csv", 3, names, **options)

    return reader


@pytest.mark.parametrize(
    ("text", "options", "by_name"),
    [
        ("id,BLUE,depth,red,green\n1,3,9,1,2\n2,6,9,4,5\n", {}, True),
        ("band,first,second\nblue,3,6\nred,1,4\ngreen,2,5\n", {}, True),
        ("1,2,3\n4,5,6\n", {}, False),
        (",a,b,c\n0,1,2,3\n1,4,5,6\n", {}, False),
        ("t,a,b,c\n0,1,2,3\n1,4,5,6\n", {"ignore": ["t"]}, False),
        ("1,4\n2,5\n3,6\n", {"transpose": True}, False),
        ("420,400,410\n3,1,2\n6,4,5\n", {"names": ("400", "410", "420")}, True),
        ("nm,a,b\n420,3,6\n400,1,4\n410,2,5\n", {"names": ("400", "410", "420")}, True),
    ],
)
def test_each_layout(read, text, options, by_name):
    found = read(text, **options)
    assert (found.values.tolist(), found.by_name) == (BOTH, by_name)


def test_one_column_is_one_observation(read, tmp_path):
    assert read("1\n2\n3\n", None).values.tolist() == [[1, 2, 3]]
    np.save(tmp_path / "one.npy", [1, 2, 3])
    assert read_observations(tmp_path / "one.npy", 3).values.tolist() == [[1, 2, 3]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("red,gren,blue\n1,2,3\n", "lacks the estimator's observations 'green'.*'gren'"),
        ("t,a,b,c\n0,1,2,3\n", "takes 3 numbers.*has 4.*--ignore"),
        ("1,4\n2,5\n3,6\n", "--transpose"),
        ("red,green,blue\n1,,3\n", "line 2, column 'green' is missing"),
    ],
)
def test_a_mismatch_is_named(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


def test_repeats_are_grouped_before_any_is_dropped(read):
    text = "run,red,green,blue\na,1,2,3\nb,,0,0\na,4,5,6\nb,0,0,0\n"
    found = read(text, allow_missing=True)
    kept = found.grouped(2, "RUN").complete()
    assert (kept.values.tolist(), kept.labels["run"].tolist(), kept.dropped) == ([BOTH], ["a"], 1)
    with pytest.raises(ValueError, match="'run' differs: 'a' and 'b'"):
        found.grouped(2, None)
    assert found.grouped(2, None, ["run"]).complete().values.tolist() == [[[4, 5, 6], [0, 0, 0]]]
    with pytest.raises(ValueError, match="takes 4 repeats for each estimate, but 'a' has 2"):
        found.grouped(4, "run")
    with pytest.raises(ValueError, match="no multiple"):
        found.grouped(3, None)
