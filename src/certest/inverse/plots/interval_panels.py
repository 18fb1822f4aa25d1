"""Draw estimates with their intervals along one axis, on scales that show them."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from certest.common.checks import Array
from certest.common.plots.panels import MOST_DRAWN, MOST_NAMED, axis_positions, draw_points
from certest.common.plots.style import PALETTE
from certest.common.wording import confidence

_MOST_RUNS = 1000
_MOST_BARS = 60
_LOGARITHMIC_RATIO = 20


def certified_label(estimator: Any) -> str:
    """What the intervals of `estimator` are, for a legend."""
    if estimator.notes.get("outdated"):
        return "range of the signal set"
    return f"certified with probability {confidence(estimator.epsilon)}"


def suits_logarithm(values: Array) -> bool:
    """Whether none is negative, and a linear axis would flatten a quarter of the positive ones."""
    positive = values[values > 0]
    if len(positive) < 4 or (values < 0).any():
        return False
    return bool(positive.max() > _LOGARITHMIC_RATIO * np.quantile(positive, 0.25))


def draw_intervals(
    panel: Axes,
    labels: pd.Index,
    estimate: Array,
    lower: Array,
    upper: Array,
    marked: np.ndarray,
    band: str,
    log: bool | None = None,
    is_curve: bool = True,
) -> None:
    """One interval at each label, but none where `marked`. `log` is for the vertical axis."""
    x, sound = axis_positions(panel, labels), ~marked
    if log is None:  # judged on what is known to be positive, since an estimate of 0 may be 1e-9
        log = bool((estimate >= 0).all()) and suits_logarithm(estimate[marked | (lower > 0)])
    if log:
        panel.set_yscale("log")
    if sound.any():
        bottom, top = _view(estimate[sound], lower[sound], upper[sound], log)
        low, high = (np.where(sound, np.clip(end, bottom, top), np.nan) for end in (lower, upper))
        _draw_band(panel, labels, x, low, high, band)
        for beyond, edge, marker in ((upper > top, top, "^"), ((lower < bottom), bottom, "v")):
            if len(x) <= _MOST_BARS and (rows := beyond & sound).any():
                look: dict[str, Any] = {"color": PALETTE[0], "mfc": "white", "clip_on": False}
                label = "interval goes on"
                panel.plot(x[rows], np.full(rows.sum(), edge), marker, label=label, **look)
        if not marked.any():
            panel.set_ylim(bottom, top)
    kept = _outline(estimate, marked)
    line = "-" if is_curve and len(x) > MOST_NAMED and (np.diff(x) > 0).all() else "none"
    names = "estimate", "contradicts the model"
    draw_points(panel, x[kept], estimate[kept], marked[kept], *names, line)


def _view(estimate: Array, lower: Array, upper: Array, log: bool) -> tuple[float, float]:
    """Vertical limits that show part of every interval, and every end that is not far off."""
    values = np.array([estimate, lower, upper])
    if log:
        with np.errstate(divide="ignore"):
            values = np.log10(np.maximum(values, 0))
    estimate, lower, upper = values
    core = np.array([lower.max(), upper.min()])
    core = core[np.isfinite(core)] if np.isfinite(core).any() else estimate[np.isfinite(estimate)]
    if not core.size:
        return 1, 10
    widths = upper[upper > lower] - lower[upper > lower]
    widths = widths[np.isfinite(widths)]
    usual = np.quantile(widths, 0.5, method="lower") if widths.size else np.inf
    reach = max(np.ptp(core) * (0.5 if log else 1), 6 * usual)
    shown = values[
        np.isfinite(values) & (np.abs(values - np.clip(values, core.min(), core.max())) <= reach)
    ]
    spare = 0.08 * (np.ptp(shown) or abs(shown[0]) or 1)
    limits = np.array([shown.min() - spare, shown.max() + spare])
    bottom, top = 10**limits if log else limits
    return bottom, top


def _draw_band(panel: Axes, labels: pd.Index, x: Array, low: Array, high: Array, band: str) -> None:
    """Boxes over bins, bars, or a band. Past what the eye resolves, runs show their hull."""
    shade: dict[str, Any] = {"color": PALETTE[0], "alpha": 0.25, "label": band}
    if isinstance(labels, pd.IntervalIndex):
        edges = np.append(labels.left, labels.right[-1])
        panel.stairs(high, edges, baseline=low, fill=True, **shade)
    elif len(x) <= _MOST_BARS:
        panel.vlines(x, low, high, linewidth=min(8, 160 / len(x)), **shade)
    else:
        order, starts = np.argsort(x), np.arange(0, len(x), -(-len(x) // _MOST_RUNS))
        low, high = np.fmin.reduceat(low[order], starts), np.fmax.reduceat(high[order], starts)
        panel.fill_between(x[order][starts], low, high, step="mid", linewidth=0, **shade)


def _outline(y: Array, marked: np.ndarray) -> np.ndarray:
    """Which points to draw: an even sample, with each run's extremes and its first mark."""
    kept = np.arange(len(y)) % -(-len(y) // MOST_DRAWN) == 0
    length = -(-len(y) // _MOST_RUNS)
    for scores in (y, -y, marked):
        runs = np.pad(scores, (0, -len(y) % length), mode="edge").reshape(-1, length)
        kept[np.minimum(runs.argmax(axis=1) + length * np.arange(len(runs)), len(y) - 1)] = True
    return np.asarray(kept)
