"""Rows of constants, as a query."""

from collections.abc import Sequence

from xgb2sql.sql.syntax.dialect import Dialect, Rows


def constant_rows(rows: Rows, names: Sequence[str], dialect: Dialect) -> str:
    return dialect.constant_rows(rows, names)
