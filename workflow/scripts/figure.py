"""Usage: figure.py TABLE SVG PDF LABEL. Draw a study. Standard input is as for table.py."""

import json
import sys
from pathlib import Path

from certest.common.plots import style
from certest.pipeline import tables
from certest.pipeline.jobs import job, load_all, saving
from certest.pipeline.study import whole_study

table, svg, pdf, label = sys.argv[1:]
settings, *results = sys.stdin.read().splitlines()
with job(), saving(svg) as svg_draft, saving(pdf) as pdf_draft:
    study = whole_study(json.loads(settings))
    figure = study.plot(label, tables.read(Path(table)), study.outcomes(load_all(results)))
    style.save(svg_draft, figure)
    style.save(pdf_draft, figure)
