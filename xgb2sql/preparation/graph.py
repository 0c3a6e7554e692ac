"""Follow each column through a pipeline's steps. This only reads their structure."""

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

from xgb2sql.common.errors import Xgb2SqlError
from xgb2sql.ir.evaluation import Array
from xgb2sql.ir.formulas import Formula, Input, call
from xgb2sql.preparation.domains import Source
from xgb2sql.preparation.estimators import (
    BEFORE_TRAINING,
    TRANSFORMING,
    inside,
    kind_of,
    refusal,
    unknown,
)
from xgb2sql.preparation.steps import STEPS, Share, Step, UnsupportedError
from xgb2sql.preparation.tables import with_columns

PIPELINES = ("sklearn.Pipeline", "imblearn.Pipeline")
CONTAINERS = ("sklearn.ColumnTransformer", "sklearn.FeatureUnion", "sklearn.FrozenEstimator")
STATELESS = ("sklearn.FunctionTransformer", "sklearn.Binarizer")  # these work without fit
KNOWN = {*STEPS, *PIPELINES, *CONTAINERS}


@dataclass(eq=False)
class Node:
    """A table at some point of the pipeline."""

    compute: Callable[[Any], Any]  # from the raw table, by the fitted objects themselves
    maker: Any = None
    place: str = ""
    signals: list["Signal"] = field(default_factory=list)


@dataclass(eq=False)
class Signal:
    """One column of such a table."""

    node: Node
    position: int
    source: Source
    parent: "Signal | None" = None
    arithmetic: Callable[[Formula, Share], Formula] | None = None  # from the parent's value
    discrete: bool = False  # constant on each piece of its source
    is_raw: bool = False  # its labels are those of a raw column


class Use(NamedTuple):
    """A step, between its input and its output."""

    step: Step
    before: Node
    after: Node


