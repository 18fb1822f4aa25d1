"""Usage: regression_batch.py OUTPUT PATHS < SETTINGS. The steps of regression.smk, for many points.

PATHS holds each rule's output pattern, so a result is stored, and found, where its rule puts it.
"""

import json
import sys
from functools import partial

from certest.pipeline.hashes import chains_of_batch
from certest.pipeline.jobs import BatchResults, job, load_or_save, save
from certest.pipeline.regression_study import RegressionStudy

output, patterns = sys.argv[1], json.loads(sys.argv[2])
results = []
with job():
    for chain in chains_of_batch(json.load(sys.stdin)):
        settings, path = chain.settings, chain.paths(patterns)
        study = {step: RegressionStudy.for_step(settings[step]) for step in settings}
        with job(chain.description):
            files = settings["problem"]["files"]
            data = load_or_save(path["problem"], study["problem"].problem, files)
            results.append(load_or_save(path["fit"], partial(study["fit"].fit, data)))
            if "certify" in settings:
                certify = partial(study["certify"].certify, data)
                results.append(load_or_save(path["certify"], certify))
    save(output, BatchResults(tuple(results)))
