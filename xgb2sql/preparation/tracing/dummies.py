"""get_dummies makes columns for the labels of its batch. Here it means any that the model names."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import wraps
from typing import Any

import numpy as np
import pandas as pd

from xgb2sql.ir.formulas import NULL
from xgb2sql.preparation.tracing.labels import as_labels, looked_up, piecewise
from xgb2sql.preparation.tracing.standin import HANDLERS
from xgb2sql.preparation.tracing.tables import Traced, checked, scalar
from xgb2sql.preparation.tracing.trace import CURRENT, Refusal, UntraceableError
from xgb2sql.preparation.tracing.values import (
    UNSEEN,
    Value,
    any_of,
    by_position,
    is_missing,
    only_if,
    refused,
    where,
)

TEXT_TYPES = ["object", "string", "category"]


def get_dummies(
    real: Any,
    data: Traced,
    prefix: Any = None,
    prefix_sep: str = "_",
    dummy_na: bool = False,
    columns: Sequence[Any] | None = None,
    sparse: bool = False,
    drop_first: bool = False,
    dtype: Any = None,
) -> Traced:
    trace, frame = CURRENT.get(), pd.DataFrame(data.real)
    rows = data.known_rows
    known = dict(zip(frame.columns, data.values, strict=True))
    if data.real.ndim == 1:
        columns, prefixes = list(frame), [prefix]
    else:
        columns = list(frame.select_dtypes(TEXT_TYPES) if columns is None else columns)
        prefixes = [prefix] * len(columns) if isinstance(prefix, str) else prefix or columns
        prefixes = [prefixes[name] for name in columns] if isinstance(prefixes, dict) else prefixes

    values = [x for name, x in known.items() if name not in columns]
    for name, own in zip(columns, prefixes, strict=True):
        stem, series, x = "" if own is None else f"{own}{prefix_sep}", frame[name], known[name]
        trace.dummies[stem] = replace(x, null=math.nan if dummy_na else None)
        made = [str(label) for label in pd.get_dummies(series, dummy_na=dummy_na)]
        trace.dropped_first.update(stem + label for label in made[:drop_first])
        if len(made) < len(series) / 2:
            trace.companions.update(rows.positions[~series.duplicated().to_numpy()].tolist())
        values += (_dummy(trace.dummies[stem], label) for label in made[drop_first:])
        trace.encoded += ((last, x, made) for last in real.columns[len(values) - 1 :][:1])
    pairs = zip(values, real.items(), strict=True)
    return Traced(
        real,
        [x if x.dtype == c.dtype != bool else checked(x, c, rows) for x, (_, c) in pairs],
        rows,
    )


def named_so(name: Any, surely: bool = True, filler: Any = 0) -> Value | None:
    """The dummy that would have this name in a batch with its label, and elsewhere the filler.

    Without a prefix, any name could be a dummy's. That is assumed only where it `surely` is one.
    """
    trace, name = CURRENT.get(), str(name)
    stems = [name[:end] for end in range(len(name), -surely, -1) if name[:end] in trace.dummies]
    if not stems:
        return None
    if name in trace.dropped_first:
        reason = f"drop_first dropped {name!r} from your data, and yet the model has that column"
        return Value(refusal=Refusal.here(reason, "Give the training rows as data."))
    x = _dummy(trace.dummies[stems[0]], name.removeprefix(stems[0]))
    return x if filler == 0 or x.refusal else only_if(where(x, 1, scalar(filler)), ~x)


def is_among(x: Value, labels: Sequence[str]) -> Value:
    """Whether a row needs no dummy but those of these labels."""
    if x.labels is not None:
        known = set(labels)
        return by_position(x, [is_missing(own) or str(own) in known for own in x.labels], 1)
    found = any_of(_dummy(x, label) for label in labels)
    return found if x.kind in "iub" else found | x.is_missing()


def with_surplus(original: Callable[..., Any]) -> Callable[..., Any]:
    """pandas' get_dummies, which on request acts as if the batch held a new label."""

    @wraps(original)
    def get_dummies(*arguments: Any, **settings: Any) -> Any:
        found, trace = original(*arguments, **settings), CURRENT.get(None)
        for at, name in reversed(list(enumerate(found))):
            if trace and name in trace.surplus:
                found.insert(at + 1, f"{name}{UNSEEN}", found.iloc[:, at])
        return found

    return get_dummies


def place_in(index: Any, keys: Sequence[Value]) -> Value:
    """The position of each row's key in a table's index, or missing where it is not there."""

    def places(*series: Any) -> Any:
        wanted = (
            pd.MultiIndex.from_arrays(series) if series[1:] else pd.Index(series[0], dtype=object)
        )
        found = (index if series[1:] else index.astype(object)).get_indexer(wanted)
        return np.where(found < 0, NULL, found)

    if len(keys) == 1:
        return piecewise(places, keys[0], index)
    named = [label for key in index for label in key]
    return looked_up(places, *map(as_labels, keys), naming=named)


def _dummy(x: Value, label: str) -> Value:
    if x.refusal:
        return x
    try:
        if label in ("nan", "<NA>", "NaT") and x.null is not None and label not in (x.labels or ()):
            return x.is_missing()
        if x.labels is not None:
            texts = [None if is_missing(own) else str(own) for own in x.labels]
            if x.edits:
                return looked_up(lambda labels: labels == label, x, naming=None)
            if label not in texts:
                CURRENT.get().inputs.mention(x, [label])
            return by_position(x, [text == label for text in texts], 0)
        found = x.equals(label == "True" if x.kind == "b" else float(label))
        # With a NULL, a column of integers becomes floats, and its dummies get other names.
        return only_if(found, ~x.is_missing()) if x.kind in "iub" else found
    except UntraceableError as error:
        return refused(error)
    except ValueError:  # a name that only starts like those of a number's dummies
        return Value(0.0)


HANDLERS["pandas.get_dummies"] = get_dummies
