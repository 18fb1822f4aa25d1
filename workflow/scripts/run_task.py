"""Usage: run_task.py RECIPE. Compute one task of any stage and store its result."""

import sys
from pathlib import Path

from certest.pipeline.runner import run

run(Path(sys.argv[1]))
