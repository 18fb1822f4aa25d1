"""A matrix comes whole from each kind of file, and without the numbers that only label it."""

import numpy as np
import pandas as pd
import pytest
from scipy import io, linalg, sparse

from certest.files.arrays import load
from certest.files.problems import read_problem
from certest.files.schema import Source

SPARSE = np.array([[0, 1.5, 0], [2, 0, 0]])
SPECTRA = np.random.default_rng(0).uniform(size=(9, 2))


@pytest.fixture
def read(tmp_path):
    def reader(name, allowed=None, **keys):
        return load(Source(file=name, **keys), tmp_path, **allowed or {}).values

    return reader


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "dia", "bsr"])
def test_sparse_archives_are_read(tmp_path, read, form):
    sparse.save_npz(tmp_path / "A.npz", sparse.coo_array(SPARSE).asformat(form))
    assert read("A.npz").tolist() == SPARSE.tolist()


@pytest.mark.parametrize("matrix", [SPARSE, SPARSE.T @ SPARSE])
@pytest.mark.parametrize("kind", [np.array, sparse.coo_array])
def test_matrix_market_files_are_read(tmp_path, read, matrix, kind):
    io.mmwrite(tmp_path / "A.mtx", kind(matrix))
    assert read("A.mtx").tolist() == matrix.tolist()


@pytest.mark.parametrize("kind", [np.array, sparse.coo_array])
@pytest.mark.parametrize(
    "matrix",
    [[[0, 2, -1], [-2, 0, 4], [1, -4, 0]], [[1, 2 + 1j], [2 - 1j, 3]], [[1j, 2], [2, 3]]],
    ids=["skew-symmetric", "hermitian", "symmetric"],
)
def test_matrix_market_files_hold_one_triangle(tmp_path, read, kind, matrix):
    io.mmwrite(tmp_path / "A.mtx", kind(np.array(matrix)))
    assert "general" not in (tmp_path / "A.mtx").read_text()
    assert read("A.mtx", {"allow_complex": True}).tolist() == matrix


def test_matrix_market_numbers_are_read_whole_or_refused(tmp_path, read):
    def with_entries(text):
        header = "%%MatrixMarket matrix coordinate real general\n% made in 2-D\n2 2 2\n"
        (tmp_path / "A.mtx").write_text(header + text)
        return read("A.mtx").tolist()

    assert with_entries("1 1 2.5D-03\n2 2 4.0d+01\n") == [[0.0025, 0], [0, 40]]
    for wrong in ("1 1 2,5", "1 1 2.5-103", "1 1 2.5 7", "1 1 2.5%", "0 1 2.5", "1.5 1 2.5"):
        with pytest.raises(ValueError, match=r"Cannot read .*A\.mtx"):
            with_entries(f"{wrong}\n2 2 4\n")


def test_a_sparse_matrix_is_not_made_dense_if_it_is_too_large_or_broken(tmp_path, read):
    huge = sparse.coo_array(([1.0], ([0], [0])), shape=(10**7, 10**7))
    sparse.save_npz(tmp_path / "A.npz", huge)
    io.mmwrite(tmp_path / "A.mtx", huge)
    for name in ("A.npz", "A.mtx"):
        with pytest.raises(ValueError, match="past the limit"):
            read(name)
    parts = {"data": [1.0], "indices": [10**6], "indptr": [0, 1, 1]}
    np.savez(tmp_path / "A.npz", format="csr", shape=(2, 2), **parts)
    (tmp_path / "A.mtx").write_text("%%MatrixMarket matrix coordinate real general\n2 2 2\n1 1 1\n")
    for name in ("A.npz", "A.mtx"):
        with pytest.raises(ValueError, match=f"Cannot read .*{name}"):
            read(name)


WRITERS = {
    "A.npy": np.save,
    "A.npz": np.savez,
    "A.mat": lambda path, values: io.savemat(path, {"A": values}),
    "A.mtx": io.mmwrite,
    "A.txt": np.savetxt,
    "A.csv": lambda path, values: pd.DataFrame(values, columns=["a", "b"]).to_csv(path),
}


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize(
    ("allow", "values"),
    [
        ("allow_complex", [[1 + 2j, 0.5 - 1e-3j], [2j, 3]]),
        ("allow_infinite", [[-np.inf, 0.5], [2, np.inf]]),
    ],
)
def test_complex_and_infinite_values_pass_only_where_allowed(tmp_path, read, name, allow, values):
    WRITERS[name](tmp_path / name, np.array(values))
    assert read(name, {allow: True}).tolist() == values
    with pytest.raises(ValueError, match=r"complex|real number|finite number"):
        read(name)


