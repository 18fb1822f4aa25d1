"""Certified radii beside the errors that they bound, over a sweep."""

from collections.abc import Iterator
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import LogLocator, NullFormatter

from certest.common.plots.style import PALETTE, TIGHT_LEGEND, WIDTH, plain, styled
from certest.common.wording import rounded_up

MOST_PANELS = 6
MOST_MARKED_POINTS = 12
MARKERS = "osD^vP"
SYMBOLS = {"gamma": r"$\gamma$", "sigma": r"$\sigma$", "epsilon": r"$\epsilon$", "n": "$n$"}

WORST_LABEL = "error quantile at the worst signal found"
RADIUS: dict[str, Any] = {"linewidth": 1.8, "solid_capstyle": "butt"}
RMS_BOUND: dict[str, Any] = {"linewidth": 1.8, "linestyle": (0, (1.5, 0.8))}
WORST: dict[str, Any] = {"marker": "x", "linestyle": "none", "markeredgewidth": 0.9}
INK: dict[str, Any] = {"color": "0.15"}
TRIVIAL: dict[str, Any] = {"color": "0.45", "linewidth": 0.7, "linestyle": ":", "zorder": 1}


@styled()
def errors(table: pd.DataFrame, axes: list[str]) -> Figure:
    """Draw each estimator's errors as a box, with its bound as a bar, at each value of an axis.

    Whiskers end at the 5th and 95th percentiles.
    """
    figure, colours = Figure(), _colours(table)
    width = 0.8 / len(colours)
    offsets = {label: (place + 0.5) * width - 0.4 for place, label in enumerate(colours)}
    for panel, rows, x in _panels(figure, table, axes):
        places, values = pd.factorize(rows[x])
        for place, row in zip(places, rows.to_dict("records"), strict=True):
            label = row["estimator"]
            _draw_box(panel, row, place + offsets[label], 0.8 * width, colours[label])
            panel.plot([place - 0.5, place + 0.5], [row["trivial_radius"]] * 2, **TRIVIAL)
        panel.set_xticks(range(len(values)), [_text(value) for value in values])
        panel.set_xlim(-0.5, len(values) - 0.5)
        panel.grid(False, axis="x")
    keys = {"certified radius": RADIUS}
    if "rms_bound" in table:
        keys["r.m.s. bound"] = RMS_BOUND
    if "worst_quantile" in table:
        keys[WORST_LABEL] = WORST
    boxes = [Patch(color=colour, label=plain(label)) for label, colour in colours.items()]
    _finish(figure, boxes, keys)
    return figure


