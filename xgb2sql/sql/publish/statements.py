"""What the user runs: a SELECT, or the statements that create a table, a view or a function."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from xgb2sql.common.errors import Xgb2SqlError, flag, note
from xgb2sql.ir.scorer import Cut
from xgb2sql.sql.explain.advice import advise_on_explanation
from xgb2sql.sql.explain.tables import loads
from xgb2sql.sql.job import Job
from xgb2sql.sql.parts import Part
from xgb2sql.sql.publish.header import MARK, comment, header
from xgb2sql.sql.publish.layout import COMPACT_NOTE, Written, advise_on_size, lay_out
from xgb2sql.sql.publish.publisher import publisher_for, require_storable
from xgb2sql.sql.query.scoring import scoring
from xgb2sql.sql.query.source import (
    advise_on_columns,
    row_filter,
    stamps,
    table_name,
    users_table,
)
from xgb2sql.sql.syntax.names import TableName
from xgb2sql.sql.syntax.query import Query


def laid_out(job: Job, may_split: bool, must_leave_room: bool = False) -> list[Written]:
    """The statements that score. A SELECT that may be split is cut as its table would be."""
    _check_options(job)
    may_split &= job.options.statement in ("select", "table")
    write = partial(statement, job)
    return lay_out(job, write, may_split=may_split, must_leave_room=must_leave_room)


def advise(job: Job) -> None:
    """Give notes on options that may not do what they seem to."""
    advise_on_columns(job)
    publisher_for(job).advise_on_query()
    advise_on_explanation(job)
    scorer = job.scorer
    by_default = scorer.cut == Cut() and not scorer.states_threshold
    if by_default and scorer.shifts and scorer.model.objective.binary:
        note(
            "predicted_class compares the rebalanced probability with 0.5, which few rows of a "
            f"rare class reach. Choose your own cut with {flag('threshold')}."
        )


def statements(job: Job, parts: list[Written]) -> list[str]:
    """Everything to run, in order."""
    options, dialect, publisher, last = job.options, job.dialect, publisher_for(job), parts[-1].part
    terms = _term_tables(job, last)
    if len(parts) > 1 or terms:
        count = len(parts) + len(terms)
        note(f"Scoring in {count} parts. Run the statements in order, and stop at an error.")
    elif last.compact:
        note(COMPACT_NOTE)
    advise_on_size(job, parts)
    if options.statement in ("select", "view"):
        for line in dialect.session_advice:
            note(line)
    else:
        publisher.advise_on_table()
    if options.append and not options.scored_at:
        note(f"To tell one run's rows from another's, add {flag('scored_at', True)}.")

    scratch = [*(publisher.staging(written.part.number) for written in parts[:-1]), *terms]
    return [
        *_titled(job, "clearing up after any run that failed", publisher.before(scratch)),
        *_loading_terms(job, last),
        *(written.sql for written in parts),
        *_titled(job, "finishing up", publisher.after(scratch)),
    ]


def term_tables(job: Job, part: Part) -> tuple[str, ...]:
    return tuple(name.sql() for name in _term_tables(job, part))


def around_terms(job: Job, part: Part) -> tuple[list[str], list[str]]:
    """The statements that load the part's tables of terms, and those that drop them."""
    publisher, tables = publisher_for(job), _term_tables(job, part)
    clearing = _titled(job, "finishing up", publisher.making_way(tables))
    dropping = _titled(job, "finishing up", map(publisher.drop, tables))
    return clearing + _loading_terms(job, part), dropping


def statement(job: Job, part: Part) -> Written:
    kind, publisher = job.options.statement, publisher_for(job)
    constants = stamps(job) if part.last else {}
    source = replace(users_table(job), term_tables=term_tables(job, part), constants=constants)
    if part.first:
        source = replace(source, conditions=row_filter(job))
    else:
        source = replace(source, relation=publisher.staging(part.number - 1).sql())
    if part.first and kind != "select":
        needs_alias = source.needs_alias and kind != "function"  # whose arguments have one
        source = replace(source, relation=publisher.source(), needs_alias=needs_alias)
    scores = scoring(job, part, source)
    return Written(scores, _around(job, part, scores.query))


def _around(job: Job, part: Part, query: Query) -> str:
    kind, publisher, advice = job.options.statement, publisher_for(job), job.dialect.session_advice
    if kind == "function":
        return f"{header(job, part)}{publisher.function(query)};\n"
    if kind == "select":
        return f"{header(job, part, *advice)}{query}\n"
    if kind == "view":
        return f"{header(job, part, *advice)}{publisher.view(query)};\n"
    require_storable(job, part)
    return f"{header(job, part)}{publisher.store(part, query)};\n"


def _check_options(job: Job) -> None:
    options, publisher = job.options, publisher_for(job)
    publisher.check_jit()
    ways = [flag(way, True) for way in ("refresh", "append", "replace") if getattr(options, way)]
    if ways[1:]:
        raise Xgb2SqlError(
            f"{ways[0]} and {ways[1]} do different things to a table that exists. Choose one."
        )
    if options.keeps_table and options.statement != "table":
        raise Xgb2SqlError(
            f"{ways[0]} needs {flag('statement', 'table')}. For a view or a function, use "
            f"{flag('replace', True)}."
        )
    if options.min_rows and options.statement != "table":
        raise Xgb2SqlError(
            f"{flag('min_rows')} protects a table, and needs {flag('statement', 'table')}."
        )
    if options.scored_at and options.statement in ("view", "function"):
        raise Xgb2SqlError(
            f"A {options.statement} scores its rows whenever it is read. Leave out "
            f"{flag('scored_at', True)}."
        )
    if options.statement == "select":
        if options.name is not None or options.replace:
            raise Xgb2SqlError(
                f"{flag('name')} and {flag('replace', True)} need {flag('statement', 'table')}, "
                f"{flag('statement', 'view')} or {flag('statement', 'function')}."
            )
    elif options.name is None:
        raise Xgb2SqlError(
            f"{flag('statement', options.statement)} needs a name. Pass {flag('name', 'NAME')}."
        )
    elif options.statement == "function":
        publisher.check_function()
    elif publisher.name.may_be(table_name(job)):
        raise Xgb2SqlError(
            f"{flag('name')} {options.name!r} may be the source table, which is never the target. "
            "Choose another name, or give both with their schemas."
        )
    elif options.statement == "view":
        publisher.check_view()


def _term_tables(job: Job, part: Part) -> list[TableName]:
    return [publisher_for(job).staging(f"t{number + 1}") for number in range(len(part.term_tables))]


def _loading_terms(job: Job, part: Part) -> list[str]:
    loading = map(publisher_for(job).scratch, _term_tables(job, part), loads(job, part))
    return _titled(job, "terms to explain by", loading)


def _titled(job: Job, purpose: str, sqls: Iterable[str]) -> list[str]:
    title = comment(f"{MARK} for {job.dialect.title}.", f"Model {job.fingerprint}: {purpose}")
    return [f"{title}{sql};\n" for sql in sqls]
