"""Bounds and lists, as messages and tables show them."""

from collections.abc import Collection
from decimal import ROUND_CEILING, Context
from itertools import islice


def ceiling(bound: float, digits: int) -> float:
    """The least number of so many significant digits that is not below `bound`."""
    return float(Context(prec=digits, rounding=ROUND_CEILING).create_decimal(repr(float(bound))))


def rounded_up(bound: float) -> str:
    """Four significant digits, never below `bound`."""
    return f"{ceiling(bound, 4):g}"


def abridged(names: Collection[object], most: int = 5) -> str:
    """Join the first `most` of `names`, and count the rest."""
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(map(str, islice(names, most))) + more
