"""Call the fitted steps to find their breakpoints, and the values that they refuse.

A breakpoint is the very double from which a step's output passes some level, such as a split's
threshold. All domains are searched at once, each in its own column of one table, so the number of
calls does not grow with the number of columns or thresholds.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from xgb2sql.ir.evaluation import Array
from xgb2sql.preparation.domains import BEYOND_FLOAT32, COMMON_BREAKPOINTS, Domain
from xgb2sql.preparation.graph import Graph, Table, TableColumn
from xgb2sql.preparation.schema import WITHOUT_NULL, Schema
from xgb2sql.preparation.steps import Step
from xgb2sql.preparation.tables import Entries, entries_of, numbers

PARTS = 16  # each round of the search cuts a range into so many
EVERYWHERE = (-math.inf, math.inf)


class BreakpointSearch:
    def __init__(self, graph: Graph, schema: Schema) -> None:
        self._graph, self._schema = graph, schema
        self._raw = [column.domain for column in graph.raw.columns]
        pairs = list(zip(self._raw, schema.columns, strict=True))
        self._held_as = {d: (raw.dtype, raw.text_dtype, repr(raw.null)) for d, raw in pairs}
        self._without_null = {d for d, raw in pairs if raw.dtype in WITHOUT_NULL}
        self.mixed: list[Domain] = []  # those of the outputs that mix columns, so far

    def compute(self, table: Table, given: Mapping[Domain, Array]) -> Any:
        """The table for these values. Wherever a domain has none, it gets its typical one."""
        rows = max(map(len, given.values()), default=1)

        def filled(domain: Domain) -> Array:
            values = np.full(rows, domain.typical, object if domain.labels else float)
            values[: len(given.get(domain, ()))] = given.get(domain, ())
            return values

        self._graph.injected = {domain: filled(domain) for domain in self.mixed}
        try:
            return table.compute(self._schema.table(list(map(filled, self._raw))))
        finally:
            self._graph.injected = {}

    def on_pieces(self, table: Table, absent: float = 0.0) -> Callable[[TableColumn], Array]:
        """For each of the table's columns, its value on each usable piece of its domain."""
        entries = self._entries_on_pieces(table, absent)
        counts = {domain: len(domain.usable) for domain in by_domain(table)}
        return lambda column: entries(column).dense(counts[column.domain], absent)

    def _entries_on_pieces(self, table: Table, absent: float) -> Callable[[TableColumn], Entries]:
        examples = {domain: domain.examples[domain.usable] for domain in by_domain(table)}
        # A NULL would change such a column's type, and so the arithmetic on its other values.
        apart = {d for d in self._without_null & set(examples) if d.usable[-1] == len(d.starts)}
        first = {d: values[:-1] if d in apart else values for d, values in examples.items()}
        present = entries_of(self.compute(table, first))
        nulls = dict.fromkeys(apart, np.array([math.nan]))
        null = entries_of(self.compute(table, nulls)) if apart else present

        def entries(column: TableColumn) -> Entries:
            own, count = present(column.position), len(first[column.domain])
            if column.domain not in apart:
                return own.first(count)
            last = null(column.position).dense(1, absent)
            return Entries(np.append(own.dense(count, absent), last))

        return entries

    def refine(self, table: Table, levels: Mapping[int, Iterable[float]]) -> None:
        """Cut the pieces wherever a column of the table passes one of its levels, by position."""
        columns = {d: own for d, own in by_domain(table).items() if d.labels is None}
        wanted = {
            column: np.union1d(COMMON_BREAKPOINTS, list(levels.get(column.position, ())))
            for own in columns.values()
            for column in own
        }
        ranges = {}
        for domain in columns:
            pieces = domain.usable[domain.usable < len(domain.starts)]
            ends = _key(domain.starts[pieces]), _key(domain.ends[pieces])
            ranges[domain] = np.column_stack(ends)

        parts = 1  # the first round only compares the two ends of each piece
        while ranges := {domain: own for domain, own in ranges.items() if len(own)}:
            keys = {domain: _spread(own, parts) for domain, own in ranges.items()}
            tried = {domain: _double(own.ravel()) for domain, own in keys.items()}
            results, parts = entries_of(self.compute(table, tried)), PARTS
            for domain, own in keys.items():
                changes = np.zeros((len(own), own.shape[1] - 1), bool)
                for column in columns[domain]:
                    found = results(column.position).first(own.size)
                    if column.discrete and found.values.dtype == object:  # such as a bin's name
                        continue
                    lines, values = _in_lines(found, own.shape[1])
                    reached = np.searchsorted(wanted[column], values, side="right")
                    changes[lines] |= np.diff(np.where(np.isnan(values), -1, reached)) != 0
                lows, highs = own[:, :-1][changes], own[:, 1:][changes]
                if (done := highs - lows <= 1).any():
                    domain.cut(_double(highs[done]))
                ranges[domain] = np.column_stack([lows, highs])[~done]

    def find_refused(self, step: Step, before: Table, after: Table) -> Any:
        """Mark the pieces on which the step raises, and return its output for a typical row.

        To save calls, pieces that look alike to a step's checks are tried together in one row, if
        their columns began with one type and came through the same kinds of step. If that row
        fails, they are all refused, unless the step checks each column by itself.
        """
        entries = self._entries_on_pieces(before, 0.0)
        groups = defaultdict[object, dict[Domain, Array]](dict)
        for domain, columns in by_domain(before).items():
            usable, examples = domain.usable, domain.examples
            kinds = _all_kinds({c.position: entries(c) for c in columns}, step, len(usable))
            distances = np.zeros(len(usable)) if domain.labels else np.abs(examples[usable] - 1)
            domain.typical = examples[usable[np.lexsort([distances, kinds])[0]]]
            history = self._held_as.get(domain), frozenset(column.route for column in columns)
            for kind in np.unique(kinds).tolist():
                groups[kind, history][domain] = usable[kinds == kind]

        def accepts(pieces: Mapping[Domain, Array]) -> bool:
            try:
                self.compute(after, {d: d.examples[own[:1]] for d, own in pieces.items()})
            except (ValueError, TypeError):
                return False
            return True

        typical = self.compute(after, {})
        for pieces in groups.values():
            if not accepts(pieces):
                singly = step.checks_each_column and len(pieces) > 1
                for domain, own in pieces.items():
                    domain.accepted[own] = singly and accepts({domain: own})
        return typical


