"""The two ways in: a model with its options, or all that xgb2sql.yml lists."""

from collections.abc import Mapping
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any

from xgb2sql.build.scorer import Compiled
from xgb2sql.common.errors import Caution, Xgb2SqlError, flag, note
from xgb2sql.common.text import listed, suggest
from xgb2sql.dbt.generate import generate, verify_chain
from xgb2sql.dbt.profile import profile_dialect
from xgb2sql.dbt.project import DbtChanges, Project
from xgb2sql.dbt.record import KEYS, Entry, Record
from xgb2sql.dbt.target import RECORD, Target
from xgb2sql.frontends import read, saved
from xgb2sql.ir.fingerprint import fingerprint
from xgb2sql.options import ModelOptions, SqlOptions, as_names
from xgb2sql.options.dbt import RunOptions, TargetOptions, TeamKeys
from xgb2sql.options.declaration import declared
from xgb2sql.options.verification import Rows
from xgb2sql.sql.job import Job

# Options that describe one run of training, and may not hold for the next.
OF_ONE_TRAINING = (
    "train_rate",
    "negative_fraction",
    "base_score",
    "iterations",
    "categories",
    "feature_names",
    "model_version",
)


def with_recorded(options: Mapping[str, Any]) -> dict[str, Any]:
    """Without `ref` or `source`, a model takes a recorded one's place, and keeps its options."""
    run = RunOptions.among(options)
    if run.name is None or options.keys() & {"ref", "source"}:
        return dict(options)
    record = Record(Project(Path(run.project_dir), run.check).folder)
    if not (entry := record.entry(run.name)):
        known = f"{suggest(run.name, record.names)} " if record.names else ""
        raise Xgb2SqlError(
            f"{record.path} lists no {run.name!r}. {known}Say what to score, with one of "
            f"{flag('ref', 'MODEL')} and {flag('source', 'SOURCE.TABLE')}, to add it."
        )
    kept = {key: entry[key] for key in entry if key not in {"model", *declared(TeamKeys), *options}}
    if dated := [key for key in kept if key in OF_ONE_TRAINING]:
        note(
            f"{run.name} keeps {', '.join(f'{key}: {kept[key]}' for key in dated)}. If that does "
            f"not hold for the new model, change it in {RECORD}, and run xgb2sql dbt."
        )
    return kept | dict(options)


def write(compiled: Compiled, rows: Rows, options: Mapping[str, Any]) -> DbtChanges:
    options = with_recorded(options)
    run = RunOptions.among(options)
    if (name := run.name) is None:
        raise Xgb2SqlError(f"{flag('name')} is needed: the dbt model's name, such as churn_scores.")
    project = Project(Path(run.project_dir), run.check)
    record = Record(project.folder)
    before = record.entry(name)
    # What decides a score comes from `compiled` alone.
    entry = {key: options[key] for key in options if key in KEYS.keys() - declared(ModelOptions)}
    entry |= _among(before, TeamKeys)
    entry["dialect"] = options.get("dialect") or _dialect(project, before.get("dialect"))
    target, settings = _settings(project, name, entry)

    recorded = compiled
    if _file_suffices(compiled, rows):
        entry |= {key: value for key, value in vars(compiled.options).items() if key in KEYS}
        entry["model"] = compiled.path
    else:
        entry["model"] = project.folder / target.stored_predictor
        content, recorded = _saved(compiled, entry["model"])
        if not run.check:
            project.store(entry["model"], content, folded=True)
    if not _is_file(target.reference):
        entry["reference"] = project.folder / target.stored_reference

    job, chain = generate(project, recorded, target, settings, rows)
    if _is_to_verify(options, rows):
        verify_chain(compiled, job, chain, rows)
    if (text := record.replaced(name, entry)) and not run.check:  # which is of the generated files
        project.store(record.path, text)
    embedded = [] if run.check else _lost_with_the_file(before, job)
    changes = project.update(run.force)
    if embedded:
        note(
            f"{name} no longer has {', '.join(embedded)}, which its earlier predictor had "
            "saved. Give them again, or save them with the new one.",
            Caution,
        )
    if not run.check and (lost := record.lost(name, entry)):
        note(
            f"{name} has lost its recorded {', '.join(lost)}. To change only the model, "
            f"restore {RECORD} and run: xgb2sql dbt --name {name} --model FILE",
            Caution,
        )
    return changes


