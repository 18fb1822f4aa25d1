"""The figures of the command line's --plot."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from certest.common.checks import Array
from certest.common.wording import rounded_up
from certest.plots.style import PALETTE, WIDTH, plain, styled

MOST_NAMED = 12  # quantities that each get a panel
MOST_PANELS = 6
MOST_DRAWN = 20_000  # points, past which a vector file holds them as a picture
_ROW_HEIGHT = 1.7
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
def estimates(table: pd.DataFrame, reach: Array, contradicts: np.ndarray, epsilon: float) -> Figure:
    """Estimates within +- `reach`: a panel for each quantity or, if many, each estimate."""
    by_quantity = table.shape[1] <= MOST_NAMED and len(table) > 1
    count = table.shape[1] if by_quantity else min(len(table), MOST_PANELS)
    figure, panels = _grid(count, 1 if count <= 3 else 2 if count <= 6 else 3)
    band = f"certified with probability {100 * (1 - epsilon):.10g}%"
    for at, panel in enumerate(panels):
        if by_quantity:
            series, width, marked = table.iloc[:, at], reach[at], contradicts
            panel.set_title(_name(table.columns[at]))
        else:
            series, width, marked = table.iloc[at], reach, np.full(len(reach), contradicts[at])
            panel.set_title(_name(f"{table.index.name} {table.index[at]}"))
        x, y = _positions(panel, series.index), series.to_numpy()
        low, high = (np.where(marked, np.nan, y + sign * width) for sign in (-1, 1))
        shade: dict[str, Any] = {"color": PALETTE[0], "alpha": 0.25, "label": band}
        if marked.all():
            shade["label"] = None
        if len(y) > MOST_NAMED and not by_quantity and np.min(width) > np.ptp(y) > 0:
            wide = f"{band}: within {rounded_up(np.max(width))}, too wide to draw"
            panel.plot([], [], " ", label=shade["label"] and wide)
        elif len(x) <= 60:
            panel.vlines(x, low, high, linewidth=min(8, 90 / len(x)), **shade)
        else:
            panel.fill_between(x, low, high, linewidth=0, rasterized=len(x) > MOST_DRAWN, **shade)
        line = "none" if by_quantity or len(x) <= MOST_NAMED else "-"
        _points(panel, x, y, marked, "estimate", "contradicts the model", line)
    figure.supxlabel(_name(table.index.name) if by_quantity else "quantity", fontsize=9)
    if not by_quantity and len(table) > count:
        figure.supxlabel(f"quantity (the first {count} of {len(table):,} estimates)", fontsize=9)
    return _with_legend(figure)


@styled()
def regression(
    X: pd.DataFrame,
    y: pd.DataFrame,
    residuals: pd.DataFrame,
    flagged: np.ndarray,
    leverages: Array,
) -> Figure:
    """For each response, the fit, and the residuals against leverage."""
    figure, panels = _grid(2 * min(y.shape[1], MOST_PANELS), 2, height=2.4, shared=False)
    for at, (left, right) in enumerate(zip(panels[::2], panels[1::2], strict=True)):
        name, observed = _name(y.columns[at]), y.iloc[:, at].to_numpy()
        errors = residuals.iloc[:, at].to_numpy()
        fitted = observed - errors
        x = X.iloc[:, 0].to_numpy() if X.shape[1] == 1 else fitted
        ends = [x.argmin(), x.argmax()]
        left.plot(x[ends], fitted[ends], color="0.3", label="fit")
        _points(left, x, observed, flagged, "row", "treated as an outlier")
        left.set(xlabel=_name(X.columns[0]) if X.shape[1] == 1 else f"fitted {name}", ylabel=name)
        known = np.isfinite(leverages).all()
        right.axhline(0, color="0.3")
        _points(right, leverages if known else fitted, errors, flagged)
        right.set(xlabel="leverage" if known else f"fitted {name}", ylabel=f"residual of {name}")
    return _with_legend(figure)


@styled()
def identification(
    measured: pd.DataFrame, simulated: pd.DataFrame, residuals: pd.DataFrame, flagged: np.ndarray
) -> Figure:
    """For each output, the record beside a free run of the model, and the equations' residuals."""
    figure, panels = _grid(2 * min(measured.shape[1], MOST_PANELS), 1, height=1.4)
    joined = measured.index.nlevels > 1
    x: Any = np.arange(len(measured)) if joined else measured.index.to_numpy()
    thin: dict[str, Any] = {"linewidth": 0.7, "rasterized": len(x) > MOST_DRAWN}
    for at, (upper, lower) in enumerate(zip(panels[::2], panels[1::2], strict=True)):
        errors = residuals.iloc[:, at].to_numpy()
        record = _pinned(measured.iloc[:, at].to_numpy(), flagged)
        upper.plot(x, record, color="0.45", label="measured", **thin)
        (low, high), run = upper.get_ylim(), simulated.iloc[:, at].to_numpy()
        # An unstable run must not flatten the record.
        run = np.where(np.abs(run - (low + high) / 2) <= high - low, run, np.nan)
        upper.plot(x, run, color=PALETTE[0], label="model, from the inputs alone", **thin)
        lower.plot(x, _pinned(errors, flagged), color="0.45", **thin)
        _crosses(lower, x, errors, flagged, "treated as an outlier", 4)
        upper.set_ylabel(_name(measured.columns[at]))
        lower.set_ylabel("one-step residual")
    panels[-1].set_xlabel("equation, over all records" if joined else _name(measured.index.name))
    figure.align_ylabels()
    return _with_legend(figure)


