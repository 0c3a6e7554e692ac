"""Fitted transformers that the code calls, by hand or inside a pipeline."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd
from pandas import DataFrame

from xgb2sql.common.errors import Xgb2SqlError
from xgb2sql.ir.columns import Column
from xgb2sql.ir.expressions import rebuilt
from xgb2sql.ir.formulas import NULL, Call, Formula, Function, Input, Lookup, StepFunction
from xgb2sql.ir.model import Model
from xgb2sql.preparation.estimators import (
    PIPELINES,
    TRANSFORMING,
    is_library,
    kind_of,
    passes_through,
    steps_of,
    transformed,
)
from xgb2sql.preparation.features import FeatureBuilder
from xgb2sql.preparation.graph import KNOWN, Graph, TableColumn, selected_positions
from xgb2sql.preparation.schema import RawColumn, Schema, dtype_of
from xgb2sql.preparation.tracing.labels import as_number, known_labels, listed, looked_up, piecewise
from xgb2sql.preparation.tracing.standin import COMPOSED, StandIn, escaped, frozen, real_of
from xgb2sql.preparation.tracing.tables import Traced, checked, columns_in
from xgb2sql.preparation.tracing.trace import CURRENT, Refusal, UntraceableError
from xgb2sql.preparation.tracing.values import (
    UNSEEN,
    Value,
    call,
    first_refused,
    refused,
    require,
    stepped,
)

BY_LABEL = ("sklearn.LabelEncoder", "sklearn.LabelBinarizer")
OWN = {*KNOWN, *BY_LABEL, "sklearn.DictVectorizer"}
# The stock steps' arithmetic, as the functions that are guarded against every input.
GUARDED: dict[Function, Function] = {"sum": "add", "subtract": "sub", "multiply": "mul"}
GUARDED |= {"divide": "div", "exp": "exponential", "ln": "log"}


def transform(real: Any, fitted: Any, table: Traced) -> Traced:
    trace = CURRENT.get()
    if id(fitted) in trace.refitted and not frozen(fitted):
        reason = (
            f"it fits the {type(fitted).__name__} on the batch, so a row's score would depend on "
            "other rows"
        )
        remedy = (
            "Call transform on the one from training, or pass freeze=True with the training rows "
            "as data."
        )
        raise UntraceableError(reason, remedy)
    if not is_library(type(fitted).__module__):  # a subclass has called super().transform
        fitted = copy.copy(fitted)
        fitted.__class__ = next(k for k in type(fitted).__mro__ if is_library(k.__module__))
    if (kind := kind_of(fitted, OWN, TRANSFORMING)) is None:
        raise UntraceableError(f"xgb2sql does not know the {type(fitted).__name__}")
    trace.kept = table.known_rows.kept
    if kind in BY_LABEL:
        values = [_encoded(fitted, table.values[0], i) for i in range(real.size // len(real))]
    elif kind == "sklearn.DictVectorizer":
        values = [_vectorized(fitted, table.by_name, name) for name in fitted.feature_names_]
    else:
        try:
            values = _stock(fitted, table)
        except Xgb2SqlError as error:
            values = _piece_by_piece(kind, fitted, StandIn(table), error)
    return Traced(
        real,
        [checked(x, c, table.known_rows) for x, c in zip(values, columns_in(real), strict=True)],
        table.known_rows,
    )


def _piece_by_piece(kind: str, fitted: Any, table: StandIn, error: Xgb2SqlError) -> list[Value]:
    """For a container that holds the user's own code."""
    if kind in PIPELINES:
        return _values(transformed(table, (step for _, step in steps_of(fitted.steps, ""))))
    if kind == "sklearn.FrozenEstimator":
        return _values(fitted.estimator.transform(table))
    if kind == "sklearn.FunctionTransformer" and fitted.func:
        given = np.asarray(table) if fitted.validate else table
        return _values(fitted.func(given, **(fitted.kw_args or {})))
    if kind == "sklearn.FeatureUnion":
        branches = [(name, branch, table.copy()) for name, branch in fitted.transformer_list]
    elif kind == "sklearn.ColumnTransformer":
        branches = [
            (n, branch, _selected(fitted, table, columns))
            for n, branch, columns in fitted.transformers_
        ]
    else:
        raise UntraceableError(str(error).partition(": ")[2].rstrip(".") or str(error), "")
    values: list[Value] = []
    for name, branch, given in branches:
        if not (isinstance(branch, str) and branch == "drop") and given._xgb_traced.values:
            weight = (fitted.transformer_weights or {}).get(name)
            own = _values(given if passes_through(branch) else branch.transform(given))
            values += own if weight is None else [x * weight for x in own]
    return values


def _selected(fitted: Any, table: StandIn, columns: Any) -> Any:
    positions = selected_positions(fitted, columns)
    chosen = positions[0] if isinstance(columns, str | int) else positions
    if not isinstance(table, DataFrame):
        return table[:, chosen]
    names = getattr(fitted, "feature_names_in_", np.array(table.columns))[chosen]
    return table[names if isinstance(chosen, int) else list(names)].copy()


def _values(result: Any) -> list[Value]:
    if type(result) is not StandIn:
        trace = CURRENT.get()
        trace.accounted_for = len(trace.escapes)
        refusal = trace.escapes[-1] if trace.escapes else Refusal.here("a step ignores its input")
        return Traced.refused(result, refusal).values
    return list(result._xgb_traced.values)


