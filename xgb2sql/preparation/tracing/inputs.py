"""The raw columns of a trace: what kind each is, and the real rows that every result must match."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from xgb2sql.ir.columns import Column
from xgb2sql.ir.evaluation import Array, Evaluator
from xgb2sql.ir.expressions import Expressions
from xgb2sql.ir.features import encoded
from xgb2sql.ir.formulas import Input, Lookup, Preparation
from xgb2sql.passes.labels import refuse_too_many
from xgb2sql.preparation.tables import numbers, raw_values
from xgb2sql.preparation.tracing import dates
from xgb2sql.preparation.tracing.trace import CURRENT, Line, Refusal, UntraceableError
from xgb2sql.preparation.tracing.values import (
    UNSEEN,
    Value,
    call,
    is_missing,
    microseconds,
    only_if,
)

CHECKED_ROWS = 2_000  # every traced operation is compared with pandas on so many
# Text is free if more than this share of its rows hold a value that occurs only once. The share
# estimates how many new rows would hold a label that data lacks. E-mail addresses always are.
FREE_TEXT_SHARE = 0.05
MAX_SOUGHT = 12  # values that the code may look for in free text, such as "" and "n/a"
NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal")


@dataclass
class RawColumns:
    graph: Expressions
    rows: int  # of the data
    # By column, the labels that the code names and the data lacks. They last from run to run.
    mentioned: dict[str, set[str]]
    columns: list[Column] = field(default_factory=list)
    series: list[Any] = field(default_factory=list)
    values: list[Value] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._numbers: dict[int, Array] = {}
        self._texts: dict[int, Any] = {}
        self._checked = min(self.rows, CHECKED_ROWS)
        self.evaluate = Evaluator(self.graph.shared, self._numbers, self._checked, self._texts)

    def add(self, name: str, series: Any) -> Value:
        index, holds = len(self.columns), pd.api.types.infer_dtype(np.asarray(series))
        is_category = isinstance(series.dtype, pd.CategoricalDtype)
        if holds == "string" or (holds == "empty" and series.dtype.kind == "O"):
            column = self._text_column(name, series)
        elif holds in ("datetime64", "datetime", "date") and not _has_zone(series):
            column = Column(name, "time")
        else:
            column = Column(name, "boolean" if holds == "boolean" else "number")
        self.columns.append(column)
        self.series.append(series)

        is_readable = column.kind != "number" or holds in NUMBERS
        if is_readable:
            self._texts[index] = raw_values(series.iloc[: self._checked])
            self._numbers[index] = encoded(column, self._texts[index], None)
        if not is_readable or (is_category and not column.is_text):
            kind = "times with a zone" if holds.startswith("date") else f"{series.dtype} values"
            reason = f"{name!r} holds {kind}, which xgb2sql cannot read from a table"
            remedy = "Give it numbers, booleans, text or times without a zone, in data too."
            value = Value(refusal=Refusal(Line.of_the_user(), reason, remedy))
        elif column.kind == "time":
            value = dates.read_time(Input(index))
        elif column.is_text:
            value = self._labelled(index)
        else:
            value = Value(Input(index), series.dtype)
            if column.kind == "boolean":
                self.graph.ranges[Input(index)] = self.graph.range(0.0)._replace(
                    high=1, nullable=True
                )
            elif series.dtype.kind in "iu":
                limits = np.iinfo(getattr(series.dtype, "numpy_dtype", series.dtype))
                bounds = self.graph.range(float(limits.min))._replace(
                    high=limits.max, nullable=True
                )
                self.graph.ranges[Input(index)] = bounds
            elif str(series.dtype).lower().startswith(("float32", "float[")):
                value = replace(call("single", value), dtype=series.dtype)
        self.values.append(replace(value, name=name))
        return self.values[-1]

    def in_every_row(self, x: Value) -> Array:
        used = Preparation((), tuple(self.graph.shared)).inputs_of([x.formula])
        texts = {index: raw_values(self.series[index]) for index in used}
        numbers = {index: encoded(self.columns[index], own, None) for index, own in texts.items()}
        return Evaluator(self.graph.shared, numbers, self.rows, texts)(x.formula)

    def mention(self, x: Value, texts: Iterable[Any]) -> None:
        """Record texts that the code names, so that the next run knows them as labels."""
        texts = {str(text) for text in texts if isinstance(text, str)} - {UNSEEN}
        for index in x.unseen:
            column = self.columns[index]
            if column.is_open and not x.edits:
                counts = self.series[index].value_counts()
                rare = counts.index[counts < max(5, self.rows // 200)]
                if len(texts) > MAX_SOUGHT or any(text.strip() for text in texts & set(rare)):
                    raise self.free_text(index)
            self.mentioned.setdefault(column.name, set()).update(texts - set(column.coded))

    def free_text(self, index: int) -> UntraceableError:
        return UntraceableError(
            f"{self.columns[index].name!r} is free text, and this would put its values in the SQL",
            "If it has a fixed set of labels, give more rows as data.",
        )

    def agrees(self, x: Value, real: Any, positions: Array) -> bool:
        """Whether a value is what pandas gave for the rows at these positions of the data."""
        chosen = positions < self._checked
        for condition in x.known_if:
            chosen[chosen] = self.evaluate(condition)[positions[chosen]] == 1
        ours, real = self.evaluate(x.formula)[positions[chosen]], real[chosen]
        if x.labels is not None:
            shown = np.array([*map(_comparable, x.labels), None], object)
            codes = np.nan_to_num(ours, nan=-1).astype(int)
            pairs = zip(shown[codes], map(_comparable, real), strict=True)
            return all(a == b or (a == UNSEEN and isinstance(b, str)) for a, b in pairs)
        theirs = microseconds(real) if x.kind in "mM" else numbers(np.asarray(real, object))
        # SQL cannot see the sign of the zero in 1 / -0.0, and its EXP gives up a little earlier.
        both_infinite = np.isinf(ours) & (np.abs(theirs) > 1e300)
        tolerance = 0 if x.kind in "mM" else 1e-9
        return bool((both_infinite | np.isclose(ours, theirs, tolerance, 1e-9, True)).all())

    def _text_column(self, name: str, series: Any) -> Column:
        counts, mentioned = series.value_counts(), self.mentioned.get(name, set())
        is_varied = (counts == 1).sum() > max(
            FREE_TEXT_SHARE * len(series), min(10, len(series) / 2)
        )
        if (
            counts.empty
            or is_varied
            or counts.index.astype(str).str.contains(r"\w@\w").mean() > 0.5
        ):
            return Column(name, "text", sought=tuple(sorted(mentioned)))
        refuse_too_many(name, len(counts))
        return Column(name, "category", tuple(sorted({*map(str, counts.index), *mentioned})))

    def _labelled(self, index: int) -> Value:
        series, labels = self.series[index], self.columns[index].coded
        codes = tuple(map(float, range(len(labels))))
        formula = self.graph.add(Lookup(Input(index), codes, float(len(labels)), None))
        null = next(iter(series[series.isna()]), math.nan)
        value = Value(
            formula, series.dtype, labels=(*labels, UNSEEN), null=null, unseen=frozenset([index])
        )
        if not isinstance(series.dtype, pd.CategoricalDtype):
            return value
        # A table may hold a label that the column's categories lack, which Python cannot.
        allowed = tuple(float(label in series.cat.categories) for label in labels)
        condition = Value(self.graph.add(Lookup(Input(index), allowed, 0.0, 1.0)))
        CURRENT.get().unknown |= only_if(value, condition).known_if
        return value


def _has_zone(series: Any) -> bool:
    return any(getattr(x, "tzinfo", None) for x in series.dropna().iloc[:1])


def _comparable(label: Any) -> Any:
    return None if is_missing(label) else repr(label) if isinstance(label, list | tuple) else label
