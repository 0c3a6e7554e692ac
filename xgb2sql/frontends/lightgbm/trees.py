"""One block of parallel arrays becomes linked nodes."""

import math
from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple, TypeVar

from xgb2sql.common.errors import Xgb2SqlError, flag
from xgb2sql.frontends.limits import within_limit
from xgb2sql.ir import float32
from xgb2sql.ir.model import Among, Below, Feature, Leaf, Linear, Node, Rule, Split

ZERO = float32.rounded(1e-35)  # LightGBM takes every value this close to 0 for 0
SHRINKERS = "num_leaves, max_depth or n_estimators"
NO_GAPS, ZERO_IS_MISSING, NAN_IS_MISSING = range(3)
T = TypeVar("T", int, float)


class Decision(NamedTuple):
    feature: int
    is_categorical: bool
    default_left: bool
    missing: int  # one of the three kinds above


def decisions_of(block: Mapping[str, str], features: int) -> list[Decision]:
    count = int(block["num_leaves"]) - 1
    pairs = zip(
        *(_array(block, key, int, count) for key in ("split_feature", "decision_type")), strict=True
    )
    found = [
        Decision(feature, bool(bits & 1), bool(bits & 2), bits >> 2) for feature, bits in pairs
    ]
    if not all(0 <= d.feature < features and 0 <= d.missing <= NAN_IS_MISSING for d in found):
        raise ValueError("a split has a feature or a type that does not exist")
    return found


def read_tree(block: Mapping[str, str], features: Sequence[Feature], zero: float) -> Node:
    """Values within `zero` of 0 become 0 first. It is ZERO, or 0 for a sparse matrix."""
    decisions = decisions_of(block, len(features))
    count = len(decisions)
    lefts, rights = (_array(block, key, int, count) for key in ("left_child", "right_child"))
    thresholds, sets = _array(block, "threshold", float, count), _category_sets(block)
    leaves = _leaves(block, count + 1, features)
    # A negative child -1 is leaf 0, so the leaves' counts go last, in reverse.
    covers = _array(block, "internal_count", float, count)
    covers += _array(block, "leaf_count", float, count and count + 1)[::-1] if count else []
    if sorted([0, *lefts, *rights]) != list(range(-count - 1, count)) and count:
        raise ValueError("a tree's children are out of range or repeated")

    def node(number: int, level: int) -> Node:
        if number < 0:
            return leaves[~number]
        within_limit(level, "levels in a tree", SHRINKERS)
        decision, threshold = decisions[number], thresholds[number]
        if decision.is_categorical:
            if threshold not in range(len(sets)):
                raise ValueError("a split has a set of categories that does not exist")
            rule, swaps = _by_category(decision, sets[int(threshold)], features)
        else:
            rule, swaps = _by_threshold(decision, threshold, features[decision.feature], zero)
        left, right = (rights[number], lefts[number]) if swaps else (lefts[number], rights[number])
        weights = covers[number], covers[left], covers[right]
        return Split(rule, node(left, level + 1), node(right, level + 1), weights)

    return node(0 if count else -1, 1)


def _by_category(
    decision: Decision, codes: frozenset[int], features: Sequence[Feature]
) -> tuple[Rule, bool]:
    """LightGBM sends the listed codes left, and all else right. So the sides swap."""
    name, labels = features[decision.feature].name, features[decision.feature].labels
    if labels and max(codes, default=0) >= len(labels):
        raise Xgb2SqlError(
            f"{name!r} has {len(labels)} labels, and the model tests code {max(codes)}. List every "
            f"label of the training column in {flag('categories')}."
        )
    return Among(decision.feature, codes, missing_left=True), True


def _by_threshold(
    decision: Decision, threshold: float, feature: Feature, zero: float
) -> tuple[Rule, bool]:
    """The rule for `x <= threshold`, and whether the sides swap."""
    if math.isnan(threshold):
        raise ValueError("a threshold is NaN")
    # Where training had no gaps, a missing value becomes 0.
    missing_left = threshold >= 0 if decision.missing == NO_GAPS else decision.default_left
    if feature.labels:  # an ordered category, in which an unseen label is missing
        goes_left = [code <= threshold for code in range(len(feature.labels))]
        goes_left[0] = missing_left if decision.missing == ZERO_IS_MISSING else goes_left[0]
        others = frozenset(code for code, left in enumerate(goes_left) if left != missing_left)
        return Among(decision.feature, others, missing_left=True), not missing_left
    if feature.kind == "category":
        raise ValueError(f"{feature.name!r} is split both as a number and as a category")
    if threshold == math.inf:
        return Below(decision.feature, -math.inf, not missing_left), True
    if -zero <= threshold < 0:
        return Below(decision.feature, -zero, missing_left), False
    last_left = max(threshold, zero) if threshold >= 0 else threshold
    return Below(decision.feature, math.nextafter(last_left, math.inf), missing_left), False


def _leaves(block: Mapping[str, str], count: int, features: Sequence[Feature]) -> Sequence[Leaf]:
    values = _finite(block, "leaf_value", count)
    if not int(block.get("is_linear", "0")):
        return values
    sizes = _array(block, "num_features", int, count)
    indices = _array(block, "leaf_features", int, sum(sizes))
    if min(sizes) < 0 or not all(0 <= index < len(features) for index in indices):
        raise ValueError("a linear leaf has a feature that does not exist")
    if odd := [f.name for i in indices if (f := features[i]).kind == "category" or f.zero_band]:
        raise Xgb2SqlError(
            f"A linear leaf computes with the codes of {odd[0]!r}, which xgb2sql cannot repeat. "
            "Train on those codes as a column of numbers."
        )
    terms = tuple(zip(indices, _finite(block, "leaf_coeff", len(indices)), strict=True))
    spans = pairwise(accumulate(sizes, initial=0))
    return [
        Linear(constant, terms[start:end], value) if end > start else constant
        for value, constant, (start, end) in zip(
            values, _finite(block, "leaf_const", count), spans, strict=True
        )
    ]


def _category_sets(block: Mapping[str, str]) -> list[frozenset[int]]:
    """Each is stored as words of 32 bits, with a bit for each code."""
    if not (count := int(block["num_cat"])):
        return []
    bounds = _array(block, "cat_boundaries", int, count + 1)
    words = _array(block, "cat_threshold", int, bounds[-1])
    if bounds[0] or bounds != sorted(bounds) or not all(0 <= word < 2**32 for word in words):
        raise ValueError("a set of categories is out of range")
    return [
        frozenset(
            32 * place + bit
            for place, word in enumerate(words[start:end])
            for bit in range(word.bit_length())
            if word >> bit & 1
        )
        for start, end in pairwise(bounds)
    ]


def _finite(block: Mapping[str, str], key: str, count: int) -> list[float]:
    if not all(map(math.isfinite, values := _array(block, key, float, count))):
        raise ValueError(f"a {key} is not finite, as when training diverges")
    return values


def _array(block: Mapping[str, str], key: str, kind: type[T], count: int) -> list[T]:
    values = list(map(kind, (block[key] if count else "").split()))
    if len(values) != count:
        raise ValueError(f"a tree's {key} has {len(values)} entries, and should have {count}")
    return values
