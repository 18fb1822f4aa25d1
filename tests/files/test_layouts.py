"""Tables from R, loggers and scripts are read whole, or refused with the line and a way out."""

import csv
import re
import zipfile

import pandas as pd
import pytest
from openpyxl import Workbook

from certest.files.regressions import read_regression
from certest.files.table_reader import Table


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "table.csv").write_text(text, encoding="utf-8")
        return tmp_path / "table.csv"

    return save


def notes(rows, quoted, separator=","):
    lines = [("y", "x", "note")] + [(2 * x + 1, x, quoted.get(x, "ok")) for x in range(rows)]
    return "".join(separator.join(map(str, line)) + "\n" for line in lines)


@pytest.mark.parametrize("separator", ",;\t ")
@pytest.mark.parametrize(
    ("rows", "quotes"),
    [(20, (3, 17)), (20, (3, 4)), (20, (3,)), (20, (19,)), (900, (700, 701)), (30_000, (500,))],
)
def test_a_stray_quote_is_named_by_its_line(saved, separator, rows, quotes):
    with pytest.raises(ValueError, match=f"line {quotes[0] + 2} opens a quote"):
        Table(saved(notes(rows, dict.fromkeys(quotes, '"'), separator)))


def test_quotes_that_take_in_no_row_are_text(saved):
    remarks = {3: '"first\nsecond, third, fourth\n5"', 4: '5" pipe', 800: '"""\n"'}
    table = Table(saved(notes(900, remarks)))
    assert table.numbers("x").tolist() == list(range(900))
    assert table.text("note").iloc[4] == '5" pipe'


@pytest.mark.parametrize("marks", [" .", " ,", "\t.", "\t,", ",.", ";,"])
@pytest.mark.parametrize("quoting", [csv.QUOTE_NONNUMERIC, csv.QUOTE_NONE])
@pytest.mark.parametrize("rows", [["1", "2", "5"], ["Mazda", "Fiat", "Volvo"]])
def test_r_writes_no_name_above_its_row_names(saved, marks, quoting, rows):
    frame = pd.DataFrame({"x": [0.5, 1.5, 4.5], "g": ["a", "b", "a"], "y": [2, 4, 10]}, rows)
    text = frame.to_csv(sep=marks[0], index_label=False, quoting=quoting, lineterminator="\n")
    table = Table(saved(text.replace(".", marks[1])))
    assert table.text("").tolist() == rows
    assert {name: table.column(name).tolist() for name in frame} == frame.to_dict("list")


def test_r_writes_a_vector_as_one_column(saved):
    assert Table(saved('"x"\n"1" 3\n"2" 5\n')).numbers("x").tolist() == [3, 5]


@pytest.mark.parametrize(
    ("text", "options", "y"),
    [
        ("0 1\n1 3\n2 5\n", {"responses": ["2"]}, [1, 3, 5]),
        ("0,1\n0.5,2.0\n", {"responses": ["2"], "predictors": ["1"]}, [1, 2]),
        ("0.5,1\n1,3\n", {"formula": "`2` ~ `1`"}, [1, 3]),
        ("400,410\n1,3\n2,5\n", {"responses": ["410"]}, [3, 5]),
        ("y,400,410\n1,3,4\n2,5,7\n", {"responses": ["y"]}, [1, 2]),
        ("0,1\n0.5,2.0\n1.5,4.0\n", {"responses": ["1"]}, [2, 4]),
        ("1,2\n2,4\n3,6\n", {"responses": ["2"], "header": False}, [2, 4, 6]),
        ("1,2\n2,4\n3,6\n", {"responses": ["2"], "header": True}, [4, 6]),
    ],
)
def test_bare_numbers_have_numbered_columns_and_lose_no_row(saved, text, options, y):
    assert read_regression(saved(text), **options).y.iloc[:, 0].tolist() == y


def test_a_column_that_could_be_meant_by_name_or_by_number_is_asked_about(saved):
    with pytest.raises(ValueError, match="--header or --no-header"):
        read_regression(saved("1,2\n2,4\n3,6\n"), ["2"])


def test_skipped_lines_settle_any_layout_and_the_others_keep_their_numbers(saved):
    path = saved('"Hut,7\n' * 100 + "x,y\nraw,mean\n1,3\n2,5\nTotal,8,9\n")
    data = read_regression(path, ["y"], skip_lines="1-100, 102,105")
    assert data.y["y"].to_dict() == {103: 3, 104: 5}
    for lines, message in [("106", "no line 106"), ("0", "as in 1,3-4"), ("a", "as in 1,3-4")]:
        with pytest.raises(ValueError, match=message):
            Table(path, skip_lines=lines)


def test_a_line_of_units_is_skipped_with_a_note(saved):
    assert "Line 2" in read_regression(saved("x,y\ns,m/s\n1,3\n2,5\n"), ["y"]).notes[0]


def workbook(path, rows, stored="<v></v>", kind="", stale=True):
    """Each formula has the `stored` result."""
    book = Workbook()
    for row in rows:
        book.active.append(row)
    book.calculation.fullCalcOnLoad = stale
    book.save(path)
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name).decode() for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, xml in members.items():
            archive.writestr(
                name, re.sub(r"><f>(.*?)</f>.*?</c>", rf"{kind}><f>\1</f>{stored}</c>", xml)
            )
    return path


