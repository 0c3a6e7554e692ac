"""Splits on a feature that depends on one label.

Each split lists its labels, as long as the lists are short. Otherwise the SQL looks up a small
number for the label, once, and the splits test that number.
"""

import math
from bisect import bisect_right
from collections.abc import Callable, Sequence
from typing import NamedTuple

from xgb2sql.common.errors import Xgb2SqlError
from xgb2sql.ir.formulas import Formula, Input, Lookup
from xgb2sql.ir.model import Among, Below, Feature, Rule
from xgb2sql.ir.scorer import Scorer

MAX_LABELS = 1_000_000  # in one column
MAX_LISTED = 2_000  # labels in the lists of one feature's distinct splits, all together
GROUP_BYTES = 6  # for a group's number in a list


class Fold(NamedTuple):
    """A feature as the SQL has it."""

    feature: Feature
    formula: Formula
    rule: Callable[[Rule], tuple[Rule, bool]]  # the new rule, and whether the sides swap


def refuse_too_many(name: str, count: int) -> None:
    if count > MAX_LABELS:
        column = repr(name) if name else "A column"
        raise Xgb2SqlError(
            f"{column} has {count:,} labels, and xgb2sql takes {MAX_LABELS:,}. Join the rare "
            "labels into one, in the table and for training."
        )


def goes_left(rule: Rule, value: float | None) -> bool:
    if value is None:
        return rule.missing_left
    return value < rule.threshold if isinstance(rule, Below) else value // 1 not in rule.codes


def as_lists(lookup: Lookup, scorer: Scorer) -> Fold:
    column = scorer.columns[lookup.source.index]

    def rule(old: Rule) -> tuple[Rule, bool]:
        unseen = goes_left(old, lookup.when_unseen)  # the new left is the side of unseen labels
        codes = (code for code, v in enumerate(lookup.values) if goes_left(old, v) != unseen)
        missing_left = goes_left(old, lookup.when_missing) == unseen
        return Among(old.feature, frozenset(codes), missing_left), not unseen

    return Fold(Feature(column.name, "category", column.coded), lookup.source, rule)


def as_numbers(index: int, scorer: Scorer) -> Fold | None:
    """None if lists will do. All trees decide that, so it holds in every part of the model."""
    formula, feature = scorer.formula(index), scorer.model.features[index]
    rules = scorer.model.rules[index]
    if isinstance(formula, Input) and feature.labels:
        lists = Fold(feature, formula, lambda rule: (rule, False))
    elif isinstance(formula, Lookup):
        lists = as_lists(formula, scorer)
    else:
        return None
    if len(lists.feature.labels or ()) * len(rules) <= MAX_LISTED or index in scorer.model.weighed:
        return None
    if isinstance(formula, Lookup) and all(isinstance(rule, Below) for rule in rules):
        return _ranks(formula, lists.feature.name, rules)
    return _groups(lists, rules)


def _ranks(lookup: Lookup, name: str, rules: Sequence[Rule]) -> Fold | None:
    """A label's rank is the number of thresholds that its encoding reaches."""
    values, listed = sorted(value for value in lookup.values if value is not None), 0
    thresholds = sorted({r.threshold for r in rules if isinstance(r, Below)} - {-math.inf})
    for rule in rules:
        assert isinstance(rule, Below)
        left = bisect_right(values, math.nextafter(rule.threshold, -math.inf))
        left += rule.missing_left * (len(lookup.values) - len(values))
        listed += len(lookup.values) - left if goes_left(rule, lookup.when_unseen) else left
    if listed <= MAX_LISTED:
        return None

    def rank(value: float | None) -> float | None:
        return None if value is None else float(bisect_right(thresholds, value))

    def on_ranks(old: Rule) -> tuple[Rule, bool]:
        assert isinstance(old, Below)
        return old._replace(threshold=rank(old.threshold) or -math.inf), False

    ranks = tuple(map(rank, lookup.values))
    formula = Lookup(lookup.source, ranks, rank(lookup.when_unseen), rank(lookup.when_missing))
    return Fold(Feature(f"{name}_rank", precision="double"), formula, on_ranks)


def _groups(lists: Fold, rules: Sequence[Rule]) -> Fold | None:
    """Labels that no split tells apart form a group. Group 0 holds the unseen ones.

    Every value then has a group, so a split can list whichever side has fewer labels.
    """
    labels, source = lists.feature.labels or (), lists.formula
    assert isinstance(source, Input)
    unseen = len(labels)
    everything = frozenset(range(unseen + 1))

    def shorter(old: Rule) -> tuple[Among, bool]:
        rule, swaps = lists.rule(old)
        assert isinstance(rule, Among)
        if 2 * len(rule.codes) <= len(labels):
            return rule, swaps
        return Among(rule.feature, everything - rule.codes, not rule.missing_left), not swaps

    sides = [shorter(rule)[0].codes for rule in rules]
    listed = sum(len(labels) + 1 - len(side) if unseen in side else len(side) for side in sides)
    if listed <= MAX_LISTED:
        return None
    places: list[list[int]] = [[] for _ in everything]
    for number, side in enumerate(sides):
        for code in side:
            places[code].append(number)
    numbers = {tuple(places[unseen]): 0}
    groups = [numbers.setdefault(tuple(own), len(numbers)) for own in places]

    def on_groups(old: Rule) -> tuple[Rule, bool]:
        rule, swaps = shorter(old)
        return rule._replace(codes=frozenset(map(groups.__getitem__, rule.codes))), swaps

    # The look-up takes time in each row, so it has to halve the text.
    label_bytes = sum(len(f"{label!r}, ") for label in labels) / len(labels)
    members = sum(len({groups[code] for code in side}) for side in sides)
    once = sum(map(bool, groups)) * (label_bytes + GROUP_BYTES) + members * GROUP_BYTES
    if 2 * once > listed * label_bytes:
        return None
    formula = Lookup(source, tuple(map(float, groups[:unseen])), 0.0, None)
    return Fold(Feature(f"{lists.feature.name}_group", "category"), formula, on_groups)
