"""The chart: a panel of bars for each headline figure. Less is better in all of them."""

import math
from collections.abc import Sequence
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmarks.kit.figures import Bars, number

COLUMNS = 2
OURS, OTHERS = "#1f6feb", "#afb8c1"


def draw(panels: Sequence[Bars], file: Path) -> None:
    # With a fixed salt and no date, the same figures give the same file.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "tooltare", "font.size": 9}):
        rows = math.ceil(len(panels) / COLUMNS)
        figure = Figure(figsize=(10, 1.9 * rows), layout="constrained")
        for at, bars in enumerate(panels, 1):
            _panel(figure.add_subplot(rows, COLUMNS, at), bars)
        figure.savefig(file, metadata={"Date": None, "Creator": None})


def _panel(axes: Axes, bars: Bars) -> None:
    labels = [label.replace("`", "") for label in bars.values]
    colours = [OURS if label.startswith("tooltare") else OTHERS for label in labels]
    drawn = axes.barh(labels, list(bars.values.values()), color=colours)
    axes.bar_label(drawn, list(map(number, bars.values.values())), padding=3)
    axes.set_title(bars.title, loc="left", fontweight="bold", fontsize=9)
    axes.invert_yaxis()
    axes.margins(x=0.15)
    axes.set_xticks([])
    axes.tick_params(length=0)
    axes.spines[["top", "right", "bottom"]].set_visible(False)
