import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

import certest as ce
from certest.files.problems import read_problem
from certest.pipeline.config import ConfigError
from tests.pipeline.planning import (
    batch_settings,
    catalogue,
    compute,
    hashes,
    run_batch,
    run_script,
    sweep_of,
    table,
)

A = np.array([[1.0, 0.2], [0.3, 1.0], [0.5, 0.5]])
PROBLEM = """
A: A.csv
uncertainty: {relative: 0.02}
noise: {kind: gaussian, sigma: 1e-2}
signals: {kind: ball, radius: 1}
epsilon: 0.1
"""


@pytest.fixture
def study(tmp_path):
    np.savetxt(tmp_path / "A.csv", A, delimiter=",")
    (tmp_path / "problem.yaml").write_text(PROBLEM)
    return {"kind": "problem_file", "file": str(tmp_path / "problem.yaml"), "tol": 1e-4}


def radius(sigma=0.01, scale=1.0, epsilon=0.1):
    errors, ball = ce.Uncertainty.entrywise(0.02 * scale * A), ce.Ellitope.ball(2)
    problem = ce.InverseProblem(A, uncertainty=errors, noise=ce.Gaussian(sigma), signals=ball)
    return ce.design_linear(problem, epsilon, tol=1e-4).radius


def test_a_problem_file_is_swept_over_noise_confidence_and_uncertainty(tmp_path, study):
    sweep = {"sigma": [0.01, 0.03], "uncertainty_scale": [0, 2], "epsilon": [0.01]}
    rows = table(tmp_path, study | {"sweep": sweep})
    expected = [radius(sigma, scale, 0.01) for sigma in (0.01, 0.03) for scale in (0, 2)]
    assert list(rows["radius"]) == pytest.approx(expected, rel=1e-3)


def test_the_files_own_epsilon_and_repeats_are_the_defaults(tmp_path, study):
    assert table(tmp_path, study)["radius"][0] == pytest.approx(radius(), rel=1e-3)
    (tmp_path / "problem.yaml").write_text(PROBLEM + "repeats: {samples: 4, redrawn: true}")
    assert table(tmp_path, study)["radius"][0] == pytest.approx(radius(0.005, 0.5), rel=1e-3)


def test_the_hash_follows_the_contents_of_a_named_matrix(tmp_path, study):
    before = hashes(study, "design")
    np.savetxt(tmp_path / "A.csv", 2 * A, delimiter=",")
    assert hashes(study, "design") != before
    np.savetxt(tmp_path / "A.csv", A, delimiter=",")
    assert hashes(study, "design") == before


@pytest.mark.parametrize("name", ["A.csv", "problem.yaml"])
def test_a_missing_file_is_named_before_any_job_starts(tmp_path, study, name):
    (tmp_path / name).unlink()
    with pytest.raises(ConfigError, match=name):
        sweep_of(study)


def test_a_table_is_swept_and_its_text_stays_text(tmp_path):
    x = np.random.default_rng(0).exponential(size=30) ** 2
    y = 1 + 2 * x + 100 * (x == x.min())
    pd.DataFrame({"=x": x, "y": y}).to_csv(tmp_path / "data.csv", index=False)
    study = {"kind": "table_file", "file": str(tmp_path / "data.csv"), "responses": ["y"]}
    study["sweep"] = {"balance": [None, "isotropic"]}
    rows = table(tmp_path, study)
    assert list(rows["coefficient"]) == pytest.approx([2, 1, 2, 1])
    counts = [ce.certify_outliers(x[:, None], balance=b).max_outliers for b in (None, "isotropic")]
    assert list(rows["max_outliers"][::2]) == counts
    assert counts[0] < counts[1]
    assert ",'=x," in compute(tmp_path, study).read_text()


def test_the_manuals_example_plans(tmp_path, study, monkeypatch):
    manual = (Path(__file__).parents[2] / "docs/pipeline/sweeps.md").read_text()
    config = yaml.safe_load(manual.split("```yaml")[1].split("```")[0])
    (tmp_path / "survey.csv").write_text("x,y\n0,1\n1,3\n2,5\n")
    (tmp_path / "data").symlink_to(tmp_path)
    monkeypatch.chdir(tmp_path)
    assert [len(sweep.chains) for sweep in catalogue(config).sweeps.values()] == [2 * 6, 2]


