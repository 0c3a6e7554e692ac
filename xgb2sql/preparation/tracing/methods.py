"""Handlers for the methods and functions of pandas and numpy that compute new values."""

import copy
import inspect
import math
import operator
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd
from pandas import DataFrame, Series

from xgb2sql.ir.formulas import NULL
from xgb2sql.preparation.tracing import dates, numeric, text
from xgb2sql.preparation.tracing.labels import as_labels, choose, looked_up, piecewise
from xgb2sql.preparation.tracing.numeric import OPERATORS, certain, truth, ufunc
from xgb2sql.preparation.tracing.selection import COLUMNS, handles
from xgb2sql.preparation.tracing.standin import (
    HANDLERS,
    PROPERTIES,
    StandIn,
    StatisticError,
    frozen,
    perform,
)
from xgb2sql.preparation.tracing.tables import Traced, checked, each, spread
from xgb2sql.preparation.tracing.trace import CURRENT, FREEZE, UntraceableError
from xgb2sql.preparation.tracing.values import (
    DURATION,
    Value,
    any_of,
    call,
    constant,
    first_refused,
    where,
)

NOT_GIVEN = object()
ALIASES = {"div": "truediv", "divide": "truediv", "multiply": "mul", "subtract": "sub"}


def _operation(
    name: str,
    reflected: bool,
    real: Any,
    x: Traced,
    other: Any,
    axis: Any = None,
    fill_value: Any = None,
) -> Traced:
    def apply(dtype: Any, a: Value, b: Value) -> Value:
        if fill_value is not None:  # only where just one side is missing
            filler = where(a.is_missing() & b.is_missing(), NULL, constant(fill_value))
            a, b = numeric.fill(a, filler), numeric.fill(b, filler)
        return ufunc(name, dtype, *((b, a) if reflected else (a, b)))

    return each(real, apply, x, other, typed=True)


@handles("abs")
def _abs(real: Any, x: Traced) -> Traced:
    return each(real, partial(ufunc, "absolute"), x, typed=True)


@handles("isna", "isnull", "pandas.isna", "pandas.isnull")
def _is_missing(real: Any, x: Traced) -> Traced:
    return each(real, Value.is_missing, x)


@handles("notna", "notnull", "pandas.notna", "pandas.notnull")
def _is_present(real: Any, x: Traced) -> Traced:
    return each(real, lambda x: ~x.is_missing(), x)


@handles("fillna", "combine_first")
def _filled(real: Any, x: Traced, value: Any) -> Traced:
    return each(real, numeric.fill, x, value, rows=x.rows)


