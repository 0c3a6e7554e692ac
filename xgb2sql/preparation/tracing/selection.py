"""Handlers that choose, move and assign columns and rows. None of them computes a value."""

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from pandas import DataFrame, Series

from xgb2sql.preparation.tracing import dummies
from xgb2sql.preparation.tracing.labels import choose
from xgb2sql.preparation.tracing.numeric import truth
from xgb2sql.preparation.tracing.standin import (
    COMPOSED,
    HANDLERS,
    PROPERTIES,
    StandIn,
    adopt,
    escaped,
    perform,
    resolved,
    run,
    traced_of,
)
from xgb2sql.preparation.tracing.tables import (
    RowSelection,
    Traced,
    aligned,
    checked,
    columns_in,
    each,
    scalar,
    spread,
)
from xgb2sql.preparation.tracing.trace import CURRENT, IN_THE_TABLE, Refusal, UntraceableError
from xgb2sql.preparation.tracing.values import (
    Value,
    all_of,
    any_of,
    first_refused,
    named,
    only_if,
    refused,
)

Handler = TypeVar("Handler", bound=Callable[..., Traced])

ALL = slice(None)
COLUMNS = (1, "columns")
SHARES_COLUMNS = int(pd.__version__.partition(".")[0]) < 3  # df["a"].fillna(inplace=True) fills df


def handles(*names: str) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        HANDLERS.update(dict.fromkeys(names, handler))
        return handler

    return register


@dataclass
class Indexer:
    """The `loc` or `iloc` of a stand-in."""

    name: str
    stand_in: StandIn

    def __getitem__(self, key: Any) -> Any:
        def get(real: Any, key: Any) -> Any:
            return getattr(real, self.name)[key]

        handler = partial(selected, by_place=self.name == "iloc")
        return perform(self.name, get, self.stand_in, resolved(key, self.stand_in), handler=handler)

    def __setitem__(self, key: Any, value: Any) -> None:
        assign(self.stand_in, key, value, self.name)


@handles("__getitem__")
def _item(real: Any, table: Traced, key: Any) -> Traced:
    if isinstance(table.real, DataFrame) and not _is_mask(key) and not isinstance(key, slice):
        key = ALL, key
    elif _is_mask(key) and key.real.ndim == 2:
        return each(real, lambda keep, x: choose(truth(keep), x, Value()), key, table)
    found = selected(real, table, key, by_place=not isinstance(table.real, DataFrame | Series))
    if SHARES_COLUMNS and isinstance(real, Series) and real.ndim < table.real.ndim:
        found.view_of = table, real.name
    return found


def selected(real: Any, table: Traced, key: Any, by_place: bool) -> Traced:
    rows, columns = key if isinstance(key, tuple) else (key, ALL)
    chosen = [0] if table.real.ndim == 1 else _positions(table.real, columns, by_place)
    found = table.with_values(real, [table.values[i] for i in chosen])
    return replace(found, rows=_rows(table, rows))


def assign(stand_in: StandIn, key: Any, value: Any, indexer: str | None = None) -> None:
    table, key = stand_in._xgb_traced, resolved(key, stand_in)
    had_rows = len(table.real)

    def put(real: Any, key: Any, value: Any) -> None:
        (getattr(real, indexer) if indexer else real)[key] = value

    run(put, stand_in, key, value)
    key, value = traced_of(key), traced_of(value)
    if not had_rows and isinstance(value, Traced):  # a frame that was made empty
        table.rows = value.rows
    table.values += [Value()] * (len(list(getattr(table.real, "columns", ()))) - len(table.values))
    try:
        if not table.rows:
            raise UntraceableError("it assigns to a table that xgb2sql could not follow")
        _assign(table, table.rows, key, value, indexer)
    except UntraceableError as error:
        refusal = table.refusal or Refusal.here(error.reason, error.remedy)
        table.values = [Value(refusal=refusal)] * len(table.values)
    adopt(stand_in, stand_in)


