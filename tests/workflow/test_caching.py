"""What a change reruns, and what it leaves alone."""

import os
import shutil
import time
from collections import Counter

import psutil
import pytest

from tests.workflow.project import Project

AFTER_DESIGN = ("contrast", "evaluate", "bound", "audit")
RENDERING = Counter(["table for blur", "figure for blur", "manifest for blur"])


def point(gamma, *steps, labels=("linear", "polyhedral")):
    place = f"blur, gamma={gamma}"
    jobs = [f"{step} for {place}, {label}" for step in steps for label in labels]
    return Counter({f"problem for {place}" if job.startswith("problem") else job for job in jobs})


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = Project.create(tmp_path_factory.mktemp("built"))
    jobs = project.run("--cores", "2")
    assert jobs > point(0.01, "problem", "design", *AFTER_DESIGN) + RENDERING
    return project


@pytest.fixture
def project(built, tmp_path):
    return built.copy(tmp_path / "project")


def test_a_second_run_computes_nothing(project):
    table = project.folder / "results/tables/blur.csv"
    written = table.stat().st_mtime_ns
    assert not project.run()
    assert table.stat().st_mtime_ns == written


def test_a_new_gamma_runs_only_its_own_jobs_and_restoring_it_runs_none(project):
    before = project.published()
    jobs = project.run(sweep={"gamma": [0.003, 0.01]})
    assert jobs == point(0.003, "problem", "design", *AFTER_DESIGN) + RENDERING
    rows = project.published()["blur.csv"].splitlines()
    assert rows[-2:] == before["blur.csv"].splitlines()[-2:]

    shutil.rmtree(project.folder / ".snakemake")
    assert not project.run()
    assert project.published() == before


def test_touching_files_and_losing_snakemakes_records_recomputes_nothing(project):
    # Upstream results come last, so that they are the newest.
    paths = sorted(project.folder.rglob("*"), key=lambda path: path.name == "problem.npz")
    for order, path in enumerate(path for path in paths if path.suffix != ".pyc"):
        os.utime(path, (time.time() - 60 + order / 1000,) * 2)
    assert not project.run()
    shutil.rmtree(project.folder / ".snakemake")
    assert not project.run()


def test_editing_the_plots_reruns_only_the_figure(project):
    project.append("src/certest/plots/radii.py")
    project.append("src/certest/common/plots/style.py")
    assert project.run("--dry-run") == Counter(["figure for blur", "manifest for blur"])


def test_editing_the_solver_reruns_its_designs_and_editing_the_command_line_nothing(project):
    project.append("src/certest/cli/main.py")
    assert not project.run("--dry-run")
    project.append("src/certest/inverse/solvers/engine.py")
    assert project.run("--dry-run") >= point(0.01, "problem", "design", *AFTER_DESIGN) + RENDERING


def test_a_new_estimator_solves_only_its_own_design(project):
    jobs = project.run("--dry-run", estimators={"nominal": {"nominal": True}})
    assert jobs == point(0.01, "design", *AFTER_DESIGN, labels=["nominal"]) + RENDERING


def test_a_batch_finds_what_the_rules_stored(project):
    def stored():
        return {(path, path.stat().st_ino) for path in project.folder.rglob("design.npz")}

    before = stored()
    assert project.run(batch=1, sweep={"gamma": [0.01, "1e-2"]})["batch for blur"] == 2
    assert stored() == before


def test_more_trials_rerun_no_design(project):
    jobs = project.run("--dry-run", evaluation={"trials": 30})
    assert jobs == point(0.01, "evaluate") + RENDERING


def test_editing_a_users_table_reruns_only_its_study(project):
    assert b"y,x,2.0," in project.published()["line.csv"]
    project.append("line.csv", "6,13\n")
    steps = ("problem", "fit", "certify", "table", "manifest")
    assert project.run("--dry-run") == Counter(f"{step} for line" for step in steps)


STALLING_WRITER = """
import os, time
if "STALL" in os.environ:
    def write(path, table):
        path.write_text("gamma,estim")
        Path(os.environ["STALL"]).touch()
        time.sleep(600)
"""


def test_a_run_killed_while_writing_leaves_no_output_and_resumes(project):
    before, tables = project.published(), project.folder / "results/store/studies"
    finished = set(tables.rglob("table.csv"))
    project.append("src/certest/pipeline/tables.py", STALLING_WRITER)
    signal = project.folder / "stalled"
    process = project.start("--config", "run=blur", environment={"STALL": str(signal)})
    while not signal.exists() and process.poll() is None:
        time.sleep(0.05)
    for member in (parent := psutil.Process(process.pid), *parent.children(recursive=True)):
        member.kill()
    process.communicate()

    assert signal.exists()
    assert set(tables.rglob("table.csv")) == finished
    assert project.published() == before
    assert project.run("--config", "run=blur") == RENDERING
    assert project.published()["blur.csv"] == before["blur.csv"]


def test_one_core_and_batches_give_the_same_bytes_from_an_empty_store(project):
    jobs = project.run("--cores", "1", "--config", "store=other", "output=again", batch=10)
    assert jobs["batch for blur"] == 1
    assert not any(job.startswith("design for blur") for job in jobs)
    assert project.published("again") == project.published()


def test_one_point_runs_alone_and_keeps_the_studys_results(project):
    before = project.published()
    sweep = {"gamma": [0.003, 0.01]}
    jobs = project.run("--config", "run=blur", "point=gamma=1e-2", sweep=sweep)
    assert jobs.keys() <= RENDERING.keys()
    assert project.published() == before
    assert project.published("results/point")["blur.csv"] == before["blur.csv"]


COUNTING_THREADS = """
import scipy.linalg, threadpoolctl
assert {pool["num_threads"] for pool in threadpoolctl.threadpool_info()} == {1}
"""


def test_a_job_keeps_to_one_thread_whatever_the_shell_says(project):
    project.append("workflow/scripts/manifest.py", COUNTING_THREADS)
    process = project.start("--cores", "2", environment={"OPENBLAS_NUM_THREADS": "2"})
    log = process.communicate()[0]
    assert process.returncode == 0, log
    assert "manifest for blur" in log


EDITING_ITSELF = """
import pathlib
with pathlib.Path(__file__).open("a") as file:
    file.write("# edited while a job ran")
"""


def test_code_edited_during_a_run_stores_nothing_under_its_old_hash(project):
    before = set(project.folder.rglob("bound.npz"))
    project.append("src/certest/studies/inverse/design_steps.py", EDITING_ITSELF)
    assert "design_steps.py changed after this run was planned" in project.fail("--cores", "1")
    assert set(project.folder.rglob("bound.npz")) == before


SHRINKING = """
_honest = _estimator
def _estimator(design, seed):
    estimator = _honest(design, seed)
    return replace(estimator, radius=0.5 * estimator.radius)
"""


def test_an_exceeded_radius_fails_the_run_and_publishes_nothing(project):
    before = project.published()
    project.append("src/certest/studies/inverse/design_steps.py", SHRINKING)
    log = project.fail("--cores", "1", estimators={"polyhedral": None})
    assert "The audit refutes the radius of 'linear'" in log
    assert project.published() == before


def test_a_misspelt_key_is_refused_by_name_without_a_traceback(project):
    log = project.fail(sigmaa=1)
    assert "studies.blur.sigmaa: there is no such key" in log
    assert "Traceback" not in log
