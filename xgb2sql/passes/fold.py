"""Compile a feature's preparation away, into the thresholds and labels of its splits.

A tree only compares. So where a feature rises with one column, or depends on a label alone, a
split on the feature is a split on that column. Splits keep their features and their covers.
"""

import math
from bisect import bisect_left
from dataclasses import replace
from functools import cache
from itertools import groupby
from typing import NamedTuple

from xgb2sql.ir.formulas import Formula, Input, Lookup, StepFunction, call
from xgb2sql.ir.model import Below, Feature, Model, Node, Rule, Split
from xgb2sql.ir.scorer import Scorer
from xgb2sql.passes.labels import Fold, as_lists, as_numbers, goes_left


class Folded(NamedTuple):
    model: Model
    formulas: dict[int, Formula]  # what is left to work out, for each used feature


def fold(model: Model, scorer: Scorer) -> Folded:
    """Move splits from prepared features onto the raw columns. `model` has some of the trees."""
    formulas = {index: scorer.formula(index) for index in model.used}
    features, rules = list(model.features), {}
    for index in model.rules.keys() - model.weighed:
        formula, found = formulas[index], as_numbers(index, scorer)
        if isinstance(formula, Lookup):
            found = found or as_lists(formula, scorer)
        elif isinstance(formula, StepFunction) and features[index].kind != "category":
            found = _thresholds(formula, features[index], scorer)
        if found:
            features[index], formulas[index] = found.feature, found.formula
            rules[index] = cache(found.rule)
    if not rules:
        return Folded(model, formulas)

    def folded(node: Node) -> Node:
        if not isinstance(node, Split):
            return node
        old, covers = node.rule, node.covers
        rule, swaps = rules[old.feature](old) if old.feature in rules else (old, False)
        if not swaps:
            return Split(rule, folded(node.left), folded(node.right), covers)
        covers = covers and (covers[0], covers[2], covers[1])
        return Split(rule, folded(node.right), folded(node.left), covers)

    trees = tuple(tree._replace(root=folded(tree.root)) for tree in model.trees)
    return Folded(replace(model, features=tuple(features), trees=trees), formulas)


def _thresholds(steps: StepFunction, feature: Feature, scorer: Scorer) -> Fold | None:
    """How a split on this feature becomes one on its source. None unless the two rise together."""
    starts = (-math.inf, *steps.cuts)
    ends = (*(math.nextafter(cut, -math.inf) for cut in steps.cuts), math.inf)
    present = [(v, start) for v, start in zip(steps.values, starts, strict=True) if v is not None]
    values = [value for value, _ in present]
    if values != sorted(values):
        return None

    formula: Formula = steps.source
    has_gaps = None in steps.values
    if has_gaps and steps.when_missing is not None:  # NULL must not share the gaps' fate
        if steps.when_missing not in values:
            return None
        place = steps.values.index(steps.when_missing)
        formula = call("coalesce", formula, starts[place] if place else ends[0])
    for missing, run in groupby(range(len(starts)), lambda i: steps.values[i] is None):
        if missing:
            places = list(run)
            formula = call("without", formula, starts[places[0]], ends[places[-1]])

    def rule(old: Rule) -> tuple[Rule, bool]:
        assert isinstance(old, Below)
        missing_left = goes_left(old, None if has_gaps else steps.when_missing)
        first_right = bisect_left(values, old.threshold)
        if first_right == len(values):  # no threshold sends every value left, so swap the sides
            return Below(old.feature, -math.inf, not missing_left), True
        threshold = present[first_right][1] if first_right else -math.inf
        return Below(old.feature, threshold, missing_left), False

    source = steps.source
    name = scorer.columns[source.index].name if isinstance(source, Input) else feature.name
    return Fold(Feature(name, precision="double"), formula, rule)
