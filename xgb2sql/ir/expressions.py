"""A graph of formulas, in which equal ones are made once and simple ones are worked out."""

import math
import sys
from collections import Counter
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from xgb2sql.ir.evaluation import FUNCTIONS, Array, applied
from xgb2sql.ir.formulas import (
    CONDITIONS,
    NULL,
    Call,
    Digits,
    Formula,
    Function,
    Input,
    Lookup,
    Shared,
    StepFunction,
    needed,
    parts,
    with_parts,
)

LARGEST = sys.float_info.max
NO_CHANGE = (("add", 0.0), ("sub", 0.0), ("mul", 1.0), ("div", 1.0), ("coalesce", NULL))
MAX_NESTING = 10  # some engines' parsers take little more, and so do readers


class Range(NamedTuple):
    """The values that a formula can have. An overflow of finite numbers is not counted."""

    low: float
    high: float
    nullable: bool

    def has(self, value: float) -> bool:
        return self.low <= value <= self.high

    @property
    def is_finite(self) -> bool:
        return not self.has(math.inf) and not self.has(-math.inf)


class Expressions:
    """Each formula that it returns is a constant, an input or one of its shared values."""

    def __init__(self, has_infinity: bool = True) -> None:
        self.shared: list[Formula] = []
        self.names: dict[int, str] = {}
        self.ranges: dict[Formula, Range] = {}
        self._indices: dict[Formula, Formula] = {}
        edge = math.inf if has_infinity else LARGEST
        self._of_an_input = Range(-edge, edge, True)

    def call(self, function: Function, *arguments: Formula) -> Formula:
        return self.add(Call(function, arguments))

    def add(self, formula: Formula) -> Formula:
        """Simplify and store a formula, whose parts this graph must have returned before."""
        if isinstance(formula, float):
            return NULL if math.isnan(formula) else formula
        if isinstance(formula, Input | Shared):
            return formula
        if formula not in self._indices:
            if (found := self._simplified(formula)) is None:
                found = Shared(len(self.shared))
                self.shared.append(formula)
                self.ranges[found] = self._range(formula)
            self._indices[formula] = found
        return self._indices[formula]

    def definition(self, formula: Formula) -> Formula:
        return self.shared[formula.index] if isinstance(formula, Shared) else formula

    def range(self, formula: Formula) -> Range:
        if isinstance(formula, float):
            return _range_of([formula])
        return self.ranges.get(formula, self._of_an_input)

    def name(self, formula: Formula, name: str | None) -> None:
        if name and isinstance(formula, Shared):
            self.names.setdefault(formula.index, name)

    def extract(
        self, wanted: Sequence[Formula], repeating: Container[str] | None = None
    ) -> tuple[list[Formula], list[Formula], dict[int, str]]:
        """The wanted formulas, the shared values that they need, and the names of those.

        With `repeating`, the functions whose SQL repeats its arguments, a value that has no name
        is written where it is used, if that is only once, or twice for a short one.
        """
        indices, uses = needed(wanted, self.shared), Counter[Formula]()
        for formula in (*wanted, *(self.shared[i] for i in indices)):
            once = isinstance(formula, Call) and formula.function not in (repeating or ())
            uses.update([formula] if isinstance(formula, Shared) else parts(formula) * (2 - once))
        shared, names = list[Formula](), dict[int, str]()
        moved: dict[Formula, Formula] = {}
        depths = Counter[Formula]()

        def relocated(formula: Formula) -> Formula:
            return moved.get(formula, formula)

        for index in indices:
            old, formula = Shared(index), self.shared[index]
            depths[old] = 1 + max(depths[part] for part in parts(formula))
            is_short = isinstance(formula, Call) and depths[old] <= 2 and uses[old] == 2
            moved[old] = with_parts(formula, relocated)
            is_needed = (
                (uses[old] > 1 and not is_short)
                or index in self.names
                or depths[old] >= MAX_NESTING
            )
            if repeating is None or is_needed:
                names |= {len(shared): self.names[index]} if index in self.names else {}
                shared.append(moved[old])
                moved[old], depths[old] = Shared(len(shared) - 1), 0
        return [moved.get(f) or with_parts(f, relocated) for f in wanted], shared, names

    def _simplified(self, formula: Formula) -> Formula | None:
        if isinstance(formula, Lookup):
            outcomes = {*formula.values, formula.when_unseen, formula.when_missing}
            return _constant(outcomes.pop()) if len(outcomes) == 1 else None
        if not isinstance(formula, Call | StepFunction):
            return None
        given = [self.definition(part) for part in parts(formula)]
        varying = [part for part in given if not isinstance(part, float)]
        with np.errstate(all="ignore"):
            if not varying:
                return self.add(float(applied(formula, list(map(np.array, given)))))
            # A function of one column's labels is a look-up itself.
            lookups = [part for part in varying if isinstance(part, Lookup)]
            if lookups == varying and len({lookup.source for lookup in lookups}) == 1:
                *values, unseen, missing = _stored(applied(formula, list(map(_outcomes, given))))
                return self.add(Lookup(lookups[0].source, tuple(values), unseen, missing))
        if isinstance(formula, StepFunction):
            return self._simplified_steps(formula, given[0])
        return self._simplified_call(formula.function, *formula.arguments)

    def _simplified_steps(self, steps: StepFunction, inner: Formula) -> Formula | None:
        if isinstance(inner, StepFunction):
            *values, missing = _stored(applied(steps, [_outcomes(inner)]))
            return self.add(replace(inner, values=tuple(values), when_missing=missing))
        if isinstance(inner, Call) and inner.function == "where":
            condition, *sides = inner.arguments
            if any(isinstance(self.definition(side), float | Lookup) for side in sides):
                each = (self.add(with_parts(steps, _giving(side))) for side in sides)
                return self.call("where", condition, *each)
        if len({*steps.values, steps.when_missing}) == 1:
            return _constant(steps.when_missing)
        runs = [next(run) for _, run in groupby(range(len(steps.values)), steps.values.__getitem__)]
        if len(runs) == len(steps.values):
            return None
        cuts, kept = (steps.cuts[i - 1] for i in runs[1:]), (steps.values[i] for i in runs)
        return self.add(replace(steps, cuts=tuple(cuts), values=tuple(kept)))

    def _simplified_call(self, function: Function, x: Formula, *rest: Formula) -> Formula | None:
        own, inner = self.range(x), self.definition(x)
        wraps = inner.function if isinstance(inner, Call) else None
        if (function, *rest) in NO_CHANGE or function == wraps == "single":
            return x
        match function:
            case "add" if x == 0.0:
                return rest[0]
            case "coalesce" if not own.nullable or x is NULL:
                return rest[0] if x is NULL else x
            case "isnull" if not own.nullable:
                return 0.0
            case "abs" if own.low >= 0:
                return x
            case "not" if wraps == "not" and self.is_condition(parts(inner)[0]):
                return parts(inner)[0]
            case "where" if isinstance(x, float) or rest[0] == rest[1]:
                return rest[x != 1.0]
            case "where" if rest == (1.0, 0.0) and self.is_condition(x):
                return x
            case "and" | "or":
                decisive = float(function == "or")
                for known, other in (x, rest[0]), (rest[0], x):
                    if known == decisive or (isinstance(known, float) and self.is_condition(other)):
                        return decisive if float(known == 1.0) == decisive else other
            case "lt" | "le" | "eq":
                return _decided(function, own, self.range(rest[0]))
        return None

    def is_condition(self, formula: Formula) -> bool:
        inner = self.definition(formula)
        if isinstance(inner, Lookup | StepFunction):
            return set(_outcomes(inner).tolist()) <= {0, 1}
        return isinstance(inner, Call) and inner.function in CONDITIONS

    def _range(self, formula: Formula) -> Range:
        if isinstance(formula, Lookup | StepFunction):
            return _range_of(_outcomes(formula))
        if isinstance(formula, Digits):
            return Range(0.0, 10.0 ** sum(length for _, length in formula.spans), True)
        if not isinstance(formula, Call):
            return Range(-math.inf, math.inf, True)
        function, ranges = formula.function, list(map(self.range, formula.arguments))
        if function in CONDITIONS:
            return Range(0.0, 1.0, False)
        if function in ("where", "coalesce"):
            a, b = ranges[-2:]
            nullable = b.nullable or (a.nullable and function == "where")
            return Range(min(a.low, b.low), max(a.high, b.high), nullable)
        if function in ("sin", "cos", "tan", "power"):
            return (
                Range(-1.0, 1.0, True)
                if function in ("sin", "cos")
                else Range(-LARGEST, LARGEST, True)
            )
        if function == "without":
            x, low, high = ranges
            bottom = max(x.low, -LARGEST) if low.low == -math.inf else x.low
            return Range(bottom, min(x.high, LARGEST) if high.high == math.inf else x.high, True)
        # Every other function is monotone on each side of zero, so a few points show its range.
        grid = np.meshgrid(*map(_points, ranges))
        with np.errstate(all="ignore"):
            found = np.asarray(FUNCTIONS[function](*grid), float)
        if function not in ("exponential", "single"):
            ordinary = np.all([np.isfinite(x) & (x != 0) for x in grid], axis=0)
            found = np.where(ordinary, found.clip(-LARGEST, LARGEST), found)
        return _range_of(found.ravel())


