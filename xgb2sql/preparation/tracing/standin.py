"""The object that the user's code gets in place of a DataFrame, a Series or an array.

Each operation on a stand-in first runs on the real rows, so that pandas itself settles the types
and the names of the columns. A handler then gives the Value of each column. Where there is no
handler, the result carries a refusal, which matters only if the model uses what comes of it.
"""

import inspect
import operator
import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
from pandas import DataFrame, Index, Series, Timestamp
from pandas.api.typing import DataFrameGroupBy, SeriesGroupBy

from xgb2sql.preparation.tracing.numeric import COMPARISONS, OPERATORS, SIGNS, ufunc
from xgb2sql.preparation.tracing.tables import Traced, columns_in, each, spread_to_views
from xgb2sql.preparation.tracing.trace import (
    CURRENT,
    FREEZE,
    IN_THE_TABLE,
    Line,
    Refusal,
    UntraceableError,
)
from xgb2sql.preparation.tracing.values import Value, is_number, only_if

Handler = Callable[..., Any]  # takes the real result, and then the call's own arguments

# Other modules fill these, by the name of the method or of numpy's function.
HANDLERS: dict[str, Callable[..., Traced]] = {}
COMPOSED: dict[str, Callable[..., Any]] = {}  # these take the stand-in, and use its other methods
PROPERTIES: dict[str, Callable[["StandIn"], Any]] = {}

STATISTICS = {"mean", "median", "min", "max", "sum", "std", "var", "quantile", "percentile", "mode"}
STATISTICS |= {"count", "size", "nunique", "unique", "value_counts", "any", "all", "describe"}
STATISTICS |= {"agg", "aggregate", "corr", "skew", "ptp", "average", "amin", "amax", "reduce"}
STATISTICS |= {f"nan{name}" for name in STATISTICS}
OTHER_ROWS = {"shift", "diff", "pct_change", "rank", "rolling", "expanding", "ewm", "groupby"}
OTHER_ROWS |= {"cumsum", "cumprod", "cummax", "cummin", "ffill", "bfill", "interpolate", "head"}
OTHER_ROWS |= {"duplicated", "tail", "sample", "resample", "nlargest", "nsmallest", "pivot_table"}
# These are about the table's form, or only print it.
METADATA = {"columns", "dtype", "dtypes", "name", "ndim", "empty", "keys", "info", "to_string"}
METADATA |= {"attrs", "flags", "memory_usage", "to_csv", "to_parquet", "result_type", "_typ"}
CONSTANTS = {"zeros_like", "ones_like", "full_like"}
ESCAPES = {"tolist", "to_list", "item", "iterrows", "itertuples", "to_records"}
PRINTS = re.compile(r"(print|display|\w*log\w*\.(debug|info|warning))\(")


class StatisticError(Exception):
    """From a handler: with these arguments, the call is a statistic of the batch."""


