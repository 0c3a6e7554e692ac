"""Read a CSV file with DuckDB: first as plain cells, which are checked, and then with types.

DuckDB takes mixed line ends only when it is not strict, and then it says nothing of a row with too
many cells. So each row is read with spare cells. A cell that the row lacks is then NULL, and an
empty one is the empty text.
"""

import glob
import re
import zlib
from collections.abc import Collection, Iterable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import duckdb

from xgb2sql.common.errors import Xgb2SqlError
from xgb2sql.data import csv_faults
from xgb2sql.data.needs import LackingColumns, Need, positions
from xgb2sql.engines.duck import DUCKDB, KEY, Connection

MISSING = frozenset(["NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", r"\N", "NaN", "nan"])
# Left to guess, DuckDB drops the rows that start with # if one line looks like a comment.
# A folder named a=1 would replace the column a.
PLAIN = "comment = '', hive_partitioning = false"
QUOTED = """quote = '"', escape = '"'"""
TOP_LINES = 50  # among which the header is looked for
LINES_FOR_QUOTES = 20_000  # from which the kind of quotes is told
CELLS = "xgb_cells"


def relation(
    connection: Connection, path: Path, needs: Sequence[Need], features: int, scratch: Path
) -> str:
    """SQL for the needed columns, under the needed names. The model has so many `features`."""
    try:
        try:
            return _relation(connection, path, needs, features, scratch / "cells.csv")
        except (duckdb.Error, LackingColumns) as error:
            if cause := csv_faults.of_file(path, '"' if isinstance(error, duckdb.Error) else None):
                raise Xgb2SqlError(f"{path} {cause}") from None
            raise
    except (OSError, EOFError, zlib.error) as error:
        raise Xgb2SqlError(f"Cannot read {path}: {error}. Copy it again.") from None


def _relation(
    connection: Connection, path: Path, needs: Sequence[Need], features: int, copy: Path
) -> str:
    reader, layout, names = _cell_reader(connection, path, needs)
    found = positions(needs, names, str(path))
    values = [f"{_cleaned(need, i, names[i])} AS v{n}" for n, (need, i) in enumerate(found.items())]
    rows = _rows(reader, layout.width, features, values)
    connection.execute(f"COPY ({rows}) TO {DUCKDB.label(str(copy))} (HEADER)")
    connection.execute(f"CREATE TABLE {CELLS} AS FROM {_typed_reader(connection, found, copy)}")
    if cause := _fault(connection, path, layout, found):
        raise Xgb2SqlError(f"{path} {cause}")
    named = [f"v{n} AS {DUCKDB.identifier(need.name)}" for n, need in enumerate(found)]
    return f"(SELECT {', '.join(named) or 'NULL'} FROM {CELLS})"


def _rows(reader: str, width: int, features: int, values: Sequence[str]) -> str:
    """A query for the rows that are not blank, with their numbers and flaws."""
    last, cells = f"c{width - 1}", ", ".join(f"c{i}" for i in range(width + 2))
    flaws = [
        f"({last} IS NULL OR TRIM(c{width}) > '' OR c{width + 1} IS NOT NULL) IS TRUE AS ragged",
        f"c{width} IS NOT NULL AS has_spare",
        f"CONTAINS({last}, chr(10)) IS TRUE AS spans_lines",
    ]
    # In a file of features alone, a row of empty cells is a real row whose values are all missing.
    evident = f"{last} IS NOT NULL" if width <= features else f"{last} > '!'"
    return f"""
        SELECT {", ".join([KEY, *flaws, *values])}
        FROM (SELECT ROW_NUMBER() OVER () AS {KEY}, * FROM {reader})
        WHERE {KEY} > 1 AND IF({evident}, TRUE, REGEXP_MATCHES(CONCAT({cells}), '\\S'))
    """


def _fault(
    connection: Connection, path: Path, layout: csv_faults.Layout, needs: Iterable[Need]
) -> str | None:
    def first(query: str) -> tuple[Any, ...] | None:
        return connection.execute(f"{query} LIMIT 1").fetchone()

    # A separator may end every row. Where it ends only some, a text may hold one without quotes.
    is_usual = first(f"SELECT 2 * COUNT_IF(has_spare AND NOT ragged) > COUNT(*) FROM {CELLS}")
    spare = is_usual == (True,)
    if row := first(f"SELECT {KEY} FROM {CELLS} WHERE ragged OR has_spare <> {spare}"):
        return csv_faults.of_row(path, layout._replace(width=layout.width + spare), row[0])
    # A quote that is never closed makes one cell of the rest of the file.
    suspect = first(f"SELECT spans_lines FROM {CELLS} ORDER BY {KEY} DESC") == (True,)
    if suspect and (cause := csv_faults.of_file(path, layout.quote)):
        return cause
    texts = _columns_of_type(connection, CELLS, "VARCHAR")
    for n, need in enumerate(needs):
        if need.kind == "number" and f"v{n}" in texts:
            odd = f"v{n} IS NOT NULL AND TRY_CAST(v{n} AS DOUBLE) IS NULL"
            if row := first(f"SELECT {KEY}, v{n} FROM {CELLS} WHERE {odd}"):
                return csv_faults.of_number(path, layout, need.name, *row)
    return None


