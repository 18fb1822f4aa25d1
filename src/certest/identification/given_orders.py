"""The orders that the user fixed, and the range in which the others are searched."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

from certest.common.checks import count
from certest.identification.arx import Orders

MOST_POLES = 8
MOST_POLES_OF_A_SERIES = 24  # a series has no input to explain its seasons
MOST_TAPS = 30
LONGEST_DELAY = 100
READINGS_PER_COEFFICIENT = 5
NEARBY = 5  # delays past the best so far


@dataclass(frozen=True)
class Choices:
    """The numbers of taps and the delays to try, for each input."""

    nb: list[range]
    nk: list[range]

    @property
    def lags(self) -> list[range]:
        return [range(nk[0], nk[-1] + nb[-1]) for nb, nk in zip(self.nb, self.nk, strict=True)]


@dataclass(frozen=True)
class GivenOrders:
    """The orders that the user fixed; None stands for one that is searched."""

    na: int | None
    nb: tuple[int | None, ...]
    nk: tuple[int | None, ...]
    delayed: frozenset[int] = frozenset()  # the inputs whose searched delay is at least 1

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
        nk = (int(at in self.delayed) if each is None else each for at, each in enumerate(self.nk))
        return Orders(na, nb, tuple(nk))

    def poles(self, readings: int, length: int, outputs: int) -> range:
        """The values of na to try, for so many `readings` in segments of this `length`."""
        if self.na is not None:
            return range(self.na, self.na + 1)
        affordable = readings // (READINGS_PER_COEFFICIENT * (outputs + len(self.nb)))
        most = min(MOST_POLES if self.nb else MOST_POLES_OF_A_SERIES, affordable, length // 4)
        return range(self.least.na, max(most, 1) + 1)

    def choices(self, na: int, readings: int, length: int, near: Orders | None = None) -> Choices:
        """What to try beside `na` poles: all delays, or those up to and `near` a model's."""
        affordable = readings // (READINGS_PER_COEFFICIENT * max(len(self.nb), 1))
        most = max(min(MOST_TAPS if self.na == 0 else na + 2, affordable, length // 4), 1)
        lasts = [min(LONGEST_DELAY, length // 5)] * len(self.nk)
        if near:  # further poles can stand in for any part of a delay
            ends = zip(near.nb, near.nk, lasts, strict=True)
            lasts = [max(min(nk + nb + NEARBY, last), nk) for nb, nk, last in ends]
        return Choices(
            [range(1, most + 1) if nb is None else range(nb, nb + 1) for nb in self.nb],
            [
                range(first, 1 + (max(first, last) if nk is None else nk))
                for first, last, nk in zip(self.least.nk, lasts, self.nk, strict=True)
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
