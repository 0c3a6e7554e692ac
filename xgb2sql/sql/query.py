"""Chain the stages into one SELECT, and carry the kept columns through them."""

import re

from sqlglot import exp

from xgb2sql.errors import Xgb2SqlError
from xgb2sql.job import Job
from xgb2sql.sql.dialect import Dialect, raw
from xgb2sql.sql.links import Stage
from xgb2sql.sql.names import PREFIX
from xgb2sql.sql.parts import Part, handover
from xgb2sql.sql.source import Source, dialect_of
from xgb2sql.sql.stages import scoring_stages

SOURCE, ROW, GUARD = f"{PREFIX}source", f"{PREFIX}row", f"{PREFIX}name_check"


def select(job: Job, part: Part, source: Source, per_row: bool = False) -> str:
    """The query for one part. With `per_row`, a filter on its result reaches the source."""
    dialect, frame = dialect_of(job), _Frame()
    stages = scoring_stages(job, part, source)
    _check_width(job, stages, dialect)

    if per_row and dialect.fence:
        # No filter passes a fence, so the fences go inside a subquery that sees one row.
        scores = _chain(stages, [[] for _ in stages], None, dialect, frame)
        lateral = exp.Lateral(this=scores.subquery(copy=False), alias=_alias("scores"))
        columns = source.keep if source.keeps_all else (*source.keep, "scores.*")
        query = exp.select(*map(frame.slot, columns), copy=False)
        query = query.from_(frame.slot(f"{source.relation} AS {SOURCE}"), copy=False)
        query = query.join(lateral, join_type="cross", copy=False)
    elif source.keeps_all:
        stages, kept = _keeping_all(job, part, stages, dialect)
        query = _chain(stages, kept, f"{source.relation} AS {SOURCE}", dialect, frame)
    else:
        relation = f"{source.relation} AS {SOURCE}" if source.needs_alias else source.relation
        query = _chain(stages, [list(source.keep) for _ in stages], relation, dialect, frame)
    return frame.filled(dialect.sql(query, pretty=True))


class _Frame:
    """sqlglot lays out the query around numbered slots, so it never indents the user's text."""

    def __init__(self) -> None:
        self._texts: list[str] = []

    def slot(self, sql: str) -> exp.Var:
        self._texts.append(sql)
        return raw(f"\0{len(self._texts) - 1}\0")

    def filled(self, frame: str) -> str:
        return re.sub("\0(\\d+)\0", lambda slot: self._texts[int(slot[1])], frame)


def _chain(
    stages: list[Stage],
    kept: list[list[str]],
    relation: str | None,
    dialect: Dialect,
    frame: _Frame,
) -> exp.Select:
    ctes = []
    for stage, passed in zip(stages, kept, strict=True):
        named = [sql if sql == name else f"{sql} AS {name}" for name, sql in stage.columns.items()]
        if not named:  # a model without splits reads no inputs
            continue
        query = exp.select(*map(frame.slot, [*passed, *named]), copy=False)
        if relation:
            query = query.from_(frame.slot(relation), copy=False)
        if stage.fenced and dialect.fence:
            query = query.offset(raw(dialect.fence), copy=False)
        relation = stage.name
        ctes.append((relation, query))
    *earlier, (_, last) = ctes
    for name, query in earlier:
        last = last.with_(_alias(name), query, copy=False)
    return last


def _keeping_all(
    job: Job, part: Part, stages: list[Stage], dialect: Dialect
) -> tuple[list[Stage], list[list[str]]]:
    """The stages, and for each the SQL that passes on every source column and no helper."""
    stages = [stage for stage in stages if stage.columns]
    if not dialect.star_except:
        kept = [[ROW] for _ in stages]
        if part.first:
            kept[0] = [f"{SOURCE} AS {ROW}"]
        if part.last:
            kept[-1] = [f"({ROW}).*"]
        return stages, kept

    if dialect.renames_duplicates:
        brought = [] if part.first else handover(job).columns
        ours = dict.fromkeys(name for s in stages for name in s.columns if name not in brought)
        # A struct refuses a second field of the same name, and says which.
        guard = (
            f"STRUCT_INSERT({', '.join([SOURCE, *(f'{name} := 0' for name in [*ours, GUARD])])})"
        )
        stages = [Stage(stages[0].name, stages[0].columns | {GUARD: guard}), *stages[1:]]
    helpers = [[] if part.first else handover(job).columns, *(list(s.columns) for s in stages[:-1])]
    return stages, [[dialect.sql(exp.Star(except_=list(map(raw, names))))] for names in helpers]


def _check_width(job: Job, stages: list[Stage], dialect: Dialect) -> None:
    width = len(job.options.kept) + max(len(stage.columns) for stage in stages)
    if dialect.max_columns and width > dialect.max_columns:
        raise Xgb2SqlError(
            f"The query needs {width:,} columns for the model's features or classes, and "
            f"{dialect.title} allows {dialect.max_columns:,}. Train a model with fewer."
        )


def _alias(name: str) -> exp.TableAlias:
    return exp.TableAlias(this=exp.to_identifier(name))
