"""From the table that the traced code hands to a model, to a Preparation."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from xgb2sql.common.errors import Xgb2SqlError, flag, note
from xgb2sql.common.text import counted, listed
from xgb2sql.ir.columns import Column
from xgb2sql.ir.features import as_seen
from xgb2sql.ir.formulas import NULL, Call, Formula, Lookup, Preparation, StepFunction
from xgb2sql.ir.model import Feature, Model
from xgb2sql.preparation.estimators import Member
from xgb2sql.preparation.schema import is_narrow, numpy_type
from xgb2sql.preparation.tracing import dummies
from xgb2sql.preparation.tracing.calls import Caller
from xgb2sql.preparation.tracing.labels import as_number, piecewise
from xgb2sql.preparation.tracing.samples import samples_of
from xgb2sql.preparation.tracing.standin import StandIn, frozen, real_of
from xgb2sql.preparation.tracing.tables import Traced, checked, columns_in
from xgb2sql.preparation.tracing.trace import CURRENT, FREEZE, Refusal, UntraceableError
from xgb2sql.preparation.tracing.values import Value, all_of, call, only_if, refused, require, where

MAX_UNKNOWN_SHARE = 0.2


@dataclass(frozen=True)
class TracedCode:
    columns: tuple[Column, ...]
    types: tuple[str, ...]
    preparation: Preparation
    feature_names: tuple[str, ...]
    remarks: tuple[str, ...]
    caller: Caller


def features_of(member: Member, result: Any) -> list[Value]:
    """The Value of each of the model's features. One that the model does not use is 0."""
    trace, model = CURRENT.get(), member.model
    table = result._xgb_traced if type(result) is StandIn else None
    if getattr(real := real_of(result), "ndim", None) != 2:
        raise Xgb2SqlError(
            f"The code in front of the model returns a {type(real).__name__}. Make it return just "
            "the model's input: a DataFrame, or an array with a column for each feature."
        )
    if table is None:
        reason = "it returns something that does not come from the rows that it was given"
        return [Value(refusal=trace.escapes[-1] if trace.escapes else Refusal.here(reason))]
    # Such a model raises an error on some values, even in a feature that it does not use.
    features, is_choosy = [], model.library.largest < math.inf
    takes_missing = model.library.takes_missing and not sparse.issparse(table.real)
    for index, (x, column) in enumerate(_in_order(member, table)):
        try:
            if index not in model.used and not is_choosy:
                x = Value(0.0)
            elif x.as_feature:
                x = x.as_feature(model, index)
            elif table.rows and column is not None:  # real values change where arrays overlap
                x = _as_feature(checked(x, column, table.rows), model, index, table.real)
            if is_choosy and not x.refusal:
                fits = call("abs", x) <= model.library.largest
                require(fits | x.is_missing() if takes_missing else fits)
        except UntraceableError as error:
            x = refused(error)
        features.append(x if index in model.used else Value(0.0))
    return features


