"""Panels, points and legends that the figures of users' own data share."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from certest.common.checks import Array
from certest.common.plots.style import PALETTE, WIDTH, NotebookFigure, plain

MOST_NAMED = 12  # quantities that each get a panel
MOST_PANELS = 6
MOST_DRAWN = 20_000  # points, past which a vector file holds them as a picture
_ROW_HEIGHT = 1.7


def label_text(text: object) -> str:
    """Users' text, as one short line that is no mathtext."""
    line = "".join(letter if letter.isprintable() else " " for letter in str(text))
    return plain(line if len(line) <= 32 else f"{line[:30]}...")


def panel_grid(
    count: int, columns: int, height: float = _ROW_HEIGHT, shared: bool = True
) -> tuple[Figure, list[Axes]]:
    rows = -(-count // columns)
    figure = NotebookFigure(figsize=(WIDTH, 0.7 + height * rows))
    panels = [figure.add_subplot(rows, columns, at + 1) for at in range(count)]
    for panel in panels[1:] if shared else ():
        panel.sharex(panels[0])
    return figure, panels


def axis_positions(panel: Axes, labels: pd.Index) -> Array:
    """Where each label stands on the horizontal axis, with a few of them written there."""
    if isinstance(labels, pd.IntervalIndex):
        edges = axis_positions(panel, pd.Index(np.append(labels.left, labels.right[-1])))
        is_geometric = panel.get_xscale() == "log"
        return np.sqrt(edges[:-1] * edges[1:]) if is_geometric else (edges[:-1] + edges[1:]) / 2
    if labels.dtype.kind in "iuf":
        if _is_geometric(labels.to_numpy(float)):
            panel.set_xscale("log")
        else:
            panel.xaxis.set_major_locator(MaxNLocator(6, integer=labels.dtype.kind != "f"))
        return labels.to_numpy(float)
    step = -(-len(labels) // (MOST_NAMED if len(labels) <= MOST_NAMED else 6))
    names = [label_text(label) for label in labels[::step]]
    slant: dict[str, Any] = {"rotation": 30, "ha": "right"} if len("".join(names)) > 40 else {}
    panel.set_xticks(range(0, len(labels), step), names, **slant)
    panel.set_xlim(-0.5, len(labels) - 0.5)
    return np.arange(len(labels), dtype=float)


def _is_geometric(x: Array) -> bool:
    """Whether positions span a decade, and are spaced more evenly in their logarithm."""
    if len(x) < 3 or not x.max() > 10 * x.min() > 0:
        return False
    linear, geometric = (np.diff(np.sort(each)) / np.ptp(each) for each in (x, np.log(x)))
    return bool(geometric.std() < linear.std())


def draw_points(
    panel: Axes,
    x: Array,
    y: Array,
    marked: np.ndarray,
    label: str = "",
    marked_label: str = "",
    line: str = "none",
    colour: Any = PALETTE[0],
) -> None:
    size = float(np.clip(50 / np.sqrt(len(x)), 0.7, 3.5))
    common: dict[str, Any] = {"rasterized": len(x) > MOST_DRAWN}
    dots: dict[str, Any] = {
        "color": colour,
        "marker": "o",
        "markersize": size,
        "markeredgewidth": 0,
    }
    if not marked.all():
        panel.plot(x[~marked], y[~marked], linestyle=line, label=label, **dots, **common)
    draw_crosses(panel, x, y, marked, marked_label, size + 1)


def pinned(y: Array, marked: np.ndarray) -> Array:
    """`y`, held near the unmarked values, which a gross error would otherwise flatten."""
    usual = y[~marked & np.isfinite(y)]
    if not usual.size or np.ptp(usual) == 0:
        return y
    return np.clip(y, usual.min() - np.ptp(usual), usual.max() + np.ptp(usual))


def draw_crosses(
    panel: Axes, x: Array, y: Array, marked: np.ndarray, label: str, size: float
) -> None:
    """The marked points; a triangle stands for one that is off the scale."""
    shown, beyond = pinned(y, marked), label and f"{label}, off the scale"
    for chosen, marker, text in [
        (marked & (y == shown), "x", label),
        (y > shown, "^", beyond),
        (y < shown, "v", beyond),
    ]:
        if chosen.any():
            look: dict[str, Any] = {"ms": size, "rasterized": len(x) > MOST_DRAWN, "zorder": 1.9}
            panel.plot(x[chosen], shown[chosen], marker, color=PALETTE[3], label=text, **look)


def with_legend(figure: Figure) -> Figure:
    entries: dict[str, Any] = {}
    for panel in figure.axes:
        handles, labels = panel.get_legend_handles_labels()
        entries.update(zip(labels, handles, strict=True))
    columns = max(4, len(entries)) if len("".join(entries)) < 85 else 2
    figure.legend(handles=list(entries.values()), loc="outside upper center", ncols=columns)
    return figure
