"""The examples run, and their claims hold."""

import json
import re
import runpy
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from typer.testing import CliRunner

from certest.cli.main import app

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run an example, check that it saved its picture, and return its variables."""
    monkeypatch.chdir(tmp_path)

    def variables_of(name):
        variables = runpy.run_path(EXAMPLES / f"{name}.py")
        assert Path(f"{name}.png").exists()
        return SimpleNamespace(**variables)

    return variables_of


@pytest.mark.parametrize("name", ["gauges", "mixture", "plant", "secure_state", "unfolding"])
def test_the_intervals_hold_and_are_narrow(run, name):
    example = run(name)
    found, truth = example.found, example.truth
    assert ((found.lower <= truth) & (truth <= found.upper)).all()
    assert np.max(found.upper - found.lower) < 0.25 * np.max(truth)


def test_the_attacked_sensors_are_named_and_the_state_is_certified(run):
    example = run("secure_state")
    assert sorted(example.fit.summary().outlier_groups.index) == example.attacked
    assert np.max(example.found.upper - example.found.lower) < 0.01


def test_calibration_mends_intervals_that_miss(run):
    example = run("calibration")
    assert example.coverage(example.estimator.recover_checked(example.spectra)) < 0.05
    assert example.coverage(example.calibrated.recover_checked(example.spectra)) > 0.9


def test_deblurring(run):
    example = run("deblurring")
    assert example.errors["estimate"] < example.estimator.rms_radius < example.errors["blurred"]


def test_regression_keeps_the_slope_that_others_lose(run):
    slopes = run("regression").slopes.loc["bmi"]
    assert slopes["certest"] == pytest.approx(slopes["certest, clean"], rel=0.1)
    assert max(slopes["least squares"], slopes["Huber"]) < 0.1 * slopes["certest"]


def test_unmixing_by_the_commands_in_its_problem_file(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(EXAMPLES / "unmixing", tmp_path / "unmixing"))
    for line in re.findall(r"#   certest (.*)", Path("problem.yaml").read_text()):
        result = CliRunner().invoke(app, [*line.split(), "--json"], catch_exceptions=False)
    record = json.loads(result.stdout)
    shares = [[0.6, 0.3, 0.1], [0.2, 0.7, 0.1], [0.1, 0.2, 0.7], [1 / 3] * 3]
    assert np.abs(np.subtract(record["estimates"][:4], shares)).max() < record["radius"] < 0.1
    assert record["contradicts"] == [False] * 4 + [True]
