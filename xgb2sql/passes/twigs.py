"""Trees as a flat list of twigs, from which SHAP values are sums of products.

A twig is a split with a leaf directly under it, together with the path that leads there.
docs/explanations.md has the formula.
"""

import math
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from xgb2sql.ir.model import Among, Below, Library, Node, Rule, Split, Tree

MISSING_BIN, FIRST_BIN = 0, 1
SMALLEST_SHARE = 1e-12  # as in xgboost, of a branch that no training row took


class Bins:
    """A feature's values, in groups that no split tells apart. A set of bins is a bit mask.

    After the bin for missing values, a number has one bin more than it has thresholds. A category
    has one for the codes that no split lists, and then one for each code.
    """

    def __init__(self, rules: list[Rule]) -> None:
        self.thresholds = sorted({r.threshold for r in rules if isinstance(r, Below)} - {-math.inf})
        self.codes = sorted({code for r in rules if isinstance(r, Among) for code in r.codes})
        self.all = (4 << len(self.thresholds) + len(self.codes)) - 1

    def left_of(self, rule: Rule) -> int:
        if isinstance(rule, Among):
            right = sum(4 << bisect_left(self.codes, code) for code in rule.codes)
            present = self.all - 1 - right
        elif rule.threshold == -math.inf:
            present = 0
        else:
            present = (4 << bisect_left(self.thresholds, rule.threshold)) - 2
        return present | rule.missing_left


class Condition(NamedTuple):
    """All the tests of one feature on a path."""

    bins: int  # those that pass
    share: float  # of the training rows that met these tests, how many passed


class Twig(NamedTuple):
    output: int
    path: Mapping[int, Condition]  # by feature, but for the split's own
    feature: int
    sides: tuple[tuple[Condition, float], ...]  # left and right, each with its leaf or with 0


def twigs(trees: Iterable[Tree], bins: Mapping[int, Bins], library: Library) -> Iterator[Twig]:
    """Every twig of these trees, whose splits must have their covers."""
    for tree in trees:
        pending: list[tuple[Node, dict[int, Condition]]] = [(tree.root, {})]
        while pending:
            split, path = pending.pop()
            if not isinstance(split, Split):
                continue
            feature, children = split.rule.feature, (split.left, split.right)
            conditions = _conditions(split, path.get(feature), bins[feature])
            pending += ((children[side], path | {feature: conditions[side]}) for side in (1, 0))
            leaves = [library.written(c) if isinstance(c, float) else 0.0 for c in children]
            if any(leaves):
                others = {other: condition for other, condition in path.items() if other != feature}
                yield Twig(
                    tree.output, others, feature, tuple(zip(conditions, leaves, strict=True))
                )


def _conditions(split: Split, before: Condition | None, bins: Bins) -> tuple[Condition, Condition]:
    assert split.covers is not None
    here, *children = split.covers
    left, right = (max(cover / here, SMALLEST_SHARE) if here else 0.5 for cover in children)
    passing, share = before or (bins.all, 1.0)
    going_left = bins.left_of(split.rule)
    return Condition(passing & going_left, share * left), Condition(
        passing & ~going_left, share * right
    )
