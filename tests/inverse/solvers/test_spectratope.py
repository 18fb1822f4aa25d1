import numpy as np
import pytest

import certest as ce
from tests.inverse.problems import form


def spectratope(rng, p):
    stacks = [rng.standard_normal((7, side, side)) for side in (2, 3, 5)]
    return ce.Spectratope([stack + stack.mT for stack in stacks], p)


@pytest.mark.parametrize("p", [1, 2, np.inf])
@pytest.mark.parametrize("seed", range(5))
def test_proposition_3_2_i_mixtures_of_members_lie_in_the_cone(seed, p):
    rng = np.random.default_rng(seed)
    body, G, weights = spectratope(rng, p), rng.standard_normal((7, 12)), rng.random(12)
    G /= body.gauge(G)
    assert body.cone_height((G * weights) @ G.T) <= weights.sum()
    assert body.cone_height(np.outer(G[:, 0], G[:, 0])) == pytest.approx(1)


@pytest.mark.parametrize("p", [1, 2, np.inf])
@pytest.mark.parametrize("rank", [1, 3, 7])
def test_proposition_3_2_ii_points_of_the_cone_are_mixtures_within_kappa(rank, p):
    rng = np.random.default_rng(rank)
    body, Sigma = spectratope(rng, p), form(rng, 7, rank)
    G, weights = body.decompose(Sigma, seed=1)
    np.testing.assert_allclose((G * weights) @ G.T, Sigma, atol=1e-12)
    squares = [np.linalg.matrix_power(np.tensordot(G.T, S, 1), 2) for S in body.matrices]
    assert (
        np.linalg.norm([np.linalg.eigvalsh(S)[:, -1] for S in squares], p, axis=0).max() < 1 + 1e-12
    )
    height = body.cone_height(Sigma)
    assert height * (1 - 1e-12) <= weights.sum() <= 4 * np.log(4 * 10 * 7) * height


def test_an_unbounded_spectratope_is_refused():
    with pytest.raises(ValueError, match="unbounded"):
        ce.Spectratope([np.ones((2, 2, 2))])
