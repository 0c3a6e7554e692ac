"""`apply` and `map` with a function of the user's, which may use Python's own `if`.

The function is given a stand-in for one value, and is run once for each way through it. Each run
decides the tests that it meets in another way, and the results are joined into one CASE.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from pandas import DataFrame, Series

from xgb2sql.ir.formulas import NULL
from xgb2sql.preparation.estimators import is_library
from xgb2sql.preparation.tracing import methods
from xgb2sql.preparation.tracing.labels import as_labels, choose, looked_up
from xgb2sql.preparation.tracing.scalars import Path, Row, Scalar, with_traced_casts
from xgb2sql.preparation.tracing.selection import COLUMNS
from xgb2sql.preparation.tracing.standin import COMPOSED, StandIn, perform, real_of, traced_of
from xgb2sql.preparation.tracing.tables import Traced, checked, each, scalar
from xgb2sql.preparation.tracing.trace import CURRENT, UntraceableError
from xgb2sql.preparation.tracing.values import TRUE, Value, call, first_refused, require

MAX_PATHS = 2_000
CASTS = {int: "int64", float: "float64", str: str, bool: "bool"}


def explored(function: Callable[[Path], Any], plain: bool, hides_texts: bool = False) -> Value:
    paths = iter(range(MAX_PATHS))

    def explore(decisions: list[bool]) -> tuple[Value, Value]:
        """The result after these decisions, and the condition for there to be no error."""
        if next(paths, None) is None:
            raise UntraceableError(f"its function has over {MAX_PATHS:,} ways through it")
        path, succeeds = Path(decisions, plain, hides_texts), TRUE
        try:
            found = function(path)
            result = found._value if type(found) is Scalar else scalar(traced_of(found))
        except Exception as error:  # the user's function may raise anything
            if isinstance(error, TypeError) and "Scalar" in str(error):
                path.fail("its function hands the value to one that xgb2sql cannot follow")
            result, succeeds = Value(), Value(0.0)
        if path.error:
            raise path.error
        # Back along the tests that this run was the first to meet, take each other way.
        tests = list(path.tests.values())
        for count in reversed(range(len(decisions), len(tests))):
            other, other_succeeds = explore([*(taken for _, taken in tests[:count]), False])
            if refused := first_refused([result, other]):
                return refused, TRUE
            test = tests[count][0]
            result = choose(test, result, other)
            succeeds = call("where", test, succeeds, other_succeeds)
        return result, succeeds

    result, succeeds = explore([])
    require(succeeds)
    return result


def _first_that_works(*attempts: Callable[[], Value]) -> Value:
    """If none does, the first one's reason is the likeliest to help."""
    try:
        return attempts[0]()
    except UntraceableError:
        for attempt in attempts[1:]:
            with suppress(UntraceableError):
                return attempt()
        raise


def _each_value(
    stand_in: StandIn,
    method: str,
    function: Any,
    *arguments: Any,
    na_action: Any = None,
    **settings: Any,
) -> Any:
    def on_one(value: Any, function: Any = function) -> Any:
        return function(
            value, *settings.get("args", ()), **{k: v for k, v in settings.items() if k != "args"}
        )

    def on_all(table: Any) -> Any:
        # A statistic that the function returns as it is must not end up in a real column.
        return table.map(lambda value: real_of(on_one(value)), na_action=na_action)

    def convert(x: Value) -> Value:
        def on_path(path: Path) -> Any:
            is_skipped = na_action and path.decide(x.is_missing())
            return NULL if is_skipped else on_one(path.given(x), with_traced_casts(function))

        def by_label() -> Value:  # a column of a few numbers can be looked up too
            return looked_up(on_all, as_labels(x), naming=None)

        by_path = partial(explored, on_path, plain=True, hides_texts=True)
        return _first_that_works(
            *((by_path, by_label) if x.labels is None else (by_label, by_path))
        )

    return perform(method, on_all, stand_in, handler=lambda real, x: each(real, convert, x))


def _map(stand_in: StandIn, arg: Any = None, na_action: Any = None, func: Any = None) -> Any:
    table = func if arg is None else arg
    if type(table) is StandIn or not callable(table):
        return perform("map", Series.map, stand_in, table, na_action, handler=methods.mapped)
    if table in CASTS or isinstance(table, np.ufunc):
        return _apply(stand_in, table)
    return _each_value(stand_in, "map", table, na_action=na_action)


def _apply(stand_in: StandIn, func: Any, axis: Any = 0, **settings: Any) -> Any:
    is_frame = isinstance(stand_in, DataFrame)
    if not callable(func):
        return perform("agg", lambda real: real.apply(func, **settings), stand_in)
    if func in CASTS and func is not str:
        return stand_in.astype(CASTS[func])
    if isinstance(func, np.ufunc) or (
        not is_frame
        and is_library(getattr(func, "__module__", None))
        and not hasattr(func, "__self__")
    ):
        return func(stand_in, **settings)
    if not is_frame:
        return _each_value(stand_in, "apply", func, **settings)
    arguments = settings.pop("args", ())
    if axis not in COLUMNS:
        columns = {name: func(column, *arguments, **settings) for name, column in stand_in.items()}
        is_table = all(np.ndim(real_of(column)) for column in columns.values())
        return (
            pd.DataFrame(columns)
            if is_table
            else perform("agg", lambda _: Series(real_of(columns)), stand_in)
        )

    def on_all(frame: Any) -> Any:
        return frame.apply(lambda row: real_of(func(row, *arguments, **settings)), axis=1)

    def handler(real: Any, table: Traced) -> Traced:
        assert table.rows
        if real.ndim > 1:
            raise UntraceableError("its function returns several columns", "Make one at a time.")
        CURRENT.get().kept, plain = table.rows.kept, table.real.iloc[:1].to_numpy().dtype == object
        own = with_traced_casts(func)
        by_path = partial(
            explored, lambda path: own(Row(table.by_name, path), *arguments, **settings), plain
        )
        value = _first_that_works(by_path, partial(by_path, hides_texts=True))
        return Traced(real, [checked(value, real, table.rows)], table.rows)

    return perform("apply", on_all, stand_in, handler=handler)


COMPOSED.update(apply=_apply, transform=_apply, map=_map, applymap=_map)
