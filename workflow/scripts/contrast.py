"""Usage: contrast.py DESIGN OUTPUT SETTINGS. Turn a program's solution into an estimator."""

import json
import sys

from certest.pipeline.jobs import job, load, save
from certest.studies.inverse.design_steps import SolvedDesign, contrast_step

design, output, settings = sys.argv[1:]
with job():
    save(output, contrast_step(load(design, SolvedDesign), json.loads(settings)))
