"""Times as microseconds since 1970, and their parts, in arithmetic that every engine has.

The conversions between days and dates count years from March, so that a leap day comes last.
"""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import pandas as pd

from xgb2sql.ir.formulas import NULL, Digits, Input, Lookup, Number
from xgb2sql.preparation.tracing.trace import CURRENT, UntraceableError
from xgb2sql.preparation.tracing.values import TIME, Value, call, only_if, stepped, where

SECOND, MINUTE, HOUR, DAY = 1e6, 60e6, 3_600e6, 86_400e6
LETTERS = {"%Y": "yyyy", "%m": "mm", "%d": "dd", "%H": "hh", "%M": "mi", "%S": "ss"}
MONTH_LENGTHS = (31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31)
MARCH_OF_YEAR_0 = 719_468  # days before 1970
ERA = 146_097  # days in 400 years


class Date(NamedTuple):
    year: Value
    month: Value
    day: Value

    @property
    def days(self) -> Value:
        """Since 1970."""
        early = self.month <= 2
        year, month = self.year - early, self.month - 3 + early * 12
        leap_days = year // 4 - year // 100 + year // 400
        return year * 365 + leap_days + (month * 153 + 2) // 5 + self.day - (MARCH_OF_YEAR_0 + 1)

    @property
    def is_leap_year(self) -> Value:
        by_4, by_100, by_400 = ((self.year % n).equals(0) for n in (4, 100, 400))
        return (by_4 & ~by_100) | by_400

    @property
    def days_in_month(self) -> Value:
        usual = stepped(self.month, range(2, 13), MONTH_LENGTHS, NULL)
        return usual + (self.month.equals(2) & self.is_leap_year)


def read_time(source: Input) -> Value:
    """A DATE or a TIMESTAMP is read as text, which every engine writes in the same order."""
    graph = CURRENT.get().graph
    date = _date(_digits(source, "%Y-%m-%d", ".*", "%Y", "%m", "%d"))
    clock = _digits(source, "%Y-%m-%d %H:%M", ".*", "%H", "%M")
    # An offset from UTC other than +00 leaves no number here, and the row without a score.
    text = Number(source, (("from", 18, 15), ("replace", "+00", "")))
    seconds = call("clip", Value(graph.add(text)), 0, 60)
    of_day = clock // 100 * HOUR + clock % 100 * MINUTE + call("rint", seconds * SECOND)
    time = date.days * DAY + where(clock.is_missing(), 0, of_day)
    CURRENT.get().dates[time.formula] = date
    _suggest_names(source, **date._asdict(), days=date.days, seconds=seconds, microseconds=time)
    is_null = Value(graph.add(Lookup(source, (), 0.0, 1.0)))
    return only_if(replace(time, dtype=TIME), is_null | ~time.is_missing())


def parse(source: Input, layout: str, unit: str) -> tuple[Value, Value]:
    """The time in a text of this strptime format, and whether we can tell what pandas finds there.

    pandas also takes a month or a day of one digit, which we do not.
    """
    fields = re.findall("%.", layout)
    if not {"%Y", "%m"} <= set(fields) <= LETTERS.keys() or not re.fullmatch(
        r"%.([-/.: T]?%.)*", layout
    ):
        raise UntraceableError(f"it reads dates in the format {layout!r}", "Store them as dates.")
    digits = _digits(source, layout, "", "%Y", "%m", *["%d"] * ("%d" in fields))
    date = _date(digits if "%d" in fields else digits * 100 + 1)
    first, last = (1678, 2261) if unit == "ns" else (1, 9999)
    valid = (date.month >= 1) & (date.month <= 12) & (date.year >= first) & (date.year <= last)
    valid &= (date.day >= 1) & (date.day <= date.days_in_month)
    time = date.days * DAY
    for code, size, most in ("%H", HOUR, 23), ("%M", MINUTE, 59), ("%S", SECOND, 59):
        if code in fields:
            part = _digits(source, layout, "", code)
            time, valid = time + part * size, valid & (part <= most)
    time = where(valid, time, NULL)
    CURRENT.get().dates[time.formula] = Date(*(where(valid, part, NULL) for part in date))

    _suggest_names(source, **date._asdict(), days=date.days, is_valid=valid, microseconds=time)

    separators = re.sub("%.", "", layout)
    loosely = "[0-9].*" + "".join(f"[{character}].*" for character in separators)
    resembles = Value(CURRENT.get().graph.add(Digits(source, loosely, ())))
    return replace(time, dtype=TIME), ~digits.is_missing() | resembles.is_missing()


