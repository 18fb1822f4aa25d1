"""Hash configurations, and run a study as one batch, in this process and with no Snakemake."""

import io
import json
import re
import runpy
from functools import cache
from pathlib import Path
from unittest.mock import patch

from certest.pipeline import tables
from certest.pipeline.catalogue import Catalogue
from certest.pipeline.config import read_config
from certest.pipeline.jobs import load_all
from certest.pipeline.sources import Sources

WORKFLOW = Path(__file__).parents[2] / "workflow"
BLUR = {"kind": "deconvolution", "n": 6, "kernel": [0.5, 0.3, 0.2], "estimators": {"linear": {}}}


@cache
def sources():
    return Sources(WORKFLOW / "scripts")


def catalogue(config):
    found = Catalogue(read_config(config), sources())
    found.validate()
    return found


def sweep_of(study, **top):
    return catalogue({"studies": {"study": study}} | top).sweeps["study"]


def hashes(study, step):
    """The wildcards of a step and of its problem, for each estimator at each point."""
    return [(each.wildcards["problem"], each.wildcards[step]) for each in sweep_of(study).chains]


def run_script(name, *arguments, stdin=""):
    path = str(WORKFLOW / "scripts" / f"{name}.py")
    with patch("sys.argv", [path, *map(str, arguments)]), patch("sys.stdin", io.StringIO(stdin)):
        runpy.run_path(path)


def run_batch(folder, sweep, settings=None):
    """Run all points as the rules' batch, with the rules' own paths, and return its file."""
    rules = "".join(path.read_text() for path in WORKFLOW.glob("rules/*.smk"))
    found = re.findall(r'output:\n +STORE / "(\{problem\}.*?(\w+)\.npz)"', rules)
    patterns = {step: f"{folder}/store/{pattern}" for pattern, step in found}
    folder.mkdir(exist_ok=True)
    stdin = json.dumps(settings or batch_settings(sweep))
    run_script(sweep.study.BATCH_RULE, folder / "batch.npz", json.dumps(patterns), stdin=stdin)
    return folder / "batch.npz"


def batch_settings(sweep):
    (batch,) = sweep.batches()
    return sweep.batch_settings(batch["start"], batch["stop"], batch["batch"])


def compute(folder, study, label=""):
    """Return the path of the study's table with this label."""
    sweep = sweep_of(study | {"batch": 1000})
    results = run_batch(folder, sweep) if sweep.is_batched else ""
    stdin = f"{json.dumps(sweep.settings)}\n{results}"
    run_script("table", folder / "table.csv", label, stdin=stdin)
    return folder / "table.csv"


def table(folder, study, label=""):
    return tables.read(compute(folder, study, label))


def figure_and_tables(folder, study):
    sweep = sweep_of(study | {"batch": 1000})
    kind, results = sweep.study, run_batch(folder, sweep)
    outcomes = list(kind.outcomes(load_all([results])))
    made = [kind.tabulate(label, outcomes) for label in kind.table_captions()]
    return kind.plot("", made[0], outcomes if kind.PLOTS_OUTCOMES else []), *made
