"""From a model and its options to its files in a dbt project."""

import re
from collections.abc import Iterator
from dataclasses import replace
from os import PathLike
from pathlib import Path

from xgb2sql.build.scorer import Compiled
from xgb2sql.common.errors import Xgb2SqlError, flag, note
from xgb2sql.dbt.chain import PartModel, chain_of
from xgb2sql.dbt.guard import guard_file
from xgb2sql.dbt.health import drift_model_file, drift_test_file, labels_test_file
from xgb2sql.dbt.models import macro_file, model_file, parity_file, pre_hook, term_files
from xgb2sql.dbt.project import File, Project
from xgb2sql.dbt.properties import band_test_file, properties_file, range_test_file
from xgb2sql.dbt.target import Target
from xgb2sql.options import SqlOptions
from xgb2sql.options.verification import Rows
from xgb2sql.reports.drift import is_stored, reference_for, suits
from xgb2sql.reports.drift.reference import Reference, read_reference
from xgb2sql.sql.job import Job
from xgb2sql.sql.publish.publisher import publisher_for
from xgb2sql.sql.publish.statements import advise
from xgb2sql.sql.query.source import users_table


def generate(
    project: Project, compiled: Compiled, target: Target, options: SqlOptions, rows: Rows
) -> tuple[Job, list[PartModel]]:
    """Puts the files in the project's plan."""
    if options.table is not None:
        raise Xgb2SqlError(
            f"A dbt model reads through {flag('ref')} or {flag('source')}. Leave out "
            f"{flag('table')}."
        )
    kept = (*target.unique_key, *options.kept)
    job = Job(compiled.scorer, replace(options, keep=kept, statement=target.statement))
    if not job.dialect.has_dbt_adapter:
        raise Xgb2SqlError(
            f"dbt has no maintained adapter for {job.dialect.title}. To score a table from your "
            f"scheduler, use xgb2sql compile with {flag('statement', 'table')} "
            f"{flag('refresh', True)}."
        )
    publisher_for(job).check_jit()
    advise(job)
    for line in job.dialect.session_advice if target.materialized == "view" else ():
        note(f"A view cannot turn JIT off for itself. {line}")

    chain = chain_of(job, target)
    reference = None if target.reference is None else _reference(project, job, target)
    files = list(_files(job, target, chain, reference))
    if target.parity_test:
        files += _parity_files(compiled, job, chain, confirmed=rows.expected is not None)
    project.place(target.name, files)
    return job, chain


def verify_chain(compiled: Compiled, job: Job, chain: list[PartModel], rows: Rows) -> None:
    from xgb2sql.verification.run import require_verified

    require_verified(compiled, [model.scoring(job, users_table(job)) for model in chain], rows)


def _files(
    job: Job, target: Target, chain: list[PartModel], reference: Reference | None
) -> Iterator[File]:
    yield File("model-paths", f"{target.name}.yml", properties_file(job, target, chain))
    for model in chain:
        hook = pre_hook(job, target, model)
        yield File("model-paths", f"{model.name}.sql", model_file(job, target, model, hook.text))
        yield File(
            "macro-paths", f"{model.macro}.sql", macro_file(job, model) + hook.macro, folded=True
        )
        for name, terms in term_files(job, target, model).items():
            yield File("model-paths", f"{name}.sql", terms, folded=True)
    yield File("macro-paths", f"{target.guard}.sql", guard_file(job, target, chain))
    if text := range_test_file(job, target):
        yield File("macro-paths", f"test_{target.range_test}.sql", text)
    if text := band_test_file(job, target):
        yield File("macro-paths", f"test_{target.band_test}.sql", text)
    if text := labels_test_file(job, target, reference):
        yield File("test-paths", f"{target.name}_knows_its_labels.sql", text)
    if target.reference is not None:
        # Without a reference this is only a check, and the files are out of date.
        text = drift_model_file(job, target, reference) if reference else ""
        yield File("model-paths", f"{target.drift}.sql", text, folded=True)
        yield File("test-paths", f"{target.name}_has_not_drifted.sql", drift_test_file(job, target))


def _parity_files(
    compiled: Compiled, job: Job, chain: list[PartModel], confirmed: bool
) -> list[File]:
    from xgb2sql.verification.check import make_check

    try:
        checks = [make_check(compiled, job, model.part) for model in chain]
    except Xgb2SqlError as error:
        raise Xgb2SqlError(
            f"{error} To go without the parity test, pass {flag('parity_test', False)}."
        ) from None
    for text in () if confirmed else checks[0].not_covered:
        note(f"The parity test does not cover everything: {text}")
    library = re.sub(r"\W", "_", job.scorer.model.library.name.lower())
    return [
        File(
            "test-paths",
            f"{model.name}_matches_{library}.sql",
            parity_file(job, model, check),
            folded=True,
        )
        for model, check in zip(chain, checks, strict=True)
    ]


def _reference(project: Project, job: Job, target: Target) -> Reference | None:
    """The rows are seldom at hand in CI, so the project keeps their bins."""
    stored, source = project.folder / target.stored_reference, target.reference
    gone = isinstance(source, str | PathLike) and not Path(source).exists() and stored.exists()
    if not gone and not (project.check and is_stored(source)):
        reference = reference_for(job, source)
    elif not suits(reference := read_reference(stored if gone else Path(source)), job):
        if project.check:
            return None
        raise Xgb2SqlError(
            f"There is no {source}, and the bins in {stored} are those of another model. Put the "
            f"rows there, or give {flag('reference')} others."
        )
    elif not project.check:
        note(f"There is no {source}, so the bins in {stored} stay as they are.")
    project.store(stored, reference.to_json().encode(), folded=True)
    return reference
