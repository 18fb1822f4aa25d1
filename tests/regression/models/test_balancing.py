import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from certest.regression.models.balancing import balancing_weights
from tests.regression.outliers.oracles import draw_design, with_ones


def hat_values(design, weights):
    return (np.linalg.qr(design * weights[:, None])[0] ** 2).sum(axis=1)


def test_no_balancing_and_unit_rows():
    design = np.array([[3.0, 4], [0, 0], [3e-200, 4e-200], [1, 1]])
    assert_array_equal(balancing_weights(design, None, None), 1)
    assert_allclose(balancing_weights(design, np.array([2, 1, 1, 0]), "unit"), [0.2, 1, 2e199, 1])


@pytest.mark.parametrize("family", ["gaussian", "heavy-tailed", "tied", "ill-conditioned"])
def test_isotropic_weights_level_the_leverages_in_any_coordinates(family):
    design = with_ones(draw_design(family, 200, 3))
    weights = balancing_weights(design, None, "isotropic")
    assert_allclose(hat_values(design, weights), 4 / 200, rtol=1e-7)
    assert weights.mean() == pytest.approx(1)
    mixed = design @ np.random.default_rng(1).normal(size=(4, 4))
    assert_allclose(balancing_weights(mixed, None, "isotropic"), weights, rtol=1e-6)


def test_a_cluster_of_far_rows_is_levelled_too():
    design = with_ones(draw_design("gaussian", 200, 2))
    design[:20, :2] += 1e15
    assert_allclose(hat_values(design, balancing_weights(design, None, "isotropic")), 3 / 200, 1e-6)


@pytest.mark.parametrize("family", ["gaussian", "categorical"])
def test_sample_weights_are_multiplicities(family):
    design = with_ones(draw_design(family, 60, 2))
    repeats = np.random.default_rng(0).integers(0, 4, 60)
    weights = balancing_weights(design, repeats.astype(float), "isotropic")
    repeated = balancing_weights(np.repeat(design, repeats, axis=0), None, "isotropic")
    assert_allclose(np.repeat(weights, repeats), repeated, rtol=1e-7)


def test_without_a_fixed_point_a_rare_category_keeps_its_weight():
    design = with_ones(np.column_stack([draw_design("gaussian", 300, 2), np.arange(300) < 3]))
    design[100, 0] = 1e9
    weights = balancing_weights(design, None, "isotropic")
    assert weights[:3].min() > 0.1
    assert hat_values(design, weights)[3:].max() < 0.02


def test_a_repeated_column_changes_nothing():
    X = draw_design("gaussian", 50, 2)
    twice = balancing_weights(with_ones(np.column_stack([X, X[:, 0]])), None, "isotropic")
    assert_allclose(twice, balancing_weights(with_ones(X), None, "isotropic"), rtol=1e-7)
