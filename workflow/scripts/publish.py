"""Usage: publish.py [NAME STORED]... Copy each stored file to its readable name."""

import sys
from pathlib import Path

from certest.pipeline.runner import write_if_changed

for name, stored in zip(sys.argv[1::2], sys.argv[2::2], strict=True):
    write_if_changed(Path(name), Path(stored).read_bytes())
