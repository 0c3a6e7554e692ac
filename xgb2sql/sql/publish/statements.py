"""What the user runs: a SELECT, or the statements that create a table, a view or a function."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from xgb2sql.common.errors import Xgb2SqlError, flag, note
from xgb2sql.ir.scorer import Cut
from xgb2sql.sql.explain.tables import loads
from xgb2sql.sql.job import Job
from xgb2sql.sql.parts import Part
from xgb2sql.sql.publish import jit, postgres
from xgb2sql.sql.publish.header import MARK, comment, header
from xgb2sql.sql.publish.layout import COMPACT_NOTE, Written, advise_on_size, lay_out
from xgb2sql.sql.publish.target import Target, require_storable
from xgb2sql.sql.query.scoring import scoring
from xgb2sql.sql.query.source import (
    advise_on_columns,
    apart_from,
    table_name,
    users_table,
    version_column,
)
from xgb2sql.sql.syntax.names import TableName

SLOW_TO_PLAN = 1_000  # trees or features


def laid_out(job: Job, may_split: bool, must_leave_room: bool = False) -> list[Written]:
    """The statements that score. A SELECT that may be split is cut as its table would be."""
    _check_options(job)
    may_split &= job.options.statement in ("select", "table")
    write = partial(statement, job)
    return lay_out(job, write, may_split=may_split, must_leave_room=must_leave_room)


def advise(job: Job) -> None:
    """On options that may not do what they seem to."""
    advise_on_columns(job)
    scorer = job.scorer
    trees = 0 if job.options.merge_trees else len(scorer.model.trees)
    if job.dialect.planning_advice and max(trees, len(scorer.used)) >= SLOW_TO_PLAN:
        note(job.dialect.planning_advice)
    by_default = scorer.cut == Cut() and "threshold" not in scorer.settings
    if by_default and scorer.shifts and scorer.model.objective.name == "binary:logistic":
        note(
            "predicted_class compares the rebalanced probability with 0.5, which few rows of a "
            f"rare class reach. Choose your own cut with {flag('threshold')}."
        )


def statements(job: Job, parts: list[Written]) -> list[str]:
    """Everything to run, in order."""
    options, dialect, target, last = job.options, job.dialect, _target(job), parts[-1].part
    terms = _term_tables(job, last)
    if len(parts) > 1 or terms:
        count = len(parts) + len(terms)
        note(f"Scoring in {count} parts. Run the statements in order, and stop at an error.")
    elif last.compact:
        note(COMPACT_NOTE)
    advise_on_size(job, parts)
    if options.statement in ("select", "view"):
        for line in dialect.jit_advice:
            note(line)
    elif options.replace and dialect.replacing_loses:
        note(
            f"{flag('replace', True)} removes a table's {dialect.replacing_loses}. "
            f"{flag('refresh', True)} keeps them."
        )
    elif options.refresh and dialect.refreshing_needs:
        note(
            f"{flag('refresh', True)} needs {dialect.refreshing_needs}. For any other table, use "
            f"{flag('replace', True)}."
        )

    scratch = [*(target.staging(written.part.number) for written in parts[:-1]), *terms]
    return [
        *_titled(job, "clearing up after any run that failed", target.before(scratch)),
        *_loading_terms(job, last),
        *(written.sql for written in parts),
        *_titled(job, "finishing up", target.after(scratch)),
    ]


def term_tables(job: Job, part: Part) -> tuple[str, ...]:
    return tuple(name.sql() for name in _term_tables(job, part))


def around_terms(job: Job, part: Part) -> tuple[list[str], list[str]]:
    """The statements that load the part's tables of terms, and those that drop them."""
    dropping = _titled(job, "finishing up", map(_target(job).drop, _term_tables(job, part)))
    return dropping * (not job.dialect.replaces_tables) + _loading_terms(job, part), dropping


