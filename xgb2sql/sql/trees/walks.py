"""The model as constant arrays, and one small expression that walks them, for Trino.

Trino compiles each expression into one Java method, which 20 trees of CASEs overflow. Here
no expression grows with the model, and the arrays are strings, which cost a planner little.
"""

import json
import math
from collections.abc import Iterable, Sequence
from operator import itemgetter

from xgb2sql.ir.model import (
    Among,
    Below,
    Feature,
    Label,
    Leaf,
    Linear,
    Node,
    Rule,
    Split,
    Weight,
    depth,
)
from xgb2sql.sql.syntax.names import Names
from xgb2sql.sql.trees.cases import TreeWriter
from xgb2sql.sql.trees.conditions import Conditions

MAX_ELEMENTS = 100  # in one ARRAY[...], which takes 254 and is compiled into one method

# No filter on a score is pushed below RANDOM(), where it would work out the sum a second time.
SUM = """\
REDUCE(
      TRANSFORM(
        {terms}
      ),
      {start} + 0 * RANDOM(), (so_far, term) -> so_far + term, so_far -> so_far
    )"""

TREES = """\
-- A tree to a line. A leaf is 0 and its value. A split is a position in {row}
        -- (negative if NULL goes left), a threshold, and the position of its right branch in the
        -- tree. Its left branch, for values below the threshold, comes next.{about_sets}
        {table},
        tree -> {leaf}"""
WALK = """REDUCE(
          SEQUENCE(1, {depth}), CAST(1 AS BIGINT),
          (node, step) -> CASE
            WHEN tree[node] = 0 THEN node
            WHEN COALESCE({goes_left}, tree[node] < 0) THEN node + 3
            ELSE CAST(tree[node + 2] AS BIGINT)
          END,
          node -> node
        )"""
ABOUT_SETS = """
        -- Categories have the positions from {first} on. In place of a threshold, a split on one
        -- numbers a line of {sets}, which lists those that go right."""
VALUE = "{row}[CAST(ABS(tree[node]) AS BIGINT)]"
BELOW = "{value} < tree[node + 1]"
BELOW_OR_OUTSIDE = """IF(
              ABS(tree[node]) < {first},
              {value} < tree[node + 1],
              NOT CONTAINS({sets}[CAST(tree[node + 1] AS BIGINT)], {value})
            )"""

LINEAR_LEAF = """TRANSFORM(
          ARRAY[{walk}],
          -- Here a leaf goes on with the position of its last term. A term is a position in
          -- {row}, or 0 for none, and a factor. The leaf's value stands in if one is NULL.
          leaf -> COALESCE(REDUCE(
            SEQUENCE(leaf + 3, CAST(tree[leaf + 2] AS BIGINT), 2), 0e0,
            (total, cell) -> total + tree[CAST(cell AS BIGINT) + 1] * IF(
              tree[CAST(cell AS BIGINT)] = 0, 1e0, {row}[CAST(tree[CAST(cell AS BIGINT)] AS BIGINT)]
            ),
            total -> total
          ), tree[leaf + 1])
        )[1]"""


