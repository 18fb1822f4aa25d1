"""Help is light, has examples, and agrees with the manual."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"
PAGES = ["command-line", "results", "regression", "identification", "tables"]
MANUAL = "".join(next(DOCS.rglob(f"{page}.md")).read_text() for page in PAGES)
COMMANDS = ["design", "calibrate", "recover", "regress", "identify", "predict"]
OPTION = r"--[a-z][a-z-]*"


def test_the_installed_command_loads_nothing_heavy_for_help():
    script = Path(sys.executable).with_name("certest")
    command = [sys.executable, "-X", "importtime", script, "design", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.split("|")[-1].strip().split(".")[0] for line in result.stderr.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"numpy", "scipy", "pandas", "matplotlib", "sklearn", "cvxpy"}


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_an_example(certest, command):
    assert re.search(f"Examples?: certest {command} ", certest(f"{command} --help"))


def test_the_manual_names_only_options_that_exist(certest):
    helps = " ".join(certest(f"{command} --help") for command in ["", *COMMANDS])
    assert set(re.findall(OPTION, MANUAL)) <= set(re.findall(OPTION, helps))
