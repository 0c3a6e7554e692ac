"""Features' names, types and stored labels."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

from xgb2sql.common.errors import Xgb2SqlError, flag
from xgb2sql.common.text import listed
from xgb2sql.frontends.xgboost.booster import Booster
from xgb2sql.frontends.xgboost.releases import Release, within_limit
from xgb2sql.ir.model import Feature, Label


def stored_features(
    learner: dict[str, Any], body: dict[str, Any], release: Release
) -> tuple[tuple[Feature, ...], dict[int, tuple[bytes, ...]]]:
    """The features, and the remains of any labels that the release damaged."""
    count = within_limit(int(learner["learner_model_param"]["num_feature"]), "features")
    names = learner.get("feature_names") or [f"f{index}" for index in range(count)]
    types = learner.get("feature_types") or ["float"] * count
    encodings = body.get("cats", {}).get("enc") or [{}] * count
    if not count == len(set(names)) == len(names) == len(types) == len(encodings):
        raise ValueError("its lists of features disagree")
    # Some language bindings record no types, so the splits have the last word.
    categorical = {
        tree["split_indices"][node]
        for tree in body.get("trees", ())
        for node in tree.get("categories_nodes", ())
    }

    features, damaged = [], {}
    for index, (name, kind, encoding) in enumerate(zip(names, types, encodings, strict=True)):
        name.encode()  # fails unless it is text
        if kind != "c" and index not in categorical:
            features.append(Feature(name, "boolean" if kind == "i" else "number"))
            continue
        labels: tuple[Label, ...] = ()
        if offsets := encoding.get("offsets"):
            stored = encoding["utf8_bytes" if "utf8_bytes" in encoding else "values"]
            text = bytes(value % 256 for value in stored)  # signed before 3.5
            pieces = tuple(text[start:end] for start, end in pairwise(offsets))
            # These releases cut the UTF-8 bytes at offsets that count characters.
            if release < (3, 4) and not text.isascii():
                damaged[index] = pieces
            else:
                labels = tuple(piece.decode() for piece in pieces)
        else:
            labels = tuple(map(int, encoding.get("values", ())))
        features.append(Feature(name, "category", labels or None))
    return tuple(features), damaged


def with_names(saved: Booster, names: Sequence[str] | None) -> Booster:
    if names is None:
        return saved
    features = saved.model.features
    if saved.has_names and list(names) != [feature.name for feature in features]:
        raise Xgb2SqlError(
            f"The model has feature names of its own, and {flag('feature_names')} differs from "
            "them. To read a feature from another column, use "
            f"{flag('columns', {'FEATURE': 'COLUMN'})}."
        )
    if len(names) != len(features):
        raise Xgb2SqlError(
            f"{flag('feature_names')} has {len(names)} names, and the model has {len(features)} "
            "features. Name every feature, used or not, in the order of training. If an encoder or "
            "code of yours made them, compile the whole pipeline or pass prepare=, in Python."
        )
    if repeated := [name for name, times in Counter(names).items() if times > 1]:
        raise Xgb2SqlError(
            f"{flag('feature_names')} repeats {listed(repeated)}. Give each name once."
        )
    renamed = tuple(replace(old, name=str(new)) for old, new in zip(features, names, strict=True))
    return replace(saved, model=replace(saved.model, features=renamed), has_names=True)
