"""LightGBM's own predictions, from the user's Booster or from the file's own lines."""

from typing import TYPE_CHECKING, Any

import numpy as np

from xgb2sql.common.errors import Xgb2SqlError
from xgb2sql.frontends.lightgbm.trees import ZERO
from xgb2sql.frontends.oracle import LibraryOracle, fails_apart
from xgb2sql.frontends.source import Batch, Predictions, own_predictions
from xgb2sql.ir.evaluation import LINKS, Array
from xgb2sql.ir.features import UNSEEN
from xgb2sql.ir.scorer import Scorer

if TYPE_CHECKING:
    from xgb2sql.frontends.lightgbm.booster import Booster

TRIAL = """
import lightgbm, numpy
booster = lightgbm.Booster(model_str=sys.stdin.buffer.read().decode())
booster.predict(numpy.zeros((1, booster.num_feature())))
"""


class BoosterOracle(LibraryOracle):
    def __init__(self, trained: "Booster", scorer: Scorer) -> None:
        super().__init__(scorer)
        try:
            import lightgbm
        except ImportError:
            raise Xgb2SqlError(
                f"Checking this model needs LightGBM: pip install lightgbm. Or {own_predictions()}."
            ) from None
        self.name, self._booster = f"LightGBM {lightgbm.__version__}", trained.live
        self._keeps_tiny = bool(trained.shown and trained.shown.keeps_tiny)
        self._scale = trained.scale_of(scorer.model)
        if self._booster is None:
            if fails_apart(TRIAL, (text := str(trained.text)).encode()):
                raise Xgb2SqlError(
                    f"{self.name} fails on this model's file, so it cannot check the SQL. If the "
                    f"file was edited, save it again from LightGBM. Or {own_predictions()}."
                )
            self._booster = lightgbm.Booster(model_str=text)

    def predict_features(self, features: Any, offset: Array | None = None) -> Predictions:
        values, margins = self._ask(features), self._ask(features, raw_score=True) * self._scale
        if offset is not None:  # LightGBM leaves it to the user to add an init_score
            margins += offset[:, np.newaxis]
            values = LINKS.get(self._scorer.model.objective.link, np.asarray)(margins)
        return Predictions(values, margins)

    def explain_features(self, features: Array, offset: Array | None = None) -> Array:
        found = self._ask(features, pred_contrib=True) * self._scale
        found[:, -1] += 0 if offset is None else np.nan_to_num(offset)
        return found.reshape(len(features), self._scorer.model.outputs, -1)

    def _features(self, batch: Batch) -> Array:
        """Given a frame, LightGBM makes a missing value of an unseen label."""
        matrix = super()._features(batch)
        labelled = [bool(feature.labels) for feature in self._scorer.model.features]
        return np.where((matrix == UNSEEN) & labelled, np.nan, matrix)

    def _ask(self, features: Any, **kind: bool) -> Array:
        if self._keeps_tiny and isinstance(features, np.ndarray):  # as in the user's kind of table
            features = np.where(features == -ZERO, np.nextafter(-ZERO, -1), features)
        rounds = self._scorer.model.rounds
        found = self._booster.predict(features, num_iteration=rounds, verbose=-1, **kind)
        return np.array(found, np.float64).reshape(features.shape[0], -1)
