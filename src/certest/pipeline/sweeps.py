"""A study's sweep as wildcards: of its steps or its batches, and of its tables and figures.

Points are expanded only when asked for, so a cluster job does not pay for the rest of the sweep.
"""

from functools import cache, cached_property
from typing import Any, NamedTuple

from certest.pipeline import resources
from certest.pipeline.digests import digest
from certest.pipeline.hashes import (
    BatchSettings,
    HashedChain,
    batch_hash,
    hashed_chains,
    point_digest,
)
from certest.pipeline.sources import Sources, StepSource
from certest.pipeline.study import Study


class Point(NamedTuple):
    """The little that is kept of each point of a large sweep."""

    place: str
    digest: str
    side: int
    steps: int


class Sweep:
    """The study `name`, hashed with `sources`."""

    def __init__(self, name: str, study: Study, sources: Sources) -> None:
        self.name, self.study, self._sources = name, study, sources
        self.size = study.point_count()
        self.is_batched = bool(study.STEPS) and (
            bool(study.batch) or self.size > resources.MOST_STEPWISE_POINTS
        )
        self.input_files: dict[str, str] = {}  # users' files at the points expanded so far
        self._point = cache(self._summary)

    def source(self, step: str) -> StepSource:
        return self._sources.of(step, self.study.kind)

    @cached_property
    def chains(self) -> list[HashedChain]:
        """Every estimator at every point."""
        return [chain for index in range(self.size) for chain in self._chains_at(index)]

    def points(self, start: int, stop: int) -> list[Point]:
        return [self._point(index) for index in range(start, stop)]

    def batches(self) -> list[dict[str, Any]]:
        """Return the wildcards of the batches, which take the points in order."""
        points = self.points(0, self.size)
        side, steps = max(each.side for each in points), max(each.steps for each in points)
        size = self.study.batch or resources.batch_size(self.size, side, steps)
        source = self.source(self.study.BATCH_RULE).digest
        return [
            {
                "study": self.name,
                "start": start,
                "stop": min(start + size, self.size),
                "batch": batch_hash((each.digest for each in points[start : start + size]), source),
            }
            for start in range(0, self.size, size)
        ]

    def batch_settings(self, start: int, stop: int, planned_hash: str) -> BatchSettings:
        """Return what the job of the points from `start` to before `stop` is told."""
        combinations = [self.study.combination(index) for index in range(start, stop)]
        # The axes stay, since they name the points, but their many values do not.
        axes = {axis: [value] for axis, value in combinations[0].items()}
        return BatchSettings(
            name=self.name,
            study=self.study.model_dump(mode="json", exclude={"sweep"}) | {"sweep": axes},
            combinations=combinations,
            sources=self._digests,
            hash=planned_hash,
        )

    @cached_property
    def settings(self) -> dict[str, Any]:
        """The study as JSON. Batches change no result, so they are left out."""
        return self.study.model_dump(mode="json", exclude={"batch"})

    @cached_property
    def tables(self) -> dict[str, str]:
        """Each table's hash, by label."""
        points = digest([(each.place, each.digest) for each in self.points(0, self.size)])
        return {label: self._hash("table", label, points) for label in self.study.table_captions()}

    @cached_property
    def figures(self) -> dict[str, str]:
        """Each figure's hash, by label."""
        return {label: self._hash("figure", label) for label in self.study.figure_captions()}

    @cached_property
    def _digests(self) -> dict[str, str]:
        steps = filter(None, (*self.study.STEPS, self.study.BATCH_RULE))
        return {step: self.source(step).digest for step in steps}

    def _hash(self, step: str, label: str, *upstream: str) -> str:
        # The sweep enters by its validated points, so the spelling of its values does not count.
        settings = {key: value for key, value in self.settings.items() if key != "sweep"}
        return digest([label, settings, upstream, self.source(step).digest])

    def _chains_at(self, index: int) -> list[HashedChain]:
        return hashed_chains(self.name, self.study, self.study.combination(index), self._digests)

    def _summary(self, index: int) -> Point:
        chains = self._chains_at(index)
        if not chains:
            return Point(repr(self.study.combination(index)), "", 0, 0)
        self.input_files |= chains[0].settings["problem"]["files"]
        steps = sum(len(chain.settings) for chain in chains)
        return Point(chains[0].point, point_digest(chains), chains[0].side, steps)