def statement(job: Job, part: Part) -> Written:
    kind, target = job.options.statement, _target(job)
    constants = version_column(job) if part.last else {}
    source = replace(users_table(job), term_tables=term_tables(job, part), constants=constants)
    if kind == "function":
        source = replace(source, relation=postgres.arguments_row(job), needs_alias=False)
    elif not part.first:
        source = replace(source, relation=target.staging(part.number - 1).sql())
    elif kind != "select":
        source = replace(source, relation=apart_from(target.name, job))
    scores = scoring(job, part, source)
    return Written(scores, _around(job, part, str(scores.query)))


def _around(job: Job, part: Part, query: str) -> str:
    kind, target, advice = job.options.statement, _target(job), job.dialect.jit_advice
    if kind == "function":
        return f"{header(job, part)}{postgres.PostgresTarget(job).function(query)};\n"
    if kind == "select":
        return f"{header(job, part, *advice)}{query}\n"
    if kind == "view":
        return f"{header(job, part, *advice)}{target.view(query)};\n"
    require_storable(job, part)
    return f"{header(job, part)}{target.store(part, query)};\n"


def _check_options(job: Job) -> None:
    options, dialect = job.options, job.dialect
    jit.check_option(job)
    if options.refresh and options.statement != "table":
        raise Xgb2SqlError(
            f"{flag('refresh', True)} needs {flag('statement', 'table')}. For a view or a "
            f"function, use {flag('replace', True)}."
        )
    if options.refresh and options.replace:
        raise Xgb2SqlError(
            f"{flag('refresh', True)} keeps the table, and {flag('replace', True)} makes it anew. "
            "Choose one."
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
        if not dialect.plpgsql:
            raise Xgb2SqlError(
                f"{flag('statement', 'function')} is for Postgres. In {dialect.title}, use "
                f"{flag('statement', 'view')}."
            )
    elif _target(job).name.may_be(table_name(job)):
        raise Xgb2SqlError(
            f"{flag('name')} {options.name!r} may be the source table, which is never the target. "
            "Choose another name, or give both with their schemas."
        )
    elif options.statement == "view":
        _check_view(job)


def _check_view(job: Job) -> None:
    dialect, source, view = job.dialect, table_name(job), _target(job).name
    if dialect.view_source == "qualified" and not source.qualifiers:
        raise Xgb2SqlError(
            f"A view in {dialect.title} must name its source's dataset. Pass "
            f"{flag('table', 'DATASET.TABLE')}."
        )
    if dialect.view_source == "as qualified" and len(source.qualifiers) < len(view.qualifiers):
        form = ".".join(["DATABASE", "SCHEMA", "TABLE"][-1 - len(view.qualifiers) :])
        raise Xgb2SqlError(
            f"{dialect.title} would look for {source.last!r} where the view is, and not where your "
            f"session is. Pass {flag('table')} {form}."
        )
    if job.options.kept == ("*",) and not dialect.views_keep_all:
        raise Xgb2SqlError(
            f"In {dialect.title}, a view with {flag('keep', '*')} breaks when its source gains a "
            f"column. Name each column with {flag('keep')}, or use {flag('statement', 'table')}."
        )


def _target(job: Job) -> Target:
    return postgres.PostgresTarget(job) if job.dialect.plpgsql else Target(job)


def _term_tables(job: Job, part: Part) -> list[TableName]:
    return [_target(job).staging(f"t{number + 1}") for number in range(len(part.term_tables))]


def _loading_terms(job: Job, part: Part) -> list[str]:
    queries = map(str, loads(job, part))
    loading = map(_target(job).scratch, _term_tables(job, part), queries)
    return _titled(job, "terms to explain by", loading)


def _titled(job: Job, purpose: str, sqls: Iterable[str]) -> list[str]:
    title = comment(f"{MARK} for {job.dialect.title}.", f"Model {job.fingerprint}: {purpose}")
    return [f"{title}{sql};\n" for sql in sqls]
