from itertools import islice

import numpy as np

from certest.common.conjugate_gradients import conjugate_gradients


def test_it_solves_a_system_in_as_many_steps_as_it_has_unknowns_and_reports_each_decrease():
    rng = np.random.default_rng(0)
    root, b, start = rng.normal(size=(12, 6)), rng.normal(size=6), rng.normal(size=6)
    K = root.T @ root
    iterates = conjugate_gradients(K.dot, lambda r: r / np.diag(K), np.dot, start, b - K @ start)
    points, sizes, decreases = map(np.array, zip(*islice(iterates, 7), strict=True))
    np.testing.assert_allclose(points[-1], np.linalg.solve(K, b))
    np.testing.assert_allclose(sizes, (b - points @ K) ** 2 @ (1 / np.diag(K)), atol=1e-12)
    values = np.vecdot(points @ K - 2 * b, points)
    np.testing.assert_allclose(decreases[1:], -np.diff(values), atol=1e-12)
