"""Usage: design.py PROBLEM OUTPUT SETTINGS. Solve one estimator's convex program."""

import json
import sys

from certest.pipeline.jobs import job, load, save
from certest.studies.inverse.design_steps import design_step
from certest.studies.inverse.study_cases import Case

problem, output, settings = sys.argv[1:]
with job():
    save(output, design_step(load(problem, Case), json.loads(settings)))