def _cell_reader(
    connection: Connection, path: Path, needs: Sequence[Need]
) -> tuple[str, csv_faults.Layout, list[str]]:
    titles = _lines_above_header(path, needs)
    file = (
        f"{DUCKDB.label(glob.escape(str(path.resolve())))}, {PLAIN}, skip = {titles}, "
        "strict_mode = false"
    )
    # With these settings DuckDB goes by the header, and no odd row or quoted comma misleads it.
    [(separator, most)] = connection.execute(
        f"SELECT Delimiter, LEN(Columns) FROM sniff_csv({file}, quote = '', escape = '', "
        "header = true, all_varchar = true, ignore_errors = true)"
    ).fetchall()
    columns = ", ".join(f"c{i}: 'VARCHAR'" for i in range(most + 2))
    quote = _quote(path, titles, separator, needs)
    reader = (
        f"read_csv({file}, auto_detect = false, header = false, "
        f"quote = {DUCKDB.label(quote)}, escape = {DUCKDB.label(quote)}, "
        f"delim = {DUCKDB.label(separator)}, columns = {{{columns}}}, "
        "null_padding = true, parallel = false, nullstr = chr(1))"
    )
    header = connection.execute(f"FROM {reader} LIMIT 1").fetchone()
    if header is None:
        raise Xgb2SqlError(f"{path} is empty. Export the rows again.")
    names = [name for name in header[:most] if name is not None]
    return reader, csv_faults.Layout(titles, separator, quote, len(names)), names


def _lines_above_header(path: Path, needs: Sequence[Need]) -> int:
    """The header is the line that names the most of the needed columns."""
    names = {need.name.strip(" \"'").lower() for need in needs}
    with csv_faults.opened(path) as file:
        top = [re.split("[,;|\t]", line.lower()) for line in islice(file, TOP_LINES)]
    named = [len(names.intersection(cell.strip(" \"'\r\n") for cell in cells)) for cells in top]
    return named.index(max(named)) if named else 0


def _quote(path: Path, titles: int, separator: str, needs: Sequence[Need]) -> str:
    """Single quotes, if they enclose some cells and no other cell starts with a quote.

    They are part of the text if the model has them in a name or label, as pandas would leave them.
    """
    if any(text.startswith("'") for need in needs for text in (need.name, *need.texts)):
        return '"'
    with csv_faults.opened(path) as file:
        top = "".join(islice(file, titles, LINES_FOR_QUOTES))
    within = rf"[^{re.escape(separator)}\r\n]"
    rest, enclosed = re.subn(rf"(?<!{within}) ?'(?:[^'\r\n]|'')*+'(?!{within})", "", top)
    return "'" if enclosed and not re.search(rf"(?<!{within}) ?['\"]", rest) else '"'


def _cleaned(need: Need, position: int, heading: str) -> str:
    """The cell, emptied if it means missing. A text that the model knows stays, even NA.

    One call does that, since DuckDB takes minutes to plan a CASE for each of a thousand columns.
    """
    cell = value = f"c{position}"
    if heading.startswith(" "):  # so a space follows each separator
        value = f"REGEXP_REPLACE({cell}, '^ ', '')"
        if spaced := sorted(text for text in need.texts if text.startswith(" ")):
            value = f"IF({cell} IN ({', '.join(map(DUCKDB.label, spaced))}), {cell}, {value})"
    missing = "|".join(map(re.escape, sorted(MISSING - need.texts)))
    pattern = f"^ *({missing})? *$" if need.kind == "number" else f"^({missing})$"
    return f"REGEXP_REPLACE({value}, {DUCKDB.label(pattern)}, '')"


def _typed_reader(connection: Connection, needs: Collection[Need], copy: Path) -> str:
    """Only its CSV reader has DuckDB choose types, so the clean cells go through it again."""
    file = DUCKDB.label(glob.escape(str(copy)))
    reader = f"read_csv({file}, {PLAIN}, {QUOTED}, header = true, delim = ',', sample_size = -1"
    texts = {f"v{n}" for n, need in enumerate(needs) if need.kind == "text"}
    # DuckDB would read the texts yes and no, which an expression compares, as booleans.
    if compared := {f"v{n}" for n, need in enumerate(needs) if need.texts} - texts:
        texts |= compared & _columns_of_type(connection, f"{reader})", "BOOLEAN")
    types = ", ".join(
        [
            "ragged: 'BOOLEAN'",
            "has_spare: 'BOOLEAN'",
            *(f"{name}: 'VARCHAR'" for name in sorted(texts)),
        ]
    )
    return f"{reader}, types = {{{types}}})"


def _columns_of_type(connection: Connection, relation: str, wanted: str) -> set[str]:
    described = connection.execute(f"DESCRIBE FROM {relation}").fetchall()
    return {name for name, kind, *_ in described if kind == wanted}
