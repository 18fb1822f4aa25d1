import json
from importlib import metadata

import pytest

from certest.pipeline import sources as sources_module
from certest.pipeline.resources import is_small, memory_mb, minutes
from certest.pipeline.runner import run
from certest.pipeline.sources import Sources
from certest.pipeline.store import Store
from certest.pipeline.tasks import File, Task, file_digest
from tests.pipeline.planning import BLUR, compute, hashes, plan, sources, table

DESIGN = "certest.studies.inverse.designs:design"


def test_a_design_depends_on_its_solver_and_libraries_and_on_no_plot():
    source = sources().of(DESIGN)
    assert {"certest/inverse/solvers/linear.py", "certest/inverse/__init__.py"} <= {*source.files}
    assert not any(name.startswith(("certest/plots", "certest/cli")) for name in source.files)
    assert source.libraries["numpy"] == metadata.version("numpy")
    assert not {"matplotlib", "mosek", "Mosek"} & source.libraries.keys()


@pytest.mark.parametrize("kind", ["outlier_gain", "outlier_recovery", "public_regression"])
def test_no_task_of_a_regression_study_depends_on_inverse_problems(tmp_path, kind):
    entries = plan(tmp_path, {"kind": kind}).store.entries.values()
    files = {name for entry in entries for name in entry.source.files}
    assert any(name.startswith("certest/regression/solvers") for name in files)
    assert not any(name.startswith("certest/inverse") for name in files)


def test_a_new_library_version_moves_only_the_tasks_that_use_it(monkeypatch):
    figure = "certest.plots.radii:errors"
    before = sources().of(DESIGN).digest, sources().of(figure).digest
    version = metadata.version
    monkeypatch.setattr(
        sources_module, "_version", lambda name: "99" if name == "seaborn" else version(name)
    )
    upgraded = Sources()
    assert upgraded.of(DESIGN).digest == before[0]
    assert upgraded.of(figure).digest != before[1]


def test_results_from_a_conda_environment_are_kept_apart(tmp_path):
    environment = tmp_path / "environment.yaml"
    environment.write_text("dependencies: [numpy]")
    assert Sources(environment).of(DESIGN).digest != sources().of(DESIGN).digest


def test_hashes_do_not_depend_on_where_the_store_is(tmp_path):
    assert hashes(plan(tmp_path / "a", BLUR), "table") == hashes(plan(tmp_path, BLUR), "table")


def test_results_follow_the_seed_and_not_the_order_of_the_points(tmp_path):
    def medians(folder, gammas, seed):
        study = BLUR | {"sweep": {"gamma": gammas}, "seed": seed, "audit": {"trials": 0}}
        return table(tmp_path / folder, study).set_index("gamma")["error_p50"].to_dict()

    first = medians("a", [0.001, 0.01], 0)
    assert medians("b", [0.01, 0.001], 0) == first
    assert medians("a", [0.01], 1)[0.01] != first[0.01]


def test_a_file_edited_after_planning_is_not_stored_under_its_old_hash(tmp_path):
    data = tmp_path / "data.txt"
    data.write_text("old")
    store = Store(tmp_path / "store", sources())
    entry = store.add(Task("problem", "certest.pipeline.tasks:file_digest", {"path": File(data)}))
    store.write_recipes()
    data.write_text("new")
    with pytest.raises(RuntimeError, match="changed after this run was planned"):
        run(entry.recipe)
    assert not entry.outputs[0].exists()


def test_the_manifest_records_parameters_hashes_and_versions(tmp_path):
    study = BLUR | {"sigma": "1e-3", "audit": {"trials": 0}}
    text = compute(tmp_path, study, "manifests/study.json").read_text()
    manifest, stored = json.loads(text), compute(tmp_path, study)
    record = manifest["artifacts"]["tables/study.csv"]
    assert manifest["settings"]["sigma"] == 0.001
    assert (record["hash"], record["sha256"]) == (stored.stem, file_digest(stored))
    assert record["libraries"]["scipy"] == metadata.version("scipy")
    assert DESIGN in record["source"]
    assert str(tmp_path) not in text


def test_cluster_resources_grow_with_the_problem_and_only_small_jobs_are_grouped(tmp_path):
    planned = plan(tmp_path, BLUR | {"sweep": {"n": [32, 1024]}})
    small, large = (planned.store.entries[key].task for key in hashes(planned, "design"))
    assert memory_mb(large) > 3 * memory_mb(small)
    assert minutes(large) > 10 * minutes(small)
    assert (is_small(small), is_small(large)) == (True, False)
