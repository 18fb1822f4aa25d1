import subprocess
import sys

import numpy as np
import pytest

from certest.regression.solvers.median import geometric_median


def smallest_subgradient(points, median):
    arms = points - median[:, None]
    distances = np.linalg.norm(arms, axis=2)
    units = arms / np.where(distances > 0, distances, 1)[..., None]
    return np.maximum(np.linalg.norm(units.sum(axis=1), axis=1) - (distances == 0).sum(axis=1), 0)


@pytest.mark.parametrize("shape", [(1, 3), (2, 3), (3, 2), (4, 2), (8, 1), (25, 8), (6, 40)])
@pytest.mark.parametrize("family", ["normal", "heavy", "thin", "tied"])
def test_zero_is_a_subgradient(shape, family):
    rng = np.random.default_rng(0)
    points = rng.standard_normal((100, *shape))
    if family == "heavy":
        points /= rng.random((100, shape[0], 1)) ** 8
    if family == "thin":
        points[..., 1:] *= 1e-3
    if family == "tied":
        points = points.round()
    assert smallest_subgradient(points, geometric_median(points)).max() < 1e-8


def test_a_median_that_is_a_point_is_returned_exactly():
    obtuse = np.array([[0.1, 0.7], [-3.3, 0.9], [4.9, 1.3]])
    majority = np.array([[0.3, 0.1], [1e300, -1e300], [0.3, 0.1]])
    assert geometric_median([obtuse, majority]).tolist() == [[0.1, 0.7], [0.3, 0.1]]


def test_the_fermat_point_of_an_equilateral_triangle_is_its_centre():
    angles = 0.3 + 2 * np.pi * np.arange(3) / 3
    triangle = 5 + np.c_[np.cos(angles), np.sin(angles)]
    np.testing.assert_allclose(geometric_median([triangle]), [[5, 5]], rtol=1e-11)


def test_it_loads_no_scikit_learn():
    code = "import sys, certest.regression.solvers.median; sys.exit('sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
