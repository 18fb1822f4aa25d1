"""The wildcards of a point's steps. Each hashes that step's own settings, source and libraries."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, TypedDict

from certest.pipeline.digests import digest, stale
from certest.pipeline.study import Chain, Study, whole_study


class HashedChain(NamedTuple):
    """One estimator at one point: each step's settings and wildcard."""

    point: str  # such as "figure1, gamma=0.01"
    label: str
    side: int
    settings: Chain
    wildcards: dict[str, str]

    @property
    def description(self) -> str:
        return f"{self.point}, {self.label}" if self.label else self.point

    def paths(self, patterns: Mapping[str, str]) -> dict[str, str]:
        """Fill in the output pattern of each of this chain's steps."""
        return {step: patterns[step].format(**self.wildcards) for step in self.settings}


class BatchSettings(TypedDict):
    """All that the job of a batch needs, so that it expands no more of the sweep than its own."""

    name: str
    study: dict[str, Any]
    combinations: list[dict[str, Any]]
    sources: dict[str, str]  # a digest for each step, and for the batch's script
    hash: str


def hashed_chains(
    name: str, study: Study, combination: dict[str, Any], sources: Mapping[str, str]
) -> list[HashedChain]:
    """Return the chains of the point `combination`, given a digest of each step's source."""
    point = study.at(combination)
    place = name + "".join(f", {axis}={value}" for axis, value in study.values_of(point).items())
    return [
        HashedChain(
            place,
            label,
            point.side(),
            chain,
            {step: digest([settings, sources[step]]) for step, settings in chain.items()},
        )
        for label, chain in point.chains().items()
    ]


def point_digest(chains: Iterable[HashedChain]) -> str:
    """Identify all results of a point."""
    return digest([chain.wildcards for chain in chains])


def batch_hash(point_digests: Iterable[str], source: str) -> str:
    """Identify the results of a batch's points, as its script gathers them."""
    return digest([list(point_digests), source])


def chains_of_batch(batch: BatchSettings) -> list[HashedChain]:
    """Return the chains of a batch, after checking that they are still those that were planned."""
    study, sources = whole_study(batch["study"]), batch["sources"]
    points = [hashed_chains(batch["name"], study, each, sources) for each in batch["combinations"]]
    if batch_hash(map(point_digest, points), sources[study.BATCH_RULE]) != batch["hash"]:
        raise stale("The configuration, the code or an input file")
    return [chain for chains in points for chain in chains]
