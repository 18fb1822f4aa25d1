"""The eigenvalue helpers, on NumPy and on a stand-in for CuPy."""

import sys
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest

from certest.inverse.solvers.linalg import eigenpairs, largest_eigenvalues, numpy_errors
from certest.inverse.solvers.smoothing import SmoothTopEigenvalue, simplex_weights


def symmetric(count=3, side=40):
    matrices = np.random.default_rng(0).standard_normal((count, side, side))
    return matrices + matrices.mT


@pytest.mark.parametrize("kind", ["d", "f"])
@pytest.mark.parametrize("above", [-100, 5, 13, 100, None])
@pytest.mark.parametrize("count", [1, 3])
def test_leading_eigenpairs(count, above, kind):
    matrices, floor = symmetric(count).astype(kind), -np.inf if above is None else above
    levels, vectors = eigenpairs(matrices, np, None if above is None else np.full(count, floor))
    assert vectors.dtype == matrices.dtype
    tolerance, every = 1e3 * np.finfo(kind).eps, np.linalg.eigvalsh(matrices)
    np.testing.assert_allclose(levels[levels > floor], every[every > floor], atol=tolerance)
    np.testing.assert_allclose(levels[:, -1], every[:, -1], atol=tolerance)
    np.testing.assert_allclose(matrices @ vectors, vectors * levels[:, None], atol=tolerance)


@pytest.mark.parametrize("spread", [0.01, 0.3, 100])
@pytest.mark.parametrize("count", [1, 4])
def test_the_projection_on_the_simplex_meets_its_optimality_conditions(count, spread):
    levels = np.sort(spread * np.random.default_rng(0).standard_normal((count, 12)))
    last, values = simplex_weights(levels)
    y = np.pad(last, ((0, 0), (12 - last.shape[1], 0)))
    np.testing.assert_allclose(y.sum(axis=1), 1)
    np.testing.assert_allclose(y, np.maximum(levels - (levels - y)[:, -1:], 0), atol=1e-12)
    np.testing.assert_allclose(values, np.vecdot(y, levels - y / 2))


@pytest.mark.parametrize("count", [1, 2])
def test_a_multiplier_that_needs_more_eigenvectors_than_its_centre_gets_them(count):
    smoothing, spiked = SmoothTopEigenvalue(), np.tile(np.diag(np.eye(40)[0]), (count, 1, 1))
    for _ in range(3):
        smoothing.recentre(smoothing(spiked), 100.0, 0.0)
    assert smoothing(spiked).root.shape[2] == 1
    flat = np.diag(np.linspace(0.5, 0.501, 40)) - spiked
    last = simplex_weights(np.sort((spiked + 100 * flat)[0].diagonal())[None])[0][0]
    levels = np.linalg.eigvalsh(smoothing(flat).weights)
    np.testing.assert_allclose(levels[:, -len(last) :], np.tile(last, (count, 1)), atol=1e-12)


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
