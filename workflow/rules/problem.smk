# Both chains start here. Each wildcard is the hash of one step's own settings, source and libraries,
# and folders nest, so a path is a function of all that is upstream. An input's age therefore does
# not matter, and all inputs are `ancient`.


rule problem:
    """Generate a problem, or read a user's."""
    output:
        STORE / "{problem}/problem.npz",
    log:
        STORE / "{problem}/problem.log",
    group:
        step_group
    conda:
        ENVIRONMENT
    resources:
        mem_mb=step_memory,
        runtime=step_minutes,
    params:
        script=command("problem.py"),
        settings=settings_of("problem"),
        point=point_name,
    message:
        "problem for {params.point}"
    shell:
        "{params.script} {output:q} {params.settings:q} &> {log:q}"
