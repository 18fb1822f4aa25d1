"""Tables as people save them give the clean file's result, or a message that names the cause."""

import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl import Workbook

from certest.files import delimited, opening
from certest.files.table_reader import Table
from certest.files.table_writer import write_csv

CLEAN = "site,température,y\nNord,-1.5,10\nSüd,2.25,1200.5\nNord,3e-4,30\n"
COLUMNS = {
    "site": ["Nord", "Süd", "Nord"],
    "température": [-1.5, 2.25, 3e-4],
    "y": [10, 1200.5, 30],
}
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
SAME = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": SEMICOLONS,
    "tabs": CLEAN.replace(",", "\t"),
    "tabs and decimal commas": SEMICOLONS.replace(";", "\t"),
    "quoted decimal commas": '"' + SEMICOLONS.replace(";", '","').replace("\n", '"\n"')[:-1],
    "aligned with spaces": CLEAN.replace(",", "   "),
    "spaces after separators": CLEAN.replace(",", ", "),
    "spaces around separators": CLEAN.replace(",", " , "),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n") + ",,\n  \n",
    "title": "Survey of 2021\n" + CLEAN,
    "title with a comma": "Survey, north wing\n\n" + CLEAN,
    "padded title": "Survey;;\n;;\n" + SEMICOLONS,
    "comments": "# Exported: 2021-04-25\n# Rows, 3\n" + CLEAN,
    "header as a comment": "# " + CLEAN,
    "separator line": "sep=;\n" + SEMICOLONS,
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "decomposed accents": CLEAN.replace("é", "e\u0301").replace("ü", "u\u0308"),
    "units": CLEAN.replace("y\n", "y\n,°C,kg/m²\n"),
    "units in brackets": CLEAN.replace("y\n", "y\n[-],[Kelvin],[heads]\n"),
    "station, names and units": "Station,Hut,CR300\n" + CLEAN.replace("y\n", "y\n-,degC,mV\n"),
    "a wide station line": "Station,Hut,CR300,v2,north\n" + CLEAN,
    "station lines with numbers": "Latitude,47.3\nHeight,1200\n" + CLEAN,
    "TOA5": '"TOA5","hut","7"\n' + CLEAN.replace("y\n", 'y\n"TS","RN","W"\n"","Smp","Avg"\n'),
    "typographic minus": CLEAN.replace("-1.5", "\N{MINUS SIGN}1.5"),
}


def read_table(path, sheet=None):
    """A table with a header, indexed by line: columns of floats or of text, NaN where empty."""
    table = Table(path, sheet, header=True)
    table.refuse_totals()
    return pd.DataFrame({name: table.column(name) for name in table.names})


@pytest.fixture
def saved(tmp_path):
    def save(content, name="table.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


@pytest.mark.parametrize("form", SAME)
def test_each_form_gives_the_clean_table(saved, form):
    assert read_table(saved(SAME[form])).to_dict("list") == COLUMNS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("2.25", "broken"), "line 3, column 'température' is 'broken'"),
        ("Title\n\n" + CLEAN.replace("-1.5", "ca. 2"), "line 4, column 'température' is 'ca. 2'"),
        ("y\noops\n1\n2\n", "line 2, column 'y' is 'oops'"),
        ("x,y\n1,n.d.\n2,n.d.\n3,n.d.\n4,5\n5,6\n", "line 2, column 'y' is 'n.d.'"),
        ("x,y\n1,12 kg\n2,13 kg\n", "'12 kg', not a finite number"),
        (CLEAN.replace("30", "inf"), "line 4, column 'y' is 'inf'"),
        (CLEAN.replace("1200.5", '"1,200.5"'), "no thousands separators"),
        (SEMICOLONS.replace("1200,5", "1.200"), "Use a decimal comma throughout"),
        ("x\ty\n1\t1,200\n2\t3,400\n", "no thousands separators"),
        ("x;y\n1 200,5;1 300\n", "no thousands separators"),
        ("x,y\n1,#REF!\n2,#REF!\n", "line 2, column 'y' is '#REF!'"),
        ("x;y\n1;987\n2;1.200\n", "could mark decimals or thousands"),
        (CLEAN.replace("2.25", "2,25"), "line 3 has a number in column 4, which has no name"),
        (CLEAN.replace("y\n", "y\n,air,soil\n"), "second header, skip it with --skip-lines 2"),
        (CLEAN.replace("30", "3+1i"), r"'3\+1i', not a real number"),
        ("x,y\n1,2,5\n2,4,5\n", "one cell more than the header"),
        ("name,x\nA,2,good\nB,4,poor\n", "one cell more than the header"),
        (CLEAN + "Total,0.75,1240.5\n", "line 5 is a row of totals"),
        ("x,x\n1,2\n", "2 columns named 'x'"),
        ("x,y\n", "no rows of data"),
        ("", "it is empty"),
        (CLEAN.encode("cp1252"), "not UTF-8"),
    ],
)
def test_what_cannot_be_read_safely_is_refused_with_its_cause(saved, text, message):
    with pytest.raises(ValueError, match=message):
        read_table(saved(text))


def test_rows_keep_their_lines_and_a_row_of_missing_values_stays(saved):
    table = read_table(saved("Title\n\nx,y\n1,2\n\nNA,NA\n,3\n,\n"))
    assert table.index.tolist() == [4, 6, 7]
    assert table.isna().sum().tolist() == [2, 1]


