"""DuckDB in the place of another engine, whose SQL is translated for it."""

import re
from collections.abc import Iterator, Sequence
from functools import cache

from xgb2sql.engines.duck import Connection, DuckDBEngine
from xgb2sql.engines.engine import Row
from xgb2sql.engines.read_back import read_back
from xgb2sql.sql.syntax.dialect import Dialect

DOUBLE = r"(?<![\w.])(-?\d*\.\d+|-?\d+(?=e))(e[-+]?\d+)?"
TEXT = r"'[^'\\]*'(?!')"
LIST_OR_TEXT = re.compile(r"(\[[-+.\de]+,[-+.,\de]+\])|'(?:[^'\\]|\\.)*'")
# SQL that is made only of these tokens means the same in every engine.
PORTABLE = re.compile(
    rf"(?:[ <>=,()]|-?[\d.]+(?:e[-+]?\d+)?(?!\w)|[a-z_][a-z0-9_]*(?![\w('])|{TEXT}"
    r"|(?:CASE|WHEN|THEN|ELSE|END|IF|OR|IS|NOT|NULL|IN|TRUE|FALSE)\b)*+"
)


class Emulator(DuckDBEngine):
    """sqlglot translates each query, once.

    The slices of a large model take two shortcuts past sqlglot, which would otherwise use most of
    verify's time. They translate a copy for DuckDB, and never touch the SQL that the user gets.
    """

    description = f"read back through sqlglot and run {DuckDBEngine.description}"

    def __init__(self, connection: Connection, dialect: Dialect) -> None:
        super().__init__(connection)
        self._dialect = dialect
        self._read_back = cache(lambda sql: read_back(sql, dialect))
        # This finds the dialect's literals for doubles. It finds texts too, so as to skip them.
        before, after = map(re.escape, re.split(r"\{\w+\}", dialect.double))
        self._doubles = re.compile(rf"{before}{DOUBLE}{after}|{TEXT}|\bIFF(?=\()")

    def batches(self, sql: str, size: int) -> Iterator[Sequence[Row]]:
        return super().batches(self._read_back(sql), size)

    def translated_tree(self, sql: str) -> str:
        """The first shortcut: most trees differ from DuckDB's only in how they spell a double."""
        respelled = self._doubles.sub(_for_duckdb, sql)
        return respelled if PORTABLE.fullmatch(respelled) else self.translated(sql)

    def translated(self, sql: str) -> str:
        """The second shortcut: sqlglot does not get the long lists of numbers of look-ups."""
        lists: list[str] = []

        def set_aside(found: re.Match[str]) -> str:
            if not found[1]:
                return found[0]
            lists.append(self._doubles.sub(_for_duckdb, found[1]))
            return f"[xgb_list_{len(lists) - 1}]"

        if not self._dialect.lookup_levels:
            return self._read_back(sql)
        translated = self._read_back(LIST_OR_TEXT.sub(set_aside, sql))
        return re.sub(r"\[xgb_list_(\d+)\]", lambda found: lists[int(found[1])], translated)


def _for_duckdb(found: re.Match[str]) -> str:
    if found[1]:
        return found[1] + (found[2] or "e0")
    return "IF" if found[0] == "IFF" else found[0]
