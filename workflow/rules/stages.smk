# The computing stages. A job carries out one recipe, which names a function of the package.


rule problem:
    """Generate a problem, or read a user's."""
    input:
        upstream,
    output:
        stored("problem"),
    log:
        stored("problem", ".log"),
    group:
        job_group
    conda:
        ENVIRONMENT
    resources:
        mem_mb=job_memory,
        runtime=job_minutes,
    params:
        recipe=recipe,
        description=description,
    message:
        "{params.description}"
    shell:
        RUN_TASK


# Solve the convex programs: the SDP of an estimator, or a regression fit.
use rule problem as design with:
    output:
        stored("design"),
    log:
        stored("design", ".log"),


# Turn each solution into an estimator; for polyhedral ones, by randomised rounding.
use rule problem as contrast with:
    output:
        stored("contrast"),
    log:
        stored("contrast", ".log"),


# Measure the errors by Monte Carlo.
use rule problem as evaluation with:
    output:
        stored("evaluation"),
    log:
        stored("evaluation", ".log"),


# Compute the certificates from the stored estimators, with no solver.
use rule problem as bound with:
    output:
        stored("bound"),
    log:
        stored("bound", ".log"),


# Attack each radius, and fail if one is significantly exceeded.
use rule problem as audit with:
    output:
        stored("audit"),
    log:
        stored("audit", ".log"),


# All of the above for many points of a sweep, in one process.
use rule problem as batch with:
    output:
        stored("batch"),
    log:
        stored("batch", ".log"),