FORMULAS = [["x", "z", "y"], [1, 5, "=A2*2"], [2, 3, "=A3*2"]]


@pytest.mark.parametrize("stored", ["", "<v></v>", "<v>0</v>"])
def test_formulas_that_were_never_calculated_are_refused_where_they_are_used(tmp_path, stored):
    path = workbook(tmp_path / "book.xlsx", FORMULAS, stored)
    for response in "yz":
        with pytest.raises(ValueError, match="line 2, column 'y' is a formula that was never"):
            read_regression(path, [response], drop_missing=True)
    assert read_regression(path, ["z"], ["x"]).y["z"].tolist() == [5, 3]
    for at in range(3):
        rows = [[1.5, 2], [3, 4]]
        rows.insert(at, ["=1+1", "=2+2"])
        with pytest.raises(ValueError, match=f"line {at + 1}, column '1' is a formula that was"):
            Table(workbook(path, rows, stored)).matrix(["1", "2"])


def test_formulas_that_were_calculated_give_their_results(tmp_path):
    def results(*arguments, **options):
        return Table(workbook(tmp_path / "book.xlsx", FORMULAS, *arguments, **options)).numbers("y")

    assert results("<v>0</v>", stale=False).tolist() == [0, 0]
    assert results("<v>7</v>").tolist() == [7, 7]
    assert results("<v></v>", ' t="str"', stale=False).isna().all()


@pytest.mark.parametrize(
    ("stamps", "first", "seconds"),
    [
        (["2024-03-01 23:50:00", "2024-03-01T23:50:00.5"], "2024-03-01 23:50", 0.5),
        (["2024-03-31T01:50+01:00", "2024-03-31T03:00+02:00"], "2024-03-31 00:50Z", 600),
        (["2024/03/01", "2024/03/02"], "2024-03-01", 86400),
        (["01.03.2024", "02.03.2024"], "2024-03-01", 86400),
        (["12/03/2024", "13/03/2024"], "2024-03-12", 86400),
        (["3/12/24 11:50 PM", "3/13/24 12:00 AM"], "2024-03-12 23:50", 600),
        (["01/03/2024 23:40", "01/03/2024 23:50", "02/03/2024 00:00"], "2024-03-01 23:40", 600),
        (["01-Mar-2024 10:00:00", "01-Mar-2024 10:00:05"], "2024-03-01 10:00", 5),
        (["31 May 2023 23:55", "1 Jun 2023 00:00"], "2023-05-31 23:55", 300),
        (["Sep 14 2023 12:55 pm", "Sep 14 2023 1:00 pm"], "2023-09-14 12:55", 300),
        (["Thu Sep 14 12:55:00 2023", "Thu Sep 14 12:55:02 2023"], "2023-09-14 12:55", 2),
        (["2023-09-14 11:59:00 AM", "2023-09-14 12:00:00 PM"], "2023-09-14 11:59", 60),
        (["14-Sep-23 23:50", "15-Sep-23"], "2023-09-14 23:50", 600),
        (["Jul 2023", "Aug 2023"], "2023-07-01", 31 * 86400),
        (["2023-09-14 10:00 CEST", "2023-09-14 10:01 CEST"], "2023-09-14 10:00", 60),
        (["11:50PM", "12:00AM"], "1900-01-01 23:50", 600),
        (["10:00:00", "10:00:00.250"], "1900-01-01 10:00", 0.25),
    ],
)
def test_stamps_are_read_as_times(saved, stamps, first, seconds):
    table = Table(saved("t,y\n" + "".join(f"{stamp},1.5\n" for stamp in stamps)))
    assert (table.is_time("t"), table.is_time("y")) == (True, False)
    times = table.times("t")
    assert times.iloc[0] == pd.Timestamp(first)
    assert set(times.diff().dropna().dt.total_seconds()) == {seconds}


def test_stamps_keep_their_offset(saved):
    table = Table(saved("t,y\n2024-06-01T10:00+02:00,1\n2024-06-01T10:01+02:00,2\n"))
    assert table.times("t").iloc[0].isoformat() == "2024-06-01T10:00:00+02:00"


def test_a_workbook_holds_times(tmp_path):
    times = pd.date_range("2024-03-01", periods=3, freq="10min")
    pd.DataFrame({"t": times, "y": 1.5}).to_excel(tmp_path / "book.xlsx", index=False)
    assert Table(tmp_path / "book.xlsx").times("t").tolist() == times.tolist()


@pytest.mark.parametrize(
    ("stamps", "message"),
    [
        (["01/02/2024", "01/03/2024"], "line 2, column 't' .* the day or the month first"),
        (["2024-03-01", "soon"], "line 3, column 't' is 'soon'"),
        (["soon", "later"], "line 2, column 't' is 'soon'"),
    ],
)
def test_stamps_that_are_unclear_are_named(saved, stamps, message):
    with pytest.raises(ValueError, match=message):
        Table(saved("t,y\n" + "".join(f"{stamp},1.5\n" for stamp in stamps))).times("t")


def test_a_last_column_may_have_a_name_and_no_cells(saved):
    assert Table(saved("id,y,note\n007,2\n010,4\n")).text("id").tolist() == ["007", "010"]


def test_a_table_of_missing_values_has_no_data(saved):
    with pytest.raises(ValueError, match="no rows of data"):
        Table(saved("NA,NA\n"))
