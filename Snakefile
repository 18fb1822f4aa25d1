# Run the studies of config.yaml. `make` calls this; docs/sweeps.md has the options.

from snakemake.utils import min_version

min_version("9.10")


configfile: "config.yaml"


report: "workflow/report/workflow.rst"


include: "workflow/rules/common.smk"
include: "workflow/rules/stages.smk"
include: "workflow/rules/rendering.smk"


# Copy the final results to readable names. With no outputs this rule always runs, so a readable
# name can never keep a stale result.
rule publish:
    default_target: True
    input:
        [ancient(str(path)) for path in PLAN.published.values()],
    log:
        str(PLAN.store.folder / "publish.log"),
    localrule: True
    conda:
        ENVIRONMENT
    params:
        pairs=[str(path) for pair in PLAN.published.items() for path in pair],
    shell:
        "python workflow/scripts/publish.py {params.pairs:q} > {log:q} 2>&1"
