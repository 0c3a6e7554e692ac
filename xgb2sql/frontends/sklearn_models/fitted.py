"""Copy what a fitted estimator predicts with into a document of plain lists."""

import math
import sys
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import sklearn
from sklearn.base import is_classifier

from xgb2sql.frontends.limits import within_limit
from xgb2sql.frontends.sklearn_models.document import MARK, SHRINKERS
from xgb2sql.frontends.source import predicts_by
from xgb2sql.ir import float32
from xgb2sql.preparation.estimators import quietly, refusal
from xgb2sql.preparation.graph import fitted_only

Document: TypeAlias = dict[str, Any]
LINKS = {"IdentityLink": "IDENTITY", "LogLink": "EXP"}  # of regressions, by their class
# scikit-learn's classic trees round their input to float32, and refuse what does not fit in one.
CLASSIC = {"compares_in": "float32", "largest": math.nextafter(float32.boundary(math.inf), 0)}


def document_of(fitted: Any) -> Document | None:
    kinds = (
        kind.__name__ for kind in type(fitted).__mro__ if kind.__module__.startswith("sklearn.")
    )
    reader = next((READERS[kind] for kind in kinds if kind in READERS), None)
    if reader is None or not predicts_by(fitted, "sklearn"):
        return None
    with fitted_only(fitted, ""), quietly():
        count, classifies = fitted.n_features_in_, is_classifier(fitted)
        names = getattr(fitted, "feature_names_in_", [f"f{index}" for index in range(count)])
        each = _classes_of_each_output(fitted) if classifies else [()]
        is_binary = len(each[0]) == 2
        document = {
            MARK: sklearn.__version__,
            "kind": type(fitted).__name__,
            "link": "IDENTITY" if not classifies else "LOGISTIC" if is_binary else "SOFTMAX",
            "classifies": classifies,
            "is_binary": is_binary,
            "tie_is_positive": False,
            "features": [[str(name), None] for name in names],
            "compares_in": "double",
            "computes_in": "double",
            "takes_missing": False,
            "largest": sys.float_info.max,
            "scale": 1.0,  # the margin over the estimator's own raw score
            "divisor": 1,
            "trees": [],
            "weights": [],
        }
        return document | reader(fitted, document)


def _classes_of_each_output(fitted: Any) -> list[Any]:
    each = fitted.classes_ if isinstance(fitted.classes_, list) else [fitted.classes_]
    if each[1:] and any(list(own) != [0, 1] for own in each):
        remedy = "Fit one model for each target."
        raise refusal(fitted, "", "it has several targets, which are not all 0 or 1", remedy)
    if len(each[0]) < 2:
        raise refusal(fitted, "", "it has only one class", "Fit it on rows of both.")
    return each


