import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import certest as ce
from tests.identification.plants import second_order

pytestmark = pytest.mark.filterwarnings("error")


def disturbed(errors):
    u, y = second_order(len(errors))
    return u, y + lfilter([1], [1, -1.5, 0.7], errors)


@pytest.mark.parametrize("spikes", [[], [100, 400, 700]])
def test_light_process_noise_gets_least_squares_on_the_sound_equations(spikes):
    u, y = disturbed(np.random.default_rng(1).uniform(-0.5, 0.5, 1000))
    y[spikes] += 30
    model = ce.identify(u, y, 2, 2, 1)
    sound = ~np.isin(np.arange(2, 1000), np.add.outer(spikes, [0, 1, 2]))
    X = np.column_stack([y[1:-1], y[:-2], u[1:-1], u[:-2], np.ones(998)])[sound]
    expected, (squares,) = np.linalg.lstsq(X, y[2:][sound])[:2]
    assert_allclose(model.dynamics.parameters.ravel(), expected, atol=1e-10)
    assert_allclose(model.covariance, np.linalg.inv(X.T @ X) * squares / (len(X) - 5), atol=1e-12)
    assert "not proved for the least-squares model" in model.summary().explanation
    assert np.abs(model.certificate().distance).max() > 1e-4


def test_heavy_tails_and_the_method_arx_keep_the_robust_fit():
    rng = np.random.default_rng(1)
    for errors, method in [(rng.laplace(size=2000), "auto"), (rng.uniform(size=500), "arx")]:
        model = ce.identify(*disturbed(0.2 * errors), 2, 2, 1, method=method)
        assert_allclose(np.append(model.a, model.b), model.regressor.coef_, rtol=0)
