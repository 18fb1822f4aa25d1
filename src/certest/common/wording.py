"""Numbers, bounds and lists, as messages and tables show them.

A statement that holds for the computed numbers also holds for the printed ones.
"""

import math
from collections.abc import Collection
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Context, Decimal
from itertools import islice

_DIGITS = 4  # the fewest significant digits of any number
_DIGITS_OF_BOUND = 3  # a value is shown down to this digit of its bound


def ceiling(bound: float, digits: int) -> float:
    """The least number of so many significant digits that is not below `bound`."""
    return float(Context(prec=digits, rounding=ROUND_CEILING).create_decimal(_decimal(bound)))


def rounded_up(bound: float) -> str:
    """Four significant digits, never below `bound`."""
    return f"{ceiling(bound, _DIGITS):g}"


def rounded_outward(lower: float, upper: float) -> tuple[str, str]:
    """The ends of an interval that holds [lower, upper], and is at most 2% wider."""
    width = float(upper) - float(lower)
    return _to_resolve(lower, width, ROUND_FLOOR), _to_resolve(upper, width, ROUND_CEILING)


def with_ends(
    estimate: float, lower: float, upper: float, scale: float | None = None
) -> tuple[str, str, str]:
    """An estimate and its ends, down to the third digit of `scale`, by default their width.

    The ends are rounded outward. Digits that floating-point rounding decides are left out.
    """
    scale = upper - lower if scale is None else scale
    if not all(map(math.isfinite, (estimate, lower, upper, scale))):
        return _to_resolve(estimate, math.inf, ROUND_HALF_EVEN), *rounded_outward(lower, upper)
    size = max(abs(estimate), abs(lower), abs(upper))
    place = _decimal(max(scale, 1e-12 * size)).adjusted() - _DIGITS_OF_BOUND + 1
    step, exact = Decimal(1).scaleb(place), Context(prec=40)
    # The end of a set, such as 0, comes with an allowance for rounding that is not shown.
    allowance = step.scaleb(-9)
    numbers = (
        _decimal(estimate).quantize(step, ROUND_HALF_EVEN, exact),
        exact.add(_decimal(lower), allowance).quantize(step, ROUND_FLOOR, exact),
        exact.subtract(_decimal(upper), allowance).quantize(step, ROUND_CEILING, exact),
    )
    style = f".{max(0, -place)}f" if place >= -8 and size < 1e12 else ".15g"
    first, second, third = (format(float(number) + 0.0, style) for number in numbers)
    return first, second, third


def confidence(epsilon: float) -> str:
    """1 - epsilon as a percentage, such as "95%", that is never rounded up."""
    risk = _decimal(ceiling(epsilon, _DIGITS))
    exact = Context(prec=_DIGITS - risk.adjusted())
    return f"{exact.subtract(1, risk).scaleb(2, exact).normalize(exact):f}%"


def abridged(names: Collection[object], most: int = 5) -> str:
    """Join the first `most` of `names`, and count the rest."""
    more = f", and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(map(str, islice(names, most))) + more


def _decimal(number: float) -> Decimal:
    return Decimal(repr(float(number)))


def _to_resolve(value: float, scale: float, rounding: str) -> str:
    """`value` down to the third digit of `scale`, or in full where that is 0."""
    if not math.isfinite(value) or value == 0:
        return f"{value + 0.0:g}"
    number = _decimal(value)
    digits = 17 if scale == 0 else _DIGITS
    if 0 < scale < math.inf:
        needed = number.adjusted() - _decimal(scale).adjusted() + _DIGITS_OF_BOUND
        digits = min(max(digits, needed), 17)
    rounded = Context(prec=digits, rounding=rounding).normalize(number)
    return f"{rounded:f}" if -4 <= rounded.adjusted() < max(digits, 6) else f"{rounded:e}"
