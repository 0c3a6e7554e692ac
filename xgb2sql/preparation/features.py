"""From a pipeline's graph to formulas for its features, in terms of the raw columns."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
from scipy import sparse

from xgb2sql.common.errors import Xgb2SqlError, flag
from xgb2sql.ir.evaluation import Array
from xgb2sql.ir.features import as_seen
from xgb2sql.ir.formulas import Formula, Input, Lookup, Preparation, Shared, StepFunction, call
from xgb2sql.ir.model import Among, Below, Model
from xgb2sql.preparation.domains import COMMON_BREAKPOINTS, Domain, around
from xgb2sql.preparation.estimators import refusal, transformed
from xgb2sql.preparation.graph import AppliedStep, Graph, ModelInput, Table, TableColumn
from xgb2sql.preparation.schema import WITHOUT_NULL, RawColumn, Schema, is_narrow
from xgb2sql.preparation.search import BreakpointSearch
from xgb2sql.preparation.steps import NORMAL, NOT_FLOAT64, Step, UnsupportedError
from xgb2sql.preparation.tables import columns_of, numbers

ANY_SIZE = [-10.0, -1.0, *np.logspace(-1, 5, 25).round(2)]  # likely inputs, if nothing says more
USE_FLOAT64 = "Fit and predict on float64 columns, and compile again."


class FeatureBuilder:
    """On creation, it searches every step of the graph for its breakpoints."""

    def __init__(self, graph: Graph, schema: Schema) -> None:
        self._schema, self._search = schema, BreakpointSearch(graph, schema)
        self._raw = {column.domain: column.position for column in graph.raw.columns}
        self._samples: dict[Domain, list[float]] = defaultdict(list)
        self._types: dict[Table, list[str]] = {graph.raw: [raw.dtype for raw in schema.columns]}
        self._first: dict[Domain, TableColumn] = {c.domain: c for c in graph.raw.columns}
        self.on_pieces = cache(self._search.on_pieces)  # valid until the next cut
        self.shared: list[Formula] = []
        self.width = 1  # of the widest output that is not sparse
        self.value = graph.formula_of = cache(self._value)
        for domain, raw in zip(self._raw, schema.columns, strict=True):
            _start(domain, raw)
        for applied in graph.applied:
            self._search_step(applied)

    def preparation(self, inputs: Sequence[ModelInput]) -> Preparation:
        for each in inputs:
            (estimator, model, _, place), table = each
            positions = [column.position for column, _ in each.pairs]
            self._search.refine(table, {positions[i]: levels_of(model, i) for i in model.used})
            if estimator is not None:
                predicted = partial(transformed, steps=(table.compute, estimator.predict))
                # HistGradientBoosting refuses infinity in its categories, and only there.
                singly = any(feature.numbers == "label" for feature in model.features)
                step = Step((), checks_each_column=singly)
                self._find_refused(step, table, Table(predicted, estimator, place))
        features = [
            self._feature(column, each.member.model, index)
            for each in inputs
            for index, (column, _) in enumerate(each.pairs)
        ]
        required, indexed = self.required(), enumerate(self._schema.columns)
        return Preparation(
            tuple(features),
            tuple(self.shared),
            required,
            {i: tuple(self._samples[d]) for d, i in self._raw.items() if self._samples[d]},
            tuple(i for i, raw in indexed if raw.dtype in WITHOUT_NULL),
        )

    def required(self) -> tuple[StepFunction | Lookup, ...]:
        """For each domain of which a step refuses a piece, a formula that is missing there."""
        refusing = (d for d in self._first if (d.possible & ~d.accepted).any())
        return tuple(
            self._by_piece(d, np.where(d.accepted, 0.0, math.nan), d.possible) for d in refusing
        )

    def stepped(self, column: TableColumn, model: Model, index: int) -> Formula:
        """A column as this feature of the model, when only its splits need to come out right."""
        self._search.refine(column.table, {column.position: levels_of(model, index)})
        self.on_pieces.cache_clear()
        return self._feature(column, model, index)

    def _search_step(self, applied: AppliedStep) -> None:
        step, before, after = applied
        levels, likely = {}, {}
        for column in before.columns:
            labels = [x for x in step.labels.get(column.position, ()) if _is_number(x)]
            levels[column.position] = around([*labels, *step.breaks.get(column.position, ())])
            if step.mixing and not column.discrete and column.domain.labels is None:
                guess = ANY_SIZE if column.is_raw else NORMAL
                likely[column] = step.likely.get(column.position, guess)
                levels[column.position] += list(likely[column])
        if step.calls_numpy:
            self._refuse_small_arrow_integers(before, after)
        self._search.refine(before, levels)
        outputs = columns_of(typical := self._find_refused(step, before, after))
        self.width = max(self.width, 0 if sparse.issparse(typical) else len(outputs))
        if len(outputs) != len(after.columns):
            reason = "its output has other columns than xgb2sql expects of it"
            raise refusal(after.maker, after.place, reason, "Upgrade xgb2sql.")
        self._types[after] = [str(output.dtype) for output in outputs]
        if not step.mixing:
            return

        # No one column decides a mixed output, so verify needs likely raw values to draw from.
        on_pieces = self._search.on_pieces(before)
        for column, wanted in likely.items():
            domain, own = column.domain, numbers(on_pieces(column))
            within = domain.usable[(own >= min(wanted)) & (own <= max(wanted))]
            self._samples[domain] += domain.starts[within[within < len(domain.starts)]].tolist()
        takes_null = any(np.isnan(numbers(on_pieces(column))).any() for column in before.columns)
        for column in (column for column in after.columns if not column.parent):
            domain = column.domain
            domain.cut([-1e30, 1e30])  # beyond any real row
            domain.possible[[0, -2]] = False
            domain.possible[-1] = takes_null
            self._first[domain] = column
            self._search.mixed.append(domain)

    def _refuse_small_arrow_integers(self, before: Table, after: Table) -> None:
        for column in (column for column in before.columns if column.is_raw):
            dtype = self._schema.columns[self._raw[column.domain]].dtype
            if dtype.endswith("[pyarrow]") and "int" in dtype:  # wide ones count as doubles
                reason = (
                    f"{column.domain.name!r} is {dtype}, on which it gives other results whenever "
                    "another row of the batch is NULL"
                )
                raise refusal(after.maker, after.place, reason, USE_FLOAT64)

    def _find_refused(self, step: Step, before: Table, after: Table) -> Any:
        try:
            return self._search.find_refused(step, before, after)
        except (ValueError, TypeError) as error:
            reason = f"it takes no row that xgb2sql can make ({' '.join(str(error).split())[:160]})"
            remedy = f"Check that it predicts, and that {flag('data')} has the types of training."
            raise refusal(after.maker, after.place, reason, remedy) from None

    def _feature(self, column: TableColumn, model: Model, index: int) -> Formula:
        domain, feature = column.domain, model.features[index]
        if index not in model.used:
            return 0.0
        if index in model.weighed:  # a linear model needs the value itself
            is_as_given = column.is_raw and column.table.maker is None and not domain.labels
            value = Input(self._raw[domain]) if is_as_given else self.value(column)
            missing = feature.missing_range  # a 0 adds nothing anyway
            return call("without", value, *missing) if missing and feature.missing else value

        values = self.on_pieces(column.table, math.nan if model.library.sparse_is_missing else 0.0)(
            column
        )
        has_labels = domain.labels and (column.is_raw or any(isinstance(x, str) for x in values))
        if feature.kind == "category" and (has_labels or feature.numbers == "label"):
            codes = {
                label: code for code, label in enumerate(feature.labels or domain.labels or ())
            }
            values = np.array([codes.get(value, math.nan) for value in values])
        seen = as_seen(numbers(values), feature).astype(float)
        return self._by_usable_piece(domain, _one_for_each_cell(seen, model, index))

    def _value(self, column: TableColumn) -> Formula:
        """The column's value itself, as an input or a shared value."""
        domain, table = column.domain, column.table
        if column.discrete or domain.labels:
            values = numbers(self.on_pieces(table)(column))
            return self._share(self._by_usable_piece(domain, values))
        if table in self._types and is_narrow(dtype := self._types[table][column.position]):
            if table.maker:
                raise refusal(table.maker, table.place, NOT_FLOAT64, USE_FLOAT64)
            raise Xgb2SqlError(
                f"{domain.name!r} is {dtype}, and a step that mixes columns, such as PCA, or a "
                f"linear model computes with it. SQL cannot repeat such arithmetic. {USE_FLOAT64}"
            )
        try:
            if not column.parent:
                return self._share(domain.formula())
            value = self.value(column.parent)
            return self._share(
                column.arithmetic(value, self._share) if column.arithmetic else value
            )
        except UnsupportedError as error:
            remedy = USE_FLOAT64 if str(error) == NOT_FLOAT64 else "Change the step, and fit again."
            raise refusal(table.maker, table.place, str(error), remedy) from None

    def _share(self, formula: Formula) -> Input | Shared:
        if isinstance(formula, Input | Shared):
            return formula
        self.shared.append(formula)
        return Shared(len(self.shared) - 1)

    def _by_usable_piece(self, domain: Domain, values: Array) -> StepFunction | Lookup:
        everywhere = np.full(len(domain.possible), math.nan)
        everywhere[domain.usable] = values
        return self._by_piece(domain, everywhere, domain.possible & domain.accepted)

    def _by_piece(self, domain: Domain, values: Array, matters: Array) -> StepFunction | Lookup:
        """A formula with these values. A piece that does not matter gets what makes it shortest."""
        *present, null = (None if math.isnan(value) else value for value in values.tolist())
        index = self._raw.get(domain)
        if index is not None and domain.labels:
            kept = [value for value, used in zip(present, matters, strict=False) if used]
            ((commonest, _),) = Counter(reversed(kept)).most_common(1)
            *known, unseen = (v if m else commonest for v, m in zip(present, matters, strict=False))
            return Lookup(Input(index), tuple(known), unseen, null if matters[-1] else unseen)

        cuts, steps = list[float](), list[float | None]()
        for start, value, used in zip(domain.starts.tolist(), present, matters, strict=False):
            if used and (not steps or value != steps[-1]):
                cuts.append(start)
                steps.append(value)
        x = self._share(self.value(self._first[domain])) if index is None else Input(index)
        null = null if matters[-1] else None if None in steps else steps[0]
        return StepFunction(x, tuple(cuts[1:]), tuple(steps), null)