@styled()
def bars(table: pd.DataFrame, axes: list[str]) -> Figure:
    """Draw a panel for each point, with a bar for each estimator's radius, on a linear scale."""
    groups = _groups(table, axes)
    colours = _colours(table)
    columns = min(table[axes[-1]].nunique(), 4) if axes else 1
    lines = -(-len(groups) // columns)
    figure = Figure(figsize=(WIDTH, 0.3 + lines * (0.55 + 0.17 * len(colours))))
    for place, (values, rows) in enumerate(groups):
        panel, heights = figure.add_subplot(lines, columns, place + 1), np.arange(len(rows))
        drawn = panel.barh(heights, rows["radius"], 0.72, color=list(colours.values()))
        panel.bar_label(drawn, fmt=rounded_up, padding=3, fontsize="small")
        if "worst_quantile" in rows:
            panel.plot(rows["worst_quantile"], heights, color="0.1", **WORST)
        panel.set_yticks(heights, [plain(label) for label in colours])
        panel.tick_params(axis="y", left=False, labelleft=place % columns == 0)
        panel.set(title=_settings(axes, values), xlim=(0, 1.3 * rows["radius"].max()))
        panel.locator_params(axis="x", nbins=4)
        panel.xaxis.set_major_formatter("{x:g}")
        panel.invert_yaxis()
        panel.grid(False, axis="y")
    keys: list[Artist] = [Patch(color="0.7", label="certified radius")]
    if "worst_quantile" in table:
        keys.append(Line2D([], [], color="0.1", label=WORST_LABEL, **WORST))
    figure.legend(handles=keys, loc="outside lower center", ncols=2)
    return figure


@styled()
def radii(table: pd.DataFrame, axes: list[str]) -> Figure:
    """Draw each estimator's radius along an axis, and the worst quantile that the audit found."""
    figure, colours = Figure(), _colours(table)
    styles: dict[str, dict[str, Any]] = {
        label: {"color": colour, "marker": MARKERS[place % len(MARKERS)]}
        for place, (label, colour) in enumerate(colours.items())
    }
    dashed: dict[str, Any] = {"linestyle": "--", "linewidth": 0.8, "markerfacecolor": "white"}
    for panel, rows, x in _panels(figure, table, axes, MOST_PANELS):
        for _, curve in _groups(rows, ["estimator", *axes[:-1]]):
            style = styles[curve["estimator"].iloc[0]]
            if len(curve) > MOST_MARKED_POINTS:
                style = style | {"marker": ""}
            panel.plot(curve[x], curve["radius"], **style)
            if "worst_quantile" in curve:
                panel.plot(curve[x], curve["worst_quantile"], zorder=1.5, **style, **dashed)
        trivial = rows.groupby(x, sort=False)["trivial_radius"].max()
        panel.plot(trivial.index, trivial, **TRIVIAL)
        if rows[x].dtype.kind in "if" and 0 < 8 * rows[x].min() <= rows[x].max():
            panel.set_xscale("log")
    keys: dict[str, dict[str, Any]] = {"certified radius": {}}
    if "worst_quantile" in table:
        keys[WORST_LABEL] = dashed
    lines = [Line2D([], [], label=plain(label), **style) for label, style in styles.items()]
    _finish(figure, lines, keys)
    return figure


def _colours(table: pd.DataFrame) -> dict[str, Any]:
    return dict(zip(table["estimator"].unique(), cycle(PALETTE)))


def _groups(table: pd.DataFrame, axes: list[str]) -> list[tuple[Any, pd.DataFrame]]:
    return list(table.groupby(axes, sort=False, dropna=False)) if axes else [((), table)]


def _panels(
    figure: Figure, table: pd.DataFrame, axes: list[str], most: float = np.inf
) -> Iterator[tuple[Axes, pd.DataFrame, str]]:
    """Yield a panel for each combination of the other axes, its rows, and the last axis's name.

    More than `most` combinations share one panel.
    """
    *others, x = axes or [""]
    if not axes:
        table = table.assign(**{x: ""})
    groups = [(_settings(others, values), rows) for values, rows in _groups(table, others)]
    if len(groups) > most:
        groups = [(f"one curve for each {' and '.join(map(_name, others))}", table)]
    lines = -(-len(groups) // 3)
    figure.set_size_inches(WIDTH, 0.7 + 2.0 * lines)
    for place, (title, rows) in enumerate(groups, start=1):
        shared = figure.axes[0] if figure.axes else None
        panel = figure.add_subplot(lines, -(-len(groups) // lines), place, sharey=shared)
        panel.set(title=title, xlabel=_name(x), yscale="log")
        yield panel, rows, x


def _draw_box(panel: Axes, row: dict[Any, Any], x: float, width: float, colour: Any) -> None:
    names = {"whislo": 5, "q1": 25, "med": 50, "q3": 75, "whishi": 95}
    line = {"color": "0.15", "linewidth": 0.6}
    panel.bxp(
        [{name: row[f"error_p{percent:02}"] for name, percent in names.items()}],
        positions=[x],
        widths=0.7 * width,
        patch_artist=True,
        showfliers=False,
        manage_ticks=False,
        boxprops={"facecolor": colour, "edgecolor": "0.15", "linewidth": 0.6},
        medianprops=line,
        whiskerprops=line,
        capprops=line,
    )
    rms = row.get("rms_bound", np.nan)
    bound, style = (row["radius"], RADIUS) if np.isnan(rms) else (rms, RMS_BOUND)
    panel.plot([x - width / 2, x + width / 2], [bound] * 2, color=colour, **style)
    if "worst_quantile" in row and np.isnan(rms):
        panel.plot(x, row["worst_quantile"], color="0.15", markersize=3.5, **WORST)


def _finish(figure: Figure, estimators: list[Any], keys: dict[str, dict[str, Any]]) -> None:
    """Label the shared logarithmic axis, and add the legends."""
    first = figure.axes[0]
    bottom, top = first.get_ylim()
    first.set_ylabel("error")
    first.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if top < 500 * bottom else (1,)))
    first.yaxis.set_major_formatter("{x:g}")
    first.yaxis.set_minor_formatter(NullFormatter())
    keys = keys | {"radius with no data": TRIVIAL}
    marks: list[Artist] = [
        Line2D([], [], label=name, **(INK | style)) for name, style in keys.items()
    ]
    columns = len(estimators) if len(estimators) <= 5 else 3
    figure.legend(handles=estimators, loc="outside upper center", ncols=columns, **TIGHT_LEGEND)
    figure.legend(handles=marks, loc="outside lower center", ncols=len(marks), **TIGHT_LEGEND)


def _settings(axes: list[str], values: tuple[Any, ...]) -> str:
    return ", ".join(f"{_name(a)} = {_text(v)}" for a, v in zip(axes, values, strict=True))


def _name(axis: str) -> str:
    return SYMBOLS.get(axis, axis.replace("_", " "))


def _text(value: Any) -> str:
    return f"{value:g}" if isinstance(value, float) else plain(value)
