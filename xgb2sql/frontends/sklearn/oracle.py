"""A pipeline's own predictions, for raw rows."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from xgb2sql.common.errors import Xgb2SqlError
from xgb2sql.frontends.sklearn.average import AsEstimator
from xgb2sql.frontends.source import Batch, ModelOracle, Predictions, TrainedModel
from xgb2sql.ir.evaluation import Array
from xgb2sql.ir.features import as_seen, evaluator, offset_of
from xgb2sql.ir.formulas import Lookup, StepFunction
from xgb2sql.ir.scorer import Scorer
from xgb2sql.options import Data
from xgb2sql.preparation.estimators import Member, probabilities, quietly
from xgb2sql.preparation.schema import WITHOUT_NULL, Prepared, as_pandas, read
from xgb2sql.preparation.tables import as_frame, columns_of, numbers, raw_values

MAX_FAILING_CALLS = 4_000
CELLS_PER_CALL = 10_000_000  # in the widest table that the steps make
SAMPLE_ROWS = 300  # from the start of the user's rows, from the middle, and from the end

# It gets a maker of the input, since a step may write into that, and predict's further keywords.
Question: TypeAlias = Callable[[Callable[[], Any], dict[str, Array]], Sequence[Any]]


class PipelineOracle(ABC):
    """A row on which the user's object raises an error is found by halving the batch."""

    fitted: Any
    members: Sequence[Member]
    models: Sequence[TrainedModel]
    scorer: Scorer

    @property
    def name(self) -> str:
        return f"the {type(self.fitted).__name__} itself"

    def predict(self, batch: Batch) -> Predictions:
        widths = self.scorer.scores, self.scorer.model.outputs, self.scorer.scores
        values, margins, classes = self.ask(self.predictions, widths, batch)
        has_classes = self.members[0].estimator is not None and hasattr(self.fitted, "classes_")
        return Predictions(values, margins, classes if has_classes else None).transformed(
            self.scorer.transform
        )

    def contributions(self, batch: Batch) -> Array:
        (member,) = self.members

        def features(table: Callable[[], Any], _: dict[str, Array]) -> list[Any]:
            prepared = as_frame(self.features(member, table()))
            if isinstance(prepared, pd.DataFrame):
                prepared = _coded(prepared, member)
            absent = np.nan if member.model.library.sparse_is_missing else 0.0
            pairs = zip(columns_of(prepared, absent), member.model.features, strict=True)
            return [np.column_stack([as_seen(numbers(own), feature) for own, feature in pairs])]

        (matrix,) = self.ask(features, [len(member.model.features)], batch)
        return self.trees[0].explain_features(matrix, offset_of(self.scorer, batch.columns))

    @cached_property
    def trees(self) -> list[ModelOracle]:
        """Each member's model, in its library's own hands."""
        pairs = zip(self.models, self.members, strict=True)
        return [trained.oracle(Scorer(member.model, ())) for trained, member in pairs]

    def features(self, member: Member, table: Any) -> Any:
        return member.features(table)

    @abstractmethod
    def attempt(
        self, question: Question, batch: Batch, chosen: Array, extra: dict[str, Array]
    ) -> Sequence[Any] | None:
        """The answers for the chosen rows of the batch, or None if they raise an error."""

    @abstractmethod
    def groups(self, batch: Batch) -> list[Array]:
        """The rows to ask about, as masks. Those in different ones must not share a call."""

    def ask(self, question: Question, widths: Sequence[int], batch: Batch) -> list[Array]:
        """An array of each width, with NaN in the rows on which the question raises an error.

        One such row makes a whole call fail. So the rows that are expected to raise come in
        groups, each for one reason, and a group is judged by its first row.
        """
        offset = offset_of(self.scorer, batch.columns)
        found = [np.full((batch.rows, width), np.nan) for width in widths]
        groups = self.groups(batch)
        left = np.any(groups, axis=0) & (offset is None or ~np.isnan(offset))

        def answered(chosen: Array) -> bool:
            extra = {} if offset is None else {"base_margin": offset[chosen]}
            results = self.attempt(question, batch, chosen, extra)
            for whole, part in zip(found, results or (), strict=False):
                whole[chosen] = np.reshape(part, (len(chosen), -1))[:, -whole.shape[1] :]
            return results is not None

        with quietly():
            for suspects in _suspects(self.scorer, batch):
                if len(suspects := suspects[left[suspects]]):
                    left[suspects] = answered(suspects[:1])
            pending, failures = [np.flatnonzero(left & own) for own in groups], 0
            while pending:
                if len(chosen := pending.pop()) and not answered(chosen):
                    pending += np.array_split(chosen, 2) if len(chosen) > 1 else []
                    if (failures := failures + 1) > MAX_FAILING_CALLS:
                        raise Xgb2SqlError(
                            f"The {type(self.fitted).__name__} raises an error on many rows that "
                            "the SQL scores. Call its predict on them to see why."
                        )
        return found

    def predictions(self, table: Callable[[], Any], extra: dict[str, Array]) -> list[Any]:
        values = chosen = self.fitted.predict(table(), **extra)
        if hasattr(self.fitted, "classes_"):
            values = probabilities(self.fitted, table(), **extra)
            if chosen.ndim == 1:
                chosen = np.argmax(chosen[:, np.newaxis] == self.fitted.classes_, axis=1)
            elif self.scorer.multiclass:  # a softmax of two classes gives a column for each
                chosen = chosen.argmax(axis=1)
        margins: list[Any] = [
            member.estimator.ask(self.features(member, table())).margins
            if isinstance(member.estimator, AsEstimator)
            else trained.margins(member.estimator, self.features(member, table()), **extra)
            for member, trained in zip(self.members, self.models, strict=True)
        ]
        if self.scorer.model.objective.log_odds and not self.scorer.gives_probabilities:
            # The SQL of such a model gives the margin, and not a probability.
            values = margins[0]
        return [values, np.column_stack(margins), chosen]


