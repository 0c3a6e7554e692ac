"""One traced column, and the arithmetic on such columns. Nothing here touches real rows."""

import datetime
import math
import numbers
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from xgb2sql.ir.expressions import Range
from xgb2sql.ir.formulas import NULL, Formula, Function, Shared, StepFunction
from xgb2sql.ir.model import Model
from xgb2sql.preparation.tracing.trace import CURRENT, FREEZE, Line, Refusal, UntraceableError

UNSEEN = "\uf8ff"  # the label that stands for every text that neither data nor the code names
FLOAT, BOOLEAN, OBJECT = np.dtype(float), np.dtype(bool), np.dtype(object)
TIME, DURATION = np.dtype("datetime64[us]"), np.dtype("timedelta64[us]")
Operand: TypeAlias = "Value | float"


@dataclass(frozen=True, eq=False)
class Value:
    formula: Formula = NULL
    dtype: Any = FLOAT  # the column's type in the user's code
    name: str | None = None  # of the column that it was assigned to, or that it came from
    known_if: frozenset[Formula] = frozenset()  # in other rows, we cannot know what the code gives

    labels: tuple[Any, ...] | None = None  # if there are any, the formula gives a position in them
    null: Any = math.nan  # what marks a missing label
    unseen: frozenset[int] = frozenset()  # the raw columns whose unseen texts arrive as UNSEEN
    edits: tuple[tuple[Any, ...], ...] = ()  # what has been done to those texts on the way
    batch_categories: Line | None = None  # where it became a category with those of the batch
    stores_zero: bool = False  # in a sparse matrix, where a zero is otherwise absent, so missing

    refusal: Refusal | None = None
    # In spite of a refusal, a stock step can give it as a model's feature, by its thresholds.
    as_feature: "Callable[[Model, int], Value] | None" = None

    @property
    def is_constant(self) -> bool:
        return isinstance(self.formula, float) and not self.refusal

    @property
    def range(self) -> Range:
        return CURRENT.get().graph.range(self.formula)

    @property
    def kind(self) -> str:
        """numpy's letter for its type, such as M for a time."""
        return str(getattr(self.dtype, "kind", "O"))

    def __add__(self, other: Operand) -> "Value":
        return call("add", self, other)

    def __sub__(self, other: Operand) -> "Value":
        return call("sub", self, other)

    def __mul__(self, other: Operand) -> "Value":
        return call("mul", self, other)

    def __truediv__(self, other: Operand) -> "Value":
        return call("div", self, other)

    def __floordiv__(self, other: Operand) -> "Value":
        """For whole numbers. numeric.py has numpy's rule for any others."""
        return call("floor", self / other)

    def __mod__(self, other: Operand) -> "Value":
        return self - self // other * other

    def __neg__(self) -> "Value":
        return self * -1

    def __lt__(self, other: Operand) -> "Value":
        return call("lt", self, other)

    def __le__(self, other: Operand) -> "Value":
        return call("le", self, other)

    def __gt__(self, other: Operand) -> "Value":
        return call("lt", other, self)

    def __ge__(self, other: Operand) -> "Value":
        return call("le", other, self)

    def __and__(self, other: "Value") -> "Value":
        return call("and", self, other)

    def __or__(self, other: "Value") -> "Value":
        return call("or", self, other)

    def __invert__(self) -> "Value":
        return call("not", self)

    def equals(self, other: Operand) -> "Value":
        return call("eq", self, other)

    def is_missing(self) -> "Value":
        return call("isnull", self)

    def is_finite(self) -> "Value":
        return ~self.is_missing() if self.range.is_finite else call("abs", self) < math.inf


TRUE = Value(1.0, BOOLEAN)


def call(function: Function, *operands: Operand) -> Value:
    values = [x if isinstance(x, Value) else Value(float(x)) for x in operands]
    if found := first_refused(values):
        return found
    return derived(CURRENT.get().graph.call(function, *(x.formula for x in values)), *values)


def where(condition: Value, then: Operand, otherwise: Operand) -> Value:
    return call("where", condition, then, otherwise)


def stepped(x: Value, cuts: Iterable[float], values: Iterable[float], missing: float) -> Value:
    """The first value holds below the first cut, and each next one from the next cut on."""
    if x.refusal:
        return Value(refusal=x.refusal)
    *steps, null = (None if math.isnan(y) else float(y) for y in (*values, missing))
    source: Any = x.formula  # a constant is worked out at once
    formula = StepFunction(source, tuple(map(float, cuts)), tuple(steps), null)
    return derived(CURRENT.get().graph.add(formula), x)


