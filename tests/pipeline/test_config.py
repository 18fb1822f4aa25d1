import re
from pathlib import Path

import pytest
import yaml
from snakemake.utils import update_config

from certest.pipeline.config import ConfigError, read_config
from certest.pipeline.plan import Plan
from tests.pipeline.planning import BLUR, hashes, plan, sources

ROOT = Path(__file__).parents[2]


def swept(sweep, **top):
    config = {"store": "s", "output": "o", "studies": {"study": BLUR | {"sweep": sweep}}} | top
    return [point.values for point in read_config(config).chosen()["study"].points()]


def test_spellings_of_one_value_share_their_results(tmp_path):
    texts = yaml.safe_load("{sigma: 1e-4, gamma: 1, evaluation: {trials: 1e2}, seed: '0'}")
    assert texts["sigma"] == "1e-4"
    numbers = {"sigma": 0.0001, "gamma": 1.0, "evaluation": {"trials": 100}}
    first, second = plan(tmp_path, BLUR | texts), plan(tmp_path, BLUR | numbers)
    assert first.published == second.published
    assert first.published != plan(tmp_path, BLUR | numbers | {"sigma": 2e-4}).published


def test_the_text_false_is_false(tmp_path):
    def designs(nominal):
        study = BLUR | {"estimators": {"linear": {"nominal": nominal}}}
        return hashes(plan(tmp_path, study), "design")

    assert designs("false") == designs(False) != designs(True)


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
def test_mistakes_are_refused_by_name(tmp_path, change, message):
    with pytest.raises(ConfigError, match=re.escape(message)):
        plan(tmp_path, BLUR | change)


@pytest.mark.parametrize(
    ("top", "message"),
    [
        ({"stuides": {}}, "stuides: there is no such key"),
        ({"run": "other"}, "there is no study 'other'"),
        ({"point": "gamma=1"}, "name the one study"),
        ({"run": "study", "point": "gama=1"}, "cannot sweep gama"),
    ],
)
def test_mistakes_in_choosing_are_refused(tmp_path, top, message):
    with pytest.raises(ConfigError, match=message):
        plan(tmp_path, BLUR, **top)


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
    published = Plan(read_config(config), sources()).published
    assert published
    assert all(path.is_relative_to(f"results/{Path(name).stem}") for path in published)
