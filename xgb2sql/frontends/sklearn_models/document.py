"""From the arrays of a scikit-learn model to a Model. Saved predictors hold this document."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

from xgb2sql.frontends.limits import within_limit
from xgb2sql.frontends.source import ModelOracle, TrainedModel
from xgb2sql.ir import float32
from xgb2sql.ir.model import (
    Among,
    Below,
    Feature,
    Library,
    Link,
    Model,
    Node,
    Objective,
    Rule,
    Split,
    Tree,
    Weight,
)
from xgb2sql.ir.scorer import Cut, Scorer
from xgb2sql.options import ModelOptions

MARK = "scikit-learn"  # the first key, whose value is the release that fitted the model
SHRINKERS = "max_depth, max_leaf_nodes or n_estimators"


@dataclass(frozen=True, kw_only=True)
class Estimator(TrainedModel):
    release: str
    live: Any = None  # the user's own object, which a saved predictor does not have

    @property
    def version(self) -> str:
        return self.release

    @property
    def why_unexplained(self) -> str | None:
        model = self.model
        if self.live is None or not find_spec("shap"):
            return "which only the shap package can check, and only with the estimator itself"
        has_categories = any(feature.labels for feature in model.features)
        if has_categories or (model.outputs > 1 and hasattr(self.live, "init_")):
            return "which the shap package cannot work out for this model"
        return None

    def configured(self, options: ModelOptions) -> Model:
        return self.model

    def oracle(self, scorer: Scorer) -> ModelOracle:
        from xgb2sql.frontends.sklearn_models.oracle import EstimatorOracle

        return EstimatorOracle(self, scorer)

    def margins(self, estimator: Any, features: Any, **keywords: Any) -> Any:
        from xgb2sql.frontends.sklearn_models.oracle import raw_scores

        return raw_scores(estimator, features) * self.margin_scale


def read(content: bytes) -> Estimator:
    stored = json.loads(content)
    link, scale, outputs = Link[stored["link"]], stored["scale"], len(stored["intercepts"])
    classifies = stored["classifies"]
    objective = Objective(
        stored["kind"],
        link,
        classifies,
        log_odds=classifies and link is not Link.IDENTITY,
        binary=classifies and stored["is_binary"],
    )
    features = tuple(
        Feature(name, "category", tuple(labels), "double", numbers="label")
        if labels
        else Feature(name, precision=stored["compares_in"])
        for name, labels in stored["features"]
    )
    library = Library(
        MARK,
        stored["computes_in"],
        sparse_is_missing=False,
        unseen_is_missing=True,
        takes_missing=stored["takes_missing"],
        largest=stored["largest"],
        shrinkers=SHRINKERS,
        explainer="shap.TreeExplainer",
    )
    trees = [
        Tree(_root(tree, [leaf * scale for leaf in leaves], features), output, tree["round"])
        for tree in stored["trees"]
        for output, leaves in enumerate(tree["leaves"], tree["first_output"])
    ]
    weights = [
        Weight(feature, output, weight * scale)
        for output, row in enumerate(stored["weights"])
        for feature, weight in enumerate(row)
        if weight
    ]
    model = Model(
        objective,
        features,
        tuple(intercept * scale for intercept in stored["intercepts"]),
        tuple(trees),
        tuple(weights),
        (stored["divisor"],) * outputs if stored["divisor"] > 1 else (),
        library,
    )
    return Estimator(
        model=model,
        content=content,
        margin_scale=scale,
        cut=Cut(math.nextafter(0.5, 0) if stored["tie_is_positive"] else 0.5),
        release=stored[MARK],
    )


def _root(tree: dict[str, Any], leaves: list[float], features: Sequence[Feature]) -> Node:
    lefts, rights, covers = tree["left"], tree["right"], tree["cover"]

    def node(number: int, level: int) -> Node:
        if lefts[number] < 0:
            return leaves[number]
        within_limit(level, "levels in a tree", SHRINKERS)
        rule, swaps = _rule(tree, number, features)
        left, right = (rights[number], lefts[number]) if swaps else (lefts[number], rights[number])
        sides = node(left, level + 1), node(right, level + 1)
        # For one class of several, many a split changes nothing.
        if isinstance(sides[0], float) and sides[0] == sides[1]:
            return sides[0]
        return Split(rule, *sides, (covers[number], covers[left], covers[right]))

    return node(0, 1)


def _rule(tree: dict[str, Any], number: int, features: Sequence[Feature]) -> tuple[Rule, bool]:
    """The rule for `x <= threshold` or for a set of categories, and whether the sides swap."""
    index, threshold = tree["feature"][number], tree["threshold"][number]
    feature, missing_left = features[index], bool(tree["missing_left"][number])
    if feature.labels:  # an unseen label is missing, so the rule lists the other side
        left = frozenset(tree["left_codes"][str(number)])
        listed = frozenset(range(len(feature.labels))) - left if missing_left else left
        return Among(index, listed, missing_left=True), not missing_left
    if threshold == math.inf:
        return Below(index, -math.inf, not missing_left), True
    if feature.precision == "float32":  # the threshold is a double, often between two float32s
        return Below(index, float32.above(threshold), missing_left), False
    return Below(index, math.nextafter(threshold, math.inf), missing_left), False
