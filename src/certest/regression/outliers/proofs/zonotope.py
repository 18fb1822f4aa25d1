"""The zonotope Z = {X'g : |g|_inf <= 1} of a design, whose gauge is the leverage s(v)."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from certest.common.checks import Array
from certest.regression.models.matrices import BLOCK_ENTRIES, blocks, row_lengths


@dataclass(frozen=True, eq=False)
class Zonotope:
    """The sum of the segments [-x_k, x_k], for the rows x_k of `generators`, (M, n)."""

    generators: Array

    @cached_property
    def lengths(self) -> Array:
        return row_lengths(self.generators)

    @cached_property
    def units(self) -> Array:
        return self.generators / self.lengths[:, None]

    @cached_property
    def single_precision(self) -> tuple[Array, Array]:
        return self.units.astype(np.float32), self.generators.astype(np.float32)

    def points(self, slopes: Array) -> Array:
        """Return X'g for g_k = clip(u_k'slope, -1, 1), one for each of `slopes`, (B, n).

        Each is a point of Z, near its boundary if the slope is steep. The sum is formed in the
        precision of `slopes`.
        """
        single = slopes.dtype == np.float32
        units, generators = self.single_precision if single else (self.units, self.generators)
        total = np.zeros(slopes.shape)
        for part in self._parts(len(slopes)):
            duals = slopes @ units[part].T
            total += duals.clip(-1, 1, out=duals) @ generators[part]
        return total

    def support(self, directions: Array) -> Array:
        """Return |X lam|_1 for each of `directions`, (B, n)."""
        total = np.zeros(len(directions))
        for part in self._parts(len(directions)):
            cosines = directions @ self.units[part].T
            total += np.abs(cosines, out=cosines) @ self.lengths[part]
        return total

    def _parts(self, batch: int) -> list[slice]:
        return blocks(len(self.generators), max(256, BLOCK_ENTRIES // batch))
