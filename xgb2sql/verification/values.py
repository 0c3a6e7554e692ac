"""A column's raw values, as SQL literals."""

from xgb2sql.ir.columns import Column, Value
from xgb2sql.sql.query.columns import value_type
from xgb2sql.sql.syntax.dialect import Dialect


def column_type(column: Column) -> str:
    if column.is_boolean:
        return "BOOLEAN"
    return "BIGINT" if column.labels and isinstance(column.labels[0], int) else value_type(column)


def literal(column: Column, value: Value, dialect: Dialect) -> str:
    if value is None:
        return dialect.cast("NULL", column_type(column))
    if isinstance(value, bool):
        return str(value).upper()
    return dialect.label(value) if isinstance(value, str | int) else dialect.number(value)
