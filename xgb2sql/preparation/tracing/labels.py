"""Any function of columns of labels is a look-up: call it on each label, and list the results."""

import datetime
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import pairwise, product
from typing import Any

import numpy as np
import pandas as pd

from xgb2sql.ir.formulas import NULL
from xgb2sql.preparation.tracing.trace import CURRENT, UntraceableError
from xgb2sql.preparation.tracing.values import (
    FLOAT,
    OBJECT,
    UNSEEN,
    Value,
    by_position,
    call,
    constant,
    is_missing,
    is_number,
    only_if,
    require,
    stepped,
    where,
)

MAX_COMBINATIONS = 20_000  # of the labels of several columns
RAISES = object()


def looked_up(function: Callable[..., Any], *values: Value, naming: Iterable[Any] | None) -> Value:
    """`function` takes a Series for each of the values, and treats each row by itself.

    If it treats all texts alike but for a few, `naming` has those, and an unseen label is tried
    too. If it is None, as for the user's own function, a row with an unseen label gets no score.
    """
    inputs = CURRENT.get().inputs
    if naming is None or any(x.edits for x in values):
        values = tuple(map(known_labels, values))
    for x in values:
        inputs.mention(x, naming or ())

    position, options = Value(0.0), []
    for x in values:
        labels = x.labels or ()
        options.append([*labels, x.null] if x.range.nullable else list(labels))
        position = position * len(options[-1]) + call("coalesce", x, len(labels))
    if len(values) > 1 and math.prod(map(len, options)) > MAX_COMBINATIONS:
        raise UntraceableError(f"it combines labels in over {MAX_COMBINATIONS:,} ways")
    results = _results(function, values, list(product(*options)))
    if len(values) == 1:  # a missing value needs no position, which makes for shorter SQL
        position, count = values[0], len(values[0].labels or ())
        results, missing = results[:count], [*results[count:], None][0]
    else:
        missing = None

    accepted = by_position(position, [x is not RAISES for x in results], missing is not RAISES)
    require(accepted)
    found = listed(position, [None if x is RAISES else x for x in (*results, missing)])
    if UNSEEN not in (found.labels or ()):
        return found
    return replace(found, unseen=frozenset[int]().union(*(x.unseen for x in values)))


def listed(position: Value, results: Sequence[Any]) -> Value:
    """The value that has one of these results for each position, and the last where it has none."""
    present = [x for x in results if not is_missing(x)]
    if all(map(is_number, present)):
        *values, missing = (NULL if is_missing(x) else float(x) for x in results)
        return by_position(position, values, missing)
    if all(isinstance(x, datetime.date | datetime.timedelta) for x in present):
        *values, missing = (constant(x).range.low if not is_missing(x) else NULL for x in results)
        return replace(by_position(position, values, missing), dtype=constant(present[0]).dtype)
    labels = {_key(x): x for x in present}
    codes = {key: code for code, key in enumerate(labels)}
    *values, missing = (NULL if is_missing(x) else codes[_key(x)] for x in results)
    null = next((x for x in results if is_missing(x)), math.nan)
    found = by_position(position, values, missing)
    return replace(found, dtype=OBJECT, labels=tuple(labels.values()), null=null)


def piecewise(function: Callable[[Any], Any], x: Value, points: Iterable[Any]) -> Value:
    """For a function that is constant but at these points, as `isin` and `cut` are."""
    if x.labels is not None:
        return looked_up(function, x, naming=list(points))
    if x.kind in "mM":
        raise UntraceableError("it looks up times in a list")
    edges = sorted({float(p) for p in points if is_number(p) and not is_missing(p)})
    cuts, examples = list[float](), [min(edges, default=0) - 1]
    for edge, following in pairwise([*edges, math.inf]):
        between = edge + 1 if edge + 1 < following else edge / 2 + following / 2
        cuts += edge, math.nextafter(edge, math.inf)
        examples += edge, min(following, 0) - 1 if edge == -math.inf else between
    if math.inf in edges:  # nothing lies beyond it
        del cuts[-1], examples[-1]
    if -math.inf in edges:
        del cuts[0], examples[0]
    pieces = stepped(x, cuts, range(len(examples)), NULL)
    if x.kind == "b":
        return looked_up(function, replace(x, labels=(False, True)), naming=())
    return looked_up(function, replace(pieces, labels=tuple(examples)), naming=())


def as_labels(x: Value) -> Value:
    """A number as a label, with the values that it has in the data. Any other gets no score."""
    if x.labels is not None:
        return x
    seen = CURRENT.get().inputs.in_every_row(x)
    points, counts = np.unique(seen[~np.isnan(seen)], return_counts=True)
    if x.kind in "mM" or (counts == 1).sum() > len(seen) / 20 or not np.isfinite(points).all():
        raise UntraceableError("it treats a column of many different values as labels")
    cuts = [cut for point in points for cut in (point, math.nextafter(point, math.inf))]
    codes = [code for i in range(len(points)) for code in (i, NULL)]
    position = stepped(x, cuts, [NULL, *codes], NULL)
    labels = tuple(points.astype(x.dtype if isinstance(x.dtype, np.dtype) else float).tolist())
    known = ~position.is_missing() if x.kind in "iub" else ~position.is_missing() | x.is_missing()
    return only_if(replace(position, dtype=x.dtype, labels=labels), known)