@dataclass(frozen=True)
class StockOracle(PipelineOracle):
    fitted: Any
    members: Sequence[Member]
    models: Sequence[TrainedModel]
    prepared: Prepared
    scorer: Scorer
    data: Data

    def attempt(
        self, question: Question, batch: Batch, chosen: Array, extra: dict[str, Array]
    ) -> Sequence[Any] | None:
        def table() -> Any:
            if self._own_rows is not None:
                rows = self.prepared.schema.chosen(self._own_rows, batch.start + chosen)
                is_ours = isinstance(rows, pd.DataFrame) and not isinstance(self.data, pd.DataFrame)
                return self.prepared.schema.with_nulls_of_training(rows) if is_ours else rows
            rows = chosen.tolist()
            return self.prepared.schema.table(
                [
                    [batch.columns[i][row] for row in rows]
                    if i in batch.columns
                    else [x] * len(rows)
                    for i, x in enumerate(self.prepared.typical)
                ]
            )

        try:
            return question(table, extra)
        except (ValueError, TypeError):
            return None

    def groups(self, batch: Batch) -> list[Array]:
        # The user's own rows stay together, as in a call of theirs.
        columns = enumerate(self.prepared.schema.columns if self._own_rows is None else ())
        groups = by_nulls(batch, [index for index, raw in columns if raw.dtype in WITHOUT_NULL])
        calls = np.arange(batch.rows) * self.prepared.width // CELLS_PER_CALL
        return [group & (calls == call) for call in np.unique(calls) for group in groups]

    @cached_property
    def _own_rows(self) -> Any:
        """The user's table as it was given. A CSV file has no types, so its values are used."""
        with quietly():
            rows = self.prepared.schema.as_taken(read(self.data), self.members[0].predict)
        has_expressions = self.scorer.expressions.keys() - {self.scorer.offset}
        return rows if self.prepared.schema.fits(rows) and not has_expressions else None


def stock_sample(prepared: Prepared, data: Data) -> Iterator[Batch]:
    if not prepared.schema.fits(rows := read(data)):
        return
    count, size = rows.shape[0], min(rows.shape[0], SAMPLE_ROWS)
    for start in sorted({0, (count - size) // 2, count - size}) if size else ():
        part = prepared.schema.chosen(rows, np.arange(start, start + size))
        columns = as_pandas(part.toarray() if hasattr(part, "toarray") else part).items()
        yield Batch({i: raw_values(series) for i, (_, series) in enumerate(columns)}, size, start)


def by_nulls(batch: Batch, columns: Sequence[int]) -> list[Array]:
    """A NULL in one of these would change its type, and so the arithmetic on all other rows."""
    nulls = [pd.isna(np.array(batch.columns[i], object)) for i in columns if i in batch.columns]
    apart = np.any([np.zeros(batch.rows, bool), *nulls], axis=0)
    return [apart, ~apart]


def _coded(frame: Any, member: Member) -> Any:
    """With a code for each category, and without the query ids that a ranker leaves out."""
    frame = (
        frame.drop(columns="qid") if frame.shape[1] > len(member.model.features) else frame.copy()
    )
    for (name, column), feature in zip(frame.items(), member.model.features, strict=True):
        if isinstance(column.dtype, pd.CategoricalDtype):
            takes_any = member.model.library.unseen_is_missing
            if feature.labels and (takes_any or set(feature.labels) >= set(column.cat.categories)):
                column = column.cat.set_categories(feature.labels)
            frame[name] = column.cat.codes.where(column.notna())
    return frame


def _suspects(scorer: Scorer, batch: Batch) -> list[Array]:
    """The rows that should fail, by the reason. Those with fewest other reasons come first."""
    preparation, rows = scorer.preparation, batch.rows
    assert preparation
    evaluate = evaluator(scorer, batch.columns, rows)
    failing = evaluate.missing(preparation.required)
    order, groups = np.argsort(failing.sum(axis=0), kind="stable"), []
    for formula, fails in zip(preparation.required, failing, strict=True):
        x = evaluate(formula.source if isinstance(formula, StepFunction | Lookup) else 0.0)
        reasons = (
            np.searchsorted(formula.cuts, x, "right") if isinstance(formula, StepFunction) else x
        )
        reasons = np.where(np.isnan(x), -1, reasons)
        groups += [order[(fails & (reasons == r))[order]] for r in np.unique(reasons[fails])]
    return groups