def summarize(
    members: Sequence[Member],
    result: Any,
    found: Sequence[Sequence[Value]],
    frame: Any,
    is_array: bool,
) -> TracedCode:
    trace, features = CURRENT.get(), [x for own in found for x in own]
    rows = result._xgb_traced.rows if type(result) is StandIn else None
    refusals = [x.refusal for x in (*features, rows.kept if rows else Value()) if x.refusal]
    # What left the trace, and never came back as a column, may be in any constant.
    refusals += trace.escapes[trace.accounted_for :]
    if rows and rows.order is not None and (rows.numbering is not None or members[0].place):
        refusals.append(Refusal.here("it returns the rows in another order", "Leave out the sort."))
    if refusals or not rows:
        raise (refusals or [Refusal.here("it loses track of the rows")])[0].error(list(frame))

    caller = Caller.of(trace, members[0], frame, rows, is_array)
    known_if = trace.unknown.union(
        *(x.known_if for x in (*features, rows.kept)), caller.refused_labels(trace)
    )
    unknown, required = _joined(known_if), _joined({*trace.required, rows.kept.formula})
    _check_known(unknown, rows.positions)
    each = [f for member in members for f in member.model.features]
    roots = [*map(_root, features, each), *map(_requirement, (*unknown, *required))]
    for formula, hint in trace.hints.items():
        trace.graph.name(formula, hint)
    results, shared, names = trace.graph.extract(roots)
    preparation = Preparation(
        tuple(results[: len(features)]),
        tuple(shared),
        tuple(results[len(features) :]),
        traced=True,
        names=names,
    )

    inputs, used = trace.inputs, preparation.inputs_of(results)
    whole = {
        i: np.iinfo(held) for i in used if (held := numpy_type(inputs.series[i].dtype)).kind in "iu"
    }
    preparation = replace(
        preparation,
        samples=samples_of(preparation, used),
        never_null=tuple(sorted(i for i in used if inputs.series[i].dtype == bool)),
        integers={
            i: (max(own.min, -(2**53)), min(own.max, 2**53)) for i, own in sorted(whole.items())
        },
    )
    columns = tuple(c if i in used else Column(c.name) for i, c in enumerate(inputs.columns))
    types = (
        str(x.dtype) if i in used and is_narrow(x.dtype) else "float64"
        for i, x in enumerate(inputs.series)
    )
    return TracedCode(
        columns,
        tuple(types),
        preparation,
        tuple(x.name or feature.name for x, feature in zip(features, each, strict=True)),
        tuple(_remarks(preparation, columns, len(unknown))),
        replace(caller, unknown=preparation.required[: len(unknown)]),
    )


def _check_known(conditions: Sequence[Formula], positions: Any) -> None:
    """The user's own rows should get scores."""
    inputs = CURRENT.get().inputs
    for condition in conditions:
        found = inputs.evaluate(condition)
        if share := np.mean(found[positions[positions < len(found)]] != 1):
            whole = Preparation((), tuple(inputs.graph.shared))
            names = listed(inputs.columns[i].name for i in sorted(whole.inputs_of([condition])))
            message = (
                f"{share:.1%} of the rows of {flag('data')} would get no score, because xgb2sql "
                f"cannot repeat what the code does with their values of {names}"
            )
            if share > MAX_UNKNOWN_SHARE:
                raise Xgb2SqlError(
                    f"{message}. Store numbers and dates in their own types, or in text as 1.5 and "
                    "2024-01-31, in the table and in these rows."
                )
            note(f"{message}.")


def _in_order(member: Member, table: Traced) -> list[tuple[Value, Any]]:
    """With the real column of each, or None for a dummy that the data lacks."""
    columns = list(zip(table.values, columns_in(table.real), strict=True))
    wanted, trace = member.names_among(getattr(table.real, "columns", ())), CURRENT.get()
    if wanted and isinstance(table.real, pd.DataFrame) and list(map(str, table.real)) != wanted:
        known = dict(zip(map(str, table.real), columns, strict=True))
        for name in set(wanted) - known.keys():
            # If the library has made _ of spaces, a label that the data lacks may have had either.
            labels = (name.removeprefix(stem) for stem in trace.dummies if name.startswith(stem))
            is_clear = (
                not any("_" in label for label in labels) or member.model.library.space == " "
            )
            if is_clear and (dummy := dummies.named_so(name)):
                known[name] = dummy, None
        if (trace.dummies or "qid" in known) and set(wanted) <= known.keys():
            return [known[name] for name in wanted]
        lacking, extra = (
            [n for n in wanted if n not in known],
            [n for n in known if n not in wanted],
        )
        cause = f"lacks {listed(lacking)}" if lacking else f"also has {listed(extra)}"
        raise Xgb2SqlError(
            "The code's result "
            f"{cause if lacking or extra else 'is in another order'}. Make it return the columns "
            f"of training, in their order, and give the training rows as {flag('data')}."
        )
    if len(columns) != len(member.model.features):
        raise Xgb2SqlError(
            f"The code in front of the model returns {counted(len(columns), 'column')}, and the "
            f"model takes {len(member.model.features):,}. If it uses get_dummies, give the "
            f"training rows as {flag('data')}."
        )
    return columns


