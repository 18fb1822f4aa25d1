# Tables, figures, manifests and the report: hashed like every other result, and never submitted.
# What grows with a sweep goes to a script's standard input, since a command line has a limit.


rule table:
    """Gather the points of a study."""
    input:
        results=study_results,
    output:
        reported(STORE / "studies/{study}/{table}/table.csv", "table"),
    log:
        STORE / "studies/{study}/{table}/table.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        script=command("table.py"),
        settings=study_settings,
        label=lambda wildcards: artifact(wildcards).label,
        caption=lambda wildcards: artifact(wildcards).caption,
    message:
        "table for {wildcards.study}"
    shell:
        "printf '%s\\n' {params.settings:q} {input.results:q}"
        " | {params.script} {output:q} ''{params.label:q} &> {log:q}"


rule figure:
    """Draw a study's main table or, for some kinds, its results themselves."""
    input:
        table=ancient(STORE / "studies/{study}/{table}/table.csv"),
        results=drawn_results,
    output:
        svg=reported(STORE / "studies/{study}/{table}/{figure}/figure.svg", "figure"),
        pdf=STORE / "studies/{study}/{table}/{figure}/figure.pdf",
    log:
        STORE / "studies/{study}/{table}/{figure}/figure.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        script=command("figure.py"),
        settings=study_settings,
        label=lambda wildcards: artifact(wildcards).label,
        caption=lambda wildcards: artifact(wildcards).caption,
    message:
        "figure for {wildcards.study}"
    shell:
        "printf '%s\\n' {params.settings:q} {input.results:q}"
        " | {params.script} {input.table:q} {output:q} ''{params.label:q} &> {log:q}"


rule manifest:
    """Record a study's parameters, and each file's hashes and library versions."""
    input:
        lambda wildcards: list(stored_artifacts(wildcards.study).values()),
    output:
        STORE / "studies/{study}/{manifest}/manifest.json",
    log:
        STORE / "studies/{study}/{manifest}/manifest.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        script=command("manifest.py"),
        settings=manifest_settings,
    message:
        "manifest for {wildcards.study}"
    shell:
        "{params.script} {output:q} {input:q} <<< {params.settings:q} &> {log:q}"


rule paper:
    """Typeset the report."""
    input:
        lambda wildcards: list(paper_inputs().values()),
    output:
        STORE / "papers/{paper}/paper.pdf",
    log:
        STORE / "papers/{paper}/paper.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        script=command("paper.py"),
        settings=paper_settings,
    message:
        "paper for all studies"
    shell:
        "{params.script} {output:q} {params.settings:q} {input:q} &> {log:q}"
