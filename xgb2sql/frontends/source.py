"""What a front end returns: the trained models, the code around them, and an oracle."""

import inspect
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol, Self

from xgb2sql.common.errors import Xgb2SqlError, flag
from xgb2sql.common.text import counted, listed
from xgb2sql.ir.columns import Column, Value
from xgb2sql.ir.formulas import Formulas, Preparation
from xgb2sql.ir.model import Label, Link, Model, Objective
from xgb2sql.ir.scorer import Cut, Scorer
from xgb2sql.options import Data, ModelOptions
from xgb2sql.passes.dummies import likely_dummies
from xgb2sql.passes.edit import first_rounds, up_to_best

if TYPE_CHECKING:
    from xgb2sql.ir.evaluation import Array


class Batch(NamedTuple):
    """Some rows to ask an oracle about."""

    columns: Mapping[int, Sequence[Value]]  # raw values, which no SQL of ours has cast
    rows: int
    start: int = 0  # the position of the first, if they are rows of the user's
    expected: Sequence[Sequence[Any]] = ()  # the columns that hold the user's own predictions


class Predictions(NamedTuple):
    """Each array has a row for each input row. A row that the oracle refuses is all NaN."""

    values: "Array"  # the scores, or one column of classes if the model gives nothing else
    margins: "Array | None" = None
    classes: "Array | None" = None  # positions among the classes, if the oracle chooses them

    @property
    def scores(self) -> "Array":
        """A model that gives only its class has the softmax of its margins for probabilities."""
        import numpy as np

        if self.margins is None or self.values.shape == self.margins.shape:
            return self.values
        odds = np.exp(self.margins - self.margins.max(axis=1, keepdims=True))
        return np.asarray(odds / odds.sum(axis=1, keepdims=True))

    def transformed(self, function: str | None) -> "Predictions":
        """With the numpy function that the user applies to the predictions."""
        import numpy as np

        with np.errstate(over="ignore"):
            return self._replace(values=getattr(np, function)(self.values)) if function else self


class Oracle(Protocol):
    """Knows the right answers: the user's own model, or what it answered earlier."""

    @property
    def name(self) -> str: ...

    def predict(self, batch: Batch) -> Predictions: ...

    def contributions(self, batch: Batch) -> "Array":
        """SHAP values: rows by outputs by features, and then the baseline."""


class ModelOracle(Oracle, Protocol):
    """A library's own predictions. It also takes the features that a pipeline has made."""

    def predict_features(self, features: Any, offset: "Array | None" = None) -> Predictions: ...

    def explain_features(self, features: "Array", offset: "Array | None" = None) -> "Array": ...


class Shown(NamedTuple):
    """What the user's rows or code showed of a model's features, and its file does not."""

    names: Sequence[str]
    categories: Sequence[int] | None = None  # the positions of pandas' categories
    keeps_tiny: bool = False  # their kind of table does not make 0 of the numbers next to it


