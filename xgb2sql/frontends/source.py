"""What a reader returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple, Protocol

from xgb2sql.frontends.xgboost.booster import Booster
from xgb2sql.ir.columns import Column, Value
from xgb2sql.ir.formulas import Formulas, Preparation
from xgb2sql.ir.model import Label
from xgb2sql.ir.scorer import Cut
from xgb2sql.options import ModelOptions

if TYPE_CHECKING:
    from xgb2sql.ir.routing import Array


class Predictions(NamedTuple):
    """Each array has a row for each input row. A row that the source refuses is all NaN."""

    values: "Array"  # the scores; for multi:softmax alone, one column of classes
    margins: "Array | None" = None
    classes: "Array | None" = None  # positions among the classes, if the source chooses them itself


class Oracle(Protocol):
    """From raw columns to the source's own predictions. It sees no value that our SQL has cast."""

    @property
    def name(self) -> str: ...

    def predict(self, columns: Mapping[int, Sequence[Value]], rows: int) -> Predictions: ...

    def contributions(self, columns: Mapping[int, Sequence[Value]], rows: int) -> "Array":
        """xgboost's pred_contribs: rows by outputs by features, and then the baseline."""


@dataclass(frozen=True)
class Pipeline:
    """The fitted steps around the trees, with no trace of scikit-learn left."""

    columns: tuple[Column, ...]
    types: tuple[str | None, ...]  # in Python, for each column; None where float64 is assumed
    preparation: Preparation
    feature_names: tuple[str, ...]  # after the columns or steps that they come from
    finish: Formulas | None  # of a calibrator it takes margins, and of a regressor predictions
    classes: tuple[Label, ...] | None
    cut: Cut
    kind: str  # the class of the outermost object
    samplers: tuple[str, ...]


@dataclass(frozen=True)
class Origin:
    boosters: tuple[Booster, ...]  # several if a calibrated classifier averages them
    pipeline: Pipeline | None = None
    witness: object = None  # who knows a pipeline's answers: the live object, or a recording
    options: ModelOptions = field(default_factory=ModelOptions)  # those that it was saved with

    @property
    def booster(self) -> Booster:
        return self.boosters[0]
