"""From files and live objects to the types in ir/."""

from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

from xgb2sql.common.errors import Xgb2SqlError, flag
from xgb2sql.common.files import read_bytes
from xgb2sql.frontends import libraries, saved
from xgb2sql.frontends.source import Origin
from xgb2sql.frontends.xgboost.exports import read_export
from xgb2sql.options import Data, ModelOptions
from xgb2sql.options.model import CodeOptions

ModelSource: TypeAlias = Any  # a path, a Booster, a fitted estimator or pipeline, or a list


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
        trained = libraries.read_file(content, str(source), options)
    elif isinstance(folds := getattr(source, "__dict__", {}).get("boosters", source), list | tuple):
        source = list(map(_member, folds))  # the user's list, or the folds of lightgbm.cv
    else:
        trained = libraries.read_bare(source, options)
    if trained and code.prepare is None:
        return Origin((trained.labelled_by(data, options),))
    try:
        from xgb2sql.frontends import sklearn
    except ImportError as error:
        raise Xgb2SqlError(
            f"Pipelines and {flag('prepare')} need {error.name}: pip install pandas scikit-learn"
        ) from None
    return sklearn.read(source, trained, options, code, data, libraries.read_estimator)


def _member(source: ModelSource) -> Any:
    """One of the models to average: an estimator as it is, and a file or a Booster as read."""
    if isinstance(source, str | PathLike):
        if saved.is_predictor(content := read_bytes(Path(source))):
            raise Xgb2SqlError(f"{source} is a saved predictor. To average, list the models.")
        return libraries.read_file(content, str(source), ModelOptions())
    return source if hasattr(source, "get_params") else libraries.read_bare(source, ModelOptions())