@handles("numpy.nan_to_num")
def _nan_to_num(
    real: Any, x: Traced, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Traced:
    largest = float(np.finfo(real.dtype).max) if real.dtype.kind == "f" else math.inf
    high, low = largest if posinf is None else posinf, -largest if neginf is None else neginf
    pairs = [(math.nan, nan), (math.inf, high), (-math.inf, low)]
    return each(real, partial(numeric.replaced, pairs=pairs), x)


@handles("clip", "numpy.clip")
def _clipped(
    real: Any, x: Traced, lower: Any = None, upper: Any = None, axis: Any = None, **bounds: Any
) -> Traced:
    low, high = (
        bounds.get(f"a_{end}", bounds.get(end, own))
        for end, own in (("min", lower), ("max", upper))
    )
    if isinstance(real, np.ndarray) and Traced in (type(low), type(high)):
        raise UntraceableError("it clips an array to another", "Use np.minimum and np.maximum.")
    return each(real, numeric.clip, x, low, high, rows=x.rows)


@handles("round", "numpy.round", "numpy.around")
def _rounded(real: Any, x: Traced, decimals: int = 0) -> Traced:
    return each(real, partial(numeric.rounded, digits=operator.index(decimals)), x, typed=True)


@handles("numpy.where")
def _either(real: Any, condition: Any, then: Any, otherwise: Any) -> Traced:
    return each(real, lambda c, a, b: choose(certain(c), a, b), condition, then, otherwise)


@handles("where")
def _where(real: Any, x: Traced, cond: Any, other: Any = math.nan, axis: Any = None) -> Traced:
    return each(real, lambda c, a, b: choose(truth(c), a, b), cond, x, other, rows=x.rows)


@handles("mask")
def _mask(real: Any, x: Traced, cond: Any, other: Any = math.nan, axis: Any = None) -> Traced:
    return each(real, lambda c, a, b: choose(certain(c), b, a), cond, x, other, rows=x.rows)


@handles("numpy.select")
def _select(
    real: Any, condlist: Sequence[Any], choicelist: Sequence[Any], default: Any = 0
) -> Traced:
    def select(result: Value, *rest: Value) -> Value:
        for condition, choice in reversed(list(zip(rest, rest[len(condlist) :], strict=False))):
            result = choose(certain(condition), choice, result)
        return result

    return each(real, select, default, *condlist, *choicelist)


@handles("case_when")
def _case_when(real: Any, x: Traced, caselist: Sequence[tuple[Any, Any]]) -> Traced:
    conditions, choices = zip(*caselist, strict=True)
    return _select(real, conditions, choices, x)


@handles("between")
def _between(real: Any, x: Traced, left: Any, right: Any, inclusive: str = "both") -> Traced:
    above = "greater_equal" if inclusive in ("both", "left") else "greater"
    below = "less_equal" if inclusive in ("both", "right") else "less"

    def between(dtype: Any, x: Value, low: Value, high: Value) -> Value:
        sides = (
            replace(ufunc(*test), dtype=dtype)
            for test in ((above, dtype, x, low), (below, dtype, x, high))
        )
        return ufunc("logical_and", dtype, *sides)

    return each(real, between, x, left, right, typed=True)


@handles("isin", "numpy.isin")
def _among(real: Any, x: Traced, values: Any) -> Traced:
    if isinstance(values, Traced):
        return each(real, lambda x, refused: refused, x, _statistic(values))
    listed = list(values)
    if x.values[0].kind == "M":
        times = [constant(time) for time in pd.to_datetime(listed)]
        return each(real, lambda x: any_of(map(x.equals, times)), x)
    return each(real, lambda x: piecewise(lambda series: series.isin(listed), x, listed), x)


@handles("astype")
def _astype(real: Any, x: Traced, dtype: Any, copy: Any = None) -> Traced:
    def convert(name: Any, result_type: Any, x: Value) -> Value:
        if isinstance(dtype, Mapping | Series) and name not in dtype:
            return x
        asked = dtype[name] if isinstance(dtype, Mapping | Series) else dtype
        given = getattr(asked, "categories", None) is not None
        return numeric.astype(str if asked is str or str(asked) == "str" else result_type, x, given)

    return by_column(real, x, convert)


@handles("Categorical")
def _categorical(
    real: Any, values: Traced, categories: Any = None, ordered: Any = None, dtype: Any = None
) -> Traced:
    given = categories is not None or getattr(dtype, "categories", None) is not None
    return each(real, partial(numeric.astype, categories_given=given), values, typed=True)


def mapped(real: Any, x: Traced, table: Any, na_action: Any = None) -> Traced:
    """By a dict or a Series. A defaultdict gains a key for each that it is asked about."""
    if isinstance(table, Traced):
        return each(real, lambda x, refused: refused, x, _statistic(table))
    table = copy.copy(table)
    keys = list(table.keys())

    def look_up(series: Any) -> Any:
        return series.astype(object).map(table, na_action=na_action)

    if hasattr(table, "__missing__") and not isinstance(table, defaultdict):
        return each(real, lambda x: looked_up(look_up, as_labels(x), naming=None), x)
    return each(real, lambda x: piecewise(look_up, x, keys), x)


@handles("replace")
def _replaced(
    real: Any, x: Traced, to_replace: Any, value: Any = NOT_GIVEN, regex: bool = False
) -> Traced:
    def replaced(name: Any, _: Any, x: Value) -> Value:
        old, new = to_replace, value
        is_nested = isinstance(old, Mapping) and any(isinstance(y, Mapping) for y in old.values())
        if name is not None and isinstance(old, Mapping) and (is_nested or new is not NOT_GIVEN):
            old = old.get(name, {})
        if isinstance(new, Mapping):
            old, new = (old, new[name]) if name in new else ({}, None)
        if isinstance(old, Mapping | Series):
            pairs = list(old.items())
        else:
            olds = list(old) if pd.api.types.is_list_like(old) else [old]
            pairs = list(
                zip(olds, new if pd.api.types.is_list_like(new) else [new] * len(olds), strict=True)
            )
        if statistics := [each for pair in pairs for each in pair if isinstance(each, Traced)]:
            return statistics[0].values[0]
        if not regex or x.labels is None:
            return numeric.replaced(x, pairs)

        def function(labels: Any) -> Any:
            return labels.replace(dict(pairs), regex=True)

        if [old for old, _ in pairs] in ([r"^\s*$"], [r"^\s+$"]):  # the usual way to find blanks
            return text.blanks_replaced(function, x)
        edits = [text.edits_of("replace", *pair, regex=True) for pair in pairs]
        if not all(edits):
            return looked_up(function, x, naming=None)
        return text.edited(function, x, *(edit for own in edits for edit in own or ()))

    return by_column(real, x, replaced)


@handles("pandas.cut")
def _cut(real: Any, x: Traced, bins: Any, **settings: Any) -> Traced:
    if isinstance(bins, Traced):
        return each(real, lambda x, refused: refused, x, _statistic(bins))
    if isinstance(bins, int):
        bins = _from_the_batch(pd.cut(x.real, bins, **settings, retbins=True)[1], "cut")
    edges = [*bins.left, *bins.right] if isinstance(bins, pd.IntervalIndex) else bins
    return each(
        real, lambda x: piecewise(lambda numbers: pd.cut(numbers, bins, **settings), x, edges), x
    )


@handles("pandas.qcut")
def _qcut(real: Any, x: Traced, q: Any, **settings: Any) -> Traced:
    bins = _from_the_batch(pd.qcut(x.real, q, **settings, retbins=True)[1], "qcut")
    return _cut(real, x, bins, include_lowest=True, **settings)


@handles("numpy.digitize")
def _digitized(real: Any, x: Traced, bins: Any, right: bool = False) -> Traced:
    return each(
        real, lambda x: piecewise(lambda numbers: np.digitize(numbers, bins, right), x, bins), x
    )


@handles("numpy.searchsorted")
def _searched(real: Any, edges: Any, x: Traced, side: Any = "left") -> Traced:
    return each(real, lambda x: piecewise(partial(np.searchsorted, edges, side=side), x, edges), x)


@handles("pandas.to_numeric")
def _to_numeric(real: Any, arg: Traced, errors: str = "raise") -> Traced:
    convert, coerce = partial(pd.to_numeric, errors=errors), errors == "coerce"
    return each(real, lambda x: x if x.labels is None else text.to_number(convert, x, coerce), arg)


@handles("pandas.to_datetime")
def _to_datetime(
    real: Any,
    arg: Traced,
    errors: str = "raise",
    dayfirst: bool = False,
    format: str | None = None,
    unit: str | None = None,
    utc: bool = False,  # the times are read without a zone, which is the same
) -> Traced:
    def convert(x: Value) -> Value:
        if x.labels is not None:
            return text.to_time(pd.to_datetime, x, format, real, errors=errors, dayfirst=dayfirst)
        if x.kind != "M" and unit is None:
            raise UntraceableError("it reads a number as a date", "Store it as a date.")
        return x if x.kind == "M" else replace(_in_units(x, unit), dtype=real.dtype)

    return each(real, convert, arg)


@handles("pandas.to_timedelta")
def _to_timedelta(real: Any, arg: Traced, unit: str) -> Traced:
    return each(real, partial(_in_units, unit=unit), arg)


@handles("dot", "numpy.dot", "matmul")
def _weighted_sum(real: Any, x: Traced, weights: Any) -> Traced:
    terms = map(operator.mul, x.values, spread(weights, x.real, x.known_rows))
    return x.with_values(real, [checked(reduce(operator.add, terms), real, x.known_rows)])


def _across(
    name: str,
    skips: bool | None,
    real: Any,
    x: Traced,
    axis: Any = 0,
    skipna: bool = True,
    **settings: Any,
) -> Traced:
    """pandas leaves out missing values, and numpy only in the functions that start with nan."""
    if axis not in (*COLUMNS, -1) or x.real.ndim < 2:
        raise StatisticError
    is_frame = isinstance(x.real, DataFrame)
    ddof = settings.pop("ddof", int(is_frame and skips is None))
    least = settings.pop("min_count", 0)
    if settings.keys() - {"keepdims", "numeric_only"}:
        raise UntraceableError(f"xgb2sql has no SQL for {name} with these arguments")
    CURRENT.get().kept, skip = x.known_rows.kept, skips or (is_frame and skipna)
    value = first_refused(x.values) or numeric.across(name, real.dtype, x.values, skip, ddof)
    if least:
        value = where(numeric.across("count", int, x.values, True) < least, NULL, value)
    return Traced(
        real, [checked(value, real if real.ndim == 1 else real[:, 0], x.known_rows)], x.known_rows
    )


def by_column(real: Any, table: Traced, function: Callable[[Any, Any, Value], Value]) -> Traced:
    """Like `each`, for a function that also takes the column's name and its new type."""
    if not isinstance(real, DataFrame):
        return each(real, partial(function, None), table, typed=True)
    values = []
    for (name, column), x in zip(real.items(), table.values, strict=True):
        one = Traced(column, [x], table.rows)
        values += each(column, partial(function, name), one, typed=True).values
    return table.with_values(real, values)


@dataclass
class Accessor:
    """The `str`, `dt` or `cat` of a stand-in."""

    _kind: str
    _stand_in: StandIn

    def __getattr__(self, name: str) -> Any:
        if name == "categories":
            is_fixed = not self._stand_in._xgb_traced.values[0].batch_categories
            return self._stand_in.dtype.categories if is_fixed else self._stand_in.unique()
        if inspect.isroutine(getattr(getattr(self._stand_in._xgb_traced.real, self._kind), name)):
            return partial(self._perform, name, True)
        return self._perform(name, False)

    def __getitem__(self, key: Any) -> Any:
        return self._perform("__getitem__", True, key)

    def _perform(self, name: str, is_method: bool, /, *arguments: Any, **settings: Any) -> Any:
        def function(series: Any, *given: Any) -> Any:
            found = getattr(getattr(series, self._kind), name)
            return found(*(given or arguments), **settings) if is_method else found

        def handler(real: Any, x: Traced, *given: Any) -> Traced:
            if any(isinstance(each, Traced) for each in given):
                raise UntraceableError(f"xgb2sql has no SQL for {name} of two columns")
            if self._kind == "dt":
                return _part(real, x, name, *arguments, **settings)
            if (edits := text.edits_of(name, *arguments, **settings)) is not None:
                return each(real, lambda x: text.edited(function, x, *edits), x)
            if name == "codes" and x.values[0].batch_categories:
                fixed = _from_the_batch(x.real.dtype, "the order of the categories")
                return each(
                    real,
                    lambda x: piecewise(
                        lambda s: s.astype(object).astype(fixed).cat.codes, x, fixed.categories
                    ),
                    x,
                )
            if real.ndim == 1:
                return each(real, lambda x: looked_up(function, x, naming=None), x)
            wide = Traced(real, x.values * real.shape[1], x.rows)
            return by_column(
                real,
                wide,
                lambda name, _, x: looked_up(
                    lambda labels: function(labels).reindex(
                        columns=[name], fill_value=0 if is_dummies else NULL
                    )[name],
                    x,
                    naming=None,
                ),
            )

        is_dummies = name == "get_dummies"
        return perform(
            f"{self._kind}.{name}", function, self._stand_in, *arguments, handler=handler
        )


def _part(real: Any, x: Traced, name: str, freq: Any = None) -> Traced:
    if name == "isocalendar":
        parts = dict(zip(real.columns, dates.ISO_CALENDAR, strict=True))
        return by_column(
            real, Traced(real, x.values * 3, x.rows), lambda name, _, t: parts[name](t)
        )
    if name in ("floor", "ceil"):
        step = pd.tseries.frequencies.to_offset(freq)
        size = (pd.Timestamp(0) + step - pd.Timestamp(0)) / pd.Timedelta(microseconds=1)
        return each(real, lambda t: replace(call(name, t / size) * size, dtype=t.dtype), x)  # type: ignore[arg-type]
    if name == "strftime" and freq in dates.FORMATS:
        return each(real, partial(dates.formatted, freq), x)
    if name == "tz_localize" and freq in (None, "UTC"):
        return each(real, lambda t: t, x)
    if name not in dates.PARTS or freq is not None:
        raise UntraceableError(f"xgb2sql has no SQL for dt.{name}")
    return each(real, dates.PARTS[name], x)


def _in_units(x: Value, unit: Any) -> Value:
    size = pd.Timedelta(1, unit) / pd.Timedelta(microseconds=1)
    return replace(call("rint", x * size), dtype=DURATION)


def _statistic(table: Traced) -> Traced:
    if not table.refusal:
        raise UntraceableError("it looks a column up in other rows of the batch")
    return table


def _from_the_batch(found: Any, name: str) -> Any:
    if not frozen(found):
        raise UntraceableError(f"{name} depends on the other rows of the batch", FREEZE)
    return found


def _register() -> None:
    for own, name in (
        OPERATORS | {alias: OPERATORS[own] for alias, own in ALIASES.items()}
    ).items():
        HANDLERS[own] = partial(_operation, name, False)
        HANDLERS[f"r{own}"] = partial(_operation, name, True)
    for name in numeric.ACROSS:
        HANDLERS[name] = partial(_across, name, None)
        HANDLERS[f"numpy.{name}"] = partial(_across, name, False)
        HANDLERS[f"numpy.nan{name}"] = partial(_across, name, True)
    for kind in "str", "dt", "cat":
        PROPERTIES[kind] = partial(Accessor, kind)
    PROPERTIES["codes"] = lambda stand_in: pd.Series(stand_in).cat.codes.to_numpy()


_register()
