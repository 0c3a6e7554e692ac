"""One tree of IFs as a template, and a record for each of the model's trees to fill it, for Spark.

Spark takes minutes and gigabytes to compile a large model's own IFs. The template is hardly larger
than a few trees, and the records are one string, which costs a planner little.

Each split puts its larger side first, so that even lopsided trees share most of their shape. The
template has a split wherever any tree has one.
"""

import json
import math
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

from xgb2sql.ir.model import Among, Leaf, Linear, Node, Rule, Split
from xgb2sql.sql.syntax.names import Names
from xgb2sql.sql.trees.cases import TreeWriter
from xgb2sql.sql.trees.conditions import Conditions, separates_values

Path: TypeAlias = str  # the way from the root: "y" for each test that is met, and "n" for any other
MISSING = -1  # among the numbers of a feature's categories
TYPES = {"x": "INT", "t": "DOUBLE", "s": "ARRAY<DOUBLE>", "m": "BOOLEAN"}  # a leaf is a DOUBLE

# Without the outer TRANSFORM, Spark would build the row's array again for each test.
SUM = """\
GET(TRANSFORM(ARRAY({values}), {row} -> AGGREGATE(TRANSFORM(
      -- A tree to a line. Its split 1 asks whether the value at position x1 of {values} is
      -- below t1. It gives the leaf y1 if so, and otherwise n1, unless another split follows.
      -- A test that a tree lacks is NULL, and so counts as not met.{about_sets}
      FROM_JSON('[
        {records}
      ]', 'ARRAY<STRUCT<{fields}>>'),
      {tree} -> {template}
    ), {start}, ({sum}, {leaf}) -> {sum} + {leaf})), 0)"""
ABOUT_SETS = """
      -- A split on a category asks whether the value is in the set s1, or if not m1, outside it."""


class Test(NamedTuple):
    rule: Rule
    left: bool  # the side of the rows that meet it


