"""Merge trees that split on the same few features into one tree with a far shorter path.

Their rules cut each feature into cells, and the cells form a grid on which their sum is constant.
We add the trees up on that grid and build a balanced tree over it.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from xgb2sql.ir.evaluation import Array
from xgb2sql.ir.features import goes_left
from xgb2sql.ir.model import (
    Among,
    Below,
    Model,
    Node,
    Rule,
    Split,
    Tree,
    count_splits,
    rules_by_feature,
    splits,
)

MAX_FEATURES = 6
MAX_CELLS_PER_SPLIT = 4  # on a larger grid, the merged tree is hardly ever the smaller one
BUDGET = 2 * 10**9  # additions to cells, over the whole model: a bound on time that no clock sets


class _Axis(NamedTuple):
    """A feature's cells, each as one value that lies in it. The last is NaN, for missing."""

    feature: int
    values: Array
    categorical: bool


def merge_trees(model: Model) -> Model:
    """The same predictions, from no more splits than before."""
    if model.weighed:  # a linear leaf is not constant on a cell
        return model
    groups: dict[tuple[int, frozenset[int]], list[Tree]] = {}
    for tree in model.trees:
        features = frozenset(split.rule.feature for split in splits(tree.root))
        groups.setdefault((tree.output, features), []).append(tree)

    merged, budget = [], BUDGET
    for output, features in _candidates(list(groups)):
        keys = [key for subset in _subsets(features) if (key := (output, subset)) in groups]
        trees = [tree for key in keys for tree in groups[key]]
        if (
            len(trees) < 2
            or (size := sum(count_splits(tree.root) for tree in trees)) > budget // 100
        ):
            continue
        axes = [_axis(feature, rules) for feature, rules in rules_by_feature(trees).items()]
        cells = math.prod(len(axis.values) for axis in axes)
        budget -= 100 * size  # a step in Python costs about as much as 100 in numpy
        if cells > MAX_CELLS_PER_SPLIT * max(size, 1) or cells * len(trees) > budget:
            continue
        budget -= cells * len(trees)
        root = _merged(trees, sorted(axes, key=lambda axis: len(axis.values)))
        if count_splits(root) <= size:
            merged.append(Tree(root, output, round=0))
            for key in keys:
                del groups[key]
    if not merged:
        return model
    unmerged = {id(tree) for trees in groups.values() for tree in trees}
    return replace(model, trees=(*merged, *(t for t in model.trees if id(t) in unmerged)))


def _candidates(keys: list[tuple[int, frozenset[int]]]) -> list[tuple[int, frozenset[int]]]:
    """The sets of features to try for each output, largest first: all, then each tree's."""
    together: dict[int, frozenset[int]] = {}
    for output, features in keys:
        together[output] = together.get(output, frozenset()) | features
    few = [key for key in dict.fromkeys([*together.items(), *keys]) if len(key[1]) <= MAX_FEATURES]
    return sorted(few, key=lambda key: -len(key[1]))


def _subsets(features: frozenset[int]) -> Iterator[frozenset[int]]:
    for size in range(len(features) + 1):
        yield from map(frozenset, combinations(sorted(features), size))


def _axis(feature: int, rules: list[Rule]) -> _Axis:
    codes = [rule.codes for rule in rules if isinstance(rule, Among)]
    if codes:  # -1 stands for every code that no rule lists
        values: list[float] = [-1, *sorted(frozenset().union(*codes))]
    else:
        values = sorted({-math.inf, *(rule.threshold for rule in rules if isinstance(rule, Below))})
    return _Axis(feature, np.array([*values, math.nan]), bool(codes))


def _merged(trees: list[Tree], axes: list[_Axis]) -> Node:
    grid = np.zeros([len(axis.values) for axis in axes])
    position = {axis.feature: i for i, axis in enumerate(axes)}

    def add(node: Node, box: list[Array]) -> None:
        if not isinstance(node, Split):
            grid[np.ix_(*box)] += node
            return
        i = position[node.rule.feature]
        left = goes_left(node.rule, axes[i].values[box[i]])
        add(node.left, [*box[:i], box[i][left], *box[i + 1 :]])
        add(node.right, [*box[:i], box[i][~left], *box[i + 1 :]])

    for tree in trees:
        add(tree.root, [np.arange(len(axis.values)) for axis in axes])
    return _tree_over(grid, axes)


def _tree_over(grid: Array, axes: Sequence[_Axis]) -> Node:
    """Search the first axis by halves, then the others, without splitting where nothing differs."""
    if not axes:
        return float(grid)
    axis = axes[0]
    *slices, when_missing = (part.tobytes() for part in grid)
    runs: dict[object, list[int]] = {}  # cells that can share a leaf: thresholds need neighbours
    start = 0
    for cell, content in enumerate(slices):
        start = start if content == slices[start] else cell
        runs.setdefault(content if axis.categorical else start, []).append(cell)
    groups = list(runs.values())
    home = next((i for i, cells in enumerate(groups) if slices[cells[0]] == when_missing), None)

    def search(low: int, high: int) -> Node:
        if high - low == 1:
            return _tree_over(grid[groups[low][0]], axes[1:])
        middle = (low + high) // 2
        missing_left = home is not None and home < middle
        rule: Rule
        if axis.categorical:
            codes = (int(axis.values[cell]) for cells in groups[middle:high] for cell in cells)
            rule = Among(axis.feature, frozenset(codes), missing_left)
        else:
            rule = Below(axis.feature, float(axis.values[groups[middle][0]]), missing_left)
        return Split(rule, search(low, middle), search(middle, high))

    present = search(0, len(groups))
    if home is not None:
        return present
    absent = _tree_over(grid[-1], axes[1:])
    if axis.categorical:
        return Split(Among(axis.feature, frozenset(), missing_left=False), present, absent)
    missing_is_rare = (1.0, 0.0, 1.0)  # a hint for speed: a merged tree has no true covers
    return Split(Below(axis.feature, -math.inf, True), absent, present, missing_is_rare)
