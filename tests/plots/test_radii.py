import matplotlib as mpl
import pandas as pd
import pytest

from certest.common.plots.style import save
from certest.plots import radii

ROWS = pd.DataFrame(
    {"kernel": kernel, "gamma": gamma, "estimator": label, "radius": factor * gamma}
    | {"trivial_radius": 9.0, "worst_quantile": 0.9 * factor * gamma}
    | {f"error_p{p:02}": gamma * p / 200 for p in (5, 25, 50, 75, 95)}
    for kernel in ("a", "b")
    for gamma in (0.01, 0.1)
    for label, factor in (("costs $1 \\or $2", 3.0), ("other", 7.0))
)


def drawn_values(figure):
    lines = (y for panel in figure.axes for line in panel.lines for y in line.get_ydata())
    bars = (bar.get_width() for panel in figure.axes for bars in panel.containers for bar in bars)
    return {*lines, *bars}


@pytest.mark.parametrize("plot", [radii.errors, radii.bars, radii.radii])
@pytest.mark.parametrize(("rows", "axes"), [(8, ["kernel", "gamma"]), (2, [])])
def test_each_figure_shows_every_radius(plot, rows, axes, tmp_path):
    figure = plot(ROWS[:rows], axes)
    save(tmp_path / "figure.svg", figure)
    assert set(ROWS["radius"][:rows]) <= drawn_values(figure)


@pytest.mark.parametrize("suffix", [".svg", ".pdf"])
def test_saved_bytes_depend_on_neither_the_date_nor_the_users_style(suffix, tmp_path, monkeypatch):
    first, second = tmp_path / f"first{suffix}", tmp_path / f"second{suffix}"
    save(first, radii.errors(ROWS[:4], ["gamma"]))
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "0")
    with mpl.rc_context({"axes.labelweight": "bold"}):
        save(second, radii.errors(ROWS[:4], ["gamma"]))
    assert first.read_bytes() == second.read_bytes()
