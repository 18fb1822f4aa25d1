"""The orders that the user fixed, and the range in which the others are searched."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

from certest.common.checks import count
from certest.identification.arx import Orders
from certest.identification.delays import Choices

MOST_POLES = 8
MOST_TAPS = 30
LONGEST_DELAY = 100
READINGS_PER_COEFFICIENT = 5
NEARBY = 5  # delays on each side of the best so far


@dataclass(frozen=True)
class GivenOrders:
    """The orders that the user fixed; None stands for one that is searched."""

    na: int | None
    nb: tuple[int | None, ...]
    nk: tuple[int | None, ...]

    @classmethod
    def checked(cls, na: Any, nb: Any, nk: Any, inputs: list[str]) -> "GivenOrders":
        taps, delays = _for_each("nb", nb, inputs), _for_each("nk", nk, inputs)
        given = cls(None if na is None else count("na", na, 0), taps, delays)
        if given.na == 0 and all(each == 0 for each in taps):
            raise ValueError("The model has no lags: na or, with an input, nb must be at least 1.")
        return given

    @property
    def complete(self) -> bool:
        return None not in (self.na, *self.nb, *self.nk)

    @property
    def least(self) -> Orders:
        """The smallest model that is allowed."""
        nb = tuple(1 if each is None else each for each in self.nb)
        na = int(not any(nb)) if self.na is None else self.na
        return Orders(na, nb, tuple(each or 0 for each in self.nk))

    def allows(self, orders: Orders) -> bool:
        taps = zip(self.nb, orders.nb, strict=True)
        delays = zip(self.nk, orders.nk, strict=True)
        return (
            self.na in (None, orders.na)
            and all(0 < nb <= MOST_TAPS if given is None else nb == given for given, nb in taps)
            and all(nk >= 0 if given is None else nk == given for given, nk in delays)
        )

    def choices(self, most_taps: int, samples: int, near: Orders | None = None) -> Choices:
        """What to scan in segments of `samples`: all delays, or those `near` a model's."""
        longest = min(LONGEST_DELAY, samples // 5)
        delays = [range(longest + 1)] * len(self.nk)
        if near:
            delays = [
                range(max(nk - NEARBY, 0), nk + nb + NEARBY)
                for nb, nk in zip(near.nb, near.nk, strict=True)
            ]
        return Choices(
            [range(1, most_taps + 1) if nb is None else range(nb, nb + 1) for nb in self.nb],
            [
                free if nk is None else range(nk, nk + 1)
                for free, nk in zip(delays, self.nk, strict=True)
            ],
        )


def _for_each(name: str, given: Any, inputs: list[str]) -> tuple[int | None, ...]:
    if isinstance(given, dict):
        if unknown := set(given) - set(inputs):
            raise ValueError(f"{name} names {sorted(unknown)}, but the inputs are {inputs}.")
        given = [given.get(each) for each in inputs]
    elif given is None or isinstance(given, Integral | float | str):
        return (None if given is None else count(name, given, 0),) * len(inputs)
    if len(given) != len(inputs):
        raise ValueError(f"{name} has {len(given)} entries, but the inputs are {inputs}.")
    return tuple(None if each is None else count(name, each, 0) for each in given)
