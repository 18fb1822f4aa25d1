"""The chosen studies, and what the hashes in a job's wildcards stand for."""

from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

from certest.pipeline.config import Config, blaming
from certest.pipeline.digests import stale
from certest.pipeline.hashes import HashedChain
from certest.pipeline.manifest import Artifact, artifacts
from certest.pipeline.resources import LARGEST_GROUPED_SIDE
from certest.pipeline.sources import Sources
from certest.pipeline.sweeps import Sweep


class Catalogue:
    """The sweep of each study that `config` chooses."""

    def __init__(self, config: Config, sources: Sources) -> None:
        self.sweeps = {}
        for name, study in config.chosen().items():
            with blaming("studies", name):
                self.sweeps[name] = Sweep(name, study, sources)
        # A single point must not replace the tables of its whole study.
        self.output: Path = config.output / "point" if config.point else config.output
        self.paper = None if config.run else config.paper

    def validate(self) -> dict[str, Artifact]:
        """Validate every point, and return all tables and figures by their published names."""
        found: dict[str, Artifact] = {}
        for name, sweep in self.sweeps.items():
            with blaming("studies", name):
                own = artifacts(sweep)
                if taken := own.keys() & found.keys():
                    raise ValueError(f"another study already publishes {min(taken)}; rename one.")
            found |= own
        return found

    def chains_through(self, wildcards: Mapping[str, str]) -> list[HashedChain]:
        """Return the chains that need the step with these wildcards."""
        found = [
            chain
            for chain in self._by_problem[wildcards["problem"]]
            if all(chain.wildcards.get(step) == value for step, value in wildcards.items())
        ]
        if not found:
            raise stale("The configuration, the code or an input file")
        return found

    def is_grouped(self, wildcards: Mapping[str, str]) -> bool:
        """Whether a step is small, and belongs to one point.

        Snakemake submits each connected part of a group whole, so a step that several points need
        would join them all into one submission.
        """
        chains = self.chains_through(wildcards)
        return chains[0].side <= LARGEST_GROUPED_SIDE and len({c.point for c in chains}) == 1

    @cached_property
    def _by_problem(self) -> dict[str, list[HashedChain]]:
        chains = defaultdict(list)
        for sweep in self.sweeps.values():
            for chain in () if sweep.is_batched else sweep.chains:
                chains[chain.wildcards["problem"]].append(chain)
        return chains
