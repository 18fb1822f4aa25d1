# Regression: the fit and its certificate, side by side. Each calls a method of the study's kind.


rule fit:
    """Fit each method to the data."""
    input:
        problem=ancient(STORE / "{problem}/problem.npz"),
    output:
        STORE / "{problem}/{fit}/fit.npz",
    log:
        STORE / "{problem}/{fit}/fit.log",
    group:
        step_group
    conda:
        ENVIRONMENT
    resources:
        mem_mb=step_memory,
        runtime=step_minutes,
    params:
        script=command("fit.py"),
        settings=settings_of("fit"),
        point=chain_name,
    message:
        "fit for {params.point}"
    shell:
        "{params.script} {input:q} {output:q} {params.settings:q} &> {log:q}"


rule certify:
    """Certify how many outliers the fits tolerate."""
    input:
        problem=ancient(STORE / "{problem}/problem.npz"),
    output:
        STORE / "{problem}/{certify}/certify.npz",
    log:
        STORE / "{problem}/{certify}/certify.log",
    group:
        step_group
    conda:
        ENVIRONMENT
    resources:
        mem_mb=step_memory,
        runtime=step_minutes,
    params:
        script=command("certify.py"),
        settings=settings_of("certify"),
        point=chain_name,
    message:
        "certify for {params.point}"
    shell:
        "{params.script} {input:q} {output:q} {params.settings:q} &> {log:q}"


rule regression_batch:
    """The steps above for many points in one process, which stores each where its rule would."""
    output:
        STORE / "studies/{study}/regression_batch/{start}-{stop}-{batch}.npz",
    log:
        STORE / "studies/{study}/regression_batch/{start}-{stop}-{batch}.log",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=batch_memory,
        runtime=batch_minutes,
    params:
        script=command("regression_batch.py"),
        paths=output_patterns("problem", "fit", "certify"),
        settings=batch_settings,
    message:
        "batch for {wildcards.study}"
    shell:
        "{params.script} {output:q} {params.paths:q} <<< {params.settings:q} &> {log:q}"
