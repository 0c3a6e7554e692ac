"""Read a fitted scikit-learn object that has models of another front end inside."""

from collections.abc import Callable
from functools import partial
from typing import Any

import sklearn

from xgb2sql.common.errors import Xgb2SqlError
from xgb2sql.frontends.sklearn.oracle import PipelineOracle
from xgb2sql.frontends.sklearn.wrappers import Unwrapper
from xgb2sql.frontends.source import Origin, Pipeline, TrainedModel, own_classes
from xgb2sql.ir.formulas import Formulas
from xgb2sql.options import Data, ModelOptions
from xgb2sql.preparation import stock
from xgb2sql.preparation.estimators import RELEASE, quietly

OLDEST_RELEASE = (1, 6)


def read(
    fitted: Any,
    options: ModelOptions,
    data: Data,
    read_estimator: Callable[[Any], TrainedModel | None],
) -> Origin:
    if RELEASE < OLDEST_RELEASE:
        raise Xgb2SqlError(
            f"Pipelines need scikit-learn 1.6 or later, and this is {sklearn.__version__}. "
            "Upgrade it, and fit again."
        )
    with quietly():
        unwrapper = Unwrapper(read_estimator)
        formulas, cut = unwrapper.scores((), fitted, "")
        prepared = stock.prepare(unwrapper.members, options.feature_names, data)
    shared = tuple(unwrapper.postprocessor.shared)
    pipeline = Pipeline(
        columns=tuple(raw.column for raw in prepared.schema.columns),
        types=prepared.types,
        preparation=prepared.preparation,
        feature_names=prepared.feature_names,
        finish=Formulas(tuple(formulas), shared) if formulas else None,
        classes=own_classes(getattr(fitted, "classes_", None)),
        cut=cut,
        kind=type(fitted).__name__,
        samplers=tuple(dict.fromkeys(unwrapper.samplers)),
    )
    oracle = partial(PipelineOracle, fitted, unwrapper.members, unwrapper.models[0], prepared)
    return Origin(tuple(unwrapper.models), pipeline, oracle)
