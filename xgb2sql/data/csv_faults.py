"""Say why a CSV file could not be read. Each message continues after the file's name."""

import csv
import gzip
import re
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from xgb2sql.common.errors import flag
from xgb2sql.common.text import counted

NOT_CSV = {
    rb"PAR1": "is a Parquet file. Give it a name that ends in .parquet.",
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": (
        "is an Excel workbook or a zip archive. Save the sheet as CSV UTF-8, or unpack it."
    ),
    rb"\xff\xfe|\xfe\xff|[^\0]\0[^\0]\0|\0[^\0]\0[^\0]": "is UTF-16 text. Save it as UTF-8.",
    rb"\x1f\x8b": "is compressed. Give it a name that ends in .csv.gz.",
    rb"ARROW1|\x80[\x02-\x05]|\s*[\[{]\s*[\"{]": "is not CSV. Save the rows as CSV or Parquet.",
}


class Layout(NamedTuple):
    titles: int  # lines above the header
    separator: str
    quote: str
    width: int  # of the header


def opened(path: Path) -> TextIO:
    """A byte that is not UTF-8 becomes a lone surrogate."""
    opener: Any = gzip.open if path.suffix == ".gz" else open
    file: TextIO = opener(path, "rt", encoding="utf-8-sig", errors="surrogateescape", newline="")
    return file


def of_file(path: Path, quote: str | None) -> str | None:
    """`quote` is the character to look for, if one that is never closed could be the cause."""
    with opened(path) as file:
        start = file.read(100).encode(errors="surrogateescape")
        for signature, cause in NOT_CSV.items():
            if re.match(signature, start):
                return cause
        file.seek(0)
        unclosed = 0
        for number, line in enumerate(file, start=1):
            if re.search("[\udc80-\udcff]", line):
                return (
                    f"is not UTF-8 text (see line {number:,}). It may be Windows-1252, as Excel "
                    "writes. Save it as UTF-8."
                )
            if quote and line.count(quote) % 2:
                unclosed = 0 if unclosed else number
    if unclosed:
        return f"has a quote on line {unclosed:,} that is never closed. Mend that line."
    return None


def of_row(path: Path, layout: Layout, row: int) -> str:
    place, cells = _find(path, layout, row)
    remedy = "Mend that line, or remove it if it is a footer."
    if len(cells) > layout.width:
        remedy = (
            f"Put quotes around a text that holds {layout.separator!r}, and write numbers as "
            "1234.5, without a decimal comma."
        )
    found = f": {layout.separator.join(cells)[:60]!r} has {len(cells)}" if cells else ""
    return f"has {counted(layout.width, 'column')}, but not on {place}{found}. {remedy}"


def of_number(path: Path, layout: Layout, column: str, row: int, value: str) -> str:
    remedy = f"Leave a missing value empty, or convert the column with {flag('columns')}."
    if re.fullmatch(r"[-+]?[\d. ]*,[\d,.]+([eE].*)?", value):
        remedy = "Write numbers as 1234.5, without a decimal comma or a thousands separator."
    elif value.lower() == column.lower():
        remedy = "Remove that second header."
    place, _ = _find(path, layout, row)
    return f"has {value[:60]!r} on {place}, where {column!r} needs a number. {remedy}"


def _find(path: Path, layout: Layout, row: int) -> tuple[str, list[str]]:
    """The line of a row, and its cells. Empty lines and quoted line breaks are not rows."""
    with suppress(csv.Error, StopIteration), opened(path) as file:
        lines = islice(file, layout.titles, None)
        reader = csv.reader(lines, delimiter=layout.separator, quotechar=layout.quote)
        cells = next(islice(filter(None, reader), row - 1, None))
        first = layout.titles + reader.line_num - "".join(cells).rstrip().count("\n")
        return f"line {first:,}", cells
    return f"row {row - 1:,}", []
