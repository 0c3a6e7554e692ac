"""Rewrite the functions of traced code so that an engine gives numpy's result, and no error.

Each guard is applied to an argument, as in `a / NULLIF(b, 0)`, and not around the call. Then it
holds wherever the call ends up, and in engines that work out both branches of a CASE. A guard is
left out where the range of the argument shows that it is not needed.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from xgb2sql.ir import float32
from xgb2sql.ir.evaluation import FUNCTIONS
from xgb2sql.ir.expressions import LARGEST, Expressions, Range
from xgb2sql.ir.formulas import (
    NULL,
    Call,
    Formula,
    Function,
    Input,
    Preparation,
    Shared,
    StepFunction,
    needed,
    with_parts,
)

OPERATORS: dict[Function, Function] = {"add": "sum", "sub": "subtract", "mul": "multiply"}
EXP_RANGE = -700.0, 700.0  # beyond these a float32 is 0 or infinite, and Postgres raises errors
ROUNDER = 1.5 * 2.0**52  # a sum this large has no room for a fraction
SPLITTER = 2.0**29 + 1  # Veltkamp's constant, which splits off the first 24 bits of a double
# A number from each of the classes that infinities tell apart, and where those start.
CLASSES = (-math.inf, -1.0, 0.0, 1.0, math.inf)
CLASS_STARTS = (math.nextafter(-LARGEST, 0), 0.0, math.ulp(0.0), LARGEST)


def guarded(
    preparation: Preparation,
    wanted: Sequence[Formula],
    has_infinity: bool,
    repeating: Sequence[str],
) -> tuple[Preparation, list[Formula]]:
    """The wanted formulas for an engine, and the preparation with their shared values."""
    guards, done = _Guards(has_infinity), dict[Formula, Formula]()

    for index, (low, high) in preparation.integers.items():
        guards.graph.ranges[Input(index)] = Range(low, high, True)

    def rewritten(formula: Formula) -> Formula:
        return (
            done[formula] if formula in done else guards.rewritten(with_parts(formula, rewritten))
        )

    for index in needed(wanted, preparation.shared):
        done[Shared(index)] = rewritten(preparation.shared[index])
        guards.graph.name(done[Shared(index)], preparation.names.get(index))
    roots = list(map(rewritten, wanted))
    results, shared, names = guards.graph.extract(roots, repeating)
    return replace(preparation, shared=tuple(shared), names=names), results


def _with_largest_as_infinity(steps: StepFunction) -> StepFunction:
    """Cuts that set the infinities apart move inwards by one double. An input is never infinite."""
    moved = {-LARGEST: CLASS_STARTS[0], math.inf: LARGEST}
    cuts = tuple(moved.get(cut, cut) for cut in steps.cuts)
    return steps if isinstance(steps.source, Input) else replace(steps, cuts=cuts)


class _Guards:
    def __init__(self, has_infinity: bool) -> None:
        self.graph, self._has_infinity = Expressions(has_infinity), has_infinity
        self._call, self._range = self.graph.call, self.graph.range

    def rewritten(self, formula: Formula) -> Formula:
        if isinstance(formula, StepFunction) and not self._has_infinity:
            formula = _with_largest_as_infinity(formula)
        plain = self.graph.add(formula)
        if not isinstance(formula, Call) or self.graph.definition(plain) != formula:
            return plain
        function, arguments = formula.function, formula.arguments
        if not self._has_infinity and function in (*OPERATORS, "div", "log", "sqrt"):
            result = self._without_infinities(function, arguments)
        else:
            result = self._safe(function, *arguments)
        if isinstance(result, Shared):
            self.graph.ranges[result] = self._range(plain)
        return result

    def _safe(self, function: Function, x: Formula, *rest: Formula) -> Formula:
        call = self._call
        if function in OPERATORS:
            return self._defined(call(OPERATORS[function], x, *rest), function, x, *rest)
        match function:
            case "div" if self._range(rest[0]).has(0):
                quotient = call("divide", x, call("nonzero", rest[0]))
                by_zero = self._signed_infinity(x)
                defined = self._defined(quotient, function, x, *rest)
                return call("where", call("eq", rest[0], 0.0), by_zero, defined)
            case "div":
                return self._defined(call("divide", x, *rest), function, x, *rest)
            case "log":
                return call("where", call("eq", x, 0.0), -math.inf, call("ln", x))
            case "exponential":
                within = call("where", call("lt", x, EXP_RANGE[0]), 0.0, call("exp", x))
                return call("where", call("lt", EXP_RANGE[1], x), math.inf, within)
            case "sin" | "cos" | "tan":
                return call(function, self._finite(x))
            case "rint":
                return call("subtract", call("sum", x, ROUNDER), ROUNDER)
            case "single":
                fits = call("lt", call("abs", x), float32.boundary(math.inf))
                small = call("where", fits, x, NULL)
                spread = call("multiply", small, SPLITTER)
                rounded = call("subtract", spread, call("subtract", spread, small))
                return call("coalesce", rounded, self._signed_infinity(x))
        return call(function, x, *rest)

    def _defined(self, result: Formula, function: Function, a: Formula, b: Formula) -> Formula:
        """Infinities can make a NaN, which engines do not take for missing."""
        one, other = self._range(a), self._range(b)
        if function == "mul":
            may_be_nan = (one.has(0) and not other.is_finite) or (
                other.has(0) and not one.is_finite
            )
        else:
            may_be_nan = not one.is_finite and not other.is_finite
        return self._call("not_nan", result) if may_be_nan else result

    def _without_infinities(self, function: Function, arguments: Sequence[Formula]) -> Formula:
        """The largest double stands for infinity there, and would overflow. So spell it out."""
        result = self._safe(function, *map(self._finite, arguments))
        for place, x in enumerate(arguments):
            for infinity in filter(self._range(x).has, (-math.inf, math.inf)):
                others = [*arguments[:place], *arguments[place + 1 :]]
                given = [np.array([*CLASSES, NULL])] * len(arguments)
                given[place] = np.full(len(CLASSES) + 1, infinity)
                with np.errstate(all="ignore"):
                    found = FUNCTIONS[function](*given).tolist()
                *values, missing = (None if math.isnan(y) else y for y in found)
                steps = StepFunction([*others, 1.0][0], CLASS_STARTS, tuple(values), missing)  # type: ignore[arg-type]
                is_infinite = self._call("eq", x, infinity)
                result = self._call("where", is_infinite, self.graph.add(steps), result)
        return result

    def _finite(self, x: Formula) -> Formula:
        if isinstance(x, float):
            return x if math.isfinite(x) else NULL
        if self._range(x).is_finite:
            return x
        finite = self._call("where", self._call("lt", self._call("abs", x), math.inf), x, NULL)
        self.graph.ranges[finite] = Range(-LARGEST, LARGEST, True)
        return finite

    def _signed_infinity(self, x: Formula) -> Formula:
        negative = self._call("where", self._call("lt", x, 0.0), -math.inf, NULL)
        return self._call("where", self._call("lt", 0.0, x), math.inf, negative)
