"""A traced Series, DataFrame or array: its real contents, and a Value for each of its columns."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas import DataFrame, Series
from scipy import sparse

from xgb2sql.ir.evaluation import Array
from xgb2sql.ir.formulas import NULL
from xgb2sql.preparation.schema import numpy_type
from xgb2sql.preparation.tables import entries_of
from xgb2sql.preparation.tracing.labels import as_number, choose
from xgb2sql.preparation.tracing.trace import CURRENT, IN_THE_TABLE, Refusal, UntraceableError
from xgb2sql.preparation.tracing.values import (
    OBJECT,
    Value,
    call,
    constant,
    first_refused,
    is_missing,
    refused,
)


class RowSelection(NamedTuple):
    """Which rows of the data a table has, and how other tables can be matched with it."""

    positions: Array  # in the data
    kept: Value  # the condition for a row to be here
    order: object = None  # differs after each sort
    numbering: object = None  # None while each row has the index label that it came with

    def same_as(self, other: "RowSelection") -> bool:
        mine, theirs = self.kept, other.kept
        is_same = mine is theirs or (
            not mine.refusal and not theirs.refusal and mine.formula == theirs.formula
        )
        return is_same and self.order is other.order

    @property
    def is_whole(self) -> bool:
        return self.kept.formula == 1.0 and self.order is None

    def renumbered(self) -> "RowSelection":
        return self._replace(numbering=None if self.is_whole else "renumbered")


@dataclass(eq=False)
class Traced:
    real: Any
    values: list[Value]
    rows: (
        RowSelection | None
    )  # None if it is not known to have a row for each row, as a median has not
    transposed: "Traced | None" = None  # for an array with a row for each column
    view_of: "tuple[Traced, Any] | None" = None  # in pandas 2, the frame and column that it is

    @classmethod
    def refused(cls, real: Any, refusal: Refusal) -> "Traced":
        return cls(real, [Value(refusal=refusal)] * width(real), None)

    @property
    def refusal(self) -> Refusal | None:
        """Of the whole, where it has no rows. Otherwise each column has its own, or none."""
        return None if self.rows else self.values[0].refusal

    @property
    def known_rows(self) -> RowSelection:
        if self.rows is None:
            raise UntraceableError("it uses a table whose rows xgb2sql could not follow")
        return self.rows

    @property
    def by_name(self) -> dict[Any, Value]:
        return dict(zip(self.real.columns, self.values, strict=True))

    def with_values(self, real: Any, values: Sequence[Value]) -> "Traced":
        """For a result that only moves columns around."""
        if len(values) != width(real):
            raise UntraceableError("it changes the columns in a way that xgb2sql cannot follow")
        return Traced(real, list(values), self.rows)


def width(real: Any) -> int:
    return int(real.shape[1]) if len(getattr(real, "shape", ())) == 2 else 1


def columns_in(real: Any) -> Iterator[Any]:
    """Each as a Series or an array."""
    if isinstance(real, DataFrame):
        return (column for _, column in real.items())
    if real.ndim == 1:
        return iter([real])
    entries, (rows, width) = entries_of(real), real.shape
    return (entries(position).dense(rows, 0.0) for position in range(width))


def spread_to_views(changed: Traced) -> None:
    """Arrays can share their memory, and then a write to one is a write to the others."""

    def address(column: Any) -> Any:
        return np.asarray(column).__array_interface__["data"]

    if not isinstance(changed.real, np.ndarray):
        return
    values = dict(zip(map(address, columns_in(changed.real)), changed.values, strict=True))
    for table in CURRENT.get().tables:
        if table.rows and isinstance(table.real, np.ndarray | Series | DataFrame):
            pairs = zip(table.values, columns_in(table.real), strict=True)
            table.values = [values.get(address(column), x) for x, column in pairs]


def each(
    real: Any,
    function: Callable[..., Value],
    *operands: Any,
    rows: RowSelection | None = None,
    typed: bool = False,
) -> Traced:
    """Apply a function of Values to each column, with the operands broadcast as pandas does.

    With `typed`, the function first takes the type of the real result.
    """
    if rows is None:
        candidates = [x.rows for x in operands if isinstance(x, Traced) and x.rows]
        rows = next((own for own in candidates if own.is_whole), candidates[0])
    trace, values = CURRENT.get(), []
    columns = zip(*(spread(x, real, rows) for x in operands), strict=True)
    for given, column in zip(columns, columns_in(real), strict=True):
        trace.kept = rows.kept
        if numpy_type(column.dtype) == np.float32:
            given = tuple(
                call("single", x) if x.is_constant and x.labels is None else x for x in given
            )
        try:
            value = first_refused(given) or function(*[column.dtype] * typed, *given)
        except UntraceableError as error:
            value = refused(error)
        values.append(checked(value, column, rows))
    return Traced(real, values, rows)


def checked(x: Value, column: Any, rows: RowSelection) -> Value:
    """The value with its real type, if it gives the real column. Otherwise it is refused."""
    if x.refusal:
        return x
    dtype = column.dtype
    try:
        if x.labels is not None and numpy_type(dtype).kind in "biuf":
            x = as_number(x)
        x = x if x.kind in "mM" and dtype == OBJECT else replace(x, dtype=dtype)
        if len(column) == len(rows.positions) and CURRENT.get().inputs.agrees(
            x, column, rows.positions
        ):
            return x
    except UntraceableError as error:
        return refused(error)
    except (TypeError, ValueError):
        pass
    reason = "xgb2sql's reading of it gives other values on your data than pandas does"
    return Value(refusal=Refusal.here(reason))


def spread(operand: Any, real: Any, rows: RowSelection, by_name: bool = True) -> list[Value]:
    """The operand's Value for each column of the result."""
    count, is_frame = width(real), isinstance(real, DataFrame)
    if isinstance(operand, Traced):
        if operand.refusal:
            return [operand.values[0]] * count
        values = aligned(operand, rows, by_label=isinstance(real, DataFrame | Series))
        if is_frame and by_name and isinstance(operand.real, DataFrame):
            own = dict(zip(operand.real.columns, values, strict=True))
            return [own.get(name, Value()) for name in real.columns]
        return values * count if len(values) == 1 else values
    is_by_column = isinstance(operand, Mapping) or (
        isinstance(operand, Series) and len(operand) != len(real)
    )
    if is_frame and is_by_column:
        return [scalar(operand.get(name)) for name in real.columns]
    if not pd.api.types.is_list_like(operand) and not sparse.issparse(operand):
        return [scalar(operand)] * count
    array = np.asarray(operand.toarray() if sparse.issparse(operand) else operand, object)
    if array.size == 1 or (real.ndim == 2 and array.shape in ((count,), (1, count))):
        return list(map(scalar, np.broadcast_to(array.ravel(), count)))
    found = list(map(_from_outside, array.reshape(len(array), -1).T))
    return found * count if len(found) == 1 else found


