"""Read arrays as NumPy, SciPy and MATLAB save them. Sizes are checked before they are loaded."""

import warnings
import zipfile
from math import prod
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from certest.common.checks import number_array
from certest.files.opening import pick, reading
from certest.inverse.models.limits import LARGEST_ARRAY, MOST_READINGS, require_shape

BINARY = (".npy", ".npz", ".mat", ".mtx")
_SPARSE_MEMBERS = {"format.npy", "shape.npy", "data.npy"}


def read_binary(
    path: Path,
    variable: str | None,
    any_length: bool = False,
    *,
    allow_complex: bool = False,
    allow_infinite: bool = False,
) -> NDArray[Any]:
    """A dense array from a .npy, .npz, .mat or .mtx file."""
    with reading(path):
        match path.suffix.lower():
            case ".mat":
                values = _read_matlab(path, variable, any_length)
            case ".mtx":
                values = _read_matrix_market(path, any_length)
            case ".npz":
                values = _read_archive(path, variable, any_length)
            case _:
                with path.open("rb") as file:
                    values = _read_numpy(file, any_length)
    return number_array(
        str(path), values, 0, 1, 2, 3, allow_complex=allow_complex, allow_infinite=allow_infinite
    )


def _read_archive(path: Path, variable: str | None, any_length: bool) -> Any:
    with zipfile.ZipFile(path) as archive:
        if variable is None and set(archive.namelist()) >= _SPARSE_MEMBERS:
            return _read_sparse(path, archive, any_length)
        members = {name.removesuffix(".npy"): name for name in archive.namelist()}
        with archive.open(members[pick(variable, list(members), "variable")]) as file:
            return _read_numpy(file, any_length)


def _read_sparse(path: Path, archive: zipfile.ZipFile, any_length: bool) -> Any:
    from scipy import sparse  # slow to import

    with archive.open("shape.npy") as file:
        _require_room(tuple(map(int, _read_numpy(file, False).ravel())), any_length)
    for name in archive.namelist():
        with archive.open(name) as file:
            shape, dtype = _numpy_header(file)
        if prod(shape) * dtype.itemsize > 16 * LARGEST_ARRAY:
            raise ValueError(f"it is past the limit of {LARGEST_ARRAY:,} numbers.")
    try:
        matrix = sparse.load_npz(path)
        if hasattr(matrix, "check_format"):  # an index out of range would write past the array
            matrix.check_format(full_check=True)
    except (KeyError, TypeError) as error:
        raise ValueError(f"it is not an intact sparse matrix ({error}).") from None
    return matrix


def _read_matrix_market(path: Path, any_length: bool) -> Any:
    from scipy.io import mminfo, mmread  # slow to import

    try:
        rows, columns, entries, *_ = mminfo(path)
        _require_room((rows, columns), any_length)
        if entries > LARGEST_ARRAY:
            raise ValueError(f"it is past the limit of {LARGEST_ARRAY:,} numbers.")
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            return mmread(path)  # whether as a sparse matrix or a sparse array is all one
    except OverflowError as error:
        raise ValueError(error) from None


def _require_room(shape: tuple[int, ...], any_length: bool) -> None:
    require_shape("it", shape, LARGEST_ARRAY if any_length else MOST_READINGS)


def _numpy_header(file: IO[bytes]) -> tuple[tuple[int, ...], np.dtype[Any]]:
    npy = np.lib.format
    is_first_version = npy.read_magic(file) == (1, 0)
    read_header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
    shape, _, dtype = read_header(file)
    return shape, dtype


def _read_numpy(file: IO[bytes], any_length: bool) -> NDArray[Any]:
    shape, dtype = _numpy_header(file)
    if dtype.kind not in "biufc":
        raise ValueError(f"it holds values of type {dtype}, not numbers.")
    _require_room(shape, any_length)
    file.seek(0)
    return np.lib.format.read_array(file, allow_pickle=False)


def _read_matlab(path: Path, variable: str | None, any_length: bool) -> NDArray[Any]:
    """MATLAB stacks matrices along the last axis, so (m, n, q) comes back as (q, m, n)."""
    from scipy.io import matlab  # slow to import

    try:
        contents = {name: (shape, kind) for name, shape, kind in matlab.whosmat(path)}
        name = pick(variable, list(contents), "variable")
        shape, kind = contents[name]
        if kind in ("cell", "struct", "char", "object", "function", "opaque"):
            raise ValueError(f"{name!r} is a {kind} array, not one of numbers.")
        _require_room(shape[2:] + shape[:2], any_length)
        values: NDArray[Any] = matlab.loadmat(path, variable_names=[name])[name]
    except NotImplementedError:
        raise ValueError("it is in MATLAB's format 7.3. Save it with save(..., '-v7').") from None
    except (matlab.MatReadError, OSError, IndexError, TypeError) as error:
        raise ValueError(f"it is not an intact MATLAB file ({error}).") from None
    return np.moveaxis(values, -1, 0) if values.ndim == 3 else values
