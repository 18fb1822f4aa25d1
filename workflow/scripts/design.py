"""Usage: design.py PROBLEM OUTPUT SETTINGS. Solve one estimator's convex program."""

import json
import sys

from certest.pipeline.jobs import job, load, save
from certest.studies.inverse.cases import Case
from certest.studies.inverse.designs import design

problem, output, settings = sys.argv[1:]
with job():
    save(output, design(load(problem, Case), json.loads(settings)))
