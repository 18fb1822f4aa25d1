"""Figures of a fitted regression."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import ndtri

from certest.common.checks import Array
from certest.common.plots.panels import (
    MOST_DRAWN,
    MOST_NAMED,
    MOST_PANELS,
    axis_positions,
    draw_points,
    label_text,
    panel_grid,
    pinned,
    with_legend,
)
from certest.common.plots.style import PALETTE, styled
from certest.common.wording import abridged
from certest.regression.estimators.diagnostics import Diagnostics

MOST_LABELS = 8
FAR = 3  # in ranges of the sound rows; a row further out in x is drawn at that distance
CROWDED = 0.25, 0.07  # of a panel's width and height
LINEAR, LARGEST = 10, 1e5  # standardised residuals; a larger one is drawn as a triangle
MOST_BINS = 20  # of a predictor, for the running median of the residuals
CUTOFF: dict[str, Any] = {"color": "0.45", "linestyle": "--", "linewidth": 0.8}


@styled()
def regression(found: Diagnostics) -> Figure:
    """For each response: the fit, and its residuals by leverage, by rank and by each predictor."""
    outputs = min(found.y.shape[1], MOST_PANELS)
    predictors = _telling_predictors(found, MOST_NAMED if outputs == 1 else 3)
    each = 3 + -(-len(predictors) // 3) * 3
    figure, panels = panel_grid(each * outputs, 3, height=2.1, shared=False)
    for at in range(outputs):
        own = panels[each * at : each * (at + 1)]
        _fit(own[0], found, at)
        _against_leverage(own[1], found, at)
        _quantiles(own[2], found, at)
        for panel, column in zip(own[3:], predictors, strict=False):
            _against_predictor(panel, found, at, column)
        for panel in own[3 + len(predictors) :]:
            panel.remove()
    return with_legend(figure)


def _fit(panel: Axes, found: Diagnostics, output: int) -> None:
    name, observed = label_text(found.y.columns[output]), found.y.iloc[:, output].to_numpy()
    fitted, flagged = found.fitted[:, output], found.flagged[:, output]
    alone = found.X.shape[1] == 1
    x = found.X.iloc[:, 0].to_numpy() if alone else fitted
    usual = np.flatnonzero(~flagged | flagged.all())
    ends = usual[[x[usual].argmin(), x[usual].argmax()]]
    panel.plot(x[ends], fitted[ends], color="0.3", label="fit")
    room = FAR * np.ptp(x[usual]) or np.inf
    held = np.clip(x, x[ends[0]] - room, x[ends[1]] + room)
    draw_points(panel, held[held == x], observed[held == x], flagged[held == x], "row", "outlier")
    for beyond, marker in ((x > held, ">"), (x < held, "<")):
        if beyond.any():
            heights = pinned(observed, flagged)[beyond]
            panel.plot(
                held[beyond], heights, marker, color=PALETTE[3], label="outlier, far out in x"
            )
    panel.set(xlabel=label_text(found.X.columns[0]) if alone else f"fitted {name}", ylabel=name)


def _against_leverage(panel: Axes, found: Diagnostics, output: int) -> None:
    flagged = found.flagged[:, output]
    leverages = np.clip(found.leverages, found.high_leverage / 1e3, found.high_leverage * 1e9)
    panel.set(xscale="log", xlabel="leverage")
    panel.tick_params(axis="x", which="minor", labelbottom=False)
    residuals = _residuals(panel, leverages, found.standardised[:, output], flagged)
    panel.axvline(found.high_leverage, label="cutoff", **CUTOFF)
    for side in (-1, 1):
        panel.axhline(side * found.cutoff, **CUTOFF)
    merit = np.maximum(np.abs(residuals) / max(found.cutoff, 1), leverages / found.high_leverage)
    notable = np.flatnonzero(flagged | (leverages > found.high_leverage))
    notable = notable[np.lexsort([-merit[notable], ~flagged[notable]])]
    _label(panel, leverages[notable], residuals[notable], found.y.index[notable])


def _telling_predictors(found: Diagnostics, most: int) -> list[int]:
    """Return the columns to draw: if they are too many, those with the most distinct values."""
    distinct = found.predictors.head(MOST_DRAWN).nunique().to_numpy()
    return sorted(np.argsort(-distinct, kind="stable")[:most].tolist())


def _against_predictor(panel: Axes, found: Diagnostics, output: int, column: int) -> None:
    """Draw the residuals with their running median, which shows a bend."""
    values, flagged = found.predictors.iloc[:, column], found.flagged[:, output]
    is_category = isinstance(values.dtype, pd.CategoricalDtype)
    x: Array
    if is_category:
        axis_positions(panel, values.cat.categories)
        panel.tick_params(axis="x", labelrotation=45)
        x = values.cat.codes.to_numpy() + np.random.default_rng(0).uniform(-0.3, 0.3, len(values))
    else:
        x = pinned(values.to_numpy(), flagged)
    heights = _residuals(panel, x, found.standardised[:, output], flagged)
    panel.axhline(0, color="0.5", linewidth=0.8)
    panel.set(xlabel=label_text(values.name))
    rows = pd.DataFrame({"x": x, "residual": heights})[found.kept]
    bins = min(int(np.sqrt(len(rows)) / 2), MOST_BINS)
    if bins > 2 and not is_category:
        medians = rows.groupby((rows.x.rank() - 1) * bins // len(rows)).median()
        panel.plot(medians.x, medians.residual, color="black", label="running median")


def _label(panel: Axes, x: Array, y: Array, names: pd.Index) -> None:
    """Name the first points. Those that lie close together share a label."""
    panel.margins(0.1)
    panel.autoscale_view()
    places = (panel.transScale + panel.transLimits).transform(np.column_stack([x, y]))
    waiting = np.arange(len(x))
    for _ in range(MOST_LABELS):
        if not len(waiting):
            break
        first = waiting[0]
        near = (np.abs(places[waiting] - places[first]) < CROWDED).all(axis=1)
        side = -1 if places[first, 0] > 0.5 else 1
        edge = side * (side * x[waiting[near]]).max()
        text = abridged([label_text(name) for name in names[waiting[near][:4]]])
        if len(text) > 16 or near.sum() > 4:
            text = label_text(names[first]) + f" +{near.sum() - 1}" * int(near.sum() > 1)
        look: dict[str, Any] = {"ha": "left" if side > 0 else "right", "va": "center", "size": 7}
        panel.annotate(text, (edge, y[first]), (4 * side, 0), textcoords="offset points", **look)
        waiting = waiting[~near]


def _quantiles(panel: Axes, found: Diagnostics, output: int) -> None:
    order = np.argsort(found.standardised[:, output])
    expected = ndtri((np.arange(len(order)) + 0.5) / len(order))
    panel.plot(expected[[0, -1]], expected[[0, -1]], color="0.3")
    _residuals(panel, expected, found.standardised[order, output], found.flagged[order, output])
    panel.set(xlabel="normal quantile")


def _residuals(panel: Axes, x: Array, standardised: Array, flagged: np.ndarray) -> Array:
    """Draw residuals, on a scale that turns logarithmic if some are huge; return their heights."""
    heights = np.clip(standardised, -LARGEST, LARGEST)
    if np.abs(heights).max() > 10 * LINEAR:
        panel.set_yscale("symlog", linthresh=LINEAR, linscale=3)
    if not flagged.all():
        draw_points(panel, x[~flagged], heights[~flagged], flagged[~flagged])
    for chosen, marker in (
        (np.abs(heights) < LARGEST, "x"),
        (heights >= LARGEST, "^"),
        (heights <= -LARGEST, "v"),
    ):
        if (shown := chosen & flagged).any():
            look: dict[str, Any] = {"color": PALETTE[3], "rasterized": len(x) > MOST_DRAWN}
            panel.plot(x[shown], heights[shown], marker, **look)
    panel.set_ylabel("standardised residual")
    return heights
