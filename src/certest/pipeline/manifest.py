"""Name a study's published files, and record where they came from."""

from pathlib import Path
from typing import Any, NamedTuple

from certest.pipeline.digests import digest
from certest.pipeline.sweeps import Sweep


class Artifact(NamedTuple):
    """A published table or figure: the rule that makes it, and that rule's wildcards."""

    rule: str
    wildcards: dict[str, str]
    label: str
    caption: str

    @property
    def stem(self) -> str:
        """The study's name, followed by the label if there is one."""
        return "_".join(filter(None, (self.wildcards["study"], self.label)))


def artifacts(sweep: Sweep) -> dict[str, Artifact]:
    """Return a study's figures and tables by their published names, such as "tables/box.csv"."""
    found: dict[str, Artifact] = {}
    for label, caption in sweep.study.figure_captions().items():
        wildcards = {"study": sweep.name, "table": sweep.tables[""], "figure": sweep.figures[label]}
        figure = Artifact("figure", wildcards, label, caption)
        found |= {f"figures/{figure.stem}{suffix}": figure for suffix in (".svg", ".pdf")}
    for label, caption in sweep.study.table_captions().items():
        wildcards = {"study": sweep.name, "table": sweep.tables[label]}
        table = Artifact("table", wildcards, label, caption)
        found[f"tables/{table.stem}.csv"] = table
    return found


def manifest(sweep: Sweep) -> dict[str, Any]:
    """Return the study's parameters, and a record of each file. The job adds their SHA-256."""
    records = {name: _record(sweep, artifact) for name, artifact in artifacts(sweep).items()}
    return {"settings": sweep.settings, "artifacts": records}


def manifest_hash(sweep: Sweep) -> str:
    return digest([manifest(sweep), sweep.source("manifest").digest])


def _record(sweep: Sweep, artifact: Artifact) -> dict[str, Any]:
    steps = dict.fromkeys((*sweep.study.STEPS, "table", artifact.rule))
    sources = {step: sweep.source(step) for step in steps}
    libraries = {name: version for s in sources.values() for name, version in s.libraries.items()}
    return {
        "hash": "/".join(artifact.wildcards[step] for step in steps if step in artifact.wildcards),
        "source": {step: source.digest for step, source in sources.items()},
        "input_files": {Path(path).name: sha for path, sha in sweep.input_files.items()},
        "libraries": dict(sorted(libraries.items())),
    }
