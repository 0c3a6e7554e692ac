"""What pandas and numpy do to one column, where their rules differ from plain arithmetic."""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd

from xgb2sql.ir import float32
from xgb2sql.ir.formulas import NULL
from xgb2sql.preparation.schema import numpy_type
from xgb2sql.preparation.tracing import text
from xgb2sql.preparation.tracing.labels import as_labels, as_number, choose, looked_up, piecewise
from xgb2sql.preparation.tracing.trace import CURRENT, Line, UntraceableError
from xgb2sql.preparation.tracing.values import (
    DURATION,
    TIME,
    Value,
    all_of,
    any_of,
    call,
    constant,
    is_missing,
    is_number,
    only_if,
    require,
    where,
)

COMPARISONS = {
    "eq": "equal",
    "ne": "not_equal",
    "lt": "less",
    "le": "less_equal",
    "gt": "greater",
    "ge": "greater_equal",
}
# Each of Python's operators, with the numpy function that it stands for.
OPERATORS = COMPARISONS | {
    "add": "add",
    "sub": "subtract",
    "mul": "multiply",
    "truediv": "divide",
    "floordiv": "floor_divide",
    "mod": "remainder",
    "pow": "power",
    "and": "bitwise_and",
    "or": "bitwise_or",
    "xor": "bitwise_xor",
}
SIGNS = {"neg": "negative", "pos": "positive", "abs": "absolute", "invert": "invert"}
ACROSS = ("sum", "mean", "min", "max", "prod", "std", "var", "count", "any", "all")  # of a row
# In float32, numpy's results of these are not the nearest ones, and differ between processors.
INEXACT = {"log", "log1p", "log2", "log10", "exp", "expm1", "exp2", "power", "float_power", "cbrt"}
INEXACT |= {"sin", "cos", "tan", "arctan", "tanh", "arcsinh", "hypot", "expit", "arctan2", "arcsin"}
INEXACT |= {"arccos", "boxcox", "boxcox1p"}


def ufunc(name: str, dtype: Any, *values: Value) -> Value:
    """A numpy function by its name, for a result of this type."""
    if name in COMPARISONS.values():
        values = _comparable(*values)
    if any(x.labels is not None for x in values):
        return _of_labels(name, values)
    held = numpy_type(dtype)
    name = LOGIC.get(name, name) if held.kind == "b" else name
    if name not in FUNCTIONS:
        raise UntraceableError(f"xgb2sql has no SQL for numpy's {name} on these types")
    if held.kind == "f" and held.itemsize < 8:
        if name in INEXACT or held.itemsize < 4:
            raise UntraceableError(
                f"it computes {name} in {held}, which SQL cannot repeat",
                "Convert the column to float64 first, and fit again.",
            )
        values = tuple(x if x.dtype == dtype else call("single", x) for x in values)
    result = FUNCTIONS[name](*values)
    if name in ("floor_divide", "remainder") and held.kind in "iu":
        result = only_if(result, ~values[1].equals(0))  # 0 for some integer types, inf for others
    if held.kind == "b" and not isinstance(dtype, np.dtype):
        return _with_na(name, result, values)
    return fitted_to(result, dtype)


def fitted_to(x: Value, dtype: Any) -> Value:
    """Rounded as a float32 is, or wrapped around as a small integer is."""
    held = numpy_type(dtype)
    if held.kind in "mM":
        return replace(x, dtype=TIME if held.kind == "M" else DURATION)
    if held.kind == "f" and held.itemsize == 4:
        return call("single", x)
    if held.kind in "iu" and held.itemsize < 8 and not x.refusal:
        low, high = np.iinfo(held).min, np.iinfo(held).max
        if x.range.low < low or x.range.high > high:
            # A NULL would have made the column one of doubles, which do not wrap around.
            return (x - low) % float(high - low + 1) + low
    return x


