"""Usage: audit.py CONTRAST OUTPUT SETTINGS LABEL. Attack a radius, and fail if it is exceeded."""

import json
import sys

from certest.pipeline.jobs import job, load, save
from certest.studies.inverse.design_steps import DesignedEstimator
from certest.studies.inverse.simulation_steps import audit_step

contrast, output, settings, label = sys.argv[1:]
with job():
    save(output, audit_step(load(contrast, DesignedEstimator), json.loads(settings), label))
