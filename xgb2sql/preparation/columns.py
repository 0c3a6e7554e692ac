"""Work out each raw column's type, from the fitted steps and from any rows of the user's."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from xgb2sql.common.errors import Xgb2SqlError, flag
from xgb2sql.common.text import listed
from xgb2sql.ir.columns import EXACT_IN_A_DOUBLE, Column
from xgb2sql.ir.model import Feature
from xgb2sql.preparation.graph import Graph, ModelInput
from xgb2sql.preparation.schema import RawColumn, dtype_of, is_narrow


@dataclass
class TypeEvidence:
    """What shows a raw column's type."""

    shown: Any = None  # its series, in the user's rows
    labels: list[Any] = field(default_factory=list)  # those that encoders know
    fillers: list[Any] = field(default_factory=list)  # an imputer's; text may fill numbers too
    features: list[Feature] = field(default_factory=list)  # those that it becomes unchanged
    takes_unseen: bool = True  # each model that has it as a category takes any label
    is_quantity: bool = False  # some step or model goes by its size
    is_weighed: bool = False  # a linear model multiplies it
    meets_a_step: bool = False


def raw_columns(
    graph: Graph, inputs: Sequence[ModelInput], names: list[str], shown: list[Any]
) -> Iterator[RawColumn]:
    """A column's labels are known to the steps that it reaches unchanged, or to the model."""
    found = {s.domain: TypeEvidence(own) for s, own in zip(graph.raw.columns, shown, strict=True)}
    for step, before, after in graph.applied:
        is_passthrough = not len(step.origins) or getattr(after.maker, "func", step) is None
        for column in (column for column in before.columns if column.domain in found):
            found[column.domain].meets_a_step |= not is_passthrough
            found[column.domain].is_quantity |= bool(step.mixing) and not column.discrete
        for position, labels in step.labels.items():
            if (column := before.columns[position]).is_raw:
                evidence = found[column.domain]
                (evidence.labels if step.on_training_values else evidence.fillers).extend(labels)
                if getattr(labels, "dtype", None) == np.object_ and pd.isna(labels).all():
                    evidence.fillers.append("")  # a text column that was always missing
    for each in inputs:
        model = each.member.model
        for index, (column, feature) in enumerate(each.pairs):
            if column.domain not in found:  # it mixes several columns
                continue
            evidence = found[column.domain]
            evidence.features += [feature] if column.is_raw else []
            evidence.is_weighed |= index in model.weighed
            if feature.kind == "category" and column.is_raw:
                evidence.takes_unseen &= model.library.unseen_is_missing
            elif index in model.used and not column.discrete:
                evidence.is_quantity = True
    for evidence, name in zip(found.values(), names, strict=True):
        if evidence.shown is None and any(f.kind == "boolean" for f in evidence.features):
            evidence.shown = pd.Series([False])
        yield (_category(name, evidence) if graph.names else None) or _raw_column(name, evidence)


def _category(name: str, evidence: TypeEvidence) -> RawColumn | None:
    """If models take the column as a category. Each fold may know other labels of it."""
    shown, features = evidence.shown, [f for f in evidence.features if f.kind == "category"]
    is_categorical = shown is not None and shown.dtype == "category"
    given = shown.cat.categories.tolist() if is_categorical else []
    added = set(evidence.fillers).difference(given) if given else ()  # by an imputer
    # A model without labels goes by the order of the frame's, so those come first.
    known = [x for f in sorted(features, key=lambda f: bool(f.labels)) for x in f.labels or given]
    if not known or not (given or all(feature.labels for feature in features)):
        if features and (shown is None or not pd.api.types.is_numeric_dtype(shown)):
            raise Xgb2SqlError(
                f"The model does not store the labels of {name!r}. Pass some rows as "
                f"{flag('data')}, in a pandas frame with the categories of training."
            )
        return None
    if evidence.takes_unseen:
        if evidence.is_quantity and not isinstance(known[0], str | bool):
            if all(feature.numbers == "label" for feature in features):
                return None
            raise Xgb2SqlError(
                f"{name!r} is taken both as a category and as a number, and xgb2sql cannot give it "
                "both meanings. Train with a copy of the column for one of them."
            )
        known += [x for x in _present(evidence.labels) if x not in evidence.fillers]
    labels = tuple(x for x in dict.fromkeys(known) if x not in added)
    column = Column(name, "category", labels)
    return RawColumn(column, "category", takes_unseen=evidence.takes_unseen) if labels else None


def _present(labels: list[Any]) -> list[Any]:
    return [x.item() if isinstance(x, np.generic) else x for x in labels if not pd.isna(x)]


def _is_nullable_text(dtype: Any) -> bool:
    return pd.api.types.is_string_dtype(dtype) and getattr(dtype, "na_value", None) is pd.NA


def _raw_column(name: str, evidence: TypeEvidence) -> RawColumn:
    shown, seen = evidence.shown, [*evidence.labels, *evidence.fillers]
    markers = {x is None for x in evidence.labels if pd.isna(x)}
    if len(markers) > 1:
        raise Xgb2SqlError(
            f"In {name!r} the pipeline takes None and NaN for two labels, and a table has only "
            "NULL. Make them one, with frame.fillna(np.nan), and fit again."
        )
    if not markers and shown is not None and shown.dtype == object:
        seen += list(shown[shown.isna()][:1])  # training saw no marker, so these rows show it
    null = None if any(x is None for x in seen) else math.nan
    labels = _present(evidence.labels)
    fillers = {str(x) for x in evidence.fillers if isinstance(x, str)}
    texts = {x for x in labels if isinstance(x, str)} - fillers
    others = [x for x in labels if not isinstance(x, str)]
    if odd := [x for x in others if texts or not isinstance(x, Real)]:
        raise Xgb2SqlError(
            f"The labels of {name!r} are not all text or all numbers: there is {listed(odd[:1])}. "
            "Make them text, in the table and for training."
        )
    holds = None if shown is None else pd.api.types.infer_dtype(np.asarray(shown))
    has_numbers = others or evidence.features or holds not in (None, "string", "empty")
    if texts or (fillers and not has_numbers):
        column = Column(name, "category", tuple(sorted(texts | fillers)))
        if shown is not None and _is_nullable_text(shown.dtype):
            return RawColumn(column, "object", None, shown.dtype)
        return RawColumn(column, "object", null)
    if any(isinstance(x, Integral) and abs(int(x)) >= EXACT_IN_A_DOUBLE for x in others):
        return RawColumn(
            Column(name, "category", tuple(sorted(set(map(int, others))))), "object", null
        )

    dtype = "float64" if shown is None else dtype_of(shown)
    if evidence.is_weighed and not evidence.meets_a_step and is_narrow(dtype):
        dtype = "float64"  # only the model sees it, and makes a double of it first
    is_boolean = shown is not None and pd.api.types.infer_dtype(shown) == "boolean"
    if others and all(isinstance(x, bool) for x in others) and not is_boolean:
        is_boolean, dtype = True, "object"
    if null is None or (is_boolean and shown is not None and shown.dtype == object):
        dtype = "object"
    return RawColumn(Column(name, "boolean" if is_boolean else "number"), dtype, null)
