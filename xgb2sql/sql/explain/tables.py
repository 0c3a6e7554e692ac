"""Where the query finds the terms: in its own text, or in tables that earlier statements load."""

from collections.abc import Sequence

from xgb2sql.common.errors import Xgb2SqlError, flag
from xgb2sql.sql.explain.terms import digest
from xgb2sql.sql.job import Job
from xgb2sql.sql.parts import Part
from xgb2sql.sql.syntax.dialect import Dialect
from xgb2sql.sql.syntax.names import PREFIX
from xgb2sql.sql.syntax.query import Query, select

FRAME_BYTES = 2_000  # for the statement around a table's lines
MAX_TABLES = 100
VERSION = f"{PREFIX}part_version"


def cut_into_tables(job: Job, limit: int) -> tuple[range, ...]:
    """The lines for each table, so that the statement that loads it is within the limit."""
    lines, room = job.terms.lines, limit - FRAME_BYTES
    one, two = (len(lines_of([""] * count, job.dialect)) for count in (1, 2))
    starts, size = [0], 0
    for number, line in enumerate(lines):
        if (size := size + len(line) + two - one) > room:
            starts, size = [*starts, number], len(line) + two - one
        if size > room or len(starts) > MAX_TABLES:
            raise Xgb2SqlError(
                f"Explaining this model takes {sum(map(len, lines)):,} bytes of SQL, which do not "
                f"fit in {MAX_TABLES} statements of {limit:,}. Raise {flag('max_bytes')}, or train "
                "a smaller model."
            )
    return tuple(map(range, starts, [*starts[1:], len(lines)]))


def loads(job: Job, part: Part) -> list[Query]:
    """A query for the rows of each table that the part reads."""
    columns = [f"{_version(job, part)} AS {VERSION}", "line"] if part.term_tables else []
    return [
        select(columns, lines_of(job.terms.lines[cut.start : cut.stop], job.dialect))
        for cut in part.term_tables
    ]


def stored_lines(job: Job, part: Part, tables: Sequence[str]) -> Query:
    """The lines in the part's tables, or none at all if any table is stale or not whole.

    So explanations are then NULL, and never wrong.
    """
    assert len(tables) == len(part.term_tables)
    current, loaded = f"WHERE {VERSION} = {_version(job, part)}", f"{PREFIX}loaded"
    first, *others = (f"SELECT line FROM {table} {current}" for table in tables)
    whole = f"WHERE (SELECT COUNT(*) FROM {loaded}) = {len(job.terms.lines)}"
    union = Query((), (first, *(f"UNION ALL {other}" for other in others)))
    return union.then(loaded, select(["line"], loaded, whole))


def lines_of(lines: Sequence[str], dialect: Dialect) -> str:
    """A relation with the column `line`. The lines hold only numbers and commas."""
    if dialect.split_lines:
        return dialect.split_lines.format(text=f"'{';'.join(lines)}'")
    return dialect.values(([f"'{line}'"] for line in lines), "lines", ["line"])


def _version(job: Job, part: Part) -> str:
    return job.dialect.label(digest([*part.term_tables, *job.terms.lines]))