@pytest.mark.parametrize("text", ["1.5+2i,3\n-2i,1 - 0.5i\n", "1,5+2i;3\n-2i;1 - 0,5i\n"])
def test_complex_cells_may_be_written_with_i(tmp_path, read, text):
    (tmp_path / "A.csv").write_text(text)
    assert read("A.csv", {"allow_complex": True}).tolist() == [[1.5 + 2j, 3], [-2j, 1 - 0.5j]]


@pytest.mark.parametrize(
    ("name", "numbers"),
    [
        ("Energy (keV)", [10, 20, 35]),
        ("SampleID", [17, 4, 9]),
        ("No.", [1, 2, 3]),
        ("E", [4000, 3998, 3996, 3994]),
        ("x", np.geomspace(1, 100, 9)),
    ],
)
def test_a_column_that_labels_the_rows_is_asked_about(tmp_path, read, name, numbers):
    frame = pd.DataFrame(spectra := SPECTRA[: len(numbers)], numbers, ["quartz", "clay"])
    frame.to_csv(tmp_path / "A.csv", index_label=name)
    with pytest.raises(ValueError, match="could label the rows"):
        read("A.csv")
    assert read("A.csv", labels=name).tolist() == spectra.tolist()
    assert read("A.csv", columns="*").shape == (len(numbers), 3)


def test_bare_numbers_with_an_axis_are_asked_about(tmp_path, read):
    table = np.c_[np.arange(400, 490, 10), SPECTRA]
    np.savetxt(tmp_path / "A.txt", table)
    np.savetxt(tmp_path / "rows.txt", table.T)
    for name in ("A.txt", "rows.txt"):
        with pytest.raises(ValueError, match="could label the"):
            read(name)
    assert read("A.txt", labels="1").tolist() == SPECTRA.tolist()
    assert read("rows.txt", header=True).tolist() == SPECTRA.T.tolist()


@pytest.mark.parametrize(
    "matrix",
    [
        SPECTRA,
        np.arange(12.0).reshape(6, 2),
        linalg.toeplitz(np.arange(9.0)),
        linalg.toeplitz(np.exp(-np.arange(12.0)))[:, ::2][:, [0, 2, 4]],
        linalg.hilbert(12)[:, :9],
        np.vander(np.linspace(0, 1, 9), 3, increasing=True),
        np.vander(np.linspace(0, 1, 9), 3),
    ],
)
def test_ordinary_matrices_are_not_asked_about(tmp_path, read, matrix):
    np.savetxt(tmp_path / "A.txt", matrix)
    assert read("A.txt").tolist() == matrix.tolist()


def problem(folder, text):
    rest = "noise: {kind: gaussian, sigma: 0.1}\nsignals: {kind: ball, radius: 1}\n"
    (folder / "problem.yaml").write_text(f"{text}\n{rest}")
    return read_problem(folder / "problem.yaml")


@pytest.mark.parametrize("lines", ["2", "[2]", "2-2"])
def test_a_problem_file_skips_lines(tmp_path, lines):
    (tmp_path / "A.csv").write_text("a,b\nraw,raw\n1,2\n3,1\n")
    A = problem(tmp_path, f"A:\n  file: A.csv\n  skip_lines: {lines}").A
    assert A.tolist() == [[1, 2], [3, 1]]


@pytest.mark.parametrize("text", ["5\n7\n", "dose\n5\n7\n", "name,dose\nb,7\na,5\n"])
def test_one_column_as_b_is_one_target(tmp_path, text):
    (tmp_path / "A.csv").write_text("a,b\n1,2\n3,1\n")
    (tmp_path / "B.csv").write_text(text)
    assert problem(tmp_path, "A: A.csv\nB: B.csv").B.tolist() == [[5, 7]]
