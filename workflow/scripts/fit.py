"""Usage: fit.py PROBLEM OUTPUT SETTINGS. Fit a regression's data."""

import json
import sys

from certest.pipeline.jobs import job, load, save
from certest.pipeline.regression_study import RegressionStudy

problem, output, settings = sys.argv[1:]
with job():
    study = RegressionStudy.for_step(json.loads(settings))
    save(output, study.fit(load(problem, dict)))