def test_faults_and_decimal_commas_are_found_far_down(saved):
    whole = "x;y\n" + "1;2\n" * 500
    assert read_table(saved(whole + "1,5;2\n"))["x"].iloc[-1] == 1.5
    with pytest.raises(ValueError, match="line 502, column 'y' is 'two'"):
        read_table(saved(whole + "1;two\n"))
    with pytest.raises(ValueError, match="line 502, saw 3"):
        read_table(saved(whole + "1;2;3\n"))


def test_an_unused_column_does_no_harm_and_labels_stay_as_typed(saved):
    table = Table(saved("id,Y,odd\n007,1,2\n1.10,2,?\n"))
    assert table.numbers("y").tolist() == [1, 2]
    assert table.text("ID").tolist() == ["007", "1.10"]


@pytest.mark.parametrize(
    ("text", "names", "rows"),
    [
        ("1.5,2\n3,4\n", ["1", "2"], 2),
        ("0,1\n1,0\n", ["1", "2"], 2),
        ("0,1\n1.5,2.0\n", ["0", "1"], 1),
        (",0,1\n0,1,2\n", ["", "0", "1"], 1),
        ("a,1.5\nb,2.5\n", ["1", "2"], 2),
    ],
)
def test_a_header_is_told_from_a_first_row_of_data(saved, text, names, rows):
    table = Table(saved(text))
    assert (table.names, len(table.lines)) == (names, rows)


@pytest.mark.parametrize("first", ["oops,1.5,2.5,3,1\n7", "sample,400,410,420,430\nA"])
def test_a_first_row_that_could_be_either_needs_to_be_declared(saved, first):
    path = saved(first + ",1,2,3,4\n")
    with pytest.raises(ValueError, match="could hold names or data"):
        Table(path)
    assert [len(Table(path, header=header).lines) for header in (True, False)] == [1, 2]


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=5),
    st.sampled_from([(",", "."), (";", ",")]),
)
def test_numbers_come_back_exactly(tmp_path_factory, values, marks):
    path = tmp_path_factory.mktemp("exact") / "table.csv"
    frame = pd.DataFrame({"x": values, "y": 0.5})
    frame.to_csv(path, sep=marks[0], decimal=marks[1], index=False)
    assert read_table(path)["x"].tolist() == values


def test_a_workbook_gives_the_same_table(tmp_path):
    book = Workbook()
    book.active.append(["Notes, with no numbers"])
    sheet = book.create_sheet("Data")
    for row in [["Survey"], [], list(COLUMNS), *zip(*COLUMNS.values(), strict=True)]:
        sheet.append(row)
    book.save(path := tmp_path / "table.XLSX")
    assert read_table(path).to_dict("list") == COLUMNS
    assert read_table(path).index.tolist() == [4, 5, 6]

    book.create_sheet("More").append([1])
    book.save(path)
    with pytest.raises(ValueError, match="'Data', 'More'; say which sheet"):
        read_table(path)
    assert read_table(path, "data").to_dict("list") == COLUMNS


def test_a_broken_workbook_is_refused(saved, tmp_path):
    with pytest.raises(ValueError, match="no workbook"):
        read_table(saved(CLEAN, "table.xlsx"))
    with zipfile.ZipFile(tmp_path / "other.xlsx", "w") as archive:
        archive.writestr("note.txt", "hello")
    with pytest.raises(ValueError, match="not an intact workbook"):
        read_table(tmp_path / "other.xlsx")


def test_tables_past_the_limits_are_refused_before_they_are_parsed(saved, monkeypatch):
    monkeypatch.setattr(pd, "read_csv", lambda *_, **__: pytest.fail("The table was parsed."))
    with pytest.raises(ValueError, match="past the limit of 16,384"):
        Table(saved("1," * (delimited.MOST_COLUMNS + 1)))
    with pytest.raises(ValueError, match="past the limit of 100 rows"):
        Table(saved("1,2\n" * 200), most_lines=100)
    monkeypatch.setattr(opening, "LARGEST_FILE", 10)
    with pytest.raises(ValueError, match="larger than the limit"):
        Table(saved(CLEAN))


def test_written_text_is_never_a_formula(tmp_path):
    texts = ["=1+1", "+SUM(A1)", "-A1", "@x", " =1", "-1.5", "Süd"]
    write_csv(tmp_path / "out.csv", pd.DataFrame({"=name": texts, "x": -np.arange(1.0, 8)}))
    written = pd.read_csv(tmp_path / "out.csv", encoding="utf-8-sig")
    assert written["'=name"].tolist() == [f"'{text}" for text in texts[:5]] + texts[5:]
    assert written["x"].tolist() == list(range(-1, -8, -1))


def test_written_numbers_are_exact_among_other_cells(tmp_path):
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=(500, 3)) * 10.0 ** rng.integers(-310, 308, (500, 3))
    numbers[:4, 1] = np.nan, np.inf, -np.inf, 0
    table = pd.DataFrame(numbers, columns=list("abc"))
    table.insert(2, "note", np.resize(['say "],["', "two\nlines", None, "a,b"], 500))
    table = table.assign(count=np.arange(500), odd=np.arange(500) % 2 == 1)
    for written in table, table[["b"]], table[["note"]]:
        write_csv(tmp_path / "out.csv", written)
        read = pd.read_csv(tmp_path / "out.csv", float_precision="round_trip")
        pd.testing.assert_frame_equal(read, written, check_exact=True)


def test_a_carriage_return_in_a_name_starts_no_formula(tmp_path):
    write_csv(tmp_path / "out.csv", pd.DataFrame({"a\r=1+1": [1.5]}))
    assert pd.read_csv(tmp_path / "out.csv").to_dict("list") == {"a\r=1+1": [1.5]}
