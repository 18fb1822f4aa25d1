"""The committed results, which `make regenerate` keeps in step with the source."""

import json
from pathlib import Path

import pytest
from scipy.stats import binom

from certest.pipeline import tables
from certest.pipeline.digests import file_digest
from certest.pipeline.paper import typeset

ROOT = Path(__file__).parents[2]
RESULTS = ROOT / "results"
PATTERNS = ("paper/*.typ", "results/tables/*", "results/figures/*.svg", "results/manifests/*")
FILES = {str(path.relative_to(ROOT)): path for each in PATTERNS for path in ROOT.glob(each)}


def mean(study, ratio):
    return tables.read(RESULTS / f"tables/{study}_ratios.csv")[ratio].iloc[-1]


@pytest.mark.parametrize(
    ("study", "ratio", "least"),
    [
        ("tightness", "gaussian_gain", 1.7),
        ("tightness", "independent_gain", 1.3),
        ("polyhedral", "polyhedral_gain", 2),
        ("repeated", "repeated_gain", 6),
    ],
)
def test_our_radii_are_this_much_smaller_than_the_papers(study, ratio, least):
    assert mean(study, ratio) >= least


def test_the_gaussian_radius_is_near_the_worst_quantile_found():
    assert 1 <= mean("tightness", "gaussian_slack") <= 1.25


@pytest.mark.parametrize(
    "study", ["unfolding", "mixing", "sensors", "calibration", "photograph", "bad_rows", "plant"]
)
def test_no_certified_claim_fails_more_often_than_its_level_allows(study):
    rows = tables.read(RESULTS / f"tables/{study}.csv").query("certified == True")
    held = (rows["coverage"] * rows["trials"]).round()
    assert binom.cdf(held, rows["trials"], 0.95).min() > 0.01


@pytest.mark.parametrize(
    ("study", "column", "ours", "rival", "most"),
    [
        ("unfolding", "width", "certest", "strict bounds", 0.8),
        ("mixing", "error", "certest", "weighted NNLS, full bootstrap", 1.25),
        ("sensors", "error", "certest", "least squares, bad data removed", 1.15),
        ("calibration", "error", "certest, calibrated", "PLS", 1.15),
        ("photograph", "error", "certest", "Wiener, tuned on the truth", 1.05),
        ("bad_rows", "error", "certest, MM", "RANSAC, tuned", 1.1),
        ("plant", "error", "certest", "plain output error", 1.05),
    ],
)
def test_we_keep_up_with_this_rival_in_every_case(study, column, ours, rival, most):
    values = tables.read(RESULTS / f"tables/{study}.csv").set_index("method")[column]
    assert (values[ours].to_numpy() <= most * values[rival].to_numpy()).all()


def test_the_manifests_describe_exactly_the_committed_files():
    recorded = {
        name: record["sha256"]
        for path in RESULTS.glob("manifests/*.json")
        for name, record in json.loads(path.read_text())["artifacts"].items()
    }
    found = [*RESULTS.glob("tables/*"), *RESULTS.glob("figures/*")]
    assert found
    assert recorded == {path.relative_to(RESULTS).as_posix(): file_digest(path) for path in found}


def test_the_report_is_reproducible_and_follows_its_tables(tmp_path):
    report = typeset("paper/main.typ", FILES)
    assert typeset("paper/main.typ", FILES) == report
    name = "results/tables/tightness_ratios.csv"
    ratios = tables.read(FILES[name])
    tables.write(tmp_path / "ratios.csv", ratios.assign(tikhonov_excess=9.0))
    assert typeset("paper/main.typ", FILES | {name: tmp_path / "ratios.csv"}) != report
