"""Read a fitted scikit-learn object that has xgboost inside.

graph.py follows the columns through the steps, and wrappers.py through the objects around the
trees. asking.py then calls the steps to find where their results change, and preparation.py
writes that down as formulas.
"""

import copy
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import sklearn
from scipy import sparse

from xgb2sql.common.errors import Xgb2SqlError, flag, note
from xgb2sql.frontends.sklearn.oracle import PipelineOracle
from xgb2sql.frontends.sklearn.wrappers import Unwrapper
from xgb2sql.frontends.source import Origin, Pipeline, TrainedModel, own_classes
from xgb2sql.ir.formulas import Formulas, Preparation
from xgb2sql.options import Data, ModelOptions
from xgb2sql.passes.sparse import sparse_features
from xgb2sql.preparation.columns import raw_columns
from xgb2sql.preparation.estimators import RELEASE, quietly
from xgb2sql.preparation.features import prepare
from xgb2sql.preparation.graph import Graph
from xgb2sql.preparation.schema import Schema, sample_of, shown_columns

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
        unwrapper = Unwrapper(graph := Graph(), read_estimator)
        formulas, cut = unwrapper.scores(graph.raw, copy.deepcopy(fitted), "")
        members, sample = unwrapper.members, sample_of(data)
        names = _names(graph, options.feature_names, sample)
        shown = shown_columns(sample, names, bool(graph.names))
        columns = list(raw_columns(graph, members, names, shown))
        schema = Schema(columns, bool(graph.names), sparse.issparse(data))
        preparation = prepare(graph, schema, members)

    _refuse_dates(preparation, names, shown)
    if not schema.is_sparse and not graph.names and sparse_features(members[0].model):
        note(
            "This pipeline seems to have been fitted on a sparse matrix, in which xgboost takes 0 "
            "for missing. If so, the scores are wrong unless you pass that matrix as "
            f"{flag('data')}."
        )

    pipeline = Pipeline(
        columns=tuple(raw.column for raw in schema.columns),
        preparation=preparation,
        feature_names=tuple(s.source.name for member in members for s in member.node.signals),
        finish=Formulas(tuple(formulas), tuple(unwrapper.finisher.shared)) if formulas else None,
        classes=own_classes(getattr(fitted, "classes_", None)),
        cut=cut,
        kind=type(fitted).__name__,
        types=tuple(_types(graph, schema, shown)),
        samplers=tuple(dict.fromkeys(graph.samplers)),
    )
    usual = [signal.source.usual for signal in graph.raw.signals]
    oracle = partial(PipelineOracle, fitted, members, unwrapper.models[0], schema, usual)
    return Origin(tuple(unwrapper.models), pipeline, oracle)


def _names(graph: Graph, given: Sequence[str] | None, sample: Any) -> list[str]:
    count = len(graph.raw.signals)
    if given is None and sample is not None and sample.shape[1] == count and not graph.names:
        given = list(sample) if all(isinstance(name, str) for name in sample) else None
    names = graph.names or list(given or (f"f{index}" for index in range(count)))
    if given is not None and (list(given) != names or len(set(names)) != count):
        raise Xgb2SqlError(
            f"{flag('feature_names')} must name the pipeline's {count:,} raw columns, each once "
            f"and in the order of training. To read one from another column, use {flag('columns')}."
        )
    for signal, name in zip(graph.raw.signals, names, strict=True):
        signal.source.name = name
    return names


def _types(graph: Graph, schema: Schema, shown: list[Any]) -> Iterator[str | None]:
    """None where float64 is assumed, and a step computes, so that float32 would round otherwise."""
    computed = {s.source for use in graph.uses for s in use.after.signals if not s.is_raw}
    computed |= {s.source for use in graph.uses if use.step.mixture for s in use.before.signals}
    for signal, raw, own in zip(graph.raw.signals, schema.columns, shown, strict=True):
        is_assumed = own is None and raw.dtype == "float64" and signal.source in computed
        yield None if is_assumed else raw.dtype


def _refuse_dates(preparation: Preparation, names: list[str], shown: list[Any]) -> None:
    for index in sorted(preparation.inputs_of(preparation.results)):
        if shown[index] is not None and shown[index].dtype.kind in "mM":
            raise Xgb2SqlError(
                f"{names[index]!r} holds dates or durations, which the pipeline reads as counts of "
                "some unit. Make it a number, in the table and for training."
            )