def by_domain(table: Table) -> dict[Domain, list[TableColumn]]:
    columns = defaultdict(list)
    for column in table.columns:
        columns[column.domain].append(column)
    return columns


def _in_lines(found: Entries, width: int) -> tuple[Array | slice, Array]:
    """A column as lines of this width. Of a sparse one, only the lines that are not all 0."""
    if found.rows is None:
        return slice(None), numbers(found.values).reshape(-1, width)
    lines, places = np.unique(found.rows // width, return_inverse=True)
    values = np.zeros((len(lines), width))
    values[places, found.rows % width] = found.values
    return lines, values


def _all_kinds(columns: Mapping[int, Entries], step: Step, count: int) -> Array:
    """For each row, a bit for each kind of value that it holds in these columns.

    One-hot labels have a column and a row each, so the zeros of a sparse matrix are only counted.
    """
    kinds, stored = np.zeros(count, int), defaultdict[int, list[Array]](list)
    for position, (values, rows) in columns.items():
        if rows is None:
            kinds |= 1 << _kinds(values, step, position)
        else:
            own = 1 << _kinds(np.append(values, 0.0), step, position)
            kinds[rows] |= own[:-1]
            stored[own[-1]].append(rows)
    for zero, lists in stored.items():
        kinds[np.bincount(np.concatenate(lists), minlength=count) < len(lists)] |= zero
    return kinds


def _kinds(values: Array, step: Step, position: int) -> Array:
    """A number for each kind of value that a step's checks may treat differently.

    From the least likely to be refused: a known label, positive, zero, negative, out of the step's
    range, missing, beyond float32, infinite, and an imputer's own marker for missing.
    """
    labels, (low, high) = step.labels.get(position, ()), step.ranges.get(position, EVERYWHERE)
    known, absent = {label for label in labels if not pd.isna(label)}, pd.isna(values)
    is_text = values.dtype == object and np.array([isinstance(x, str) for x in values])
    x = numbers(np.where(is_text, 1.0, values))
    kinds = np.where(np.abs(x) < BEYOND_FLOAT32, 1 + (x <= 0), 6 + 2 * np.isinf(x)) + (x < 0)
    kinds[(kinds < 4) & ((x < low) | (x > high))] = 4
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
