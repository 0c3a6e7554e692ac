"""The pipeline's own predictions, for raw rows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from xgb2sql.common.errors import Xgb2SqlError
from xgb2sql.frontends.source import Predictions
from xgb2sql.ir.columns import Value
from xgb2sql.ir.routing import Array, as_xgboost_sees
from xgb2sql.options import Data
from xgb2sql.preparation.estimators import quietly
from xgb2sql.preparation.features import Member
from xgb2sql.preparation.schema import WITHOUT_NULL, Schema
from xgb2sql.preparation.tables import as_frame, columns_of, numbers

Columns: TypeAlias = Mapping[int, Sequence[Value]]

MAX_FAILING_CALLS = 4_000


@dataclass(frozen=True)
class PipelineOracle:
    fitted: Any  # the user's own object
    members: Sequence[Member]
    schema: Schema
    usual: Sequence[Any]  # for the columns that decide nothing
    scores: int

    @property
    def name(self) -> str:
        return f"the {type(self.fitted).__name__} itself"

    def typed_as(self, data: Data) -> "PipelineOracle":
        return replace(self, schema=self.schema.typed_as(data))

    def predict(self, columns: Columns, rows: int, suspects: Sequence[Array]) -> Predictions:
        widths = self.scores, sum(m.model.outputs for m in self.members), self.scores
        values, margins, classes = self._ask(self._predictions, widths, columns, rows, suspects)
        return Predictions(values, margins, classes if hasattr(self.fitted, "classes_") else None)

    def features(self, columns: Columns, rows: int, suspects: Sequence[Array]) -> Array:
        """What the steps hand to xgboost, with NaN for whatever it takes for missing."""
        (member,) = self.members

        def features(table: Callable[[], Any], _: dict[str, Array]) -> list[Any]:
            prepared = as_frame(member.node.compute(table()))
            if isinstance(prepared, pd.DataFrame):
                codes = prepared.select_dtypes("category").items()
                prepared = prepared.assign(**{n: c.cat.codes.where(c.notna()) for n, c in codes})
            matrix = np.column_stack(list(map(numbers, columns_of(prepared, np.nan))))
            return [as_xgboost_sees(matrix, member.model.missing)]

        return self._ask(features, [len(member.model.features)], columns, rows, suspects)[0]

    def _ask(
        self,
        question: Callable[[Callable[[], Any], dict[str, Array]], Sequence[Any]],
        widths: Sequence[int],
        columns: Columns,
        rows: int,
        suspects: Sequence[Array],
    ) -> list[Array]:
        """An array of each width, with NaN in the rows on which the question raises an error.

        One such row makes a whole call fail. `suspects` are groups of rows that are expected to,
        each for one reason, and a group is judged by its first row.
        """
        raw = [np.array(columns.get(i, [x] * rows), object) for i, x in enumerate(self.usual)]
        offset = np.array(columns[len(raw)], float) if len(raw) in columns else None
        found = [np.full((rows, width), np.nan) for width in widths]
        left = np.ones(rows, bool) if offset is None else ~np.isnan(offset)

        def attempt(chosen: Array) -> bool:
            extra = {} if offset is None else {"base_margin": offset[chosen]}
            try:  # a new table for each call, since a step may write into it
                results = question(lambda: self.schema.table([own[chosen] for own in raw]), extra)
            except (ValueError, TypeError):
                return False
            for whole, part in zip(found, results, strict=True):
                whole[chosen] = np.reshape(part, (len(chosen), -1))[:, -whole.shape[1] :]
            return True

        # A NULL would change such a column's type, and so the arithmetic on all other rows.
        types = (column.dtype for column in self.schema.columns)
        plain = [own for own, dtype in zip(raw, types, strict=True) if dtype in WITHOUT_NULL]
        apart = np.isnan(np.array([np.zeros(rows), *plain], float)).any(axis=0)
        with quietly():
            for group in suspects:
                left[group] &= attempt(group[:1])
            pending, failures = [np.flatnonzero(left & own) for own in (apart, ~apart)], 0
            while pending:
                if len(chosen := pending.pop()) and not attempt(chosen):
                    pending += np.array_split(chosen, 2) if len(chosen) > 1 else []
                    if (failures := failures + 1) > MAX_FAILING_CALLS:
                        raise Xgb2SqlError(
                            f"The {type(self.fitted).__name__} raises an error on many rows that "
                            "the SQL scores. Call its predict on them to see why."
                        )
        return found

    def _predictions(self, table: Callable[[], Any], extra: dict[str, Array]) -> list[Any]:
        values = chosen = self.fitted.predict(table(), **extra)
        if hasattr(self.fitted, "classes_"):
            values = self.fitted.predict_proba(table(), **extra)
            if chosen.ndim == 1:
                chosen = np.argmax(chosen[:, np.newaxis] == self.fitted.classes_, axis=1)
        margins = [
            m.estimator.predict(m.node.compute(table()), output_margin=True, **extra)
            for m in self.members
        ]
        if self.members[0].model.objective.name == "binary:logitraw":  # its SQL gives the margin
            values = margins[0]
        return [values, np.column_stack(margins), chosen]
