"""Trees as nested CASEs.

CASE is spelled alike everywhere, so this joins strings: a sqlglot node for each operator would
take forty times as long.
"""

from functools import cached_property

from sqlglot import exp

from xgb2sql.ir.model import Leaf, Linear, Node, Split, Weight, count_splits
from xgb2sql.sql.syntax.dialect import Dialect, raw
from xgb2sql.sql.syntax.sums import inline_total
from xgb2sql.sql.trees.conditions import Conditions


class TreeWriter:
    # Whether each term is an expression of its own, which verify can run apart from the others.
    has_separate_terms = True

    def __init__(self, conditions: Conditions, with_if: bool = False) -> None:
        self.conditions = conditions
        self._if = if_template(conditions.dialect) if with_if else ""

    @property
    def stages(self) -> dict[str, dict[str, str]]:
        """The columns, by stage, that the terms so far need between the inputs and their sum."""
        return {}

    def term(self, root: Node) -> str:
        return self.write(root)

    def total(self, start: str, terms: list[str]) -> str:
        return self.conditions.dialect.sum_of_trees(start, terms, self)

    @cached_property
    def size(self) -> int:
        """The number of splits and terms."""
        model = self.conditions.model
        return len(model.weights) + sum(1 + count_splits(tree.root) for tree in model.trees)

    def write(self, node: Node, nesting: int = 0) -> str:
        """A CASE in an ELSE folds into its parent, so only the THEN sides nest."""
        if not isinstance(node, Split):
            return self.leaf(node)
        if self._if and "CASE" not in self._if and nesting < self.conditions.dialect.free_nesting:
            condition, then, otherwise = self._sides(node, nesting)
            return self._if.format(
                condition, self.write(then, nesting + 1), self.write(otherwise, nesting + 1)
            )
        branches = ["CASE"]
        while isinstance(node, Split):
            condition, then, node = self._sides(node, nesting)
            branches.append(f"WHEN {condition} THEN {self.write(then, nesting + 1)}")
        branches.append(f"ELSE {self.leaf(node)} END")
        return " ".join(branches)

    def leaf(self, leaf: Leaf) -> str:
        if not isinstance(leaf, Linear):
            return self.number(leaf)
        products = (f"{self.number(w)} * {self.conditions.value(f)}" for f, w in leaf.terms)
        line = inline_total([self.number(leaf.constant), *products])
        return f"COALESCE({line}, {self.number(leaf.fallback)})"

    def number(self, value: float) -> str:
        written = self.conditions.model.library.written(value)
        return self.conditions.dialect.number(written, exact=False)

    def weighted(self, weight: Weight) -> str:
        """What is missing, or 0 as a float32, adds nothing. Postgres would report an underflow."""
        value = self.conditions.value(weight.feature)
        tiny = self.conditions.dialect.number(1e-46)
        product = f"{value} * {self.leaf(weight.value)}"
        return f"CASE WHEN ABS({value}) > {tiny} THEN {product} ELSE {self.leaf(0.0)} END"

    def _sides(self, split: Split, nesting: int) -> tuple[str, Node, Node]:
        """A condition, the side of the rows that meet it, and the other."""
        left = self._tests_for_left(split, nesting)
        then, otherwise = (split.left, split.right) if left else (split.right, split.left)
        return self.conditions.when(split.rule, left), then, otherwise

    def _tests_for_left(self, split: Split, nesting: int) -> bool:
        if nesting >= self.conditions.dialect.free_nesting:  # halve the rest at each level
            return count_splits(split.left) < count_splits(split.right)
        if self.conditions.takes_either_side(split.rule):
            return split.left_is_rarer
        return not split.rule.missing_left


def if_template(dialect: Dialect, comma: str = ", ") -> str:
    return dialect.sql(exp.If(this=raw("{}"), true=raw("{}"), false=raw("{}"))).replace(", ", comma)
