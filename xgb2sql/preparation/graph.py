"""Follow each column through a pipeline's steps. This reads their structure, and calls none."""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.exceptions import NotFittedError
from sklearn.utils import _safe_indexing

from xgb2sql.common.errors import Xgb2SqlError, flag
from xgb2sql.ir.evaluation import Array
from xgb2sql.ir.formulas import Formula, Input, call
from xgb2sql.ir.model import Feature
from xgb2sql.passes.labels import refuse_too_many
from xgb2sql.preparation.domains import Domain
from xgb2sql.preparation.estimators import (
    BEFORE_TRAINING,
    PIPELINES,
    TRANSFORMING,
    Member,
    OwnCodeError,
    inside,
    is_own_code,
    kind_of,
    passes_through,
    refusal,
    steps_of,
    unknown,
)
from xgb2sql.preparation.steps import STEPS, Share, Step, UnsupportedError
from xgb2sql.preparation.tables import SideBySide, with_columns

CONTAINERS = ("sklearn.ColumnTransformer", "sklearn.FeatureUnion", "sklearn.FrozenEstimator")
STATELESS = ("sklearn.FunctionTransformer", "sklearn.Binarizer")  # these work without fit
KNOWN = {*STEPS, *PIPELINES, *CONTAINERS}


@dataclass(eq=False)
class Table:
    """A table at some point of the pipeline."""

    compute: Callable[[Any], Any]  # makes it from raw rows, by the fitted steps themselves
    maker: Any = None  # the step whose output it is
    place: str = ""
    columns: list["TableColumn"] = field(default_factory=list)


@dataclass(eq=False)
class TableColumn:
    """One column of such a table."""

    table: Table
    position: int
    domain: Domain
    parent: "TableColumn | None" = None
    arithmetic: Callable[[Formula, Share], Formula] | None = None  # from its parent's value
    discrete: bool = False  # its value is constant on each piece of its domain
    is_raw: bool = False  # it still holds the labels of a raw column

    @property
    def route(self) -> tuple[type, ...]:
        """The kinds of step that it has come through."""
        return (*(self.parent.route if self.parent else ()), type(self.table.maker))


class AppliedStep(NamedTuple):
    """A step, between its input and its output."""

    step: Step
    before: Table
    after: Table


class ModelInput(NamedTuple):
    """The table that a model is given."""

    member: Member
    table: Table

    @property
    def pairs(self) -> list[tuple[TableColumn, Feature]]:
        """Each feature with its column. A ranker leaves out the column of query ids."""
        columns, features = self.table.columns, self.member.model.features
        if len(columns) > len(features):
            columns = [column for column in columns if column.domain.name != "qid"]
        return list(zip(columns, features, strict=True))


