"""From files and live objects to the types in ir/. Only this module knows every front end."""

from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

from xgb2sql.common.errors import Xgb2SqlError, flag
from xgb2sql.common.files import read_bytes
from xgb2sql.frontends import saved, xgboost
from xgb2sql.frontends.source import Origin, TrainedModel
from xgb2sql.frontends.xgboost.exports import read_export
from xgb2sql.options import Data, ModelOptions
from xgb2sql.options.model import CodeOptions

ModelSource: TypeAlias = Any  # a path, a Booster, or a fitted estimator or pipeline


def read(
    source: ModelSource, options: ModelOptions, data: Data = None, code: CodeOptions | None = None
) -> Origin:
    code, trained = code or CodeOptions(), None
    if isinstance(source, str | PathLike):
        if exported := read_export(Path(source), options):
            return exported
        content = read_bytes(Path(source))
        if saved.is_predictor(content):
            if code.prepare is not None:
                raise Xgb2SqlError(
                    f"{source} is a saved predictor, which takes no further code. Give "
                    f"{flag('prepare')} with the model itself."
                )
            return saved.read(content, str(source), options)
        trained = xgboost.read(content, str(source), options)
    elif not hasattr(source, "get_params") or xgboost.is_estimator(source):
        trained = xgboost.read_live(source, options)
    if trained and code.prepare is None:
        return Origin((trained.labelled_by(data, options),))
    try:
        from xgb2sql.frontends import sklearn
    except ImportError as error:
        raise Xgb2SqlError(
            f"Pipelines and {flag('prepare')} need {error.name}: pip install pandas scikit-learn"
        ) from None
    return sklearn.read(source, trained, options, code, data, _read_estimator)


def _read_estimator(fitted: Any) -> TrainedModel | None:
    """The estimator at the end of a pipeline, if a front end knows it."""
    return xgboost.read_live(fitted, ModelOptions()) if xgboost.is_estimator(fitted) else None