def _stock(fitted: Any, table: Traced) -> list[Value]:
    """The formulas that a pipeline of this one step would get, applied to the traced columns."""
    graph, given = Graph(), table.values
    output = graph.through(graph.raw, copy.deepcopy(fitted), "")
    if graph.names and isinstance(table.real, DataFrame):
        # A ColumnTransformer does without the columns that it drops.
        given = [table.by_name.get(name, Value(0.0)) for name in graph.names]
    if len(given) != len(graph.raw.columns):
        raise Xgb2SqlError("it was never fitted")
    for step, before, _ in graph.applied:
        for position, labels in step.labels.items():
            if (column := before.columns[position]).is_raw and step.on_training_values:
                index = graph.raw.columns.index(_root(column))
                try:
                    CURRENT.get().inputs.mention(given[index], labels)
                except UntraceableError as error:
                    given = [
                        *given[:index],
                        refused(error),
                        *given[index + 1 :],
                    ]

    names = graph.names or [f"f{index}" for index in range(len(given))]
    inputs = list(map(_Input, names, given))
    builder = FeatureBuilder(graph, Schema([x.raw_column for x in inputs], bool(graph.names)))

    def translated(formula: Formula) -> Value:
        (value,) = rebuilt([formula], builder.shared, partial(_substituted, inputs))
        return value  # type: ignore[no-any-return]

    def as_feature(column: TableColumn, model: Model, index: int) -> Value:
        return translated(builder.stepped(column, model, index))

    def value(column: TableColumn) -> Value:
        domain = column.domain
        if domain.labels:  # its values may be labels again, as after an imputer
            results: list[Any] = [None] * len(domain.possible)
            for piece, result in zip(
                domain.usable, builder.on_pieces(column.table)(column), strict=True
            ):
                results[piece] = result
            return inputs[_root(column).position].by_piece(results, domain.examples[-2])
        try:
            return translated(builder.value(column))
        except Xgb2SqlError as error:
            refusal = Refusal.here(str(error).rpartition(": ")[2].rstrip("."), "")
            return Value(refusal=refusal, as_feature=partial(as_feature, column))

    for formula in builder.required():
        require(~translated(formula).is_missing())
    return list(map(value, output.columns))


@dataclass
class _Input:
    """A traced column, as the raw column of a stock step."""

    name: str
    value: Value

    def __post_init__(self) -> None:
        x = self.value
        self.texts = [
            label for label in x.labels or () if isinstance(label, str) and label != UNSEEN
        ]
        if x.kind in "mM":
            self.value = Value(refusal=Refusal.here("a fitted step takes a time for a number"))
        elif x.labels is not None and not x.unseen and not self.texts:
            self.value = as_number(x)
        elif x.edits:
            self.value = replace(known_labels(x), dtype=x.dtype)

    @property
    def raw_column(self) -> RawColumn:
        x = self.value
        if x.labels is not None:
            null = None if x.null is None else math.nan
            return RawColumn(
                Column(self.name, "category", tuple(self.texts or [""])), "object", null
            )
        dtype = dtype_of(pd.Series([], dtype=x.dtype))
        return RawColumn(Column(self.name, "boolean" if x.kind == "b" else "number"), dtype)

    def by_piece(self, results: Sequence[Any], stand_in_for_unseen: Any = None) -> Value:
        """From a result for each label, then for an unseen one, and then for a missing one."""
        *known, unseen, missing = results
        if isinstance(unseen, str) and unseen == stand_in_for_unseen:
            unseen = UNSEEN
        by_label, x = dict(zip(self.texts, known, strict=False)), self.value
        found = listed(x, [*(by_label.get(label, unseen) for label in x.labels or ()), missing])
        return replace(found, unseen=x.unseen) if UNSEEN in (found.labels or ()) else found


def _substituted(inputs: Sequence[_Input], formula: Formula, parts: list[Value]) -> Value:
    match formula:
        case Input():
            return inputs[formula.index].value
        case Lookup():
            results = *formula.values, formula.when_unseen, formula.when_missing
            return inputs[formula.source.index].by_piece(results)
        case StepFunction():
            *values, missing = (
                NULL if y is None else y for y in (*formula.values, formula.when_missing)
            )
            return stepped(parts[0], formula.cuts, values, missing)
        case Call("sum"):
            return reduce(Value.__add__, parts)
        case Call():
            return call(GUARDED.get(formula.function, formula.function), *parts)
    return Value(formula)


def _root(column: TableColumn) -> TableColumn:
    while column.parent:
        column = column.parent
    return column


def _encoded(encoder: Any, x: Value, position: int) -> Value:
    def encode(labels: Any) -> Any:
        return np.reshape(encoder.transform(labels), (len(labels), -1))[:, position]

    return first_refused([x]) or piecewise(encode, x, encoder.classes_)


def _vectorized(vectorizer: Any, columns: dict[Any, Value], name: str) -> Value:
    """A text becomes the feature column=text, and anything else, NaN too, is the feature column."""
    column, _, label = name.partition(vectorizer.separator)
    x = columns.get(name) or columns.get(column, Value(0.0))
    if x.labels is None or x.refusal:
        return replace(x, stores_zero=True) if name in columns or x.refusal else Value(0.0)
    if name in columns:
        return call("where", x.is_missing(), NULL, 0)
    return looked_up(lambda labels: labels.astype(object) == label, x, naming=[label])


def _to_dict(stand_in: StandIn, orient: str = "dict") -> Any:
    """The records stay a stand-in, for a DictVectorizer. Any other use leaves the trace."""
    if orient != "records":
        return escaped(stand_in, "to_dict").to_dict(*[orient] * isinstance(stand_in, DataFrame))
    table = stand_in._xgb_traced
    return StandIn(
        Records(
            real_of(stand_in).to_dict("records"), table.values, table.rows, names=list(table.real)
        )
    )


@dataclass(eq=False)
class Records(Traced):
    names: Sequence[Any] = ()

    @property
    def by_name(self) -> dict[Any, Value]:
        return dict(zip(self.names, self.values, strict=True))


COMPOSED["to_dict"] = _to_dict