def rebuilt(
    formulas: Iterable[Formula], shared: Sequence[Formula], build: Callable[[Any, list[Any]], Any]
) -> list[Any]:
    """Translate formulas from the bottom up. `build` gets each with its translated parts."""
    formulas, done = list(formulas), dict[int, Any]()

    def translated(formula: Formula) -> Any:
        if isinstance(formula, Shared):
            return done[formula.index]
        return build(formula, list(map(translated, parts(formula))))

    for index in needed(formulas, shared):
        done[index] = translated(shared[index])
    return list(map(translated, formulas))


def _decided(comparison: Function, a: Range, b: Range) -> float | None:
    """The result of a comparison, if the ranges alone settle it."""
    if comparison == "eq":
        return 0.0 if a.high < b.low or b.high < a.low else None
    if not FUNCTIONS[comparison](a.low, b.high):
        return 0.0
    always = FUNCTIONS[comparison](a.high, b.low)
    return 1.0 if always and not a.nullable and not b.nullable else None


def _points(own: Range) -> list[float]:
    inner = (-LARGEST, -math.ulp(0), 0.0, math.ulp(0), LARGEST)
    return [x for x in (own.low, own.high, *inner) if own.has(x)] + [math.nan] * own.nullable


def _range_of(values: Any) -> Range:
    present = (values := np.asarray(values, float))[~np.isnan(values)]
    low, high = present.min(initial=math.inf), present.max(initial=-math.inf)
    return Range(float(low), float(high), len(present) < len(values))


def _outcomes(formula: Any) -> Array:
    if isinstance(formula, float):
        return np.array(formula)
    unseen = [formula.when_unseen] if isinstance(formula, Lookup) else []
    return np.array([*formula.values, *unseen, formula.when_missing], float)


def _stored(values: Array) -> list[float | None]:
    return [None if math.isnan(x) else x for x in values.tolist()]


def _constant(value: float | None) -> float:
    return NULL if value is None else value


def _giving(formula: Formula) -> Callable[[Formula], Formula]:
    return lambda _: formula
