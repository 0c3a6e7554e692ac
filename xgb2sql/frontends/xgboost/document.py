"""Read the document that save_model writes, in any of its formats."""

import json
import math
from bisect import bisect_right
from dataclasses import replace
from itertools import takewhile
from typing import Any

from xgb2sql.common.errors import Xgb2SqlError, note
from xgb2sql.common.json_files import MALFORMED
from xgb2sql.frontends.limits import within_limit
from xgb2sql.frontends.source import classes_of
from xgb2sql.frontends.xgboost import objectives
from xgb2sql.frontends.xgboost.booster import Booster
from xgb2sql.frontends.xgboost.features import stored_features
from xgb2sql.frontends.xgboost.releases import (
    NEWEST_RELEASE,
    Change,
    Release,
    dotted,
    own_missing,
)
from xgb2sql.frontends.xgboost.trees import leaf_size, read_tree
from xgb2sql.ir import float32
from xgb2sql.ir.model import Model, Tree, Weight

VECTOR_LEAVES_MOVED = Change((3, 2), "how vector leaves are stored")


def read_document(document: dict[str, Any]) -> Booster:
    release = tuple(map(int, document["version"]))
    if release[:2] <= NEWEST_RELEASE:
        return _read_learner(document["learner"], release)
    newer = (
        f"xgboost {dotted(release)} wrote this model, and the newest release known here is "
        f"{dotted(NEWEST_RELEASE)}."
    )
    note(f"{newer} Run xgb2sql verify with that xgboost installed.")
    try:
        return _read_learner(document["learner"], release)
    except MALFORMED:
        raise Xgb2SqlError(f"{newer} Its layout has changed since. Upgrade xgb2sql.") from None


def _read_learner(learner: dict[str, Any], release: Release) -> Booster:
    params, booster = learner["learner_model_param"], learner["gradient_booster"]
    if booster["name"] not in ("gbtree", "dart", "gblinear"):
        raise Xgb2SqlError(
            f"The booster {booster['name']!r} is unknown. Train with gbtree, dart or gblinear."
        )
    body = booster.get("gbtree", booster)["model"]
    attributes = learner.get("attributes", {})
    wrapper = json.loads(attributes.get("scikit_learn", "{}"))  # 1.x keeps its settings here
    linear = booster["name"] == "gblinear"

    outputs = max(1, int(params["num_class"]), int(params.get("num_target", 1)))
    base_score = [float(score) for score in params["base_score"].strip("[]").split(",")]
    objective, intercepts, changes = objectives.resolve(
        learner["objective"]["name"], base_score, within_limit(outputs, "outputs"), release
    )
    features, damaged_labels = stored_features(learner, body, release)
    model = Model(objective, features, intercepts).with_missing(own_missing(wrapper.get("missing")))

    if linear:
        model = _with_weights(model, body["weights"])
    else:
        scales = booster.get("weight_drop", body.get("weight_drop"))
        model = _with_trees(model, body, scales, _rounds(body, outputs, attributes, wrapper))
        if scales and booster["name"] == "gbtree":
            changes.append(Change(min(release[:2], (3, 4)), "where dart's weights are stored"))
        if any(leaf_size(tree) > 1 for tree in body["trees"]):
            changes.append(VECTOR_LEAVES_MOVED)
    if params["base_score"].startswith("["):
        changes.append(Change((3, 1), "how base_score is stored"))

    is_classifier = wrapper.get("_estimator_type") == "classifier"
    best = None if linear else attributes.get("best_iteration")
    return Booster(
        model=model,
        release=release,
        changes=tuple(changes),
        has_names=bool(learner.get("feature_names")),
        best_iteration=None if best is None else int(best),
        class_weight=float(
            learner["objective"].get("reg_loss_param", {}).get("scale_pos_weight", 1)
        ),
        classes=classes_of(model, wrapper.get("classes_", (0, 1) if is_classifier else None)),
        damaged_labels=damaged_labels,
    )


def _with_trees(
    model: Model, body: dict[str, Any], scales: list[float] | None, rounds: list[int]
) -> Model:
    stored, first_outputs = body["trees"], body["tree_info"]
    scales = float32.all_rounded(scales or [1.0] * len(stored))
    announced = int(body["gbtree_model_param"]["num_trees"])
    if not announced == len(stored) == len(first_outputs) == len(scales):
        raise ValueError("its counts of trees disagree")
    trees = []
    for number, (arrays, first) in enumerate(zip(stored, first_outputs, strict=True)):
        try:
            if not 0 <= first <= model.outputs - leaf_size(arrays):
                raise ValueError("it adds to an output that does not exist")
            roots = read_tree(arrays, model.features, scales[number])
        except ValueError as error:
            raise ValueError(f"in tree {number}, {error}") from None
        trees += [Tree(root, output, rounds[number]) for output, root in enumerate(roots, first)]
    return replace(model, trees=tuple(trees))


def _rounds(
    body: dict[str, Any], outputs: int, attributes: dict[str, str], wrapper: dict[str, Any]
) -> list[int]:
    """The boosting round of each tree."""
    numbers = range(len(body["trees"]))
    if starts := body.get("iteration_indptr"):
        if starts != sorted(starts) or (starts[0], starts[-1]) != (0, len(numbers)):
            raise ValueError("its rounds do not match its trees")
        return [bisect_right(starts, number) - 1 for number in numbers]

    # Before 1.6 the size of a forest is not recorded, but it leaves traces.
    if recorded := body["gbtree_model_param"].get("num_parallel_tree"):
        parallel = int(recorded)
    elif outputs > 1:
        parallel = len(list(takewhile(lambda output: output == 0, body["tree_info"])))
    elif "best_ntree_limit" in attributes and "best_iteration" in attributes:
        parallel = int(attributes["best_ntree_limit"]) // (int(attributes["best_iteration"]) + 1)
    else:
        parallel = int(wrapper.get("num_parallel_tree") or 1)
    return [number // (outputs * max(1, parallel)) for number in numbers]


def _with_weights(model: Model, stored: list[float]) -> Model:
    values, outputs = float32.all_rounded(stored), model.outputs
    if len(values) != (len(model.features) + 1) * outputs:
        raise ValueError("its weights do not match its features")
    if not all(map(math.isfinite, values)):
        raise ValueError("a weight is not a finite number")
    weights = [Weight(*divmod(i, outputs), value) for i, value in enumerate(values[:-outputs])]
    return replace(
        model,
        # gblinear gives every output the first intercept.
        intercepts=tuple(model.intercepts[0] + bias for bias in values[-outputs:]),
        weights=tuple(weight for weight in weights if weight.value),
    )
