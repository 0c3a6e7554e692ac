"""The user's own predictions, as an oracle."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from xgb2sql.common.errors import Xgb2SqlError, flag
from xgb2sql.common.text import counted
from xgb2sql.frontends.source import Batch, Predictions
from xgb2sql.ir.evaluation import Array
from xgb2sql.ir.scorer import Scorer


@dataclass(frozen=True)
class Expected:
    scorer: Scorer
    columns: tuple[str, ...]  # of the data
    array: Array | None = None  # in their place

    @classmethod
    def of(cls, given: Any, scorer: Scorer) -> "Expected | None":
        names = (given,) if isinstance(given, str) else given
        if given is None or (isinstance(given, list | tuple) and not given):
            return None
        if np.ndim(names) == 1 and all(isinstance(name, str) for name in names):
            found, width = cls(scorer, tuple(names)), len(names)
        else:
            array = _numbers(given)
            array = array.reshape(len(array), -1)
            if array.shape[1] == 2 and scorer.scores == 1 and scorer.classes:  # from predict_proba
                array = array[:, 1:]
            found, width = cls(scorer, (), array), array.shape[1]
        classes_do = scorer.multiclass and not scorer.shifts
        if width not in (scorer.scores, 1 if classes_do else scorer.scores):
            raise Xgb2SqlError(
                f"The model predicts {counted(scorer.scores, 'number')} for each row, and "
                f"{flag('expected')} has {width}. Give one for each, in order."
            )
        return found

    @property
    def name(self) -> str:
        return ", ".join(self.columns) or "your predictions"

    def require_rows(self, count: int) -> None:
        if self.array is not None and len(self.array) != count:
            raise Xgb2SqlError(
                f"{flag('expected')} has {counted(len(self.array), 'row')}, and {flag('data')} has "
                f"{count:,}. Give a prediction for each row, in the same order."
            )

    def contributions(self, batch: Batch) -> Array:
        raise NotImplementedError("predictions have no contributions")

    def predict(self, batch: Batch) -> Predictions:
        own = slice(batch.start, batch.start + batch.rows)
        values = _numbers(batch.expected).T if self.array is None else self.array[own]
        scores = self.scorer.scores
        if values.shape[1] < scores and (others := values[~np.isin(values, range(scores))]).size:
            raise Xgb2SqlError(
                f"{flag('expected')} holds {others[0]:g}, and a single column must hold class "
                f"numbers, 0 to {scores - 1}. For probabilities, give one for each class."
            )
        return Predictions(values)


def _numbers(values: Any) -> Array:
    try:
        return np.atleast_1d(np.asarray(values, np.float64))
    except (TypeError, ValueError) as error:
        raise Xgb2SqlError(
            f"{flag('expected')} must hold numbers, such as probabilities ({str(error)[:80]})."
        ) from None