def _lost_with_the_file(before: Entry, new: Job) -> list[str]:
    """Options such as a threshold, which a saved predictor holds in place of xgb2sql.yml."""
    with suppress(Xgb2SqlError, KeyError):
        old = Compiled(read(before["model"], ModelOptions()), ModelOptions()).scorer
        # A plain model file can imply these two by itself.
        kept = *new.scorer.settings, *new.options.stated, "iterations", "missing"
        return [key for key in (*old.settings, *old.explain_options) if key not in kept]
    return []


def regenerate(options: Mapping[str, Any]) -> DbtChanges:
    run = RunOptions.among(options)
    if others := [key for key in options if key not in {*declared(RunOptions, Rows), "verify"}]:
        raise Xgb2SqlError(
            f"Without MODEL, the options come from {RECORD}. Set {others[0]} there, "
            "or give MODEL and all of its options."
        )
    project = Project(Path(run.project_dir), run.check)
    record, rows = Record(project.folder), Rows.among(options)
    if not record.names:
        raise Xgb2SqlError(
            f"No model is recorded in {record.path}. Add each once, with its options: "
            "xgb2sql dbt MODEL --name NAME --ref MODEL"
        )
    if (name := run.name) is not None and name not in record.names:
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
            own = ModelOptions.among(entry)
            compiled = Compiled(read(entry["model"], own), own, entry["model"])
            job, chain = generate(project, compiled, *_settings(project, each, entry), rows)
            if _is_to_verify(options, rows):
                verify_chain(compiled, job, chain, rows)
    return project.update(run.force)


def _settings(project: Project, name: str, entry: Entry) -> tuple[Target, SqlOptions]:
    own = _among(entry, TargetOptions)
    own["unique_key"] = as_names(entry.get("unique_key"))
    local = project.has_model(entry.get("ref", ""))
    target = Target(name=name, **own, ref_is_local=local, team=_among(entry, TeamKeys))
    return target, SqlOptions.among({key: entry[key] for key in entry if key not in own})


def _among(entry: Entry, group: type) -> Entry:
    return {key: value for key, value in entry.items() if key in declared(group)}


def _is_to_verify(options: Mapping[str, Any], rows: Rows) -> bool:
    return options.get("verify") or rows.data is not None or rows.expected is not None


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
    """Whether the model's file and xgb2sql.yml can make the same predictor again.

    Python's objects are gone by the next run, and so are labels that came from a data frame.
    Options for explanations that were given to `compile` belong in the predictor's own file.
    """
    path, options = compiled.path, compiled.options
    if compiled.explaining.stated:
        return False
    python_only = (value for key, value in vars(options).items() if key not in KEYS)
    lasts = path and (path.is_file() or path.is_dir())  # as a pipe does not
    if not path or not lasts or any(x is not None and x is not False for x in python_only):
        return False
    return _is_file(rows.data) or (
        fingerprint(Compiled(read(path, options), options).provisional_scorer)
        == fingerprint(compiled.provisional_scorer)
    )


def _saved(compiled: Compiled, path: Path) -> tuple[bytes, Compiled]:
    """A predictor file, and the model as the next run will read it from there."""
    from xgb2sql.verification.oracles import recording_of

    recording, options = recording_of(compiled), ModelOptions()
    content = saved.dumps(compiled.origin, compiled.scorer, compiled.effective_options, recording)
    return content, Compiled(saved.read(content, str(path), options), options, path)