class Graph:
    """It changes the steps that mix columns, so it is given a copy of the user's pipeline."""

    def __init__(self) -> None:
        self.raw = Node(lambda table: table)
        self.names: list[str] | None = None
        self.uses: list[Use] = []
        self.samplers: list[str] = []
        self.injected: dict[Source, Array] = {}  # values to put in place of mixtures
        self.formula_of: Callable[[Signal], Formula]  # set once the sources are cut into pieces

    def start(self, node: Node, fitted: Any) -> None:
        """The first step to be fitted on the raw table knows its columns."""
        if node is self.raw and not node.signals:
            names = getattr(fitted, "feature_names_in_", None)
            self.names = list(names) if names is not None and isinstance(names[0], str) else None
            for index in range(fitted.n_features_in_):
                source = Source(self.names[index] if self.names else "", partial(Input, index))
                node.signals.append(Signal(node, index, source, is_raw=True))

    def through(self, node: Node, fitted: Any, place: str) -> Node:
        if fitted is None or (isinstance(fitted, str) and fitted == "passthrough"):
            return node
        kind = kind_of(fitted, KNOWN, TRANSFORMING)
        if kind is None:
            raise unknown(fitted, place, KNOWN, BEFORE_TRAINING)
        if kind in PIPELINES:
            return self.through_all(node, fitted.steps, place)
        if kind == "sklearn.FrozenEstimator":
            return self.through(node, fitted.estimator, place)
        with fitted_only(fitted, place):
            if kind == "sklearn.FeatureUnion":
                return self._joined(
                    node, fitted, place, [(*t, None) for t in fitted.transformer_list]
                )
            if not hasattr(fitted, "n_features_in_") and node.signals and kind in STATELESS:
                fitted.n_features_in_ = len(node.signals)
            self.start(node, fitted)
            if kind == "sklearn.ColumnTransformer":
                return self._joined(node, fitted, place, fitted.transformers_)
            if kind == "sklearn.PowerTransformer" and fitted.standardize:
                return self._standardized(node, fitted, place)
            step = STEPS[kind](fitted)
        return self._applied(node, step, fitted, place)

    def through_all(self, node: Node, steps: Sequence[tuple[str, Any]], place: str) -> Node:
        for name, fitted in steps:
            if hasattr(fitted, "fit_resample"):  # a sampler does nothing at prediction
                self.samplers.append(type(fitted).__name__)
            else:
                node = self.through(node, fitted, inside(place, name))
        return node

    def _standardized(self, node: Node, fitted: Any, place: str) -> Node:
        """Two steps in one, of which the second refuses what overflows in the first."""
        powered = self.through(node, copy.copy(fitted).set_params(standardize=False), place)
        whole = Node(lambda table: fitted.transform(node.compute(table)), fitted, place)
        for signal in self.through(powered, fitted._scaler, place).signals:
            _follow(whole, signal, None)
        return whole

    def _joined(self, node: Node, fitted: Any, place: str, branches: Sequence[Any]) -> Node:
        after = Node(lambda table: fitted.transform(node.compute(table)), fitted, place)
        ends = []
        for name, branch, columns in branches:
            chosen = node if columns is None else _selected(node, fitted, columns)
            if not (isinstance(branch, str) and branch == "drop") and (
                chosen is node or chosen.signals
            ):
                ends.append((name, self.through(chosen, branch, inside(place, name))))
        for name, end in ends:
            weight = (fitted.transformer_weights or {}).get(name)
            for signal in end.signals:
                _follow(after, signal, None if weight is None else partial(_times, float(weight)))
        return after

    def _applied(self, before: Node, step: Step, fitted: Any, place: str) -> Node:
        after = Node(lambda table: fitted.transform(before.compute(table)), fitted, place)
        approximate = any(signal.source.approximate for signal in before.signals)
        if step.on_training_values and any(
            before.signals[i].source.approximate for i in (*step.labels, *step.breaks)
        ):
            reason = "it cuts at values that a projection before it does not reproduce exactly"
            raise refusal(fitted, place, reason, "Fit the pipeline without one of the two.")

        mixed: dict[int, Source] = {}
        discrete = np.broadcast_to(step.discrete, len(step.origins))
        for position, origin in enumerate(step.origins):
            if origin is None:
                name = f"{place.rpartition('__')[2]}_{position}"
                formula = partial(self._mixture, step, before, position)
                mixed[position] = Source(name, formula, approximate or step.approximate)
                after.signals.append(Signal(after, position, mixed[position]))
            else:
                parent = before.signals[origin]
                signal = _follow(
                    after, parent, step.arithmetic and partial(step.arithmetic, position)
                )
                signal.discrete |= bool(discrete[position])
                signal.is_raw = parent.is_raw and step.keeps_labels and not discrete[position]
        if mixed:
            fitted.transform = partial(self._injecting, fitted.transform, mixed)
        self.uses.append(Use(step, before, after))
        return after

    def _mixture(self, step: Step, before: Node, position: int) -> Formula:
        assert step.mixture
        return step.mixture(position, lambda column: self.formula_of(before.signals[column]))

    def _injecting(self, transform: Any, mixed: dict[int, Source], table: Any) -> Any:
        given = {i: self.injected[source] for i, source in mixed.items() if source in self.injected}
        return with_columns(transform(table), given) if given else transform(table)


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


def _selected(node: Node, fitted: Any, columns: Any) -> Node:
    count = fitted.n_features_in_
    numbers = pd.DataFrame([range(count)], columns=getattr(fitted, "feature_names_in_", None))
    columns = columns if isinstance(columns, slice | str | int) else list(columns)
    positions = np.ravel(_safe_indexing(numbers, columns, axis=1)).astype(int).tolist()
    chosen = Node(lambda table: _safe_indexing(node.compute(table), positions, axis=1))
    for position in positions:
        _follow(chosen, node.signals[position], None)
    return chosen


def _follow(
    node: Node, parent: Signal, arithmetic: Callable[[Formula, Share], Formula] | None
) -> Signal:
    is_raw = parent.is_raw and not arithmetic
    signal = Signal(
        node, len(node.signals), parent.source, parent, arithmetic, parent.discrete, is_raw
    )
    node.signals.append(signal)
    return signal


def _times(weight: float, x: Formula, _: Share) -> Formula:
    return call("multiply", x, weight)
