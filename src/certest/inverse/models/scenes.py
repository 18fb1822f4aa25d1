"""A signal set as the Fourier basis can use it: norms of the signal and of its differences."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod

import numpy as np

from certest.inverse.models.ellitope_constraints import GridLimit
from certest.inverse.models.filters import Sizes
from certest.inverse.models.sets import Intersection, SignalSet
from certest.inverse.models.signals import GridEllitope


@dataclass(frozen=True, eq=False)
class Scene:
    """Signals x of `shape` within [lower, upper], whose x - level keeps every one of `limits`."""

    shape: Sizes
    level: float
    lower: float
    upper: float
    limits: tuple[GridLimit, ...]  # each has one radius

    @staticmethod
    def enclosing(sets: list[GridEllitope], shape: Sizes) -> "Scene":
        """A scene that contains the intersection of `sets`, and equals it if they are uniform."""
        n, lower, upper = prod(shape), -np.inf, np.inf
        sizes: list[tuple[float, GridLimit]] = []
        for each in sets:
            for limit in (limit for limit in each.limits if not limit.order):
                low, high = (each.middle - limit.radius).min(), (each.middle + limit.radius).max()
                lower, upper = max(lower, float(low)), min(upper, float(high))
                if limit.p < np.inf:
                    level = float(each.middle.mean())
                    away = np.linalg.norm(np.ravel(each.middle - level), limit.p)
                    sizes.append((level, replace(limit, radius=limit.radius + away)))
        if upper == np.inf:
            raise ValueError(
                "The signal set is unbounded: differences leave the level free. Intersect them "
                "with limits on the values, such as Ellitope.box(0, numpy.ones(shape))."
            )
        if lower >= upper:
            raise ValueError("The signal set is empty: its limits on the values do not overlap.")
        sizes.append(((lower + upper) / 2, GridLimit(0, np.inf, np.asarray((upper - lower) / 2))))
        level = min(sizes, key=lambda size: _euclidean(size[1], n))[0]
        limits = [
            replace(limit, radius=limit.radius + abs(centre - level) * n ** (1 / limit.p))
            for centre, limit in sizes
        ]
        limits += [limit for each in sets for limit in each.limits if limit.order]
        return Scene(shape, level, lower, upper, tuple(limits))

    def wrapped(self) -> "Scene":
        """The same scene, with limits that also cover the differences across its seams."""
        limits = (each for limit in self.limits for each in self._across_seams(limit))
        return replace(self, limits=tuple(limits))

    def _across_seams(self, limit: GridLimit) -> list[GridLimit]:
        """The limit in its own norm and in the Euclidean one, which few seams change little."""
        if limit.periodic or not limit.order:
            return [limit]
        count = limit.count(self.shape)
        seams = replace(limit, periodic=True).count(self.shape) - count
        jump = 2 ** (limit.order - 1) * (self.upper - self.lower)
        radii = {
            p: np.linalg.norm([float(within), jump * seams ** (1 / p)], p)
            for p, within in ((limit.p, limit.radius), (2.0, _euclidean(limit, count)))
        }
        return [GridLimit(limit.order, p, np.asarray(radius), True) for p, radius in radii.items()]

    @cached_property
    def budgets(self) -> dict[int, float]:
        """For each order, from 0 up, a bound on the Euclidean norm of those differences."""
        found: dict[int, float] = {}
        for limit in sorted(self.limits, key=lambda limit: limit.order):
            bound = _euclidean(limit, limit.count(self.shape))
            found[limit.order] = min(bound, found.get(limit.order, np.inf))
        return found

    def spread(self, samples: int) -> float:
        """A bound on the Euclidean norm of so many entries of x - level."""
        return min(_euclidean(limit, samples) for limit in self.limits if not limit.order)


def grid_sets(signals: SignalSet) -> Iterator[GridEllitope | None]:
    """The sets whose intersection is `signals`, with None for any that is not stated on a grid."""
    if isinstance(signals, Intersection):
        for part in signals.parts:
            yield from grid_sets(part)
    else:
        yield signals if isinstance(signals, GridEllitope) else None


def _euclidean(limit: GridLimit, count: int) -> float:
    return float(limit.radius * count ** (0.5 - 1 / limit.p))
