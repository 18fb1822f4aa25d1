"""Groups of rows whose errors may depend on each other, for the sandwich covariance."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from certest.common.checks import Array
from certest.regression.models.basis import Basis

NOTABLE = 0.01  # the sum of a group's hat values; a lighter group's correction is under 1%
ALONE = 1 - 1e-7


@dataclass(frozen=True, eq=False)
class Clusters:
    """The group of each row of `basis`, numbered from 0 without a gap."""

    basis: Basis
    numbers: NDArray[np.intp]

    @property
    def count(self) -> int:
        return int(self.numbers.max()) + 1

    def members(self, groups: NDArray[np.intp]) -> list[NDArray[np.intp]]:
        """Return the rows of each of `groups`."""
        order, ends = self._sorted
        return [order[ends[group] : ends[group + 1]] for group in groups]

    def meat(self, rows: Array, scores: Array) -> Array:
        """Return the sum of the squared totals, over each group, of `scores` (x) `rows`.

        The fit shrinks a group's total by I - H, for its block H of the hat matrix. As in Bell and
        McCaffrey's correction, each total is multiplied by (I - H)^(-1/2).
        """
        totals = np.array(
            [[np.bincount(self.numbers, score * row) for row in rows.T] for score in scores.T]
        )
        for group, (hats, axes) in self._hat_blocks.items():
            factors = (hats < ALONE) / np.sqrt(1 - hats.clip(max=ALONE))
            totals[..., group] = totals[..., group] @ (axes * factors) @ axes.T
        stacked = totals.reshape(-1, self.count)
        meat: Array = stacked @ stacked.T
        return meat

    @property
    def lone_directions(self) -> Array:
        """(rank, L): the changes of the fit that move one group alone, as its own dummy does."""
        found = [axes[:, hats >= ALONE] for hats, axes in self._hat_blocks.values()]
        return np.hstack([np.empty((self.basis.rank, 0)), *found])

    @cached_property
    def _sorted(self) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        ends = np.append(0, np.cumsum(np.bincount(self.numbers)))
        return np.argsort(self.numbers, kind="stable"), ends

    @cached_property
    def _hat_blocks(self) -> dict[int, tuple[Array, Array]]:
        """The eigenvalues and eigenvectors of Q'Q over the rows of each notable group."""
        groups = np.flatnonzero(np.bincount(self.numbers, self.basis.reach**2) > NOTABLE)
        blocks = map(self.basis.whitened, self.members(groups))
        return {
            int(group): np.linalg.eigh(block.T @ block)
            for group, block in zip(groups, blocks, strict=True)
        }