def scalar(given: Any) -> Value:
    if isinstance(given, Traced):
        return given.values[0] if given.refusal else Value(refusal=Refusal.here("it nests columns"))
    try:
        return constant(given.item() if isinstance(given, np.ndarray) else given)
    except UntraceableError as error:
        return refused(error)


def aligned(table: Traced, rows: RowSelection, by_label: bool) -> list[Value]:
    """Its values for these rows. pandas matches rows by their index, and numpy by their place."""
    if not (own := table.rows):
        return table.values
    by_label &= isinstance(table.real, DataFrame | Series)
    if own.same_as(rows) and (own.numbering is rows.numbering or not by_label):
        return table.values
    if by_label and own.numbering is None and rows.numbering is None:
        if own.kept.formula == 1.0:
            return table.values
        return [
            first_refused([x, own.kept]) or choose(own.kept, x, Value(NULL)) for x in table.values
        ]
    reason = "it matches rows by their place in the batch, after some were dropped or sorted"
    return [Value(refusal=Refusal.here(reason, IN_THE_TABLE))] * len(table.values)


def _from_outside(column: Array) -> Value:
    """Values for each row that no stand-in made. They are a constant, or have left the trace."""
    trace = CURRENT.get()
    first = column[0]
    is_constant = all(
        is_missing(x) if is_missing(first) else x is first or x == first for x in column
    )
    if is_constant and len(trace.escapes) == trace.accounted_for:
        return scalar(first)
    trace.accounted_for = len(trace.escapes)
    if trace.escapes:
        return Value(refusal=trace.escapes[-1])
    return Value(refusal=Refusal.here("it uses values for each row that come from no column"))
