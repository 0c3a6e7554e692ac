"""The predictions of the user's real code and model, where that code was traced."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from xgb2sql.common.errors import Xgb2SqlError, flag, note
from xgb2sql.common.text import listed
from xgb2sql.frontends.sklearn.oracle import PipelineOracle, Question, by_nulls
from xgb2sql.frontends.source import Batch, Predictions, TrainedModel
from xgb2sql.ir.evaluation import Array, Evaluator
from xgb2sql.ir.features import evaluator, feature_matrix, offset_of, prepared
from xgb2sql.ir.scorer import Scorer
from xgb2sql.options import Data
from xgb2sql.preparation.estimators import Member, quietly, transformed
from xgb2sql.preparation.schema import read
from xgb2sql.preparation.tables import raw_values
from xgb2sql.preparation.tracing.calls import Caller

SAMPLE_ROWS = 1_000


@dataclass(frozen=True)
class TracedOracle(PipelineOracle):
    fitted: Any
    members: Sequence[Member]
    models: Sequence[TrainedModel]
    caller: Caller
    scorer: Scorer
    data: Data

    def __post_init__(self) -> None:
        if self.members[0].estimator is None:
            _ = self.trees  # the installed library may be unable to load the model
        if self.caller.is_frozen and self.data is not None and self._own_rows is None:
            raise Xgb2SqlError(
                "The code looks at its batch, so it gives the frozen answer only on the rows that "
                f"it was compiled with. Give those as {flag('data')}, or your own predictions for "
                f"these as {flag('expected')}."
            )

    @property
    def name(self) -> str:
        if not self._can_call_the_code:
            return f"{self.trees[0].name}, given the features that xgb2sql makes of them"
        return "your own code and model" if self.caller.front else super().name

    def predict(self, batch: Batch) -> Predictions:
        if self._can_call_the_code:
            return super().predict(batch)
        scorer, start, found = self.scorer, 0, []
        matrix = feature_matrix(scorer, batch.columns, batch.rows)
        for member, trees in zip(self.members, self.trees, strict=True):
            features = matrix[:, start : (start := start + len(member.model.features))]
            found.append(trees.predict_features(features, offset_of(scorer, batch.columns)))
        values, margins = found[0].scores, np.hstack([np.asarray(own.margins) for own in found])
        if scorer.postprocessing and not scorer.transform:
            takes_margins = scorer.calibrated or scorer.is_ensemble
            inputs = dict(enumerate((margins if takes_margins else values).T))
            evaluate = Evaluator(scorer.postprocessing.shared, inputs, batch.rows)
            values = np.column_stack(list(map(evaluate, scorer.postprocessing.results)))
        rejected = prepared(scorer, batch.columns, batch.rows).rejected
        values[rejected] = margins[rejected] = np.nan
        return Predictions(values, margins).transformed(scorer.transform)

    def contributions(self, batch: Batch) -> Array:
        if self._can_call_the_code:
            return super().contributions(batch)
        features = feature_matrix(self.scorer, batch.columns, batch.rows)
        return self.trees[0].explain_features(features, offset_of(self.scorer, batch.columns))

    def features(self, member: Member, table: Any) -> Any:
        return transformed(table, (step for _, step in member.steps[self.caller.front :]))

    def predictions(self, table: Callable[[], Any], extra: dict[str, Array]) -> list[Any]:
        if self.members[0].estimator is not None:
            return super().predictions(table, extra)
        found = self.trees[0].predict_features(table(), extra.get("base_margin"))
        return [found.scores, found.margins, found.scores]

    def groups(self, batch: Batch) -> list[Array]:
        """The rows that get no score whatever the code does with them are not asked about."""
        evaluate, types = (
            evaluator(self.scorer, batch.columns, batch.rows),
            self.caller.frame.dtypes,
        )
        known = ~evaluate.missing(self.caller.unknown).any(axis=0)
        plain = [
            i for i, kind in enumerate(types) if isinstance(kind, np.dtype) and kind.kind in "iub"
        ]
        return [group & known for group in by_nulls(batch, plain)]

    def ask(self, question: Question, widths: Sequence[int], batch: Batch) -> list[Array]:
        if not self.caller.is_frozen:
            return super().ask(question, widths, batch)
        if (key := question.__name__) not in self._whole:
            with quietly():
                self._whole[key] = self._answers(question, self._own_rows, {})
        found = [np.full((len(self.caller.frame), width), np.nan) for width in widths]
        for whole, part in zip(found, self._whole[key], strict=True):
            whole[self.caller.survivors] = np.reshape(part, (len(part), -1))[:, -whole.shape[1] :]
        return [whole[batch.start : batch.start + batch.rows] for whole in found]

    def attempt(
        self, question: Question, batch: Batch, chosen: Array, extra: dict[str, Array]
    ) -> Sequence[Any] | None:
        lead = self.caller.extra_rows
        try:
            if self._own_rows is not None:
                rows = self._own_rows.iloc[batch.start + chosen]
            else:
                columns = {i: [own[row] for row in chosen] for i, own in batch.columns.items()}
                rows = self.caller.generated(columns, len(chosen))
            extra = {name: np.append(np.zeros(lead), own) for name, own in extra.items()}
            answers = self._answers(question, rows, extra)
        except Exception:  # the user's code may raise anything
            return None
        # With fewer answers, the code has dropped a row.
        return [own[lead:] for own in answers] if len(answers[0]) == lead + len(chosen) else None

    def _answers(self, question: Question, rows: Any, extra: dict[str, Array]) -> Sequence[Any]:
        steps = (step for _, step in self.members[0].steps[: self.caller.front])
        with self.caller.restoring():
            table = transformed(self.caller.with_companions(rows), steps)
            return question(self.caller.for_the_model(table).copy, extra)

    @cached_property
    def _whole(self) -> dict[str, Sequence[Any]]:
        """The answers of frozen code, which is called once, on all of its rows."""
        return {}

    @property
    def _can_call_the_code(self) -> bool:
        """On generated rows, it would compute other statistics, and the columns given as SQL."""
        return self._own_rows is not None or not (self.caller.is_frozen or self.caller.made)

    @cached_property
    def _own_rows(self) -> Any:
        """The user's frame, if the code can take it as it is."""
        frame, rows = self.caller.frame, read(self.data)
        if isinstance(rows, np.ndarray) and rows.shape[1:] == frame.shape[1:]:
            rows = pd.DataFrame(rows, columns=frame.columns)
        rows = rows.to_pandas() if hasattr(rows, "to_pandas") else rows
        replaced = any(index < frame.shape[1] for index in self.scorer.expressions)
        if not isinstance(rows, pd.DataFrame) or not set(frame) <= set(rows) or replaced:
            return None
        with quietly():
            self.caller.check_index(rows := rows[list(frame)])
        rows, used = (
            rows.reset_index(drop=True),
            frame.columns[[i for i in self.scorer.used if i < frame.shape[1]]],
        )
        if changed := [name for name in used if rows[name].dtype.kind != frame[name].dtype.kind]:
            note(
                f"{listed(changed, most=8)} had another type in the rows that were compiled, as "
                "happens when integers gain a NULL. The code may then treat all rows otherwise."
            )
        return None if self.caller.is_frozen and not rows.equals(frame) else rows


def traced_sample(caller: Caller) -> Iterator[Batch]:
    size = len(caller.frame) if caller.is_frozen else min(len(caller.frame), SAMPLE_ROWS)
    columns = (series for _, series in caller.frame.items())
    yield Batch({i: raw_values(series.iloc[:size]) for i, series in enumerate(columns)}, size)
