"""Read a fitted scikit-learn object, or the user's function, around another front end's models."""

import inspect
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import sklearn

from xgb2sql.common.errors import Xgb2SqlError, flag
from xgb2sql.frontends.sklearn.average import Average
from xgb2sql.frontends.sklearn.oracle import StockOracle, stock_sample
from xgb2sql.frontends.sklearn.traced_oracle import TracedOracle, traced_sample
from xgb2sql.frontends.sklearn.wrappers import Scores, Steps, Unwrapper
from xgb2sql.frontends.source import Oracle, Origin, Pipeline, TrainedModel, own_classes
from xgb2sql.ir.formulas import Formulas
from xgb2sql.ir.scorer import Scorer
from xgb2sql.options import Data, ModelOptions
from xgb2sql.options.model import CodeOptions
from xgb2sql.preparation import stock
from xgb2sql.preparation.estimators import RELEASE, Member, OwnCodeError, quietly
from xgb2sql.preparation.schema import Prepared
from xgb2sql.preparation.tracing import TracedCode, trace

OLDEST_RELEASE = (1, 6)


def read(
    fitted: Any,
    bare: TrainedModel | None,
    options: ModelOptions,
    code: CodeOptions,
    data: Data,
    read_estimator: Callable[[Any], TrainedModel | None],
) -> Origin:
    """`bare` is what another front end made of `fitted`, if that is only a model."""
    if RELEASE < OLDEST_RELEASE:
        raise Xgb2SqlError(
            f"Pipelines need scikit-learn 1.6 or later, and this is {sklearn.__version__}. "
            "Upgrade it, and fit again."
        )
    front, unwrapper = _steps_in(code.prepare), Unwrapper(read_estimator, data)
    with quietly():
        fitted = Average(fitted) if isinstance(fitted, list) else fitted
        if bare:
            bare = unwrapper.behind(front, bare)
            # Options may change what the model predicts, and then its own predict cannot judge.
            is_as_fitted = (
                hasattr(fitted, "get_params") and options.missing is options.iterations is None
            )
            is_as_fitted &= options.offset is None or bare.takes_base_margin
            unwrapper.models.append(bare)
            unwrapper.members.append(
                Member(fitted if is_as_fitted else None, bare.configured(options), front, "")
            )
        formulas, cut, _ = Scores() if bare else unwrapper.scores(front, fitted, "")
        members, models = unwrapper.members, tuple(unwrapper.models)
        found = _prepared(members, front, options, code, data)

    oracle: Callable[[Scorer, Data], Oracle]
    if isinstance(found, Prepared):
        columns, remarks = tuple(raw.column for raw in found.schema.columns), tuple[str, ...]()
        oracle = partial(StockOracle, fitted, members, models, found)
        sample = partial(stock_sample, found, data)
    else:
        columns, remarks = found.columns, found.remarks
        oracle = partial(TracedOracle, fitted, members, models, found.caller)
        sample = partial(traced_sample, found.caller)
    classes, ensemble = own_classes(getattr(fitted, "classes_", None)), unwrapper.ensemble
    if ensemble and ensemble.classifies:  # no one member knows how many there are
        classes = classes or tuple(range(max(len(formulas or ()), 2)))
    pipeline = Pipeline(
        columns=columns,
        types=found.types,
        preparation=found.preparation,
        feature_names=found.feature_names,
        postprocessing=Formulas(tuple(formulas), tuple(unwrapper.postprocessor.shared))
        if formulas
        else None,
        classes=classes,
        cut=cut,
        kind="Python code" if bare else type(fitted).__name__,
        samplers=tuple(dict.fromkeys(unwrapper.samplers)),
        remarks=remarks,
        is_bare=bare is not None,
        ensemble=ensemble,
    )
    return Origin(models, pipeline, oracle, sample=sample)


def _prepared(
    members: Sequence[Member], front: Steps, options: ModelOptions, code: CodeOptions, data: Data
) -> Prepared | TracedCode:
    """Stock steps are read from their fitted state. Any code of the user's is traced."""
    if code.prepare is None:
        try:
            return stock.prepare(members, options.feature_names, data)
        except OwnCodeError:
            if data is None:
                raise
    return trace(members, len(front), options, data, code.freeze)


def _steps_in(prepare: Any) -> Steps:
    steps = prepare if isinstance(prepare, list | tuple) else [] if prepare is None else [prepare]
    if prepare is not None and not (
        steps and all(callable(x) or hasattr(x, "transform") for x in steps)
    ):
        raise Xgb2SqlError(
            f"{flag('prepare')} cannot be this {type(prepare).__name__}. Give a function from raw "
            "rows to the model's input, a fitted transformer, or a list of those."
        )
    # A method that is already bound would go past the trace.
    unbound = (
        x.__self__ if inspect.ismethod(x) and x.__name__ == "transform" else x for x in steps
    )
    return tuple(("prepare", step) for step in unbound)
