"""Formulas applied to arrays. NaN stands for missing, and a label's code for the label."""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import reduce
from itertools import product
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from xgb2sql.ir.formulas import (
    INFINITIES,
    NUMBER_PATTERN,
    Call,
    Digits,
    Formula,
    Formulas,
    Function,
    Input,
    Lookup,
    Number,
    Ramp,
    Shared,
    StepFunction,
    parts,
)
from xgb2sql.ir.model import Link

Array: TypeAlias = NDArray[Any]
EXP_ULPS = 4  # float32's exp and log are a few roundings off

FUNCTIONS: dict[Function, Callable[..., Any]] = {
    "sum": lambda *terms: reduce(np.add, terms),
    "subtract": np.subtract,
    "multiply": np.multiply,
    "divide": np.divide,
    "greatest": lambda *values: reduce(np.maximum, values),
    "exp": lambda x: np.exp(np.clip(x, -700, 700)),
    "ln": lambda x: np.log(np.where(x > 0, x, np.nan)),
    "sqrt": np.sqrt,
    "coalesce": lambda x, other: np.where(np.isnan(x), other, x),
    "clip": np.clip,
    "without": lambda x, low, high: np.where((x >= low) & (x <= high), np.nan, x),
    "add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide,
    "log": np.log, "exponential": np.exp, "abs": np.abs, "floor": np.floor, "ceil": np.ceil,
    "sin": np.sin, "cos": np.cos, "tan": np.tan, "atan": np.arctan, "rint": np.rint,
    "single": lambda x: np.asarray(x).astype(np.float32),
    "power": lambda x, y: np.where(np.isnan(x), x, np.power(x, y)),
    "not_nan": lambda x: x,
    "nonzero": lambda x: np.where(x == 0, np.nan, x),
    "lt": np.less, "le": np.less_equal, "eq": np.equal, "isnull": np.isnan,
    "and": lambda a, b: (a == 1) & (b == 1),
    "or": lambda a, b: (a == 1) | (b == 1),
    "not": lambda a: a != 1,
    "where": lambda condition, then, otherwise: np.where(condition == 1, then, otherwise),
}  # fmt: skip

# The links of regressions, and of binary classifiers.
LINKS: dict[Link, Callable[[Array], Array]] = {
    Link.LOGISTIC: lambda m: 1 / (1 + np.exp(-m)),
    Link.EXP: np.exp,
    Link.EXP_MINUS_ONE: np.expm1,
    Link.SORTED: np.sort,
    Link.SOFTPLUS: lambda m: np.logaddexp(0, m),
    Link.SIGNED_SQUARE: lambda m: m * np.abs(m),
    Link.EXPECTILES: lambda m: np.column_stack([m[:, :1], np.logaddexp(0, m[:, 1:])]).cumsum(1),
}


class Evaluator:
    """Works out formulas for some rows, and remembers each shared value."""

    def __init__(
        self,
        shared: Sequence[Formula],
        inputs: Mapping[int, Array],
        rows: int,
        raw: Mapping[int, Sequence[Any]] = {},
    ) -> None:
        """`raw` has the values of any columns whose text is read as a number or a time."""
        self._shared, self._inputs, self._rows, self._raw = shared, inputs, rows, raw
        self._known: dict[int, Array] = {}

    def __call__(self, formula: Formula) -> Array:
        # Without recursion, since a loop in traced code makes a chain as long as it likes.
        pending = list(self._lacking(formula))
        with np.errstate(all="ignore"):
            while pending:
                if lacking := list(self._lacking(self._shared[pending[-1]])):
                    pending += lacking
                elif (index := pending.pop()) not in self._known:
                    self._known[index] = self._value(self._shared[index])
            return np.broadcast_to(self._value(formula), self._rows)

    def missing(self, formulas: Sequence[Formula]) -> Array:
        """For each of the formulas, a mask of the rows in which it has no value."""
        masks = [np.isnan(self(formula)) for formula in formulas]
        return np.array(masks, bool).reshape(len(formulas), self._rows)

    def _lacking(self, formula: Formula) -> Iterator[int]:
        if isinstance(formula, Shared) and formula.index not in self._known:
            yield formula.index
        for part in parts(formula):
            yield from self._lacking(part)

    def _value(self, formula: Formula) -> Array:
        if isinstance(formula, Input):
            return self._inputs[formula.index]
        if isinstance(formula, Shared):
            return self._known[formula.index]
        if isinstance(formula, Number | Digits):
            values = self._raw[formula.source.index]
            return np.array([math.nan if x is None else parsed(formula, str(x)) for x in values])
        return applied(formula, list(map(self._value, parts(formula))))


def parsed(formula: Number | Digits, text: str) -> float:
    if isinstance(formula, Digits):
        digits = "".join(text[start - 1 : start - 1 + length] for start, length in formula.spans)
        return float(digits or 0) if re.fullmatch(formula.pattern, text) else math.nan
    for kind, first, *rest in formula.edits:
        if kind == "replace":
            text = text.replace(first, *rest)
        elif kind == "from":
            text = text[first - 1 : first - 1 + rest[0]]
        else:
            text = text.lstrip(first) if kind == "LEADING" else text.rstrip(first)
    text = text.strip(" ").lower()
    is_number = re.fullmatch(NUMBER_PATTERN, text) or any(text in x for x in INFINITIES.values())
    return float(text) if is_number else math.nan


def bounds(formulas: Formulas, low: Array, high: Array, roundoff: float) -> tuple[Array, Array]:
    """How low and high the results can be, for inputs in these ranges and arithmetic that rounds.

    Every function is monotone in each argument, so its extremes lie at the corners.
    """
    shared: list[tuple[Array, Array]] = []

    def span(formula: Formula) -> tuple[Array, Array]:
        if isinstance(formula, Input):
            return low[:, formula.index], high[:, formula.index]
        if isinstance(formula, Shared):
            return shared[formula.index]
        spans = list(map(span, parts(formula)))
        function = formula.function if isinstance(formula, Call) else None
        corners = zip(*spans, strict=True) if function in ("sum", "greatest") else product(*spans)
        found = np.array(np.broadcast_arrays(*(applied(formula, list(c)) for c in corners)))
        roundings = len(spans) + EXP_ULPS if function in ("exp", "ln", None) else len(spans)
        slack = np.abs(found).max(axis=0) * roundoff * (roundings if spans else 1)
        return found.min(axis=0) - slack, found.max(axis=0) + slack

    with np.errstate(all="ignore"):
        for formula in formulas.shared:
            shared.append(span(formula))
        lows, highs = zip(*map(span, formulas.results), strict=True)
    return np.column_stack(lows), np.column_stack(highs)


def applied(formula: Formula, arguments: list[Array]) -> Array:
    if isinstance(formula, Call):
        return np.asarray(FUNCTIONS[formula.function](*arguments), float)
    if isinstance(formula, Ramp):
        return np.asarray(np.interp(arguments[0], formula.points, formula.values))
    if not isinstance(formula, StepFunction | Lookup):
        return np.array(formula)
    (x,) = arguments
    if isinstance(formula, StepFunction):
        table, places = formula.values, np.searchsorted(formula.cuts, x, side="right")
    else:
        table, places = (*formula.values, formula.when_unseen), np.fmin(x, len(formula.values))
    values = np.array([*table, formula.when_missing], float)
    return np.asarray(values[np.where(np.isnan(x), -1, places).astype(int)])
