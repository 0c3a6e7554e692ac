"""What is done to each input column before the model sees it, in a reviewer's words."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from xgb2sql.common.display import Block, Section, Table
from xgb2sql.common.text import counted, listed
from xgb2sql.ir.features import evaluator
from xgb2sql.ir.formulas import Call, Digits, Formula, Input, Lookup, Number, Shared, StepFunction
from xgb2sql.ir.model import Below, Rule
from xgb2sql.ir.scorer import Scorer

OPERATORS = {
    "add": "+",
    "sum": "+",
    "sub": "-",
    "subtract": "-",
    "mul": "*",
    "multiply": "*",
    "div": "/",
    "divide": "/",
    "lt": "<",
    "le": "<=",
    "eq": "=",
    "and": "and",
    "or": "or",
}
WORDS = {"coalesce": "fillna", "exponential": "exp", "rint": "round", "isnull": "isna"}
UNSEEN_LABEL = "\0 no model knows this label"
MAX_DEPTH, MAX_LENGTH = 6, 160  # of a formula


def input_blocks(scorer: Scorer) -> Iterator[Block]:
    made: dict[int, list[int]] = {index: [] for index in scorer.used}
    for feature in scorer.model.used:
        for index in scorer.columns_of(feature):
            made[index].append(feature)
    rows = [
        (
            column.name,
            column.description + f": {listed(column.labels or (), 6)}" * bool(column.labels),
            _treatment(scorer, index, made[index]),
            _fate(scorer, index, None),
            _fate(scorer, index, UNSEEN_LABEL) if column.is_text and column.labels else "",
        )
        for index, column in scorer.used.items()
        if index != scorer.offset
    ]
    heading = ["Column", "Type", "What is done to it", "If missing", "If an unseen label"]
    width = 5 if any(row[4] for row in rows) else 4
    yield Table([row[:width] for row in rows], heading[:width]) if rows else "The model uses none."
    if unused := [c.name for i, c in enumerate(scorer.columns) if i not in scorer.used]:
        yield f"No score depends on {listed(unused, most=30)}."
    if formulas := list(dict.fromkeys(_formulas(scorer))):
        yield Section("What is computed from them", [Table(formulas, ["Feature", "Formula"])])


def _treatment(scorer: Scorer, index: int, features: list[int]) -> str:
    steps = [f"read as {scorer.expressions[index]}"] if index in scorer.expressions else []
    kinds = {feature: _kind(scorer, feature) for feature in features}
    # The members of an ensemble each have their own copy of a feature.
    distinct = dict.fromkeys((kind, scorer.model.features[i].name) for i, kind in kinds.items())
    for kind, count in Counter(kind for kind, _ in distinct if kind).items():
        steps.append(kind + f", as {counted(count, 'feature')}" * (count > 1))
    if others := [scorer.model.features[i].name for i, kind in kinds.items() if not kind]:
        steps.append(f"goes into {listed(dict.fromkeys(others), most=4)}")
    return "; ".join(steps) or "only decides whether a row gets a score"


def _kind(scorer: Scorer, feature: int) -> str | None:
    """What makes this feature of one column, or None if it needs a line of its own."""
    formula, columns = _resolved(scorer, scorer.formula(feature)), scorer.columns_of(feature)
    if isinstance(formula, Input):
        return "used as it is"
    if len(columns) != 1:
        return None
    name, column = scorer.model.features[feature].name, scorer.columns[min(columns)].name
    if scorer.preparation and scorer.preparation.traced and column not in name:
        return None  # the user's code gave it another name
    if isinstance(formula, Lookup):
        return "encoded"
    if isinstance(formula, StepFunction) and isinstance(formula.source, Input):
        rules = scorer.model.rules.get(feature, [])
        return "used as it is" if _changes_nothing(formula, rules) else "rescaled or binned"
    return _written(scorer, formula, 0)[:MAX_LENGTH] if name == column else None


def _changes_nothing(steps: StepFunction, rules: Sequence[Rule]) -> bool:
    """Whether each split lies at the same value of the column as of the feature."""
    cuts = np.array(steps.cuts)
    return bool(rules) and all(
        isinstance(rule, Below) and np.isclose(cuts, rule.threshold, 1e-6, 1e-30).any()
        for rule in rules
    )


def _fate(scorer: Scorer, index: int, value: Any) -> str:
    """What becomes of this value, as far as the column decides that alone."""
    evaluate, preparation = evaluator(scorer, {index: [value]}, 1), scorer.preparation
    checks = [
        formula
        for formula in (preparation.required if preparation else ())
        if preparation and preparation.inputs_of([formula]) == {index}
    ]
    if any(np.isnan(evaluate(formula)).any() for formula in checks):
        return "no score"
    formulas = [scorer.formula(feature) for feature in scorer.features_of[index]]
    if not formulas:
        return "see the formula"
    if any(np.isnan(evaluate(formula)).any() for formula in formulas):
        return "the model's own rule" if value is None else "taken as missing"
    return "filled in" if value is None else "scored"


def _resolved(scorer: Scorer, formula: Formula) -> Formula:
    """What a shared value stands for, without the steps that only round or guard it."""
    while True:
        if isinstance(formula, Shared) and scorer.preparation:
            formula = scorer.preparation.shared[formula.index]
        elif isinstance(formula, Call) and formula.function in ("single", "not_nan"):
            formula = formula.arguments[0]
        else:
            return formula


def _formulas(scorer: Scorer) -> Iterator[tuple[str, str]]:
    for index, feature in scorer.model.used.items():
        if not _kind(scorer, index):
            text = _written(scorer, scorer.formula(index), 0)
            yield feature.name, text if len(text) <= MAX_LENGTH else f"{text[:MAX_LENGTH]} …"


def _written(scorer: Scorer, formula: Formula, depth: int, enclosed: bool = True) -> str:
    formula = _resolved(scorer, formula)
    if isinstance(formula, Input):
        return scorer.columns[formula.index].name
    if isinstance(formula, float | int):
        text = "missing" if formula != formula else f"{formula:.6g}"
        return f"({text})" if formula < 0 and not enclosed else text
    if isinstance(formula, Shared) or depth > MAX_DEPTH:
        return "…"
    if not isinstance(formula, Call):
        steps = "binned" if scorer.preparation and scorer.preparation.traced else "rescaled"
        kinds = {Lookup: "lookup", StepFunction: steps, Number: "number", Digits: "digits"}
        return f"{kinds.get(type(formula), 'ramp')}({_written(scorer, formula.source, depth + 1)})"
    operator = OPERATORS.get(formula.function)
    parts = [_written(scorer, x, depth + 1, not operator) for x in formula.arguments[:MAX_LENGTH]]
    if operator:
        return ("{}" if enclosed else "({})").format(f" {operator} ".join(parts))
    return f"{WORDS.get(formula.function, formula.function)}({', '.join(parts)})"
