"""Tell numbers that say which row is which, such as IDs or energies, from numbers that are data."""

import re

import numpy as np

from certest.common.checks import Array

_COUNTER = re.compile(
    r"(?:(?:sample|subject|patient|case|row|obs|observation|record|run|serial|specimen) ?)?"
    r"(?:no|nr|num|number|#)|index|idx|row|rownames|obs|observation|record|case|serial"
    r"|sample|subject|patient|specimen|unnamed 0"
)
_AXIS = re.compile(
    r"(?:energy|wavelength|wavenumber|lambda|frequency|freq|channel|bin|band|pixel|time|angle"
    r"|2 ?theta|m z|mz|raman shift|chemical shift|ppm|nm|k?ev|hz)(?: .*)?"
)


def _words(name: str) -> str:
    """SampleID, sample_id and "Sample id." all give "sample id"."""
    parted = re.sub(r"(?<=[a-z])(?=ID\b|Id\b|No\b)", " ", name)
    return " ".join(re.findall(r"[^\W_]+|#", parted.lower()))


def counts_rows(values: Array) -> bool:
    """Whether the values are 0, 1, 2, ... or 1, 2, 3, ..."""
    return len(values) > 2 and values[0] in (0, 1) and bool((np.diff(values) == 1).all())


def is_identifier(name: str, values: Array) -> bool:
    """Whether whole numbers are called an ID, or are named as a counter and behave as one."""
    words = _words(name)
    is_id = "id" in words.split()
    if not is_id and not _COUNTER.fullmatch(words):
        return False
    values = values[~np.isnan(values)]
    if (values % 1).any():
        return False
    return is_id or bool((np.diff(values) > 0).all() or (np.diff(np.sort(values)) == 1).all())


def is_axis(values: Array, name: str = "", by_name_only: bool = False) -> bool:
    """Whether the first column of `values` is ordered, and named as an axis or unlike the rest."""
    steps = np.diff(values, axis=0)
    ordered = np.abs(np.sign(steps).sum(axis=0)) == len(steps)
    if not ordered[0] or len(values) < 2:
        return False
    if _AXIS.fullmatch(_words(name)):
        return True
    # The first column of a convolution or of a table of distances is ordered too.
    if by_name_only or len(values) < 4 or len(values) == values.shape[1]:
        return False
    even = ordered & (np.ptp(steps, axis=0) <= 0.02 * np.abs(steps).max(axis=0))
    if even[0]:
        return not even[1:].any()
    return len(values) >= 8 and bool(steps[0, 0] > 0) and not ordered[1:].any()