def test_a_file_edited_after_planning_is_not_stored_under_its_old_hash(tmp_path, study):
    sweep = sweep_of(study)
    alone, batch = json.dumps(sweep.chains[0].settings["problem"]), batch_settings(sweep)
    np.savetxt(tmp_path / "A.csv", 2 * A, delimiter=",")
    with pytest.raises(SystemExit, match=r"A\.csv changed after this run was planned"):
        run_script("problem", tmp_path / "problem.npz", alone)
    with pytest.raises(SystemExit, match="changed after this run was planned"):
        run_batch(tmp_path, sweep, batch)
    assert not list(tmp_path.rglob("*.npz"))


@pytest.mark.parametrize(
    ("old", "new", "obstacle"),
    [
        ("{relative: 0.02}", "{relative_tolerance: 0.02}", "a tolerance on the matrix"),
        ("{kind: gaussian, sigma: 1e-2}", "{kind: poisson}", "Poisson noise"),
        ("{kind: ball, radius: 1}", "{kind: nonnegative}", "a signal set that is unbounded"),
    ],
)
def test_a_model_that_has_no_radius_is_refused_before_any_job(tmp_path, study, old, new, obstacle):
    text = PROBLEM.replace(old, new).replace("ball, radius: 1", "box, lower: 0, upper: 1")
    (tmp_path / "problem.yaml").write_text(text)
    with pytest.raises(
        ConfigError, match=f"studies.study: .* cannot handle {obstacle}.*certest design"
    ):
        sweep_of(study)


def test_a_convolution_without_a_matrix_is_refused_before_any_job(tmp_path, study):
    blur = "convolution: {kernel: [0.25, 0.5, 0.25], shape: 100000}"
    text = PROBLEM.replace("A: A.csv\nuncertainty: {relative: 0.02}", blur)
    (tmp_path / "problem.yaml").write_text(text)
    with pytest.raises(ConfigError, match=r"no dense matrix.*certest design"):
        sweep_of(study)


@pytest.fixture
def replicated(tmp_path, study):
    columns = np.repeat(A.T, 30, axis=0) + 0.01 * np.random.default_rng(0).normal(size=(60, 3))
    labelled = pd.DataFrame(columns, columns=list("uvw")).assign(kind=np.repeat(["a", "b"], 30))
    labelled.to_csv(tmp_path / "columns.csv", index=False)
    matrix = "replicates: {columns: {file: columns.csv, labels: kind}}"
    text = PROBLEM.replace("A: A.csv\nuncertainty: {relative: 0.02}", matrix)
    (tmp_path / "problem.yaml").write_text(text)
    return study


def test_replicates_get_the_librarys_radii(tmp_path, replicated):
    both = {"estimators": {"linear": {}, "polyhedral": {"method": "polyhedral"}}}
    rows = table(tmp_path, replicated | both)
    problem = read_problem(tmp_path / "problem.yaml")
    designs = (ce.design_linear, ce.design_polyhedral)
    expected = [design(problem, 0.1, tol=1e-4).radius for design in designs]
    assert list(rows["radius"]) == pytest.approx(expected, rel=1e-3)
    assert (rows["radius"] < 0.5 * rows["trivial_radius"]).all()


@pytest.mark.parametrize("estimator", [{"nominal": True}, {"method": "tikhonov"}])
def test_a_contrast_that_cannot_be_certified_is_refused_by_label(tmp_path, replicated, estimator):
    with pytest.raises(SystemExit, match=r"study, mine failed: .*replicates"):
        table(tmp_path, replicated | {"estimators": {"mine": estimator}})


def test_a_table_gets_the_librarys_default_fit(tmp_path):
    rng = np.random.default_rng(0)
    x = np.append(rng.normal(size=40), [30, 31, 32])
    y = np.append(2 * x[:40] + 0.1 * rng.normal(size=40), [0, 0, 0])
    pd.DataFrame({"x": x, "y": y}).to_csv(tmp_path / "data.csv", index=False)
    study = {"kind": "table_file", "file": str(tmp_path / "data.csv"), "responses": ["y"]}
    row, fit = table(tmp_path, study).iloc[0], ce.RobustRegressor().fit(x[:, None], y)
    assert row["coefficient"] == pytest.approx(fit.coef_[0], rel=1e-5)
    assert row["max_outliers"] == fit.certificate().max_outliers
    plain = table(tmp_path, study | {"balance": None})["coefficient"][0]
    assert abs(plain) < 0.5 < 1.9 < row["coefficient"]
