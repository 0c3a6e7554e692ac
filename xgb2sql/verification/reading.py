"""Whether the SQL reads a table's columns as the driver gives them to Python.

Training got its rows from a driver. For a 4-byte float, most drivers give 13.99 where a cast to a
double gives 13.989999771118164, and a threshold can lie between the two. This check needs no
answers from the user's model, and no trees in its query.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from xgb2sql.common.errors import Xgb2SqlError, flag
from xgb2sql.common.text import counted
from xgb2sql.engines.engine import Engine
from xgb2sql.ir.columns import Column
from xgb2sql.sql.job import Job
from xgb2sql.sql.query.columns import typed, value_type
from xgb2sql.sql.query.source import column_values
from xgb2sql.verification.queries import first_rows, raw_values
from xgb2sql.verification.replay import replay


class Reading(NamedTuple):
    rows: int
    values: Mapping[int, Sequence[Any]]  # raw, by the index of their column
    problems: list[str]


def compare_reading(engine: Engine, job: Job, size: int) -> Reading | None:
    """On the first rows of the table. None if the engine allows too few columns for the query."""
    used, sql = job.scorer.used, dict(zip(job.scorer.used, raw_values(job), strict=True))
    if not 0 < 2 * len(used) <= (job.dialect.max_columns or math.inf):
        return None
    both = [*sql.values(), *(_as_read(job, column, sql[index]) for index, column in used.items())]
    named = [f"{each} AS xgb_{position}" for position, each in enumerate(both)]
    if not (rows := engine.rows(str(first_rows(job, named, size)))):
        return Reading(0, {}, [])
    columns = list(zip(*rows, strict=True))
    raw = dict(zip(used, columns, strict=False))
    read = dict(zip(used, columns[len(used) :], strict=True))
    require_numbers(job, raw)
    problems = [*_misread_numbers(job, raw, read, len(rows)), *_misread_labels(job, raw, read)]
    return Reading(len(rows), raw, problems)


def require_numbers(job: Job, values: Mapping[int, Sequence[Any]]) -> None:
    """An engine may cast to a number what the model cannot take, such as a date or a BIT."""
    for index, own in values.items():
        column = job.scorer.columns[index]
        if column.kind in ("number", "boolean", "flag"):
            try:
                np.array(own, float)
            except (TypeError, ValueError) as error:
                number = typed(column, column_values(job)[index], job.dialect)
                raise Xgb2SqlError(
                    f"The model takes {column.name!r} as a number, and the driver gives Python "
                    f"something else ({str(error)[:100]}). Convert it as training did, perhaps "
                    f"with {_option(job, index, number)}."
                ) from None


def _as_read(job: Job, column: Column, sql: str) -> str:
    """SQL for a number as the scoring reads it, or for whether it knows a text as a label."""
    dialect, value = job.dialect, typed(column, sql, job.dialect)
    if not (column.is_text and column.coded):
        return value
    known = dialect.among(value, ", ".join(map(dialect.member, column.coded)))
    return f"CASE WHEN {known} THEN 1 ELSE 0 END"


def _misread_numbers(
    job: Job, raw: Mapping[int, Sequence[Any]], read: Mapping[int, Sequence[Any]], rows: int
) -> Iterator[str]:
    """Only if that changes a score. It does not where the model itself rounds to float32."""
    examples = {}
    for index, column in job.scorer.used.items():
        pairs = zip(raw[index], read[index], strict=True) if value_type(column) == "DOUBLE" else ()
        for given, taken in pairs:
            if isinstance(given, float | Decimal) and given == given and float(given) != taken:
                examples[index] = float(given), taken
                break
    if not examples:
        return
    in_python = replay(job.scorer, raw, rows)
    in_sql = replay(job.scorer, {**raw, **{index: read[index] for index in examples}}, rows)
    changed = (np.abs(in_python.margins - in_sql.margins) > in_python.tolerance).any(axis=1)
    if not changed.any():
        return
    yield (
        "The SQL reads some numbers otherwise than the driver gives them to Python, as happens to "
        f"4-byte floats (REAL). That changes the score of {changed.sum():,} of "
        f"{counted(rows, 'row')}."
    )
    for index, (given, taken) in examples.items():
        as_printed = job.dialect.cast(job.dialect.cast(column_values(job)[index], "TEXT"), "DOUBLE")
        yield (
            f"{job.scorer.columns[index].name!r} is {given!r} in Python and {taken!r} in the SQL. "
            f"Mend it with {_option(job, index, as_printed)}"
        )


def _misread_labels(
    job: Job, raw: Mapping[int, Sequence[Any]], read: Mapping[int, Sequence[Any]]
) -> Iterator[str]:
    for index, sql in column_values(job).items():
        column = job.scorer.columns[index]
        labels = set(column.coded)
        pairs = zip(raw[index], read[index], strict=True) if column.is_text and labels else ()
        misread = (x for x, known in pairs if isinstance(x, str) and bool(known) != (x in labels))
        if (text := next(misread, None)) is None:
            continue
        if text in labels:
            cause = "is a known label, which the SQL does not match"
            remedy = _option(job, index, f"RPAD({sql}, {len(text)})")
        elif text.rstrip(" ") in labels:
            cause = "has spaces at its end, which only the SQL ignores"
            remedy = _option(job, index, f"RTRIM({sql})")
        else:
            cause = "is no known label, but the column's collation makes the SQL take it for one"
            remedy = f"{flag('columns')} and a binary collation."
        yield f"In {column.name!r}, {text!r} {cause}. Mend it with {remedy}"


def _option(job: Job, index: int, sql: str) -> str:
    if index == job.scorer.offset:
        return flag("offset", sql)
    return flag("columns", {job.scorer.columns[index].name: sql})
