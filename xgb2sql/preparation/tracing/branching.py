"""`apply` and `map` with a function of the user's, which may use Python's own `if`.

The function is given a stand-in for one value, and is run once for each way through it. Each run
decides the tests that it meets in another way, and the results are joined into one CASE.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from types import FunctionType
from typing import Any

import numpy as np
import pandas as pd
from pandas import DataFrame, Series

from xgb2sql.ir.formulas import NULL, Formula
from xgb2sql.preparation.estimators import is_library
from xgb2sql.preparation.tracing import dates, methods
from xgb2sql.preparation.tracing.labels import as_labels, choose, known_labels, looked_up
from xgb2sql.preparation.tracing.numeric import (
    COMPARISONS,
    OPERATORS,
    SIGNS,
    rounded,
    rounded_as_python,
    truth,
    ufunc,
)
from xgb2sql.preparation.tracing.selection import COLUMNS
from xgb2sql.preparation.tracing.standin import COMPOSED, StandIn, perform, real_of, traced_of
from xgb2sql.preparation.tracing.tables import Traced, checked, each, scalar
from xgb2sql.preparation.tracing.trace import CURRENT, UntraceableError
from xgb2sql.preparation.tracing.values import (
    BOOLEAN,
    DURATION,
    FLOAT,
    TIME,
    TRUE,
    Value,
    call,
    require,
)

MAX_PATHS, MAX_TESTS = 2_000, 200
CASTS = {int: "int64", float: "float64", str: str, bool: "bool"}


@dataclass
class Path:
    """One run of the function. It takes the given decisions first, and then says yes to all."""

    decisions: list[bool]
    plain: bool  # the function gets Python's own numbers, which raise where numpy's give inf
    tests: dict[Formula, tuple[Value, bool]] = field(default_factory=dict)
    error: UntraceableError | None = None

    def decide(self, test: Value) -> bool:
        if test.is_constant:
            return test.formula == 1.0
        if test.refusal:
            raise self.fail(test.refusal.reason, test.refusal.remedy)
        if test.formula not in self.tests:
            if (count := len(self.tests)) >= MAX_TESTS:
                raise self.fail(f"its function makes over {MAX_TESTS} tests for one row")
            self.tests[test.formula] = (
                test,
                self.decisions[count] if count < len(self.decisions) else True,
            )
        return self.tests[test.formula][1]

    def fail(self, *message: str) -> UntraceableError:
        """Make an error, and keep it too, since the user's function may catch every exception."""
        self.error = self.error or UntraceableError(*message)
        return self.error

    def given(self, x: Value) -> Any:
        """What the function gets for a value. A label is decided at once, and given as it is."""
        if x.labels is None or x.refusal:
            return Scalar(x, self)
        try:
            x = known_labels(x)
        except UntraceableError as error:
            raise self.fail(error.reason, error.remedy) from None
        labels = [*(x.labels or ()), *[x.null] * x.range.nullable]
        taken = (label for code, label in enumerate(labels[:-1]) if self.decide(x.equals(code)))
        return next(taken, labels[-1])


class Scalar:
    """A number or a time in one row."""

    __array_priority__ = 10**6

    def __init__(self, value: Value, path: Path) -> None:
        self._value, self._path = value, path

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        kinds: dict[str, type] = {
            "b": bool,
            "i": int,
            "u": int,
            "M": pd.Timestamp,
            "m": pd.Timedelta,
        }
        return kinds.get(self._value.kind, float)

    def compute(self, name: str, *operands: Any, plain: bool = False) -> "Scalar":
        values = [x._value if type(x) is Scalar else scalar(traced_of(x)) for x in operands]
        kinds = [x.kind for x in values]
        if (
            plain
            and name in ("divide", "floor_divide", "remainder")
            and self._path.decide(values[1].equals(0))
        ):
            raise ZeroDivisionError
        is_test = name in COMPARISONS.values() or name.startswith(("is", "logical"))
        dtype = (
            BOOLEAN if is_test or (name.startswith("bitwise") and set(kinds) == {"b"}) else FLOAT
        )
        if name in ("add", "subtract") and set(kinds) & set("mM"):
            dtype = TIME if kinds.count("M") == 1 else DURATION
        try:
            refused = next((x for x in values if x.refusal), None)
            return Scalar(refused or replace(ufunc(name, dtype, *values), dtype=dtype), self._path)
        except UntraceableError as error:
            raise self._path.fail(error.reason, error.remedy) from None

    def __bool__(self) -> bool:
        return self._path.decide(truth(self._value))

    def __array_ufunc__(self, function: Any, method: str, *operands: Any) -> "Scalar":
        return self.compute(function.__name__, *operands)

    def __array_function__(self, function: Any, _: Any, arguments: Any, settings: Any) -> Any:
        plain: dict[str, Any] = {
            "where": lambda c, a, b: a if c else b,
            "clip": lambda x, a, b: min(max(x, a), b),
        }
        plain["round"] = lambda x, digits=0: Scalar(rounded(FLOAT, x._value, digits), self._path)
        if function.__name__ not in plain or settings:
            raise self._path.fail(f"its function calls numpy's {function.__name__} on one value")
        return plain[function.__name__](*arguments)

    def __getattr__(self, name: str) -> Any:
        if self._value.kind not in "mM" or name not in dates.PARTS:
            raise self._path.fail(f"its function uses {name} of one value")
        part = self._path.given(dates.PARTS[name](self._value))
        return (lambda: part) if callable(getattr(self.__class__, name)) else part

    def _whole(self, name: str) -> "Scalar":
        if not self._path.decide(self._value.is_finite()):
            raise ValueError("cannot convert to an integer")
        return self.compute(name, self)

    def __floor__(self) -> "Scalar":
        return self._whole("floor")

    def __ceil__(self) -> "Scalar":
        return self._whole("ceil")

    def __round__(self, digits: int | None = None) -> "Scalar":
        if digits is None:
            return self._whole("rint")
        if self._path.plain and 0 <= digits <= 7:
            return Scalar(rounded_as_python(self._value, digits), self._path)
        return Scalar(rounded(FLOAT, self._value, digits), self._path)

    def _concrete(self, *_: Any) -> Any:
        if self._value.kind == "b":
            return int(bool(self))
        raise self._path.fail(
            "its function needs the value itself, as str and a dict's keys do",
            "Use astype or map on the column, outside the function.",
        )

    __int__ = __index__ = __hash__ = __str__ = __format__ = _concrete

    def __float__(self) -> float:
        return float(self._concrete())


