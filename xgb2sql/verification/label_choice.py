"""Choose the labels to try at each split, so that any wrong entry in the SQL would show."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from xgb2sql.ir.evaluation import Array
from xgb2sql.ir.features import goes_left
from xgb2sql.ir.model import Below, Rule
from xgb2sql.ir.scorer import Scorer
from xgb2sql.passes.labels import as_numbers

UNLISTED_LABELS = 6
SHORT_SIDE = 256  # a right side with so few labels is tried in full, listed or not


class LabelChoice:
    """For one column. A label is its position among the candidates, which `seen` follows too."""

    def __init__(self, scorer: Scorer, column: int, seen: Mapping[int, Array]) -> None:
        self._seen, self._unseen = seen, len(scorer.columns[column].coded)
        self._numbered = {f: as_numbers(f, scorer) for f in seen.keys() & scorer.model.rules.keys()}
        self._tried: defaultdict[object, set[int]] = defaultdict(set)
        self._ranks: dict[int, Array] = {}
        for index, numbered in self._numbered.items():
            if numbered and numbered.feature.kind == "number":
                rules = scorer.model.rules[index]
                thresholds = sorted(rule.threshold for rule in rules if isinstance(rule, Below))
                ranks = np.searchsorted(thresholds, seen[index], "right")
                self._ranks[index] = np.where(np.isnan(seen[index]), np.nan, ranks)

    def to_try(self, rule: Rule, labels: list[int], is_left: bool) -> list[int]:
        """A split's list is tried in full. Of a long side that it does not list, a few will do.

        Beyond that, every label is tried at some split, on each side that it can take.
        """
        if rule.feature in self._ranks:
            return self._at_the_threshold(rule, labels, is_left)
        unseen_left = goes_left(rule, self._seen[rule.feature][self._unseen :][:1]).all()
        numbered = self._numbered.get(rule.feature)
        lists_left = numbered.rule(rule)[1] if numbered else not unseen_left
        if is_left == lists_left or (not is_left and len(labels) <= SHORT_SIDE):
            return labels
        return labels[:UNLISTED_LABELS] + self._untried(is_left == unseen_left, labels)

    def _at_the_threshold(self, rule: Rule, labels: list[int], is_left: bool) -> list[int]:
        """A wrong rank shows at one of the two thresholds that the right one lies between."""
        own = np.array(labels)
        ranks = self._ranks[rule.feature][own]
        closest = own[ranks == (np.fmax if is_left else np.fmin).reduce(ranks)].tolist()
        without = self._untried((rule.feature, is_left), own[np.isnan(ranks)].tolist())
        return [*closest[:1], *labels[:UNLISTED_LABELS], *self._untried(rule, closest), *without]

    def _untried(self, occasion: object, labels: list[int]) -> list[int]:
        fresh = sorted(set(labels) - self._tried[occasion])
        self._tried[occasion].update(fresh)
        return fresh
