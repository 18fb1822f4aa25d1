"""Record where a study's published files came from."""

import json
from pathlib import Path
from typing import Any

from certest.pipeline.tasks import file_digest


def describe(
    settings: dict[str, Any], records: dict[str, dict[str, Any]], files: dict[str, Path]
) -> bytes:
    """Return the manifest as JSON: the study's parameters, and a record for each of its files."""
    artifacts = {name: {"sha256": file_digest(files[name])} | records[name] for name in files}
    return json.dumps({"settings": settings, "artifacts": artifacts}, indent=1).encode() + b"\n"
