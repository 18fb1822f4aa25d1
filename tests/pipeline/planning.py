"""Plan and run configurations in this process, with no Snakemake."""

from functools import cache

from certest.pipeline import tables
from certest.pipeline.config import read_config
from certest.pipeline.plan import Plan
from certest.pipeline.runner import run_missing
from certest.pipeline.sources import Sources

sources = cache(Sources)
BLUR = {"kind": "deconvolution", "n": 6, "kernel": [0.5, 0.3, 0.2], "estimators": {"linear": {}}}


def plan(folder, study, **top):
    config = {"store": folder / "store", "output": folder, "studies": {"study": study}} | top
    return Plan(read_config(config), sources())


def hashes(plan, stage):
    return [key for key, entry in plan.store.entries.items() if entry.task.stage == stage]


def compute(folder, study, name="tables/study.csv"):
    """Run all that the published file `name` needs, and return its path in the store."""
    planned = plan(folder, study)
    planned.store.write_recipes()
    path = planned.published[folder / name]
    run_missing([str(entry.recipe) for entry in planned.store.entries[path.stem].lineage()])
    return path


def table(folder, study, name="study"):
    return tables.read(compute(folder, study, f"tables/{name}.csv"))
