"""Settle what each categorical column holds: stored labels, the user's labels, or codes."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any

from xgb2sql.common.errors import Xgb2SqlError, flag, note
from xgb2sql.common.text import listed, suggest
from xgb2sql.frontends.categories import as_labels, how_to_give_labels, load_categories
from xgb2sql.frontends.xgboost.releases import dotted
from xgb2sql.ir.model import Among, Label, Model
from xgb2sql.options import ModelOptions

if TYPE_CHECKING:
    from xgb2sql.frontends.xgboost.booster import Booster


def with_labels(saved: "Booster", options: ModelOptions) -> Model:
    """The model with the labels that the options give, in place of those stored."""
    features = list(saved.model.features)
    categorical = {f.name: index for index, f in enumerate(features) if f.kind == "category"}
    if options.category_codes:
        for index in categorical.values():
            features[index] = replace(features[index], labels=None)
    for name, given in load_categories(options.categories).items():
        if name in categorical:
            labels = as_labels(name, given)
            _check_against_model(saved, categorical[name], labels)
            features[categorical[name]] = replace(features[categorical[name]], labels=labels)
        elif saved.release:  # a dump does not show the features that no split uses
            remedy = suggest(name, categorical) if categorical else "The model has none."
            raise Xgb2SqlError(
                f"{flag('categories')}: {name!r} is not a categorical feature. {remedy}"
            )
    model = replace(saved.model, features=tuple(features)) if categorical else saved.model
    for index in categorical.values():
        _check_count(model, index)
    return model


def labelled_by(frame: Any, saved: "Booster", options: ModelOptions) -> Model:
    """Labels that are lacking come from a pandas frame's categories, as in xgboost up to 3.0."""
    if options.category_codes or not hasattr(frame, "select_dtypes"):
        return saved.model
    kinds = {str(name): kind for name, kind in frame.select_dtypes("category").dtypes.items()}
    given, features, taken = load_categories(options.categories), list(saved.model.features), []
    for index, name in saved.model.unlabelled.items():
        if name in kinds and name not in given:
            labels = as_labels(name, kinds[name].categories)
            _check_against_model(saved, index, labels)
            features[index] = replace(features[index], labels=labels)
            taken.append(name)
    if not taken:
        return saved.model
    note(
        f"The labels of {listed(taken)} are taken from the frame's categories. They must be those "
        "of training, in the same order."
    )
    return replace(saved.model, features=tuple(features))


def require_labels(model: Model, saved: "Booster") -> None:
    if not (lacking := model.unlabelled):
        return
    cause = f"The model does not store the labels of {listed(lacking.values())}."
    if saved.release and lacking.keys() & saved.damaged_labels.keys():
        cause = (
            f"xgboost {dotted(saved.release)} damages labels outside ASCII when it saves them, "
            f"so those of {listed(lacking.values())} are lost."
        )
    raise Xgb2SqlError(f"{cause} {how_to_give_labels(lacking.values())}")


def _check_against_model(saved: "Booster", index: int, labels: Sequence[Label]) -> None:
    feature, remains = saved.model.features[index], saved.damaged_labels.get(index)
    stored = feature.labels or remains
    if stored and len(stored) != len(labels):
        raise Xgb2SqlError(
            f"{flag('categories')} lists {len(labels)} labels for {feature.name!r}, and the model "
            f"was trained with {len(stored)}. List them all, in the order of training."
        )
    if feature.labels and feature.labels != labels and set(feature.labels) == set(labels):
        raise Xgb2SqlError(
            f"{flag('categories')} lists the labels of {feature.name!r} in another order than the "
            f"model stores: {listed(feature.labels)}. Leave this feature out of the file."
        )
    if remains and remains not in (
        _damaged(labels),
        tuple(str(x).encode(errors="replace") for x in labels),
    ):
        note(
            f"The labels given for {feature.name!r} do not match what is left of them in the "
            "model. Unless you renamed them on purpose, check their order and spelling."
        )


def _damaged(labels: Sequence[Label]) -> tuple[bytes, ...]:
    """What xgboost 3.1 to 3.3 store for these labels."""
    text = "".join(map(str, labels)).encode(errors="replace")
    offsets = accumulate((len(str(label)) for label in labels), initial=0)
    return tuple(text[start:end] for start, end in pairwise(offsets))


def _check_count(model: Model, index: int) -> None:
    feature = model.features[index]
    sets = [rule.codes for rule in model.rules.get(index, ()) if isinstance(rule, Among)]
    highest = max(frozenset().union(*sets), default=0)
    if feature.labels and highest >= len(feature.labels):
        raise Xgb2SqlError(
            f"{feature.name!r} has {len(feature.labels)} labels, and the model tests code "
            f"{highest}. List every label of the training column in {flag('categories')}."
        )
