"""A model, with every difference between releases, boosters and objectives resolved."""

from __future__ import annotations

import enum
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, NamedTuple, TypeAlias

from xgb2sql.ir import float32

Label: TypeAlias = str | int | float  # or a bool, which is an int
Precision: TypeAlias = Literal["float32", "double"]

# A double rounds by 2**-53. But an engine's EXP, LN and POWER are some digits off numpy's, and a
# step such as PCA adds in another order.
DOUBLE_ROUNDOFF = 2.0**-44


class Library(NamedTuple):
    """The habits of a model's library that matter outside its front end."""

    name: str = "xgboost"
    precision: Precision = "float32"  # of its leaves and its sums
    sparse_is_missing: bool = True  # what a sparse matrix leaves out is missing, and not 0
    unseen_is_missing: bool = False  # a label that training never saw is missing, and no error
    takes_missing: bool = True  # or else a missing value is an error
    largest: float = math.inf  # a larger number, of either sign, is an error
    unnamed: str = "f{}"  # what it calls a column of an array
    space: str = " "  # what it makes of a space in a feature's name
    shrinkers: str = "max_depth or n_estimators"  # the settings that make a model smaller
    explainer: str = "pred_contribs"  # what gives its own contributions

    @property
    def roundoff(self) -> float:
        """The relative error that one step of its arithmetic may have, beside an engine's."""
        return float32.ROUNDOFF if self.precision == "float32" else DOUBLE_ROUNDOFF

    def stored_name(self, name: object) -> str:
        return str(name).replace(" ", self.space)

    def written(self, leaf: float) -> float:
        """A leaf or a weight, in no more digits than the library keeps."""
        return float32.shortest(leaf) if self.precision == "float32" else leaf


@dataclass(frozen=True, slots=True)
class Feature:
    name: str
    kind: Literal["number", "boolean", "flag", "category"] = "number"  # as for a Column
    labels: tuple[Label, ...] | None = None  # by code; None if the column holds the codes
    precision: Precision = "float32"  # of a value when it meets a threshold
    missing: float | None = None  # a value that means missing, as NULL and NaN always do
    zero_band: float = 0.0  # unless it is 0, every value this close to 0 means missing too
    # How a category takes a plain number: as a code, rounded down or towards 0, or as a label.
    numbers: Literal["floor", "truncate", "label"] = "floor"
    had_gaps: bool | None = None  # whether training had missing values, if the library says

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
            return (-self.zero_band, self.zero_band) if self.zero_band else None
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


class Linear(NamedTuple):
    """A leaf that is a linear model of some features. If one is missing, it gives the fallback."""

    constant: float
    terms: tuple[tuple[int, float], ...]  # each a feature and its coefficient
    fallback: float


Leaf: TypeAlias = float | Linear  # the amount that it adds to the margin
Node: TypeAlias = Split | Leaf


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
    SOFTPLUS = enum.auto()
    SIGNED_SQUARE = enum.auto()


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
    # A forest's margins are means. It divides last, since only then do its votes tie exactly.
    divisors: tuple[int, ...] = ()
    library: Library = field(default_factory=Library)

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
    def weighed(self) -> frozenset[int]:
        """The features whose values count, and not only their side of each threshold."""
        ends = (leaf for tree in self.trees for leaf in leaves(tree.root))
        terms = (term for leaf in ends if isinstance(leaf, Linear) for term in leaf.terms)
        return frozenset([*(feature for feature, _ in terms), *(w.feature for w in self.weights)])

    @cached_property
    def used(self) -> dict[int, Feature]:
        """The features that can change a prediction, by index."""
        indices = self.rules.keys() | self.weighed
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


def leaves(root: Node) -> Iterator[Leaf]:
    pending = [root]
    while pending:
        if isinstance(node := pending.pop(), Split):
            pending += (node.right, node.left)
        else:
            yield node


def with_leaves(node: Node, change: Callable[[Leaf], Leaf]) -> Node:
    if not isinstance(node, Split):
        return change(node)
    left, right = with_leaves(node.left, change), with_leaves(node.right, change)
    return Split(node.rule, left, right, node.covers)


def count_splits(root: Node) -> int:
    return sum(1 for _ in splits(root))


def depth(node: Node) -> int:
    return 1 + max(depth(node.left), depth(node.right)) if isinstance(node, Split) else 0


def rules_by_feature(trees: Iterable[Tree]) -> dict[int, list[Rule]]:
    grouped: dict[int, list[Rule]] = {}
    for rule in dict.fromkeys([split.rule for tree in trees for split in splits(tree.root)]):
        grouped.setdefault(rule.feature, []).append(rule)
    return grouped