def _assign(
    table: Traced, all_rows: RowSelection, key: Any, value: Any, indexer: str | None
) -> None:
    real, is_frame = table.real, isinstance(table.real, DataFrame)
    key = (ALL, ALL)[: real.ndim] if key is Ellipsis and real.ndim == 2 else key
    if _is_mask(key) and key.real.ndim == 2:
        table.values = each(
            real, lambda put, x, old: choose(truth(put), x, old), key, value, table
        ).values
        return
    if is_frame and not indexer and not _is_mask(key) and not isinstance(key, slice):
        key = ALL, key
    rows, columns = key if isinstance(key, tuple) else (key, ALL)
    chosen = [0] if real.ndim == 1 else _positions(real, columns, indexer == "iloc" or not is_frame)
    part = real
    if real.ndim == 2:
        part = (real.iloc if is_frame else real)[:, chosen if chosen[1:] else chosen[0]]
    try:
        changed = _rows(table, rows)
        news = spread(value, part, changed, by_name=indexer == "loc")
    except UntraceableError as error:
        changed, news = all_rows, [refused(error)] * len(chosen)

    for position, new, column in zip(chosen, news, columns_in(part), strict=True):
        old = table.values[position]
        if changed is not all_rows:
            try:
                new = first_refused([changed.kept, new, old]) or choose(changed.kept, new, old)
            except UntraceableError as error:
                new = refused(error)
        if is_frame and old.formula is Value().formula and new.formula == 0.0 and not new.labels:
            new = dummies.named_so(real.columns[position], surely=False) or new
        new = checked(new, column, all_rows)
        table.values[position] = (
            made(new, real.columns[position], column, all_rows) if is_frame else new
        )


def made(x: Value, name: Any, column: Any, rows: RowSelection) -> Value:
    """A value under its new name. If the user gives SQL for that name, it is an input instead."""
    trace, name = CURRENT.get(), str(name)
    trace.assigned.add(name)
    if name in trace.given and (x.refusal or trace.given[name]):
        inputs = trace.inputs
        if name not in (column.name for column in inputs.columns):
            return inputs.add(name, column.set_axis(rows.positions).reindex(range(inputs.rows)))
    return named(x, name)


def _positions(real: Any, key: Any, by_place: bool) -> list[int]:
    if isinstance(key, Traced) or (
        isinstance(key, list) and any(isinstance(x, Traced) for x in key)
    ):
        raise UntraceableError("the batch decides which columns it takes", "Name them.")
    if not by_place and pd.api.types.is_scalar(key) and real.columns.is_unique:
        return [real.columns.get_loc(key)]
    places = np.arange(real.shape[1])
    return list(
        map(int, np.ravel(places[key] if by_place else Series(places, real.columns).loc[key]))
    )


def _rows(table: Traced, key: Any) -> RowSelection:
    rows = table.known_rows
    if key is Ellipsis or (isinstance(key, slice) and key == ALL):
        return rows
    if _is_mask(key):
        (keep,) = aligned(key, rows, isinstance(table.real, DataFrame | Series))
        mask = Series(key.real)
        if isinstance(key.real, Series) and hasattr(table.real, "index"):
            mask = mask.reindex(table.real.index)
        keep = keep if keep.refusal else truth(keep)
        return filtered(rows, keep, mask.fillna(False).to_numpy(bool))
    whole = CURRENT.get().indexes.get(id(key), (None, None))[1]
    if (
        whole
        and whole.numbering is None
        and rows.numbering is None
        and (rows.kept.formula in (1.0, whole.kept.formula))
    ):
        return whole  # as in sorted.loc[df.index]
    raise UntraceableError("it takes rows by their place in the batch", IN_THE_TABLE)


def filtered(rows: RowSelection, keep: Value, mask: Any) -> RowSelection:
    return rows._replace(positions=rows.positions[mask], kept=rows.kept & keep)


def _is_mask(key: Any) -> bool:
    if not isinstance(key, Traced) or not hasattr(key.real, "ndim") or not key.real.ndim:
        return False
    is_by_row = (
        key.rows is not None or not isinstance(key.real, Series) or key.real.index.dtype.kind == "i"
    )
    return is_by_row and all(pd.api.types.infer_dtype(c) == "boolean" for c in columns_in(key.real))


