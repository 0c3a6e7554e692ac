"""Fit a model to a size limit: readable if it can be, else compact, else in several parts.

Before the trees are split, the terms of explanations move out, into tables.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from xgb2sql.common.errors import Xgb2SqlError, flag, note
from xgb2sql.ir.outputs import explaining
from xgb2sql.sql.explain.tables import cut_into_tables
from xgb2sql.sql.job import Job
from xgb2sql.sql.parts import Part, part_of
from xgb2sql.sql.query.scoring import Scoring

MIN_PROBE_ROWS = 4
NUMBER_BYTES = 20  # at most, for the comment that numbers a tree
COMPACT_NOTE = "To fit the size limit, this is the compact form, which is just as exact."


class Written(NamedTuple):
    scoring: Scoring
    sql: str  # the whole statement around it

    @property
    def part(self) -> Part:
        return self.scoring.part

    @property
    def size(self) -> int:
        return len(self.sql.encode())


Write = Callable[[Part], Written]


def query_limit(job: Job) -> int | None:
    return job.options.max_bytes or job.dialect.max_query_bytes


def statement_limit(job: Job) -> int | None:
    if job.options.statement == "view":
        return job.options.max_bytes or job.dialect.max_view_bytes
    return query_limit(job)


def lay_out(
    job: Job,
    write: Write,
    *,
    may_split: bool,
    must_leave_room: bool = False,
    remedy: str | None = None,
    term_tables: tuple[range, ...] = (),
) -> list[Written]:
    """Cut the model into parts whose statements, as `write` makes them, are within the limit.

    Each part leaves room for the probe rows of a check. A model that fits only without that room
    stays in one part, unless `must_leave_room` is set.
    """
    whole = part_of(job, range(len(job.scorer.model.trees)))
    whole = replace(whole, term_tables=term_tables)
    readable, limit = write(replace(whole, numbers_trees=True)), statement_limit(job)
    if limit is None or readable.size <= (budget := min(limit, _leaving_room(job) or limit)):
        return [readable]
    if readable.size - NUMBER_BYTES * len(whole.trees) <= limit:  # the trees' numbers go first
        readable = write(whole)
        if readable.size <= budget:
            return [readable]
    compact = replace(whole, compact=job.dialect.compacts)
    smallest = min(readable, write(compact), key=lambda written: written.size)
    if smallest.size <= (budget if must_leave_room else limit):
        return [smallest]
    if may_split and job.explanation and not term_tables:
        return lay_out(
            job,
            write,
            may_split=True,
            must_leave_room=must_leave_room,
            term_tables=cut_into_tables(job, query_limit(job) or limit),
        )
    if may_split and len(whole.trees) > 1:
        return _split(job, write, budget, smallest)

    can_be_split = not may_split and (len(whole.trees) > 1 or job.explanation)
    kind = "view" if job.options.statement == "view" else "statement"
    holder = flag("max_bytes") if job.options.max_bytes else f"{job.dialect.title}, in one {kind},"
    split_it = (
        f"Use {flag('statement', 'table')} {flag('name', 'NAME')} {flag('folder')}, which scores "
        f"it in several statements, or train with a lower {job.scorer.model.library.shrinkers}."
    )
    remedy = (remedy or split_it) if can_be_split else _shrink(job)
    if settings := job.dialect.limit_settings:
        remedy += f" Or raise {settings}, and then {flag('max_bytes')}."
    raise Xgb2SqlError(
        f"At its most compact the SQL takes {smallest.size:,} bytes, and {holder} allows "
        f"{limit:,}. {remedy}"
    )


def _shrink(job: Job) -> str:
    return f"Train a smaller model, with a lower {job.scorer.model.library.shrinkers}."


def advise_on_size(job: Job, parts: list[Written]) -> None:
    dialect, size = job.dialect, max(written.size for written in parts)
    if dialect.limit_settings and size > (dialect.max_query_bytes or size):
        note(
            f"A statement takes {size:,} bytes, more than {dialect.title} allows by default. "
            f"Raise {dialect.limit_settings}."
        )


def _leaving_room(job: Job) -> int | None:
    if (limit := query_limit(job)) is None:
        return None
    features, outputs = len(job.scorer.used), 3 * job.scorer.model.outputs
    outputs += 3 * len(explaining(job.explanation)) if job.explanation else 0
    frame = 600 + 50 * features + 150 * outputs
    return limit - min(
        max(limit // 10, frame + MIN_PROBE_ROWS * (40 * features + 70 * outputs)), limit // 2
    )


def _split(job: Job, write: Write, budget: int, whole: Written) -> list[Written]:
    trees, parts = job.scorer.model.trees, list[Written]()
    start, count = 0, max(1, len(trees) * budget // whole.size)
    while start < len(trees):
        while True:  # guess from the last size, and shrink until it fits
            stop = _end_of_round(job, start, min(start + count, len(trees)))
            part = part_of(job, range(start, stop), len(parts) + 1, whole.part.compact)
            written = write(replace(part, term_tables=whole.part.term_tables if part.last else ()))
            count = max(1, len(part.trees) * budget // written.size)
            if written.size <= budget:
                break
            if len(part.trees) == 1:
                raise Xgb2SqlError(
                    f"A statement for tree {start} alone takes {written.size:,} bytes, and the "
                    f"limit leaves {budget:,} beside the rows that check it. Raise "
                    f"{flag('max_bytes')}, or train with a lower "
                    f"{job.scorer.model.library.shrinkers}."
                )
        parts.append(written)
        start = stop
    return parts


def _end_of_round(job: Job, start: int, stop: int) -> int:
    """A part ends with a round, unless one round alone is too large."""
    trees = job.scorer.model.trees
    ends = (
        i for i in range(stop, start, -1) if i == len(trees) or trees[i].round != trees[i - 1].round
    )
    return next(ends, stop)
