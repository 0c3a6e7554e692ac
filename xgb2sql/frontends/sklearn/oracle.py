"""The pipeline's own predictions, for raw rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from xgb2sql.common.errors import Xgb2SqlError
from xgb2sql.frontends.source import Batch, ModelOracle, Predictions, TrainedModel
from xgb2sql.ir.evaluation import Array, evaluate
from xgb2sql.ir.features import as_seen, encoded, offset_of
from xgb2sql.ir.formulas import StepFunction
from xgb2sql.ir.scorer import Scorer
from xgb2sql.options import Data
from xgb2sql.preparation.estimators import Member, quietly
from xgb2sql.preparation.schema import WITHOUT_NULL, Prepared, read
from xgb2sql.preparation.tables import as_frame, columns_of, numbers

MAX_FAILING_CALLS = 4_000


@dataclass(frozen=True)
class PipelineOracle:
    fitted: Any  # the user's own object
    members: Sequence[Member]
    trained: TrainedModel
    prepared: Prepared
    scorer: Scorer
    data: Data

    @property
    def name(self) -> str:
        return f"the {type(self.fitted).__name__} itself"

    @cached_property
    def _own_rows(self) -> Any:
        """The user's table as it was given. A CSV file has no types, so its values are used."""
        with quietly():
            rows = self.prepared.schema.as_taken(read(self.data), self.members[0].predict)
        return rows if self.prepared.schema.fits(rows) and not self._reads_expressions else None

    @property
    def _reads_expressions(self) -> bool:
        return bool(self.scorer.expressions.keys() - {self.scorer.offset})

    @cached_property
    def _trees(self) -> ModelOracle:
        return self.trained.oracle(self.scorer)

    def predict(self, batch: Batch) -> Predictions:
        widths = self.scorer.scores, self.scorer.model.outputs, self.scorer.scores
        values, margins, classes = self._ask(self._predictions, widths, batch)
        found = Predictions(values, margins, classes if hasattr(self.fitted, "classes_") else None)
        return found.transformed(self.scorer.transform)

    def contributions(self, batch: Batch) -> Array:
        (member,) = self.members

        def features(table: Callable[[], Any], _: dict[str, Array]) -> list[Any]:
            prepared = as_frame(member.features(table()))
            if isinstance(prepared, pd.DataFrame):
                codes = prepared.select_dtypes("category").items()
                prepared = prepared.assign(**{n: c.cat.codes.where(c.notna()) for n, c in codes})
            if prepared.shape[1] > len(member.model.features):
                prepared = prepared.drop(columns="qid")
            pairs = zip(columns_of(prepared, np.nan), member.model.features, strict=True)
            return [np.column_stack([as_seen(numbers(own), feature) for own, feature in pairs])]

        (matrix,) = self._ask(features, [len(member.model.features)], batch)
        return self._trees.explain_features(matrix, offset_of(self.scorer, batch.columns))

    def _ask(
        self,
        question: Callable[[Callable[[], Any], dict[str, Array]], Sequence[Any]],
        widths: Sequence[int],
        batch: Batch,
    ) -> list[Array]:
        """An array of each width, with NaN in the rows on which the question raises an error.

        One such row makes a whole call fail. The rows that are expected to come in groups, each
        for one reason, and a group is judged by its first row.
        """
        columns, rows, schema = batch.columns, batch.rows, self.prepared.schema
        raw = [
            np.array(columns.get(i, [x] * rows), object)
            for i, x in enumerate(self.prepared.typical)
        ]
        offset = np.array(columns[len(raw)], float) if len(raw) in columns else None
        found = [np.full((rows, width), np.nan) for width in widths]
        left = np.ones(rows, bool) if offset is None else ~np.isnan(offset)

        def table(chosen: Array) -> Any:
            if self._own_rows is not None:
                return schema.chosen(self._own_rows, batch.start + chosen)
            return schema.table([own[chosen] for own in raw])

        def attempt(chosen: Array) -> bool:
            extra = {} if offset is None else {"base_margin": offset[chosen]}
            try:  # a new table for each call, since a step may write into it
                results = question(lambda: table(chosen), extra)
            except (ValueError, TypeError):
                return False
            for whole, part in zip(found, results, strict=True):
                whole[chosen] = np.reshape(part, (len(chosen), -1))[:, -whole.shape[1] :]
            return True

        # A NULL would change such a column's type, and so the arithmetic on all other rows.
        types = (column.dtype for column in schema.columns)
        plain = [own for own, dtype in zip(raw, types, strict=True) if dtype in WITHOUT_NULL]
        apart = np.isnan(np.array([np.zeros(rows), *plain], float)).any(axis=0)
        apart &= self._own_rows is None  # the user's rows stay together, as in a call of theirs
        with quietly():
            for group in _suspects(self.scorer, batch):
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
            elif self.scorer.multiclass:  # a softmax of two classes gives a column for each
                chosen = chosen.argmax(axis=1)
        margins = [
            m.estimator.predict(m.features(table()), output_margin=True, **extra)
            for m in self.members
        ]
        if self.scorer.model.objective.log_odds and not self.scorer.gives_probabilities:
            # The SQL of such a model gives the margin, and not a probability.
            values = margins[0]
        return [values, np.column_stack(margins), chosen]


def _suspects(scorer: Scorer, batch: Batch) -> list[Array]:
    """The rows that should fail, by the reason. Those with fewest other reasons come first."""
    preparation, rows = scorer.preparation, batch.rows
    assert preparation
    inputs = {i: encoded(scorer.columns[i], values, None) for i, values in batch.columns.items()}
    failing = np.isnan(evaluate(preparation.required, preparation, inputs, rows)).reshape(-1, rows)
    order, groups = np.argsort(failing.sum(axis=0), kind="stable"), []
    for formula, fails in zip(preparation.required, failing, strict=True):
        (x,) = evaluate([formula.source], preparation, inputs, rows)
        reasons = (
            np.searchsorted(formula.cuts, x, "right") if isinstance(formula, StepFunction) else x
        )
        reasons = np.where(np.isnan(x), -1, reasons)
        groups += [order[(fails & (reasons == r))[order]] for r in np.unique(reasons[fails])]
    return groups