def truth(x: Value) -> Value:
    """As a condition. NaN counts as true, as it does in Python."""
    if x.labels is not None:
        return looked_up(lambda labels: labels.astype(bool), text.for_blanks(x), naming=[""])
    if x.kind != "b" and not CURRENT.get().graph.is_condition(x.formula):
        return ~x.equals(0)
    if isinstance(x.dtype, np.dtype) and x.range.nullable:  # numpy's booleans cannot be missing
        return only_if(x.equals(1), ~x.is_missing())
    return x.equals(1) if x.range.nullable else x


def certain(x: Value) -> Value:
    """As a condition, for the functions that raise an error on pandas' NA, or take it for true."""
    return truth(x) if isinstance(x.dtype, np.dtype) else only_if(truth(x), ~x.is_missing())


def astype(dtype: Any, x: Value, categories_given: bool = True) -> Value:
    def convert(series: Any) -> Any:
        return series.astype(dtype)

    held = numpy_type(dtype)
    if isinstance(dtype, pd.CategoricalDtype):
        if not categories_given and not isinstance(x.dtype, pd.CategoricalDtype):
            # A NULL would make floats of integers, which xgboost refuses as categories.
            x = (
                only_if(x, ~x.is_missing())
                if isinstance(x.dtype, np.dtype) and x.kind in "iu"
                else x
            )
            return replace(x, batch_categories=Line.of_the_user())
        return piecewise(convert, x, dtype.categories) if categories_given else x
    if held.kind == "O" and dtype is not str and not isinstance(dtype, pd.StringDtype):
        return replace(x, batch_categories=None)
    if held.kind in "OU":
        return _as_text(convert, x)
    if held.kind in "mM":
        if x.kind not in "mM":
            raise UntraceableError("it converts to a time with astype", "Use pd.to_datetime.")
        return x if _unit(held) <= 1 else replace(x // _unit(held) * _unit(held), dtype=dtype)
    if x.labels is not None:
        x = truth(x) if held.kind == "b" else text.to_number(convert, x, False, held.kind in "iu")
    elif x.kind in "mM":
        x = x / _unit(x.dtype) if _unit(x.dtype) >= 1 else x * 1_000
        x = only_if(x, ~x.is_missing())
    if held.kind == "b":
        return truth(x) if isinstance(dtype, np.dtype) else where(x.is_missing(), NULL, truth(x))
    if held.kind == "f":
        if held.itemsize < 4:
            raise UntraceableError("it converts to float16", "Use float32 or float64.")
        return fitted_to(x, dtype)
    is_whole = x.kind in "iub" or CURRENT.get().graph.is_condition(x.formula)
    if isinstance(dtype, np.dtype):
        require(x.is_finite())
    elif not is_whole:
        require(x.is_missing() | x.equals(call("floor", x)))
    return fitted_to(x if is_whole else _truncated(x), dtype)


def fill(x: Value, filler: Value) -> Value:
    x, filler = _comparable(x, filler)
    if x.labels is None and filler.labels is None:
        return replace(call("coalesce", x, filler), dtype=x.dtype)
    return choose(x.is_missing(), filler, x)


def clip(x: Value, low: Value, high: Value) -> Value:
    """A missing bound is no bound."""
    x, low, high = (
        as_number(each) for each in (x, _comparable(x, low)[1], _comparable(x, high)[1])
    )
    if low.is_constant and high.is_constant:
        bounds = call("coalesce", low, -math.inf), call("coalesce", high, math.inf)
        return replace(call("clip", x, *bounds), dtype=x.dtype)
    return replace(where(x > high, high, where(x < low, low, x)), dtype=x.dtype)


def rounded(dtype: Any, x: Value, digits: int) -> Value:
    """numpy scales, rounds half to even, and scales back."""
    if x.labels is not None or x.kind in "mM" or (x.kind in "iub" and digits >= 0):
        return x
    scale = 10.0 ** abs(digits)
    scaled = fitted_to(x * scale if digits >= 0 else x / scale, dtype if x.kind == "f" else float)
    whole = call("rint", scaled)
    return fitted_to(whole / scale if digits >= 0 else whole * scale, dtype)


def rounded_as_python(x: Value, digits: int) -> Value:
    """Python goes by the exact value, so 2.675, which is a little less as a double, gives 2.67."""
    scale, head = 10.0**digits, call("single", x)
    scaled = x * scale
    error = head * scale - scaled + (x - head) * scale  # both products are exact
    is_tie = (scaled - call("floor", scaled)).equals(0.5) & ~error.equals(0)
    return where(is_tie, call("floor", scaled) + (error > 0), call("rint", scaled)) / scale


def replaced(x: Value, pairs: Sequence[tuple[Any, Any]]) -> Value:
    olds, news = [old for old, _ in pairs], [new for _, new in pairs]
    if x.labels is not None:

        def function(labels: Any) -> Any:
            return labels.astype(object).replace(olds, news)

        if x.edits and all(isinstance(old, str) and not old.strip() for old in olds):
            return text.blanks_replaced(function, x)
        return looked_up(function, x, naming=olds)
    result = x
    for old, new in pairs:
        if is_missing(old):
            result = choose(x.is_missing(), constant(new), result)
        elif (
            is_number(old)
            and x.kind not in "mM"
            and isinstance(old, bool) == (x.kind == "b")
            and x.range.has(float(old))
        ):
            if is_missing(new) and all(map(is_missing, news)):
                result = call("without", result, old, old)
            else:
                result = choose(x.equals(old), constant(new), result)
    return result


def across(name: str, dtype: Any, values: Sequence[Value], skip: bool, ddof: int = 1) -> Value:
    """A statistic of each row. `skip` leaves out the missing values."""
    present = [~x.is_missing() for x in values]
    count = reduce(operator.add, present) if skip else Value(float(len(values)))
    if name == "count":
        return count
    if name in ("any", "all"):
        truths = (
            where(p, truth(x), name == "all") if skip else truth(x)
            for p, x in zip(present, values, strict=True)
        )
        return any_of(truths) if name == "any" else all_of(truths)
    values = list(map(as_number, values))
    if name in ("min", "max"):
        return reduce(FUNCTIONS[f"f{name}" if skip else f"{name}imum"], values)

    def total(terms: Sequence[Value], step: Any = operator.add, empty: float = 0) -> Value:
        terms = [call("coalesce", x, empty) if skip else x for x in terms]
        return reduce(lambda a, b: fitted_to(step(a, b), dtype), terms)

    if name in ("sum", "prod"):
        return total(values) if name == "sum" else total(values, operator.mul, 1)
    mean = fitted_to(total(values) / count, dtype)
    if name == "mean":
        return mean
    variance = total([(x - mean) * (x - mean) for x in values]) / where(
        count > ddof, count - ddof, NULL
    )
    return variance if name == "var" else call("sqrt", variance)


def _comparable(a: Value, b: Value) -> tuple[Value, Value]:
    """pandas reads a text as a time beside a time, and rounds a constant beside a float32."""

    def beside(x: Value, other: Value) -> Value:
        if x.is_constant and x.labels and other.kind in "mM":
            return constant((pd.Timestamp if other.kind == "M" else pd.Timedelta)(x.labels[0]))
        if x.is_constant and x.labels is None and numpy_type(other.dtype) == np.float32:
            return call("single", x)
        return x

    return beside(a, b), beside(b, a)


def _of_labels(name: str, values: Sequence[Value]) -> Value:
    if any(x.labels is None and not x.is_constant for x in values):
        if name in ("equal", "not_equal") and any(x.is_constant for x in values):
            return Value(float(name == "not_equal"))  # a number is never a text
        return ufunc(name, float, *map(as_number, values))
    python = {numpy: own for own, numpy in (OPERATORS | SIGNS).items()}
    function = getattr(operator, f"__{python[name]}__") if name in python else getattr(np, name)
    constants = {i: _scalar(x) for i, x in enumerate(values) if x.is_constant}
    varying = [x for x in values if not x.is_constant]

    def on_labels(*series: Any) -> Any:
        columns = iter(series)
        return function(
            *(constants[i] if i in constants else next(columns) for i in range(len(values)))
        )

    if not varying:
        return constant(on_labels())
    is_test = name in ("equal", "not_equal") and len(varying) == 1
    if is_test and "" in constants.values():
        varying = [text.for_blanks(varying[0])]
    return looked_up(on_labels, *varying, naming=constants.values() if is_test else None)


def _scalar(x: Value) -> Any:
    return x.labels[int(x.range.low)] if x.labels and not x.range.nullable else x.formula


def _as_text(convert: Callable[[Any], Any], x: Value) -> Value:
    if x.labels is None:
        return looked_up(convert, as_labels(x), naming=None)
    return replace(looked_up(convert, replace(x, edits=()), naming=()), edits=x.edits)


def _with_na(name: str, result: Value, values: Sequence[Value]) -> Value:
    """With pandas' nullable types, a test of NA is NA, unless the other side settles it."""
    unknown = any_of(
        x.is_missing() for x in values if not isinstance(x.dtype, np.dtype) or x.kind == "f"
    )
    if name == "logical_and":
        unknown &= ~any_of(x.equals(0) for x in values)
    elif name == "logical_or":
        unknown &= ~result
    return where(unknown, NULL, result)


def _unit(dtype: Any) -> float:
    """Of a type of times or durations, in microseconds."""
    return float(pd.Timedelta(1, np.datetime_data(dtype)[0]) / pd.Timedelta(microseconds=1))


def _box_cox(x: Value, power: Value) -> Value:
    log = call("log", x)
    return where(power.equals(0), log, (call("exponential", power * log) - 1) / power)


def _truncated(x: Value) -> Value:
    return where(x < 0, call("ceil", x), call("floor", x))


def _divmod(a: Value, b: Value) -> tuple[Value, Value]:
    """By the exact remainder, as in numpy, where 1 // 0.1 is 9 although 1 / 0.1 rounds to 10."""
    quotient = a // b
    is_short = isinstance(b.formula, float) and float32.rounded(b.formula) == b.formula
    if is_short or {a.kind, b.kind} <= set("iubm"):
        remainder = a - quotient * b
    else:
        head = call("single", b)  # two short halves, whose products with the quotient are exact
        remainder = a - quotient * head - quotient * (b - head)
        too_many = ((remainder < 0) & (b > 0)) | ((remainder > 0) & (b < 0))
        quotient, remainder = quotient - too_many, where(too_many, remainder + b, remainder)
    if not a.range.is_finite:
        quotient = where(call("abs", a).equals(math.inf) & ~b.equals(0), NULL, quotient)
    if not b.range.is_finite:
        quotient, remainder = (
            only_if(x, ~call("abs", b).equals(math.inf)) for x in (quotient, remainder)
        )
    return quotient, remainder


def _power(x: Value, y: Value) -> Value:
    if y.formula in (0.5, -1, 0):
        return call("sqrt", x) if y.formula == 0.5 else Value(1.0) / x if y.formula else Value(1.0)
    if isinstance(y.formula, float) and y.formula in (1, 2, 3, 4):
        return reduce(operator.mul, [x] * int(y.formula))
    size = call("abs", x)
    exponent = call("log", size) * y
    moderate = where(call("abs", exponent) < 700, size, NULL)
    extreme = where(exponent > 0, math.inf, where(exponent < 0, 0, NULL))
    result = call("coalesce", call("power", moderate, y), extreme)
    signed = where(y.equals(call("floor", y)), where((y % 2).equals(1), -result, result), NULL)
    result = where(y.equals(0) | x.equals(1), 1, where(x < 0, signed, result))
    return only_if(result, ~x.equals(-math.inf))


def _logarithm(base: float, x: Value) -> Value:
    """A quotient of logs would miss the exact result for a power of the base."""
    rough = call("log", x) / math.log(base)
    whole = call("rint", rough)
    exact = call("power", base, call("clip", whole, -300, 300))
    return where(call("coalesce", exact, 0).equals(x) & (x > 0), whole, rough)


def _logistic(x: Value) -> Value:
    return Value(1.0) / (call("exponential", -x) + 1)


def _arcsinh(x: Value) -> Value:
    size = call("abs", x)
    return FUNCTIONS["sign"](x) * call("log", size + call("sqrt", size * size + 1))


def _angle(y: Value, x: Value) -> Value:
    turn = where(x < 0, where(y < 0, -math.pi, math.pi), 0)
    return where(x.equals(0) & y.equals(0), 0, call("atan", y / x) + turn)


LOGIC = {
    "add": "logical_or",
    "bitwise_or": "logical_or",
    "maximum": "logical_or",
    "multiply": "logical_and",
    "bitwise_and": "logical_and",
    "minimum": "logical_and",
    "bitwise_xor": "logical_xor",
    "invert": "logical_not",
    "negative": "logical_not",
}
FUNCTIONS: dict[str, Callable[..., Value]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "floor_divide": lambda a, b: _divmod(a, b)[0],
    "remainder": lambda a, b: _divmod(a, b)[1],
    "power": _power,
    "float_power": _power,
    "negative": operator.neg,
    "positive": lambda x: x,
    "square": lambda x: x * x,
    "sqrt": partial(call, "sqrt"),
    "cbrt": lambda x: FUNCTIONS["sign"](x) * _power(call("abs", x), Value(1 / 3)),
    "hypot": lambda a, b: call("sqrt", a * a + b * b),
    "absolute": partial(call, "abs"),
    "fabs": partial(call, "abs"),
    "sign": lambda x: where(x > 0, 1, where(x < 0, -1, x)),
    "floor": partial(call, "floor"),
    "ceil": partial(call, "ceil"),
    "rint": partial(call, "rint"),
    "trunc": _truncated,
    "log": partial(call, "log"),
    "log1p": lambda x: call("log", x + 1),
    "log2": partial(_logarithm, 2),
    "log10": partial(_logarithm, 10),
    "exp": partial(call, "exponential"),
    "expm1": lambda x: call("exponential", x) - 1,
    "exp2": lambda x: _power(Value(2.0), x),
    "expit": _logistic,
    "boxcox": _box_cox,
    "boxcox1p": lambda x, power: _box_cox(x + 1, power),
    "tanh": lambda x: _logistic(x * 2) * 2 - 1,
    "arcsinh": _arcsinh,
    "sin": partial(call, "sin"),
    "cos": partial(call, "cos"),
    "tan": partial(call, "tan"),
    "arctan": partial(call, "atan"),
    "arctan2": _angle,
    "arcsin": lambda x: call("atan", x / call("sqrt", (x + 1) * (-x + 1))),
    "arccos": lambda x: _angle(call("sqrt", (x + 1) * (-x + 1)), x),
    **dict.fromkeys(("radians", "deg2rad"), lambda x: x * (math.pi / 180)),
    **dict.fromkeys(("degrees", "rad2deg"), lambda x: x * (180 / math.pi)),
    "maximum": lambda a, b: where(a >= b, a, where(a < b, b, NULL)),
    "minimum": lambda a, b: where(a <= b, a, where(a > b, b, NULL)),
    "fmax": lambda a, b: where(a < b, b, call("coalesce", a, b)),
    "fmin": lambda a, b: where(a > b, b, call("coalesce", a, b)),
    "equal": Value.equals,
    "not_equal": lambda a, b: ~a.equals(b),
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "isnan": Value.is_missing,
    "isfinite": Value.is_finite,
    "isinf": lambda x: call("abs", x).equals(math.inf),
    "logical_and": lambda a, b: truth(a) & truth(b),
    "logical_or": lambda a, b: truth(a) | truth(b),
    "logical_xor": lambda a, b: ~truth(a).equals(truth(b)),
    "logical_not": lambda x: ~truth(x),
}
