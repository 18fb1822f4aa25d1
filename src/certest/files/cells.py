"""What a cell's text stands for: a number or a missing value."""

import re
import unicodedata
from typing import Any

import pandas as pd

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
