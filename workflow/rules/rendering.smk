# Tables, figures, manifests and the report: hashed like every other result.


use rule problem as table with:
    output:
        reported("table"),
    log:
        stored("table", ".log"),
    params:
        recipe=recipe,
        description=description,
        caption=caption,


use rule table as figure with:
    output:
        reported("figure"),
        stored("figure", ".pdf"),
    log:
        stored("figure", ".log"),


use rule problem as manifest with:
    output:
        stored("manifest"),
    log:
        stored("manifest", ".log"),


use rule problem as paper with:
    output:
        stored("paper"),
    log:
        stored("paper", ".log"),


localrules:
    table,
    figure,
    manifest,
    paper,
