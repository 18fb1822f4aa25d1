# Run the studies of config.yaml. docs/pipeline/sweeps.md has the options, and docs/pipeline/pipeline.md the design.

from pathlib import Path

from snakemake.utils import min_version

min_version("9.19")

# This file's folder, wherever the run's working directory or an including workflow is.
ROOT = Path(workflow.snakefile).resolve().parent


configfile: ROOT / "config.yaml"


report: "workflow/report/workflow.rst"


include: "workflow/rules/common.smk"
include: "workflow/rules/problem.smk"
include: "workflow/rules/inverse.smk"
include: "workflow/rules/regression.smk"
include: "workflow/rules/report.smk"


rule publish:
    """Copy the final results to readable names. With no outputs it always runs, so none is stale."""
    default_target: True
    input:
        lambda wildcards: list(published().values()),
    log:
        STORE / "publish.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        script=command("publish.py"),
        names=lambda wildcards: json.dumps(list(published())),
    shell:
        "{params.script} {params.names:q} {input:q} &> {log:q}"
