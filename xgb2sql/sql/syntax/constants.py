"""Rows of constants, as a query."""

import re
from collections.abc import Iterable, Sequence

from sqlglot import exp

from xgb2sql.sql.syntax.dialect import Dialect, raw
from xgb2sql.sql.syntax.query import aliased

ALIAS = "xgb_constants"


def constant_rows(rows: Iterable[Sequence[str]], names: Sequence[str], dialect: Dialect) -> str:
    """With a row to a line."""
    # BigQuery repeats the names in every row, so they are short until the SELECT.
    short = [f"c{i}" if dialect.names_values else f"column{i}" for i in range(1, len(names) + 1)]
    if dialect.values_function:
        # A long whole number would be unsigned, and have no type in common with a negative one.
        wide = dialect.cast("{0[0]}", "BIGINT").format
        cells = ((re.sub(r"^\d{10,}$", wide, cell) for cell in row) for row in rows)
        listed = ",".join(f"\n    ({', '.join(row)})" for row in cells)
        named = ", ".join(aliased(f"{ALIAS}.{c}", n) for c, n in zip(short, names, strict=True))
        return f"SELECT {named} FROM VALUES({listed}) AS {ALIAS}"
    marked = [tuple(map(raw, (f"\0{first}", *rest))) for first, *rest in rows]
    values = exp.values(marked, ALIAS, short if dialect.names_values else None)
    query = exp.select(*map(raw, map(aliased, short, names)), copy=False).from_(values, copy=False)
    return re.sub(r" ?((?:STRUCT)?\(|SELECT )\0", r"\n    \1", dialect.sql(query))
