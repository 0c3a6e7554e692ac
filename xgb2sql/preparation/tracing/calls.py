"""Call the user's real code again, on other rows, so that it acts as it did on the data."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from xgb2sql.common.errors import Xgb2SqlError, flag
from xgb2sql.ir.evaluation import Array
from xgb2sql.ir.formulas import Formula
from xgb2sql.preparation.estimators import Member, transformed
from xgb2sql.preparation.tracing.dummies import is_among
from xgb2sql.preparation.tracing.standin import run
from xgb2sql.preparation.tracing.state import own_functions, preserving
from xgb2sql.preparation.tracing.tables import RowSelection
from xgb2sql.preparation.tracing.trace import Trace

INDEXED_ROWS = 1_000


@dataclass(frozen=True)
class Caller:
    """Some rows of the data go first in each batch, as its companions.

    They hold every label that get_dummies saw, and the date from which to_datetime took its
    format. So a batch gets the same columns and reads its dates in the same way, whatever it holds.
    """

    member: Member
    front: int  # so many of its steps come from `prepare`
    frame: Any  # the traced rows
    made: bool  # the user gives SQL for a column that the code makes
    companions: Sequence[int]
    survivors: Array  # the rows of the frame that the code returns
    is_array: bool
    is_frozen: bool
    has_dummies: bool
    is_sorted: bool
    refitted: dict[int, tuple[Any, dict[str, Any]]]
    unknown: Sequence[Formula] = ()  # missing where the SQL gives no score

    @classmethod
    def of(
        cls, trace: Trace, member: Member, frame: Any, rows: RowSelection, is_array: bool
    ) -> "Caller":
        made, companions = len(trace.inputs.columns) > frame.shape[1], sorted(trace.companions)
        flags = is_array, bool(trace.frozen), bool(trace.dummies), rows.order is not None
        survivors = np.sort(rows.positions)
        return cls(member, trace.front, frame, made, companions, survivors, *flags, trace.refitted)

    def generated(self, columns: Mapping[int, Sequence[Any]], rows: int) -> Any:
        """A frame of the data's types. A column that decides nothing repeats one of its values."""
        like = self.frame.iloc[[self.survivors[0]] * rows].reset_index(drop=True)
        given = {
            name: _typed(columns[index], series)
            for index, (name, series) in enumerate(self.frame.items())
            if index in columns
        }
        return pd.DataFrame({name: given.get(name, series) for name, series in like.items()})

    def with_companions(self, rows: Any) -> Any:
        if self.companions and not self.is_frozen:
            rows = pd.concat([self.frame.iloc[self.companions], rows[list(self.frame)]])
        rows = rows.reset_index(drop=True).copy()
        return rows.to_numpy() if self.is_array else rows

    @property
    def extra_rows(self) -> int:
        """How many of the companions the code returns."""
        return 0 if self.is_frozen else int(np.isin(self.companions, self.survivors).sum())

    def restoring(self) -> AbstractContextManager[None]:
        """Code that fits the user's encoders anew must not leave them fitted to our rows."""
        before = {key: (own, dict(vars(own))) for key, (own, _) in self.refitted.items()}
        return preserving(own_functions([step for _, step in self.member.steps]), before)

    def check_index(self, rows: Any) -> None:
        """The code is traced and asked without the rows' index, so that must make no difference."""
        if self.is_array or rows.index.equals(pd.RangeIndex(len(rows))):
            return
        found = []
        for own in rows[:INDEXED_ROWS].reset_index(drop=True), rows[:INDEXED_ROWS]:
            try:
                with self.restoring():
                    features = self.member.features(own.copy())
            except Exception:  # the user's code may raise anything
                features = []
            features = features.toarray() if hasattr(features, "toarray") else features
            found.append(pd.DataFrame(features).reset_index(drop=True))
        if len(found[0]) and not found[0].equals(found[1]):
            raise Xgb2SqlError(
                f"The code gives other features for the rows of {flag('data')} with their index "
                "than without it, and a table has none. The usual cause is a pd.DataFrame(array) "
                "without index=df.index, which pairs each row with another's values. Mend that, "
                "and fit again if it happened in training too."
            )

    def for_the_model(self, features: Any) -> Any:
        """In the order of the rows, and with just the dummies that the model names.

        Nothing can be put between a pipeline's last step and its model.
        """
        if self.front < len(self.member.steps) or not isinstance(features, pd.DataFrame):
            return features
        features = features.sort_index() if self.is_sorted else features
        if self.has_dummies and (names := self.member.names_among(features)):
            return features.rename(columns=str).reindex(columns=names, fill_value=False)
        return features

    def refused_labels(self, trace: Trace) -> Iterator[Formula]:
        """A new label makes one dummy more, and a later step or the model may raise on that."""
        steps = [trace.replaced(step) for _, step in self.member.steps]

        @cache
        def accepts(*surplus: Any) -> bool:
            trace.surplus = surplus
            try:
                features = run(transformed, self.with_companions(self.generated({}, 1)), steps)
            except Exception:  # the user's code may raise anything
                return False
            return bool(self.for_the_model(features).shape[1] == len(self.member.model.features))

        every = [last for last, _, _ in trace.encoded]
        if every and not self.is_frozen and not accepts(*every):
            for last, x, labels in trace.encoded:
                if not (condition := is_among(x, labels)).refusal and not accepts(last):
                    yield condition.formula


def _typed(values: Sequence[Any], like: Any) -> Any:
    """A NULL makes floats of integers and objects of booleans, as when pandas reads a table."""
    holds, absent = (
        pd.api.types.infer_dtype(np.asarray(like.dropna()[:1])),
        [x is None or x != x for x in values],
    )
    if holds.startswith("date"):
        times = pd.to_datetime(pd.Series(values, dtype=object), format="ISO8601")
        return times.dt.date if holds == "date" else times.astype(like.dtype)
    if holds in ("string", "empty") and like.dtype.kind == "O":
        null = next(iter(like[like.isna()]), math.nan)
        texts = [null if gone else str(x) for x, gone in zip(values, absent, strict=True)]
        return pd.Series(texts, dtype=object).astype(like.dtype)
    series = pd.Series(
        [math.nan if gone else x for x, gone in zip(values, absent, strict=True)], dtype=object
    )
    if any(absent) and isinstance(like.dtype, np.dtype) and like.dtype.kind in "iub":
        return series if like.dtype == bool else series.astype(float)
    return (
        series.astype(like.dtype)
        if like.dtype == object or holds == "boolean"
        else series.astype(float).astype(like.dtype)
    )
