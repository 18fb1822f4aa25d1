"""Usage: contrast.py DESIGN OUTPUT SETTINGS. Turn a program's solution into an estimator."""

import json
import sys

from certest.pipeline.jobs import job, load, save
from certest.studies.inverse.candidates import SolvedDesign
from certest.studies.inverse.contrasts import contrast

design, output, settings = sys.argv[1:]
with job():
    save(output, contrast(load(design, SolvedDesign), json.loads(settings)))
