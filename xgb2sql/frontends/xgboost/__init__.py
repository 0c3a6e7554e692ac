"""From xgboost's files and objects to a Model. Each release's quirks end here."""

from dataclasses import replace
from typing import Any

from xgb2sql.common.errors import Xgb2SqlError, flag
from xgb2sql.common.json_files import MALFORMED
from xgb2sql.frontends.xgboost.booster import Booster
from xgb2sql.frontends.xgboost.document import classes_of, read_document
from xgb2sql.frontends.xgboost.dump import read_dump
from xgb2sql.frontends.xgboost.features import with_names
from xgb2sql.frontends.xgboost.formats import decode, native
from xgb2sql.frontends.xgboost.releases import own_missing
from xgb2sql.options import ModelOptions


def read(data: bytes, origin: str, options: ModelOptions) -> Booster:
    data = native(data)
    try:
        content = decode(data, origin)
        if not isinstance(content, dict):
            return replace(read_dump(content, origin, options), content=data)
        given = options.objective, options.base_score, options.num_class, options.num_parallel_tree
        if any(option is not None for option in given):
            raise Xgb2SqlError(
                f"{origin} records its own objective and intercept. Leave out {flag('objective')}, "
                f"{flag('base_score')}, {flag('num_class')} and {flag('num_parallel_tree')}, which "
                "are for dumps."
            )
        saved = read_document(content)
    except MALFORMED as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)[:200]
        raise Xgb2SqlError(
            f"{origin} is damaged: {cause}. Copy it again, or save it anew with save_model."
        ) from None
    return with_names(replace(saved, content=data), options.feature_names)


def is_estimator(fitted: Any) -> bool:
    """Whether it is one of xgboost's scikit-learn estimators, and predicts as they do."""
    methods = (getattr(type(fitted), name, None) for name in ("predict", "predict_proba"))
    modules = {getattr(method, "__module__", "") for method in methods if method}
    return bool(modules) and all(module.startswith("xgboost.") for module in modules)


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
            f"Cannot compile a {type(source).__name__}. Pass a path, an xgboost Booster or a "
            "fitted scikit-learn estimator or pipeline that has xgboost inside."
        )
    if not source.__sklearn_is_fitted__():
        raise Xgb2SqlError(f"The {type(source).__name__} is not fitted. Call fit first.")
    saved = read(bytes(source.get_booster().save_raw("ubj")), "The estimator", options)
    return replace(
        saved,
        model=saved.model.with_missing(own_missing(source.missing)),
        classes=classes_of(saved.model, getattr(source, "classes_", None)),
    )
