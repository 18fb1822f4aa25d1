"""Read Matrix Market files.

SciPy's `mmread` stops at the first character that it does not expect in a number, and so reads
Fortran's 1.5D-03 as 1.5. Here every number is read whole, or refused.
"""

import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from certest.inverse.models.limits import require_room, require_shape

_COMMENT = re.compile(rb"^[ \t]*%.*", re.MULTILINE)
_FORTRAN_EXPONENTS = bytes.maketrans(b"Dd", b"Ee")


def read_matrix_market(path: Path, most_rows: int) -> NDArray[Any]:
    """The dense matrix. Entries that are given twice are added."""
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
