"""Figures of a design and of its estimates."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from certest.common.checks import Array
from certest.common.wording import confidence, rounded_up
from certest.plots.panels import (
    MOST_DRAWN,
    MOST_NAMED,
    MOST_PANELS,
    axis_positions,
    draw_points,
    label_text,
    panel_grid,
    with_legend,
)
from certest.plots.style import PALETTE, WIDTH, styled

_MOST_RUNS = 1000
_PARTS = {"bias": "bias", "noise": "noise", "uncertainty": "matrix uncertainty"}


@styled()
def design(radii: dict[str, float], trivial: float, split: dict[str, float] | None) -> Figure:
    """Each design's radius beside that of ignoring the data; the first is shown by its sources."""
    bars = radii | {"ignoring the data": trivial}
    figure = Figure(figsize=(WIDTH, 1.1 + 0.4 * len(bars)))
    panel = figure.subplots()
    colours = [PALETTE[0]] + ["0.75"] * (len(bars) - 1)
    drawn = panel.barh(list(bars), list(bars.values()), 0.6, color=colours)
    panel.bar_label(drawn, [rounded_up(radius) for radius in bars.values()], padding=3)
    if split:
        for at, (name, size) in enumerate(split.items()):
            left, label = sum(list(split.values())[:at]), _PARTS[name]
            label = f"{label} {size / sum(split.values()):.0%}"
            panel.barh(0, size, 0.6, left=left, color=PALETTE[at], label=label)
        figure.legend(loc="outside upper center", ncols=3)
    panel.invert_yaxis()
    panel.margins(x=0.1)
    panel.grid(False, axis="y")
    panel.set_xlabel("certified radius")
    return figure


@styled()
def estimates(
    table: pd.DataFrame, lower: Array, upper: Array, contradicts: np.ndarray, epsilon: float
) -> Figure:
    """Estimates and their intervals: a panel for each quantity or, if many, each estimate."""
    by_quantity = table.shape[1] <= MOST_NAMED and len(table) > 1
    count = table.shape[1] if by_quantity else min(len(table), MOST_PANELS)
    figure, panels = panel_grid(count, 1 if count <= 3 else 2 if count <= 6 else 3)
    band = f"certified with probability {confidence(epsilon)}"
    for at, panel in enumerate(panels):
        if by_quantity:
            series, low, high, marked = table.iloc[:, at], lower[:, at], upper[:, at], contradicts
            panel.set_title(label_text(table.columns[at]))
        else:
            series, low, high = table.iloc[at], lower[at], upper[at]
            marked = np.full(len(low), contradicts[at])
            panel.set_title(label_text(f"{table.index.name} {table.index[at]}"))
        x, y = axis_positions(panel, series.index), series.to_numpy()
        is_curve = len(y) > MOST_NAMED and not by_quantity
        if is_curve and not marked.any() and np.min(high - low) > 4 * np.ptp(y) > 0:
            wide = f"{band}: {rounded_up(np.max(high - low))} wide, too wide to draw"
            panel.plot([], [], " ", label=wide)
        elif not marked.all():
            _draw_band(panel, x[~marked], y[~marked], low[~marked], high[~marked], band)
        kept = _outline(y, marked)
        labels = "estimate", "contradicts the model", "-" if is_curve else "none"
        draw_points(panel, x[kept], y[kept], marked[kept], *labels)
    figure.supxlabel(label_text(table.index.name) if by_quantity else "quantity", fontsize=9)
    if not by_quantity and len(table) > count:
        figure.supxlabel(f"quantity (the first {count} of {len(table):,} estimates)", fontsize=9)
    return with_legend(figure)


def _draw_band(panel: Axes, x: Array, y: Array, low: Array, high: Array, label: str) -> None:
    """An infinite end runs off the panel. Past what the eye resolves, runs show their hull."""
    finite = np.concatenate([y, low[np.isfinite(low)], high[np.isfinite(high)]])
    spare = 0.15 * (np.ptp(finite) or abs(finite[0]) or 1)
    limits = finite.min() - spare, finite.max() + spare
    if np.isinf([low, high]).any():
        panel.set_ylim(*limits)
    low, high = np.maximum(low, limits[0]), np.minimum(high, limits[1])
    shade: dict[str, Any] = {"color": PALETTE[0], "alpha": 0.25, "label": label}
    if len(x) <= 60:
        panel.vlines(x, low, high, linewidth=min(8, 90 / len(x)), **shade)
        return
    starts = np.arange(0, len(x), -(-len(x) // _MOST_RUNS))
    low, high = np.minimum.reduceat(low, starts), np.maximum.reduceat(high, starts)
    panel.fill_between(x[starts], low, high, step="mid", linewidth=0, **shade)


def _outline(y: Array, marked: np.ndarray) -> np.ndarray:
    """Which points to draw: an even sample, with each run's extremes and its first mark."""
    kept = np.arange(len(y)) % -(-len(y) // MOST_DRAWN) == 0
    length = -(-len(y) // _MOST_RUNS)
    for scores in (y, -y, marked):
        runs = np.pad(scores, (0, -len(y) % length), mode="edge").reshape(-1, length)
        kept[np.minimum(runs.argmax(axis=1) + length * np.arange(len(runs)), len(y) - 1)] = True
    return np.asarray(kept)
