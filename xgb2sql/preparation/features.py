"""From a pipeline's graph to formulas for its features, in terms of the raw columns."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from xgb2sql.common.errors import Xgb2SqlError, flag
from xgb2sql.ir.evaluation import Array
from xgb2sql.ir.features import as_seen
from xgb2sql.ir.formulas import Formula, Input, Lookup, Preparation, Shared, Steps, call
from xgb2sql.ir.model import Among, Below, Model
from xgb2sql.preparation.domains import EVERY_STEP, Source, around
from xgb2sql.preparation.estimators import refusal
from xgb2sql.preparation.graph import Graph, Node, Signal, Use
from xgb2sql.preparation.schema import WITHOUT_NULL, Schema, is_narrow
from xgb2sql.preparation.search import Asker
from xgb2sql.preparation.steps import NORMAL, NOT_FLOAT64, Step, UnsupportedError
from xgb2sql.preparation.tables import columns_of, numbers

ANY_SIZE = [-10.0, -1.0, *np.logspace(-1, 5, 25).round(2)]  # likely inputs, if nothing says more
USE_FLOAT64 = "Fit and predict on float64 columns, and compile again."


class Member(NamedTuple):
    """An xgboost estimator, and the table that it is given."""

    estimator: Any
    model: Model
    node: Node
    place: str


def prepare(graph: Graph, schema: Schema, members: Sequence[Member]) -> Preparation:
    return _Preparer(graph, schema).preparation(members)


class _Preparer:
    def __init__(self, graph: Graph, schema: Schema) -> None:
        self._graph, self._schema, self._asker = graph, schema, Asker(graph, schema)
        self._raw = [signal.source for signal in graph.raw.signals]
        self._shared: list[Formula] = []
        self._samples: dict[Source, list[float]] = defaultdict(list)
        self._types: dict[Node, list[str]] = {graph.raw: [raw.dtype for raw in schema.columns]}
        self._starts: dict[Source, Signal] = {s.source: s for s in graph.raw.signals}
        self._on_pieces = cache(self._asker.on_pieces)  # for use once all cuts are made
        self._value = graph.formula_of = cache(self._write_value)

    def preparation(self, members: Sequence[Member]) -> Preparation:
        for source, raw in zip(self._raw, self._schema.columns, strict=True):
            _set_domain(source, raw.column.kind, raw.column.labels, raw.dtype)
        for use in self._graph.uses:
            self._ask_step(use)
        for member in members:
            self._asker.refine(member.node, _breaks(member.model))
            self._try_out(
                member.node, member.estimator.predict, member.estimator, member.place, Step(())
            )

        features = [self._feature(m, signal) for m in members for signal in m.node.signals]
        refusing = [s for s in self._starts if (s.possible & ~s.accepted).any()]
        required = [
            self._table(s, np.where(s.accepted, 0.0, math.nan), s.possible) for s in refusing
        ]
        indexed = list(enumerate(self._schema.columns))
        return Preparation(
            tuple(features),
            tuple(self._shared),
            tuple(required),
            {i: tuple(self._samples[s]) for i, s in enumerate(self._raw) if self._samples[s]},
            tuple(i for i, raw in indexed if raw.dtype in WITHOUT_NULL),
        )

    def _ask_step(self, use: Use) -> None:
        step, before, after = use
        breaks, likely = {}, {}
        for signal in before.signals:
            labels = [x for x in step.labels.get(signal.position, ()) if _is_number(x)]
            breaks[signal.position] = around([*labels, *step.breaks.get(signal.position, ())])
            if step.mixture and not signal.discrete and signal.source.labels is None:
                guess = ANY_SIZE if signal.is_raw else NORMAL
                likely[signal] = step.likely.get(signal.position, guess)
                breaks[signal.position] += list(likely[signal])
        self._asker.refine(before, breaks)
        columns = columns_of(
            self._try_out(before, after.maker.transform, after.maker, after.place, step)
        )
        if len(columns) != len(after.signals):
            reason = "its output has other columns than xgb2sql expects of it"
            raise refusal(after.maker, after.place, reason, "Upgrade xgb2sql.")
        self._types[after] = [str(column.dtype) for column in columns]
        if not step.mixture:
            return

        on_pieces = self._asker.on_pieces(before)
        for signal, wanted in likely.items():
            source, own = signal.source, numbers(on_pieces(signal))
            typical = source.live[(own >= min(wanted)) & (own <= max(wanted))]
            self._samples[source] += source.starts[typical[typical < len(source.starts)]].tolist()
        takes_null = any(np.isnan(numbers(on_pieces(signal))).any() for signal in before.signals)
        for signal in (signal for signal in after.signals if not signal.parent):
            source = signal.source
            source.cut([-1e30, 1e30])  # beyond any real row
            source.possible[[0, -2]] = False
            source.possible[-1] = takes_null
            self._starts[source] = signal
            self._asker.mixtures.append(source)

    def _try_out(self, node: Node, method: Any, fitted: Any, place: str, step: Step) -> Any:
        try:
            return self._asker.try_out(node, method, step)
        except (ValueError, TypeError) as error:
            reason = f"it takes no row that xgb2sql can make ({' '.join(str(error).split())[:160]})"
            raise refusal(
                fitted,
                place,
                reason,
                f"Check that it predicts, and that {flag('data')} has the types of training.",
            ) from None

    def _feature(self, member: Member, signal: Signal) -> Formula:
        model, index = member.model, signal.position
        if index not in model.used:
            return 0.0
        if model.weights:
            value = self._value(signal)
            missing = model.features[index].missing_range
            return call("without", value, *missing) if missing and model.missing else value
        source, feature = signal.source, model.features[index]
        values = self._on_pieces(signal.node, math.nan)(signal)
        if feature.kind == "category" and signal.is_raw and source.labels:
            codes = {label: code for code, label in enumerate(source.labels)}
            values = np.array([codes.get(value, math.nan) for value in values])
        seen = as_seen(numbers(values), feature).astype(float)
        return self._live_table(source, _one_for_each_cell(seen, model, index))

    def _write_value(self, signal: Signal) -> Formula:
        """The signal's value itself, as an input or a shared value."""
        source, node = signal.source, signal.node
        if signal.discrete or source.labels:
            return self._share(self._live_table(source, numbers(self._on_pieces(node)(signal))))
        if node in self._types and is_narrow(self._types[node][signal.position]):
            if node.maker:
                raise refusal(node.maker, node.place, NOT_FLOAT64, USE_FLOAT64)
            raise Xgb2SqlError(
                f"{source.name!r} is {self._types[node][signal.position]}, and a step that mixes "
                "columns, such as PCA, or a linear model computes with it. SQL cannot repeat such "
                f"arithmetic. {USE_FLOAT64}"
            )
        try:
            if not signal.parent:
                return self._share(source.formula())
            value = self._value(signal.parent)
            return (
                self._share(signal.arithmetic(value, self._share)) if signal.arithmetic else value
            )
        except UnsupportedError as error:
            remedy = USE_FLOAT64 if str(error) == NOT_FLOAT64 else "Change the step, and fit again."
            raise refusal(node.maker, node.place, str(error), remedy) from None

    def _share(self, formula: Formula) -> Input | Shared:
        if isinstance(formula, Input | Shared):
            return formula
        self._shared.append(formula)
        return Shared(len(self._shared) - 1)

    def _live_table(self, source: Source, values: Array) -> Steps | Lookup:
        everywhere = np.full(len(source.possible), math.nan)
        everywhere[source.live] = values
        return self._table(source, everywhere, source.possible & source.accepted)

    def _table(self, source: Source, values: Array, matters: Array) -> Steps | Lookup:
        """A value for each piece. Where it does not matter, whichever makes the SQL shortest."""
        *present, null = (None if math.isnan(value) else value for value in values.tolist())
        index = self._raw.index(source) if source in self._raw else None
        if index is not None and source.labels:
            kept = [value for value, used in zip(present, matters, strict=False) if used]
            ((commonest, _),) = Counter(reversed(kept)).most_common(1)
            *known, unseen = (v if m else commonest for v, m in zip(present, matters, strict=False))
            return Lookup(Input(index), tuple(known), unseen, null if matters[-1] else unseen)
        cuts, steps = list[float](), list[float | None]()
        for start, value, used in zip(source.starts.tolist(), present, matters, strict=False):
            if used and (not steps or value != steps[-1]):
                cuts.append(start)
                steps.append(value)
        x = self._share(self._value(self._starts[source])) if index is None else Input(index)
        null = null if matters[-1] else None if None in steps else steps[0]
        return Steps(x, tuple(cuts[1:]), tuple(steps), null)


