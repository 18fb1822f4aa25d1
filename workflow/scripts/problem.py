"""Usage: problem.py OUTPUT SETTINGS. Generate a problem, or read a user's."""

import json
import sys

from certest.pipeline.jobs import job, save
from certest.pipeline.study import Study

output, settings = sys.argv[1], json.loads(sys.argv[2])
with job():
    save(output, Study.for_step(settings).problem(), settings["files"])