def as_number(x: Value) -> Value:
    """A column whose labels are numbers, as after `replace` has put one for each text."""
    if x.labels is None:
        return x
    x = known_labels(x)
    numbers = [float(label) if is_number(label) else NULL for label in x.labels or ()]
    is_one = by_position(x, list(map(is_number, x.labels or ())), True)
    return only_if(by_position(x, numbers, NULL), is_one)


def choose(condition: Value, then: Value, otherwise: Value) -> Value:
    """`where`, for labels too."""
    if then.labels is None and otherwise.labels is None:
        return replace(where(condition, then, otherwise), dtype=_time_type(then, otherwise))
    if any(x.labels is None and not x.is_constant for x in (then, otherwise)):
        return where(condition, as_number(then), as_number(otherwise))
    a, b = (_constant_as_label(x) for x in (then, otherwise))
    if a.unseen and b.unseen and (a.edits or b.edits):
        a, b = known_labels(a), known_labels(b)
    labels = {_key(label): label for label in (*(b.labels or ()), *(a.labels or ()))}
    codes = {key: code for code, key in enumerate(labels)}
    sides = (by_position(x, [codes[_key(y)] for y in x.labels or ()], NULL) for x in (a, b))
    return replace(
        where(condition, *sides),
        dtype=OBJECT,
        labels=tuple(labels.values()),
        null=a.null if a.range.nullable else b.null,
        unseen=a.unseen | b.unseen,
        edits=a.edits or b.edits,
    )


def is_unseen(x: Value) -> Value:
    return by_position(x, [label is UNSEEN or _key(label) == UNSEEN for label in x.labels or ()], 0)


def known_labels(x: Value) -> Value:
    """Without the unseen label, for code that may do anything with one."""
    if not x.unseen:
        return x
    inputs = CURRENT.get().inputs
    if free := [index for index in x.unseen if inputs.columns[index].is_open]:
        raise inputs.free_text(min(free))
    labels = [label for label in x.labels or () if _key(label) != UNSEEN]
    codes = {_key(label): code for code, label in enumerate(labels)}
    # Such a row gets no score, so any label will do for it.
    position = by_position(x, [codes.get(_key(label), 0) for label in x.labels or ()], NULL)
    return only_if(
        replace(position, dtype=x.dtype, labels=tuple(labels), null=x.null), ~is_unseen(x)
    )


def _results(
    function: Callable[..., Any], values: Sequence[Value], rows: list[tuple[Any, ...]]
) -> list[Any]:
    """The function's result for each row, or RAISES."""
    found: list[Any] = [RAISES] * len(rows)
    whole = [i for i, row in enumerate(rows) if not any(map(is_missing, row))]
    # A missing value changes a column's type. It comes after a whole row, as it would in a batch.
    pending, trace = [sorted({*range(len(rows))} - {*whole}), whole], CURRENT.get()
    trace.depth += 1
    try:
        while pending:
            if not (chosen := pending.pop()):
                continue
            lead = (
                [i for i in whole if found[i] is not RAISES][:1]
                if chosen[0] not in whole[:1]
                else []
            )
            columns = zip(*(rows[i] for i in (*lead, *chosen)), strict=True)
            try:
                results = function(*map(_series, values, columns))
                for i, result in zip(chosen, list(results)[len(lead) :], strict=True):
                    found[i] = result
            except Exception:  # the user's function may raise anything
                pending += [chosen[len(chosen) // 2 :], chosen[: len(chosen) // 2]] * (
                    len(chosen) > 1
                )
    finally:
        trace.depth -= 1
    return found


def _series(x: Value, labels: Sequence[Any]) -> Any:
    dtype = x.dtype
    if isinstance(dtype, pd.CategoricalDtype) and (x.batch_categories or x.unseen):
        known = [*dtype.categories, *(label for label in x.labels or ())]
        dtype = pd.CategoricalDtype(list(dict.fromkeys(known)), dtype.ordered)
    elif isinstance(dtype, np.dtype) and dtype.kind in "iubUS":
        is_whole = dtype.kind not in "US" and not any(map(is_missing, labels))
        dtype = dtype if is_whole else FLOAT if dtype.kind in "iu" else OBJECT
    return pd.Series(list(labels), dtype=dtype)


def _constant_as_label(x: Value) -> Value:
    if x.labels is not None or not isinstance(number := x.formula, float):
        return x
    if math.isnan(number):
        return replace(x, labels=())
    return Value(0.0, labels=(int(number) if number.is_integer() else number,))


def _time_type(*values: Value) -> Any:
    return next((x.dtype for x in values if x.kind in "mM"), FLOAT)


def _key(label: Any) -> Any:
    """`str.split` makes lists, which no dict takes as keys."""
    return repr(label) if isinstance(label, list | dict | set | np.ndarray) else label
