"""Usage: bound.py CONTRAST OUTPUT. Recompute a stored estimator's radius, with no solver."""

import sys

from certest.pipeline.jobs import job, load, save
from certest.studies.inverse.design_steps import DesignedEstimator, bound

contrast, output = sys.argv[1:]
with job():
    save(output, bound(load(contrast, DesignedEstimator)))