def levels_of(model: Model, index: int) -> Iterable[float]:
    """The doubles from which the model treats a feature's value differently."""
    feature = model.features[index]
    if missing := feature.missing_range:
        yield from (missing[0], math.nextafter(missing[1], math.inf))
    if feature.numbers == "label":
        yield from around([float(label) for label in feature.labels or () if _is_number(label)])
    if feature.numbers == "truncate":
        yield math.nextafter(-1, 0)
    for rule in model.rules.get(index, ()):
        if isinstance(rule, Below):
            yield feature.boundary(rule.threshold)
        else:
            yield from (feature.boundary(code + end) for code in rule.codes for end in (0, 1))


def _start(domain: Domain, raw: RawColumn) -> None:
    """Make the first cuts, which follow from the raw column's type."""
    if raw.column.labels:
        domain.label(list(raw.column.labels))
        domain.accepted[-2] = raw.dtype != "category" or raw.takes_unseen
    elif raw.column.kind == "boolean":
        domain.cut(around([0, 1]))
        domain.accepted[:-1] = np.isin(domain.starts, (0, 1))
    else:
        domain.cut(COMMON_BREAKPOINTS)


def _one_for_each_cell(seen: Array, model: Model, index: int) -> Array:
    """Of the values that every split sends the same way, keep one, so that their pieces join."""
    rules = model.rules[index]
    if isinstance(rules[0], Among):
        return np.asarray(np.floor(seen.clip(-1, 2**24)))
    thresholds = sorted({rule.threshold for rule in rules if isinstance(rule, Below)})
    cells = np.where(np.isnan(seen), -1, np.searchsorted(thresholds, seen, side="right")).tolist()
    chosen = {cells[piece]: seen[piece] for piece in np.argsort(-np.abs(seen), kind="stable")}
    return np.array([chosen[cell] for cell in cells])


def _is_number(label: Any) -> bool:
    return isinstance(label, int | float | np.number | np.bool_) and label == label
