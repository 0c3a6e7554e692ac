"""Features' names, types and stored labels."""

from itertools import pairwise
from typing import Any

from xgb2sql.frontends.limits import within_limit
from xgb2sql.frontends.xgboost.releases import Release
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
