# Inverse problems: one chain for each estimator at each point.


rule design:
    """Solve one estimator's convex program."""
    input:
        problem=ancient(STORE / "{problem}/problem.npz"),
    output:
        STORE / "{problem}/{design}/design.npz",
    log:
        STORE / "{problem}/{design}/design.log",
    group:
        step_group
    conda:
        ENVIRONMENT
    resources:
        mem_mb=step_memory,
        runtime=step_minutes,
    params:
        script=command("design.py"),
        settings=settings_of("design"),
        point=chain_name,
    message:
        "design for {params.point}"
    shell:
        "{params.script} {input:q} {output:q} {params.settings:q} &> {log:q}"


rule contrast:
    """Turn the solution into an estimator; a polyhedral one by randomised rounding."""
    input:
        design=ancient(STORE / "{problem}/{design}/design.npz"),
    output:
        STORE / "{problem}/{design}/{contrast}/contrast.npz",
    log:
        STORE / "{problem}/{design}/{contrast}/contrast.log",
    group:
        step_group
    conda:
        ENVIRONMENT
    resources:
        mem_mb=step_memory,
        runtime=step_minutes,
    params:
        script=command("contrast.py"),
        settings=settings_of("contrast"),
        point=chain_name,
    message:
        "contrast for {params.point}"
    shell:
        "{params.script} {input:q} {output:q} {params.settings:q} &> {log:q}"


rule evaluate:
    """Measure the errors by Monte Carlo."""
    input:
        problem=ancient(STORE / "{problem}/problem.npz"),
        contrast=ancient(STORE / "{problem}/{design}/{contrast}/contrast.npz"),
    output:
        STORE / "{problem}/{design}/{contrast}/{evaluate}/evaluate.npz",
    log:
        STORE / "{problem}/{design}/{contrast}/{evaluate}/evaluate.log",
    group:
        step_group
    conda:
        ENVIRONMENT
    resources:
        mem_mb=step_memory,
        runtime=step_minutes,
    params:
        script=command("evaluate.py"),
        settings=settings_of("evaluate"),
        point=chain_name,
    message:
        "evaluate for {params.point}"
    shell:
        "{params.script} {input:q} {output:q} {params.settings:q} &> {log:q}"


rule bound:
    """Recompute the radius from the stored estimator, with no solver."""
    input:
        contrast=ancient(STORE / "{problem}/{design}/{contrast}/contrast.npz"),
    output:
        STORE / "{problem}/{design}/{contrast}/{bound}/bound.npz",
    log:
        STORE / "{problem}/{design}/{contrast}/{bound}/bound.log",
    group:
        step_group
    conda:
        ENVIRONMENT
    resources:
        mem_mb=step_memory,
        runtime=step_minutes,
    params:
        script=command("bound.py"),
        point=chain_name,
    message:
        "bound for {params.point}"
    shell:
        "{params.script} {input:q} {output:q} &> {log:q}"


rule audit:
    """Attack the radius, and fail if it is significantly exceeded."""
    input:
        contrast=ancient(STORE / "{problem}/{design}/{contrast}/contrast.npz"),
    output:
        STORE / "{problem}/{design}/{contrast}/{audit}/audit.npz",
    log:
        STORE / "{problem}/{design}/{contrast}/{audit}/audit.log",
    group:
        step_group
    conda:
        ENVIRONMENT
    resources:
        mem_mb=step_memory,
        runtime=step_minutes,
    params:
        script=command("audit.py"),
        settings=settings_of("audit"),
        label=estimator_label,
        point=chain_name,
    message:
        "audit for {params.point}"
    shell:
        "{params.script} {input:q} {output:q} {params.settings:q} {params.label:q} &> {log:q}"


rule inverse_batch:
    """The steps above for many points in one process, which stores each where its rule would."""
    output:
        STORE / "studies/{study}/inverse_batch/{start}-{stop}-{batch}.npz",
    log:
        STORE / "studies/{study}/inverse_batch/{start}-{stop}-{batch}.log",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=batch_memory,
        runtime=batch_minutes,
    params:
        script=command("inverse_batch.py"),
        paths=output_patterns("problem", "design", "contrast", "evaluate", "bound", "audit"),
        settings=batch_settings,
    message:
        "batch for {wildcards.study}"
    shell:
        "{params.script} {output:q} {params.paths:q} <<< {params.settings:q} &> {log:q}"
