"""A column's raw values, as SQL literals and as numbers."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from xgb2sql.ir import float32
from xgb2sql.ir.columns import Column, Value
from xgb2sql.ir.routing import Array
from xgb2sql.sql.query.columns import value_type
from xgb2sql.sql.syntax.dialect import Dialect

UNSEEN = float(2**24 - 1)  # a valid code that no model reaches


def encoded(column: Column, values: Sequence[Any], missing: float | None) -> Array:
    """Doubles, with NaN for NULL. Rounding them, and matching `missing`, is left to xgboost."""
    if not column.labels:
        return np.array(values, np.float64)
    codes: dict[Value, float] = {label: code for code, label in enumerate(column.labels)}

    def code(value: Any) -> float:
        if value is None or value != value:
            return math.nan
        if column.is_text:  # training's labels came from Python's str, if from anything else
            return codes.get(str(value), UNSEEN)
        number = float(value) if isinstance(value, str) else value
        return codes.get(number, math.nan if float32.rounded(number) == missing else UNSEEN)

    return np.array([codes[v] if v in codes else code(v) for v in values], np.float64)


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
