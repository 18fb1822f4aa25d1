"""Everything that Snakemake needs to know about a configuration."""

from pathlib import Path
from typing import Any, NamedTuple

from certest.pipeline.config import Config, blaming
from certest.pipeline.settings import Study
from certest.pipeline.sources import Sources
from certest.pipeline.stages import STAGES
from certest.pipeline.store import Entry, Store
from certest.pipeline.tasks import File, Output, Point, Task

PAPER_SOURCE = Path("paper")


class Caption(NamedTuple):
    """Where an artifact stands in Snakemake's report."""

    study: str
    name: str
    text: str


class Plan:
    """The tasks of the chosen studies, and the readable name of each published file."""

    def __init__(self, config: Config, sources: Sources) -> None:
        self.store = Store(config.store, sources)
        self.captions: dict[str, Caption] = {}
        self.owners: dict[str, str] = {}  # by hash: the first study and point that need the task
        self._files: dict[str, Output] = {}
        self._batch_of: dict[Entry, Entry] = {}
        for name, study in config.chosen().items():
            with blaming("studies", name):
                self._add_study(name, study)
        # A single point must not replace the tables of its whole study.
        output = config.output / "point" if config.point else config.output
        self.published = {output / name: self._path(file) for name, file in self._files.items()}
        if config.paper and not config.run:
            self.published[config.paper] = self._path(self._paper())

    def inputs(self, key: str) -> list[Path]:
        """Return the files that must exist before the job of the task with this hash starts."""
        makers = (self._batch_of.get(entry, entry) for entry in self.store.entries[key].upstream)
        return list(dict.fromkeys(path for entry in makers for path in entry.outputs))

    def _add_study(self, name: str, study: Study) -> None:
        points = study.points()
        for point in points:
            where = "".join(f", {axis}={value}" for axis, value in point.values.items())
            for entry in self._entries([point]):
                self.owners.setdefault(entry.hash, name + where)
        if study.batch:
            for start in range(0, len(points), study.batch):
                self._add_batch(points[start : start + study.batch])
        files: dict[str, Output] = {}
        for artifact in study.artifacts(points):
            task = artifact.task
            stem = f"{name}_{artifact.label}" if artifact.label else name
            self.captions[self.store.add(task).hash] = Caption(name, stem, artifact.caption)
            for suffix in STAGES[task.stage].suffixes:
                files[f"{task.stage}s/{stem}{suffix}"] = Output(task, suffix)
        files[f"manifests/{name}.json"] = self._manifest(study, files)
        if taken := files.keys() & self._files.keys():
            raise ValueError(f"another study already publishes {min(taken)}; rename one of them.")
        self._files |= files
        for file in files.values():
            self.store.add(file.task)
        self.owners |= dict.fromkeys(self.store.entries.keys() - self.owners.keys(), name)

    def _add_batch(self, points: list[Point]) -> None:
        """Have one job compute all tasks of `points`, each still stored under its own hash."""
        entries = self._entries(points)
        arguments = {"recipes": [str(entry.recipe) for entry in entries]}
        side = max(entry.task.side for entry in entries)
        batch = Task("batch", "certest.pipeline.runner:run_missing", arguments, side)
        self._batch_of |= dict.fromkeys(entries, self.store.add(batch))

    def _entries(self, points: list[Point]) -> list[Entry]:
        """Return all that `points` compute, upstream tasks first."""
        tasks = (task for point in points for task in point.tasks.values())
        return list(dict.fromkeys(e for task in tasks for e in self.store.add(task).lineage()))

    def _manifest(self, study: Study, files: dict[str, Output]) -> Output:
        arguments = {
            "settings": study.model_dump(mode="json", exclude={"batch"}),
            "records": {name: _record(self.store.add(file.task)) for name, file in files.items()},
            "files": dict(files),
        }
        return Output(Task("manifest", "certest.pipeline.manifest:describe", arguments), ".json")

    def _paper(self) -> Output:
        sources = {path.as_posix(): File(path) for path in sorted(PAPER_SOURCE.glob("*.typ"))}
        results = {f"results/{name}": file for name, file in self._files.items()}
        arguments = {"main": (PAPER_SOURCE / "main.typ").as_posix(), "files": sources | results}
        return Output(Task("paper", "certest.pipeline.paper:typeset", arguments), ".pdf")

    def _path(self, file: Output) -> Path:
        return self.store.add(file.task).stem.with_suffix(file.suffix)


def _record(artifact: Entry) -> dict[str, Any]:
    """Return the hashes and library versions of an artifact and all that it rests on."""
    lineage = artifact.lineage()
    libraries = {name: version for e in lineage for name, version in e.source.libraries.items()}
    return {
        "hash": artifact.hash,
        "function": artifact.task.function,
        "source": {entry.task.function: entry.source.digest for entry in lineage},
        "input_files": {Path(p).name: sha for entry in lineage for p, sha in entry.files.items()},
        "libraries": dict(sorted(libraries.items())),
    }
