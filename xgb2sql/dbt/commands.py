"""The two ways in: a model with its options, or all that xgb2sql.yml lists."""

from dataclasses import fields
from os import PathLike
from pathlib import Path
from typing import Any

from xgb2sql.build.scorer import Compiled
from xgb2sql.common.errors import Xgb2SqlError, flag, note
from xgb2sql.common.text import listed, suggest
from xgb2sql.dbt.generate import generate, verify_chain
from xgb2sql.dbt.keywords import TargetKeywords, TeamKeys
from xgb2sql.dbt.profile import profile_dialect
from xgb2sql.dbt.project import DbtChanges, Project
from xgb2sql.dbt.record import Entry, Record
from xgb2sql.dbt.target import RECORD, Target
from xgb2sql.frontends import read, saved
from xgb2sql.ir.fingerprint import fingerprint
from xgb2sql.options import FilePath, ModelKeywords, ModelOptions, SqlOptions, as_names
from xgb2sql.options.declaration import keywords_of
from xgb2sql.saving import dumps
from xgb2sql.verification.keywords import Rows


def write(
    compiled: Compiled,
    rows: Rows,
    *,
    name: str | None = None,
    project_dir: FilePath = ".",
    verify: bool = False,
    force: bool = False,
    check: bool = False,
    **options: Any,
) -> DbtChanges:
    if name is None:
        raise Xgb2SqlError(f"{flag('name')} is needed: the dbt model's name, such as churn_scores.")
    project = Project(Path(project_dir), check)
    record = Record(project.folder)
    before = record.entry(name)
    entry = options | _among(before, TeamKeys)
    entry["dialect"] = options.get("dialect") or _dialect(project, before.get("dialect"))
    target, settings = _settings(project, name, entry)

    recorded = compiled
    if _file_suffices(compiled, rows):
        entry |= {f.name: getattr(compiled.options, f.name) for f in fields(compiled.options)}
        entry["model"] = compiled.path
    else:
        entry["model"] = project.folder / target.stored_predictor
        content, recorded = _saved(compiled, entry["model"])
        if not check:
            project.store(entry["model"], content)
    if not _is_file(target.reference):
        entry["reference"] = project.folder / target.stored_reference

    job, chain = generate(project, recorded, target, settings, rows)
    if verify or any(given is not None for given in (rows.data, rows.expected)):
        verify_chain(compiled, job, chain, rows)
    if (text := record.replaced(name, entry)) and not check:  # which is of the generated files
        project.store(record.path, text)
    return project.update(force)


def regenerate(
    *,
    name: str | None = None,
    project_dir: FilePath = ".",
    verify: bool = False,
    force: bool = False,
    check: bool = False,
    data: Any = None,
    expected: Any = None,
    **options: Any,
) -> DbtChanges:
    if options:
        raise Xgb2SqlError(
            f"Without MODEL, the options come from {RECORD}. Set {next(iter(options))} there, "
            "or give MODEL and all of its options."
        )
    project = Project(Path(project_dir), check)
    record, rows = Record(project.folder), Rows(data, expected)
    if not record.names:
        raise Xgb2SqlError(
            f"No model is recorded in {record.path}. Add each once, with its options: "
            "xgb2sql dbt MODEL --name NAME --ref MODEL"
        )
    if name is not None and name not in record.names:
        raise Xgb2SqlError(f"{record.path} lists no {name!r}. {suggest(name, record.names)}")
    if unlisted := sorted(project.owners - set(record.names)):
        note(
            f"{record.path} does not list {listed(unlisted)}, whose files stay as they are. Run "
            "its command once more, with MODEL, or delete them."
        )
    for each in [name] if name else record.names:
        entry = record.entry(each)
        with record.blamed(each):
            entry["dialect"] = entry.get("dialect") or _dialect(project, None)
            own = ModelOptions(**_among(entry, ModelKeywords))
            compiled = Compiled(read(entry["model"], own), own, entry["model"])
            job, chain = generate(project, compiled, *_settings(project, each, entry), rows)
            if verify or any(given is not None for given in (data, expected)):
                verify_chain(compiled, job, chain, rows)
    return project.update(force)


def _settings(project: Project, name: str, entry: Entry) -> tuple[Target, SqlOptions]:
    own = _among(entry, TargetKeywords)
    own["unique_key"] = as_names(entry.get("unique_key"))
    local = project.has_model(entry.get("ref", ""))
    rest = {f.name: entry[f.name] for f in fields(SqlOptions) if entry.get(f.name) is not None}
    return (
        Target(name, **own, ref_is_local=local, team=_among(entry, TeamKeys)),
        SqlOptions(**{key: value for key, value in rest.items() if key not in own}),
    )


def _among(entry: Entry, declaration: Any) -> Entry:
    return {key: value for key, value in entry.items() if key in keywords_of(declaration)}


def _dialect(project: Project, recorded: str | None) -> str | None:
    if dialect := profile_dialect(project.folder, project.profile) or recorded:
        return dialect
    note(
        "No profile says which warehouse this project uses, so the SQL is DuckDB's, and the model "
        f"will stop on any other. Choose with {flag('dialect')}."
    )
    return None


def _is_file(data: Any) -> bool:
    return isinstance(data, str | PathLike | None)


def _file_suffices(compiled: Compiled, rows: Rows) -> bool:
    """A data frame is gone by the next run, with any labels that were taken from it."""
    path, options = compiled.path, compiled.options
    if not path or not path.is_file():
        return False
    return _is_file(rows.data) or (
        fingerprint(Compiled(read(path, options), options).draft) == fingerprint(compiled.draft)
    )


def _saved(compiled: Compiled, path: Path) -> tuple[bytes, Compiled]:
    """A predictor file, and the model as the next run will read it from there."""
    content, options = dumps(compiled), ModelOptions()
    return content, Compiled(saved.read(content, str(path), options), options, path)