class StandIn:
    """It has one attribute, under a name that neither pandas nor a user's column will have."""

    __slots__ = ("_xgb_traced",)
    __array_priority__ = __pandas_priority__ = 10**6  # so that `real + stand_in` comes here

    _xgb_traced: Traced

    def __init__(self, traced: Traced) -> None:
        object.__setattr__(self, "_xgb_traced", traced)
        if trace := CURRENT.get(None):
            trace.tables.add(traced)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """So that the user's isinstance(X, pd.DataFrame) holds."""
        return type(self._xgb_traced.real)

    def __getattr__(self, name: str) -> Any:
        traced = self._xgb_traced
        found = getattr(traced.real, name)
        if name in METADATA or not _is_tracing(self):
            return found
        if name == "T" and traced.transposed:
            return StandIn(traced.transposed)
        if name in COMPOSED and traced.rows:
            return partial(COMPOSED[name], self)
        if name in PROPERTIES and (traced.rows or name in ("shape", "index")):
            return PROPERTIES[name](self)
        if name.startswith("_") or name in ESCAPES:
            return getattr(escaped(self, "this call" if name.startswith("_") else name), name)
        if inspect.isroutine(found):
            return partial(_method, self, name)
        if isinstance(traced.real, DataFrame) and not hasattr(DataFrame, name):
            return self[name]
        return perform(name, operator.attrgetter(name), self)

    def __setattr__(self, name: str, value: Any) -> None:
        traced = self._xgb_traced
        if isinstance(traced.real, DataFrame) and name in traced.real.columns:
            self[name] = value
            return
        setattr(traced.real, name, real_of(value))
        if name == "index" and traced.rows:
            traced.rows = traced.rows._replace(numbering=object())

    def __getitem__(self, key: Any) -> Any:
        return perform("__getitem__", operator.getitem, self, resolved(key, self))

    def __setitem__(self, key: Any, value: Any) -> None:
        COMPOSED["__setitem__"](self, key, value)

    def __delitem__(self, name: Any) -> None:
        self.drop(columns=name, inplace=True)

    def __len__(self) -> int:
        return int(self.shape[0]) if hasattr(real_of(self), "shape") else len(escaped(self, "len"))

    def __iter__(self) -> Iterator[Any]:
        real = self._xgb_traced.real
        yield from real if isinstance(real, DataFrame) else escaped(self, "a loop")

    def __contains__(self, key: Any) -> bool:
        real = self._xgb_traced.real
        return key in (real if isinstance(real, DataFrame) else escaped(self, "in"))

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.asarray(escaped(self, "a function that takes plain arrays"), dtype)

    def __array_ufunc__(self, function: Any, method: str, *inputs: Any, **settings: Any) -> Any:
        if method == "__call__" and settings.keys() - {"where"} == {"out"}:
            (out,), result = settings["out"], function(*inputs)
            if "where" in settings:  # the usual way to divide only where one can
                result = np.where(settings["where"], result, out.copy())
            out[...] = result if type(out) is StandIn else real_of(result)
            return result
        if method != "__call__" or function.__name__ in HANDLERS:
            name = function.__name__ if method == "__call__" else method
            return perform(name, getattr(function, method), *inputs, **settings)
        return elementwise(function.__name__, function, *inputs, **settings)

    def __array_function__(self, function: Any, _: Any, arguments: Any, settings: Any) -> Any:
        if function.__name__ in CONSTANTS | METADATA:
            return function(*real_of(arguments), **real_of(settings))
        if function is np.nan_to_num and not settings.pop("copy", True):
            self[...] = function(*arguments, **settings)
            return self
        return perform(f"numpy.{function.__name__}", function, *arguments, **settings)

    def __call__(self, *arguments: Any, **settings: Any) -> Any:
        return perform("a call", operator.call, self, *arguments, **settings)

    def __round__(self, digits: int = 0) -> Any:
        return perform("round", round, self, digits)

    def __matmul__(self, other: Any) -> Any:
        return perform("dot", operator.matmul, self, other)

    def __copy__(self) -> Any:
        return self.copy()

    def __deepcopy__(self, _: Any) -> Any:
        return self.copy()

    def __repr__(self) -> str:
        return repr(self._xgb_traced.real)

    def __format__(self, specification: str) -> str:
        return format(self._xgb_traced.real, specification)


def perform(
    name: str,
    function: Callable[..., Any],
    /,
    *arguments: Any,
    handler: Handler | None = None,
    **settings: Any,
) -> Any:
    """Run a function on the real values, and return a stand-in for its result."""
    given = list(stand_ins((arguments, settings)))
    if not given or not _is_tracing(given[0]):
        return function(*real_of(arguments), **real_of(settings))
    trace, short = CURRENT.get(), name.rpartition(".")[2]
    real = run(function, *arguments, **settings)
    refusal = next((x._xgb_traced.refusal for x in given if x._xgb_traced.refusal), None)
    refusal = refusal._replace(settled_if=None) if refusal and given[1:] else refusal
    handler = handler or HANDLERS.get(name)
    try:
        if trace.touched:
            return StandIn(Traced.refused(real, trace.touched))
        if handler and any(x._xgb_traced.rows for x in given) and not _is_refused(name, arguments):
            return StandIn(_handled(name, handler, real, traced_of(arguments), traced_of(settings)))
        is_statistic = short in STATISTICS and settings.get("axis") not in (1, "columns")
        if is_statistic and isinstance(real_of(arguments[0]), SUMMARIZED):
            raise StatisticError
        if refusal is None and short in OTHER_ROWS:
            raise UntraceableError(f"{short} needs other rows than the one to score", IN_THE_TABLE)
        refusal = refusal or Refusal.here(f"xgb2sql has no SQL for {name}")
    except StatisticError:
        return statistic(real, short, given[0]._xgb_traced)
    except UntraceableError as error:
        refusal = refusal or Refusal.here(error.reason, error.remedy)
    for changed in stand_ins(arguments[0] if real is None else settings.get("out")):  # in place
        changed._xgb_traced.values = [Value(refusal=refusal)] * len(changed._xgb_traced.values)
        spread_to_views(changed._xgb_traced)
    return real if real is None else StandIn(Traced.refused(real, refusal))


