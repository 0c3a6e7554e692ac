"""--csv and --plot, for the commands whose result is a table."""

import csv
import io
import re
from collections.abc import Callable, Iterable
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from xgb2sql.common.errors import Xgb2SqlError, flag
from xgb2sql.common.files import Destination, Kind, write_files
from xgb2sql.options import FilePath

if TYPE_CHECKING:
    from matplotlib.figure import Figure

CSV = Kind("a CSV file", (".csv",), "(segment,)?(class,)?bin,count,|column,psi,")
PICTURE = Kind("a picture", (".png", ".svg"))
BEFORE, AFTER = "#d55e00", "#0072b2"  # distinct to colour-blind readers too
STYLE = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.titlelocation": "left",
    "axes.titlesize": 11,
    "grid.color": "#ececec",
    "legend.frameon": False,
    "svg.hashsalt": "xgb2sql",  # the same input gives the same bytes
    "text.parse_math": False,  # a label may hold dollar signs
}


class Exports:
    """The files to write. It is made before the scoring, so that a bad path is refused at once."""

    def __init__(self, csv: FilePath | None, plot: FilePath | None, *inputs: object) -> None:
        if csv and plot and Path(csv).resolve() == Path(plot).resolve():
            raise Xgb2SqlError(
                f"{flag('csv')} and {flag('plot')} name the same file. Give each its own."
            )
        self._table = Destination(csv, CSV, *inputs) if csv else None
        self._picture = Destination(plot, PICTURE, *inputs) if plot else None
        if plot and Path(plot).suffix.lower() not in PICTURE.suffixes:
            name = Path(plot).name
            raise Xgb2SqlError(f"{flag('plot')} cannot write {name}. End the name in .png or .svg.")
        if plot and not find_spec("matplotlib"):
            raise Xgb2SqlError(f"{flag('plot')} needs matplotlib: pip install matplotlib")

    def write(self, table: str, draw: "Callable[[Figure], None]") -> None:
        files = {self._table: table.encode()} if self._table else {}
        if self._picture:
            files[self._picture] = _drawn(draw, self._picture.path.suffix.lower()[1:])
        write_files(files)


def csv_text(rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_cell, row) for row in rows)
    return text.getvalue()


def _cell(value: object) -> object:
    """A spreadsheet runs text that starts like a formula, unless an apostrophe comes first."""
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        number = re.fullmatch(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", value)
        return value if number else f"'{value}"
    return format(value, ".9g") if isinstance(value, float) else value


def _drawn(draw: "Callable[[Figure], None]", kind: str) -> bytes:
    import matplotlib.style
    from matplotlib.figure import Figure

    picture = io.BytesIO()
    with matplotlib.style.context(STYLE, after_reset=True):
        figure = Figure(layout="constrained")
        draw(figure)
        metadata = {"Date": None} if kind == "svg" else {}
        figure.savefig(picture, format=kind, dpi=160, metadata=metadata)
    return picture.getvalue()
