"""Handlers that put tables side by side, or look columns up in a table of the user's."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from pandas import DataFrame, Series

from xgb2sql.preparation.tracing import dummies
from xgb2sql.preparation.tracing.labels import listed
from xgb2sql.preparation.tracing.selection import COLUMNS, filtered, handles, made
from xgb2sql.preparation.tracing.standin import (
    COMPOSED,
    StandIn,
    run,
)
from xgb2sql.preparation.tracing.tables import (
    Traced,
    checked,
    columns_in,
    spread,
)
from xgb2sql.preparation.tracing.trace import CURRENT, IN_THE_TABLE, Refusal, UntraceableError
from xgb2sql.preparation.tracing.values import Value, first_refused


@handles("numpy.vstack")
def _as_rows(real: Any, columns: Sequence[Any]) -> Traced:
    """People stack columns so, and then transpose the result."""
    refusal = Refusal.here("it makes an array with a row for each column", "Use np.column_stack.")
    return replace(Traced.refused(real, refusal), transposed=side_by_side(real.T, columns))


@handles("pandas.concat", "numpy.concatenate", "numpy.stack", "scipy.hstack")
def _concatenated(real: Any, tables: Sequence[Any], axis: Any = 0, **_: Any) -> Traced:
    if axis not in (*COLUMNS, -1):
        raise UntraceableError("it stacks the rows of several tables", IN_THE_TABLE)
    return side_by_side(real, tables)


@handles("numpy.append")
def _appended(real: Any, table: Any, values: Any, axis: Any = None) -> Traced:
    return _concatenated(real, [table, values], axis)


@handles("numpy.column_stack", "numpy.hstack", "numpy.c_")
def side_by_side(real: Any, tables: Sequence[Any]) -> Traced:
    candidates = [x.rows for x in tables if isinstance(x, Traced) and x.rows]
    rows = next((own for own in candidates if own.is_whole), candidates[0])
    values: list[Value] = []
    for table in tables:
        own = table.real if isinstance(table, Traced) else table
        is_labelled = isinstance(real, DataFrame) and isinstance(own, DataFrame | Series)
        shape = own if is_labelled else np.empty(np.shape(own))
        values += spread(table, shape, rows, by_name=False)
    if len(values) != real.shape[-1] or real.shape[0] != len(rows.positions):
        raise UntraceableError("it joins tables that have other rows", IN_THE_TABLE)
    pairs = zip(values, columns_in(real), strict=True)
    return Traced(real, [x if x.dtype == c.dtype else checked(x, c, rows) for x, c in pairs], rows)


@handles("join")
def _joined(real: Any, table: Traced, other: Any, on: Any = None, how: str = "left") -> Traced:
    if on is None:
        return side_by_side(real, [table, *(other if isinstance(other, list) else [other])])
    found = merged(real, table, other, how=how, left_on=on, right_index=True)
    numbering = table.known_rows.numbering  # unlike merge, join keeps the index
    return (
        replace(found, rows=found.known_rows._replace(numbering=numbering)) if found.rows else found
    )


@handles("merge", "pandas.merge")
def merged(
    real: Any,
    left: Traced,
    right: Any,
    how: str = "inner",
    on: Any = None,
    left_on: Any = None,
    right_on: Any = None,
    right_index: bool = False,
    suffixes: Any = None,
    validate: Any = None,
) -> Traced:
    """With a table of the user's, each of whose columns is then a look-up by the key."""
    rows = left.known_rows
    added = real.shape[1] - len(left.values)
    if isinstance(right, Traced):
        refusal = right.refusal or Refusal.here("it joins the batch with itself", IN_THE_TABLE)
        if how != "left" or len(real) != len(left.real):
            return Traced.refused(real, refusal)
        return Traced(real, left.values + [Value(refusal=refusal)] * added, rows.renumbered())

    right, shared = DataFrame(right), [name for name in left.real if name in right]
    keys = list(np.ravel(left_on if left_on is not None else on if on is not None else shared))
    index = right.index if right_index else right.set_index(right_on or keys).index
    if how not in ("left", "inner") or not index.is_unique:
        raise UntraceableError("its join can add rows", "Use how='left', and keys that occur once.")
    CURRENT.get().kept, key_values = rows.kept, [left.by_name[key] for key in keys]
    place = first_refused(key_values) or dummies.place_in(index, key_values)
    if how == "inner":
        is_found = index.get_indexer(left.real.set_index(keys).index) >= 0
        rows = filtered(rows, ~place.is_missing(), is_found)
    rows = rows.renumbered()
    merged_keys = set() if right_index else {*keys} & {*np.ravel(right_on or keys)}
    columns = [column for name, column in right.items() if name not in merged_keys]
    results, values = real.iloc[:, len(left.values) :].items(), []
    for (name, result), column in zip(results, columns, strict=True):
        x = first_refused([place]) or listed(place, [*column, None])
        values.append(made(checked(x, result, rows), name, result, rows))
    return Traced(real, [*left.values, *values], rows)


def align(left: Any, right: Any, **settings: Any) -> tuple[Any, Any]:
    """One side is often a real frame, with the columns of training."""
    results = run(DataFrame.align, left, right, **settings)

    def side(table: Any, real: Any) -> Any:
        if type(table) is not StandIn:
            return real
        if settings.get("axis") not in COLUMNS:
            return StandIn(Traced.refused(real, Refusal.here("it aligns rows", IN_THE_TABLE)))
        return table.reindex(columns=real.columns, fill_value=settings.get("fill_value", np.nan))

    return side(left, results[0]), side(right, results[1])


COMPOSED["align"] = align
