"""One stored tree, a set of parallel arrays, becomes linked nodes."""

import math
from collections.abc import Sequence
from typing import Any

from xgb2sql.frontends.limits import LIMITS, within_limit
from xgb2sql.ir import float32
from xgb2sql.ir.model import Among, Below, Feature, Node, Rule, Split

MAX_LEVELS = LIMITS["levels in a tree"]


def leaf_size(arrays: dict[str, Any]) -> int:
    return max(1, int(arrays["tree_param"].get("size_leaf_vector", 1)))


def read_tree(arrays: dict[str, Any], features: Sequence[Feature], scale: float) -> list[Node]:
    """The tree's root, or with vector leaves one root for each output."""
    return [
        _link(arrays, features, leaves if scale == 1 else _scaled(leaves, scale))
        for leaves in _leaf_values(arrays)
    ]


def _scaled(leaves: list[float], scale: float) -> list[float]:
    return float32.all_rounded(leaf * scale for leaf in leaves)


def _leaf_values(arrays: dict[str, Any]) -> list[list[float]]:
    """For each output, the value at each node. Only those at leaves mean anything."""
    size = leaf_size(arrays)
    if size == 1:
        return [float32.all_rounded(arrays["split_conditions"])]
    if "leaf_weights" not in arrays:
        return [float32.all_rounded(arrays["base_weights"][i::size]) for i in range(size)]
    # From 3.2, a leaf's right child is the position of its vector.
    children = zip(arrays["left_children"], arrays["right_children"], strict=True)
    starts = [right * size if left == -1 else 0 for left, right in children]
    vectors = float32.all_rounded(arrays["leaf_weights"])
    if not all(0 <= start <= len(vectors) - size for start in starts):
        raise ValueError("a leaf has no vector")
    return [[vectors[start + i] for start in starts] for i in range(size)]


def _link(arrays: dict[str, Any], features: Sequence[Feature], leaves: list[float]) -> Node:
    lefts, rights = arrays["left_children"], arrays["right_children"]
    indices, defaults = arrays["split_indices"], arrays["default_left"]
    thresholds = float32.all_rounded(arrays["split_conditions"])
    covers = float32.all_rounded(arrays.get("sum_hessian", ()))
    categories = _category_sets(arrays)
    if not 0 < len(lefts) == len(rights) == len(indices) == len(defaults) == len(leaves):
        raise ValueError("the arrays differ in length")
    unvisited = set(range(1, len(lefts)))

    # From the root down, because pruning leaves deleted nodes in the arrays.
    def node(number: int, level: int) -> Node:
        left, right = lefts[number], rights[number]
        if left == -1:
            if not math.isfinite(leaves[number]):
                raise ValueError(f"leaf {number} is {leaves[number]}, as when training diverges")
            return leaves[number]
        if level > MAX_LEVELS:
            within_limit(level, "levels in a tree")
        try:
            unvisited.remove(left)
            unvisited.remove(right)
        except KeyError:
            raise ValueError(f"node {number} has children out of range or in a cycle") from None

        feature, missing_left = indices[number], bool(defaults[number])
        if not 0 <= feature < len(features):
            raise ValueError(f"node {number} splits on a feature that does not exist")
        rule: Rule
        if number in categories:
            rule = Among(feature, categories[number], missing_left)
        elif math.isnan(thresholds[number]):
            raise ValueError(f"the threshold of node {number} is NaN")
        else:
            rule = Below(feature, thresholds[number], missing_left)
        if (number in categories) != (features[feature].kind == "category"):
            raise ValueError(f"the split at node {number} does not suit its feature's type")
        weights = (covers[number], covers[left], covers[right]) if covers else None
        return Split(rule, node(left, level + 1), node(right, level + 1), weights)

    return node(0, 1)


def _category_sets(arrays: dict[str, Any]) -> dict[int, frozenset[int]]:
    spans = zip(
        arrays.get("categories_nodes", ()),
        arrays.get("categories_segments", ()),
        arrays.get("categories_sizes", ()),
        strict=True,
    )
    sets = {}
    for number, start, size in spans:
        codes = arrays["categories"][start : start + size]
        if len(codes) != size or not all(type(code) is int and 0 <= code < 2**24 for code in codes):
            raise ValueError(f"the categories of node {number} are out of range")
        sets[number] = frozenset(codes)
    return sets
