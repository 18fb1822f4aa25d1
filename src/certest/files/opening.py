"""Open users' files within the size limits, and choose among their sheets and variables."""

import csv
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError

from certest.common.names import listed, positions

LARGEST_FILE = 2**31  # bytes
# Formats that users may try and that no reader here takes, with what to save them as.
_UNSUPPORTED = {
    (".fits", ".fit", ".fts", ".fz"): ("FITS", ".npy or TIFF"),
    (".h5", ".hdf5"): ("HDF5", ".npy or CSV"),
    (".dcm",): ("DICOM", ".npy or TIFF"),
    (".czi", ".nd2", ".lif", ".lsm"): ("a microscope's own format", "TIFF"),
    (".gif", ".webp", ".heic"): ("this picture format", "PNG or TIFF"),
    (".xls", ".ods", ".numbers"): ("this spreadsheet format", ".xlsx or CSV"),
}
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
    for suffixes, (name, instead) in _UNSUPPORTED.items():
        if path.suffix.lower() in suffixes:
            raise ValueError(f"Cannot read {path}: {name} is not supported; save it as {instead}.")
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


def without_lines(text: bytes, numbers: str) -> bytes:
    """`text` with the lines `numbers`, as in "1,3-4", left blank, so that others keep theirs."""
    lines = text.splitlines()
    for part in numbers.split(","):
        if not (ends := re.fullmatch(r"\s*([1-9]\d*)(?:\s*-\s*([1-9]\d*))?\s*", part)):
            raise ValueError(f"the lines to skip are written as in 1,3-4, not as {numbers!r}.")
        first, last = sorted((int(ends[1]), int(ends[2] or ends[1])))
        if last > len(lines):
            raise ValueError(f"it has no line {last} to skip.")
        lines[first - 1 : last] = [b""] * (last - first + 1)
    return b"\n".join([*lines, b""])
