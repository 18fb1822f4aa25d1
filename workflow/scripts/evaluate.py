"""Usage: evaluate.py PROBLEM CONTRAST OUTPUT SETTINGS. Measure errors by Monte Carlo."""

import json
import sys

from certest.pipeline.jobs import job, load, save
from certest.studies.inverse.design_steps import DesignedEstimator
from certest.studies.inverse.simulation_steps import evaluate_step
from certest.studies.inverse.study_cases import Case

problem, contrast, output, settings = sys.argv[1:]
with job():
    save(
        output,
        evaluate_step(load(problem, Case), load(contrast, DesignedEstimator), json.loads(settings)),
    )
