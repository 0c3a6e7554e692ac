"""The user's own rows, as the table in our DuckDB that a job reads."""

from collections.abc import Iterable, Iterator

from sqlglot import exp

from xgb2sql.build.risks import only_rows_can_show_sparse, sparse_risk
from xgb2sql.common.errors import Xgb2SqlError, flag, note
from xgb2sql.common.text import listed
from xgb2sql.data import tables
from xgb2sql.data.needs import LackingColumns, Need
from xgb2sql.data.tables import name_of as name_of
from xgb2sql.engines.duck import TABLE, Connection, connect
from xgb2sql.engines.read_back import for_duckdb
from xgb2sql.options import Data
from xgb2sql.passes.sparse import Span
from xgb2sql.sql.job import Job
from xgb2sql.sql.query.columns import typed
from xgb2sql.sql.query.source import column_values, expression


def load(
    connection: Connection,
    data: Data,
    job: Job,
    numbers: Iterable[str] = (),
    labels: Iterable[str] = (),
) -> int:
    """Make TABLE, with a KEY that counts from 1, and return the number of rows.

    It has the columns that the job reads, and these further ones of numbers and of classes.
    """
    classes = frozenset(map(str, job.scorer.classes))
    needs = [Need(name, "number") for name in numbers] + [Need(x, "text", classes) for x in labels]
    needs += [Need(name, "mentioned") for name in job.scorer.dummies]
    order = [column.name for column in job.scorer.columns]
    try:
        count = tables.create(connection, data, [*_needs(job), *needs], order)
    except LackingColumns as error:
        remedy = f"{flag('columns')} maps a feature to another column."
        if all(f"f{index}" in error.lacking for index in job.scorer.used):
            remedy = f"The model has no feature names: give them with {flag('feature_names')}."
        raise Xgb2SqlError(f"{error} {remedy}") from None
    _refuse_own_dummies(connection, job)
    job = for_duckdb(job)
    _note_unseen_labels(connection, job)
    if only_rows_can_show_sparse(job.scorer) and (
        risk := sparse_risk(job.scorer, _spans(connection, job))
    ):
        note(risk)
    return count


def look_over(data: Data, job: Job) -> None:
    """For a command that does not score the rows: warn if they show sparse training."""
    if only_rows_can_show_sparse(job.scorer) and not job.scorer.model.unlabelled:
        with connect(name_of(data)) as connection:
            load(connection, data, job)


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
        texts = frozenset(label for label in column.labels or () if isinstance(label, str))
        if parsed is None or (isinstance(parsed, exp.Column) and not parsed.table):
            yield Need((parsed or column).name, "text" if texts else "number", texts)
        else:
            texts |= {x.this for x in parsed.find_all(exp.Literal) if x.is_string}
            yield from (Need(x.name, "mentioned", texts) for x in parsed.find_all(exp.Column))


def _note_unseen_labels(connection: Connection, job: Job) -> None:
    """They raise no error, and are often known labels that lost a leading zero or their case."""
    for index, sql in column_values(job).items():
        if (column := job.scorer.columns[index]).is_text:
            value = typed(column, sql, job.dialect)
            labels = f"SELECT {value} AS x FROM {TABLE}"
            query = (
                f"SELECT x FROM ({labels}) WHERE x NOT IN (SELECT UNNEST(?)) "
                "GROUP BY x ORDER BY COUNT(*) DESC, x LIMIT 4"
            )
            found = [x for (x,) in connection.execute(query, [column.labels]).fetchall()]
            if unseen := column.unseen(found)[:3]:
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
    telling = f"BOOL_OR({each} = 0) AND COUNT_IF(ISFINITE({each})) = COUNT(*)"
    query = f"SELECT IF({telling}, (MIN({each}), MAX({each}), COUNT(*)), NULL) FROM ({values})"
    [spans] = connection.execute(query).fetchall()
    return {index: Span(*span) for index, span in zip(numbers, spans, strict=True) if span}
