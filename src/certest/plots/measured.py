"""A measured signal, its blurred observation, and the estimates."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from certest.common.plots.style import PALETTE, WIDTH, plain, styled
from certest.common.wording import rounded_up


@styled()
def recoveries(points: list[tuple[dict[str, Any], dict[str, dict[str, Any]]]]) -> Figure:
    """Draw, for each point, the observation and each estimate over the true signal.

    A point is its value on each axis, and its results by estimator and step.
    """
    rows = sum(1 + len(estimators) for _, estimators in points)
    figure = Figure(figsize=(WIDTH, 0.3 + 1.25 * rows))
    panels = iter(np.ravel(figure.subplots(rows, sharex=True, sharey=True)))
    for values, estimators in points:
        answers = {label: results["evaluate"]["example"] for label, results in estimators.items()}
        recovery = next(iter(answers.values()))
        where = "".join(f", {axis} = {value}" for axis, value in values.items())
        curves = [(f"observation{where}", recovery["observation"], "0.1")]
        for place, (label, answer) in enumerate(answers.items()):
            radius = rounded_up(answer["radius"])
            title = f"{label} estimate: error {answer['error']:.1f}, certified radius {radius}"
            curves.append((title, answer["estimate"], PALETTE[place % len(PALETTE)]))
        for title, curve, colour in curves:
            panel, years = next(panels), recovery["years"]
            panel.fill_between(years, recovery["signal"], color="0.82", linewidth=0, label="truth")
            panel.plot(years[: len(curve)], curve, color=colour, linewidth=1)
            panel.set_title(plain(title), loc="left")
            panel.margins(x=0)
    figure.axes[0].legend(loc="upper left")
    figure.axes[-1].set_xlabel("year")
    figure.supylabel("sunspot number", fontsize="medium")
    return figure
