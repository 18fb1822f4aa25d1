"""Usage: audit.py CONTRAST OUTPUT SETTINGS LABEL. Attack a radius, and fail if it is exceeded."""

import json
import sys

from certest.pipeline.jobs import job, load, save
from certest.studies.inverse.audits import attack
from certest.studies.inverse.candidates import Candidate

contrast, output, settings, label = sys.argv[1:]
with job():
    save(output, attack(load(contrast, Candidate), json.loads(settings), label))
