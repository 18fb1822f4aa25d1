"""What the figure of a result shows."""

import numpy as np
import pandas as pd
import pytest

import certest as ce

GRID = np.linspace(0, 1, 16)
BLUR = np.exp(-(((GRID[:, None] - GRID) / 0.05) ** 2))


def unfolded(x, A=BLUR):
    problem = ce.InverseProblem(A, noise=ce.Poisson(0.5), signals=ce.Polyhedron.nonnegative(16))
    counts = np.random.default_rng(0).poisson(x @ A.T + 0.5)
    return ce.design_intervals(problem).recover_checked(counts), counts


def drawn(panel, label):
    return next(line for line in panel.lines if line.get_label() == label).get_xydata().T


def test_one_observation_shows_intervals_fit_and_residuals_on_the_users_axis():
    found, counts = unfolded(4e5 * np.exp(-8 * GRID))
    edges = pd.Series(np.geomspace(1, 1000, 17), name="energy $x$")
    top, middle, bottom = found.plot(edges).axes
    assert (top.get_xscale(), top.get_yscale(), top.get_xlabel()) == ("log", "log", r"energy \$x\$")
    upper, bins, lower = top.patches[0].get_data()
    np.testing.assert_allclose([lower, upper], [found.lower, found.upper])
    np.testing.assert_allclose(bins, edges)
    fitted = BLUR @ found.estimate + 0.5
    np.testing.assert_allclose(drawn(middle, "fit")[1], fitted)
    np.testing.assert_allclose(drawn(middle, "reading")[1], counts)
    np.testing.assert_allclose(
        bottom.lines[1].get_ydata(), (counts - fitted) / fitted**0.5, atol=1e-6
    )
    linear = found.plot(GRID, log=False).axes[0]
    assert (linear.get_xscale(), linear.get_yscale()) == ("linear", "linear")


@pytest.mark.parametrize("sensitivity", [0, 1e-9])
def test_an_unbounded_bin_does_not_flatten_the_rest(sensitivity):
    found, _ = unfolded(np.full(16, 1000.0), BLUR * np.append(np.ones(15), sensitivity))
    assert found.upper[-1] > 1e8
    panel = found.plot().axes[0]
    assert found.upper[:-1].max() <= panel.get_ylim()[1] < 4000
    assert drawn(panel, "interval goes on")[0].tolist() == [16]


def test_a_cube_gives_maps_and_a_batch_a_panel_for_each_quantity():
    A, x = BLUR[:, [3, 12]], np.random.default_rng(1).uniform(size=(4, 5, 2))
    problem = ce.InverseProblem(A, noise=ce.Gaussian(0.01), signals=ce.Ellitope.box([0, 0], [1, 1]))
    found = ce.design_linear(problem).recover_checked(x @ A.T)
    panels = found.plot(["oak", "elm"]).axes
    assert panels[2].get_title() == "elm: estimate"
    np.testing.assert_allclose(panels[2].images[0].get_array(), x[..., 1], atol=0.01)
    np.testing.assert_allclose(panels[1].images[0].get_array(), (found.upper - found.lower)[..., 0])
    np.testing.assert_allclose(drawn(found[0].plot().axes[1], "estimate")[1], x[0, :, 1], atol=0.01)
    with pytest.raises(ValueError, match="2 positions or names, or 3 bin edges"):
        found.plot(range(7))
