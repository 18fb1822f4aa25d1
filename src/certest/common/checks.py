"""Turn users' arguments into arrays and numbers, or say what is wrong with them."""

from collections.abc import Collection
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array: TypeAlias = NDArray[np.floating[Any]]


def real_array(name: str, value: ArrayLike, *ranks: int) -> Array:
    """Return a read-only float64 copy of `value`, which must be finite and have one of `ranks`."""
    return number_array(name, value, *ranks)


def number_array(
    name: str,
    value: ArrayLike,
    *ranks: int,
    allow_complex: bool = False,
    allow_infinite: bool = False,
    allow_missing: bool = False,
    copy: bool = True,
) -> NDArray[Any]:
    """As `real_array`, but values may stay complex, infinite or, as NaN, missing.

    Without `copy`, an array of real numbers is only viewed, and keeps its type.
    """
    if hasattr(value, "toarray"):
        value = value.toarray()
    try:
        given = np.asarray(value)
        if not copy and given.dtype.kind in "iuf" and not np.ma.is_masked(value):
            array = given.view()
        else:
            array = np.array(given, dtype=complex if np.iscomplexobj(given) else float, order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a rectangular array of numbers: {error}") from None
    if np.iscomplexobj(given) and not allow_complex:
        raise ValueError(f"{name} is complex; stack its real and imaginary parts instead.")
    if np.ma.is_masked(value) and allow_missing:
        array[np.ma.getmaskarray(np.ma.asarray(value))] = np.nan
    elif np.ma.is_masked(value):
        raise ValueError(f"{name} has masked entries; fill or remove them.")
    if array.ndim not in ranks:
        wanted = " or ".join(map(str, ranks))
        raise ValueError(f"{name} must have {wanted} dimensions, but its shape is {array.shape}.")
    if array.size == 0:
        raise ValueError(f"{name} is empty: its shape is {array.shape}.")
    usable = ~np.isnan(array) if allow_infinite else np.isfinite(array)
    if not (usable := usable | np.isnan(array) if allow_missing else usable).all():
        where = [int(index) for index in np.argwhere(~usable)[0]]
        entry = f"{name}{where}" if where else name
        raise ValueError(f"{entry} is {array[tuple(where)]}; replace it with a finite number.")
    array.flags.writeable = False
    return array


def real_number(name: str, value: object) -> float:
    """Return `value` as a float, which may be infinite but not NaN."""
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if isinstance(value, bool) or not isinstance(value, Real) or np.isnan(float(value)):
        raise ValueError(f"{name} must be a number, not {value!r}.")
    return float(value)


def nonnegative(name: str, value: object) -> float:
    """Return `value` as a finite float that is at least 0."""
    number = real_number(name, value)
    if not 0 <= number < np.inf:
        raise ValueError(f"{name} must be finite and at least 0, not {number:g}.")
    return number


def fraction(name: str, value: object) -> float:
    """Return `value` as a float strictly between 0 and 1."""
    number = real_number(name, value)
    if not 0 < number < 1:
        raise ValueError(f"{name} must lie strictly between 0 and 1, such as 0.05, not {number:g}.")
    return number


def miss_probability(epsilon: object) -> float:
    """Return `epsilon`, and refuse what looks like a confidence level or a percentage."""
    number = real_number("epsilon", epsilon)
    if not 1e-15 <= number <= 0.5:
        advice = f" For {100 * number:g}% intervals, write {1 - number:.12g}." * (0.5 < number < 1)
        raise ValueError(
            "epsilon is the probability that an interval misses, such as 0.05. It must lie "
            f"between 1e-15 and 0.5, not {number:g}.{advice}"
        )
    return number


def count(name: str, value: object, least: int = 1) -> int:
    """Return `value` as a whole number that is at least `least`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def flag(name: str, value: object) -> bool:
    """Return `value`, which must be True or False: the text "false" must not pass for True."""
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def choice(name: str, value: object, options: Collection[str]) -> str:
    """Return `value`, which must be one of `options`."""
    if not isinstance(value, str) or value not in options:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}, not {value!r}.")
    return value


def require_type(name: str, value: object, kind: type) -> None:
    """Raise unless `value` is a `kind`."""
    if not isinstance(value, kind):
        raise TypeError(f"{name} must be of type {kind.__name__}, not {type(value).__name__}.")
