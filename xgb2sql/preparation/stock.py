"""A pipeline of stock steps, which needs no rows to be understood.

graph.py follows the columns through the steps, and columns.py works out their raw types. search.py
then calls the steps to find where their results change, and features.py writes that as formulas.
"""

import copy
from collections.abc import Iterator, Sequence
from typing import Any

from xgb2sql.common.errors import Xgb2SqlError, flag, note
from xgb2sql.common.text import listed
from xgb2sql.ir.columns import Column
from xgb2sql.ir.formulas import Preparation
from xgb2sql.options import Data
from xgb2sql.passes.sparse import sparse_features
from xgb2sql.preparation.columns import raw_columns
from xgb2sql.preparation.estimators import Member, refusal
from xgb2sql.preparation.features import FeatureBuilder
from xgb2sql.preparation.graph import Graph, ModelInput, Table
from xgb2sql.preparation.schema import (
    Prepared,
    RawColumn,
    Schema,
    as_pandas,
    layout_for,
    read,
    shown_columns,
)


def prepare(members: Sequence[Member], given: Sequence[str] | None, data: Data) -> Prepared:
    """`given` names the raw columns of a pipeline that was fitted on an array."""
    graph = Graph()
    sample = as_pandas(rows := read(data))
    inputs = list(_model_inputs(graph, members, [*(given or ()), *getattr(sample, "columns", ())]))
    names = _names(graph, given, sample)
    untyped = Schema([RawColumn(Column(name)) for name in names], named := bool(graph.names))
    if (taken := untyped.as_taken(rows, members[0].predict)) is not rows:
        rows = sample = taken
    shown = shown_columns(sample, names, named)
    schema = Schema(list(raw_columns(graph, inputs, names, shown)), named, layout_for(rows, named))
    schema = schema.with_integers_of(rows)
    builder = FeatureBuilder(graph, schema)
    preparation = builder.preparation(inputs)

    _refuse_dates(preparation, names, shown)
    if schema.layout in ("polars", "arrow") and (trained := _knowing_nan(graph)):
        note(
            f"Training had NaN for a missing label in {listed(trained)}, but a table of polars or "
            "Arrow gives None, which the pipeline takes for an unseen label. The SQL does the "
            f"same with NULL. If you predict from pandas, pass that frame as {flag('data')}."
        )
    model = members[0].model
    may_be_sparse = model.library.sparse_is_missing and schema.layout != "sparse"
    if may_be_sparse and not graph.names and sparse_features(model):
        note(
            "This pipeline seems to have been fitted on a sparse matrix, in which xgboost takes 0 "
            "for missing. If so, the scores are wrong unless you pass that matrix as "
            f"{flag('data')}."
        )
    return Prepared(
        schema,
        preparation,
        feature_names=tuple(column.domain.name for each in inputs for column, _ in each.pairs),
        types=tuple(_types(graph, schema, shown)),
        typical=[column.domain.typical for column in graph.raw.columns],
        width=builder.width,
    )


def _model_inputs(
    graph: Graph, members: Sequence[Member], shown: Sequence[object]
) -> Iterator[ModelInput]:
    """Several models may share their first steps, and then share those steps' tables."""
    tables: dict[tuple[Table, int], Table] = {}
    for member in members:
        table = graph.raw
        for place, step in member.steps:
            if (key := (table, id(step))) not in tables:
                tables[key] = graph.through(table, copy.deepcopy(step), place)
            table = tables[key]
        if table is graph.raw:
            known = [
                name for other in members if not other.steps for name in other.feature_names or ()
            ]
            # The last spelling wins: the user's own, or else one that has kept its spaces.
            names = member.names_among([*sorted(known, key=lambda name: " " in name), *shown])
            graph.start(table, names, len(member.model.features))
            _require_same_columns(graph, member, names)
        yield ModelInput(member, table)


def _require_same_columns(graph: Graph, member: Member, names: list[str] | None) -> None:
    is_same = not names or not graph.names or names == graph.names
    if not is_same or len(member.model.features) != len(graph.raw.columns):
        raise refusal(
            member.estimator,
            member.place,
            "it takes other columns than the first model, or takes them in another order",
            "Put each model in a Pipeline that selects its columns from the same table.",
        )


def _names(graph: Graph, given: Sequence[str] | None, sample: Any) -> list[str]:
    count = len(graph.raw.columns)
    if given is None and sample is not None and sample.shape[1] == count and not graph.names:
        given = list(sample) if all(isinstance(name, str) for name in sample) else None
    names = graph.names or list(given or (f"f{index}" for index in range(count)))
    if given is not None and (list(given) != names or len(set(names)) != count):
        raise Xgb2SqlError(
            f"{flag('feature_names')} must name the pipeline's {count:,} raw columns, each once "
            f"and in the order of training. To read one from another column, use {flag('columns')}."
        )
    for column, name in zip(graph.raw.columns, names, strict=True):
        column.domain.name = name
    return names


def _types(graph: Graph, schema: Schema, shown: list[Any]) -> Iterator[str | None]:
    """None where float64 is assumed, and a step computes, so that float32 would round otherwise."""
    steps = [applied for applied in graph.applied if applied.step.origins]
    computed = {c.domain for _, _, after in steps for c in after.columns if not c.is_raw}
    computed |= {c.domain for step, before, _ in steps if step.mixing for c in before.columns}
    for column, raw, own in zip(graph.raw.columns, schema.columns, shown, strict=True):
        is_assumed = own is None and raw.dtype == "float64" and column.domain in computed
        yield None if is_assumed else raw.dtype


def _knowing_nan(graph: Graph) -> list[str]:
    """The raw columns of text in which an encoder has NaN as a label."""
    return [
        column.domain.name
        for step, before, _ in graph.applied
        for position, labels in step.labels.items()
        if step.on_training_values and (column := before.columns[position]).is_raw
        if column.domain.labels and any(isinstance(x, float) and x != x for x in labels)
    ]


def _refuse_dates(preparation: Preparation, names: list[str], shown: list[Any]) -> None:
    for index in sorted(preparation.inputs_of(preparation.results)):
        if shown[index] is not None and shown[index].dtype.kind in "mM":
            raise Xgb2SqlError(
                f"{names[index]!r} holds dates or durations, which the pipeline reads as counts of "
                "some unit. Make it a number, in the table and for training."
            )