def _forest(fitted: Any, document: Document) -> Document:
    """A classifier's leaves are probabilities. A single tree is a forest of one."""
    members = [member.tree_ for member in getattr(fitted, "estimators_", [fitted])]
    within_limit(sum(tree.node_count // 2 for tree in members), "splits", SHRINKERS)

    def leaves(tree: Any) -> Any:
        is_multiclass = document["classifies"] and not document["is_binary"]
        return tree.value[:, 0, :].T if is_multiclass else tree.value[:, :, -1].T

    try:
        fitted.predict(np.full((1, fitted.n_features_in_), np.nan))
        takes_missing = True
    except ValueError:  # that depends on the release, the criterion and any constraints
        takes_missing = False
    return CLASSIC | {
        "link": "IDENTITY",
        "takes_missing": takes_missing,
        "intercepts": [0.0] * len(leaves(members[0])),
        "divisor": len(members),
        "trees": [_classic(tree, leaves(tree), number, 0) for number, tree in enumerate(members)],
    }


def _gradient_boosting(fitted: Any, document: Document) -> Document:
    if fitted.init not in (None, "zero"):
        reason = "it starts from the predictions of another model"
        raise refusal(fitted, "", reason, "Fit it without init.")
    trees = [
        _classic(member.tree_, member.tree_.value[:, 0].T * fitted.learning_rate, *place)
        for place, member in np.ndenumerate(fitted.estimators_)
    ]
    start = fitted._raw_predict_init(np.zeros((1, fitted.n_features_in_), np.float32))
    return CLASSIC | {
        "scale": 2.0 if fitted.loss == "exponential" else 1.0,  # its raw score is half the log-odds
        "tie_is_positive": document["is_binary"],
        "intercepts": start[0].tolist(),
        "trees": trees,
    }


def _classic(tree: Any, leaves: Any, number: int, first_output: int) -> Document:
    is_leaf = tree.children_left < 0
    return {
        "round": number,
        "first_output": first_output,
        "left": tree.children_left.tolist(),
        "right": tree.children_right.tolist(),
        "feature": tree.feature.tolist(),
        "threshold": tree.threshold.tolist(),
        "missing_left": tree.missing_go_to_left.tolist(),
        "cover": tree.weighted_n_node_samples.tolist(),
        "leaves": np.where(is_leaf, leaves, 0.0).tolist(),
    }


def _histogram_boosting(fitted: Any, document: Document) -> Document:
    features, order = document["features"], np.arange(fitted.n_features_in_)
    if fitted.is_categorical_ is not None:  # its trees count the categorical columns first
        order = np.argsort(~fitted.is_categorical_, kind="stable")
        known = fitted._preprocessor.named_transformers_["encoder"].categories_
        for index, labels in zip(order, known, strict=False):
            # A column that was always missing has no label, and no split. Any label will do.
            features[index][1] = [label for label in labels.tolist() if label == label] or [0]
            if None in features[index][1]:
                reason = f"it takes None in {features[index][0]!r} for a label, and NaN for missing"
                raise refusal(fitted, "", reason, "Make them one, with frame.fillna(np.nan).")

    def copied(tree: Any, number: int, output: int) -> Document:
        nodes, sets = tree.nodes, tree.raw_left_cat_bitsets
        bits = np.unpackbits(sets.astype("<u4").view(np.uint8), axis=-1, bitorder="little")
        return {
            "round": number,
            "first_output": output,
            "left": np.where(nodes["is_leaf"], -1, nodes["left"].astype(int)).tolist(),
            "right": nodes["right"].tolist(),
            "feature": order[nodes["feature_idx"]].tolist(),
            "threshold": nodes["num_threshold"].tolist(),
            "missing_left": nodes["missing_go_to_left"].tolist(),
            "cover": nodes["count"].tolist(),
            "leaves": [nodes["value"].tolist()],
            "left_codes": {
                str(node): np.flatnonzero(bits[nodes["bitset_idx"][node]]).tolist()
                for node in np.flatnonzero(nodes["is_categorical"])
            },
        }

    rounds = enumerate(fitted._predictors)
    return {
        "link": document["link"] if document["classifies"] else _link(fitted, fitted._loss),
        "takes_missing": True,
        "largest": math.inf,
        "intercepts": np.ravel(fitted._baseline_prediction).tolist(),
        "trees": [copied(tree, n, output) for n, own in rounds for output, tree in enumerate(own)],
    }


def _linear(fitted: Any, document: Document) -> Document:
    dense = fitted.coef_.toarray() if hasattr(fitted.coef_, "toarray") else fitted.coef_
    weights = np.atleast_2d(dense)
    found = {
        "computes_in": "float32" if weights.dtype == np.float32 else "double",
        "weights": weights.tolist(),
        "intercepts": np.broadcast_to(fitted.intercept_, len(weights)).astype(float).tolist(),
    }
    if hasattr(fitted, "_base_loss"):
        return found | {"link": _link(fitted, fitted._base_loss)}
    if not document["classifies"]:
        return found
    if getattr(fitted, "loss", "log_loss") != "log_loss" or not hasattr(fitted, "predict_proba"):
        reason = "it has no logistic probabilities"
        raise refusal(fitted, "", reason, "Fit a LogisticRegression.")
    return found | {"scale": _logistic_scale(fitted, weights)}


def _logistic_scale(fitted: Any, weights: Any) -> float:
    """The link depends on the solver, the settings and the release, so the estimator is asked."""
    rows = np.linalg.pinv(weights.astype(float)) @ (np.arange(len(weights)) + 1 - fitted.intercept_)
    scores, logs = (
        np.ravel(fitted.decision_function([rows])),
        np.log(fitted.predict_proba([rows])[0]),
    )
    gaps = scores if len(weights) == 1 else np.diff(scores)
    for scale in (1.0, 2.0) if len(weights) == 1 else (1.0,):
        if np.allclose(np.diff(logs), scale * gaps, atol=1e-4):
            return scale
    reason = "it fits each class against the rest"
    raise refusal(fitted, "", reason, "Wrap it in a OneVsRestClassifier, or use the solver lbfgs.")


def _link(fitted: Any, loss: Any) -> str:
    if (name := type(loss.link).__name__) not in LINKS:
        raise refusal(fitted, "", f"its link is {name}", "Fit it with one of the built-in losses.")
    return LINKS[name]


READERS: dict[str, Callable[[Any, Document], Document]] = {
    **dict.fromkeys(("BaseDecisionTree", "ForestClassifier", "ForestRegressor"), _forest),
    "BaseGradientBoosting": _gradient_boosting,
    "BaseHistGradientBoosting": _histogram_boosting,
    **dict.fromkeys(("LinearModel", "LinearClassifierMixin", "BaseSGDRegressor"), _linear),
    "_GeneralizedLinearRegressor": _linear,
}
