"""A list of models as one estimator, which predicts their mean."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from xgb2sql.common.errors import Xgb2SqlError
from xgb2sql.frontends.source import Predictions, TrainedModel
from xgb2sql.ir.scorer import Scorer
from xgb2sql.options import ModelOptions


class AsEstimator:
    """A Booster or a model file, with the methods of an estimator."""

    def __init__(self, trained: TrainedModel) -> None:
        self.trained = trained
        self._oracle = trained.oracle(Scorer(trained.configured(ModelOptions()), ()))
        if trained.class_labels:
            self.classes_ = np.array(trained.class_labels)

    def ask(self, features: Any) -> Predictions:
        return self._oracle.predict_features(features)

    def predict(self, features: Any) -> Any:
        return self.ask(features).scores

    def predict_proba(self, features: Any) -> Any:
        scores = self.predict(features)
        return np.column_stack([1 - scores, scores]) if scores.shape[1] == 1 else scores


class Average:
    def __init__(self, members: Sequence[Any]) -> None:
        self.estimators_ = [AsEstimator(x) if isinstance(x, TrainedModel) else x for x in members]
        each = [
            repr(np.array(getattr(x, "classes_", ()), object).tolist()) for x in self.estimators_
        ]
        if not each:
            raise Xgb2SqlError("The list of models is empty. Give those to average.")
        if other := next((own for own in each if own != each[0]), None):
            raise Xgb2SqlError(
                f"The models in the list have different classes, {each[0]} and {other}, so they "
                "cannot be averaged. Give regressions, or classifiers that were fitted on the same "
                "labels."
            )
        if hasattr(self.estimators_[0], "classes_"):
            self.classes_ = self.estimators_[0].classes_

    def predict(self, rows: Any) -> Any:
        if hasattr(self, "classes_"):
            return self.classes_[self.predict_proba(rows).argmax(axis=1)]
        return np.mean(
            [np.reshape(x.predict(rows), (rows.shape[0], -1)) for x in self.estimators_], 0
        )

    def predict_proba(self, rows: Any) -> Any:
        return np.mean([member.predict_proba(rows) for member in self.estimators_], axis=0)