def date_of(time: Value) -> Date:
    """Where the time was made from a date's own digits, those are used again."""
    if known := CURRENT.get().dates.get(time.formula):
        return Date(*(replace(part, known_if=time.known_if, name=time.name) for part in known))
    days = time // DAY + MARCH_OF_YEAR_0
    of_era = days % ERA
    year = (of_era - of_era // 1_460 + of_era // 36_524 - of_era // (ERA - 1)) // 365
    of_year = of_era - (year * 365 + year // 4 - year // 100)
    month = (of_year * 5 + 2) // 153
    late = month >= 10
    return Date(
        year + days // ERA * 400 + late, month + 3 - late * 12, of_year - (month * 153 + 2) // 5 + 1
    )


def _weekday(time: Value) -> Value:
    return (time // DAY + 3) % 7  # 1970 began on a Thursday, and Monday is 0


def _day_of_year(time: Value) -> Value:
    return time // DAY - Date(date_of(time).year, Value(1.0), Value(1.0)).days + 1


def _thursday(time: Value) -> Value:
    """An ISO week belongs to the year of its Thursday."""
    return time + (-_weekday(time) + 3) * DAY


def _starts(time: Value, months: int) -> Value:
    date = date_of(time)
    return date.day.equals(1) & ((date.month - 1) % months).equals(0)


def _ends(time: Value, months: int) -> Value:
    date = date_of(time)
    return date.day.equals(date.days_in_month) & (date.month % months).equals(0)


PARTS: dict[str, Callable[[Value], Value]] = {
    "year": lambda t: date_of(t).year,
    "quarter": lambda t: (date_of(t).month + 2) // 3,
    "month": lambda t: date_of(t).month,
    "day": lambda t: date_of(t).day,
    "hour": lambda t: t % DAY // HOUR,
    "minute": lambda t: t % HOUR // MINUTE,
    "second": lambda t: t % MINUTE // SECOND,
    **dict.fromkeys(("dayofweek", "day_of_week", "weekday"), _weekday),
    **dict.fromkeys(("dayofyear", "day_of_year"), _day_of_year),
    **dict.fromkeys(("days_in_month", "daysinmonth"), lambda t: date_of(t).days_in_month),
    "is_leap_year": lambda t: date_of(t).is_leap_year,
    "is_month_start": lambda t: _starts(t, 1),
    "is_quarter_start": lambda t: _starts(t, 3),
    "is_year_start": lambda t: _starts(t, 12),
    "is_month_end": lambda t: _ends(t, 1),
    "is_quarter_end": lambda t: _ends(t, 3),
    "is_year_end": lambda t: _ends(t, 12),
    **dict.fromkeys(("normalize", "date"), lambda t: replace(t // DAY * DAY, dtype=TIME)),
    "day_name": lambda t: formatted("%A", t),
    "month_name": lambda t: formatted("%B", t),
    # Of durations
    "days": lambda t: t // DAY,
    "seconds": lambda t: t % DAY // SECOND,
    "total_seconds": lambda t: t / SECOND,
}
ISO_CALENDAR: tuple[Callable[[Value], Value], ...] = (
    lambda t: date_of(_thursday(t)).year,
    lambda t: (_day_of_year(_thursday(t)) + 6) // 7,
    lambda t: _weekday(t) + 1,
)

# For each code of strftime, the part that it shows, its first value, and a time for each value.
FORMATS = {
    **dict.fromkeys(("%m", "%b", "%B"), ("month", 1, pd.date_range("2024", periods=12, freq="MS"))),
    **dict.fromkeys(("%w", "%u", "%a", "%A"), ("weekday", 0, pd.date_range("2024", periods=7))),
    "%d": ("day", 1, pd.date_range("2024", periods=31)),
    "%H": ("hour", 0, pd.date_range("2024", periods=24, freq="h")),
}


def formatted(code: str, time: Value) -> Value:
    part, first, times = FORMATS[code]
    return replace(PARTS[part](time) - first, labels=tuple(times.strftime(code)))


def _digits(source: Input, layout: str, ending: str, *codes: str) -> Value:
    pattern, spans, position = "", {}, 1
    for token in re.findall("%.|.", layout):
        width = len(LETTERS.get(token, token))
        separator = "[ T]" if ending and token == " " else f"[{token}]"
        pattern += "[0-9]" * width if token in LETTERS else separator
        spans[token], position = (position, width), position + width
    formula = Digits(source, pattern + ending, tuple(spans[code] for code in codes))
    digits = Value(CURRENT.get().graph.add(formula))
    _suggest_names(source, **{"".join(map(LETTERS.__getitem__, codes)): digits})
    return digits


def _suggest_names(source: Input, **values: Value) -> None:
    """The SQL drops the first underscore, which keeps these out of what `inspect` shows."""
    trace = CURRENT.get()
    column = trace.inputs.columns[source.index].name
    trace.hints |= {x.formula: f"_{column}_{name}" for name, x in values.items()}


def _date(digits: Value) -> Date:
    """From a number such as 20240131."""
    return Date(digits // 10_000, digits // 100 % 100, digits % 100)