class Graph:
    """The tables of a pipeline. It patches the steps that mix columns, so give it copies."""

    def __init__(self) -> None:
        self.raw = Table(lambda rows: rows)
        self.names: list[str] | None = None
        self.applied: list[AppliedStep] = []
        self.injected: dict[Domain, Array] = {}  # stand in for the outputs that mix columns
        self.formula_of: Callable[[TableColumn], Formula]  # set by features.py

    def start(self, table: Table, names: Sequence[Any] | None, count: int) -> None:
        """The first step to be fitted on the raw table knows its columns."""
        if table is self.raw and not table.columns:
            self.names = list(names) if names is not None and isinstance(names[0], str) else None
            for index in range(count):
                domain = Domain(self.names[index] if self.names else "", partial(Input, index))
                table.columns.append(TableColumn(table, index, domain, is_raw=True))

    def through(self, table: Table, fitted: Any, place: str) -> Table:
        if passes_through(fitted):
            return table
        kind = kind_of(fitted, KNOWN, TRANSFORMING)
        if is_own_code(fitted):
            raise OwnCodeError(
                f"The {type(fitted).__name__} at {place!r} runs your own code. To compile that, "
                f"xgb2sql runs it too: give some raw rows as {flag('data')}, in a pandas frame."
            )
        if kind is None:
            raise unknown(fitted, place, KNOWN, BEFORE_TRAINING)
        if kind in PIPELINES:
            for within, step in steps_of(fitted.steps, place):
                table = self.through(table, step, within)
            return table
        if kind == "sklearn.FrozenEstimator":
            return self.through(table, fitted.estimator, place)
        with fitted_only(fitted, place):
            if kind == "sklearn.FeatureUnion":
                return self._joined(
                    table, fitted, place, [(*t, None) for t in fitted.transformer_list]
                )
            if not hasattr(fitted, "n_features_in_") and table.columns and kind in STATELESS:
                fitted.n_features_in_ = len(table.columns)
            if not table.columns:
                self.start(table, getattr(fitted, "feature_names_in_", None), fitted.n_features_in_)
            if kind == "sklearn.ColumnTransformer":
                return self._joined(table, fitted, place, fitted.transformers_)
            if kind == "sklearn.PowerTransformer" and fitted.standardize:
                return self._standardized(table, fitted, place)
            step = STEPS[kind](fitted)
        return self._applied(table, step, fitted, place)

    def _standardized(self, table: Table, fitted: Any, place: str) -> Table:
        """A PowerTransformer that standardizes is two steps, and its scaler refuses an overflow."""
        powered = self.through(table, copy.copy(fitted).set_params(standardize=False), place)
        whole = Table(lambda rows: fitted.transform(table.compute(rows)), fitted, place)
        for column in self.through(powered, fitted._scaler, place).columns:
            _follow(whole, column, None)
        return whole

    def _joined(self, table: Table, fitted: Any, place: str, branches: Sequence[Any]) -> Table:
        after = Table(lambda rows: fitted.transform(table.compute(rows)), fitted, place)
        ends = []
        for name, branch, columns in branches:
            chosen = table if columns is None else _selected(table, fitted, columns)
            if not (isinstance(branch, str) and branch == "drop") and (
                chosen is table or chosen.columns
            ):
                ends.append((name, self.through(chosen, branch, inside(place, name))))
        unjoined = Table(lambda rows: SideBySide(end.compute(rows) for _, end in ends))
        for name, end in ends:
            weight = (fitted.transformer_weights or {}).get(name)
            for column in end.columns:
                _follow(unjoined, column, None)
                _follow(after, column, None if weight is None else partial(_times, float(weight)))
        # Joining the branches can itself fail, as it does on pandas' NA in a passed column.
        self.applied.append(AppliedStep(Step(()), unjoined, after))
        return after

    def _applied(self, before: Table, step: Step, fitted: Any, place: str) -> Table:
        after = Table(lambda rows: fitted.transform(before.compute(rows)), fitted, place)
        for position, labels in step.labels.items():
            refuse_too_many(before.columns[position].domain.name, len(labels))
        approximate = any(column.domain.approximate for column in before.columns)
        if step.on_training_values and any(
            before.columns[i].domain.approximate for i in (*step.labels, *step.breaks)
        ):
            reason = "it cuts at values that a projection before it does not reproduce exactly"
            raise refusal(fitted, place, reason, "Fit the pipeline without one of the two.")

        mixed: dict[int, Domain] = {}
        discrete = np.broadcast_to(step.discrete, len(step.origins))
        for position, origin in enumerate(step.origins):
            if origin is None:
                name = f"{place.rpartition('__')[2]}_{position}"
                formula = partial(self._mixing, step, before, position)
                mixed[position] = Domain(name, formula, approximate or step.approximate)
                after.columns.append(TableColumn(after, position, mixed[position]))
            else:
                parent = before.columns[origin]
                column = _follow(
                    after, parent, step.arithmetic and partial(step.arithmetic, position)
                )
                column.discrete |= bool(discrete[position])
                column.is_raw = parent.is_raw and step.keeps_labels and not discrete[position]
        if mixed:
            fitted.transform = partial(self._injecting, fitted.transform, mixed)
        self.applied.append(AppliedStep(step, before, after))
        return after

    def _mixing(self, step: Step, before: Table, position: int) -> Formula:
        assert step.mixing
        return step.mixing(position, lambda i: self.formula_of(before.columns[i]))

    def _injecting(self, transform: Any, mixed: dict[int, Domain], rows: Any) -> Any:
        given = {i: self.injected[domain] for i, domain in mixed.items() if domain in self.injected}
        return with_columns(transform(rows), given) if given else transform(rows)


@contextmanager
def fitted_only(fitted: Any, place: str) -> Iterator[None]:
    """Turn what goes wrong in reading a fitted object into a refusal by name."""
    try:
        yield
    except UnsupportedError as error:
        raise refusal(fitted, place, str(error)) from None
    except (AttributeError, NotFittedError) as error:
        raise Xgb2SqlError(
            f"The {type(fitted).__name__}{f' at {place!r}' * bool(place)} is not fitted ({error}). "
            "Call fit first, with the release of scikit-learn that is installed."
        ) from None


def selected_positions(fitted: Any, columns: Any) -> list[int]:
    """Of the columns that a ColumnTransformer gives to one of its branches."""
    count = fitted.n_features_in_
    numbers = pd.DataFrame([range(count)], columns=getattr(fitted, "feature_names_in_", None))
    columns = columns if isinstance(columns, slice | str | int) else list(columns)
    return list(map(int, np.ravel(_safe_indexing(numbers, columns, axis=1))))


def _selected(table: Table, fitted: Any, columns: Any) -> Table:
    positions = selected_positions(fitted, columns)
    chosen = Table(lambda rows: _safe_indexing(table.compute(rows), positions, axis=1))
    for position in positions:
        _follow(chosen, table.columns[position], None)
    return chosen


def _follow(
    table: Table, parent: TableColumn, arithmetic: Callable[[Formula, Share], Formula] | None
) -> TableColumn:
    is_raw = parent.is_raw and not arithmetic
    column = TableColumn(
        table, len(table.columns), parent.domain, parent, arithmetic, parent.discrete, is_raw
    )
    table.columns.append(column)
    return column


def _times(weight: float, x: Formula, _: Share) -> Formula:
    return call("multiply", x, weight)