class WalkWriter(TreeWriter):
    """A term is one line of a table: a tree. The weight of a linear model is a single leaf."""

    has_separate_terms = False

    def __init__(self, conditions: Conditions, names: Names) -> None:
        super().__init__(conditions)
        self._names, self._model = names, conditions.model
        self._row, self._sets_name = names.new("row_values"), names.new("category_sets")
        self._depth = max((depth(tree.root) for tree in self._model.trees), default=1) or 1
        self._sets: dict[tuple[int, ...], int] = {}
        self._numbered: dict[str, dict[Label, int]] = {}  # by column: the labels in any set
        self._values: dict[tuple[bool, str], Feature] = {}  # features may share a column
        for index, feature in self._model.used.items():
            kinds = {isinstance(rule, Among) for rule in self._model.rules.get(index, ())}
            kinds |= {False} if index in self._model.weighed else set()
            self._values |= {(kind, conditions.value(index)): feature for kind in kinds}
        ordered = sorted(self._values, key=itemgetter(0))
        self._positions = {key: position for position, key in enumerate(ordered, start=1)}
        self._first_category = 1 + sum(not is_category for is_category, _ in ordered)

    @property
    def stages(self) -> dict[str, dict[str, str]]:
        values = [self._number(*key) for key in self._positions]
        stages, arrays = {}, _arrays(values, ",\n      ", "ARRAY[\n      {}\n    ]")
        if len(arrays) > 1:
            pieces = self._names.numbered("piece", len(arrays))
            stages["pieces"], arrays = dict(zip(pieces, arrays, strict=True)), pieces
        stages["arrays"] = {self._row: " || ".join(arrays)}
        if self._sets:
            stages["arrays"][self._sets_name] = _table(map(_line, self._sets), "    ")
        return stages

    def term(self, root: Node) -> str:
        cells: list[float] = []

        def add(node: Node) -> None:
            if not isinstance(node, Split):
                cells.extend(self._leaf(node, len(cells)))
                return
            cells.extend((*self._test(node.rule), 0))
            pointer = len(cells) - 1
            add(node.left)
            cells[pointer] = len(cells) + 1
            add(node.right)

        add(root)
        return _line(cells)

    def weighted(self, weight: Weight) -> str:
        return self.term(Linear(0, ((weight.feature, weight.value),), 0))

    def total(self, start: str, terms: list[str]) -> str:
        if not terms:
            return start
        words = {"row": self._row, "sets": self._sets_name, "first": self._first_category}
        table = _table(terms, "        ")
        test = BELOW_OR_OUTSIDE if self._sets else BELOW
        goes_left = test.format(value=VALUE.format(**words), **words)
        walk = WALK.format(depth=self._depth, goes_left=goes_left)
        leaf = (
            LINEAR_LEAF.format(walk=walk, **words) if self._model.weighed else f"tree[1 + {walk}]"
        )
        about_sets = ABOUT_SETS.format(**words) if self._sets else ""
        trees = TREES.format(table=table, leaf=leaf, about_sets=about_sets, **words)
        return SUM.format(start=start, terms=trees)

    def _leaf(self, leaf: Leaf, before: int) -> list[float]:
        """The cells of a leaf that comes after so many others."""
        written = self._model.library.written
        constant, terms, fallback = leaf if isinstance(leaf, Linear) else (leaf, (), leaf)
        if not self._model.weighed:
            return [0, written(constant)]
        cells = [0, written(fallback), before + 4 + 2 * len(terms), 0, written(constant)]
        for feature, factor in terms:
            cells += self._positions[False, self.conditions.value(feature)], written(factor)
        return cells

    def _test(self, rule: Rule) -> tuple[int, float]:
        """The first two cells of a split."""
        column, feature = self.conditions.value(rule.feature), self._model.features[rule.feature]
        position = self._positions[isinstance(rule, Among), column]
        position *= -1 if rule.missing_left else 1
        if isinstance(rule, Below):
            return position, feature.boundary(rule.threshold)
        members = sorted(rule.codes)
        if feature.labels:
            known = self._numbered.setdefault(column, {})
            members = [known.setdefault(feature.labels[code], len(known) + 1) for code in members]
        return position, self._sets.setdefault(tuple(members), len(self._sets) + 1)

    def _number(self, is_category: bool, column: str) -> str:
        """A label becomes its position among those in any set, and all others become 0."""
        labels = self._values[is_category, column].labels
        if not labels or not (is_category or isinstance(labels[0], str)):
            return column
        members = list(map(self.conditions.dialect.member, self._numbered.get(column, ())))
        position = f"COALESCE(ARRAY_POSITION({' || '.join(_arrays(members))}, {column}), 0)"
        return f"IF({column} IS NOT NULL, {position if members else 0})"


def _arrays(values: Sequence[str], separator: str = ", ", frame: str = "ARRAY[{}]") -> list[str]:
    starts = range(0, len(values), MAX_ELEMENTS)
    return [frame.format(separator.join(values[i : i + MAX_ELEMENTS])) for i in starts]


def _line(cells: Iterable[float]) -> str:
    """JSON has no Infinity or NaN, but their names in quotes are cast to them."""
    texts = (repr(cell) if math.isfinite(cell) else f'"{json.dumps(cell)}"' for cell in cells)
    return f"[{','.join(texts)}]"


def _table(lines: Iterable[str], indent: str) -> str:
    listed = ",".join(f"\n{indent}  {line}" for line in lines)
    return f"CAST(JSON_PARSE('[{listed}\n{indent}]') AS ARRAY(ARRAY(DOUBLE)))"
