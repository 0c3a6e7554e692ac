"""Numbers and dates that are stored as text. The SQL reads them itself, and lists no values."""

import math
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from xgb2sql.ir.evaluation import parsed
from xgb2sql.ir.formulas import Digits, Input, Number
from xgb2sql.preparation.tracing import dates
from xgb2sql.preparation.tracing.labels import choose, is_unseen, looked_up
from xgb2sql.preparation.tracing.trace import CURRENT, UntraceableError
from xgb2sql.preparation.tracing.values import TIME, UNSEEN, Value, call, only_if, where

BLANKS, NANS = ("", " "), ("nan", "NaN")
# A regular expression that only lists signs to remove, as [$,] and \$|% do.
SIGNS = re.compile(r"\[(\\\W|[^][\\^|-])+\]|(\\\W|[,%€£ ])(\|(\\\W|[,%€£ ]))*")
ODD_NUMBERS = ("0", "-1.5", " 12 ", "+.5", "1e3", "", "n/a")
ODD_DATES = ("2024-02-29 23:59:59", "2023-12-31", "2021-01-01 00:00:01", "1969-12-31 12:30")


def edited(function: Callable[[Any], Any], x: Value, *edits: tuple[Any, ...]) -> Value:
    """For a string method whose effect on a number's text the SQL can repeat."""

    def keeping_unseen(texts: Any) -> Any:
        return function(texts).mask(texts.astype(object).eq(UNSEEN), UNSEEN)

    result = looked_up(keeping_unseen, replace(x, edits=()), naming=())
    return replace(result, edits=(*x.edits, *edits))


def for_blanks(x: Value) -> Value:
    """An edited text, ready to be compared with a blank: an unseen one must be seen not to be."""
    return replace(blanks_replaced(lambda texts: texts, x), edits=()) if x.edits else x


def blanks_replaced(function: Callable[[Any], Any], x: Value) -> Value:
    """The usual blanks become labels. Any other text must be seen not to be blank."""
    trace = CURRENT.get()
    trace.inputs.mention(replace(x, edits=()), BLANKS)
    result = edited(function, x)
    for index in x.unseen:
        has_content = _fits(index, ".*[0-9A-Za-z].*")
        if (number := _number(x, index)).edits:
            has_content = ~Value(trace.graph.add(number)).is_missing()
        result = only_if(result, ~is_unseen(x) | has_content)
    return result


def edits_of(method: str, *arguments: Any, **settings: Any) -> list[tuple[Any, ...]] | None:
    """None if the SQL cannot repeat it."""
    if method == "replace" and list(map(type, arguments)) == [str, str] and arguments[0]:
        if settings in ({}, {"regex": False}):
            return [("replace", *arguments)]
        if settings == {"regex": True} and not arguments[1] and SIGNS.fullmatch(arguments[0]):
            signs = re.findall(r"\\(.)|([^][|])", arguments[0])
            return [("replace", "".join(sign), "") for sign in signs]
    if method in ("slice", "__getitem__") and arguments and not settings:
        part = slice(*(*arguments, None)[:2], *arguments[2:]) if method == "slice" else arguments[0]
        is_plain = (
            isinstance(part, slice) and not part.step and 0 <= (part.start or 0) < (part.stop or 0)
        )
        return (
            [("from", (part.start or 0) + 1, part.stop - (part.start or 0))] if is_plain else None
        )
    sides = {"strip": ("LEADING", "TRAILING"), "lstrip": ("LEADING",), "rstrip": ("TRAILING",)}
    if method not in sides or settings:
        return None
    if not arguments:
        return [(side, " ") for side in sides[method]]
    return [(side, *arguments) for side in sides[method]] if len(arguments[0]) == 1 else None


def to_number(function: Callable[[Any], Any], x: Value, coerce: bool, whole: bool = False) -> Value:
    """`function` is pandas' own conversion, which settles the labels that are known."""
    if len(x.unseen) != 1 or not _is_numeric(x, min(x.unseen)):
        return looked_up(function, x, naming=None)
    trace, (index,) = CURRENT.get(), x.unseen
    formula = _number(x, index)
    number, unseen = Value(trace.graph.add(formula), name=x.name), is_unseen(x)
    values = trace.inputs.series[index].dropna().head(5_000)
    trace.inputs.mention(replace(x, edits=()), [] if coerce else _odd(values, formula))
    known = _of_known_labels(function, x)
    result = where(unseen, number, known)
    found = np.array([parsed(formula, text) for text in values])
    typical = np.nanquantile(found[np.isfinite(found)], np.linspace(0, 1, 21))
    trace.samples[index] += [*ODD_NUMBERS, *(f"{float(f'{y:.2g}'):.15g}" for y in typical)]
    if coerce:  # pandas takes a number between tabs or line ends too, and most engines do not
        is_unclear = _fits(index, ".*[\t\r\n].*") | ~_fits(index, ".*")  # a dot is no line feed
        trace.samples[index].append("7\t")
        return only_if(result, ~(is_unclear & unseen))
    return only_if(
        result, ~unseen | (number.equals(call("floor", number)) if whole else ~number.is_missing())
    )