class Row:
    """What the function gets from `apply(..., axis=1)`."""

    def __init__(self, values: Mapping[Any, Value], path: Path) -> None:
        self._values, self._path = values, path

    def __getitem__(self, name: Any) -> Any:
        if isinstance(name, list) or name not in self._values:
            raise self._path.fail(f"its function takes {name!r} of a row")
        return self._path.given(self._values[name])

    def __getattr__(self, name: str) -> Any:
        return self[name]

    def get(self, name: Any, default: Any = None) -> Any:
        return self[name] if name in self._values else default


def explored(function: Callable[[Path], Any], plain: bool) -> Value:
    paths = iter(range(MAX_PATHS))

    def explore(decisions: list[bool]) -> tuple[Value, Value]:
        """The result after these decisions, and the condition for there to be no error."""
        if next(paths, None) is None:
            raise UntraceableError(f"its function has over {MAX_PATHS:,} ways through it")
        path = Path(decisions, plain)
        try:
            found = function(path)
            result, succeeds = (
                found._value if type(found) is Scalar else scalar(traced_of(found)),
                TRUE,
            )
        except Exception:  # the user's function may raise anything
            result, succeeds = Value(), Value(0.0)
        if path.error:
            raise path.error
        # Back along the tests that this run was the first to meet, take each other way.
        tests = list(path.tests.values())
        for count in reversed(range(len(decisions), len(tests))):
            other, other_succeeds = explore([*(taken for _, taken in tests[:count]), False])
            if refused := next((x for x in (result, other) if x.refusal), None):
                return refused, TRUE
            test = tests[count][0]
            result, succeeds = (
                choose(test, result, other),
                call("where", test, succeeds, other_succeeds),
            )
        return result, succeeds

    result, succeeds = explore([])
    require(succeeds)
    return result


def of_math(name: str, original: Callable[..., Any], *arguments: Any) -> Any:
    """A function of the math module, which raises an error outside its domain."""
    x = next((each for each in arguments if type(each) is Scalar), None)
    if x is None:
        return original(*arguments)
    lowest = {"log": 0, "log2": 0, "log10": 0, "log1p": -1}
    if (name in lowest and x <= lowest[name]) or (name == "sqrt" and x < 0):  # type: ignore[operator]
        raise ValueError("math domain error")
    if name == "log" and arguments[1:]:
        return x.compute("log", x) / math.log(arguments[1])  # type: ignore[operator]
    return x.compute("power" if name == "pow" else name, *arguments)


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
        if x.labels is None:
            traceable = partial(on_one, function=_with_traced_casts(function))
            try:
                return explored(lambda path: _on_scalar(traceable, x, path, na_action), plain=True)
            except UntraceableError as error:
                try:
                    x = as_labels(x)  # a column of a few numbers can be looked up
                except UntraceableError:
                    raise error from None
        return looked_up(on_all, x, naming=None)

    return perform(method, on_all, stand_in, handler=lambda real, x: each(real, convert, x))


def _with_traced_casts(function: Any) -> Any:
    """A copy of the function whose `int` and `float` take a Scalar, as Python's own cannot."""
    if not isinstance(function, FunctionType):
        return function

    def cast(kind: type) -> type:
        class Cast(type):
            def __instancecheck__(cls, x: Any) -> bool:
                return isinstance(x, kind)

            def __eq__(cls, other: object) -> bool:
                return other is kind

            def __call__(cls, *arguments: Any) -> Any:
                if not arguments or type(x := arguments[0]) is not Scalar:
                    return kind(*arguments)
                return x._whole("trunc") if kind is int else x.compute("positive", x)

        return Cast(kind.__name__, (), {})

    names = {"int": cast(int), "float": cast(float)} | function.__globals__
    copy = FunctionType(function.__code__, names, None, function.__defaults__, function.__closure__)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


def _on_scalar(function: Callable[[Any], Any], x: Value, path: Path, na_action: Any) -> Any:
    return NULL if na_action and path.decide(x.is_missing()) else function(path.given(x))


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
        own = _with_traced_casts(func)
        value = explored(lambda path: own(Row(table.by_name, path), *arguments, **settings), plain)
        return Traced(real, [checked(value, real, table.rows)], table.rows)

    return perform("apply", on_all, stand_in, handler=handler)


def _add_operators() -> None:
    def forward(name: str) -> Any:
        return lambda self, *others: self.compute(name, self, *others, plain=self._path.plain)

    def reflected(name: str) -> Any:
        return lambda self, other: self.compute(name, other, self, plain=self._path.plain)

    for own, name in (OPERATORS | SIGNS).items():
        setattr(Scalar, f"__{own}__", forward(name))
        if own in OPERATORS and own not in COMPARISONS:
            setattr(Scalar, f"__r{own}__", reflected(name))


_add_operators()
COMPOSED.update(apply=_apply, transform=_apply, map=_map, applymap=_map)
