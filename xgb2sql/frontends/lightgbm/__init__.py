"""From LightGBM's model.txt and live objects to a Model. Reading needs no LightGBM."""

import re
from dataclasses import replace
from typing import Any

from xgb2sql.common.errors import Xgb2SqlError
from xgb2sql.common.json_files import MALFORMED, as_text
from xgb2sql.frontends.lightgbm.booster import Booster
from xgb2sql.frontends.lightgbm.text import parse
from xgb2sql.frontends.source import classes_of, predicts_by, refuse_dump_options
from xgb2sql.options import ModelOptions


def is_model(content: bytes) -> bool:
    """In any encoding, and whatever stands in front of its first line."""
    return re.search(rb"\btree\s+version=", content[:1000].replace(b"\0", b"")) is not None


def read(content: bytes, origin: str, options: ModelOptions) -> Booster:
    refuse_dump_options(origin, options)
    try:
        booster = Booster.of(parse(as_text(content, origin)), options)
    except (*MALFORMED, RecursionError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)[:200]
        raise Xgb2SqlError(
            f"{origin} is damaged: {cause}. Copy it again, or save it anew from LightGBM."
        ) from None
    return replace(booster, content=content)


def is_estimator(fitted: Any) -> bool:
    return predicts_by(fitted, "lightgbm") and hasattr(fitted, "get_params")


def is_booster(source: Any) -> bool:
    return hasattr(type(source), "model_to_string")


def read_live(source: Any, options: ModelOptions) -> Booster:
    """Like its own predict, it stops at the best iteration unless the options ask for more."""
    if is_estimator(source) and not source.__sklearn_is_fitted__():
        raise Xgb2SqlError(f"The {type(source).__name__} is not fitted. Call fit first.")
    if is_estimator(source) and source.get_params().get("pred_early_stop"):
        raise Xgb2SqlError(
            "With pred_early_stop, predict skips trees for some rows, and the SQL would add them "
            "all. Call set_params(pred_early_stop=False) first."
        )
    live = source.booster_ if is_estimator(source) else source
    text = live.model_to_string(num_iteration=None if options.iterations in (None, "best") else -1)
    booster = read(text.encode(), "The Booster", options)
    classes = classes_of(booster.model, getattr(source, "classes_", None))
    return replace(booster, live=live, classes=classes)
