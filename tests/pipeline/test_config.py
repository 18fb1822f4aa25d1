import itertools
import re
from pathlib import Path

import pytest
import yaml
from snakemake.utils import update_config

from certest.pipeline.config import ConfigError, check_file, read_config
from certest.pipeline.manifest import manifest_hash
from tests.pipeline.planning import BLUR, catalogue, hashes, sweep_of

ROOT = Path(__file__).parents[2]


def swept(sweep, **top):
    study = sweep_of(BLUR | {"sweep": sweep}, **top).study
    return [outcome.values for outcome in study.outcomes(itertools.count())]


def test_spellings_of_one_value_share_their_results():
    texts = yaml.safe_load("{sigma: 1e-4, gamma: 1, evaluation: {trials: 1e2}, seed: '0'}")
    assert texts["sigma"] == "1e-4"
    numbers = {"sigma": 0.0001, "gamma": 1.0, "evaluation": {"trials": 100}}
    first = manifest_hash(sweep_of(BLUR | texts))
    assert first == manifest_hash(sweep_of(BLUR | numbers))
    assert first != manifest_hash(sweep_of(BLUR | numbers | {"sigma": 2e-4}))


def test_the_text_false_is_false():
    def designs(nominal):
        return hashes(BLUR | {"estimators": {"linear": {"nominal": nominal}}}, "design")

    assert designs("false") == designs(False) != designs(True)


def test_null_from_the_command_line_is_null():
    table = {"kind": "table_file", "responses": ["null"], "sweep": {"balance": ["null", "unit"]}}
    config = read_config({"paper": "null", "run": "null", "studies": {"a": "null", "b": table}})
    assert (config.paper, config.run) == (None, None)
    assert config.studies == {"b": table | {"sweep": {"balance": [None, "unit"]}}}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("studies:\n  a: {n: 010}", "line 2 has 010, which YAML reads as 8"),
        ("studies: {a: {sweep: {n: [8, 1:30]}}}", "which YAML reads as 90"),
        ("studies:\n  a:\n    n: 8\n    n: 9", "line 4 repeats the key 'n'"),
        ('{"run": "a",\n\t"run": "b"}', "line 2 repeats the key 'run'"),
    ],
)
def test_what_yaml_would_misread_is_refused(tmp_path, text, message):
    (tmp_path / "my.yaml").write_text(text)
    with pytest.raises(ConfigError, match=f"my.yaml: .*{message}"):
        check_file(tmp_path / "my.yaml")


def test_plain_numbers_merges_and_other_workflows_keys_pass(tmp_path):
    text = "mode: 0755\nstudies: {a: &a {n: 10, seed: 0, tol: 0.01, x: '010'}, b: {<<: *a, n: 8}}"
    (tmp_path / "my.yaml").write_text(text)
    assert check_file(tmp_path / "my.yaml") is None


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"sigmaa": 1}, "studies.study.sigmaa: there is no such key"),
        ({"audit": {"trails": 1}}, "studies.study.audit.trails: there is no such key"),
        ({"estimators": {"a": {"bond": "best"}}}, "estimators.a.bond: there is no such key"),
        ({"kind": "deconvolve"}, "kind must be one of"),
        ({"sigma": "small"}, "sigma: Input should be a valid number"),
        ({"sigma": True}, "sigma: Input should be a number, not true"),
        ({"sigma": float("nan")}, "sigma: Input should be a finite number"),
        ({"epsilon": 1.5}, "epsilon: Input should be less than 1"),
        ({"estimated": 7}, "estimated is 7, but the signal has n = 6"),
        ({"solver": "gurobi"}, "solver: Input should be 'native'"),
        ({"sweep": {"gama": [1]}}, "cannot sweep gama"),
        ({"sweep": {"gamma": [0.1, -1]}}, "gamma: Input should be greater than or equal to 0"),
        ({"sweep": {"gamma": []}}, "sweep.gamma: List should have at least 1 item"),
        ({"sweep": {"gamma": {"start": 0, "stop": 1, "points": 3, "log": True}}}, "positive"),
        ({"sweep": {"n": {"start": 1, "stop": 9, "points": 1e9}}}, "less than or equal"),
        ({"sweep": {k: list(range(1, 400)) for k in ("n", "seed")}}, "159,201 points"),
        ({"figure": "bars", "sweep": {"seed": list(range(41))}}, "at most 40 points"),
        ({"ratios": {"gain": ["linear", "other"]}}, "ratios.gain must name two of"),
        ({"estimators": {"a": {"method": "repeated_linear"}}}, "need repeats"),
        ({"estimators": {"a": {"method": "tikhonov", "nominal": True}}}, "only to method: linear"),
    ],
)
def test_mistakes_are_refused_by_name(change, message):
    with pytest.raises(ConfigError, match=re.escape(message)):
        sweep_of(BLUR | change)


@pytest.mark.parametrize(
    ("top", "message"),
    [
        ({"stuides": {}}, "stuides: there is no such key"),
        ({"run": "other"}, "there is no study 'other'"),
        ({"point": "gamma=1"}, "name the one study"),
        ({"run": "study", "point": "gama=1"}, "cannot sweep gama"),
    ],
)
def test_mistakes_in_choosing_are_refused(top, message):
    with pytest.raises(ConfigError, match=message):
        sweep_of(BLUR, **top)


def test_a_sweep_is_the_product_of_its_axes_without_repeats():
    assert swept({"n": [6, "6", 8], "audit.trials": ["1e2"], "sigma": None}) == [
        {"n": 6, "trials": 100},
        {"n": 8, "trials": 100},
    ]


def test_axes_that_end_alike_keep_their_full_names():
    (values,) = swept({"audit.trials": 100, "evaluation.trials": 5})
    assert values == {"audit.trials": 100, "evaluation.trials": 5}


def test_a_range_hits_round_values_exactly():
    sweep = {"gamma": {"start": "1e-4", "stop": "1e-1", "points": 4, "log": True}}
    assert [values["gamma"] for values in swept(sweep)] == [1e-4, 1e-3, 1e-2, 1e-1]
    assert swept({"n": {"start": 8, "stop": 16, "points": 3}})[1] == {"n": 12}


def test_a_point_fixes_only_the_axes_that_it_names():
    sweep = {"audit.trials": [100, 200], "n": [6, 8]}
    chosen = swept(sweep, run="study", point="trials=200")
    assert chosen == [{"trials": 200, "n": 6}, {"trials": 200, "n": 8}]


@pytest.mark.parametrize("name", sorted(p.name for p in ROOT.glob("workflow/configs/*.yaml")))
def test_the_shipped_configurations_plan_and_leave_the_published_results_alone(name, monkeypatch):
    monkeypatch.chdir(ROOT)
    config = yaml.safe_load(Path("config.yaml").read_text())
    update_config(config, yaml.safe_load(Path("workflow/configs", name).read_text()))
    found = catalogue(config)
    assert found.validate()
    assert (found.output, found.paper) == (Path("results", Path(name).stem), None)