def by_position(x: Value, values: Sequence[float], missing: float) -> Value:
    return stepped(x, range(1, len(values)), values or [missing], missing)


def derived(formula: Formula, *sources: Value) -> Value:
    """A Value for a formula of these sources. It inherits a name if just one column feeds it."""
    varying = {x.name for x in sources if not x.is_constant}
    known_if = frozenset[Formula]().union(*(x.known_if for x in sources))
    return Value(formula, name=varying.pop() if len(varying) == 1 else None, known_if=known_if)


def named(x: Value, name: str) -> Value:
    if x.refusal:
        return replace(x, refusal=x.refusal._replace(column=x.refusal.column or name))
    if isinstance(x.formula, Shared):
        CURRENT.get().graph.name(x.formula, name)
    return replace(x, name=name)


def only_if(x: Value, condition: Value) -> Value:
    """The value x, for rows that meet the condition. Other rows get no score: we cannot tell."""
    return replace(x, known_if=(x.known_if | condition.known_if | {condition.formula}) - {1.0})


def require(condition: Value) -> None:
    """The code raises an error, or drops the row, unless this holds."""
    trace = CURRENT.get()
    condition = ~(trace.kept or TRUE) | condition
    if not condition.refusal and condition.formula != 1.0:
        trace.required.append(condition.formula)
        trace.unknown |= condition.known_if


def refused(error: UntraceableError) -> Value:
    return Value(refusal=Refusal.here(error.reason, error.remedy))


def first_refused(values: Iterable[Value]) -> Value | None:
    return next((Value(refusal=x.refusal) for x in values if x.refusal), None)


def all_of(conditions: Iterable[Value]) -> Value:
    return reduce(Value.__and__, conditions, TRUE)


def any_of(conditions: Iterable[Value]) -> Value:
    return reduce(Value.__or__, conditions, Value(0.0))


def is_missing(scalar: Any) -> bool:
    return scalar is None or scalar is pd.NA or scalar is pd.NaT or _is_nan(scalar)


def is_number(scalar: Any) -> bool:
    return isinstance(scalar, numbers.Number | np.bool_) and not isinstance(scalar, np.timedelta64)


def constant(scalar: Any) -> Value:
    """A scalar of the user's code."""
    trace, now = CURRENT.get(), pd.Timestamp.now()
    if is_missing(scalar):
        return Value(null=scalar)
    if is_number(scalar):
        is_written = scalar == trace.length and f"{scalar:g}" in Line.of_the_user().statement
        if scalar == trace.length and not is_written and not trace.freeze:
            return Value(refusal=Refusal.here("it uses the number of rows in the batch", FREEZE))
        if scalar == now.year:
            trace.today[Line.of_the_user()] = None
        return Value(float(scalar), BOOLEAN if isinstance(scalar, bool | np.bool_) else FLOAT)
    if isinstance(scalar, datetime.date | np.datetime64):
        time = pd.Timestamp(scalar)
        time = time.tz_convert(None) if time.tzinfo else time  # only a column in UTC can meet it
        if abs(time.to_pydatetime(warn=False) - now.to_pydatetime()) < datetime.timedelta(days=2):
            trace.today[Line.of_the_user()] = None
        return Value(float(microseconds([time])[0]), TIME)
    if isinstance(scalar, datetime.timedelta | np.timedelta64):
        return Value(pd.Timedelta(scalar) / pd.Timedelta(microseconds=1), DURATION)
    if isinstance(scalar, str):
        return Value(0.0, OBJECT, labels=(str(scalar),))
    raise UntraceableError(f"xgb2sql cannot compute with a {type(scalar).__name__}")


def microseconds(times: Any) -> Any:
    """Of times since 1970, or of durations."""
    series = pd.Series(times).infer_objects()
    series = series if series.dtype.kind in "mM" else pd.to_datetime(series)
    series = series.dt.tz_convert(None) if isinstance(series.dtype, pd.DatetimeTZDtype) else series
    exact = series.to_numpy(TIME if series.dtype.kind == "M" else DURATION)
    return np.where(series.isna(), math.nan, exact.astype(np.int64))


def _is_nan(scalar: Any) -> bool:
    return isinstance(scalar, float | np.floating | np.datetime64 | np.timedelta64) and bool(
        scalar != scalar
    )