def run(function: Callable[..., Any], /, *arguments: Any, **settings: Any) -> Any:
    """Call it on the real values. Any stand-in that it comes across acts as its real value."""
    trace = CURRENT.get()
    trace.depth, trace.touched = trace.depth + 1, None
    try:
        return function(*real_of(arguments), **real_of(settings))
    finally:
        trace.depth -= 1


def elementwise(name: str, function: Callable[..., Any], *operands: Any, **settings: Any) -> Any:
    def handler(real: Any, *given: Any) -> Traced:
        return each(real, partial(ufunc, name), *given, typed=True)

    return perform(f"numpy.{name}", function, *operands, handler=handler, **settings)


def statistic(real: Any, name: str, table: Traced) -> Any:
    """With `freeze`, its value on the data is a constant like any other.

    A test that no row of the data passes, or every row, would be changed by a row that differs.
    """
    settled = list[Value]()
    if table.rows and name in ("any", "all", "sum") and hasattr(table.real, "ndim"):
        for x, column in zip(table.values, columns_in(table.real), strict=True):
            if x.kind == "b" and not x.refusal and (column == (name == "all")).all():
                settled.append(only_if(x, x.equals(name == "all")))
    conditions = frozenset[Any]().union(*(x.known_if for x in settled))
    if frozen(real):
        CURRENT.get().unknown |= conditions
        return real
    reason = f"{name} is a statistic of the batch, so a row's score would depend on other rows"
    refusal = Refusal.here(reason, FREEZE)
    if len(settled) == len(table.values):
        refusal = refusal._replace(settled_if=conditions)
    return StandIn(Traced.refused(real, table.refusal or refusal))


def frozen(real: Any) -> bool:
    """Record a value that comes from the batch, if the user allows that. No text is shown."""
    trace = CURRENT.get()
    if trace.freeze:
        shown = (
            f"{real:.10g}" if is_number(real) else str(real) if isinstance(real, Timestamp) else ""
        )
        size = np.size(real) if isinstance(real, Series | DataFrame | Index | np.ndarray) else 0
        shown = shown or (f"{size:,} values" if size > 1 else "its result")
        line = Line.of_the_user()
        trace.frozen[line] = ", ".join(filter(None, (trace.frozen.get(line), shown)))[:200]
    return trace.freeze


def escaped(stand_in: StandIn, how: str) -> Any:
    """The real value, which the trace can follow no further."""
    traced = stand_in._xgb_traced
    if not _is_tracing(stand_in) or PRINTS.match(Line.of_the_user().statement):
        return traced.real
    if traced.refusal and traced.refusal.settled_if is not None:
        CURRENT.get().unknown |= traced.refusal.settled_if
    else:
        reason = f"{how} takes the values out of pandas, where xgb2sql cannot follow them"
        remedy = "Use apply, or the column's own methods."
        CURRENT.get().escapes.append(traced.refusal or Refusal.here(reason, remedy))
    return traced.real


def resolved(key: Any, stand_in: StandIn) -> Any:
    """pandas takes a function of the table in many places where it takes a column."""
    if type(key) is tuple:
        return tuple(resolved(part, stand_in) for part in key)
    return key(stand_in) if inspect.isfunction(key) else key


