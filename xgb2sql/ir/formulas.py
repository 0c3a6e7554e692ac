"""A few kinds of expression: enough for what comes before the trees, and for what comes after.

Every formula gives a double, or None for missing.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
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
]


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


Formula: TypeAlias = float | Input | Shared | Call | StepFunction | Lookup | Ramp


def call(function: Function, *arguments: Formula) -> Call:
    return Call(function, arguments)


def parts(formula: Formula) -> tuple[Formula, ...]:
    if isinstance(formula, Call):
        return formula.arguments
    return (formula.source,) if isinstance(formula, StepFunction | Lookup | Ramp) else ()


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
    return float(formula)


def from_spelling(spelling: Any) -> Any:
    if not isinstance(spelling, tuple):
        return float(spelling)
    kind, first, *rest = spelling
    if kind in ("input", "shared"):
        return Input(first) if kind == "input" else Shared(first)
    if kind in get_args(Function):
        return call(kind, *map(from_spelling, (first, *rest)))
    return {"steps": StepFunction, "lookup": Lookup, "ramp": Ramp}[kind](
        from_spelling(first), *rest
    )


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

    required: tuple[StepFunction | Lookup, ...] = ()  # a row has no score if one of them is missing
    # For generated rows, by column: likely values, and whether its type in Python has no NULL.
    samples: Mapping[int, tuple[float, ...]] = field(default_factory=dict)
    never_null: tuple[int, ...] = ()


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
