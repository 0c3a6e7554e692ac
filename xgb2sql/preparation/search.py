"""Ask the fitted steps where their results change, and which values they refuse.

All sources are asked about at once, each in its own column of one table, so the number of calls
does not grow with the number of columns or thresholds.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from xgb2sql.ir.evaluation import Array
from xgb2sql.preparation.domains import BEYOND_FLOAT32, EVERY_STEP, Source
from xgb2sql.preparation.graph import Graph, Node, Signal
from xgb2sql.preparation.schema import WITHOUT_NULL, Schema
from xgb2sql.preparation.steps import Step
from xgb2sql.preparation.tables import column_of, numbers

PARTS = 16  # into which each round of the search cuts a range


class Asker:
    def __init__(self, graph: Graph, schema: Schema) -> None:
        self._graph, self._schema = graph, schema
        self._raw = [signal.source for signal in graph.raw.signals]
        self.mixtures: list[Source] = []
        pairs = zip(self._raw, schema.columns, strict=True)
        self._without_null = {source for source, raw in pairs if raw.dtype in WITHOUT_NULL}

    def table(self, node: Node, given: Mapping[Source, Array]) -> Any:
        """The node's table for these values. Shorter columns, and the others, get a usual one."""
        rows = max(map(len, given.values()), default=1)

        def filled(source: Source) -> Array:
            values = np.full(rows, source.usual, object if source.labels else float)
            values[: len(given.get(source, ()))] = given.get(source, ())
            return values

        self._graph.injected = {source: filled(source) for source in self.mixtures}
        try:
            return node.compute(self._schema.table(list(map(filled, self._raw))))
        finally:
            self._graph.injected = {}

    def on_pieces(self, node: Node, absent: float = 0.0) -> Callable[[Signal], Array]:
        """For each of the node's signals, its value on each live piece of its source."""
        examples = {source: source.examples[source.live] for source in by_source(node)}
        # A NULL would change such a column's type, and so the arithmetic on all the others.
        apart = {s for s in examples.keys() & self._without_null if s.live[-1] == len(s.starts)}
        first = {s: values[:-1] if s in apart else values for s, values in examples.items()}
        column = column_of(self.table(node, first), absent)
        nulls = dict.fromkeys(apart, np.array([math.nan]))
        null = column_of(self.table(node, nulls), absent) if apart else column

        def values(signal: Signal) -> Array:
            own = column(signal.position)[: len(first[signal.source])]
            return np.append(own, null(signal.position)) if signal.source in apart else own

        return values

    def refine(self, node: Node, breaks: Mapping[int, Iterable[float]]) -> None:
        """Cut the pieces wherever a column of the node passes one of its breaks."""
        signals = {s: own for s, own in by_source(node).items() if s.labels is None}
        levels = {
            signal: np.union1d(EVERY_STEP, np.fromiter(breaks.get(signal.position, ()), float))
            for own in signals.values()
            for signal in own
        }
        ranges = {}
        for source in signals:
            live = source.live[source.live < len(source.starts)]
            ranges[source] = np.column_stack([_key(source.starts[live]), _key(source.ends[live])])
        parts = 1  # at first, only compare the ends
        while ranges := {source: own for source, own in ranges.items() if len(own)}:
            keys = {source: _spread(own, parts) for source, own in ranges.items()}
            table = self.table(node, {source: _double(own.ravel()) for source, own in keys.items()})
            column, parts = column_of(table), PARTS
            for source, own in keys.items():
                changes = np.zeros((len(own), own.shape[1] - 1), bool)
                for signal in signals[source]:
                    values = numbers(column(signal.position)[: own.size]).reshape(own.shape)
                    states = np.searchsorted(levels[signal], values, side="right")
                    changes |= np.diff(np.where(np.isnan(values), -1, states)) != 0
                lows, highs = own[:, :-1][changes], own[:, 1:][changes]
                if (done := highs - lows <= 1).any():
                    source.cut(_double(highs[done]))
                ranges[source] = np.column_stack([lows, highs])[~done]

    def try_out(self, node: Node, method: Callable[[Any], Any], step: Step) -> Any:
        """Mark the pieces on which the step raises, and return its result for a usual row.

        Pieces that the step cannot tell apart share one trial. A fussy step tells columns apart.
        """
        values, groups = self.on_pieces(node), defaultdict[int, dict[Source, Array]](dict)
        for source, signals in by_source(node).items():
            live, examples, kinds = source.live, source.examples, np.zeros(len(source.live), int)
            for signal in signals:
                kinds |= 1 << _kinds(values(signal), step.labels.get(signal.position, ()), step)
            distances = np.zeros(len(live)) if source.labels else np.abs(examples[live] - 1)
            source.usual = examples[live[np.lexsort([distances, kinds])[0]]]
            for kind in np.unique(kinds).tolist():
                groups[kind][source] = live[kinds == kind]

        def takes(pieces: Mapping[Source, Array]) -> bool:
            try:
                method(self.table(node, {s: s.examples[own[:1]] for s, own in pieces.items()}))
            except (ValueError, TypeError):
                return False
            return True

        usual = method(self.table(node, {}))
        for pieces in groups.values():
            if not takes(pieces):
                for source, own in pieces.items():
                    source.accepted[own] = step.fussy and len(pieces) > 1 and takes({source: own})
        return usual


def by_source(node: Node) -> dict[Source, list[Signal]]:
    signals = defaultdict(list)
    for signal in node.signals:
        signals[signal.source].append(signal)
    return signals


def _kinds(values: Array, labels: Sequence[Any], step: Step) -> Array:
    """What a step may tell apart when it checks its input, from the least suspect to the most."""
    known, absent = {label for label in labels if not pd.isna(label)}, pd.isna(values)
    is_text = values.dtype == object and np.array([isinstance(x, str) for x in values])
    x = numbers(np.where(is_text, 1.0, values))
    kinds = np.where(np.abs(x) < BEYOND_FLOAT32, 1 + (x <= 0), 6 + 2 * np.isinf(x)) + (x < 0)
    # To an encoder these are the plainest values, and to an imputer signs of a missing one.
    if known and not absent.all():
        listed = np.flatnonzero(~absent)[[value in known for value in values[~absent].tolist()]]
        kinds[listed] = 0 if step.on_training_values else 10
    knows_only_missing = step.on_training_values and len(labels) and not known
    return np.where(absent, 0 if knows_only_missing else 5, kinds)


def _key(doubles: Array) -> Array:
    """Integers in the order of the doubles, such that neighbours differ by one."""
    sizes = np.abs(doubles).view(np.int64)
    return np.where(doubles < 0, -sizes, sizes)


def _double(keys: Array) -> Array:
    return np.asarray(np.copysign(np.abs(keys).view(np.float64), keys))


def _spread(ranges: Array, parts: int) -> Array:
    """For each range, its ends and evenly spaced keys between them."""
    lows, highs = ranges[:, :1], ranges[:, 1:]
    inner = lows + (highs - lows) // parts * np.arange(parts)
    return np.hstack([np.maximum(inner, np.minimum(lows + np.arange(parts), highs)), highs])
