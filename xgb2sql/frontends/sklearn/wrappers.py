"""The objects around the trees: pipelines, searches, calibrators, thresholds and targets."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from xgb2sql.frontends.sklearn.postprocessing import Postprocessor
from xgb2sql.frontends.source import TrainedModel
from xgb2sql.ir.formulas import Formula, Input, call
from xgb2sql.ir.model import Link
from xgb2sql.ir.scorer import Cut
from xgb2sql.preparation.estimators import (
    PIPELINES,
    PREDICTING,
    Member,
    inside,
    kind_of,
    refusal,
    steps_of,
    unknown,
)
from xgb2sql.preparation.graph import fitted_only

Steps: TypeAlias = tuple[tuple[str, Any], ...]  # those in front of an object, with their places
THRESHOLDS = ("sklearn.FixedThresholdClassifier", "sklearn.TunedThresholdClassifierCV")
INNER = {"sklearn.BaseSearchCV": "best_estimator_", "sklearn.FrozenEstimator": "estimator"}
CALIBRATED, TARGET = "sklearn.CalibratedClassifierCV", "sklearn.TransformedTargetRegressor"
KNOWN = {*PIPELINES, *THRESHOLDS, *INNER, CALIBRATED, TARGET}
WHOLE_OBJECT = (
    "Pass a path, a Booster, or a fitted xgboost estimator, alone or inside scikit-learn's "
    "pipelines, searches, calibrated and threshold classifiers or TransformedTargetRegressor."
)


class Scores(NamedTuple):
    """What an object predicts. Without formulas, that is what its one member does."""

    formulas: list[Formula] | None = None
    cut: Cut = Cut()


@dataclass
class Unwrapper:
    read_estimator: Callable[[Any], TrainedModel | None]
    members: list[Member] = field(default_factory=list)
    models: list[TrainedModel] = field(default_factory=list)
    samplers: list[str] = field(default_factory=list)
    postprocessor: Postprocessor = field(default_factory=Postprocessor)

    def scores(self, steps: Steps, fitted: Any, place: str) -> Scores:
        if trained := self.read_estimator(fitted):
            self.models.append(trained)
            self.members.append(Member(fitted, trained.model, steps, place))
            return Scores()
        kind = kind_of(fitted, KNOWN, PREDICTING)
        if kind is None and not hasattr(fitted, "predict"):
            raise refusal(fitted, place, "it makes no predictions", "End in an xgboost estimator.")
        if kind is None:
            raise unknown(fitted, place, KNOWN, WHOLE_OBJECT)
        if kind in PIPELINES:
            *before, (name, last) = fitted.steps
            self.samplers += (type(x).__name__ for _, x in before if hasattr(x, "fit_resample"))
            return self.scores(steps + steps_of(before, place), last, inside(place, name))
        within = inside(place, "regressor" if kind == TARGET else "estimator")
        with fitted_only(fitted, place):
            if kind in INNER:
                return self.scores(steps, getattr(fitted, INNER[kind]), within)
            if kind in THRESHOLDS:
                inner = self.scores(steps, getattr(fitted, "estimator_", fitted.estimator), within)
                self._require_probabilities(fitted, place)
                if not inner.formulas and self.models[-1].model.outputs > 1:
                    remedy = "Train it as a binary classifier."
                    raise refusal(fitted, place, "its model has a margin for each class", remedy)
                return inner._replace(cut=_cut(fitted))
            if kind == CALIBRATED:
                return Scores(self._calibrated(steps, fitted, place))
            inner = self.scores(steps, fitted.regressor_, within)
            outputs = inner.formulas or [Input(i) for i in range(self.models[-1].model.outputs)]
            step = fitted.transformer_, inside(place, "transformer")
            return Scores([self.postprocessor.inverse(x, i, *step) for i, x in enumerate(outputs)])

    def _require_probabilities(self, fitted: Any, place: str) -> None:
        model = self.models[-1].model
        link, name = model.objective.link, model.objective.name
        if link is not Link.SOFTMAX and (not model.objective.binary or model.outputs > 1):
            remedy = "Train with a logistic or softmax objective."
            raise refusal(
                fitted, place, f"its model's {name} is not one class's probability", remedy
            )

    def _calibrated(self, steps: Steps, fitted: Any, place: str) -> list[Formula]:
        folds = []
        for fold in fitted.calibrated_classifiers_:
            first = sum(trained.model.outputs for trained in self.models)
            inner = self.scores(steps, fold.estimator, inside(place, "estimator")).formulas
            self._require_probabilities(fitted, place)
            margins = [Input(first + i) for i in range(self.models[-1].model.outputs)]
            given = list(
                map(self.postprocessor.share, inner or self.postprocessor.probabilities(margins))
            )
            if len(fold.estimator.classes_) != len(fitted.classes_):
                raise refusal(fitted, place, "a fold lacks a class", "Fit it with fewer folds.")
            given = given[-1:] if len(fitted.classes_) == 2 else given
            folds.append(self.postprocessor.calibrated(fitted, place, fold.calibrators, given))
        if len(folds) == 1:
            return folds[0]
        totals = (
            call("sum", *map(self.postprocessor.share, own)) for own in zip(*folds, strict=True)
        )
        return [call("divide", total, float(len(folds))) for total in totals]


def _cut(fitted: Any) -> Cut:
    if hasattr(fitted, "threshold"):
        threshold, label = 0.5 if fitted.threshold == "auto" else fitted.threshold, fitted.pos_label
    else:
        threshold, label = fitted.best_threshold_, fitted._curve_scorer._get_pos_label()
    return Cut(float(threshold), True, 1 if label is None else list(fitted.classes_).index(label))
