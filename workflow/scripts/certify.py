"""Usage: certify.py PROBLEM OUTPUT SETTINGS. Certify a regression's outlier count."""

import json
import sys

from certest.pipeline.jobs import job, load, save
from certest.pipeline.regression_study import RegressionStudy

problem, output, settings = sys.argv[1:]
with job():
    study = RegressionStudy.for_step(json.loads(settings))
    save(output, study.certify(load(problem, dict)))
