"""What a table's cells stand for: numbers, missing values, or labels such as IDs and energies."""

import re
import unicodedata
from typing import Any

import numpy as np
import pandas as pd

from certest.common.checks import Array

MISSING = ("", "NA", "N/A", "n/a", "NaN", "nan", "NAN", "#N/A")
UNCALCULATED = "#UNCALCULATED!"  # stands for a workbook's formula that has no result
_MAGNITUDE = r"(?:\d{1,400}(?:[.,]\d{0,400})?|[.,]\d{1,400})(?:[eE][-+]?\d+)?"
NUMBER = re.compile(rf"[-+]?{_MAGNITUDE}")
_COMPLEX = rf"\(?(?:[-+]?{_MAGNITUDE} ?[-+] ?(?:-?{_MAGNITUDE})?|[-+]?{_MAGNITUDE})[ij]\)?"
# Also what only looks like a number, such as (1.5), 12 kg or #REF!: it is never a category.
NUMBER_LIKE = re.compile(
    r"[^\w\s#]{0,2} ?\d[\d.,' ]{0,400}(?:[eEdD][-+]?\d+)?[^\w\s]{0,2}(?: [A-Za-z%]{1,3})?"
    rf"|[-+]?(?:inf|Inf|infinity|Infinity)|{_COMPLEX}|{UNCALCULATED}"
    r"|#(?:DIV/0!|VALUE!|REF!|NUM!|NULL!|NAME\?)"
)

_COUNTER = re.compile(
    r"(?:(?:sample|subject|patient|case|row|obs|observation|record|run|serial|specimen) ?)?"
    r"(?:no|nr|num|number|#)|index|idx|row|rownames|obs|observation|record|case|serial"
    r"|sample|subject|patient|specimen|unnamed 0"
)
_AXIS = re.compile(
    r"(?:energy|wavelength|wavenumber|lambda|frequency|freq|channel|bin|band|pixel|time|angle"
    r"|2 ?theta|m z|mz|raman shift|chemical shift|ppm|nm|k?ev|hz)(?: .*)?"
)


def plain(cell: str) -> str:
    """A number's text with ordinary digits, spaces and minus sign."""
    return unicodedata.normalize("NFKC", cell).replace("\N{MINUS SIGN}", "-").strip()


def is_number(cell: str) -> bool:
    """Whether the cell is meant as a number, even one that cannot be read."""
    return NUMBER_LIKE.fullmatch(plain(cell)) is not None


def is_complex(cell: str) -> bool:
    """Whether the cell is a complex number, as in 1+2j or 1 + 2i."""
    return re.fullmatch(_COMPLEX, plain(cell)) is not None


def as_numbers(cells: "pd.Series[str]", decimal: str, allow_complex: bool) -> "pd.Series[Any]":
    """NaN where a cell is no number. The result is complex only if some cell is."""
    text = cells.map(plain, na_action="ignore").astype("str")
    if decimal == ",":
        text = text.str.translate(str.maketrans(",.", ".?"))
    values = text.where(pd.to_numeric(text, errors="coerce").notna()).astype(float)
    if not allow_complex:
        return values
    imaginary = text.str.fullmatch(_COMPLEX) & ~text.str.contains(",")
    if not imaginary.any():
        return values
    result = values.to_numpy(complex)
    result[imaginary] = [_complex(cell) for cell in text[imaginary]]
    return pd.Series(result, cells.index, name=cells.name)


def _complex(cell: str) -> complex:
    number = cell.strip("()").replace(" ", "").replace("+-", "-").replace("--", "+")
    return complex(f"{number[:-1]}j")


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