@dataclass(frozen=True, kw_only=True)
class TrainedModel(ABC):
    """A model, with all else that its file or object tells. Each library has a subclass."""

    model: Model
    content: bytes = b""  # the library's own file, which a saved predictor holds
    has_names: bool = True
    best_iteration: int | None = None
    stops_at_best: bool = True
    class_weight: float = 1.0
    classes: tuple[Label, ...] | None = None
    cut: Cut = field(default_factory=Cut)
    margin_scale: float = 1.0  # our margin over the library's raw score, so that it is a log-odds
    shown: Shown | None = None

    takes_base_margin: ClassVar[bool] = False  # as a keyword of its estimators' predict

    @property
    def library(self) -> str:
        return self.model.library.name

    @property
    def why_unexplained(self) -> str | None:
        """Why the oracle cannot give contributions, if that is known without starting it."""
        return None

    @property
    def class_labels(self) -> tuple[Label, ...]:
        objective, outputs = self.model.objective, self.model.outputs
        if not objective.classifies:
            return ()
        count = outputs if outputs > 1 or objective.link is Link.SOFTMAX else 2
        return self.classes if self.classes and len(self.classes) == count else (*range(count),)

    def describe(self, used: Model) -> str:
        """What a header says of the model, of which some rounds may be left out."""
        rounds = self.model.rounds
        size = counted(len(used.trees), "tree") if rounds else counted(len(used.weights), "weight")
        cut = f" (the first {used.rounds:,} of {rounds:,} rounds)" if used.rounds < rounds else ""
        return f"{used.objective.name}, {size}{cut}"

    def named(self, names: Sequence[str] | None) -> Self:
        if names is None:
            return self
        features = self.model.features
        stored = self.model.library.stored_name
        if self.has_names and list(map(stored, names)) != [stored(f.name) for f in features]:
            raise Xgb2SqlError(
                f"The model has feature names of its own, and {flag('feature_names')} differs from "
                "them. To read a feature from another column, use "
                f"{flag('columns', {'FEATURE': 'COLUMN'})}."
            )
        if len(names) != len(features):
            raise Xgb2SqlError(
                f"{flag('feature_names')} has {len(names)} names, and the model has "
                f"{len(features)} features. Name every feature, used or not, in the order of "
                "training. If an encoder or code of yours made them, compile the whole pipeline or "
                "pass prepare=, in Python."
            )
        if repeated := [name for name, times in Counter(names).items() if times > 1]:
            raise Xgb2SqlError(
                f"{flag('feature_names')} repeats {listed(repeated)}. Give each name once."
            )
        renamed = tuple(
            replace(old, name=str(new)) for old, new in zip(features, names, strict=True)
        )
        return replace(self, model=replace(self.model, features=renamed), has_names=True)

    def chosen_rounds(self, model: Model, options: ModelOptions) -> Model:
        choice = options.iterations
        if choice is None:
            choice = "best" if self.stops_at_best else "all"
        if choice == "all":
            return model
        if choice == "best":
            return up_to_best(model, self.best_iteration)
        if isinstance(choice, str) or not 1 <= choice <= model.rounds:
            numbers = f", or a number from 1 to {model.rounds}" if model.trees else ""
            raise Xgb2SqlError(
                f"{flag('iterations')} cannot be {choice!r} here. Give best or all{numbers}."
            )
        return first_rounds(model, choice)

    @property
    @abstractmethod
    def version(self) -> str | None:
        """The release of the library that wrote the file, if that is known."""

    @abstractmethod
    def configured(self, options: ModelOptions) -> Model:
        """The model with the labels, the rounds and the value for missing that the options give."""

    def labelled_by(self, data: Data, options: ModelOptions) -> Self:
        """With the labels that the file lacks taken from the user's rows, where they show them."""
        return self

    def fed_by(self, features: Callable[[], Any], layout: str) -> Self:
        """The same for a model behind other code. `features` runs that on the user's rows.

        `layout` is the kind of table that it gives, such as "pandas", "polars" or "sparse".
        """
        return self

    def as_shown(self, shown: Shown) -> Self:
        """Read again with this knowledge, which a saved predictor holds beside the file."""
        return self

    def lacking_labels(self, model: Model) -> dict[int, str]:
        """The names of the features of which it is not known whether they hold labels, or which."""
        return model.unlabelled

    def require_labels(self, model: Model) -> None:
        assert not self.lacking_labels(model)

    def needs(self, model: Model, options: ModelOptions) -> Iterator[str]:
        """The options without which the model cannot score a table."""
        if not self.has_names and model.used:
            first, second = map(model.library.unnamed.format, range(2))
            yield (
                f"{flag('feature_names')}, with {len(model.features):,} names, unless the columns "
                f"are {first}, {second}, ...; but if other steps made its array, compile the whole "
                "pipeline or pass prepare="
            )

    def advice(self, scorer: Scorer) -> Iterator[str]:
        """What training may have done that the file does not record."""
        if not scorer.preparation and (stems := likely_dummies(scorer.model)):
            yield (
                f"{flag('dummies', stems)} reads the raw columns, if pd.get_dummies made these "
                "features"
            )

    def warnings(self, scorer: Scorer, options: ModelOptions) -> Iterator[str]:
        """Where the SQL may not give what the user's own call of predict does."""
        return iter(())

    def on_differences(self) -> Iterator[str]:
        """Causes in the library itself that may explain a failed check."""
        return iter(())

    @abstractmethod
    def oracle(self, scorer: Scorer) -> ModelOracle: ...

    @abstractmethod
    def margins(self, estimator: Any, features: Any, **keywords: Any) -> "Array":
        """Those of the live estimator that this model was read from, in its own hands."""


