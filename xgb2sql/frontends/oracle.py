"""What the libraries' oracles share: from raw columns to the matrix that a bare model takes."""

import subprocess
import sys
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from xgb2sql.frontends.source import Batch, Predictions
from xgb2sql.ir.columns import SPELLED_MISSING, Value
from xgb2sql.ir.evaluation import Array
from xgb2sql.ir.features import encoded, offset_of
from xgb2sql.ir.scorer import Scorer
from xgb2sql.passes.dummies import spellings


class LibraryOracle(ABC):
    def __init__(self, scorer: Scorer) -> None:
        self._scorer = scorer

    @abstractmethod
    def predict_features(self, features: Any, offset: Array | None = None) -> Predictions: ...

    @abstractmethod
    def explain_features(self, features: Array, offset: Array | None = None) -> Array: ...

    def predict(self, batch: Batch) -> Predictions:
        offset = offset_of(self._scorer, batch.columns)
        predictions = self.predict_features(self._features(batch), offset)
        return predictions.transformed(self._scorer.transform)

    def contributions(self, batch: Batch) -> Array:
        return self.explain_features(self._features(batch), offset_of(self._scorer, batch.columns))

    def _features(self, batch: Batch) -> Array:
        model = self._scorer.model
        matrix = np.full((batch.rows, len(model.features)), np.nan)
        for feature in model.used:
            matrix[:, feature] = self._feature(feature, batch.columns)
        return matrix

    def _feature(self, feature: int, columns: Mapping[int, Sequence[Value]]) -> Array:
        (index,) = self._scorer.columns_of(feature)
        column, name = self._scorer.columns[index], self._scorer.model.features[feature].name
        if column.name == name:
            return encoded(column, columns[index], self._scorer.model.missing)
        # A dummy is 1 where pandas would have given it this name, with _ for what is forbidden.
        library = self._scorer.model.library
        spell: Any = {"number": float, "boolean": bool}.get(column.kind, str)
        labels = (SPELLED_MISSING if x is None or x != x else [spell(x)] for x in columns[index])
        names = (
            {y for x in own for y in spellings(f"{column.name}_{x}", library)} for own in labels
        )
        return np.array([name in own for own in names])


def fails_apart(program: str, model: bytes) -> bool:
    """Try a model in another process, since a library can crash on a file that it dislikes."""
    # Without pandas and scikit-learn, a library starts in a fraction of the time.
    program = f"import sys; sys.modules.update(pandas=None, sklearn=None)\n{program}"
    command = [sys.executable, "-P", "-c", program]
    return subprocess.run(command, input=model, capture_output=True).returncode != 0
