"""Stand-ins for one value and one row, which a function gets from `apply` and `map`.

Where the function tests one with `if`, its Path decides the answer, and records the test.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from types import FunctionType
from typing import Any

import pandas as pd

from xgb2sql.ir.formulas import Formula
from xgb2sql.preparation.tracing import dates, numeric, text
from xgb2sql.preparation.tracing.labels import known_labels
from xgb2sql.preparation.tracing.numeric import COMPARISONS, OPERATORS, SIGNS, truth, ufunc
from xgb2sql.preparation.tracing.standin import traced_of
from xgb2sql.preparation.tracing.tables import scalar
from xgb2sql.preparation.tracing.trace import UntraceableError
from xgb2sql.preparation.tracing.values import BOOLEAN, DURATION, FLOAT, TIME, Value, first_refused

MAX_TESTS = 200
TYPES = {"b": bool, "i": int, "u": int, "M": pd.Timestamp, "m": pd.Timedelta}


@dataclass
class Path:
    """One run of the function. It takes the given decisions first, and then says yes to all."""

    decisions: list[bool]
    plain: bool  # the function gets Python's own numbers, which raise where numpy's give inf
    hides_texts: bool  # it gets a Scalar for a text too, and not each label in a run of its own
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
            self.tests[test.formula] = test, count >= len(self.decisions) or self.decisions[count]
        return self.tests[test.formula][1]

    def fail(self, *message: str) -> UntraceableError:
        """Make an error, and keep it too, since the user's function may catch every exception."""
        self.error = self.error or UntraceableError(*message)
        return self.error

    def work_out(self, function: Callable[..., Value], *arguments: Any) -> Value:
        try:
            return function(*arguments)
        except UntraceableError as error:
            raise self.fail(error.reason, error.remedy) from None

    def given(self, x: Value) -> Any:
        """What the function gets for a value."""
        if x.labels is None or x.refusal:
            return Scalar(x, self)
        if not self.hides_texts:
            return self.label(x)
        return x.null if self.decide(x.is_missing()) else Scalar(x, self)

    def label(self, x: Value) -> Any:
        x = self.work_out(known_labels, x)
        labels = [*(x.labels or ()), *[x.null] * x.range.nullable]
        taken = (label for code, label in enumerate(labels[:-1]) if self.decide(x.equals(code)))
        return next(taken, labels[-1])


class Scalar:
    """A number, a time or a text in one row."""

    __array_priority__ = 10**6

    def __init__(self, value: Value, path: Path) -> None:
        self._value, self._path = value, path

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return TYPES.get(self._value.kind, float) if self._value.labels is None else str

    def compute(self, name: str, *operands: Any, plain: bool = False) -> "Scalar":
        values = [x._value if type(x) is Scalar else scalar(traced_of(x)) for x in operands]
        kinds, divides = [x.kind for x in values], name in ("divide", "floor_divide", "remainder")
        if plain and divides and self._path.decide(values[1].equals(0)):
            raise ZeroDivisionError
        is_logic = name.startswith("bitwise") and set(kinds) == {"b"}
        is_test = name in COMPARISONS.values() or name.startswith(("is", "logical")) or is_logic
        dtype = BOOLEAN if is_test else FLOAT
        if name in ("add", "subtract") and set(kinds) & set("mM"):
            dtype = TIME if kinds.count("M") == 1 else DURATION
        if name == "isnan":
            values = [replace(values[0], labels=None)]
        found = first_refused(values) or self._path.work_out(ufunc, name, dtype, *values)
        return Scalar(found if found.labels else replace(found, dtype=dtype), self._path)

    def converted(self, kind: type) -> Any:
        """What `int`, `float` or `str` makes of it."""
        x, path = self._value, self._path
        if kind is str:
            return self if x.labels is not None else self._concrete()
        if x.labels is None:
            return self._whole("trunc") if kind is int else self.compute("positive", self)
        number = path.work_out(text.as_python_reads, x, kind)
        if path.decide(number.is_missing()):
            raise ValueError("it is no number")
        return Scalar(number, path)

    def __bool__(self) -> bool:
        return self._path.decide(self._path.work_out(truth, self._value))

    def __array_ufunc__(self, function: Any, method: str, *operands: Any) -> "Scalar":
        return self.compute(function.__name__, *operands)

    def __array_function__(self, function: Any, _: Any, arguments: Any, settings: Any) -> Any:
        known: dict[str, Any] = {
            "where": lambda condition, a, b: a if condition else b,
            "clip": lambda x, low, high: min(max(x, low), high),
            "round": lambda x, n=0: Scalar(numeric.rounded(FLOAT, x._value, n), self._path),
        }
        if function.__name__ not in known or settings:
            raise self._path.fail(f"its function calls numpy's {function.__name__} on one value")
        return known[function.__name__](*arguments)

    def __getattr__(self, name: str) -> Any:
        if self._value.labels is not None and hasattr(str, name):
            return partial(self._of_text, name)
        if self._value.kind not in "mM" or name not in dates.PARTS:
            raise self._path.fail(f"its function uses {name} of one value")
        part = self._path.given(dates.PARTS[name](self._value))
        return (lambda: part) if callable(getattr(self.__class__, name)) else part

    def __getitem__(self, key: Any) -> Any:
        return self._of_text("__getitem__", key)

    def __contains__(self, part: Any) -> Any:
        return self._of_text("__contains__", part)

    def __floor__(self) -> "Scalar":
        return self._whole("floor")

    def __ceil__(self) -> "Scalar":
        return self._whole("ceil")

    def __round__(self, digits: int | None = None) -> "Scalar":
        if digits is None:
            return self._whole("rint")
        if self._path.plain and 0 <= digits <= 7:
            return Scalar(numeric.rounded_as_python(self._value, digits), self._path)
        return Scalar(numeric.rounded(FLOAT, self._value, digits), self._path)

    def __float__(self) -> float:
        return float(self._concrete())

    def _of_text(self, method: str, *arguments: Any) -> Any:
        def edit(texts: Any) -> Any:
            return texts.map(lambda own: getattr(own, method)(*arguments), na_action="ignore")

        if self._value.labels is None:
            raise TypeError("it is no text")
        if (edits := text.edits_of(method, *arguments)) is None:
            return getattr(self._path.label(self._value), method)(*arguments)
        return Scalar(self._path.work_out(text.edited, edit, self._value, *edits), self._path)

    def _whole(self, name: str) -> "Scalar":
        if not self._path.decide(self._value.is_finite()):
            raise ValueError("cannot convert to an integer")
        return self.compute(name, self)

    def _concrete(self, *_: Any) -> Any:
        if self._value.kind == "b":
            return int(bool(self))
        raise self._path.fail(
            "its function needs the value itself, as str and a dict's keys do",
            "Use astype or map on the column, outside the function.",
        )

    __int__ = __index__ = __hash__ = __str__ = __format__ = __iter__ = _concrete


