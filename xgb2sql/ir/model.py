"""A model, with every difference between releases, boosters and objectives resolved."""

from __future__ import annotations

import enum
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple, TypeAlias

from xgb2sql.ir import float32

Label: TypeAlias = str | int | float  # or a bool, which is an int


@dataclass(frozen=True, slots=True)
class Feature:
    name: str
    kind: Literal["number", "boolean", "category"] = "number"
    labels: tuple[Label, ...] | None = None  # by code; None if the column holds the codes
    precision: Literal["float32", "double"] = "float32"  # of a value when it meets a threshold
    missing: float | None = None  # a value that means missing, as NULL and NaN always do

    def comparison(self, threshold: float) -> tuple[float, bool]:
        """The double at which a split flips, and whether that double itself goes left."""
        return float32.midpoint(threshold) if self.precision == "float32" else (threshold, False)

    def boundary(self, threshold: float) -> float:
        """The smallest double that a split sends right."""
        return float32.boundary(threshold) if self.precision == "float32" else threshold

    @property
    def missing_range(self) -> tuple[float, float] | None:
        """The smallest and the largest double that count as the value for missing."""
        if self.missing is None:
            return None
        return self.boundary(self.missing), -self.boundary(-self.missing)


class Below(NamedTuple):
    """A value goes left when, in its feature's precision, it is below the threshold."""

    feature: int
    threshold: float
    missing_left: bool


class Among(NamedTuple):
    """These category codes go right. All others, known or not, go left."""

    feature: int
    codes: frozenset[int]
    missing_left: bool


Rule: TypeAlias = Below | Among


class Split(NamedTuple):
    rule: Rule
    left: Node
    right: Node
    covers: tuple[float, float, float] | None = None  # training's weight: here, left and right

    @property
    def left_is_rarer(self) -> bool:
        return self.covers is not None and self.covers[1] < self.covers[2]


Node: TypeAlias = Split | float  # a leaf is the amount that it adds to the margin


class Tree(NamedTuple):
    root: Node
    output: int
    round: int


class Weight(NamedTuple):
    """One term of a linear model."""

    feature: int
    output: int
    value: float


class Link(enum.Enum):
    """How margins become predictions."""

    IDENTITY = enum.auto()
    LOGISTIC = enum.auto()
    SOFTMAX = enum.auto()
    EXP = enum.auto()
    EXP_MINUS_ONE = enum.auto()
    STEP = enum.auto()
    SORTED = enum.auto()
    EXPECTILES = enum.auto()


@dataclass(frozen=True)
class Objective:
    name: str  # the library's own, which is shown and never tested
    link: Link
    classifies: bool = False  # it has a predicted class
    log_odds: bool = False  # its margins can be rebalanced
    binary: bool = False  # its class comes from a threshold on a probability


@dataclass(frozen=True)
class Model:
    """Each output's margin is its intercept, plus a leaf of each of its trees, plus its weights."""

    objective: Objective
    features: tuple[Feature, ...]
    intercepts: tuple[float, ...]
    trees: tuple[Tree, ...] = ()
    weights: tuple[Weight, ...] = ()

    @property
    def missing(self) -> float | None:
        """The value for missing, in a model that has the same one for all features."""
        return self.features[0].missing if self.features else None

    def with_missing(self, missing: float | None) -> Model:
        if missing == self.missing:
            return self
        return replace(self, features=tuple(replace(f, missing=missing) for f in self.features))

    @property
    def outputs(self) -> int:
        return len(self.intercepts)

    @property
    def rounds(self) -> int:
        return max((tree.round + 1 for tree in self.trees), default=0)

    @cached_property
    def rules(self) -> dict[int, list[Rule]]:
        """The distinct rules of each feature that has any."""
        return rules_by_feature(self.trees)

    @cached_property
    def used(self) -> dict[int, Feature]:
        """The features that can change a prediction, by index."""
        indices = self.rules.keys() | {weight.feature for weight in self.weights}
        return {index: self.features[index] for index in sorted(indices)}

    @property
    def unlabelled(self) -> dict[int, str]:
        """The names of the used categorical features whose labels are not known."""
        return {i: f.name for i, f in self.used.items() if f.kind == "category" and not f.labels}


def splits(root: Node) -> Iterator[Split]:
    pending = [root]
    while pending:
        node = pending.pop()
        if isinstance(node, Split):
            yield node
            pending += (node.right, node.left)


def count_splits(root: Node) -> int:
    return sum(1 for _ in splits(root))


def depth(node: Node) -> int:
    return 1 + max(depth(node.left), depth(node.right)) if isinstance(node, Split) else 0


def rules_by_feature(trees: Iterable[Tree]) -> dict[int, list[Rule]]:
    grouped: dict[int, list[Rule]] = {}
    for rule in dict.fromkeys([split.rule for tree in trees for split in splits(tree.root)]):
        grouped.setdefault(rule.feature, []).append(rule)
    return grouped
