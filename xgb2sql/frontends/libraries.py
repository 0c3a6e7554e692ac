"""Which library's front end reads a file or a live object."""

from typing import Any

from xgb2sql.frontends import lightgbm, sklearn_models, xgboost
from xgb2sql.frontends.source import TrainedModel
from xgb2sql.options import ModelOptions


def read_file(content: bytes, origin: str, options: ModelOptions) -> TrainedModel:
    """xgboost's reader comes last, since it also names the files that people give by mistake."""
    if lightgbm.is_model(content):
        return lightgbm.read(content, origin, options)
    return xgboost.read(content, origin, options)


def read_saved(content: bytes, origin: str, options: ModelOptions) -> TrainedModel:
    """A model that a saved predictor holds."""
    if sklearn_models.is_model(content):
        return sklearn_models.read(content)
    return read_file(content, origin, options)


def read_bare(source: Any, options: ModelOptions) -> TrainedModel | None:
    """A model that can go without scikit-learn. None for any other estimator."""
    if lightgbm.is_booster(source) or lightgbm.is_estimator(source):
        return lightgbm.read_live(source, options)
    if xgboost.is_estimator(source) or not hasattr(source, "get_params"):
        return xgboost.read_live(source, options)
    return None


def read_estimator(fitted: Any) -> TrainedModel | None:
    """The estimator at the end of a pipeline, if a front end knows it."""
    if lightgbm.is_estimator(fitted) or xgboost.is_estimator(fitted):
        return read_bare(fitted, ModelOptions())
    return sklearn_models.read_live(fitted)
