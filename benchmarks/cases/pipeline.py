"""The pipeline, as `make` runs it."""

import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.harness import Case

ROOT = Path(__file__).parents[2]
Job = tuple[str, tempfile.TemporaryDirectory[str]]


def _run(job: Job) -> int:
    """Run a configuration in the job's folder, and return how many tables it has published."""
    configuration, folder = job
    command = [sys.executable, "-m", "snakemake", "--profile", "workflow/profiles/local"]
    command += ["--configfile", f"workflow/configs/{configuration}.yaml"]
    command += ["--config", f"store={folder.name}/store", f"output={folder.name}"]
    subprocess.run(command, cwd=ROOT, check=True, capture_output=True)
    return len(list(Path(folder.name, "tables").iterdir()))


def _empty(configuration: str, tiny: bool) -> Job:
    return "quick" if tiny else configuration, tempfile.TemporaryDirectory()


def _finished(configuration: str, tiny: bool) -> Job:
    job = _empty(configuration, tiny)
    _run(job)
    return job


CASES = [
    Case("quick configuration, from nothing", lambda tiny: _empty("quick", tiny), _run),
    Case("quick configuration, nothing to do", lambda tiny: _finished("quick", tiny), _run),
    Case("1,000-point sweep, from nothing", lambda tiny: _empty("sweep", tiny), _run, seconds=600),
]
