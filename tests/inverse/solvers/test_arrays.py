"""The eigenvalue helpers, on NumPy and on a stand-in for CuPy."""

import sys
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest

from certest.inverse.solvers.arrays import eigenpairs, largest_eigenvalues, numpy_errors
from certest.inverse.solvers.smoothing import SmoothTopEigenvalue, simplex_weights


def symmetric(count=3, side=40):
    matrices = np.random.default_rng(0).standard_normal((count, side, side))
    return matrices + matrices.mT


@pytest.mark.parametrize("kind", ["d", "f"])
@pytest.mark.parametrize("wanted", [1, 5, 30, None])
def test_leading_eigenpairs(wanted, kind):
    matrices = symmetric().astype(kind)
    levels, vectors = eigenpairs(matrices, np, wanted)
    assert (levels.shape[1] >= (wanted or 40), vectors.dtype) == (True, matrices.dtype)
    tolerance = 1e3 * np.finfo(kind).eps
    np.testing.assert_allclose(
        levels, np.linalg.eigvalsh(matrices)[:, -levels.shape[1] :], atol=tolerance
    )
    np.testing.assert_allclose(matrices @ vectors, vectors * levels[:, None], atol=tolerance)


def test_a_multiplier_that_needs_more_eigenvectors_than_expected_gets_them():
    smoothing, spiked = SmoothTopEigenvalue(), np.diag(np.eye(40)[0])[None]
    for _ in range(3):
        smoothing.recentre(smoothing(spiked), 100.0, 0.0)
    assert smoothing(spiked).root.shape[2] == 1
    flat = np.diag(np.linspace(0.5, 0.501, 40) - spiked[0].diagonal())[None]
    expected = simplex_weights(np.sort((spiked + 100 * flat)[0].diagonal())[None])
    np.testing.assert_allclose(np.linalg.eigvalsh(smoothing(flat).weights), expected, atol=1e-12)


def test_cupy_gets_one_matrix_at_a_time_and_is_told_to_raise(monkeypatch):
    ranks, settings = [], []

    def watched(routine):
        return lambda matrix: ranks.append(matrix.ndim) or routine(matrix)

    @contextmanager
    def errstate(**options):
        settings.append(options)
        yield

    linalg = SimpleNamespace(eigh=watched(np.linalg.eigh), eigvalsh=watched(np.linalg.eigvalsh))
    cupy = SimpleNamespace(__name__="array_api_compat.cupy", linalg=linalg, stack=np.stack)
    monkeypatch.setitem(sys.modules, "cupyx", SimpleNamespace(errstate=errstate))
    with numpy_errors(cupy):
        levels, top = eigenpairs(symmetric(), cupy)[0], largest_eigenvalues(symmetric(), cupy)
    np.testing.assert_allclose(levels[:, -1], top)
    assert (ranks, settings) == ([2] * 6, [{"linalg": "raise"}])
