"""Walk the lowest levels of a large model's trees through constant lists.

A vectorized engine pays for every branch of a CASE, however few rows take it, and most branches
are near the leaves. So the CASE stops early and gives the number of a node. Each later stage looks
up that node's feature and threshold, and goes from node n to node 2n - 1 or 2n.
"""

import math
from collections import Counter
from collections.abc import Iterable
from functools import cache
from itertools import accumulate

from xgb2sql.ir import float32
from xgb2sql.ir.model import Below, Model, Node, Split, count_splits
from xgb2sql.sql.syntax.names import Names
from xgb2sql.sql.trees.cases import TreeWriter
from xgb2sql.sql.trees.conditions import FilledConditions

MIN_SPLITS = 2_000  # a smaller model is quick anyway, and someone may want to read it
SPLITS_PER_STEP = 10  # one step through the lists costs as much as this many splits in a CASE
ANY_TEST = ("1", "0")  # a leaf stands for both its children, so any test will do


def is_large(model: Model) -> bool:
    if model.weighed:  # a list cannot hold a linear leaf
        return False
    totals = accumulate(count_splits(tree.root) for tree in model.trees)
    return any(total >= MIN_SPLITS for total in totals)


class LookupWriter(TreeWriter):
    conditions: FilledConditions
    # A level is looked up where it has more than this share of SPLITS_PER_STEP splits.
    step_cost = 1.0

    def __init__(self, conditions: FilledConditions, names: Names) -> None:
        super().__init__(conditions)
        self._names = names
        self._row = names.new("row_values")
        self._positions: dict[str, int] = {}  # of the input columns in the row's list
        self._steps: list[dict[str, str]] = [{} for _ in range(conditions.dialect.lookup_levels)]
        self._test = cache(self._position_and_boundary)

    @property
    def stages(self) -> dict[str, dict[str, str]]:
        inputs = {name: name for name in self.conditions.inputs}
        stages, row = {}, f"[{', '.join(self._positions)}]"
        for number, step in enumerate(filter(None, self._steps), start=1):
            stages[f"nodes_{number}"] = inputs | {self._row: row} | step
            row = self._row
        return stages

    def term(self, root: Node) -> str:
        heights: dict[int, float] = {}
        self._measure(root, heights)
        # A step takes the place of all splits of one height, so it pays where there are many.
        widths = Counter(heights.values())
        cost = SPLITS_PER_STEP * self.step_cost
        levels = sum(widths[height] > cost for height in range(1, len(self._steps) + 1))
        if not levels:
            return self.write(root)

        nodes: list[Node] = []

        def cut(node: Node) -> Node:
            """The top of the tree. Its leaves number the subtrees below, which go to `nodes`."""
            if isinstance(node, Split) and heights[id(node)] > levels:
                return Split(node.rule, cut(node.left), cut(node.right), node.covers)
            nodes.append(node)
            return len(nodes)

        name = self._names.new("node", f"_{len(self._steps[-1])}")
        number = f"CAST({_NumberWriter(self.conditions).write(cut(root))} AS BIGINT)"
        for step in self._steps[-levels:]:
            step[name] = number
            number = self._child(name, nodes)
            nodes = [child for node in nodes for child in _children(node)]
        written = self.conditions.model.library.written
        leaves = (repr(written(node)) for node in nodes if isinstance(node, float))
        return f"{self.constant(leaves, 'DOUBLE')}[{number}]"

    def _measure(self, node: Node, heights: dict[int, float]) -> float:
        """Record each split's distance to its furthest leaf, under the split's id().

        A split without a threshold cannot be looked up, so it and those above it get infinity.
        """
        if not isinstance(node, Split):
            return 0
        below = max(self._measure(node.left, heights), self._measure(node.right, heights))
        heights[id(node)] = below + 1 if self.conditions.takes_either_side(node.rule) else math.inf
        return heights[id(node)]

    def _child(self, number: str, nodes: list[Node]) -> str:
        tests = (self._test(node.rule) if isinstance(node, Split) else ANY_TEST for node in nodes)
        positions, boundaries = zip(*tests, strict=True)
        value = f"{self._row}[{self.constant(positions, 'BIGINT')}[{number}]]"
        boundary = f"{self.constant(boundaries, 'DOUBLE')}[{number}]"
        return f"2 * {number} - CAST({value} < {boundary} AS BIGINT)"

    def _position_and_boundary(self, rule: Below) -> tuple[str, str]:
        column, boundary = self.conditions.filled(rule), rule.threshold
        if self.conditions.model.features[rule.feature].precision == "float32":
            column, boundary = self.as_float32(column, rule.threshold)
        return str(self._positions.setdefault(column, len(self._positions) + 1)), repr(boundary)

    def as_float32(self, column: str, threshold: float) -> tuple[str, float]:
        """The two sides of a comparison that means `float32(column) < threshold`."""
        return column, float32.boundary(threshold)

    def constant(self, values: Iterable[str], type_name: str) -> str:
        return f"[{','.join(values)}]"


class _NumberWriter(TreeWriter):
    def number(self, value: float) -> str:
        return str(value)


def _children(node: Node) -> tuple[Node, Node]:
    return (node.left, node.right) if isinstance(node, Split) else (node, node)
