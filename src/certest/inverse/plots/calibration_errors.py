"""The errors of an estimator on samples of known truth, before and after calibration."""

from textwrap import fill
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from certest.common.plots.panels import MOST_DRAWN, MOST_PANELS, label_text, with_legend
from certest.common.plots.style import PALETTE, WIDTH, NotebookFigure, styled
from certest.inverse.calibration.performance import Performance


@styled()
def calibration(names: list[str], before: Performance, after: Performance, remark: str) -> Figure:
    """A row for each quantity, with errors and intervals against the truth, on one scale."""
    count = min(len(names), MOST_PANELS)
    figure = NotebookFigure(figsize=(WIDTH, 0.9 + 1.6 * count))
    rows = figure.subplots(count, 2, sharex="row", sharey="row", squeeze=False)
    for at, (left, right) in enumerate(rows):
        _draw_errors(left, before, at)
        _draw_errors(right, after, at)
        left.set_title(f"uncalibrated: {_figures(before, at)}")
        right.set_title(f"calibrated: {_figures(after, at)}")
        left.set_ylabel("estimate - truth")
        for panel in (left, right):
            panel.set_xlabel(f"true {label_text(names[at])}")
        errors = [each.estimates[:, at] - each.truths[:, at] for each in (before, after)]
        if reach := 3 * np.abs(errors).max():  # wider intervals run off the panel
            left.set_ylim(np.clip(left.get_ylim(), -reach, reach))
    shown = f"The first {count} of {len(names)} quantities. " * (count < len(names))
    if shown or remark:
        figure.supxlabel(fill(shown + remark, 120), fontsize=9)
    return with_legend(figure)


def _figures(found: Performance, at: int) -> str:
    intervals = f", width {found.width[at]:.3g}, {found.coverage[at]:.0%} hold"
    return f"error {found.error[at]:.3g}{'' if found.contradicts.all() else intervals}"


def _draw_errors(panel: Axes, found: Performance, at: int) -> None:
    truths, marked, holds = found.truths[:, at], found.contradicts, found.holds[:, at]
    errors, is_dense = found.estimates[:, at] - truths, len(truths) > MOST_DRAWN
    reach = 1e3 * np.abs(errors).max()  # stands for an infinite end
    lower, upper = (
        np.clip(end[:, at] - truths, -reach, reach) for end in (found.lower, found.upper)
    )
    panel.axhline(0, color="0.3", linewidth=0.7)
    for rows, colour, label in [
        (~marked & holds, PALETTE[0], "interval holds the truth"),
        (~marked & ~holds, PALETTE[3], "interval misses"),
    ]:
        if rows.any():
            x = truths[rows]
            look: dict[str, Any] = {"color": colour, "rasterized": is_dense}
            panel.vlines(x, lower[rows], upper[rows], linewidth=2, alpha=0.25, **look)
            panel.plot(x, errors[rows], "o", markersize=2.5, label=label, **look)
    if marked.any():
        label = "contradicts the model"
        panel.plot(
            truths[marked], errors[marked], "x", color="0.4", label=label, rasterized=is_dense
        )