@handles("copy", "rename", "add_prefix", "add_suffix", "to_frame", "infer_objects", "toarray")
@handles("to_numpy", "numpy.copy", "numpy.asarray", "numpy.array", "rename_axis", "convert_dtypes")
@handles("csr_matrix", "tocsr")
def _unchanged(real: Any, table: Traced, *_: Any, **settings: Any) -> Traced:
    """Only names and containers change, though an array has one type for all its columns."""
    if not isinstance(table, Traced):
        return HANDLERS["numpy.vstack"](real, table)
    if "na_value" in settings:
        return HANDLERS["fillna"](real, table, settings["na_value"])
    if isinstance(real, np.ndarray) and real.dtype == np.float32:
        return HANDLERS["astype"](real, table, real.dtype)
    if isinstance(real, DataFrame | Series) and not real.index.equals(table.real.index):
        raise UntraceableError("it changes the index")
    pairs = zip(table.values, columns_in(real), strict=True)
    return table.with_values(
        real, [x if x.dtype == c.dtype else checked(x, c, table.known_rows) for x, c in pairs]
    )


@handles("reshape", "ravel", "flatten", "squeeze", "numpy.reshape", "numpy.ravel", "numpy.squeeze")
def _reshaped(real: Any, table: Traced, *_: Any) -> Traced:
    if len(real) != len(table.real):
        raise UntraceableError("it reshapes the rows")
    return table.with_values(real, table.values)


@handles("drop", "filter", "reindex", "sort_index")
def _by_name(real: Any, table: Traced, *arguments: Any, **settings: Any) -> Traced:
    """A column that is new has the `fill_value`, unless it is a dummy that this batch lacks."""
    rows = table.known_rows
    is_about_columns = "columns" in settings or settings.get("axis") in COLUMNS
    is_sort_index = not arguments and not settings
    if is_sort_index and rows.numbering is None:
        in_order = rows._replace(positions=np.sort(rows.positions), order=None)
        return Traced(real, table.values, in_order)
    labels = settings.get("index", arguments[0] if arguments else None)
    dropped = CURRENT.get().indexes.get(id(labels), (None, None))[1]
    if (
        dropped
        and not real.index.isin(labels).any()
        and rows.numbering is dropped.numbering is None
    ):
        kept = filtered(
            rows, ~dropped.kept, ~table.real.index.isin(labels)
        )  # df.drop(df[mask].index)
        return Traced(real, list(table.values), kept)
    if not real.index.equals(table.real.index) or not (
        is_about_columns or real.shape != table.real.shape
    ):
        raise UntraceableError("it takes rows by their index", IN_THE_TABLE)
    if any(isinstance(x, Traced) for x in (*arguments, *settings.values())):
        raise UntraceableError("the batch decides which columns it takes", "Name them.")
    return reindexed(real, table, settings.get("fill_value"))


def reindexed(real: Any, table: Traced, filler: Any) -> Traced:
    known, values = table.by_name, []
    for name, column in real.items():
        if name not in known:
            known[name] = checked(
                dummies.named_so(name, filler=filler) or scalar(filler), column, table.known_rows
            )
        values.append(known[name])
    return table.with_values(real, values)


@handles("numpy.delete")
def _deleted(real: Any, table: Traced, obj: Any, axis: Any = None) -> Traced:
    if axis not in (1, -1):
        raise UntraceableError("it takes rows by their place in the batch", IN_THE_TABLE)
    return table.with_values(real, list(np.delete(np.array(table.values, object), obj)))


@handles("set_axis")
def _relabelled(real: Any, table: Traced, labels: Any, axis: Any = 0) -> Traced:
    if axis not in COLUMNS:
        raise UntraceableError("it changes the index")
    return table.with_values(real, table.values)


@handles("select_dtypes")
def _by_type(real: Any, table: Traced, *arguments: Any, **settings: Any) -> Traced:
    """A NULL makes floats of a column of integers, which may then be chosen otherwise."""
    whole = [
        name
        for name, kind in table.real.dtypes.items()
        if isinstance(kind, np.dtype) and kind.kind == "i"
    ]
    as_floats = table.real.iloc[:0].astype(dict.fromkeys(whole, float))
    unstable = set(as_floats.select_dtypes(*arguments, **settings)) ^ set(real)
    known = table.by_name
    for x in (known[name] for name in unstable if not known[name].refusal):
        CURRENT.get().unknown |= only_if(x, ~x.is_missing()).known_if
    return table.with_values(real, [known[name] for name in real])


