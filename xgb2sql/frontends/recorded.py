"""The oracle of a saved pipeline, which knows only the rows that were recorded with it."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from xgb2sql.frontends.source import Batch, ModelOracle, Predictions, Recording, TrainedModel
from xgb2sql.ir.scorer import Scorer
from xgb2sql.options import Data

if TYPE_CHECKING:
    from xgb2sql.ir.evaluation import Array


@dataclass(frozen=True)
class RecordedOracle:
    kind: str  # the class of the pipeline
    recording: Recording
    trained: TrainedModel
    scorer: Scorer
    data: Data = None

    @property
    def name(self) -> str:
        return f"the answers of the {self.kind} when it was saved"

    def predict(self, batch: Batch) -> Predictions:
        import numpy as np

        keys = map(repr, zip(*(batch.columns[i] for i in self.recording.columns), strict=True))
        chosen = [self._positions[key] for key in keys] or [0] * batch.rows  # if it reads no column
        found = (None if x is None else np.array(x, float)[chosen] for x in self.recording.answers)
        return Predictions._make(found).transformed(self.scorer.transform)

    def contributions(self, batch: Batch) -> "Array":
        """There are no steps to ask, so the features are ours. The margins vouch for them."""
        from xgb2sql.ir.features import feature_matrix, offset_of

        features = feature_matrix(self.scorer, batch.columns, batch.rows)
        return self._trees.explain_features(features, offset_of(self.scorer, batch.columns))

    @cached_property
    def _positions(self) -> dict[str, int]:
        rows = zip(*self.recording.columns.values(), strict=True)
        return {repr(row): position for position, row in enumerate(rows)}

    @cached_property
    def _trees(self) -> ModelOracle:
        return self.trained.oracle(self.scorer)