class Row:
    """What the function gets from `apply(..., axis=1)`."""

    def __init__(self, values: Mapping[Any, Value], path: Path) -> None:
        self._values, self._path = values, path

    def compute(self, name: str, *operands: Any, plain: bool = False) -> "Row":
        def of(x: Value) -> Value:
            cell = Scalar(x, self._path)
            return cell.compute(name, *(cell if own is self else own for own in operands))._value

        if any(type(own) is Row and own is not self for own in operands):
            raise self._path.fail("its function computes with two parts of a row")
        return Row({column: of(x) for column, x in self._values.items()}, self._path)

    def get(self, name: Any, default: Any = None) -> Any:
        return self[name] if name in self._values else default

    def __getitem__(self, name: Any) -> Any:
        if isinstance(name, list):
            return Row({own: self._values[own] for own in name}, self._path)
        if not pd.api.types.is_scalar(name) or name not in self._values:
            raise self._path.fail("its function takes something of a row that is not a column")
        return self._path.given(self._values[name])

    def __getattr__(self, name: str) -> Any:
        if name in ("isna", "isnull"):
            return lambda: self.compute("isnan", self)
        return partial(self._across, name) if name in numeric.ACROSS else self[name]

    def __iter__(self) -> Iterator[Any]:
        return map(self._path.given, self._values.values())

    def __contains__(self, name: Any) -> bool:
        return name in self._values

    def _across(self, name: str) -> Scalar:
        values = list(self._values.values())
        found = first_refused(values) or self._path.work_out(
            numeric.across, name, FLOAT, values, True
        )
        return Scalar(found, self._path)


def with_traced_casts(function: Any) -> Any:
    """A copy of the function whose `int`, `float`, `str` and `type` understand a Scalar."""
    if not isinstance(function, FunctionType):
        return function
    names: dict[str, Any] = {kind.__name__: _Cast(kind) for kind in (int, float, str)}
    names |= {"type": lambda x: names.get(x.__class__.__name__, x.__class__)} | function.__globals__
    copy = FunctionType(function.__code__, names, None, function.__defaults__, function.__closure__)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


def of_math(name: str, original: Callable[..., Any], *arguments: Any) -> Any:
    """A function of the math module, which raises an error outside its domain."""
    x: Any = next((each for each in arguments if type(each) is Scalar), None)
    if x is None:
        return original(*arguments)
    lowest = {"log": 0, "log2": 0, "log10": 0, "log1p": -1}
    if (name in lowest and x <= lowest[name]) or (name == "sqrt" and x < 0):
        raise ValueError("math domain error")
    if name == "log" and arguments[1:]:
        return x.compute("log", x) / math.log(arguments[1])
    return x.compute("power" if name == "pow" else name, *arguments)


class _Cast:
    def __init__(self, kind: type) -> None:
        self._kind = kind

    def __call__(self, *arguments: Any) -> Any:
        if arguments and type(arguments[0]) is Scalar:
            return arguments[0].converted(self._kind)
        return self._kind(*arguments)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._kind, name)

    def __instancecheck__(self, x: Any) -> bool:
        return isinstance(x, self._kind)

    def __or__(self, other: Any) -> tuple[Any, ...]:
        return self, other  # for isinstance


def _add_operators() -> None:
    def forward(name: str) -> Any:
        return lambda self, *others: self.compute(name, self, *others, plain=self._path.plain)

    def reflected(name: str) -> Any:
        return lambda self, other: self.compute(name, other, self, plain=self._path.plain)

    for kind in Scalar, Row:
        for own, name in (OPERATORS | SIGNS).items():
            setattr(kind, f"__{own}__", forward(name))
            if own in OPERATORS and own not in COMPARISONS:
                setattr(kind, f"__r{own}__", reflected(name))


_add_operators()
