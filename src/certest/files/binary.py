"""Read arrays from NumPy, SciPy, MATLAB and Matrix Market files. Sizes are checked first."""

import re
import zipfile
from math import prod
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from certest.common.atomic import atomic_path
from certest.common.checks import number_array
from certest.files.opening import pick, reading
from certest.inverse.models.limits import LARGEST_ARRAY, MOST_READINGS, require_room, require_shape

BINARY = (".npy", ".npz", ".mat", ".mtx")
_SPARSE_MEMBERS = {"format.npy", "shape.npy", "data.npy"}

_COMMENT = re.compile(rb"^[ \t]*%.*", re.MULTILINE)
_FORTRAN_EXPONENTS = bytes.maketrans(b"Dd", b"Ee")


def read_binary(
    path: Path,
    variable: str | None,
    any_length: bool = False,
    *,
    allow_complex: bool = False,
    allow_infinite: bool = False,
) -> NDArray[Any]:
    """A checked array of floats from a .npy, .npz, .mat or .mtx file."""
    values = read_stored(path, variable, LARGEST_ARRAY if any_length else MOST_READINGS)
    return number_array(
        str(path), values, 0, 1, 2, 3, allow_complex=allow_complex, allow_infinite=allow_infinite
    )


def read_stored(path: Path, variable: str | None, most_rows: int | None = None) -> NDArray[Any]:
    """The array of such a file, dense and in its own type. Its values are not checked.

    With `most_rows` it must fit the limits of a matrix; otherwise only its size is limited.
    """
    with reading(path):
        match path.suffix.lower():
            case ".mat":
                values = _read_matlab(path, variable, most_rows)
            case ".mtx":
                values = _read_matrix_market(path, most_rows or LARGEST_ARRAY)
            case ".npz":
                values = _read_archive(path, variable, most_rows)
            case _:
                with path.open("rb") as file:
                    values = _read_numpy(file, most_rows)
    return np.asarray(values.toarray() if hasattr(values, "toarray") else values)


def write_numpy(path: Path, values: NDArray[Any]) -> None:
    """Write a .npy file, which appears whole or not at all."""
    with atomic_path(path) as temporary, temporary.open("wb") as file:
        np.save(file, values)


def _read_archive(path: Path, variable: str | None, most_rows: int | None) -> Any:
    with zipfile.ZipFile(path) as archive:
        if variable is None and set(archive.namelist()) >= _SPARSE_MEMBERS:
            return _read_sparse(path, archive, most_rows)
        members = {name.removesuffix(".npy"): name for name in archive.namelist()}
        with archive.open(members[pick(variable, list(members), "variable")]) as file:
            return _read_numpy(file, most_rows)


def _read_sparse(path: Path, archive: zipfile.ZipFile, most_rows: int | None) -> Any:
    from scipy import sparse  # slow to import

    with archive.open("shape.npy") as file:
        _require_room(tuple(map(int, _read_numpy(file, None).ravel())), most_rows)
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


def _require_room(shape: tuple[int, ...], most_rows: int | None) -> None:
    if most_rows is None:
        require_room("it", prod(shape), "Cut the data into overlapping pieces.")
    else:
        require_shape("it", shape, most_rows)


def _numpy_header(file: IO[bytes]) -> tuple[tuple[int, ...], np.dtype[Any]]:
    npy = np.lib.format
    is_first_version = npy.read_magic(file) == (1, 0)
    read_header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
    shape, _, dtype = read_header(file)
    return shape, dtype


def _read_numpy(file: IO[bytes], most_rows: int | None) -> NDArray[Any]:
    shape, dtype = _numpy_header(file)
    if dtype.kind not in "biufc":
        raise ValueError(f"it holds values of type {dtype}, not numbers.")
    _require_room(shape, most_rows)
    file.seek(0)
    return np.lib.format.read_array(file, allow_pickle=False)


def _read_matlab(path: Path, variable: str | None, most_rows: int | None) -> NDArray[Any]:
    """MATLAB stacks matrices along the last axis, so (m, n, q) comes back as (q, m, n)."""
    from scipy.io import matlab  # slow to import

    try:
        contents = {name: (shape, kind) for name, shape, kind in matlab.whosmat(path)}
        name = pick(variable, list(contents), "variable")
        shape, kind = contents[name]
        if kind in ("cell", "struct", "char", "object", "function", "opaque"):
            raise ValueError(f"{name!r} is a {kind} array, not one of numbers.")
        _require_room(shape[2:] + shape[:2], most_rows)
        values: NDArray[Any] = matlab.loadmat(path, variable_names=[name])[name]
    except NotImplementedError:
        raise ValueError("it is in MATLAB's format 7.3. Save it with save(..., '-v7').") from None
    except (matlab.MatReadError, OSError, IndexError, TypeError) as error:
        raise ValueError(f"it is not an intact MATLAB file ({error}).") from None
    return np.moveaxis(values, -1, 0) if values.ndim == 3 else values


def _read_matrix_market(path: Path, most_rows: int) -> NDArray[Any]:
    """The dense matrix. Entries that are given twice are added.

    SciPy's `mmread` stops at the first character that it does not expect in a number, and so reads
    Fortran's 1.5D-03 as 1.5. Here every number is read whole, or refused.
    """
    from scipy.io import mminfo  # slow to import

    try:
        rows, columns, count, layout, field, symmetry = mminfo(path)
    except OverflowError as error:
        raise ValueError(error) from None
    require_shape("it", (rows, columns), most_rows)
    require_room("it", count)
    if symmetry != "general" and rows != columns:
        raise ValueError(f"it is declared {symmetry}, but is not square.")
    parts = {"pattern": 0, "complex": 2}.get(field, 1)
    if layout == "coordinate":
        entries = _entries(path, 3, count, 2 + parts)
        places, entries = entries[:, :2] - 1, entries[:, 2:]
        if (places % 1).any() or (places < 0).any() or (places >= (rows, columns)).any():
            raise ValueError(f"it has an entry outside its {rows} rows and {columns} columns.")
        row, column = places.astype(int).T
    else:  # column by column, and of a symmetric matrix only the lower triangle
        diagonal = {"general": -columns, "skew-symmetric": 1}.get(symmetry, 0)
        column, row = np.triu_indices(columns, diagonal, rows)
        entries = _entries(path, 2, len(row), parts)
    values = entries[:, 0] if parts else np.ones(len(entries))
    if parts == 2:
        values = values + 1j * entries[:, 1]
    matrix = np.zeros((rows, columns), values.dtype)
    np.add.at(matrix, (row, column), values)
    if symmetry == "general":
        return matrix
    mirrored = matrix.T.conj() if symmetry == "hermitian" else matrix.T.copy()
    np.fill_diagonal(mirrored, 0)
    return matrix - mirrored if symmetry == "skew-symmetric" else matrix + mirrored


def _entries(path: Path, sizes: int, count: int, width: int) -> NDArray[Any]:
    """(count, width): the numbers that follow the comments and the first `sizes` numbers."""
    words = _COMMENT.sub(b"", path.read_bytes()).translate(_FORTRAN_EXPONENTS).split()[sizes:]
    if len(words) != count * width:
        raise ValueError(
            f"its header announces {count:,} entries of {width} numbers each, but it holds "
            f"{len(words):,} numbers."
        )
    return np.array(words, dtype=float).reshape(count, width)
