"""What a front end returns: the trained models, the code around them, and an oracle."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, Self

from xgb2sql.common.text import counted
from xgb2sql.ir.columns import Column, Value
from xgb2sql.ir.formulas import Formulas, Preparation
from xgb2sql.ir.model import Label, Link, Model
from xgb2sql.ir.scorer import Cut, Scorer
from xgb2sql.options import Data, ModelOptions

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

    @property
    @abstractmethod
    def version(self) -> str | None:
        """The release of the library that wrote the file, if that is known."""

    @abstractmethod
    def configured(self, options: ModelOptions) -> Model:
        """The model with the labels, the rounds and the value for missing that the options give."""

    @abstractmethod
    def labelled_by(self, data: Data, options: ModelOptions) -> Self:
        """With the labels that the file lacks taken from the user's rows, where they show them."""

    @abstractmethod
    def require_labels(self, model: Model) -> None: ...

    @abstractmethod
    def needs(self, model: Model, options: ModelOptions) -> Iterator[str]:
        """The options without which the model cannot score a table."""

    @abstractmethod
    def advice(self, scorer: Scorer) -> Iterator[str]:
        """What training may have done that the file does not record."""

    @abstractmethod
    def warnings(self, scorer: Scorer, options: ModelOptions) -> Iterator[str]:
        """Where the SQL may not give what the user's own call of predict does."""

    @abstractmethod
    def on_differences(self) -> Iterator[str]:
        """Causes in the library itself that may explain a failed check."""

    @abstractmethod
    def oracle(self, scorer: Scorer) -> ModelOracle: ...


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


class Recording(NamedTuple):
    """Generated rows, and what a pipeline answered for them when it was saved."""

    columns: Mapping[int, Sequence[Value]]
    answers: Sequence[Sequence[Sequence[float]] | None]  # the fields of Predictions, as lists


@dataclass(frozen=True)
class Origin:
    models: tuple[TrainedModel, ...]  # several if a calibrated classifier averages them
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


def own_classes(classes: Iterable[Any] | None) -> tuple[Label, ...] | None:
    """A classifier's labels, or None if they are just 0, 1, 2, ..."""
    labels = [] if classes is None else list(classes)
    if labels == list(range(len(labels))):
        return None
    whole = all(not isinstance(label, str) and label == int(label) for label in labels)
    return tuple(map(int if whole else str, labels))