def _name(text: object) -> str:
    """Users' text, as one short line that is no mathtext."""
    line = "".join(letter if letter.isprintable() else " " for letter in str(text))
    return plain(line if len(line) <= 32 else f"{line[:30]}...")


def _grid(
    count: int, columns: int, height: float = _ROW_HEIGHT, shared: bool = True
) -> tuple[Figure, list[Axes]]:
    rows = -(-count // columns)
    figure = Figure(figsize=(WIDTH, 0.7 + height * rows))
    panels = [figure.add_subplot(rows, columns, at + 1) for at in range(count)]
    for panel in panels[1:] if shared else ():
        panel.sharex(panels[0])
    return figure, panels


def _positions(panel: Axes, labels: pd.Index) -> Array:
    """Where each label stands on the horizontal axis, with a few of them written there."""
    if labels.dtype.kind in "iuf":
        panel.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        return labels.to_numpy(float)
    step = -(-len(labels) // (MOST_NAMED if len(labels) <= MOST_NAMED else 6))
    names = [_name(label) for label in labels[::step]]
    slant: dict[str, Any] = {"rotation": 30, "ha": "right"} if len("".join(names)) > 40 else {}
    panel.set_xticks(range(0, len(labels), step), names, **slant)
    panel.set_xlim(-0.5, len(labels) - 0.5)
    return np.arange(len(labels), dtype=float)


def _points(
    panel: Axes,
    x: Array,
    y: Array,
    marked: np.ndarray,
    label: str = "",
    marked_label: str = "",
    line: str = "none",
) -> None:
    size = float(np.clip(50 / np.sqrt(len(x)), 0.7, 3.5))
    common: dict[str, Any] = {"rasterized": len(x) > MOST_DRAWN}
    dots: dict[str, Any] = {
        "color": PALETTE[0],
        "marker": "o",
        "markersize": size,
        "markeredgewidth": 0,
    }
    if not marked.all():
        panel.plot(x[~marked], y[~marked], linestyle=line, label=label, **dots, **common)
    _crosses(panel, x, y, marked, marked_label, size + 1)


def _pinned(y: Array, marked: np.ndarray) -> Array:
    """`y`, held near the unmarked values, which a gross error would otherwise flatten."""
    usual = y[~marked & np.isfinite(y)]
    if not usual.size or np.ptp(usual) == 0:
        return y
    return np.clip(y, usual.min() - np.ptp(usual), usual.max() + np.ptp(usual))


def _crosses(panel: Axes, x: Array, y: Array, marked: np.ndarray, label: str, size: float) -> None:
    """The marked points; a triangle stands for one that is off the scale."""
    shown, beyond = _pinned(y, marked), label and f"{label}, off the scale"
    for chosen, marker, text in [
        (marked & (y == shown), "x", label),
        (y > shown, "^", beyond),
        (y < shown, "v", beyond),
    ]:
        if chosen.any():
            look: dict[str, Any] = {"ms": size, "rasterized": len(x) > MOST_DRAWN, "zorder": 1.9}
            panel.plot(x[chosen], shown[chosen], marker, color=PALETTE[3], label=text, **look)


def _with_legend(figure: Figure) -> Figure:
    entries: dict[str, Any] = {}
    for panel in figure.axes:
        handles, labels = panel.get_legend_handles_labels()
        entries.update(zip(labels, handles, strict=True))
    columns = 4 if len("".join(entries)) < 85 else 2
    figure.legend(handles=list(entries.values()), loc="outside upper center", ncols=columns)
    return figure
