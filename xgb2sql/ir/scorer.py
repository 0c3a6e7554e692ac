"""Everything that decides a score, from the raw columns to the class."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from xgb2sql.ir.columns import Column
from xgb2sql.ir.decisions import Band, Points
from xgb2sql.ir.formulas import Digits, Formula, Formulas, Input, Number, Preparation
from xgb2sql.ir.model import Feature, Label, Link, Model


class Cut(NamedTuple):
    """A row is of the positive class when that class's probability is above the threshold."""

    threshold: float = 0.5
    inclusive: bool = False  # or at it, as in scikit-learn's threshold classifiers
    positive: int = 1


@dataclass(frozen=True)
class Scorer:
    """Columns, preparation, trees, link, postprocessing and cut, in that order."""

    model: Model  # as its library predicts it, for the chosen rounds
    columns: tuple[Column, ...]
    preparation: Preparation | None = None  # without one, each feature is the column at its index
    expressions: Mapping[int, str] = field(default_factory=dict)  # the user's SQL, by column
    offset: int | None = None  # the column that each margin starts from
    shifts: tuple[float, ...] | None = None  # what rebalancing adds to each margin
    postprocessing: Formulas | None = None  # a calibrator, or the inverse of a target's transform
    is_ensemble: bool = False  # the postprocessing joins the margins of several models
    classes: tuple[Label, ...] = ()  # empty unless it classifies
    cut: Cut = field(default_factory=Cut)
    points: Points | None = None
    bands: tuple[Band, ...] = ()  # of the points, or else of the one score; the highest first
    # What the user's options said, for the checks and the advice that depend on it.
    states_threshold: bool = False
    states_missing: bool = False
    transform: str | None = None  # the numpy function that the user applies to the predictions
    dummies: tuple[str, ...] = ()  # the features that the SQL makes in place of get_dummies

    # For the reader of the SQL. These change no score.
    description: str = ""
    settings: Mapping[str, str | float | Sequence[float]] = field(
        default_factory=dict
    )  # the options, by keyword
    remarks: tuple[str, ...] = ()
    # The options for explanations that were given to compile, by keyword. A job starts from them.
    explain_options: Mapping[str, Any] = field(default_factory=dict)

    @property
    def intercepts(self) -> tuple[float, ...]:
        if not self.shifts:
            return self.model.intercepts
        return tuple(map(float.__add__, self.model.intercepts, self.shifts))

    def formula(self, feature: int) -> Formula:
        return self.preparation.results[feature] if self.preparation else Input(feature)

    def columns_of(self, feature: int) -> frozenset[int]:
        """The columns that a feature comes from. There are several after a step such as PCA."""
        if not self.preparation:
            return frozenset([feature])
        return self.preparation.inputs_of([self.formula(feature)])

    @cached_property
    def used(self) -> dict[int, Column]:
        """The columns that can change a row's score, or deny it one, by index."""
        indices = set(self.model.used)
        if self.preparation:
            needed = [*map(self.formula, indices), *self.preparation.required]
            indices = set(self.preparation.inputs_of(needed))
        if self.offset is not None:
            indices.add(self.offset)
        return {index: self.columns[index] for index in sorted(indices)}

    @cached_property
    def features_of(self) -> dict[int, list[int]]:
        """For each used column, the used features that come from it alone."""
        found: dict[int, list[int]] = {index: [] for index in self.used}
        for feature in self.model.used:
            if len(columns := self.columns_of(feature)) == 1:
                found[min(columns)].append(feature)
        return found

    @cached_property
    def derived(self) -> dict[str, list[int]]:
        """The used features that traced code makes from several columns, by their own names."""
        found: dict[str, list[int]] = {}
        for index, feature in self.model.used.items():
            if self.preparation and self.preparation.traced and len(self.columns_of(index)) != 1:
                found.setdefault(feature.name, []).append(index)
        return found

    def reading(self, column: int) -> Number | Digits | None:
        """How traced code first reads a number or a date from this text column, if it does."""
        formulas = self.preparation.shared if self.preparation else ()
        readings = (formula for formula in formulas if isinstance(formula, Number | Digits))
        return next((reading for reading in readings if reading.source.index == column), None)

    @cached_property
    def _unprepared(self) -> dict[int, Feature]:
        formulas = ((self.formula(index), feature) for index, feature in self.model.used.items())
        return {f.index: feature for f, feature in formulas if isinstance(f, Input)}

    def feature_of(self, column: int) -> Feature:
        """A feature's rules for missing values apply to a column that reaches it unchanged."""
        return self._unprepared.get(column) or Feature(self.columns[column].name)

    def missing_in(self, column: int) -> float | None:
        return self.feature_of(column).missing

    @property
    def may_reject(self) -> bool:
        """Whether some rows get NULL for every output."""
        return self.offset is not None or bool(self.preparation and self.preparation.required)

    @property
    def scores(self) -> int:
        return len(self.postprocessing.results) if self.postprocessing else self.model.outputs

    @property
    def calibrated(self) -> bool:
        return bool(self.postprocessing and self.classes)

    @property
    def multiclass(self) -> bool:
        objective = self.model.objective
        chooses = self.classes and not objective.binary and objective.link is not Link.STEP
        return objective.link is Link.SOFTMAX or bool(chooses and self.scores > 1)

    @property
    def multi_label(self) -> bool:
        return bool(self.classes) and self.scores > 1 and not self.multiclass

    @property
    def gives_probabilities(self) -> bool:
        if self.postprocessing:
            return self.calibrated
        link = self.model.objective.link
        is_a_vote = link is Link.IDENTITY and bool(self.classes)
        return is_a_vote or link in (Link.LOGISTIC, Link.SOFTMAX)

    @property
    def margin_is_log_odds(self) -> bool:
        """Whether the margin is the log-odds of the final probability."""
        objective = self.model.objective
        return not self.postprocessing and (objective.log_odds or objective.link is Link.LOGISTIC)

    @property
    def class_values(self) -> tuple[Label, ...]:
        """What a class column can hold."""
        return (0, 1) if self.multi_label else self.classes
