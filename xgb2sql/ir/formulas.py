"""A few kinds of expression: enough for what comes before the trees, and for what comes after.

Every formula gives a double, or None for missing. A condition gives 1 or 0, a label its position
in a list, and a time its microseconds since 1970.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, TypeAlias, get_args

Function: TypeAlias = Literal[
    "sum",
    "subtract",
    "multiply",
    "divide",
    "greatest",
    "exp",
    "ln",  # missing unless positive
    "sqrt",  # missing if negative
    "coalesce",
    "clip",  # (x, low, high)
    "without",  # (x, low, high): missing from low to high
    # The functions of traced code mean what they do in numpy, where 1 / 0 is infinite and a NaN
    # is missing. passes/guards.py rewrites them for engines, which would raise an error.
    "add", "sub", "mul", "div", "log", "exponential", "abs", "floor", "ceil",
    "sin", "cos", "tan", "atan",
    "rint",  # to the nearest whole number, and from a half to the even one
    "single",  # to the nearest float32
    "power",  # of a positive base, where the result is neither huge nor tiny
    "not_nan",  # missing in place of a NaN, which only an engine tells apart
    "nonzero",  # missing in place of 0
    # A comparison with a missing value is false, and anything but 1 counts as false.
    "lt", "le", "eq", "isnull", "and", "or", "not",
    "where",  # (condition, then, otherwise)
]  # fmt: skip
CONDITIONS = ("lt", "le", "eq", "isnull", "and", "or", "not")
NULL = math.nan


@dataclass(frozen=True)
class Input:
    """Before the trees, an input column. After them, one of the link's predictions."""

    index: int


@dataclass(frozen=True)
class Shared:
    """A value that is worked out once, and then used by name."""

    index: int


@dataclass(frozen=True)
class Call:
    function: Function
    arguments: tuple[Formula, ...]


@dataclass(frozen=True)
class StepFunction:
    """Constant between cuts. The first value holds below the first cut, the next from there."""

    source: Input | Shared
    cuts: tuple[float, ...]
    values: tuple[float | None, ...]
    when_missing: float | None


@dataclass(frozen=True)
class Lookup:
    """A value for each of a column's labels, in their order."""

    source: Input
    values: tuple[float | None, ...]
    when_unseen: float | None
    when_missing: float | None


@dataclass(frozen=True)
class Ramp:
    """Straight lines between points, and level beyond the first and the last."""

    source: Input | Shared
    points: tuple[float, ...]
    values: tuple[float, ...]


@dataclass(frozen=True)
class Number:
    """The number that a text column holds. It is missing where the text is no number."""

    source: Input
    # To apply first: ("replace", old, new), ("from", position, length), or (side, character) to
    # strip that character from the LEADING or TRAILING side.
    edits: tuple[tuple[Any, ...], ...] = ()


@dataclass(frozen=True)
class Digits:
    """Some digits of a text column, read as one number. It is missing unless the text fits."""

    source: Input
    pattern: str  # a regular expression of nothing but [classes] and .*, which GLOB has too
    spans: tuple[tuple[int, int], ...]  # each a position, from 1, and a length


Formula: TypeAlias = float | Input | Shared | Call | StepFunction | Lookup | Ramp | Number | Digits
NUMBER_PATTERN = "[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][-+]?[0-2]?[0-9]?[0-9])?"
INFINITIES = {math.inf: ("inf", "+inf", "infinity", "+infinity"), -math.inf: ("-inf", "-infinity")}


def call(function: Function, *arguments: Formula) -> Call:
    return Call(function, arguments)


def parts(formula: Formula) -> tuple[Formula, ...]:
    if isinstance(formula, Call):
        return formula.arguments
    return () if isinstance(formula, float | int | Input | Shared) else (formula.source,)


def with_parts(formula: Formula, change: Callable[[Formula], Any]) -> Formula:
    if isinstance(formula, Call):
        return Call(formula.function, tuple(map(change, formula.arguments)))
    if isinstance(formula, float | int | Input | Shared):
        return formula
    return replace(formula, source=change(formula.source))


def needed(formulas: Iterable[Formula], shared: Sequence[Formula]) -> list[int]:
    """The shared values that these formulas use, directly or not, in their order."""
    found, pending = set[int](), list(formulas)
    while pending:
        formula = pending.pop()
        if isinstance(formula, Shared) and formula.index not in found:
            found.add(formula.index)
            pending.append(shared[formula.index])
        pending += parts(formula)
    return sorted(found)


def spelled(formula: Formula) -> object:
    """As plain tuples. Fingerprints and saved files hold these, so they must never change."""
    match formula:
        case Input():
            return "input", formula.index
        case Shared():
            return "shared", formula.index
        case Call():
            return formula.function, *map(spelled, formula.arguments)
        case StepFunction(source=source):
            return "steps", spelled(source), formula.cuts, formula.values, formula.when_missing
        case Lookup(source=source, values=values):
            return "lookup", spelled(source), values, formula.when_unseen, formula.when_missing
        case Ramp(source=source):
            return "ramp", spelled(source), formula.points, formula.values
        case Number(source=source):
            return "number", spelled(source), formula.edits
        case Digits(source=source):
            return "digits", spelled(source), formula.pattern, formula.spans
    return float(formula)


def from_spelling(spelling: Any) -> Any:
    if not isinstance(spelling, tuple):
        return float(spelling)
    kind, first, *rest = spelling
    if kind in ("input", "shared"):
        return Input(first) if kind == "input" else Shared(first)
    if kind in get_args(Function):
        return call(kind, *map(from_spelling, (first, *rest)))
    kinds = {"steps": StepFunction, "lookup": Lookup, "ramp": Ramp}
    return (kinds | {"number": Number, "digits": Digits})[kind](from_spelling(first), *rest)


@dataclass(frozen=True)
class Formulas:
    results: tuple[Formula, ...]
    shared: tuple[Formula, ...] = ()  # each may use those before it

    def inputs_of(self, formulas: Iterable[Formula]) -> frozenset[int]:
        return _inputs(formulas, self._shared_inputs)

    @cached_property
    def _shared_inputs(self) -> list[frozenset[int]]:
        found: list[frozenset[int]] = []
        for formula in self.shared:
            found.append(_inputs([formula], found))
        return found


@dataclass(frozen=True)
class Preparation(Formulas):
    """From the input columns to the features. The results are the features, in order."""

    required: tuple[Formula, ...] = ()  # a row has no score if one of them is missing
    # For generated rows: likely values by column, and the columns whose Python type has no NULL.
    samples: Mapping[int, tuple[Any, ...]] = field(default_factory=dict)
    never_null: tuple[int, ...] = ()

    traced: bool = False  # it follows the user's own code, and has the fields below
    names: Mapping[int, str] = field(default_factory=dict)  # of the shared values that it named
    integers: Mapping[int, tuple[int, int]] = field(default_factory=dict)  # each column's range


def _inputs(formulas: Iterable[Formula], of_shared: list[frozenset[int]]) -> frozenset[int]:
    found, pending = set[int](), list(formulas)
    while pending:
        formula = pending.pop()
        if isinstance(formula, Input):
            found.add(formula.index)
        elif isinstance(formula, Shared):
            found |= of_shared[formula.index]
        pending += parts(formula)
    return frozenset(found)