@dataclass(frozen=True)
class Pipeline:
    """The fitted steps around the trees, with no trace of scikit-learn left."""

    columns: tuple[Column, ...]
    types: tuple[str | None, ...]  # in Python, for each column; None where float64 is assumed
    preparation: Preparation
    feature_names: tuple[str, ...]  # after the columns or steps that they come from
    postprocessing: (
        Formulas | None
    )  # a calibrator's takes margins, and a regressor's takes predictions
    classes: tuple[Label, ...] | None
    cut: Cut
    kind: str  # the class of the outermost object
    samplers: tuple[str, ...]
    remarks: tuple[str, ...] = ()  # on traced code
    is_bare: bool = False  # the model is a bare one, with the user's function in front
    ensemble: Objective | None = None  # what it gives, if its postprocessing joins several models


class Recording(NamedTuple):
    """Generated rows, and what a pipeline answered for them when it was saved."""

    columns: Mapping[int, Sequence[Value]]
    answers: Sequence[Sequence[Sequence[float]] | None]  # the fields of Predictions, as lists


@dataclass(frozen=True)
class Origin:
    models: tuple[TrainedModel, ...]  # several in an ensemble, or in a calibrated classifier
    pipeline: Pipeline | None = None
    # Makes a pipeline's oracle, for a scorer and for the rows that the user gave, if any.
    oracle: Callable[[Scorer, Data], Oracle] | None = None
    recording: Recording | None = None  # the only rows that a saved pipeline's oracle knows
    options: ModelOptions = field(default_factory=ModelOptions)  # those that it was saved with

    # Some of the rows that a live pipeline was compiled with, as far as they show its inputs.
    sample: Callable[[], Iterable[Batch]] = tuple

    @property
    def trained(self) -> TrainedModel:
        return self.models[0]


def predicts_by(fitted: Any, package: str) -> bool:
    """Whether an object's methods of prediction are all that package's own."""
    names = "predict", "predict_proba", "decision_function"
    methods = [inspect.getattr_static(fitted, name, None) for name in names]
    modules = {getattr(method, "__module__", "") for method in methods if method}
    return bool(modules) and all(module.startswith(f"{package}.") for module in modules)


def own_predictions() -> str:
    """The remedy where no library can be asked."""
    return (
        f"verify against predictions of your own, with {flag('data', 'FILE')} "
        f"{flag('expected', 'COLUMN')}"
    )


def refuse_dump_options(origin: str, options: ModelOptions) -> None:
    given = options.objective, options.base_score, options.num_class, options.num_parallel_tree
    if any(option is not None for option in given):
        raise Xgb2SqlError(
            f"{origin} records its own objective and intercept. Leave out {flag('objective')}, "
            f"{flag('base_score')}, {flag('num_class')} and {flag('num_parallel_tree')}, which "
            "are for dumps."
        )


def classes_of(model: Model, stored: Any) -> tuple[Label, ...] | None:
    """A classifier's labels. 0 and 1 go without saying, unless its objective has no classes."""
    if stored is None or model.objective.classifies:
        return own_classes(stored)
    return own_classes(stored) or (0, 1)


def own_classes(classes: Iterable[Any] | None) -> tuple[Label, ...] | None:
    """A classifier's labels, or None if they are just 0, 1, 2, ..."""
    labels = [] if classes is None else list(classes)
    has_several_targets = any(getattr(label, "ndim", 0) for label in labels)
    if has_several_targets or labels == list(range(len(labels))):
        return None
    whole = all(not isinstance(label, str) and label == int(label) for label in labels)
    return tuple(map(int if whole else str, labels))
