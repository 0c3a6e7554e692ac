"""Signs that a model was trained on a sparse matrix, in which a zero is absent and so missing.

To part present values from missing ones, training sets a threshold just beyond them all: at
`v + |v| + e` for the largest, or `v - |v| - e` for the smallest, where e is 1e-5 or 1e-6. Dense
data with gaps has such splits too, but also splits that part 0 from 1, which sparse data cannot
have. So the features that point each way are counted.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from xgb2sql.ir.model import Below, Model, Split, splits

NUDGE = 2e-5  # the larger e, with room for rounding
# A branch is too common to be absent from the rows by chance if it has this share of the
# training weight, and so many rows are due in it.
COMMON_SHARE, ROWS_DUE = 0.05, 10


class Span(NamedTuple):
    """What the user's rows hold in a column that has zeros, and nothing missing."""

    low: float
    high: float
    rows: int


def sparse_features(model: Model, spans: Mapping[int, Span] | None = None) -> list[int]:
    """The features that show sparse training, or none if the model seems dense."""
    numeric = {
        index: below
        for index, rules in model.rules.items()
        if (below := [rule for rule in rules if isinstance(rule, Below)])
    }
    sparse = {index for index, rules in numeric.items() if _never_saw_zero(rules)}
    dense = {index for index, rules in numeric.items() if any(map(_parts_zero_from_one, rules))}
    if spans:
        sparse |= _missing_only_in_training(model, spans)
    return sorted(sparse) if len(sparse) > len(dense - sparse) else []


def _never_saw_zero(rules: Sequence[Below]) -> bool:
    """A flag that is only ever tested for presence, or a count whose other tests start at 2."""
    others = [rule.threshold for rule in rules if not tests_presence(rule)]
    return len(others) < len(rules) and (not others or 1.5 <= min(others) <= 2)


def tests_presence(rule: Below) -> bool:
    if rule.missing_left:
        return -NUDGE < rule.threshold < 0 or rule.threshold == -math.inf
    return rule.threshold > 2 and 0 < rule.threshold % 2 < NUDGE


def _parts_zero_from_one(rule: Below) -> bool:
    return rule.threshold == 0.5 or 1 - NUDGE < rule.threshold <= 1


def _missing_only_in_training(model: Model, spans: Mapping[int, Span]) -> set[int]:
    """The features with a common branch that none of these values can take, but a gap would."""
    found = set()
    for root in (tree.root for tree in model.trees):
        if not isinstance(root, Split) or not root.covers:
            continue
        for rule, _, _, covers in splits(root):
            if covers and isinstance(rule, Below) and rule.feature in spans:
                low, high, rows = spans[rule.feature]
                beyond = (
                    rule.threshold <= low if rule.missing_left else rule.threshold > 2 * high > 0
                )
                least = root.covers[0] * max(COMMON_SHARE, ROWS_DUE / rows)
                if beyond and covers[1 if rule.missing_left else 2] > least:
                    found.add(rule.feature)
    return found
