"""The steps of feature-engine. Each takes a whole frame, and acts on its `variables_`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from xgb2sql.ir.formulas import Formula, call
from xgb2sql.preparation.steps.sklearn import selector
from xgb2sql.preparation.steps.step import Declarations, Share, Step, encoding, refused

T = TypeVar("T")


def _positions(fitted: Any) -> dict[Any, int]:
    return {name: position for position, name in enumerate(fitted.feature_names_in_)}


def _by_position(fitted: Any, by_name: Mapping[Any, T]) -> dict[int, T]:
    positions = _positions(fitted)
    return {positions[name]: value for name, value in by_name.items()}


def _with_flags(fitted: Any, flagged: Sequence[Any]) -> Step:
    """Every column, and then a 0 or 1 for each of these."""
    positions = _positions(fitted)
    return Step(
        [*positions.values(), *(positions[name] for name in flagged)],
        discrete=[False] * len(positions) + [True] * len(flagged),
        keeps_labels=True,
        checks_each_column=True,
    )


def imputer(fitted: Any) -> Step:
    fills = _by_position(fitted, fitted.imputer_dict_)

    def arithmetic(i: int, x: Formula, _: Share) -> Formula:
        is_filled = i in fills and not math.isnan(fills[i])
        return call("coalesce", x, float(fills[i])) if is_filled else x

    texts = {i: [fill] for i, fill in fills.items() if isinstance(fill, str)}
    return replace(_with_flags(fitted, ()), arithmetic=arithmetic, labels=texts)


def missing_indicator(fitted: Any) -> Step:
    return _with_flags(fitted, fitted.variables_)


def capper(fitted: Any) -> Step:
    lows = _by_position(fitted, fitted.left_tail_caps_)
    highs = _by_position(fitted, fitted.right_tail_caps_)
    caps = {i: (float(lows.get(i, -math.inf)), float(highs.get(i, math.inf))) for i in lows | highs}

    def arithmetic(i: int, x: Formula, _: Share) -> Formula:
        return call("clip", x, *caps[i]) if i in caps else x

    tails = (2 if fitted.tail == "both" else 1) if getattr(fitted, "add_indicators", False) else 0
    flagged = [name for name in fitted.variables_ for _ in range(tails)]
    return replace(_with_flags(fitted, flagged), arithmetic=arithmetic, breaks=caps)


def encoder(fitted: Any) -> Step:
    labels = {name: list(own) for name, own in fitted.encoder_dict_.items()}
    return encoding(range(fitted.n_features_in_), _by_position(fitted, labels))


def rare_label_encoder(fitted: Any) -> Step:
    """It gives all rare labels one name. If no label is frequent, that name is the only one."""
    step = encoder(fitted)
    return replace(step, labels={i: own or [fitted.replace_with] for i, own in step.labels.items()})


def one_hot_encoder(fitted: Any) -> Step:
    labels = _by_position(fitted, {name: fitted.encoder_dict_[name] for name in fitted.variables_})
    others = [i for i in range(fitted.n_features_in_) if i not in labels]
    return encoding([*others, *(i for i, own in labels.items() for _ in own)], labels)


def _binning(fitted: Any, edges: Mapping[Any, Sequence[float]]) -> Step:
    breaks, inputs = _by_position(fitted, edges), range(fitted.n_features_in_)
    return replace(
        _with_flags(fitted, ()),
        discrete=[i in breaks for i in inputs],
        breaks=breaks,
        on_training_values=True,
    )


def discretiser(fitted: Any) -> Step:
    step = _binning(fitted, fitted.binner_dict_)
    return replace(step, ranges={i: (edges[0], edges[-1]) for i, edges in step.breaks.items()})


def tree_discretiser(fitted: Any) -> Step:
    if fitted.bin_output != "prediction":
        return discretiser(fitted)
    trees = {name: search.best_estimator_.tree_ for name, search in fitted.binner_dict_.items()}
    return _binning(fitted, {name: _edges(tree) for name, tree in trees.items()})


def _edges(tree: Any) -> list[float]:
    """A tree rounds its input to float32, so a split flips halfway between two of those."""
    nearest = tree.threshold[tree.feature >= 0].astype(np.float32)
    sides = (np.nextafter(nearest, np.float32(end)) for end in (-math.inf, math.inf))
    return [edge for side in sides for edge in (nearest.astype(float) + side) / 2]


DROPS_ROWS = refused("it drops rows, so the pipeline gives fewer scores than it is given rows")

STEPS: Declarations = {
    "BaseImputer": imputer,  # MeanMedian, ArbitraryNumber and EndTail
    "CategoricalImputer": imputer,
    "AddMissingIndicator": missing_indicator,
    "Winsorizer": capper,
    "ArbitraryOutlierCapper": capper,
    "CountFrequencyEncoder": encoder,
    "DecisionTreeEncoder": encoder,
    "MeanEncoder": encoder,
    "OrdinalEncoder": encoder,
    "WoEEncoder": encoder,
    "RareLabelEncoder": rare_label_encoder,
    "OneHotEncoder": one_hot_encoder,
    "BaseDiscretiser": discretiser,  # EqualFrequency, EqualWidth and GeometricWidth
    "ArbitraryDiscretiser": discretiser,
    "DecisionTreeDiscretiser": tree_discretiser,
    "BaseSelector": selector,
    "RandomSampleImputer": refused("it fills in values that it draws at random"),
    "StringSimilarityEncoder": refused("it compares texts, so no list of labels gives its results"),
    "DropMissingData": DROPS_ROWS,
    "OutlierTrimmer": DROPS_ROWS,
}
