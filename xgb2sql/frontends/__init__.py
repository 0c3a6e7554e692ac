"""From files and live objects to the types in ir/. Only this module knows every front end."""

from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

from xgb2sql.common.files import read_bytes
from xgb2sql.frontends import saved, xgboost
from xgb2sql.frontends.source import Origin, TrainedModel
from xgb2sql.frontends.xgboost.exports import read_export
from xgb2sql.options import Data, ModelOptions

ModelSource: TypeAlias = Any  # a path, a Booster, or a fitted estimator or pipeline


def read(source: ModelSource, options: ModelOptions, data: Data = None) -> Origin:
    if isinstance(source, str | PathLike):
        if exported := read_export(Path(source), options):
            return exported
        content = read_bytes(Path(source))
        if saved.is_predictor(content):
            return saved.read(content, str(source), options)
        trained = xgboost.read(content, str(source), options)
    elif hasattr(source, "get_params") and not xgboost.is_estimator(source):
        from xgb2sql.frontends import sklearn

        return sklearn.read(source, options, data, _read_estimator)
    else:
        trained = xgboost.read_live(source, options)
    return Origin((trained.labelled_by(data, options),))


def _read_estimator(fitted: Any) -> TrainedModel | None:
    """The estimator at the end of a pipeline, if a front end knows it."""
    return xgboost.read_live(fitted, ModelOptions()) if xgboost.is_estimator(fitted) else None
