# Plan the run, and answer the rules' questions about a task from its hash.

import shlex
import sys
from pathlib import Path

from snakemake.settings.types import DeploymentMethod

from certest.pipeline.config import ConfigError, read_config
from certest.pipeline.plan import Plan
from certest.pipeline.resources import is_small, memory_mb, minutes
from certest.pipeline.runner import SOURCE_ROOT
from certest.pipeline.sources import Sources
from certest.pipeline.stages import STAGES

ENVIRONMENT = Path(workflow.basedir, "envs", "certest.yaml")
RUN_TASK = "python workflow/scripts/run_task.py {params.recipe:q} > {log:q} 2>&1"
IN_CONDA = DeploymentMethod.CONDA in workflow.deployment_settings.deployment_method

try:
    PLAN = Plan(read_config(config), Sources(ENVIRONMENT if IN_CONDA else None))
except ConfigError as error:
    sys.exit(f"The configuration is not valid.\n{error}")
PLAN.store.write_recipes()

# Jobs run the source that was hashed and, outside conda, the libraries that were hashed.
# Snakemake itself limits BLAS and OpenMP to a job's one thread.
EXPORTS = f"PYTHONPATH={shlex.quote(str(SOURCE_ROOT))} RAYON_NUM_THREADS=1"
if not IN_CONDA:
    EXPORTS += f' PATH={shlex.quote(str(Path(sys.executable).parent))}:"$PATH"'
shell.prefix(f"set -euo pipefail; export {EXPORTS}; ")


wildcard_constraints:
    hash="[0-9a-f]+",


def stored(stage, suffix=None):
    return str(PLAN.store.folder / stage / "{hash}") + (suffix or STAGES[stage].suffixes[0])


def entry(wildcards):
    return PLAN.store.entries[wildcards.hash]


def upstream(wildcards):
    """An input's content is in the output's name, so its age does not matter."""
    return [ancient(str(path)) for path in PLAN.inputs(wildcards.hash)]


def recipe(wildcards):
    return str(entry(wildcards).recipe)


def description(wildcards):
    return f"{entry(wildcards).task.stage} for {PLAN.owners.get(wildcards.hash, 'all studies')}"


def job_memory(wildcards, attempt):
    return attempt * memory_mb(entry(wildcards).task)


def job_minutes(wildcards, attempt):
    return attempt * minutes(entry(wildcards).task)


def job_group(wildcards):
    return "small" if is_small(entry(wildcards).task) else None


def caption(wildcards):
    return PLAN.captions[wildcards.hash].text if wildcards.hash in PLAN.captions else ""


def reported(stage):
    return report(
        stored(stage),
        caption="../report/caption.rst",
        category=lambda wildcards: PLAN.captions[wildcards.hash].study,
        labels=lambda wildcards: {"name": PLAN.captions[wildcards.hash].name, "kind": stage},
    )
