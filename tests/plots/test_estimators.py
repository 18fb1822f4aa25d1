"""Every estimator of an inverse problem draws what it achieves."""

import numpy as np
import pytest

import certest as ce

A = np.array([[1, 0.2, 0], [0.1, 1, 0.3], [0, 0.2, 1], [1, 1, 1]])
PROBLEM = ce.InverseProblem(A, noise=ce.Gaussian(0.02), signals=ce.Ellitope.box(0, [1, 2, 3]))


@pytest.mark.parametrize(
    "design",
    [
        ce.design_linear,
        ce.design_polyhedral,
        lambda each: ce.design_repeated(each, 30, redrawn=True),
    ],
)
def test_a_radius_is_drawn_beside_that_of_ignoring_the_data(design):
    estimator = design(PROBLEM)
    whole, each = estimator.plot().axes
    widths = [bar.get_width() for bar in whole.patches[:2]]
    assert widths == [estimator.radius, estimator.trivial_radius]
    np.testing.assert_allclose(each.lines[0].get_ydata(), [0.5, 1, 1.5])
    np.testing.assert_array_equal(each.lines[1].get_ydata(), estimator.radii)


def test_intervals_are_drawn_at_a_typical_signal():
    labels = [panel.get_ylabel() for panel in ce.design_intervals(PROBLEM).plot().axes]
    assert labels == ["estimate", "reading", "residual / noise SD"]


def test_a_filter_is_drawn_beside_its_kernel():
    blur, signals = ce.Convolution([0.1, 0.8, 0.1], 100), ce.Ellitope.box(0, np.ones(100))
    estimator = ce.design_linear(ce.InverseProblem(blur, noise=ce.Gaussian(0.01), signals=signals))
    assert [panel.get_title() for panel in estimator.plot().axes] == ["kernel", estimator.method]
