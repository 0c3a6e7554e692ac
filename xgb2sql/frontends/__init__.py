"""From files and live objects to the types in ir/."""

from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

from xgb2sql.common.files import read_bytes
from xgb2sql.frontends import saved, xgboost
from xgb2sql.frontends.source import Origin
from xgb2sql.frontends.xgboost.bundles import refuse_folder
from xgb2sql.frontends.xgboost.labels import labelled_by
from xgb2sql.options import Data, ModelOptions

ModelSource: TypeAlias = Any  # a path, a Booster, or a fitted estimator or pipeline


def read(source: ModelSource, options: ModelOptions, data: Data = None) -> Origin:
    if isinstance(source, str | PathLike):
        refuse_folder(Path(source))
        content = read_bytes(Path(source))
        if saved.is_predictor(content):
            return saved.read(content, str(source), options)
        booster = xgboost.read(content, str(source), options)
    elif hasattr(source, "get_params") and not _is_plain_xgboost(source):
        from xgb2sql.frontends import sklearn

        return sklearn.read(source, options, data)
    else:
        booster = xgboost.read_live(source, options)
    return Origin((labelled_by(data, booster, options),))


def _is_plain_xgboost(estimator: Any) -> bool:
    methods = (getattr(type(estimator), name, None) for name in ("predict", "predict_proba"))
    modules = {getattr(method, "__module__", "") for method in methods if method}
    return bool(modules) and all(module.startswith("xgboost.") for module in modules)
