"""A column that is given apart from the rows, as scikit-learn takes `y` apart from `X`."""

from typing import Any

import numpy as np

from xgb2sql.common.errors import Xgb2SqlError, flag, note
from xgb2sql.common.text import counted
from xgb2sql.engines.duck import TABLE, Connection
from xgb2sql.ir.evaluation import Array
from xgb2sql.options import Data

MISSING = frozenset(["nan", "<NA>", "NaT"])  # as pandas and numpy spell a missing value


def values(given: Any, keyword: str, data: Data, rows: int) -> Array:
    """One for each of so many rows of `data`, by position. A missing one is NaN or empty text."""
    array = np.asarray(given, object if isinstance(given, list | tuple) else None)
    if array.shape[1:] not in ((), (1,)) or not array.ndim:
        raise Xgb2SqlError(
            f"{flag(keyword)} is a {type(given).__name__} of the shape {array.shape}. Give the "
            "name of a column, or one value for each row."
        )
    if len(array) != rows:
        raise Xgb2SqlError(
            f"{flag(keyword)} has {counted(len(array), 'value')}, and {flag('data')} has "
            f"{counted(rows, 'row')}. Give one for each row, in the same order."
        )
    if hasattr(given, "iloc") and hasattr(data, "iloc") and not given.index.equals(data.index):
        note(
            f"{flag(keyword)} has another index than {flag('data')}. The two are matched by "
            "position, as in scikit-learn."
        )
    if array.dtype.kind in "biuf":
        return array.flatten()
    if array.dtype.kind == "M":  # without the hours and seconds, where those are all zero
        array = np.datetime_as_string(array, "auto")
    return np.array(["" if x is None or str(x) in MISSING else str(x) for x in array.flat], object)


def add(connection: Connection, name: str, column: Array) -> None:
    connection.register("xgb_attached", {name: column})
    connection.execute(
        f"CREATE OR REPLACE TABLE {TABLE} AS FROM {TABLE} POSITIONAL JOIN xgb_attached"
    )
