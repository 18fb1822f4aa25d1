"""Usage: manifest.py OUTPUT FILE... < MANIFEST. Add each file's SHA-256 to a study's manifest."""

import json
import sys
from pathlib import Path

from certest.common.atomic import atomic_path
from certest.pipeline.digests import file_digest

output, *files = sys.argv[1:]
manifest = json.load(sys.stdin)
for (name, record), file in zip(manifest["artifacts"].items(), files, strict=True):
    manifest["artifacts"][name] = {"sha256": file_digest(Path(file))} | record
with atomic_path(output) as draft:
    draft.write_text(json.dumps(manifest, indent=1) + "\n")