def as_python_reads(x: Value, kind: type) -> Value:
    """The `float` or `int` of a text, or missing where that raises an error."""

    def read(text: Any) -> float:
        try:
            return float(kind(text))
        except (ValueError, TypeError):
            return math.nan

    number = to_number(lambda texts: texts.map(read), x, coerce=True)
    if kind is int:
        return where(number.equals(call("floor", number)), number, math.nan)
    is_nan = looked_up(lambda texts: texts.isin(NANS), replace(x, edits=()), naming=NANS)
    return only_if(number, ~is_nan)


def to_time(
    function: Callable[..., Any], x: Value, layout: str | None, real: Any, **settings: Any
) -> Value:
    try:
        return _read_time(function, x, layout, real, **settings)
    except UntraceableError:  # such as Dec-2011, of which there are few enough to list
        if layout is None or any(CURRENT.get().inputs.columns[i].is_open for i in x.unseen):
            raise
    return looked_up(lambda texts: function(texts, format=layout, **settings), x, naming=None)


def _read_time(
    function: Callable[..., Any], x: Value, layout: str | None, real: Any, **settings: Any
) -> Value:
    trace, coerce = CURRENT.get(), settings.get("errors") == "coerce"
    if len(x.unseen) != 1 or x.edits:
        raise UntraceableError("it reads dates from a text that the code has made")
    (index,) = x.unseen
    if layout in (None, "ISO8601"):  # pandas goes by the first date of the batch
        texts = trace.inputs.series[index].dropna()
        coerce &= layout is None  # ISO8601 takes other layouts than the first one too
        layout = guess_datetime_format(texts.iloc[0], settings.get("dayfirst", False))
        trace.companions.add(texts.index[0])
    if layout is None:
        raise UntraceableError("pandas finds no format in its dates", "Give it one, with format=.")
    time, is_clear = dates.parse(Input(index), layout, pd.Series(real).dt.unit)
    unseen = is_unseen(x)
    known = _of_known_labels(lambda texts: function(texts, format=layout, **settings), x)
    result = choose(unseen, replace(time, name=x.name), known)
    trace.samples[index] += [t.strftime(layout) for t in sample_times(real)] + ["no date"]
    return replace(
        only_if(result, ~unseen | (is_clear if coerce else ~time.is_missing())), dtype=TIME
    )


def sample_times(real: Any) -> list[Any]:
    """Days spread over the data's range, and the edges of the calendar."""
    times = pd.to_datetime(pd.Series(real)).dropna().dt.tz_localize(None)
    days = times.quantile(np.linspace(0, 1, 25)).dt.normalize() if len(times) else []
    spread = (day + pd.Timedelta(minutes=59 * i) for i, day in enumerate(days))
    return [*spread, *map(pd.Timestamp, ODD_DATES)]


def _of_known_labels(function: Callable[[Any], Any], x: Value) -> Value:
    """The conversion of every label but the unseen one, which comes out as missing."""

    def converted(texts: Any) -> Any:
        known = texts[texts.astype(object).ne(UNSEEN).to_numpy()]
        return pd.Series(function(known), known.index).astype(object).reindex(texts.index)

    return looked_up(converted, replace(x, edits=()), naming=())


def _is_numeric(x: Value, index: int) -> bool:
    """Whether the column holds numbers, and not labels that the code has replaced by them."""
    texts = CURRENT.get().inputs.series[index].dropna().head(1_000)
    return any(math.isfinite(parsed(_number(x, index), text)) for text in texts)


def _number(x: Value, index: int) -> Number:
    """Spaces around a number are ignored anyway."""
    edits = list(x.edits)
    while edits and edits[-1] in (("LEADING", " "), ("TRAILING", " ")):
        edits.pop()
    return Number(Input(index), tuple(edits))


def _fits(index: int, pattern: str) -> Value:
    return ~Value(CURRENT.get().graph.add(Digits(Input(index), pattern, ()))).is_missing()


def _odd(texts: Any, formula: Number) -> set[str]:
    words = {text for text in texts if math.isnan(parsed(formula, text))}
    return {word for word in words if word.strip().lower() in ("", "nan")}