def _as_feature(x: Value, model: Model, index: int, real: Any) -> Value:
    if x.refusal:
        return x
    feature, is_stored = model.features[index], x.stores_zero or not model.library.sparse_is_missing
    if x.kind in "mM":
        raise UntraceableError(f"it gives the model {x.name or feature.name!r} as a time")
    has_labels = isinstance(x.dtype, pd.CategoricalDtype) or feature.numbers == "label"
    if feature.kind == "category" and has_labels:
        code = _code(x, feature)
        is_known = ~code.is_missing() | x.is_missing()
        x = replace(
            code if model.library.unseen_is_missing else only_if(code, is_known), name=x.name
        )
    elif feature.kind == "category":
        x = as_number(x)
        x = where((x > -1) & (x < 0), 0, x) if feature.numbers == "truncate" else x
        x = call("floor", x)
    x = as_number(x)
    if missing := feature.missing_range:
        x = call("without", x, *missing)
    return call("without", x, 0, 0) if sparse.issparse(real) and not is_stored else x


def _code(x: Value, feature: Feature) -> Value:
    """A model that stores its labels matches them. Any other goes by the categories' order."""
    if x.batch_categories and not feature.labels and not frozen(x.dtype):
        reason = f"the codes of the category {x.name!r} depend on the labels in the batch"
        return Value(refusal=Refusal(x.batch_categories, reason, FREEZE))
    known = pd.Index(feature.labels or x.dtype.categories, dtype=object)

    def position(labels: Any) -> Any:
        return np.where((found := known.get_indexer(labels.astype(object))) < 0, NULL, found)

    texts = x.labels is not None and isinstance(known[0], str)
    shown = (
        replace(
            x, labels=tuple(y if isinstance(y, int | float) else str(y) for y in x.labels or ())
        )
        if texts
        else x
    )
    return piecewise(
        position, replace(shown, dtype=np.dtype(object if x.labels is not None else float)), known
    )


def _root(x: Value, feature: Feature) -> Formula:
    """The feature's formula. A look-up is rounded as the model would, to fold into the splits."""
    inner = CURRENT.get().graph.definition(x.formula)
    if isinstance(inner, Call) and inner.function == "single" and feature.precision == "float32":
        return inner.arguments[0]
    if not isinstance(inner, Lookup | StepFunction):
        return x.formula

    def seen(value: float | None) -> float | None:
        found = as_seen(np.array([value], float), feature).item()
        return None if math.isnan(found) else found

    inner = replace(
        inner, values=tuple(map(seen, inner.values)), when_missing=seen(inner.when_missing)
    )
    return (
        replace(inner, when_unseen=seen(inner.when_unseen)) if isinstance(inner, Lookup) else inner
    )


def _joined(conditions: set[Formula]) -> list[Formula]:
    """The conditions in a fixed order, with those on the labels of one column made into one."""
    groups, graph = defaultdict(list), CURRENT.get().graph
    for condition in sorted(conditions - {1.0}, key=repr):
        inner = graph.definition(condition)
        groups[(inner.source,) if isinstance(inner, Lookup) else condition].append(Value(condition))
    return [all_of(group).formula for group in groups.values()]


def _requirement(condition: Formula) -> Formula:
    graph = CURRENT.get().graph
    return graph.definition(graph.call("where", condition, 0.0, NULL))


def _remarks(preparation: Preparation, columns: Sequence[Column], unknowns: int) -> Iterator[str]:
    def names(formulas: Sequence[Formula]) -> str:
        return listed((columns[i].name for i in sorted(preparation.inputs_of(formulas))), most=8)

    trace = CURRENT.get()
    unknown, required = preparation.required[:unknowns], preparation.required[unknowns:]
    if required:
        yield (
            "Where the Python code would raise an error or drop the row, every output is NULL. "
            f"That depends on {names(required)}."
        )
    if unknown:
        yield (
            "Every output is NULL where xgb2sql cannot know what the Python code does with a "
            f"value of {names(unknown)}, such as an unseen label."
        )
    for line, values in trace.frozen.items():
        note(f"Frozen from your data, at {line}: {values}.")
        yield f"Frozen from the training rows: {values}, in `{line.statement}`."
    for line in trace.today:
        note(
            f"A constant at {line} looks like today's date or year. The SQL keeps it as it is now, "
            "and so grows old. To move with time, read the date from a column."
        )
    if trace.frozen:
        yield (
            "The code gives its answer only on all those rows, so generated rows check just the "
            "SQL."
        )
