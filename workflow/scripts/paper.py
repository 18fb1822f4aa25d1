"""Usage: paper.py OUTPUT SETTINGS FILE... Typeset the report from its source and the results."""

import json
import sys
from pathlib import Path

from certest.pipeline.jobs import job, saving
from certest.pipeline.paper import typeset

output, settings = sys.argv[1], json.loads(sys.argv[2])
files = dict(zip(settings["names"], map(Path, sys.argv[3:]), strict=True))
with job(), saving(output, settings["files"]) as draft:
    draft.write_bytes(typeset("paper/main.typ", files))
