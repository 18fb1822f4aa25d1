"""Usage: table.py OUTPUT LABEL. Tabulate a study.

Standard input has its settings on one line, and then the path of each result.
"""

import json
import sys

from certest.pipeline import tables
from certest.pipeline.jobs import job, load_all, saving
from certest.pipeline.study import whole_study

output, label = sys.argv[1:]
settings, *results = sys.stdin.read().splitlines()
with job(), saving(output) as draft:
    study = whole_study(json.loads(settings))
    tables.write(draft, study.tabulate(label, study.outcomes(load_all(results))))
