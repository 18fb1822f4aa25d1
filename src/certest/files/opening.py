"""Open users' files within the size limits, and choose among their sheets and variables."""

import csv
import io
import warnings
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError

from certest.files.names import listed, positions

LARGEST_FILE = 2**31  # bytes
LARGEST_WORKBOOK = 2**29  # bytes, unpacked
_UNREADABLE = (
    ValueError,
    EOFError,
    OSError,
    RuntimeError,
    TokenError,
    csv.Error,
    zipfile.BadZipFile,
    zlib.error,
)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Refuse a file that is absent or too large, and put its name into any reader's complaint."""
    if not path.is_file():
        raise ValueError(f"{path} {'is not a file' if path.exists() else 'does not exist'}.")
    if path.stat().st_size > LARGEST_FILE:
        raise ValueError(f"{path} is larger than the limit of {LARGEST_FILE >> 30} GiB.")
    try:
        yield
    except UnicodeDecodeError:
        raise ValueError(
            f'{path} is not UTF-8 text. Save it as "CSV UTF-8" or .xlsx, or as UTF-8 in an editor.'
        ) from None
    except _UNREADABLE as error:
        reason = str(error).removeprefix("Error tokenizing data. C error: ").strip()
        raise ValueError(f"Cannot read {path}: {reason}") from None


def pick(wanted: str | None, names: Sequence[str], kind: str) -> str:
    """The sheet or variable that is asked for, or the only one."""
    if wanted is not None:
        return names[positions([wanted], names, "it", kind)[0]]
    if len(names) != 1:
        several = f"it has the {kind}s {listed(names)}; say which {kind} to use."
        raise ValueError(several if names else "it is empty.")
    return names[0]


def _has_numbers(rows: Iterable[Sequence[object]]) -> bool:
    """Whether a sheet holds more than notes."""
    return any(isinstance(cell, int | float) for row in rows for cell in row)


def sheet_as_text(path: Path, sheet: str | None) -> bytes | None:
    """A workbook's sheet as tab-separated text, so that it goes the way of any other table."""
    if path.suffix.lower() in (".xls", ".ods", ".numbers"):
        raise ValueError("save it as .xlsx or CSV.")
    if path.suffix.lower() not in (".xlsx", ".xlsm"):
        if sheet is not None:
            raise ValueError("only an .xlsx file has sheets.")
        return None
    if not zipfile.is_zipfile(path):
        raise ValueError("it is empty, cut short or no workbook.")
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > LARGEST_WORKBOOK:
            raise ValueError(f"it unpacks past the limit of {LARGEST_WORKBOOK >> 20} MiB; use CSV.")
    from openpyxl import load_workbook  # slow to import

    text = io.StringIO()
    try:
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            book = load_workbook(file, read_only=True, data_only=True)
            for each in book.worksheets:
                each.reset_dimensions()  # some programs state them wrongly
            used = [each.title for each in book.worksheets if any(map(any, each.values))]
            used = [name for name in used if _has_numbers(book[name].values)] or used
            chosen = pick(sheet, used if sheet is None else book.sheetnames, "sheet")
            writer = csv.writer(text, delimiter="\t", lineterminator="\n")
            for row in book[chosen].values:
                writer.writerow([*row, None])
                if text.tell() > LARGEST_WORKBOOK:
                    raise ValueError("it has too many cells; use CSV.")
    except (KeyError, OSError, SyntaxError) as error:
        raise ValueError(f"it is not an intact workbook ({error}).") from None
    return text.getvalue().encode()
