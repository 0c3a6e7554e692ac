"""Formulas as SQL, with only functions that every engine spells alike."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby, pairwise
from typing import TypeGuard

from xgb2sql.ir.columns import Column
from xgb2sql.ir.formulas import (
    CONDITIONS,
    NULL,
    Call,
    Digits,
    Formula,
    Formulas,
    Input,
    Lookup,
    Number,
    Ramp,
    Shared,
    StepFunction,
    parts,
)
from xgb2sql.sql.query.columns import digits_in, number_in, without_nan
from xgb2sql.sql.syntax.dialect import Dialect
from xgb2sql.sql.syntax.stage import Stages, unchanged
from xgb2sql.sql.syntax.sums import TERMS_PER_GROUP, inline_total

EXP_LIMIT = 700.0  # Postgres raises an error when EXP, or a quotient of it, overflows or underflows
# Adding this and taking it away makes 0 of a factor below 1e-146, and keeps one above 1e-113.
TINY = 1e-130
MANY_LABELS = 64  # more go into a map, if they have more than a few values
FEW_BRANCHES, MAX_BRANCHES = 4, 256  # in a CASE that gives each label's value

# Engines raise errors where numpy gives NaN, and some skip a NULL in GREATEST and LEAST.
TEMPLATES = {
    "subtract": "{0} - {1}",
    "multiply": "{0} * {1}",
    "divide": "{0} / {1}",
    "exp": "CASE WHEN {0} IS NOT NULL THEN EXP({clamped}) END",
    "ln": "CASE WHEN {0} > 0 THEN LN({0}) END",
    "sqrt": "CASE WHEN {0} >= 0 THEN SQRT({0}) END",
    "coalesce": "COALESCE({0}, {1})",
    "without": "CASE WHEN {0} NOT BETWEEN {1} AND {2} THEN {0} END",
    "nonzero": "NULLIF({0}, 0)",
    "power": "POWER({0}, {1})",
    **{name: name.upper() + "({0})" for name in ("abs", "sin", "cos", "tan", "atan")},
}
COMPARISONS = {"lt": ("<", ">"), "le": ("<=", ">="), "eq": ("=", "=")}
OPERATORS = ("sum", "subtract", "multiply", "divide")


def repeating(dialect: Dialect) -> list[str]:
    """The functions whose SQL has an argument more than once."""
    found = ["exp", "ln", "sqrt", "clip", "without"]
    found += ["floor", "ceil"] * (dialect.rounding.count("{0}") > 1)
    return found + ["not_nan"] * bool(dialect.is_nan and not dialect.nan_equals_nan)


class FormulaWriter:
    def __init__(self, inputs: Mapping[int, str], stages: Stages, columns: Sequence[Column] = ()):
        self._inputs, self._stages, self._columns = inputs, stages, columns
        self._number = stages.dialect.number
        self._null = stages.dialect.cast("NULL", "DOUBLE")
        self._shared: dict[int, str] = {}

    def share(
        self,
        formulas: Formulas,
        wanted: Iterable[Formula],
        passed: Iterable[str],
        names: Mapping[int, str] = {},
    ) -> None:
        """Add the stages that work out the shared values that the wanted formulas need."""
        levels: dict[int, int] = {}

        def level(formula: Formula) -> int:
            if not isinstance(formula, Shared):
                return max(map(level, parts(formula)), default=0)
            if formula.index not in levels:
                levels[formula.index] = 1 + level(formulas.shared[formula.index])
            return levels[formula.index]

        wanted, passed = list(wanted), list(passed)
        last = max(map(level, wanted), default=0)
        # A value is passed on only as far as the last stage that uses it.
        users = [(formulas.shared[i], own) for i, own in levels.items()]
        users += [(formula, last + 1) for formula in wanted]
        users.sort(key=lambda user: user[1])
        needed_until = {part: own for formula, own in users for part in _mentioned(formula)}
        for number in range(1, last + 1):
            known: list[Formula] = [*map(Input, self._inputs), *map(Shared, self._shared)]
            earlier = [self.sql(value) for value in known if needed_until.get(value, 0) > number]
            indices = sorted(index for index, own in levels.items() if own == number)
            self._shared |= {
                i: self._stages.names.new(names.get(i, f"value_{i + 1}")) for i in indices
            }
            added = {self._shared[i]: self.sql(formulas.shared[i]) for i in indices}
            self._stages.add(f"step_{number}", unchanged([*passed, *earlier]) | added, fenced=True)

    def sql(self, formula: Formula) -> str:
        match formula:
            case Input():
                return self._inputs[formula.index]
            case Shared():
                return self._shared[formula.index]
            case Call():
                return self._call(formula)
            case StepFunction() | Lookup():
                return self._choice(formula)
            case Ramp():
                return self._ramp(formula)
            case Number():
                return number_in(formula, self.sql(formula.source), self._stages.dialect)
            case Digits():
                return digits_in(formula, self.sql(formula.source), self._stages.dialect)
        return self._null if math.isnan(formula) else self._number(formula)

    def condition(self, formula: Formula) -> str:
        """SQL that is true where the formula is 1, and false or NULL elsewhere."""
        match formula:
            case StepFunction() | Lookup():
                return self._gives(formula, {1.0})
            case Call("isnull", (x,)):
                return f"{self._operand(x)} IS NULL"
            case Call("not", (Call("isnull", (x,)),)):
                return f"{self._operand(x)} IS NOT NULL"
            case Call("not", (x,)):
                return f"NOT COALESCE({self.condition(x)}, FALSE)"
            case Call("and" | "or" as word, sides):
                return f" {word.upper()} ".join(self._joined(side, word) for side in sides)
            case Call(function, (a, b)) if function in COMPARISONS:
                turned = isinstance(a, float)  # people write the constant last
                left, right = map(self._operand, (b, a) if turned else (a, b))
                return f"{left} {COMPARISONS[function][turned]} {right}"
        return f"{self._operand(formula)} = 1"

    def is_present(self, formula: Formula) -> str:
        if isinstance(formula, StepFunction | Lookup):
            return self._gives(formula, set(_outcomes(formula)) - {None})
        if isinstance(formula, Call) and formula.arguments[1:] == (0.0, NULL):
            return self.condition(formula.arguments[0])
        return f"{self._operand(formula)} IS NOT NULL"

    def all_of(self, conditions: list[str]) -> str:
        """In groups, since a long chain of ANDs is deep for a parser."""
        while True:
            conditions = [f"({condition})" for condition in conditions]
            groups = range(0, len(conditions), TERMS_PER_GROUP)
            conditions = ["\n      AND ".join(conditions[i : i + TERMS_PER_GROUP]) for i in groups]
            if len(conditions) == 1:
                return conditions[0]

    def _call(self, formula: Call) -> str:
        dialect = self._stages.dialect
        if formula.function in CONDITIONS:
            return self._case(Call("where", (formula, 1.0, 0.0)))
        if formula.function == "where":
            return self._case(formula)
        if formula.function == "not_nan":
            return without_nan(self.sql(formula.arguments[0]), dialect)
        if formula.function in ("floor", "ceil"):
            x = self.sql(formula.arguments[0])
            return dialect.rounding.format(x, function=formula.function.upper())
        if formula.function == "clip":
            return self.sql(_clipped(*formula.arguments))
        arguments = list(map(self._operand, formula.arguments))
        is_product = formula.function == "multiply" and float not in map(type, formula.arguments)
        if is_product and dialect.underflow_is_an_error:
            arguments = [f"({x} + {self._number(TINY)} - {self._number(TINY)})" for x in arguments]
        if formula.function == "sum":
            return inline_total(arguments)
        if formula.function == "greatest":
            return self._stages.dialect.greatest(*arguments)
        safe = clamped(arguments[0], self._stages.dialect)
        return TEMPLATES[formula.function].format(*arguments, clamped=safe)

    def _operand(self, formula: Formula) -> str:
        inner = formula
        if isinstance(inner, Call) and inner.function == "not_nan":  # some engines need no SQL
            inner = inner if self._stages.dialect.is_nan else inner.arguments[0]
        is_operation = isinstance(inner, Call) and inner.function in OPERATORS
        return f"({self.sql(formula)})" if is_operation else self.sql(formula)

    def _joined(self, side: Formula, word: str) -> str:
        is_tight = isinstance(side, Call) and side.function not in {"and", "or"} - {word}
        return self.condition(side) if is_tight else f"({self.condition(side)})"

    def _case(self, formula: Formula) -> str:
        branches = []
        while isinstance(formula, Call) and formula.function == "where":
            condition, then, formula = formula.arguments
            branches.append(f"WHEN {self.condition(condition)} THEN {self.sql(then)}")
        is_null = isinstance(formula, float) and math.isnan(formula)
        return " ".join(
            ["CASE", *branches, *([] if is_null else ["ELSE", self.sql(formula)]), "END"]
        )

    def _choice(self, formula: StepFunction | Lookup) -> str:
        outcomes = _outcomes(formula)
        places: dict[float | None, list[int]] = {value: [] for value in outcomes}
        for place, value in enumerate(formula.values):
            places[value].append(place)
        is_lookup = isinstance(formula, Lookup)
        usual = outcomes[-2] if is_lookup else Counter(outcomes).most_common(1)[0][0]
        del places[usual]
        otherwise = self._literal(usual)
        if isinstance(formula, Lookup) and (found := self._looked_up(formula, places)):
            otherwise = f"COALESCE({found}, {otherwise})"
            places = {
                value: [] if _is_finite(value) else own
                for value, own in places.items()
                if not _is_finite(value) or value == formula.when_missing
            }

        def test(values: Sequence[float | None]) -> str:
            own = sorted(place for value in values for place in places[value])
            return self._at(formula, own, formula.when_missing in values)

        def branches(values: Sequence[float | None]) -> str:
            return " ".join(f"WHEN {test([v])} THEN {self._literal(v)}" for v in values)

        values = list(places)
        if len(values) <= MAX_BRANCHES:
            return f"CASE {branches(values)} ELSE {otherwise} END" if values else otherwise
        # A row tries the branches in turn, so it first finds the few among which its own is.
        size = math.isqrt(len(values))
        groups = (values[start : start + size] for start in range(0, len(values), size))
        nested = (f"WHEN {test(group)} THEN CASE {branches(group)} END" for group in groups)
        return f"CASE {' '.join(nested)} ELSE {otherwise} END"

    def _looked_up(self, lookup: Lookup, places: Mapping[float | None, list[int]]) -> str | None:
        """The labels with finite values, in the engine's own kind of map, if it has one."""
        column = self._columns[lookup.source.index]
        values = {
            str(column.coded[place]): value
            for value, own in places.items()
            if _is_finite(value)
            for place in own
        }
        if not column.is_text or len(values) <= MANY_LABELS or len(places) <= FEW_BRANCHES:
            return None
        return self._stages.dialect.look_up(self.sql(lookup.source), values)

    def _literal(self, value: float | None) -> str:
        return self._null if value is None else self._number(value)

    def _gives(self, formula: StepFunction | Lookup, values: set[float | None]) -> str:
        """A condition that is true where the formula has one of these values."""
        others = isinstance(formula, Lookup) and formula.when_unseen in values
        places = [i for i, value in enumerate(formula.values) if (value in values) != others]
        return self._at(formula, places, formula.when_missing in values, others)

    def _at(
        self, formula: StepFunction | Lookup, places: list[int], null: bool, negated: bool = False
    ) -> str:
        """A condition that is true for the labels or ranges at these places, or for all others."""
        x, dialect = self.sql(formula.source), self._stages.dialect
        if isinstance(formula, StepFunction):
            tests = self._ranges(x, formula.cuts, places)
        elif places:
            labels = self._columns[formula.source.index].coded
            tests = [
                dialect.among(x, ", ".join(dialect.member(labels[i]) for i in places), negated)
            ]
        else:
            tests = [f"{x} IS NOT NULL"] * negated
        return " OR ".join(tests + [f"{x} IS NULL"] * null) or "FALSE"

    def _ranges(self, x: str, cuts: Sequence[float], places: list[int]) -> list[str]:
        points, tests = [], []
        for _, neighbours in groupby(enumerate(places), lambda pair: pair[1] - pair[0]):
            run = [place for _, place in neighbours]
            low = cuts[run[0] - 1] if run[0] else -math.inf
            high = math.nextafter(cuts[run[-1]], -math.inf) if run[-1] < len(cuts) else math.inf
            if low == high != self._stages.dialect.held(low):
                continue
            if low == high:
                points.append(self._number(low))
            elif high == math.inf:
                tests.append(f"{x} >= {self._number(low)}" if run[0] else f"{x} IS NOT NULL")
            elif low == -math.inf:
                tests.append(f"{x} <= {self._number(high)}")
            else:
                tests.append(f"{x} BETWEEN {self._number(low)} AND {self._number(high)}")
        return tests + ([f"{x} IN ({', '.join(points)})"] if points else [])

    def _ramp(self, ramp: Ramp) -> str:
        x, number = self.sql(ramp.source), self._number
        branches = [f"WHEN {x} <= {number(ramp.points[0])} THEN {number(ramp.values[0])}"]
        for (x0, y0), (x1, y1) in pairwise(zip(ramp.points, ramp.values, strict=True)):
            rise = f" + ({x} - {number(x0)}) * {number((y1 - y0) / (x1 - x0))}" if y1 != y0 else ""
            branches.append(f"WHEN {x} < {number(x1)} THEN {number(y0)}{rise}")
        branches.append(f"WHEN {x} IS NOT NULL THEN {number(ramp.values[-1])}")
        return f"CASE {' '.join(branches)} END"


def clamped(exponent: str, dialect: Dialect) -> str:
    low, high = dialect.number(-EXP_LIMIT), dialect.number(EXP_LIMIT)
    return dialect.least(dialect.greatest(exponent, low), high)


def _clipped(x: Formula, low: Formula, high: Formula) -> Formula:
    capped = x if high == math.inf else Call("where", (Call("lt", (high, x)), high, x))
    return capped if low == -math.inf else Call("where", (Call("lt", (x, low)), low, capped))


def _mentioned(formula: Formula) -> list[Formula]:
    if isinstance(formula, Shared | Input):
        return [formula]
    return [found for part in parts(formula) for found in _mentioned(part)]


def _is_finite(value: float | None) -> TypeGuard[float]:
    return value is not None and math.isfinite(value)


def _outcomes(formula: StepFunction | Lookup) -> list[float | None]:
    unseen = [formula.when_unseen] if isinstance(formula, Lookup) else []
    return [*formula.values, *unseen, formula.when_missing]
