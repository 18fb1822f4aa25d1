"""Exact minima over all u that exceed the rows of at most d groups.

The bound of a program rests on the few rows that have multipliers. Any u either meets those, and
obeys the bound, or has one of their groups as an outlier. So each of them is dropped in turn, d
deep (Matousek, 1995), and the least of all the bounds holds. The branches are made here, from the
multipliers that the bounds use, so the solver cannot leave one out.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import comb

import numpy as np
from numpy.typing import NDArray

from certest.common.checks import Array
from certest.ranges.active_set import NONE, Indices
from certest.ranges.one_ball import Frame, Omissions, Proposal
from certest.ranges.programs import DualVariables, Program, taken
from certest.ranges.solver import linear_minima

_BLOCK_NUMBERS = 2**21


def most_branches(unknowns: int, groups: int, outliers: int) -> int:
    """A bound of the programs that one objective needs in its last step of branching."""
    return int(min(comb(groups, min(outliers, groups // 2)), (unknowns + 1) ** outliers))


@dataclass(frozen=True, eq=False)
class Branches:
    """P programs: each is one of the sets, with one of the objectives, less some groups."""

    sets: Indices  # (P,)
    objectives: Indices  # (P,)
    dropped: Indices  # (P, d), in falling order and filled up with NONE

    def __getitem__(self, which: NDArray[np.bool_] | Indices | slice) -> "Branches":
        return Branches(self.sets[which], self.objectives[which], self.dropped[which])

    @staticmethod
    def whole(batch: int, outliers: int) -> "Branches":
        """Each set with all its rows."""
        return Branches(
            np.arange(batch), np.zeros(batch, np.intp), np.full((batch, outliers), NONE)
        )

    @staticmethod
    def joined(parts: list["Branches"]) -> "Branches":
        """All of them, in order."""
        return Branches(*map(np.concatenate, zip(*(vars(p).values() for p in parts), strict=True)))

    def programs(self, program: Program, groups: Indices) -> Program:
        """The P programs."""
        own = program[self.sets]
        is_dropped = (groups[:, None] == self.dropped[:, None]).any(axis=-1)
        return replace(own, limits=np.where(is_dropped, np.inf, own.limits))


@dataclass(frozen=True, eq=False)
class Solved:
    """K problems on each of P programs. Those that are `present` are the `branches`, in order."""

    sets: Indices  # (P,)
    program: Program
    objectives: Array  # (P, K, n)
    proposal: Proposal
    present: NDArray[np.bool_]  # (P, K)
    branches: Branches

    def least(self) -> Array:
        """The proved lower bound of each branch."""
        return self.program.least(self.objectives, self.proposal.multipliers)[self.present]


def occupied_branches(program: Program, frame: Frame, groups: Indices, outliers: int) -> Branches:
    """Branches that hold every u of the sets. A set that has none is proved empty.

    `groups` (r,) are -1 for the rows that hold without exception.
    """
    zero = np.zeros((1, 1, frame.origin.shape[1]))
    program, roots = replace(program, balls=()), Branches.whole(len(frame.origin), outliers)
    level, kept = _roots(program, zero, frame, groups, roots), []
    while True:
        empty = []
        for solved in level:
            is_empty = solved.least() > 0
            kept.append(solved.branches[~is_empty])
            empty.append(_supports(solved, groups, is_empty))
        if not (families := _families(empty)):
            return Branches.joined(kept)
        level = _children(program, zero, frame, groups, *families, None)


def branched(
    program: Program,
    objectives: Array,
    frame: Frame,
    groups: Indices,
    roots: Branches,
    cutoffs: Array,
) -> Iterator[Solved]:
    """Solve branches until each u of the `roots` meets, for each objective, all the rows that the
    multipliers of some branch use.

    A solver may stop at `cutoffs` (B, K) in the last step. The caller may lower them as it goes.
    """
    level = _roots(program, objectives, frame, groups, roots)
    while True:
        supports = []
        for solved in level:
            yield solved
            supports.append(_supports(solved, groups))
        if not (families := _families(supports)):
            return
        level = _children(program, objectives, frame, groups, *families, cutoffs)


def branched_minima(
    program: Program, objectives: Array, frame: Frame, groups: Indices, outliers: int
) -> tuple[Array, Array]:
    """Proved lower bounds (B, K) of `objectives` (B, K, n), and points (B, K, n) that come close.

    The bounds of a set that is proved empty are infinite.
    """
    least = np.full((len(frame.origin), objectives.shape[1]), np.inf)
    points = np.repeat(frame.origin[:, None], objectives.shape[1], axis=1)
    roots = occupied_branches(program, frame, groups, outliers)
    for solved in branched(program, objectives, frame, groups, roots, least):
        places, bounds = (solved.branches.sets, solved.branches.objectives), solved.least()
        np.minimum.at(least, places, bounds)
        lowest = np.flatnonzero(bounds == least[places])
        found = solved.proposal.points[solved.present][lowest]
        points[places[0][lowest], places[1][lowest]] = found
    return least, points


def _roots(
    program: Program, objectives: Array, frame: Frame, groups: Indices, roots: Branches
) -> Iterator[Solved]:
    count, n = objectives.shape[1:]
    size = max(1, _BLOCK_NUMBERS // (n * (count + len(groups))))
    for first in range(0, len(roots.sets), size):
        some = roots[first : first + size]
        own, shape = some.programs(program, groups), (len(some.sets), count)
        aims = np.broadcast_to(taken(objectives, some.sets), (*shape, n))
        each = some[np.repeat(np.arange(shape[0]), count)]
        each = replace(each, objectives=np.tile(np.arange(count), shape[0]))
        found = linear_minima(own, aims, frame[some.sets])
        yield Solved(some.sets, own, aims, found, np.ones(shape, bool), each)


def _supports(
    solved: Solved, groups: Indices, wanted: NDArray[np.bool_] | bool = True
) -> tuple[Branches, Indices]:
    """The branches that may drop more, and the groups (P, j) that they use, the heaviest first."""
    may_drop = (solved.branches.dropped == NONE).any(axis=1) & wanted
    y, chosen = solved.proposal.multipliers, np.flatnonzero(solved.present)[may_drop]
    active, values = (part.reshape(-1, part.shape[2])[chosen] for part in (y.active, y.values))
    used = np.where(values > 0, groups.take(active, mode="clip"), -1)
    return solved.branches[may_drop], np.take_along_axis(used, np.argsort(-values, axis=1), axis=1)


def _families(supports: list[tuple[Branches, Indices]]) -> tuple[Branches, Indices] | None:
    """Parents, and the groups (P, j) that their children drop, filled up with NONE.

    A child that several parents share is left to the first.
    """
    if not any((used >= 0).any() for _, used in supports):
        return None
    parents = Branches.joined([branches for branches, _ in supports])
    used = np.vstack([used for _, used in supports])
    rows, columns = np.nonzero(used >= 0)
    children = _without(parents[rows], used[rows, columns])
    keys = np.column_stack([children.sets, children.objectives, children.dropped])
    order = np.lexsort(keys.T)
    is_repeated = order[1:][(keys[order[1:]] == keys[order[:-1]]).all(axis=1)]
    used[rows[is_repeated], columns[is_repeated]] = -1
    used = np.take_along_axis(used, np.argsort(used < 0, axis=1, kind="stable"), axis=1)
    counts = np.count_nonzero(used >= 0, axis=1)
    order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    return parents[order], np.where(used < 0, NONE, used)[order]


def _without(parents: Branches, groups: Indices) -> Branches:
    dropped = np.column_stack([parents.dropped[:, :-1], groups])
    return replace(parents, dropped=-np.sort(-dropped, axis=1))


def _children(
    program: Program,
    objectives: Array,
    frame: Frame,
    groups: Indices,
    parents: Branches,
    used: Indices,
    cutoffs: Array | None,
) -> Iterator[Solved]:
    """Each parent is solved again, as its children's start. The largest families come first."""
    first, n = 0, objectives.shape[2]
    objectives = np.broadcast_to(objectives, (len(frame.origin), *objectives.shape[1:]))
    while first < len(used):
        count = np.count_nonzero(used[first] != NONE)
        rows = len(groups) * (n if len(program.rows) > 1 else 1)
        block = slice(first, first + max(1, _BLOCK_NUMBERS // (n * (4 * count + n) + rows)))
        some, first = parents[block], block.stop
        dropped = np.pad(used[block, :count], [(0, 0), (1, 0)], constant_values=NONE)
        present, places = dropped != NONE, (some.sets, some.objectives)
        aims = np.broadcast_to(objectives[places][:, None], (*dropped.shape, n))
        enough = np.full(len(dropped), np.inf)
        if cutoffs is not None:
            is_last = np.count_nonzero(some.dropped == NONE, axis=1) == 1
            enough[is_last] = cutoffs[places][is_last]
        own, is_solved = some.programs(program, groups), present | (np.arange(count + 1) == 0)
        asked = np.where(is_solved[..., None], aims, np.nan)
        found = linear_minima(own, asked, frame[some.sets], Omissions(groups, dropped, enough))
        y = found.multipliers
        values = np.where(groups.take(y.active, mode="clip") == dropped[..., None], 0, y.values)
        found = replace(found, multipliers=DualVariables(y.active, values, y.balls))
        children = _without(some[np.nonzero(present)[0]], dropped[present])
        yield Solved(some.sets, own, aims, found, present, children)
