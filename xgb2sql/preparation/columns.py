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
from xgb2sql.preparation.graph import Graph, ModelInput
from xgb2sql.preparation.schema import RawColumn, dtype_of


@dataclass
class TypeEvidence:
    """What shows a raw column's type."""

    shown: Any = None  # its series, in the user's rows
    labels: list[Any] = field(default_factory=list)  # those that encoders know
    fillers: list[Any] = field(default_factory=list)  # an imputer's; text may fill numbers too
    reaches_the_model: bool = False  # unchanged


def raw_columns(
    graph: Graph, inputs: Sequence[ModelInput], names: list[str], shown: list[Any]
) -> Iterator[RawColumn]:
    """A column's labels are known to the steps that it reaches unchanged, or to the model."""
    found = {s.domain: TypeEvidence(own) for s, own in zip(graph.raw.columns, shown, strict=True)}
    for step, before, _ in graph.applied:
        for position, labels in step.labels.items():
            if (column := before.columns[position]).is_raw:
                evidence = found[column.domain]
                (evidence.labels if step.on_training_values else evidence.fillers).extend(labels)
                if getattr(labels, "dtype", None) == np.object_ and pd.isna(labels).all():
                    evidence.fillers.append("")  # a text column that was always missing
    native = {
        column.domain: feature for each in inputs for column, feature in each.pairs if column.is_raw
    }
    takes_unseen = all(each.member.model.library.unseen_is_missing for each in inputs)
    for (domain, evidence), name in zip(found.items(), names, strict=True):
        feature, own = native.get(domain), evidence.shown
        evidence.reaches_the_model = feature is not None
        if feature and feature.kind == "boolean" and own is None:
            evidence.shown = pd.Series([False])
        if feature and feature.kind == "category" and graph.names:
            is_categorical = own is not None and own.dtype == "category"
            given = own.cat.categories.tolist() if is_categorical else []
            added = set(evidence.fillers).difference(given) if given else ()  # by an imputer
            if labels := [x for x in feature.labels or given if x not in added]:
                yield RawColumn(
                    Column(name, "category", tuple(labels)), "category", takes_unseen=takes_unseen
                )
                continue
            if own is None or not pd.api.types.is_numeric_dtype(own):
                raise Xgb2SqlError(
                    f"The model does not store the labels of {name!r}. Pass some rows as "
                    f"{flag('data')}, in a pandas frame with the categories of training."
                )
        yield _raw_column(name, evidence)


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
    labels = [
        x.item() if isinstance(x, np.generic) else x for x in evidence.labels if not pd.isna(x)
    ]
    fillers = {str(x) for x in evidence.fillers if isinstance(x, str)}
    texts = {x for x in labels if isinstance(x, str)} - fillers
    others = [x for x in labels if not isinstance(x, str)]
    if odd := [x for x in others if texts or not isinstance(x, Real)]:
        raise Xgb2SqlError(
            f"The labels of {name!r} are not all text or all numbers: there is {listed(odd[:1])}. "
            "Make them text, in the table and for training."
        )
    holds = None if shown is None else pd.api.types.infer_dtype(np.asarray(shown))
    has_numbers = others or evidence.reaches_the_model or holds not in (None, "string", "empty")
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
    is_boolean = shown is not None and pd.api.types.infer_dtype(shown) == "boolean"
    if others and all(isinstance(x, bool) for x in others) and not is_boolean:
        is_boolean, dtype = True, "object"
    if null is None or (is_boolean and shown is not None and shown.dtype == object):
        dtype = "object"
    return RawColumn(Column(name, "boolean" if is_boolean else "number"), dtype, null)
