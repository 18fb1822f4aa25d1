import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from certest.pipeline import tables
from certest.pipeline.comparison import Tolerance, differences

ROOT = Path(__file__).parents[2]
TABLE = "estimator,radius,upper,trials\nlinear,1.0,inf,100\nrounded,2.0,,100\n"
TOLERANCES = [
    Tolerance(columns=["*.radius", "*.upper"], relative=0.01),
    Tolerance(columns=["t.radius"], where={"estimator": "rounded"}, relative=0.1),
]


def compare(tmp_path, new, name="t.csv"):
    for folder, file, text in (("old", "t.csv", TABLE), ("new", name, new)):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / file).write_text(text)
    return list(differences(tmp_path / "old", tmp_path / "new", TOLERANCES))


def test_changes_within_the_tolerance_of_their_cell_pass(tmp_path):
    assert not compare(tmp_path, TABLE.replace("1.0", "1.009").replace("2.0", "2.19"))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("1.0", "1.02", "line 2, radius: 1.0 became 1.02"),
        ("2.0", "2.21", "line 3, radius"),
        ("1.0", "", "line 2, radius"),
        ("inf", "5", "line 2, upper"),
        (",,100", ",,101", "line 3, trials"),
        ("linear", "Linear", "line 2, estimator"),
        ("radius", "bound", "other columns"),
        ("rounded,2.0,,100\n", "", "another number of rows"),
    ],
)
def test_each_kind_of_change_is_reported(tmp_path, old, new, message):
    (found,) = compare(tmp_path, TABLE.replace(old, new))
    assert message in found


def test_missing_and_new_tables_are_reported(tmp_path):
    assert [line.split()[0] for line in compare(tmp_path, TABLE, "u.csv")] == ["t.csv", "u.csv"]


def test_the_check_of_ci_fails_when_a_published_radius_moves_by_one_percent(tmp_path):
    def check():
        script = [sys.executable, "workflow/scripts/compare.py"]
        command = [*script, "results/tables", tmp_path, "workflow/tolerances.yaml"]
        return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)

    shutil.copytree(ROOT / "results/tables", tmp_path, dirs_exist_ok=True)
    assert check().returncode == 0
    table = tables.read(tmp_path / "figure1.csv")
    table.loc[0, "radius"] *= 1.01
    tables.write(tmp_path / "figure1.csv", table)
    failed = check()
    assert failed.returncode == 1
    assert "figure1.csv, line 2, radius" in failed.stderr