def adopt(stand_in: StandIn, result: Any) -> None:
    """For an operation in place: the stand-in becomes its result."""
    traced, new = stand_in._xgb_traced, result._xgb_traced
    traced.real, traced.values, traced.rows = new.real, new.values, new.rows
    spread_to_views(traced)
    if traced.view_of:
        parent, name = traced.view_of
        StandIn(parent)[name] = result


def stand_ins(given: Any) -> Iterator[StandIn]:
    if type(given) is StandIn:
        yield given
    elif type(given) in (list, tuple, dict):
        for item in given.values() if type(given) is dict else given:
            yield from stand_ins(item)


def _mapped(change: Callable[[Traced], Any], given: Any) -> Any:
    if type(given) is StandIn:
        return change(given._xgb_traced)
    if type(given) is dict:
        return {key: _mapped(change, item) for key, item in given.items()}
    return type(given)(_mapped(change, x) for x in given) if type(given) in (list, tuple) else given


real_of = partial(_mapped, operator.attrgetter("real"))
traced_of = partial(_mapped, lambda traced: traced)
SUMMARIZED = (DataFrame, Series, np.ndarray, DataFrameGroupBy, SeriesGroupBy)


def _method(stand_in: StandIn, name: str, /, *arguments: Any, **settings: Any) -> Any:
    def method(real: Any, *arguments: Any, **settings: Any) -> Any:
        return getattr(real, name)(*arguments, **settings)

    in_place = settings.pop("inplace", False)
    if name in ("where", "mask"):
        arguments = resolved(arguments, stand_in)
    result = perform(name, method, stand_in, *arguments, **settings)
    return adopt(stand_in, result) if in_place else result


def _handled(
    name: str, handler: Handler, real: Any, arguments: Any, settings: Mapping[str, Any]
) -> Any:
    """A handler names the arguments that it understands, so that none is silently ignored."""
    try:
        inspect.signature(handler).bind(real, *arguments, **settings)
    except TypeError:
        if name.rpartition(".")[2] in STATISTICS and settings.get("axis") not in (1, "columns"):
            raise StatisticError from None
        raise UntraceableError(f"xgb2sql has no SQL for {name} with these arguments") from None
    try:
        return handler(real, *arguments, **settings)
    except (TypeError, ValueError, LookupError, AttributeError) as error:
        raise UntraceableError(f"xgb2sql cannot follow this use of {name}") from error


def _is_refused(name: str, arguments: tuple[Any, ...]) -> bool:
    """Whether it is a method of a table that is refused as a whole."""
    return "." not in name and type(arguments[0]) is StandIn and not arguments[0]._xgb_traced.rows


def _is_tracing(stand_in: StandIn) -> bool:
    """A function that pandas calls for each row may use a stand-in from outside itself."""
    trace = CURRENT.get(None)
    if trace and trace.depth:
        outside = Refusal.here("a function for each value uses a whole column", IN_THE_TABLE)
        trace.touched = stand_in._xgb_traced.refusal or outside
    return bool(trace and not trace.depth)


def _add_operators() -> None:
    def forward(own: str, name: str) -> Any:
        return lambda *operands: elementwise(name, getattr(operator, f"__{own}__"), *operands)

    def reflected(own: str, name: str) -> Any:
        return lambda self, other: forward(own, name)(other, self)

    def in_place(own: str, name: str) -> Any:
        def operate(self: StandIn, other: Any) -> Any:
            result = forward(own, name)(self, other)
            if isinstance(self, np.ndarray):
                self[...] = result
            elif isinstance(self, DataFrame | Series):
                adopt(self, result)
            return self if isinstance(self, np.ndarray | DataFrame | Series) else result

        return operate

    def conversion(kind: Any) -> Any:
        return lambda self: kind(escaped(self, "if" if kind is bool else kind.__name__))

    for own, name in (OPERATORS | SIGNS).items():
        setattr(StandIn, f"__{own}__", forward(own, name))
        if own in OPERATORS and own not in COMPARISONS:
            setattr(StandIn, f"__r{own}__", reflected(own, name))
            setattr(StandIn, f"__i{own}__", in_place(own, name))
    for kind in bool, int, float, hash, operator.index:
        setattr(StandIn, f"__{kind.__name__}__", conversion(kind))


_add_operators()
