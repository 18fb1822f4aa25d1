"""The ways to start the workflow, and what they write."""

import json
import re
import subprocess
import sys

import pytest
import yaml

from certest.pipeline import tables
from certest.pipeline.digests import file_digest
from tests.workflow.project import CONFIG, ROOT, Project

LINE = {"studies": {"line": CONFIG["studies"]["line"]}}
HOST = """
module certest:
    snakefile: {snakefile!r}
    config: {config!r}
    prefix: {prefix!r}

use rule * from certest {renaming}
"""


@pytest.fixture
def project(tmp_path):
    return Project.create(tmp_path / "checkout")


@pytest.fixture
def elsewhere(project, tmp_path):
    folder = tmp_path / "my study"
    folder.mkdir()
    (project.folder / "line.csv").rename(folder / "line.csv")
    return folder


def snakemake(project, folder, *options):
    command = [sys.executable, "-m", "snakemake", "--cores", "1", *map(str, options)]
    done = subprocess.run(
        command, cwd=folder, env=project.environment(), capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def files_of(folder):
    ignored = {".snakemake", "__pycache__"}
    return {path for path in folder.rglob("*") if not ignored & {*path.parts}}


def test_another_directory_gets_the_results_and_the_checkout_none(project, elsewhere):
    before = files_of(project.folder)
    snakemake(project, project.folder, "--directory", elsewhere, "--config", "run=line")
    stored = elsewhere / "results/tables/line.csv"
    assert "y,x,2.0," in stored.read_text()
    assert files_of(project.folder) == before

    text = (elsewhere / "results/manifests/line.json").read_text()
    manifest = json.loads(text)
    record = manifest["artifacts"]["tables/line.csv"]
    assert manifest["settings"]["responses"] == ["y"]
    assert record["sha256"] == file_digest(stored)
    assert (elsewhere / "results/store/studies/line" / record["hash"] / "table.csv").exists()
    assert record["input_files"] == {"line.csv": file_digest(elsewhere / "line.csv")}
    assert list(record["source"]) == ["problem", "fit", "certify", "table"]
    assert "scipy" in record["libraries"]
    assert str(elsewhere) not in text

    stored.unlink()
    log = snakemake(project, elsewhere, "-s", project.folder / "Snakefile", "--config", "run=line")
    assert stored.exists()
    assert "1 of 1 steps" in log


@pytest.mark.parametrize(
    ("renaming", "prefix", "batch"), [("", "", None), ("as robust_*", "inner", 1)]
)
def test_a_workflow_can_use_this_one_as_a_module(project, elsewhere, renaming, prefix, batch):
    config = {"studies": {"line": LINE["studies"]["line"] | {"batch": batch}}}
    snakefile = str(project.folder / "Snakefile")
    host = HOST.format(snakefile=snakefile, config=config, prefix=prefix, renaming=renaming)
    (elsewhere / "Snakefile").write_text(host)
    snakemake(project, elsewhere)
    assert "y,x,2.0," in (elsewhere / "results/tables/line.csv").read_text()
    assert len(list((elsewhere / prefix).glob("results/store/*/*/fit.npz"))) == 1


def test_a_dry_run_writes_nothing(project):
    before = files_of(project.folder)
    assert "design for blur" in snakemake(project, project.folder, "--dry-run")
    assert files_of(project.folder) == before


def test_the_rule_graph_shows_the_chains(project):
    graph = snakemake(project, project.folder, "--rulegraph")
    names = dict(re.findall(r'(\d+)\[label = "(\w+)"', graph))
    edges = {(names[a], names[b]) for a, b in re.findall(r"(\d+) -> (\d+)", graph)}
    for path in (
        "problem design contrast evaluate table figure",
        "contrast bound table",
        "contrast audit table",
        "problem fit table",
        "problem certify table",
    ):
        assert set(zip(path.split(), path.split()[1:], strict=False)) <= edges
    assert ("fit", "contrast") not in edges


def test_a_repeated_key_in_a_configuration_file_stops_the_run(project):
    project.append("config.yaml", "output: other\n")
    assert "repeats the key 'output'" in project.fail("--dry-run")


def make(project, *arguments):
    """Run `make` with this interpreter, and with nothing to install."""
    tools = f"BIN={sys.prefix}/bin", "READY="
    command = ["make", "--file", ROOT / "Makefile", *arguments, *tools]
    done = subprocess.run(
        command, cwd=project.folder, env=project.environment(), capture_output=True, text=True
    )
    return done.stdout + done.stderr


def test_make_keeps_its_study_beside_other_settings(project):
    log = make(project, "STUDY=line", "ARGS=--dry-run --config store=other")
    assert "fit for line" in log
    assert "other/studies/line" in log
    assert "for blur" not in log


def test_make_quick_takes_a_configuration(project):
    (project.folder / "my.yaml").write_text(yaml.safe_dump({"studies": {"quick": {"n": 5}}}))
    (project.folder / "too.yaml").write_text("studies: {quick: {sweep: {gamma: [0.5]}}}")
    plain = make(project, "quick", "ARGS=--dry-run --printshellcmds")
    log = make(project, "quick", "CONFIG=my.yaml", "ARGS=-np --configfile too.yaml")
    assert '"n": 8' in plain
    assert '"n": 5' in log
    assert "problem for quick, gamma=0.5" in log


def test_make_regenerate_keeps_its_own_store_beside_other_settings(project):
    log = make(project, "regenerate", "ARGS=--dry-run --config run=line")
    assert "results/regenerated/store/studies/line" in log
    assert "for blur" not in log


REFITTING = """

class Refitted(Means):
    def certify(self, data):
        return self.fit(data)

    def fit(self, data):
        from certest.studies import counterexamples

        return {"mean": 0.0}


STUDY = Refitted
"""


def test_the_manuals_new_kind_needs_no_other_change(project):
    code = (ROOT / "docs/pipeline/pipeline.md").read_text().split("```python")[1].split("```")[0]
    project.append("src/certest/pipeline/kinds/means.py", code)
    config = "studies={means: {kind: means, sweep: {size: [10, 10000]}}}"
    snakemake(project, project.folder, "--config", config, "run=means")
    means = tables.read(project.folder / "results/tables/means.csv").set_index("size")["mean"]
    assert 0 < abs(means[10_000]) < 0.04
    assert (project.folder / "results/figures/means.svg").exists()

    def certificates():
        log = snakemake(project, project.folder, "-n", "--config", config, "run=means")
        return set(re.findall(r"(\w+)/certify.npz", log))

    # A step's hash follows the imports of another step's method that it calls.
    assert not certificates()
    project.append("src/certest/pipeline/kinds/means.py", REFITTING)
    before = certificates()
    project.append("src/certest/studies/counterexamples/__init__.py")
    assert before
    assert certificates().isdisjoint(before)
