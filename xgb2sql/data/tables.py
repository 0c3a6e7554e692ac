"""The needed columns of a file, a folder or a table in memory, as a table in our DuckDB."""

import glob
import tempfile
from collections.abc import Iterator, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from xgb2sql.common.errors import Xgb2SqlError
from xgb2sql.common.files import PARQUET_SUFFIXES
from xgb2sql.data import csv_files
from xgb2sql.data.needs import Need, positions
from xgb2sql.engines.duck import DUCKDB, KEY, TABLE, Connection
from xgb2sql.options import Data

GIVEN = "xgb_given"
AS_OBJECTS = "category", "str", "period", "interval"  # types of pandas that DuckDB cannot take


def name_of(data: Data) -> str:
    return str(data) if isinstance(data, str | PathLike) else f"the {type(data).__name__}"


def create(connection: Connection, data: Data, needs: Sequence[Need], order: Sequence[str]) -> int:
    """Make TABLE, with a KEY that counts from 1, and return the number of rows.

    `order` names the columns of an array.
    """
    with tempfile.TemporaryDirectory() as scratch:
        relation = _relation(connection, data, needs, order, Path(scratch))
        connection.execute(
            f"CREATE TABLE {TABLE} AS SELECT ROW_NUMBER() OVER () AS {KEY}, * FROM {relation}"
        )
    connection.execute(f"DROP TABLE IF EXISTS {csv_files.CELLS}")
    [(count,)] = connection.execute(f"SELECT COUNT(*) FROM {TABLE}").fetchall()
    if not count:
        raise Xgb2SqlError(f"{name_of(data)} has no rows. Export them again.")
    return int(count)


def _relation(
    connection: Connection, data: Data, needs: Sequence[Need], order: Sequence[str], scratch: Path
) -> str:
    if hasattr(data, "iloc") and data.ndim == 2:
        return _frame(connection, data, needs)
    if not isinstance(data, str | PathLike):
        relation, names = GIVEN, _register(connection, data, order)
    elif (path := Path(data)).is_dir():
        relation, names = _parquet(connection, _parts(path))
    elif not path.is_file():
        raise Xgb2SqlError(f"There is no file {path}. Give a CSV or Parquet file.")
    elif not path.stat().st_size:
        raise Xgb2SqlError(f"{path} is empty. Export the rows again.")
    elif path.suffix.lower() in PARQUET_SUFFIXES:
        relation, names = _parquet(connection, [path])
    else:
        return csv_files.relation(connection, path, needs, len(order), scratch)
    # By position, since DuckDB renames the later of income and Income.
    found = positions(needs, names, name_of(data))
    named = [f"#{i + 1} AS {DUCKDB.identifier(need.name)}" for need, i in found.items()]
    return f"(SELECT {', '.join(named) or 'NULL'} FROM {relation})"


def _frame(connection: Connection, frame: Any, needs: Sequence[Need]) -> str:
    """DuckDB does not know all of pandas's types, so it sees only the needed columns."""
    found = positions(needs, list(map(str, frame.columns)), name_of(frame))
    own = frame.iloc[:, list(found.values())].set_axis([need.name for need in found], axis=1)
    odd = [name for name, kind in own.dtypes.items() if str(kind).split("[")[0] in AS_OBJECTS]
    # DuckDB takes no frame without columns.
    connection.register(
        GIVEN, own.astype(dict.fromkeys(odd, object)) if found else own.assign(xgb_any=0)
    )
    return GIVEN


def _register(connection: Connection, data: Any, order: Sequence[str]) -> list[str]:
    """Make a table in memory known as GIVEN, and return its columns' own names."""
    data = data.toarray() if hasattr(data, "toarray") else data
    if getattr(data, "ndim", None) == 2 and hasattr(data, "flat"):
        connection.register(GIVEN, {f"c{i}": values.copy() for i, values in enumerate(data.T)})
        return list(order[: data.shape[1]])
    if not hasattr(data, "__arrow_c_stream__") or hasattr(data, "iloc"):
        raise Xgb2SqlError(
            f"data is a {type(data).__name__}. Give a CSV or Parquet file, a folder of Parquet "
            "files, or a table of pandas, polars or Arrow."
        )
    connection.register(GIVEN, data)
    schema: Any = getattr(data, "schema", None) or connection.table(GIVEN).columns
    return list(schema.names if hasattr(schema, "types") else schema)  # Arrow's, or that of polars


def _parts(folder: Path) -> list[Path]:
    """Spark and Hive start the names of their own files, such as _SUCCESS, with _ or a dot."""
    parts = [
        path
        for path in sorted(folder.rglob("*"))
        if path.suffix.lower() in PARQUET_SUFFIXES
        and path.is_file()
        and not any(name.startswith(("_", ".")) for name in path.relative_to(folder).parts)
    ]
    if not parts:
        raise Xgb2SqlError(f"{folder} is a folder without Parquet files. Give a file.")
    return parts


def _parquet(connection: Connection, paths: Sequence[Path]) -> tuple[str, list[str]]:
    files = [DUCKDB.label(glob.escape(str(path.resolve()))) for path in paths]
    query = f"SELECT name, COALESCE(num_children, 0) FROM parquet_schema({files[0]})"
    names = _children(iter(connection.execute(query).fetchall()))[1]
    # A folder named a=1 would replace the column a.
    return f"read_parquet([{', '.join(files)}], hive_partitioning = false)", names


def _children(fields: Iterator[tuple[str, int]]) -> tuple[str, list[str]]:
    """The next field's name and those of its children. Parquet lists its fields depth first."""
    name, count = next(fields)
    return name, [_children(fields)[0] for _ in range(count)]
