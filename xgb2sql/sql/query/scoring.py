"""Chain the stages into one SELECT, and carry the kept columns through them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

from xgb2sql.common.errors import Xgb2SqlError, flag
from xgb2sql.ir.outputs import Role
from xgb2sql.sql.job import Job
from xgb2sql.sql.parts import Part, handover
from xgb2sql.sql.query.source import Source
from xgb2sql.sql.query.stages import scoring_stages
from xgb2sql.sql.syntax.names import PREFIX
from xgb2sql.sql.syntax.query import Query, indented, select, where
from xgb2sql.sql.syntax.stage import Stage, chained

SOURCE, ROW = f"{PREFIX}source", f"{PREFIX}row"


def scoring(job: Job, part: Part, source: Source) -> "Scoring":
    if source.keeps_all and job.dialect.keeps_all_by == "no way":
        raise Xgb2SqlError(
            f"{job.dialect.title} has no way to pass all columns through the steps of the query. "
            f"In place of '*', name each with {flag('keep')}, or keep a key and join the scores "
            "back."
        )
    if source.keeps_all:
        _require_own_names(job)
    stages = [stage for stage in scoring_stages(job, part, source) if stage.columns]
    width = len(job.options.kept) + max(len(stage.columns) for stage in stages)
    if (limit := job.dialect.max_columns) and width > limit:
        raise Xgb2SqlError(
            f"The query needs {width:,} columns for the model's features or classes, and "
            f"{job.dialect.title} allows {limit:,}. Train a model with fewer."
        )
    return Scoring(job, part, source, stages)


def _require_own_names(job: Job) -> None:
    """The table has the model's input columns, and one of those may be called points or band."""
    scorer = job.scorer
    inputs = {c.name.lower() for index, c in scorer.used.items() if index not in scorer.expressions}
    for output in job.outputs:
        if output.role in (Role.POINTS, Role.BAND) and output.name in inputs:
            raise Xgb2SqlError(
                f"The input column {output.name!r} has the name of an output column, so "
                f"{flag('keep', '*')} would give two. Name the columns to keep."
            )


@dataclass(frozen=True)
class Scoring:
    """The query for one part of a job."""

    job: Job
    part: Part
    source: Source
    stages: list[Stage]

    def reading(self, relation: str, key: str) -> "Scoring":
        """The same stages over another table. They keep a key column, or else all columns."""
        keep = self.source.keep if self.source.keeps_all else (key,)
        source = replace(self.source, relation=relation, keep=keep, constants={}, conditions=())
        return replace(self, source=source)

    @cached_property
    def query(self) -> Query:
        dialect, source, (*earlier, last) = self.job.dialect, self.source, self.stages
        last = replace(last, columns={**last.columns, **source.constants})
        stages, with_alias = dialect.fenced([*earlier, last]), f"{source.relation} AS {SOURCE}"
        if self.job.options.statement == "view" and dialect.lateral_views:
            # No filter passes a fence, so the fences go inside a subquery that sees one row.
            scores = indented(chained(stages, dialect).lines)
            columns = source.keep if source.keeps_all else (*source.keep, "scores.*")
            lateral = "CROSS JOIN LATERAL (", *scores, ") AS scores"
            if source.conditions:  # out here, a source column named like a score would be ambiguous
                chosen = select(["*"], with_alias, *where(source.conditions)).final
                return select(columns, "(", *indented(chosen), f") AS {SOURCE}", *lateral)
            return select(columns, with_alias, *lateral)
        stages[0] = replace(stages[0], conditions=source.conditions)
        kept: list[Sequence[str]] = [source.keep] * len(stages)
        if source.keeps_all:
            stages, kept = self._keeping_all(stages)
        stages = [replace(stage, kept=own) for stage, own in zip(stages, kept, strict=True)]
        needs_alias = source.needs_alias or source.keeps_all
        return chained(stages, dialect, with_alias if needs_alias else source.relation)

    def _keeping_all(self, stages: list[Stage]) -> tuple[list[Stage], list[Sequence[str]]]:
        """The stages, and for each the SQL that passes on every source column and no helper."""
        dialect, part = self.job.dialect, self.part
        if dialect.keeps_all_by == "row":
            kept: list[Sequence[str]] = [[ROW]] * len(stages)
            if part.first:
                kept[0] = [f"{SOURCE} AS {ROW}"]
            if part.last:
                kept[-1] = [f"({ROW}).*"]
            return stages, kept

        brought = [] if part.first else handover(self.job).columns
        named = (name for stage in stages for name in (*stage.columns, *stage.joined))
        ours = list(dict.fromkeys(name for name in named if name not in brought))
        stages = [dialect.refusing_clashes(stages[0], SOURCE, ours), *stages[1:]]
        helpers = [brought, *([*one.columns, *other.joined] for one, other in pairwise(stages))]
        return stages, [[dialect.all_but(names)] for names in helpers]
