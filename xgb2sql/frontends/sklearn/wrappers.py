"""The objects around the models: pipelines, searches, calibrators, thresholds and ensembles."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from xgb2sql.common.errors import note
from xgb2sql.frontends.sklearn.average import AsEstimator
from xgb2sql.frontends.sklearn.postprocessing import Postprocessor
from xgb2sql.frontends.source import TrainedModel
from xgb2sql.ir.formulas import Formula, Input, call
from xgb2sql.ir.model import Link, Model, Objective
from xgb2sql.ir.scorer import Cut
from xgb2sql.options import Data
from xgb2sql.preparation.estimators import (
    PIPELINES,
    PREDICTING,
    RELEASE,
    Member,
    inside,
    is_own_code,
    kind_of,
    refusal,
    steps_of,
    unknown,
)
from xgb2sql.preparation.graph import fitted_only
from xgb2sql.preparation.schema import Layout, layout_of, read
from xgb2sql.preparation.tracing.state import tried

Steps: TypeAlias = tuple[tuple[str, Any], ...]  # those in front of an object, with their places
THRESHOLDS = ("sklearn.FixedThresholdClassifier", "sklearn.TunedThresholdClassifierCV")
INNER = {"sklearn.BaseSearchCV": "best_estimator_", "sklearn.FrozenEstimator": "estimator"}
CALIBRATED, TARGET = "sklearn.CalibratedClassifierCV", "sklearn.TransformedTargetRegressor"
VOTING = ("sklearn.VotingClassifier", "sklearn.VotingRegressor", "xgb2sql.Average")
STACKING = ("sklearn.StackingClassifier", "sklearn.StackingRegressor")
ONE_VS_REST = "sklearn.OneVsRestClassifier"
MULTI_OUTPUT = ("sklearn.MultiOutputClassifier", "sklearn.MultiOutputRegressor")
ENSEMBLES = (*VOTING, *STACKING, ONE_VS_REST, *MULTI_OUTPUT)
KNOWN = {*PIPELINES, *THRESHOLDS, *INNER, CALIBRATED, TARGET, *ENSEMBLES}
WHOLE_OBJECT = (
    "It compiles XGBoost, LightGBM, scikit-learn's trees, forests, gradient boosting and linear "
    "models, and ensembles of those."
)
# The nearest model that can be compiled, by the start of a class's name.
INSTEAD = {
    "CatBoost": "LightGBM, which also takes categories as they are",
    "AdaBoost": "gradient boosting",
    "Bagging": "a random forest, or compile a list of models, which are averaged",
    "LinearSVC": "a LogisticRegression",
}


class Scores(NamedTuple):
    """What an object predicts. Without formulas, that is what its one member does.

    A binary classifier has one formula, for the probability of its second class.
    """

    formulas: list[Formula] | None = None
    cut: Cut = Cut()
    decisions: list[Formula] | None = None  # what its decision_function gives, if it has one


@dataclass
class Unwrapper:
    read_estimator: Callable[[Any], TrainedModel | None]
    data: Data
    members: list[Member] = field(default_factory=list)
    models: list[TrainedModel] = field(default_factory=list)
    samplers: list[str] = field(default_factory=list)
    postprocessor: Postprocessor = field(default_factory=Postprocessor)
    ensemble: Objective | None = None  # of the outermost one. All formulas then take margins.

    def scores(self, steps: Steps, fitted: Any, place: str) -> Scores:
        trained = fitted.trained if isinstance(fitted, AsEstimator) else self.read_estimator(fitted)
        if trained:
            trained = self.behind(steps, trained)
            self.models.append(trained)
            self.members.append(Member(fitted, trained.model, steps, place))
            scale, margins = trained.margin_scale, self._last_margins()
            decisions = [call("divide", m, scale) if scale != 1 else m for m in margins]
            return Scores(cut=trained.cut, decisions=decisions)
        kind = kind_of(fitted, KNOWN, PREDICTING)
        if kind is None and not hasattr(fitted, "predict"):
            raise refusal(fitted, place, "it makes no predictions", "End in an estimator.")
        if kind is None:
            nearest = (
                f"Use {x}." for start, x in INSTEAD.items() if start in type(fitted).__name__
            )
            raise unknown(fitted, place, KNOWN, next(nearest, WHOLE_OBJECT))
        if kind in PIPELINES:
            *before, (name, last) = fitted.steps
            self.samplers += (type(x).__name__ for _, x in before if hasattr(x, "fit_resample"))
            return self.scores(steps + steps_of(before, place), last, inside(place, name))
        within = inside(place, "regressor" if kind == TARGET else "estimator")
        with fitted_only(fitted, place):
            if kind in INNER:
                return self.scores(steps, getattr(fitted, INNER[kind]), within)
            if kind in THRESHOLDS:
                return self._thresholded(steps, fitted, place)
            if kind == CALIBRATED:
                return Scores(self._calibrated(steps, fitted, place))
            if kind in ENSEMBLES:
                return self._joined(steps, fitted, place, kind)
            inner = self.scores(steps, fitted.regressor_, within)
            linked = [Input(i) for i in range(self.models[-1].model.outputs)]
            outputs = self._spelled_out(inner, fitted, place) if self.ensemble else inner.formulas
            step = fitted.transformer_, inside(place, "transformer")
            inverse = self.postprocessor.inverse
            return Scores([inverse(x, i, *step) for i, x in enumerate(outputs or linked)])

    def behind(self, steps: Steps, trained: TrainedModel) -> TrainedModel:
        """The model, with what it can learn from the steps in front of it."""
        each = [step for _, step in steps]

        def features() -> Any:
            with suppress(Exception):  # if the steps fail, a later stage says why
                return tried(each, read(self.data))
            return None

        return trained.fed_by(features, _layout_after(each, layout_of(self.data)))

    def _last_margins(self) -> list[Formula]:
        end = sum(trained.model.outputs for trained in self.models)
        return list(map(Input, range(end - self.models[-1].model.outputs, end)))

    def _spelled_out(self, inner: Scores, fitted: Any, place: str) -> list[Formula]:
        """Formulas for the scores of the object that was read last, from the margins."""
        return inner.formulas or self._linked(
            self.models[-1].model, self._last_margins(), fitted, place
        )

    def _linked(
        self, model: Model, margins: list[Formula], fitted: Any, place: str
    ) -> list[Formula]:
        if (linked := self.postprocessor.linked(model.objective.link, margins)) is None:
            reason = f"xgb2sql cannot put {model.objective.name} in an ensemble"
            raise refusal(fitted, place, reason, "Compile that model by itself.")
        return linked

    def _response(
        self, steps: Steps, member: Any, place: str, method: str, fitted: Any
    ) -> tuple[list[Formula], list[Formula] | None]:
        """What a method of one of an object's members gives, and its decision_function."""
        inner = self.scores(steps, member, place)
        if method == "decision_function" and inner.decisions:
            return inner.decisions, inner.decisions
        is_classifier = hasattr(member, "classes_")
        if method != ("predict_proba" if is_classifier else "predict"):
            reason = f"it takes the {method} of a {type(member).__name__}"
            raise refusal(fitted, place, reason, "Have it take predict_proba.")
        if is_classifier and not inner.formulas:
            self._require_probabilities(fitted, place)
        found = self._spelled_out(inner, fitted, place)
        is_binary = is_classifier and len(member.classes_) == 2
        return list(
            map(self.postprocessor.share, found[-1:] if is_binary else found)
        ), inner.decisions

    def _require_probabilities(self, fitted: Any, place: str) -> None:
        model = self.models[-1].model
        objective, is_multi_label = model.objective, model.objective.binary and model.outputs > 1
        if not objective.classifies or objective.link is Link.STEP or is_multi_label:
            reason = f"its model's {objective.name} is not one class's probability"
            raise refusal(fitted, place, reason, "Train with a logistic or softmax objective.")

    def _thresholded(self, steps: Steps, fitted: Any, place: str) -> Scores:
        member = getattr(fitted, "estimator_", fitted.estimator)
        inner = self.scores(steps, member, inside(place, "estimator"))
        if fitted.response_method == "decision_function":
            remedy = "Set response_method='predict_proba'."
            raise refusal(fitted, place, "its threshold is not on a probability", remedy)
        if not inner.formulas:
            self._require_probabilities(fitted, place)
            if self.models[-1].model.outputs > 1:
                remedy = "Train it as a binary classifier."
                raise refusal(fitted, place, "its model has a margin for each class", remedy)
        return inner._replace(cut=_cut(fitted))

    def _calibrated(self, steps: Steps, fitted: Any, place: str) -> list[Formula]:
        folds = []
        for fold in fitted.calibrated_classifiers_:
            if len(fold.estimator.classes_) != len(fitted.classes_):
                raise refusal(fitted, place, "a fold lacks a class", "Fit it with fewer folds.")
            method = _preferred(fold.estimator)
            given, _ = self._response(
                steps, fold.estimator, inside(place, "estimator"), method, fitted
            )
            folds.append(
                self.postprocessor.calibrated(
                    fitted, place, fold.calibrators, given, method == "predict_proba"
                )
            )
        return folds[0] if len(folds) == 1 else self.postprocessor.mean(folds)

    def _joined(self, steps: Steps, fitted: Any, place: str, kind: str) -> Scores:
        classifies = hasattr(fitted, "classes_")
        is_multi_label = kind in MULTI_OUTPUT or (kind == ONE_VS_REST and fitted.multilabel_)
        is_binary = classifies and (is_multi_label or len(fitted.classes_) == 2)
        if self.ensemble and is_multi_label and classifies:
            raise refusal(fitted, place, "it has several targets", "Compile it by itself.")
        own = Objective(type(fitted).__name__, Link.IDENTITY, classifies, binary=is_binary)
        self.ensemble = self.ensemble or own
        members, usual = fitted.estimators_, "predict_proba" if classifies else "predict"
        names = [name for name, x in getattr(fitted, "estimators", ()) if not isinstance(x, str)]
        places = [inside(place, str(name)) for name in names or range(len(members))]
        decisions: list[Formula] = []

        def responses(methods: Sequence[str] = [usual] * len(members)) -> list[list[Formula]]:
            found = [
                self._response(steps, *member, fitted)
                for member in zip(members, places, methods, strict=True)
            ]
            decisions.extend(x for _, own in found for x in own or ())
            return [own for own, _ in found]

        if kind in VOTING:
            if getattr(fitted, "voting", "soft") != "soft":
                raise refusal(fitted, place, "it counts votes", "Set voting='soft'.")
            if len(set(map(len, each := responses()))) > 1:
                raise refusal(fitted, place, "its models differ in their outputs", "Leave one out.")
            return Scores(self.postprocessor.mean(each, getattr(fitted, "_weights_not_none", None)))
        if kind in STACKING:
            each = responses([method for method in fitted.stack_method_ if method != "drop"])
            return self._stacked(fitted, place, [x for own in each for x in own])
        if is_multi_label and classifies and any(list(x.classes_) != [0, 1] for x in members):
            remedy = "Compile each of its estimators_ by itself."
            raise refusal(fitted, place, "its targets are not all 0 or 1", remedy)
        if any(kind_of(member, THRESHOLDS, PREDICTING) for member in members):
            remedy = "Compile each of its estimators_ by itself."
            raise refusal(fitted, place, "its models have thresholds of their own", remedy)
        scores = [x for own in responses() for x in own]
        if classifies and not is_binary:
            scores = self.postprocessor.normalized(scores, 0.0 if RELEASE >= (1, 7) else None)
            if RELEASE < (1, 8) and self.models[-1].model.objective.link is Link.IDENTITY:
                note(
                    "Trees and forests often tie. Before scikit-learn 1.8, a OneVsRestClassifier "
                    "predicts the last of the tied classes, and the SQL gives the first."
                )
        return Scores(scores, decisions=decisions)

    def _stacked(self, fitted: Any, place: str, given: list[Formula]) -> Scores:
        final = self.read_estimator(fitted.final_estimator_)
        if not final or final.model.trees or final.model.library.takes_missing:
            reason = f"its final estimator is a {type(fitted.final_estimator_).__name__}"
            raise refusal(fitted, place, reason, "End in one of scikit-learn's linear models.")
        if fitted.passthrough:
            reason = "its final estimator takes the features too"
            raise refusal(fitted, place, reason, "Set passthrough=False.")
        terms: list[list[Formula]] = [[intercept] for intercept in final.model.intercepts]
        for feature, output, weight in final.model.weights:
            terms[output].append(call("multiply", given[feature], weight))
        margins: list[Formula] = [self.postprocessor.share(call("sum", *own)) for own in terms]
        decisions = margins if final.margin_scale == 1 else None
        return Scores(self._linked(final.model, margins, fitted, place), decisions=decisions)


def _layout_after(steps: Sequence[Any], layout: Layout) -> Layout:
    """The kind of table that these steps give, as far as they say so. An array counts as pandas."""
    for step in steps:
        if hasattr(step, "steps"):
            layout = _layout_after([inner for _, inner in step.steps], layout)
        elif callable(step) or is_own_code(step):
            layout = "pandas"
        else:
            layout = "sparse" if getattr(step, "sparse_output_", layout == "sparse") else "pandas"
    return layout


def _preferred(classifier: Any) -> str:
    """The method whose results scikit-learn calibrates."""
    return "decision_function" if hasattr(classifier, "decision_function") else "predict_proba"


def _cut(fitted: Any) -> Cut:
    if hasattr(fitted, "threshold"):
        threshold, label = 0.5 if fitted.threshold == "auto" else fitted.threshold, fitted.pos_label
    else:
        threshold, label = fitted.best_threshold_, fitted._curve_scorer._get_pos_label()
    return Cut(float(threshold), True, 1 if label is None else list(fitted.classes_).index(label))
