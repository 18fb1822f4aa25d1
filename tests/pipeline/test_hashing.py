from importlib import metadata

import pytest

from certest.pipeline import resources
from certest.pipeline import sources as sources_module
from certest.pipeline.catalogue import Catalogue
from certest.pipeline.config import read_config
from certest.pipeline.digests import SOURCE_ROOT
from certest.pipeline.kinds.deconvolution import Deconvolution
from certest.pipeline.sources import Sources
from certest.pipeline.study import Study
from tests.pipeline.planning import (
    BLUR,
    WORKFLOW,
    catalogue,
    hashes,
    run_batch,
    sources,
    sweep_of,
    table,
)


def test_a_design_depends_on_its_script_solver_and_libraries_and_on_no_plot():
    source = sources().of("design")
    expected = {"design.py", "certest/inverse/solvers/engine.py", "certest/inverse/__init__.py"}
    assert expected <= {*source.files}
    assert not any("/plots/" in name or "/cli/" in name for name in source.files)
    assert source.libraries["numpy"] == metadata.version("numpy")
    assert not {"matplotlib", "mosek", "Mosek"} & source.libraries.keys()


def test_a_step_depends_on_its_own_kind_of_study_and_only_a_figure_on_the_plots():
    problem, figure = (sources().of(step, "sunspots").files for step in ("problem", "figure"))
    assert "certest/plots/measured.py" in figure.keys() - problem.keys()
    for files in problem, figure:
        assert "certest/studies/inverse/study_cases.py" in files
        assert [name for name in files if "/kinds/" in name] == [
            "certest/pipeline/kinds/sunspots.py"
        ]


def test_no_kind_of_study_imports_another():
    # The other kinds' files are not in its hash.
    for path in SOURCE_ROOT.glob("certest/pipeline/kinds/*.py"):
        assert "pipeline.kinds" not in path.read_text()


def test_a_fit_depends_on_no_plot():
    source = sources().of("fit", "table_file")
    assert not any("/plots/" in name for name in source.files)
    assert "matplotlib" not in source.libraries


def test_a_new_library_version_moves_only_the_steps_that_use_it(monkeypatch):
    before = sources().of("design").digest, sources().of("figure", "deconvolution").digest
    version = metadata.version
    monkeypatch.setattr(
        sources_module, "_version", lambda name: "99" if name == "matplotlib" else version(name)
    )
    upgraded = Sources(WORKFLOW / "scripts")
    assert upgraded.of("design").digest == before[0]
    assert upgraded.of("figure", "deconvolution").digest != before[1]


def test_results_from_a_conda_environment_are_kept_apart(tmp_path):
    environment = tmp_path / "environment.yaml"
    environment.write_text("dependencies: [numpy]")
    in_conda = Sources(WORKFLOW / "scripts", environment)
    assert in_conda.of("design").digest != sources().of("design").digest


def test_hashes_depend_neither_on_where_the_store_is_nor_on_batches():
    assert sweep_of(BLUR, store="a").tables == sweep_of(BLUR | {"batch": 3}, store="b").tables


def test_a_design_depends_neither_on_its_label_nor_on_the_other_estimators():
    more = {"estimators": {"first": {"nominal": True}, "renamed": {}}}
    assert hashes(BLUR | more, "design")[1:] == hashes(BLUR, "design")
    assert sweep_of(BLUR | {"estimators": {"renamed": {}}}).tables != sweep_of(BLUR).tables


def test_a_step_cannot_read_a_parameter_that_its_hash_leaves_out():
    study = Study.for_step(Deconvolution(**BLUR).settings_of("problem"))
    assert study.kernel == (0.5, 0.3, 0.2)
    with pytest.raises(AttributeError, match="epsilon"):
        _ = study.epsilon


def test_results_follow_the_seed_and_not_the_order_of_the_points(tmp_path):
    def medians(folder, gammas, seed):
        study = BLUR | {"sweep": {"gamma": gammas}, "seed": seed, "audit": {"trials": 0}}
        return table(tmp_path / folder, study).set_index("gamma")["error_p50"].to_dict()

    first = medians("a", [0.001, 0.01], 0)
    assert medians("b", [0.01, 0.001], 0) == first
    assert medians("a", [0.01], 1)[0.01] != first[0.01]


def test_a_batch_solves_only_the_estimator_that_was_added(tmp_path):
    def designs(**estimators):
        study = BLUR | {"estimators": estimators, "batch": 9, "audit": {"trials": 0}}
        run_batch(tmp_path, sweep_of(study))
        return {(path, path.stat().st_ino) for path in tmp_path.rglob("design.npz")}

    first, both = designs(robust={}), designs(robust={}, nominal={"nominal": True})
    assert first < both
    assert len(both) == 2


def test_cluster_resources_grow_with_the_problem():
    assert resources.memory_mb(1024) > 3 * resources.memory_mb(32)
    assert resources.minutes(1024) > 10 * resources.minutes(32)
    assert resources.batch_size(10_000, 1024, 5) == 1


def test_only_small_steps_of_one_point_are_grouped():
    axes = {"n": [32, 1024], "epsilon": [0.05, 0.01]}
    found = catalogue({"studies": {"study": BLUR | {"sweep": axes}}})
    small, _, large, _ = (each.wildcards for each in found.sweeps["study"].chains)
    assert found.is_grouped({step: small[step] for step in ("problem", "design")})
    assert not found.is_grouped({"problem": small["problem"]})
    assert not found.is_grouped({step: large[step] for step in ("problem", "design")})


def test_a_large_sweep_runs_in_batches_that_cover_it_once():
    sweep = sweep_of(BLUR | {"sweep": {"seed": list(range(200))}})
    assert sweep.is_batched
    spans = [range(batch["start"], batch["stop"]) for batch in sweep.batches()]
    assert len(spans) == 16
    assert [index for span in spans for index in span] == list(range(200))


def test_a_cluster_job_expands_only_its_own_points():
    # Expanding the last point would fail.
    huge = BLUR | {"sweep": {"gamma": [*range(10_000), -1]}}
    found = Catalogue(read_config({"studies": {"huge": huge, "small": BLUR}}), sources())
    assert found.sweeps["huge"].points(50, 100)[0].place == "huge, gamma=50.0"
    assert len(str(found.sweeps["huge"].batch_settings(50, 100, ""))) < 5000
    (chain,) = found.sweeps["small"].chains
    assert found.chains_through(chain.wildcards) == [chain]
