"""Usage: evaluate.py PROBLEM CONTRAST OUTPUT SETTINGS. Measure errors by Monte Carlo."""

import json
import sys

from certest.pipeline.jobs import job, load, save
from certest.studies.inverse.candidates import Candidate
from certest.studies.inverse.cases import Case
from certest.studies.inverse.monte_carlo import evaluate

problem, contrast, output, settings = sys.argv[1:]
with job():
    save(output, evaluate(load(problem, Case), load(contrast, Candidate), json.loads(settings)))
