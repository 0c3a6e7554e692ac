"""From xgboost's files and objects to a Model. Each release's quirks end here."""

from dataclasses import replace
from typing import Any

from xgb2sql.common.errors import Xgb2SqlError
from xgb2sql.common.json_files import MALFORMED
from xgb2sql.frontends.source import classes_of, predicts_by, refuse_dump_options
from xgb2sql.frontends.xgboost.booster import Booster
from xgb2sql.frontends.xgboost.document import read_document
from xgb2sql.frontends.xgboost.dump import read_dump
from xgb2sql.frontends.xgboost.formats import decode, native
from xgb2sql.frontends.xgboost.releases import own_missing
from xgb2sql.options import ModelOptions


def read(data: bytes, origin: str, options: ModelOptions) -> Booster:
    data = native(data)
    try:
        content = decode(data, origin)
        if not isinstance(content, dict):
            return replace(read_dump(content, origin, options), content=data)
        refuse_dump_options(origin, options)
        saved = read_document(content)
    except MALFORMED as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)[:200]
        raise Xgb2SqlError(
            f"{origin} is damaged: {cause}. Copy it again, or save it anew with save_model."
        ) from None
    return replace(saved, content=data).named(options.feature_names)


def is_estimator(fitted: Any) -> bool:
    """Whether it is one of xgboost's scikit-learn estimators, and predicts as they do."""
    return predicts_by(fitted, "xgboost")


def read_live(source: Any, options: ModelOptions) -> Booster:
    """A live object defaults to what its own `predict` does."""
    if hasattr(source, "save_raw"):
        try:
            data = bytes(source.save_raw("ubj"))
        except ValueError:
            raise Xgb2SqlError("The Booster holds no model. Train or load one first.") from None
        return replace(read(data, "The Booster", options), stops_at_best=False)
    if not hasattr(source, "get_booster"):
        raise Xgb2SqlError(
            f"Cannot compile a {type(source).__name__}. Pass a path, a Booster, a fitted "
            "estimator or pipeline, or a list of those to average."
        )
    if not source.__sklearn_is_fitted__():
        raise Xgb2SqlError(f"The {type(source).__name__} is not fitted. Call fit first.")
    saved = read(bytes(source.get_booster().save_raw("ubj")), "The estimator", options)
    return replace(
        saved,
        model=saved.model.with_missing(own_missing(source.missing)),
        classes=classes_of(saved.model, getattr(source, "classes_", None)),
    )