class TemplateWriter(TreeWriter):
    """A term is one record. No leaf may be linear."""

    has_separate_terms = False

    def __init__(self, conditions: Conditions, names: Names) -> None:
        super().__init__(conditions)
        self._model = conditions.model
        self._nodes = {id(tree.root): _by_path(tree.root) for tree in self._model.trees}
        nodes = (node for tree in self._nodes.values() for node in tree)
        tests = [(path, node) for path, node in nodes if isinstance(node, Test)]
        paths = sorted({path for path, _ in tests}, key=lambda path: path.replace("y", "a"))
        self.splits = {path: number for number, path in enumerate(paths, start=1)}
        self._with_sets = {path for path, test in tests if _has_set(test.rule)}
        self._positions: dict[str, int] = {}  # in the row's array, by the SQL for a value
        self._tests: dict[Test, dict[str, object]] = {}
        self._categories: dict[int, tuple[str, dict[int, int]]] = {}
        self._words = {word: names.new(f"this_{word}") for word in ("row", "tree", "sum", "leaf")}
        self._words["values"] = names.new("row_values")

    @property
    def stages(self) -> dict[str, dict[str, str]]:
        values = ",\n      ".join(self._positions)
        return {"arrays": {self._words["values"]: f"ARRAY(\n      {values}\n    )"}}

    def term(self, root: Node) -> str:
        record: dict[str, object] = {}
        for path, node in self._nodes[id(root)]:
            if isinstance(node, Test):
                test = self._tests.get(node) or self._tests.setdefault(node, self._test(node))
                record |= {f"{field}{self.splits[path]}": value for field, value in test.items()}
                continue
            assert not isinstance(node, Linear)
            while path in self.splits:  # the template goes on, and every test there is NULL
                path += "n"
            record[self._leaf_field(path)] = self._model.library.written(node)
        # SQLAlchemy would take a colon without its space for a parameter.
        text = json.dumps(record, separators=(",", ": "))
        return text.replace("Infinity", '"Infinity"').replace('-"I', '"-I')

    def total(self, start: str, terms: list[str]) -> str:
        if not terms:
            return start
        return SUM.format(
            start=start,
            records=",\n        ".join(terms),
            fields=", ".join(f"{name} {TYPES.get(name[0], 'DOUBLE')}" for name in self._fields()),
            template=self._template(),
            about_sets=ABOUT_SETS if self._with_sets else "",
            **self._words,
        )

    def _template(self, path: Path = "") -> str:
        if path not in self.splits:
            return f"{self._words['tree']}.{self._leaf_field(path)}"
        gap = "\n" + "  " * (len(path) + 4) if path + "y" in self.splits else " "
        if len(path) < self.conditions.dialect.free_nesting:
            sides = (gap + self._template(path + side) for side in "yn")
            return f"IF({self._condition(path)},{','.join(sides)})"
        branches = ["CASE"]  # only the smaller sides nest, and each halves what is left
        while path in self.splits:
            otherwise = self._template(path + "n")
            branches.append(f"WHEN ({self._condition(path)}) IS NOT TRUE THEN {otherwise}")
            path += "y"
        return gap.join([*branches, f"ELSE {self._template(path)} END"])

    def _condition(self, path: Path) -> str:
        tree, number = self._words["tree"], self.splits[path]
        value = f"GET({self._words['row']}, {tree}.x{number})"
        below = f"{value} < {tree}.t{number}"
        among = f"ARRAY_CONTAINS({tree}.s{number}, {value}) = {tree}.m{number}"
        return f"COALESCE({below}, {among})" if path in self._with_sets else below

    def _fields(self) -> Iterator[str]:
        for path, number in self.splits.items():
            yield from (f"{f}{number}" for f in ("xtsm" if path in self._with_sets else "xt"))
            yield from (f"{side}{number}" for side in "yn" if path + side not in self.splits)

    def _leaf_field(self, path: Path) -> str:
        return f"{path[-1]}{self.splits[path[:-1]]}"

    def _test(self, test: Test) -> dict[str, object]:
        rule, left = test
        if not separates_values(rule):
            return {"x": self._position(f"IF({self.conditions.when(*test)}, 0e0, 1e0)"), "t": 1}
        if isinstance(rule, Among):
            sql, numbers = self._numbered(rule.feature)
            members = [numbers[code] for code in sorted(rule.codes)]
            members += [] if rule.missing_left else [MISSING]
            return {"x": self._position(sql), "s": members, "m": not left}
        value = self.conditions.value(rule.feature)
        boundary = self._model.features[rule.feature].boundary(rule.threshold)
        if not left:  # x >= boundary, as a test for being below
            value, boundary = f"-{value}", math.nextafter(-boundary, math.inf)
        if rule.missing_left == left:
            value = f"COALESCE({value}, {self.conditions.dialect.number(-math.inf)})"
        return {"x": self._position(value), "t": boundary}

    def _position(self, sql: str) -> int:
        return self._positions.setdefault(sql, len(self._positions))

    def _numbered(self, feature: int) -> tuple[str, dict[int, int]]:
        """SQL that numbers the categories in any set and gives 0 for others, and those numbers."""
        if feature not in self._categories:
            column, labels = self.conditions.value(feature), self._model.features[feature].labels
            rules = (rule for rule in self._model.rules[feature] if isinstance(rule, Among))
            codes = sorted({code for rule in rules for code in rule.codes})
            members = (self.conditions.dialect.member(labels[c] if labels else c) for c in codes)
            position = f"COALESCE(ARRAY_POSITION(ARRAY({', '.join(members)}), {column}), 0e0)"
            numbers = {code: number for number, code in enumerate(codes, start=1)}
            self._categories[feature] = f"IF({column} IS NULL, {MISSING}, {position})", numbers
        return self._categories[feature]


def _has_set(rule: Rule) -> bool:
    return isinstance(rule, Among) and separates_values(rule)


def _by_path(node: Node) -> list[tuple[Path, Test | Leaf]]:
    if not isinstance(node, Split):
        return [("", node)]
    left, right = _by_path(node.left), _by_path(node.right)
    is_left = len(left) >= len(right)
    sides = zip("yn" if is_left else "ny", (left, right), strict=True)
    below = ((side + path, each) for side, nodes in sides for path, each in nodes)
    return [("", Test(node.rule, is_left)), *below]
