"""Draw the columns that drifted most, with matplotlib."""

import math
from typing import TYPE_CHECKING

from xgb2sql.reports.drift.result import Drift
from xgb2sql.reports.exports import AFTER

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_PANELS, ACROSS = 12, 3
REFERENCE = "#bbbbbb"


def draw(drift: Drift, figure: "Figure") -> None:
    columns = drift.columns[:MAX_PANELS]
    across, down = min(len(columns), ACROSS), math.ceil(len(columns) / ACROSS)
    figure.set_size_inches(max(4.6 * across, 7), 3.4 * down + 0.6)
    for place, column in enumerate(columns, start=1):
        axes = figure.add_subplot(down, across, place)
        bins = [each for each in column.bins if each.share or each.share_reference]
        places = range(len(bins))
        then, now = [b.share_reference for b in bins], [b.share for b in bins]
        axes.bar(places, then, -0.4, align="edge", color=REFERENCE, label="reference")
        axes.bar(places, now, 0.4, align="edge", color=AFTER, label="now")
        axes.set_xticks(places, [b.bin[:24] for b in bins], rotation=45, ha="right", fontsize=7)
        axes.grid(axis="x", visible=False)
        axes.set_title(f"{column.column[:32]} (PSI {column.psi:.3f})")
        if place == 1:
            figure.legend(loc="outside lower center", ncols=2)
    figure.supylabel("Share of rows")
    title = f"Drift of {drift.rows:,} rows from {drift.reference_rows:,}, the worst columns first"
    figure.suptitle(title, fontweight="bold")
