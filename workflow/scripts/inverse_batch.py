"""Usage: inverse_batch.py OUTPUT PATHS < SETTINGS. The steps of inverse.smk, for many points.

PATHS holds each rule's output pattern, so a result is stored, and found, where its rule puts it.
"""

import json
import sys
from functools import partial

from certest.pipeline.hashes import chains_of_batch
from certest.pipeline.inverse_study import InverseStudy
from certest.pipeline.jobs import BatchResults, job, load_or_save, save
from certest.studies.inverse.design_steps import bound, contrast_step, design_step
from certest.studies.inverse.simulation_steps import audit_step, evaluate_step

output, patterns = sys.argv[1], json.loads(sys.argv[2])
results: list[object] = []
with job():
    for chain in chains_of_batch(json.load(sys.stdin)):
        settings, path = chain.settings, chain.paths(patterns)
        with job(chain.description):
            study = InverseStudy.for_step(settings["problem"])
            case = load_or_save(path["problem"], study.problem, settings["problem"]["files"])
            solved = load_or_save(path["design"], partial(design_step, case, settings["design"]))
            built = load_or_save(
                path["contrast"], partial(contrast_step, solved, settings["contrast"])
            )
            if "evaluate" in settings:
                simulate = partial(evaluate_step, case, built, settings["evaluate"])
                results.append(load_or_save(path["evaluate"], simulate))
            results.append(load_or_save(path["bound"], partial(bound, built)))
            if "audit" in settings:
                audit = partial(audit_step, built, settings["audit"], chain.label)
                results.append(load_or_save(path["audit"], audit))
    save(output, BatchResults(tuple(results)))
