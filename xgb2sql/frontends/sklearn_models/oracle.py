"""A scikit-learn estimator's own scores, and the shap package's contributions for it."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from xgb2sql.frontends.oracle import LibraryOracle
from xgb2sql.frontends.source import Predictions
from xgb2sql.ir.evaluation import Array
from xgb2sql.ir.scorer import Scorer
from xgb2sql.preparation.estimators import probabilities, quietly

if TYPE_CHECKING:
    from xgb2sql.frontends.sklearn_models.document import Estimator


def raw_scores(estimator: Any, features: Any) -> Array:
    """Before the link. A regression with a logarithmic link has no public method for them."""
    methods = ["decision_function", "_linear_predictor"]
    methods += ["_raw_predict"] * hasattr(estimator, "_predictors")
    if method := next((getattr(estimator, m) for m in methods if hasattr(estimator, m)), None):
        return np.asarray(method(features))
    return _scores(estimator, features)


def _scores(estimator: Any, features: Any) -> Array:
    if not hasattr(estimator, "classes_"):
        return np.asarray(estimator.predict(features))
    found = probabilities(estimator, features)
    is_binary = not isinstance(estimator.classes_, list) and len(estimator.classes_) == 2
    return np.asarray(found[:, -1] if is_binary else found)


class EstimatorOracle(LibraryOracle):
    """For a matrix of features. On raw rows, the user's whole object is the oracle."""

    def __init__(self, trained: "Estimator", scorer: Scorer) -> None:
        super().__init__(scorer)
        self.name, self._trained = f"scikit-learn {trained.release}", trained

    def predict_features(self, features: Any, offset: Array | None = None) -> Predictions:
        trained, table = self._trained, self._table(features)
        with quietly():
            found = _scores(trained.live, table), trained.margins(trained.live, table)
        return Predictions(*(np.array(own, float).reshape(len(table), -1) for own in found))

    def explain_features(self, features: Array, offset: Array | None = None) -> Array:
        import shap

        trained, table = self._trained, self._table(features)
        found = shap.TreeExplainer(trained.live).shap_values(table, check_additivity=False)
        by_class = np.reshape(found, (*table.shape, -1))[:, :, -trained.model.outputs :]
        shares = by_class.transpose(0, 2, 1) * trained.margin_scale
        # shap's own expected value is off for some losses, so the baseline is what is left over.
        baseline = np.asarray(self.predict_features(features).margins) - shares.sum(axis=2)
        return np.dstack([shares, baseline])

    def _table(self, features: Array) -> Any:
        """With labels for codes. A row that the estimator would refuse gets no score anyway."""
        model = self._trained.model
        values = np.array(features, float).clip(-model.library.largest, model.library.largest)
        table = pd.DataFrame(values if model.library.takes_missing else np.nan_to_num(values))
        for index, feature in enumerate(model.features):
            if feature.labels:
                table[index] = table[index].map(dict(enumerate(feature.labels)))
        names = getattr(self._trained.live, "feature_names_in_", None)
        return table.to_numpy() if names is None else table.set_axis(names, axis=1)
