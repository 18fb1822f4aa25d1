"""The A_a between the engine's bases, in both forms, against their members written out."""

import numpy as np
import pytest

from certest.inverse.solvers.operators import ContrastBasis, MatrixErrors
from tests.inverse import oracle
from tests.inverse.problems import UNCERTAINTIES, small


@pytest.mark.parametrize("signal_rows", [1, 5])
@pytest.mark.parametrize("fastest", [False, True])
@pytest.mark.parametrize("kind", [kind for kind in UNCERTAINTIES if kind != "none"])
def test_every_product(kind, fastest, signal_rows):
    rng, problem = np.random.default_rng(0), small(uncertainty=kind)
    basis, W = ContrastBasis(problem, np, rescale=True), rng.standard_normal((5, 7))
    errors = MatrixErrors(basis, W).fastest() if fastest else MatrixErrors(basis, W)
    members = basis.basis.T @ oracle.expanded(problem) @ W
    V, signals = rng.standard_normal((2, 3, basis.width)), rng.standard_normal((2, signal_rows, 7))
    X, images = signals.mT @ signals, V[:, None] @ members
    gram, K = (images.mT @ images).sum(axis=1), (members @ X[:, None] @ members.mT).sum(axis=1)
    pairs = [
        (errors.gram(errors.prepared(V)), gram),
        (errors.covariance(X), K),
        (errors.covariance_of_rows(signals), K),
        (errors.slope(errors.prepared(V), signals), V @ K),
    ]
    if errors.is_listed:
        rows = errors.rows(V)
        pairs += [(rows.mT @ rows, gram), (errors.pull_rows(rows @ X), V @ K)]
    for found, expected in pairs:
        np.testing.assert_allclose(found, expected, atol=1e-10 * np.abs(expected).max())
