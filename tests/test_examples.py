"""The examples run, and their claims hold."""

import json
import re
import runpy
import shutil
from pathlib import Path

import numpy as np
from typer.testing import CliRunner

from certest.cli.main import app

EXAMPLES = Path(__file__).parents[1] / "examples"


def test_deblurring():
    found = runpy.run_path(EXAMPLES / "deblurring.py")
    blur = np.linalg.norm(found["blurred"] - found["signal"])
    assert found["error"] < found["estimator"].radius < blur


def test_sensor_faults():
    found = runpy.run_path(EXAMPLES / "sensor_faults.py")
    errors = np.abs(found["model"].b.ravel() - found["taps"])
    assert (errors < found["bounds"]).all()
    assert found["bounds"].max() < 0.1 < np.abs(found["least_squares"] - found["taps"]).min()


def test_unmixing_by_the_commands_in_its_problem_file(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(EXAMPLES / "unmixing", tmp_path / "unmixing"))
    for line in re.findall(r"#   certest (.*)", Path("problem.yaml").read_text()):
        result = CliRunner().invoke(app, [*line.split(), "--json"], catch_exceptions=False)
    record = json.loads(result.stdout)
    shares = [[0.6, 0.3, 0.1], [0.2, 0.7, 0.1], [0.1, 0.2, 0.7], [1 / 3] * 3]
    assert np.abs(np.subtract(record["estimates"][:4], shares)).max() < record["radius"] < 0.1
    assert record["contradicts"] == [False] * 4 + [True]