def _set_domain(source: Source, kind: str, labels: Sequence[Any] | None, dtype: str) -> None:
    if labels:
        source.label(list(labels))
        source.accepted[-2] = dtype != "category"  # xgboost refuses a category that it never saw
    elif kind == "boolean":
        source.cut(around([0, 1]))
        source.accepted[:-1] = np.isin(source.starts, (0, 1))
    else:
        source.cut(EVERY_STEP)


def _breaks(model: Model) -> dict[int, list[float]]:
    """The doubles at which a feature's value starts to matter differently to xgboost."""
    breaks: dict[int, list[float]] = {index: [] for index in model.used}
    for index, feature in model.used.items():
        if missing := feature.missing_range:
            breaks[index] += missing[0], math.nextafter(missing[1], math.inf)
    for index, rules in model.rules.items():
        for rule in rules:
            edges = (
                [rule.threshold]
                if isinstance(rule, Below)
                else [*rule.codes, *(c + 1 for c in rule.codes)]
            )
            breaks[index] += map(model.features[index].boundary, edges)
    return breaks


def _one_for_each_cell(seen: Array, model: Model, index: int) -> Array:
    """Values that no split of the feature tells apart become the smallest of them in size."""
    rules = model.rules[index]
    if isinstance(rules[0], Among):
        return np.asarray(np.floor(seen.clip(-1, 2**24)))
    thresholds = sorted({rule.threshold for rule in rules if isinstance(rule, Below)})
    cells = np.where(np.isnan(seen), -1, np.searchsorted(thresholds, seen, side="right")).tolist()
    chosen = {cells[piece]: seen[piece] for piece in np.argsort(-np.abs(seen), kind="stable")}
    return np.array([chosen[cell] for cell in cells])


def _is_number(label: Any) -> bool:
    return isinstance(label, int | float | np.number | np.bool_) and label == label
