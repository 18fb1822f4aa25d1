# Read the configuration, and answer the rules' questions about a job from its wildcards.

import json
import shlex
import sys
from functools import cache
from pathlib import Path

from snakemake.settings.types import DeploymentMethod

from certest.pipeline.catalogue import Catalogue
from certest.pipeline.config import ConfigError, check_file, read_config
from certest.pipeline.digests import SOURCE_ROOT, digest, file_digest, note_last_edit
from certest.pipeline.manifest import artifacts, manifest, manifest_hash
from certest.pipeline.resources import memory_mb, minutes
from certest.pipeline.sources import Sources

SCRIPTS = ROOT / "workflow/scripts"
ENVIRONMENT = ROOT / "envs/certest.yaml"
IN_CONDA = DeploymentMethod.CONDA in workflow.deployment_settings.deployment_method

note_last_edit([*SCRIPTS.glob("*.py"), *SOURCE_ROOT.glob("certest/**/*.py")])
SOURCES = Sources(SCRIPTS, ENVIRONMENT if IN_CONDA else None)
try:
    SETTINGS = read_config(config)
    STORE = SETTINGS.store
    # A cluster job reads this file again, and expands only the points that it needs.
    if workflow.is_main_process:
        for path in workflow.configfiles:
            check_file(Path(path))
    CATALOGUE = Catalogue(SETTINGS, SOURCES)
    if workflow.is_main_process:
        CATALOGUE.validate()
except ConfigError as error:
    sys.exit(f"The configuration is not valid.\n{error}")

HASH = "[0-9a-f]{20}"


wildcard_constraints:
    problem=HASH,
    design=HASH,
    contrast=HASH,
    study="[^/]+",
    table=HASH,
    start=r"\d+",
    stop=r"\d+",


def command(name):
    """Run the source that was hashed and, outside conda, the libraries that were hashed."""
    python = "python" if IN_CONDA else sys.executable
    # Snakemake itself limits BLAS and OpenMP to a job's one thread.
    variables = [f"PYTHONPATH={SOURCE_ROOT}", "RAYON_NUM_THREADS=1"]
    return shlex.join(["env", *variables, python, str(SCRIPTS / name)])


def stored(rule, wildcards, output=0):
    """The path that a rule's output has for these wildcards, as an input."""
    path = getattr(rules, rule).output[output].apply_wildcards(wildcards)
    # The path has a module's prefix already, and `local` keeps it from getting it twice.
    return ancient(local("".join(path)))


# One step of one chain


def chain_of(wildcards):
    return CATALOGUE.chains_through(dict(wildcards))[0]


def settings_of(step):
    return lambda wildcards: json.dumps(chain_of(wildcards).settings[step])


def point_name(wildcards):
    return chain_of(wildcards).point


def chain_name(wildcards):
    return chain_of(wildcards).description


def estimator_label(wildcards):
    return chain_of(wildcards).label


def step_group(wildcards):
    return "small" if CATALOGUE.is_grouped(dict(wildcards)) else None


def step_memory(wildcards, attempt):
    return attempt * memory_mb(chain_of(wildcards).side)


def step_minutes(wildcards, attempt):
    return attempt * minutes(chain_of(wildcards).side, grouped=bool(step_group(wildcards)))


# One batch


def sweep(wildcards):
    return CATALOGUE.sweeps[wildcards.study]


def span(wildcards):
    return int(wildcards.start), int(wildcards.stop)


def batch_settings(wildcards):
    return json.dumps(sweep(wildcards).batch_settings(*span(wildcards), wildcards.batch))


def output_patterns(*steps):
    return lambda wildcards: json.dumps({step: pattern_of(step) for step in steps})


def pattern_of(step):
    output = getattr(rules, step).output[0]
    return output.apply_wildcards({name: f"{{{name}}}" for name in output.get_wildcard_names()})


def batch_memory(wildcards, attempt):
    points = sweep(wildcards).points(*span(wildcards))
    return attempt * memory_mb(max(point.side for point in points))


def batch_minutes(wildcards, attempt):
    points = sweep(wildcards).points(*span(wildcards))
    steps = sum(point.steps for point in points)
    return attempt * minutes(max(point.side for point in points), steps)


# One study


def study_results(wildcards):
    """The ends of a study's chains, or the batches that hold them."""
    points = sweep(wildcards)
    if points.is_batched:
        return [stored(points.study.BATCH_RULE, batch) for batch in points.batches()]
    return [
        stored(step, each.wildcards)
        for each in points.chains
        for step in points.study.TABULATED
        if step in each.wildcards
    ]


def drawn_results(wildcards):
    return study_results(wildcards) if sweep(wildcards).study.PLOTS_OUTCOMES else []


def study_settings(wildcards):
    return json.dumps(sweep(wildcards).settings)


def artifact(wildcards):
    found = artifacts(sweep(wildcards)).values()
    return next(each for each in found if each.wildcards == dict(wildcards))


def reported(path, kind):
    return report(
        str(path),
        caption="../report/caption.rst",
        category="{study}",
        labels=lambda wildcards: {"name": artifact(wildcards).stem, "kind": kind},
    )


def stored_artifacts(study):
    """A study's tables and figures in the store, by their published names."""
    return {
        name: stored(each.rule, each.wildcards, output=int(name.endswith(".pdf")))
        for name, each in artifacts(CATALOGUE.sweeps[study]).items()
    }


def manifest_settings(wildcards):
    return json.dumps(manifest(sweep(wildcards)))


# All studies


@cache
def stored_results():
    files = {}
    for study, points in CATALOGUE.sweeps.items():
        files |= stored_artifacts(study)
        wildcards = {"study": study, "manifest": manifest_hash(points)}
        files[f"manifests/{study}.json"] = stored("manifest", wildcards)
    return files


@cache
def paper_sources():
    return {str(path): file_digest(path) for path in sorted(ROOT.glob("paper/*.typ"))}


def paper_inputs():
    """What the report is typeset from, by the names that its source uses."""
    sources = {f"paper/{Path(path).name}": ancient(path) for path in paper_sources()}
    return sources | {f"results/{name}": path for name, path in stored_results().items()}


def paper_settings(wildcards):
    return json.dumps({"names": list(paper_inputs()), "files": paper_sources()})


def published():
    """Each readable name, and the stored file that it is a copy of."""
    files = {str(CATALOGUE.output / name): path for name, path in stored_results().items()}
    if CATALOGUE.paper:
        studies = {name: manifest_hash(points) for name, points in CATALOGUE.sweeps.items()}
        source = [*paper_sources().values(), SOURCES.of("paper").digest]
        files[str(CATALOGUE.paper)] = stored("paper", {"paper": digest([studies, source])})
    return files
