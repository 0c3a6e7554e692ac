"""The user's own rows, as the table in our DuckDB that a job reads."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from sqlglot import exp

from xgb2sql.build.risks import only_rows_can_show_sparse, renaming_risk, sparse_risk
from xgb2sql.common.errors import Xgb2SqlError, flag, note
from xgb2sql.common.text import listed
from xgb2sql.data import tables
from xgb2sql.data.needs import LackingColumns, Need
from xgb2sql.data.tables import name_of as name_of
from xgb2sql.engines.duck import TABLE, Connection, connect
from xgb2sql.engines.read_back import for_duckdb
from xgb2sql.ir.scorer import Scorer
from xgb2sql.options import Data
from xgb2sql.passes.dummies import raw_columns
from xgb2sql.passes.sparse import Span
from xgb2sql.sql.job import Job
from xgb2sql.sql.query.columns import typed
from xgb2sql.sql.query.source import column_values, expression

HALF_PRECISION = re.compile("(?i)float16|halffloat")
MAX_LABELS = 10_000  # of the commonest ones, to look at in each column


def load(
    connection: Connection,
    data: Data,
    job: Job,
    numbers: Iterable[str] = (),
    labels: Iterable[str] = (),
    groups: Iterable[str] = (),
    others: Sequence[Job] = (),
) -> int:
    """Make TABLE, with a KEY that counts from 1, and return the number of rows.

    It has the columns that the job and any `others` read, and these further ones of numbers, of
    classes, and of values to group by.
    """
    jobs, classes = [job, *others], frozenset(map(str, job.scorer.classes))
    needs = [need for each in jobs for need in _needs(each)]
    read = {need.name.lower() for need in needs if need.kind != "mentioned"}
    needs += [Need(name, "number") for name in numbers] + [Need(x, "text", classes) for x in labels]
    needs += [Need(name, "text") for name in groups if name.lower() not in read]
    needs += [Need(name, "mentioned") for each in jobs for name in each.scorer.dummies]
    note_half_precision(data, job.scorer)
    order = [column.name for column in job.scorer.columns]
    try:
        count = tables.create(connection, data, needs, order)
    except LackingColumns as error:
        wanting = [one for one in jobs if any(x.name in error.lacking for x in _needs(one))]
        raise Xgb2SqlError(
            f"{error} {_remedy(wanting[0], error)}" if wanting else str(error)
        ) from None
    for each in jobs:
        _note_spare_columns(data, each.scorer)
        _examine(connection, each)
    return count


def _note_spare_columns(data: Data, scorer: Scorer) -> None:
    """An array has no names, so an id in front of the features would shift them all."""
    shape, width = list(getattr(data, "shape", ())), len(scorer.columns)
    if not hasattr(data, "columns") and len(shape) == 2 and shape[1] > width:
        note(
            f"The array has {shape[1]:,} columns, and the model takes {width:,}. The scores are "
            "right only if the first ones are the model's, in the order of training."
        )


def _examine(connection: Connection, job: Job) -> None:
    _refuse_own_dummies(connection, job)
    job = for_duckdb(job)
    _note_unseen_labels(connection, job)
    if only_rows_can_show_sparse(job.scorer) and (
        risk := sparse_risk(job.scorer, _spans(connection, job))
    ):
        note(risk)


def look_over(data: Data, job: Job) -> None:
    """For a command that does not score the rows: give the notes that loading them gives."""
    scorer = job.scorer
    if scorer.dummies:  # these rows may also be the features, which then show nothing
        with connect(name_of(data)) as connection, suppress(Xgb2SqlError):
            load(connection, data, job)
    elif only_rows_can_show_sparse(scorer) and not scorer.model.unlabelled:
        with connect(name_of(data)) as connection:
            load(connection, data, job)


def note_half_precision(data: Data, scorer: Scorer) -> None:
    """Notebooks shrink their frames to float16, which keeps three digits of what a table holds."""
    used = [column.name for column in scorer.used.values()]
    if hasattr(data, "dtypes") and hasattr(data, "columns"):  # pandas and polars
        types = dict(zip(map(str, data.columns), data.dtypes, strict=True))
    elif hasattr(getattr(data, "schema", None), "types"):  # Arrow
        types = dict(zip(data.schema.names, data.schema.types, strict=True))
    else:
        types = dict.fromkeys(used, getattr(data, "dtype", None))
    if halves := [name for name in used if HALF_PRECISION.match(str(types.get(name)))]:
        note(
            f"These rows hold {listed(halves)} as float16, which keeps about three digits. A table "
            "will hold the unrounded values, and near a threshold those get other scores. Train "
            "and verify on float32 or float64."
        )


def _remedy(job: Job, error: LackingColumns) -> str:
    scorer = job.scorer
    if all(f"f{index}" in error.lacking for index in scorer.used):
        return (
            "The model has no feature names, so it was trained on an array. If a scaler, an "
            "encoder or code of yours made that array, compile the whole pipeline or pass "
            "prepare=, in Python. Only if it held the raw columns as they are, name them with "
            f"{flag('feature_names')}."
        )
    bare = scorer.dummies or not scorer.preparation
    if bare and (raw := raw_columns(scorer.model, error.lacking, error.present)):
        return f"If pd.get_dummies made those, pass {flag('dummies', raw)}."
    return (
        f"{flag('columns')} maps a feature to another column. If code of yours makes it, pass "
        "that as prepare=, in Python."
    )


def _refuse_own_dummies(connection: Connection, job: Job) -> None:
    if both := sorted(set(job.scorer.dummies) & set(connection.table(TABLE).columns)):
        raise Xgb2SqlError(
            f"With {flag('dummies')}, the SQL makes {listed(both)} itself, and yet the rows have "
            f"that. For a column of its own, pass {flag('columns', {both[0]: both[0]})}. Otherwise "
            "drop it."
        )


def _needs(job: Job) -> Iterator[Need]:
    for index, column in job.scorer.used.items():
        parsed = expression(job, index) if index in job.scorer.expressions else None
        texts = frozenset(label for label in column.coded if isinstance(label, str))
        if parsed is None or (isinstance(parsed, exp.Column) and not parsed.table):
            yield Need((parsed or column).name, "text" if column.is_text else "number", texts)
        else:
            texts |= {x.this for x in parsed.find_all(exp.Literal) if x.is_string}
            yield from (Need(x.name, "mentioned", texts) for x in parsed.find_all(exp.Column))


def _note_unseen_labels(connection: Connection, job: Job) -> None:
    """They raise no error, and are often known labels that lost a leading zero or their case."""
    for index, sql in column_values(job).items():
        if (column := job.scorer.columns[index]).is_text and column.labels:
            value = typed(column, sql, job.dialect)
            query = (
                f"SELECT x FROM (SELECT {value} AS x FROM {TABLE}) WHERE x IS NOT NULL "
                f"GROUP BY x ORDER BY COUNT(*) DESC, x LIMIT {MAX_LABELS}"
            )
            found = [x for (x,) in connection.execute(query).fetchall()]
            known = set(column.labels or ())
            if risk := renaming_risk(column, set(found)):
                note(risk)
            elif unseen := column.unseen([x for x in found if x not in known][:4])[:3]:
                note(
                    f"{column.name!r} holds labels that training never saw, such as "
                    f"{listed(unseen)}. The model knows {listed(column.labels or ())}."
                )


def _spans(connection: Connection, job: Job) -> dict[int, Span]:
    """Of the number columns that hold zeros, and nothing missing."""
    numbers = {
        index: f"{typed(column, sql, job.dialect)} AS x{index}"
        for index, sql in column_values(job).items()
        if (column := job.scorer.columns[index]).kind != "category"
    }
    if not numbers:
        return {}
    values = f"SELECT {', '.join(numbers.values())} FROM {TABLE}"
    each = "COLUMNS(*)"
    is_full_with_zeros = f"BOOL_OR({each} = 0) AND COUNT_IF(ISFINITE({each})) = COUNT(*)"
    query = (
        f"SELECT IF({is_full_with_zeros}, (MIN({each}), MAX({each}), COUNT(*)), NULL) FROM "
        f"({values})"
    )
    [spans] = connection.execute(query).fetchall()
    return {index: Span(*span) for index, span in zip(numbers, spans, strict=True) if span}
