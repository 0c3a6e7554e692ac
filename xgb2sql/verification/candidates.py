"""The raw values worth trying in a column."""

import math
from collections.abc import Mapping, Sequence

from xgb2sql.ir.columns import EXACT_IN_A_DOUBLE, Value
from xgb2sql.ir.formulas import Formula, Input, Preparation, StepFunction
from xgb2sql.ir.model import Among, Rule
from xgb2sql.ir.scorer import Scorer

OFFSETS = (-2.5, 0.0, 0.1, 3.0)


def candidates(
    scorer: Scorer, index: int, rules: Mapping[int, list[Rule]], required: Sequence[Formula]
) -> tuple[list[Value], list[Value]]:
    """All values, numbers in ascending order, and those that get a row of their own."""
    column, own = scorer.columns[index], scorer.feature_of(index)
    missing = own.missing
    preparation = scorer.preparation or Preparation(())
    nulls: list[Value] = [] if index in preparation.never_null else [None]
    if column.is_boolean:
        return [False, True, *nulls], nulls
    samples = list(preparation.samples.get(index, ()))
    if column.is_text:
        unseen = [max(map(str, column.coded), key=len, default="") + "?"] * (column.kind != "time")
        return list(dict.fromkeys([*column.coded, *samples, *unseen, None])), [
            *samples,
            *unseen,
            None,
        ]
    if column.labels:
        labels = set(column.labels)
        others: list[Value] = [next(i for i in range(len(labels) + 1) if i not in labels), *nulls]
        if missing is not None and missing.is_integer() and abs(missing) < EXACT_IN_A_DOUBLE:
            others.append(int(missing))
        return list(dict.fromkeys([*column.labels, *others])), others

    special: list[float] = []
    if own.missing_range:
        low, high = own.missing_range
        special = [_below(low), low, missing or 0.0, high, math.nextafter(high, math.inf)]
    special += [-0.5] * (own.numbers == "truncate")
    if index == scorer.offset:
        numbers = set(OFFSETS)
    elif any(scorer.formula(feature) == Input(index) for feature in scorer.features_of[index]):
        numbers = _around_rules(
            scorer, [r for f in scorer.features_of[index] for r in rules.get(f, ())]
        )
    else:
        numbers = set(samples or (-1.0, 0.0, 1.0))
    for formula in (*map(scorer.formula, scorer.features_of[index]), *required):
        if isinstance(formula, StepFunction) and formula.source == Input(index):
            numbers.update(formula.cuts, map(_below, formula.cuts))
    if preparation.traced:
        numbers.update(samples)
    if index in preparation.integers:
        low, high = preparation.integers[index]
        whole = (
            rounding(x) for x in numbers if low <= x <= high for rounding in (math.floor, math.ceil)
        )
        numbers = set(map(float, whole))
    if preparation.shared:  # engines raise an error where arithmetic overflows or underflows
        numbers = {x for x in numbers if x == 0 or 1e-30 < abs(x) < 1e30}
    elif scorer.model.weighed:
        numbers = {x for x in numbers if abs(x) < 1e30}
    if preparation.traced:  # each gets a row, so that both sides of each constant are tried
        special = sorted(numbers.intersection(samples))
    nulls += [math.nan] * len(nulls)
    return [*sorted(numbers.union(special)), *nulls], [*special, *nulls]


def _around_rules(scorer: Scorer, rules: list[Rule]) -> set[float]:
    numbers = {-1.0, 0.0, 1.0}
    for rule in rules:
        if isinstance(rule, Among):
            numbers.update(map(float, rule.codes))
        elif rule.threshold > -math.inf:
            edge = scorer.model.features[rule.feature].boundary(rule.threshold)
            numbers.update((_below(edge), edge, rule.threshold))
    if not rules:  # a linear model
        numbers.update((-123.456, 0.1, 1e-50, 98765.4321))
    return numbers


def _below(value: float) -> float:
    return math.nextafter(value, -math.inf)
