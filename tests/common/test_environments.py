"""The pipeline's conda environment has what the package needs."""

import re
import tomllib
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[2]
COMMAND_LINE_ONLY = {"rich", "typer"}


def floors(requirements):
    found = (re.fullmatch(r"(.+?)(?:-base)? ?>=([\d.]+)", str(each)) for each in requirements)
    return {each[1]: tuple(map(int, each[2].split("."))) for each in found if each}


def test_each_dependency_is_there_in_a_version_that_the_package_allows():
    package = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    needed = floors(package["dependencies"])
    conda = floors(yaml.safe_load((ROOT / "envs/certest.yaml").read_text())["dependencies"])
    assert {name for name in needed if conda.get(name, ()) < needed[name]} == COMMAND_LINE_ONLY
