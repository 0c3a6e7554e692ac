"""Walk the lowest levels of a bushy tree through constant lists, for DuckDB.

A vectorized engine pays for every branch of a CASE, however few rows take it, and most branches
are near the leaves. So the CASE stops early and gives the number of a node. Each later stage looks
up that node's feature and threshold, and goes from node n to node 2n - 1 or 2n.
"""

from collections.abc import Iterable

from xgb2sql import float32
from xgb2sql.model import Below, Node, Split, count_splits
from xgb2sql.sql.conditions import FilledConditions
from xgb2sql.sql.names import Names
from xgb2sql.sql.trees import TreeWriter

SPLITS_PER_STEP = 20  # one step through the lists costs as much as this many splits in a CASE


class LookupWriter(TreeWriter):
    conditions: FilledConditions

    def __init__(self, conditions: FilledConditions, names: Names) -> None:
        super().__init__(conditions)
        self._names = names
        self._levels = conditions.dialect.lookup_levels
        self._row = names.new("row_values")
        self._positions: dict[str, int] = {}  # of the input columns in the row's list
        self._steps: list[dict[str, str]] = [{} for _ in range(self._levels)]

    @property
    def stages(self) -> dict[str, dict[str, str]]:
        if not self._positions:
            return {}
        inputs = {name: name for name in self.conditions.inputs}
        rows = [f"[{', '.join(self._positions)}]", *[self._row] * (self._levels - 1)]
        return {
            f"nodes_{level}": inputs | {self._row: row} | step
            for level, (row, step) in enumerate(zip(rows, self._steps, strict=True), 1)
        }

    def term(self, root: Node) -> str:
        nodes: list[Node] = []
        top = self._cut(root, nodes)
        if sum(map(count_splits, nodes)) <= SPLITS_PER_STEP * self._levels:
            return self.write(root)

        name = self._names.new("node", f"_{len(self._steps[0])}")
        number = f"CAST({_NumberWriter(self.conditions).write(top)} AS BIGINT)"
        for step in self._steps:
            step[name] = number
            number = self._child(name, nodes)
            nodes = [child for node in nodes for child in _children(node)]
        leaves = (float32.shortest(node) for node in nodes if not isinstance(node, Split))
        return f"{_constant(leaves, 'DOUBLE')}[{number}]"

    def _cut(self, node: Node, nodes: list[Node]) -> Node:
        """The top of the tree. Its leaves number the subtrees below, which go to `nodes`."""
        if isinstance(node, Split) and not self._fits(node, self._levels):
            left, right = self._cut(node.left, nodes), self._cut(node.right, nodes)
            return node._replace(left=left, right=right)
        nodes.append(node)
        return len(nodes)

    def _fits(self, node: Node, levels: int) -> bool:
        return not isinstance(node, Split) or (
            levels > 0
            and self.conditions.takes_either_side(node.rule)
            and self._fits(node.left, levels - 1)
            and self._fits(node.right, levels - 1)
        )

    def _child(self, number: str, nodes: list[Node]) -> str:
        positions, boundaries = zip(*map(self._test, nodes), strict=True)
        value = f"{self._row}[{_constant(positions, 'BIGINT')}[{number}]]"
        boundary = f"{_constant(boundaries, 'DOUBLE')}[{number}]"
        return f"2 * {number} - CAST({value} < {boundary} AS BIGINT)"

    def _test(self, node: Node) -> tuple[int, float]:
        if not (isinstance(node, Split) and isinstance(node.rule, Below)):
            return 1, 0  # any test will do for a leaf, which is both of its own children
        column = self.conditions.filled(node.rule)
        position = self._positions.setdefault(column, len(self._positions) + 1)
        return position, float32.boundary(node.rule.threshold)


class _NumberWriter(TreeWriter):
    def leaf(self, value: float) -> str:
        return str(value)


def _children(node: Node) -> tuple[Node, Node]:
    return (node.left, node.right) if isinstance(node, Split) else (node, node)


def _constant(values: Iterable[float], type_name: str) -> str:
    """As one string, which is parsed and planned far faster than a literal for each value."""
    return f"CAST('[{','.join(map(repr, values))}]' AS {type_name}[])"
