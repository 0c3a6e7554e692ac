"""Chain the stages into one SELECT, and carry the kept columns through them."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

from sqlglot import exp

from xgb2sql.common.errors import Xgb2SqlError, flag
from xgb2sql.sql.job import Job
from xgb2sql.sql.parts import Part, handover
from xgb2sql.sql.query.source import Source
from xgb2sql.sql.query.stages import scoring_stages
from xgb2sql.sql.syntax.dialect import raw
from xgb2sql.sql.syntax.names import PREFIX
from xgb2sql.sql.syntax.query import Cte, Query, aliased, indented, select
from xgb2sql.sql.syntax.stage import Stage

SOURCE, ROW, GUARD = f"{PREFIX}source", f"{PREFIX}row", f"{PREFIX}name_check"
FENCE = f"{PREFIX}fence"
CLASH = "The source has a column named like one that the query adds. Name the columns to --keep."


def scoring(job: Job, part: Part, source: Source) -> "Scoring":
    if source.keeps_all and job.dialect.keeps_all_by == "no way":
        raise Xgb2SqlError(
            f"{job.dialect.title} has no way to pass all columns through the steps of the query. "
            f"In place of '*', name each with {flag('keep')}, or keep a key and join the scores "
            "back."
        )
    stages = [stage for stage in scoring_stages(job, part, source) if stage.columns]
    width = len(job.options.kept) + max(len(stage.columns) for stage in stages)
    if (limit := job.dialect.max_columns) and width > limit:
        raise Xgb2SqlError(
            f"The query needs {width:,} columns for the model's features or classes, and "
            f"{job.dialect.title} allows {limit:,}. Train a model with fewer."
        )
    return Scoring(job, part, source, stages)


@dataclass(frozen=True)
class Scoring:
    """The query for one part of a job."""

    job: Job
    part: Part
    source: Source
    stages: list[Stage]

    def reading(self, relation: str, key: str) -> "Scoring":
        """The same stages over other rows, of which it keeps only a key, or all."""
        keep = self.source.keep if self.source.keeps_all else (key,)
        return replace(
            self, source=replace(self.source, relation=relation, keep=keep, constants={})
        )

    @cached_property
    def query(self) -> Query:
        source, (*earlier, last) = self.source, self.stages
        stages = [*earlier, replace(last, columns={**last.columns, **source.constants})]
        if join := self.job.dialect.fence_join.format(FENCE):
            stages[1:] = [
                replace(stage, clauses=(join,), joined=(FENCE,)) if before.fenced else stage
                for before, stage in pairwise(stages)
            ]
        with_alias = f"{source.relation} AS {SOURCE}"
        if self.job.options.statement == "view" and self.job.dialect.lateral_views:
            # No filter passes a fence, so the fences go inside a subquery that sees one row.
            scores = self._chain(stages, [[] for _ in stages], None)
            columns = source.keep if source.keeps_all else (*source.keep, "scores.*")
            lateral = "CROSS JOIN LATERAL (", *indented(scores.lines), ") AS scores"
            return select(columns, with_alias, *lateral)
        if source.keeps_all:
            return self._chain(*self._keeping_all(stages), with_alias)
        relation = with_alias if source.needs_alias else source.relation
        return self._chain(stages, [list(source.keep) for _ in stages], relation)

    def _chain(self, stages: list[Stage], kept: list[list[str]], relation: str | None) -> Query:
        fence, steps = self.job.dialect.fence, []
        for stage, passed in zip(stages, kept, strict=True):
            named = [aliased(sql, name) for name, sql in stage.columns.items()]
            clauses = [fence] if stage.fenced and fence else []
            body = select([*passed, *named], relation, *stage.clauses, *clauses).final
            steps.append(Cte(stage.name, body, stage.materialized))
            relation = stage.name
        return Query(tuple(steps[:-1]), steps[-1].body)

    def _keeping_all(self, stages: list[Stage]) -> tuple[list[Stage], list[list[str]]]:
        """The stages, and for each the SQL that passes on every source column and no helper."""
        dialect, part = self.job.dialect, self.part
        if dialect.keeps_all_by == "row":
            kept = [[ROW] for _ in stages]
            if part.first:
                kept[0] = [f"{SOURCE} AS {ROW}"]
            if part.last:
                kept[-1] = [f"({ROW}).*"]
            return stages, kept

        brought = [] if part.first else handover(self.job).columns
        named = (name for stage in stages for name in (*stage.columns, *stage.joined))
        ours = dict.fromkeys(name for name in named if name not in brought)
        if dialect.clash_guard:
            guard = dialect.clash_guard.format(names=", ".join(ours), message=dialect.label(CLASH))
            stages = [replace(stages[0], clauses=(*stages[0].clauses, guard)), *stages[1:]]
        if dialect.renames_duplicates:
            # A struct refuses a second field of the same name, and says which.
            fields = ", ".join([SOURCE, *(f"{name} := 0" for name in [*ours, GUARD])])
            guarded = stages[0].columns | {GUARD: f"STRUCT_INSERT({fields})"}
            stages = [Stage(stages[0].name, guarded), *stages[1:]]
        helpers = [brought, *([*one.columns, *other.joined] for one, other in pairwise(stages))]
        return stages, [[dialect.sql(exp.Star(except_=list(map(raw, n))))] for n in helpers]