@handles("reset_index")
def _renumbered(real: Any, table: Traced, drop: bool = False) -> Traced:
    index = Value(refusal=Refusal.here("it uses the index, which a table lacks", "Use a column."))
    added = [] if drop else [index] * table.real.index.nlevels
    return Traced(real, [*added, *table.values], table.known_rows.renumbered())


@handles("set_index")
def _indexed(real: Any, table: Traced, keys: Any, drop: bool = True) -> Traced:
    return Traced(
        real,
        list(map(table.by_name.__getitem__, real)),
        table.known_rows._replace(numbering=object()),
    )


@handles("sort_values")
def _sorted(
    real: Any, table: Traced, *arguments: Any, ignore_index: bool = False, **settings: Any
) -> Traced:
    rows = table.known_rows
    places = table.real.reset_index(drop=True).sort_values(*arguments, **settings).index
    rows = rows._replace(positions=rows.positions[places], order=object())
    return Traced(real, list(table.values), rows.renumbered() if ignore_index else rows)


@handles("dropna")
def _without_missing(
    real: Any, table: Traced, subset: Any = None, how: str = "any", axis: Any = 0
) -> Traced:
    if axis in COLUMNS:
        raise UntraceableError("the batch decides which columns it drops", "Name them.")
    chosen = range(len(table.values)) if subset is None else _positions(table.real, subset, False)
    present = (~table.values[i].is_missing() for i in chosen)
    keep = all_of(present) if how == "any" else any_of(present)
    return Traced(
        real,
        list(table.values),
        filtered(table.known_rows, keep, table.real.index.isin(real.index)),
    )


@handles("drop_duplicates")
def _without_duplicates(
    real: Any, table: Traced, subset: Any = None, keep: Any = "first"
) -> Traced:
    reason = "drop_duplicates needs other rows than the one to score"
    kept = Value(refusal=Refusal.here(reason, "Remove them from the table, and this line."))
    return Traced(
        real,
        list(table.values),
        filtered(table.known_rows, kept, table.real.index.isin(real.index)),
    )


def _with_columns(stand_in: StandIn, **columns: Any) -> StandIn:
    result: StandIn = stand_in.copy()
    for name, column in columns.items():
        result[name] = (
            column(result) if type(column) is not StandIn and callable(column) else column
        )
    return result


def _get(stand_in: StandIn, key: Any, default: Any = None) -> Any:
    return default if key not in stand_in.columns else stand_in[key]


def _pop(stand_in: StandIn, name: Any) -> Any:
    column = stand_in[name].copy()
    del stand_in[name]
    return column


def _insert(stand_in: StandIn, loc: int, column: Any, value: Any) -> None:
    names = list(stand_in.columns)
    stand_in[column] = value
    adopt(stand_in, stand_in[[*names[:loc], column, *names[loc:]]])


def _items(stand_in: StandIn) -> Iterator[tuple[Any, Any]]:
    if not isinstance(stand_in, DataFrame):
        yield from escaped(stand_in, "a loop").items()
    else:
        yield from ((name, stand_in[name]) for name in stand_in.columns)


def _shape(stand_in: StandIn) -> tuple[int, ...]:
    shape: tuple[int, ...] = stand_in._xgb_traced.real.shape
    if stand_in._xgb_traced.rows and shape[0] > 12:  # a smaller number is likelier a constant
        CURRENT.get().length = shape[0]
    return shape


def _index(stand_in: StandIn) -> Any:
    """The real one, remembered so that a frame made with it is known to have these rows."""
    traced = stand_in._xgb_traced
    if not traced.rows:
        return perform("index", operator.attrgetter("index"), stand_in)
    CURRENT.get().indexes[id(traced.real.index)] = traced.real.index, traced.rows
    return traced.real.index


COMPOSED.update(
    __setitem__=assign,
    assign=_with_columns,
    pipe=lambda stand_in, function, *arguments, **settings: function(
        stand_in, *arguments, **settings
    ),
    get=_get,
    pop=_pop,
    insert=_insert,
    items=_items,
)
PROPERTIES.update(
    loc=partial(Indexer, "loc"),
    iloc=partial(Indexer, "iloc"),
    at=partial(Indexer, "loc"),
    iat=partial(Indexer, "iloc"),
    values=lambda stand_in: perform("to_numpy", operator.attrgetter("values"), stand_in),
    shape=_shape,
    index=_index,
)
