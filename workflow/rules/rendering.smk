# Tables, figures, manifests and the report: hashed like every other result, and never submitted.


localrules:
    table,
    figure,
    manifest,
    paper,


rule table:
    input:
        upstream,
    output:
        reported("table"),
    log:
        stored("table", ".log"),
    conda:
        ENVIRONMENT
    params:
        recipe=recipe,
        description=description,
        caption=caption,
    message:
        "{params.description}"
    shell:
        RUN_TASK


use rule table as figure with:
    output:
        reported("figure"),
        stored("figure", ".pdf"),
    log:
        stored("figure", ".log"),


use rule table as manifest with:
    output:
        stored("manifest"),
    log:
        stored("manifest", ".log"),


use rule table as paper with:
    output:
        stored("paper"),
    log:
        stored("paper", ".log"),
