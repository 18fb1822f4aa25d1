"""Usage: publish.py NAMES STORED... Copy each stored file to its readable name, if it differs."""

import json
import sys
from pathlib import Path

from certest.common.atomic import atomic_path

for name, stored in zip(map(Path, json.loads(sys.argv[1])), sys.argv[2:], strict=True):
    content = Path(stored).read_bytes()
    if not (name.exists() and name.read_bytes() == content):
        name.parent.mkdir(parents=True, exist_ok=True)
        with atomic_path(name) as draft:
            draft.write_bytes(content)
