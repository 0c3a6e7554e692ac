"""Read each input column once: as a double or a text, with NULL for whatever is missing."""

from xgb2sql.ir import float32
from xgb2sql.ir.columns import EXACT_IN_A_DOUBLE, Column
from xgb2sql.sql.syntax.dialect import Dialect


def value_type(column: Column) -> str:
    if column.is_text:
        return "TEXT"
    too_wide = any(isinstance(x, int) and abs(x) >= EXACT_IN_A_DOUBLE for x in column.labels or ())
    return "BIGINT" if too_wide else "DOUBLE"


def is_padded(column: Column) -> bool:
    """Whether its labels may be those of a CHAR(n) column, as a driver returns them."""
    return column.is_text and any(str(label).endswith(" ") for label in column.labels or ())


def typed(column: Column, sql: str, dialect: Dialect) -> str:
    kind = value_type(column)
    if column.is_boolean and dialect.read_boolean:
        return dialect.read_boolean.format(sql)
    if is_padded(column) and dialect.padded_text:
        return dialect.padded_text.format(sql)
    template = {"TEXT": dialect.read_text, "DOUBLE": dialect.read_number}.get(kind)
    if not template:
        return dialect.cast(sql, kind)
    return template.format(sql, message=dialect.label(f"not a number in {column.name}: "))


def cleaned(column: Column, sql: str, missing: float | None, dialect: Dialect) -> str:
    value = typed(column, sql, dialect)
    if value_type(column) == "TEXT":
        return value
    if missing in (column.labels or ()):
        missing = None  # xgboost sees the label's code, not the label

    result, absent = value, []
    if value_type(column) == "DOUBLE":
        if dialect.nan_equals_nan:
            result = f"NULLIF({value}, {dialect.number(float('nan'))})"
        elif dialect.is_nan:
            absent.append(dialect.is_nan.format(value))
    if missing is not None:
        low, high = map(dialect.number, float32.rounding_interval(missing))
        absent.append(f"{value} BETWEEN {low} AND {high}")
    if absent:
        result = f"CASE WHEN {' OR '.join(absent)} THEN NULL ELSE {result} END"
    return f"FLOOR({result})" if column.kind == "category" and not column.labels else result
