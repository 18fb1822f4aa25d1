"""The look that all published figures share, and saving them with identical bytes."""

from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import Any

import matplotlib as mpl
from cycler import cycler
from matplotlib.figure import Figure

WIDTH = 6.5  # inches: the report's text width, so that 9-point labels print as 9 points
PALETTE = [  # colours that colour-blind readers can tell apart
    *("#0173b2", "#de8f05", "#029e73", "#d55e00", "#cc78bc"),
    *("#ca9161", "#fbafe4", "#949494", "#ece133", "#56b4e9"),
]
TIGHT_LEGEND: dict[str, Any] = {"columnspacing": 1.2, "handlelength": 1.6, "handletextpad": 0.5}

_STYLE: dict[Any, Any] = {
    **dict.fromkeys(
        ("axes.edgecolor", "axes.labelcolor", "text.color", "xtick.color", "ytick.color"), "0.15"
    ),
    "axes.axisbelow": True,
    "axes.grid": True,
    "axes.linewidth": 0.6,
    "axes.prop_cycle": cycler(color=PALETTE),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 9,
    "figure.constrained_layout.use": True,
    "font.family": "STIXGeneral",  # ships with matplotlib, so no system font is involved
    "font.size": 9,
    "grid.color": "0.92",
    "grid.linewidth": 0.5,
    "legend.frameon": False,
    "lines.linewidth": 1.2,
    "lines.markersize": 4,
    "lines.solid_capstyle": "round",
    "mathtext.fontset": "stix",
    "patch.edgecolor": "white",
    "patch.force_edgecolor": True,
    "pdf.fonttype": 42,
    "svg.hashsalt": "certest",
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
}
_UNDATED = {".svg": {"Date": None}, ".pdf": {"CreationDate": None}}


@contextmanager
def styled() -> Iterator[None]:
    """Apply the style, whatever the user's matplotlibrc says. Use it as `@styled()`."""
    with mpl.rc_context():
        mpl.rcdefaults()
        mpl.rcParams.update(_STYLE)
        yield


class NotebookFigure(Figure):
    """A figure that a notebook shows even if pyplot was never loaded."""

    @styled()
    def _repr_png_(self) -> bytes:
        picture = BytesIO()
        self.savefig(picture, format="png", dpi=130)
        return picture.getvalue()


@styled()
def save(path: Path, figure: Figure) -> None:
    """Write `figure` in the format that the suffix of `path` names, with no date in it."""
    figure.savefig(path, dpi=200, metadata=_UNDATED.get(path.suffix))


def plain(label: object) -> str:
    """Escape a user's text: matplotlib would read it as a formula between two dollar signs."""
    return str(label).replace("$", r"\$")
