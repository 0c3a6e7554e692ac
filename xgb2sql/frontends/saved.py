"""Read and write saved predictors. docs/pipelines.md describes its format."""

import base64
import hashlib
import json
import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from xgb2sql.common.errors import Xgb2SqlError
from xgb2sql.common.files import Kind
from xgb2sql.common.json_files import MALFORMED, as_text, parse_json
from xgb2sql.frontends import libraries
from xgb2sql.frontends.recorded import RecordedOracle
from xgb2sql.frontends.source import Origin, Pipeline, Recording, Shown, TrainedModel
from xgb2sql.ir.columns import Column
from xgb2sql.ir.fingerprint import fingerprint
from xgb2sql.ir.formulas import Formulas, Preparation, from_spelling, spelled
from xgb2sql.ir.model import Link, Objective
from xgb2sql.ir.scorer import Cut, Scorer
from xgb2sql.options import ModelOptions, as_names
from xgb2sql.options.declaration import declared
from xgb2sql.options.model import SavedOptions

MARK = "xgb2sql_predictor"  # the first key, whose value is the format's version
# Version 2 adds traced code, NEW_OPTIONS, ensembles and the other libraries. A predictor with none
# of those is written as version 1.
VERSION = 2
NEW_OPTIONS = {"points", "bands", "contributions", "reasons"}
ANSWERS = ("values", "margins", "classes")  # the keys for the fields of Predictions
PREDICTOR = Kind("a saved predictor", start=rf'\{{\s*"{MARK}"')
NOT_FINITE = "not_finite"  # JSON has no infinity or NaN, so they are {"not_finite": "inf"}


def is_predictor(content: bytes) -> bool:
    """Whatever an editor has done to its encoding and the order of its keys."""
    ends = content[:200] + content[-200:]
    return f'"{MARK}"'.encode() in ends.replace(b"\0", b"")


def checksum(document: Mapping[str, Any]) -> str:
    rest = {key: value for key, value in document.items() if key != "checksum"}
    return hashlib.sha256(json.dumps(rest, sort_keys=True).encode()).hexdigest()[:16]


def read(content: bytes, origin: str, given: ModelOptions) -> Origin:
    document = parse_json(as_text(content, origin), origin)
    try:
        if document[MARK] > VERSION:
            raise Xgb2SqlError(
                f"{origin} is a saved predictor of format version {document[MARK]}, and this "
                f"xgb2sql reads up to {VERSION}. Upgrade xgb2sql."
            )
        if document["checksum"] != checksum(document):
            raise ValueError("its content does not match its checksum")
        return _origin(_restored(document), origin, given)
    except (*MALFORMED, RecursionError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)[:200]
        raise Xgb2SqlError(
            f"{origin} is a saved predictor that was damaged or edited: {cause}. Restore it, or "
            "save it again. To change an option, pass it as a flag."
        ) from None


def _restored(value: Any) -> Any:
    if isinstance(value, dict):
        if value.keys() == {NOT_FINITE}:
            return float(value[NOT_FINITE]) if value[NOT_FINITE] != "nan" else math.nan
        return {key: _restored(item) for key, item in value.items()}
    return tuple(map(_restored, value)) if isinstance(value, list) else value


def _origin(document: dict[str, Any], origin: str, given: ModelOptions) -> Origin:
    stored, pipeline = SavedOptions(**document["options"]), document["pipeline"]
    options = given.over(stored)
    if pipeline:  # its options were settled when it was saved
        options = stored if pipeline.get("is_bare") else ModelOptions()
    models = tuple(_read_model(model, origin, options) for model in document["models"])
    if not pipeline:
        return Origin(models, options=stored)
    probes = document["probes"]
    columns = {int(index): values for index, values in probes["columns"].items()}
    recording = Recording(columns, [probes[key] for key in ANSWERS])
    oracle = partial(RecordedOracle, pipeline["kind"], recording, models[0])
    return Origin(models, _read_pipeline(pipeline), oracle, recording, stored)


def _read_model(model: dict[str, Any], origin: str, options: ModelOptions) -> TrainedModel:
    content = model["text"].encode() if "text" in model else base64.b64decode(model["base64"])
    trained = libraries.read_saved(content, f"The model in {origin}", options)
    if "shown" in model:
        trained = trained.as_shown(Shown(**model["shown"]))
    return replace(
        trained,
        model=trained.model.with_missing(model["missing"]),
        stops_at_best=model["stops_at_best"],
        classes=model["classes"],
    )


def _read_pipeline(stored: dict[str, Any]) -> Pipeline:
    def formulas(key: str) -> Any:
        return tuple(map(from_spelling, stored[key]))

    columns, joined = stored["columns"], stored.get("ensemble")
    return Pipeline(
        columns=tuple(
            Column(c["name"], c["kind"], c["labels"], sought=c.get("sought", ())) for c in columns
        ),
        types=tuple(c["type"] for c in columns),
        preparation=Preparation(
            formulas("features"),
            formulas("shared"),
            formulas("required"),
            {index: c["samples"] for index, c in enumerate(columns) if c["samples"]},
            tuple(index for index, c in enumerate(columns) if c["never_null"]),
            traced="names" in stored,
            names={int(index): name for index, name in stored.get("names", {}).items()},
            integers={index: c["range"] for index, c in enumerate(columns) if c.get("range")},
        ),
        feature_names=stored["feature_names"],
        postprocessing=Formulas(formulas("finish"), formulas("finish_shared"))
        if stored["finish"]
        else None,
        classes=stored["classes"],
        cut=Cut(stored["threshold"], stored["threshold_is_inclusive"], stored["positive_class"]),
        kind=stored["kind"],
        samplers=stored["samplers"],
        remarks=stored.get("remarks", ()),
        is_bare=stored.get("is_bare", False),
        ensemble=joined and Objective(joined[0], Link.IDENTITY, joined[1], binary=joined[2]),
    )


def dumps(
    origin: Origin, scorer: Scorer, options: ModelOptions, recording: Recording | None
) -> bytes:
    pipeline, stored = origin.pipeline, _options(options, scorer)
    is_new = stored.keys() & NEW_OPTIONS or (pipeline and pipeline.preparation.traced)
    is_new = is_new or scorer.is_ensemble or scorer.model.library.name != "xgboost"
    document = _plain(
        {
            MARK: VERSION if is_new else 1,
            "fingerprint": fingerprint(scorer),
            "description": scorer.description,
            "options": stored,
            "pipeline": pipeline and _pipeline(pipeline),
            "models": list(map(_model, origin.models)),
            "probes": recording
            and {
                "columns": recording.columns,
                **dict(zip(ANSWERS, recording.answers, strict=True)),
            },
        }
    )
    document["checksum"] = checksum(document)
    lines = (
        f'"{key}": {json.dumps(value, separators=(",", ":"))}' for key, value in document.items()
    )
    return ("{" + ",\n ".join(lines) + "}\n").encode()


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, float) and not math.isfinite(value):
        return {NOT_FINITE: str(value)}
    return value


def _options(given: ModelOptions, scorer: Scorer) -> dict[str, Any]:
    options = {name: getattr(given, name) for name in declared(ModelOptions)}
    options |= scorer.explain_options
    # What may have come from another file, or as any kind of list.
    options["categories"] = {f.name: f.labels for f in scorer.model.features if f.labels} or None
    options["dummies"] = as_names(given.dummies) or None
    options["class_labels"] = given.class_labels and list(map(str, given.class_labels))
    options["bands"] = scorer.settings.get("bands")  # as text, since JSON's keys have no order
    expressions = (pair for pair in scorer.expressions.items() if pair[0] != scorer.offset)
    options["columns"] = {scorer.columns[index].name: sql for index, sql in expressions} or None
    return {
        name: value for name, value in options.items() if value is not None and value is not False
    }


def _model(trained: TrainedModel) -> dict[str, Any]:
    """The library's own file, to the byte, and what only a live object knew."""
    try:
        content = {"text": trained.content.decode()}
    except UnicodeDecodeError:
        content = {"base64": base64.b64encode(trained.content).decode()}
    known: dict[str, Any] = {"missing": trained.model.missing, "classes": trained.classes}
    known |= {"shown": trained.shown._asdict()} if trained.shown else {}
    return known | {"stops_at_best": trained.stops_at_best} | content


def _pipeline(pipeline: Pipeline) -> dict[str, Any]:
    preparation, after = pipeline.preparation, pipeline.postprocessing or Formulas(())
    formulas = {
        "features": preparation.results,
        "shared": preparation.shared,
        "required": preparation.required,
        "finish": after.results,
        "finish_shared": after.shared,
    }
    traced = {"names": preparation.names, "remarks": pipeline.remarks, "is_bare": pipeline.is_bare}
    return (
        {
            "kind": pipeline.kind,
            "columns": [
                {
                    "name": column.name,
                    "kind": column.kind,
                    "labels": column.labels,
                    "type": pipeline.types[index],
                    "samples": preparation.samples.get(index),
                    "never_null": index in preparation.never_null,
                }
                | ({"sought": column.sought} if column.sought else {})
                | ({"range": preparation.integers[index]} if index in preparation.integers else {})
                for index, column in enumerate(pipeline.columns)
            ],
            "feature_names": pipeline.feature_names,
            **{key: list(map(spelled, own)) for key, own in formulas.items()},
            "classes": pipeline.classes,
            "threshold": pipeline.cut.threshold,
            "threshold_is_inclusive": pipeline.cut.inclusive,
            "positive_class": pipeline.cut.positive,
            "samplers": pipeline.samplers,
        }
        | (traced if preparation.traced else {})
        | _ensemble(pipeline.ensemble)
    )


def _ensemble(whole: Objective | None) -> dict[str, Any]:
    return {"ensemble": (whole.name, whole.classifies, whole.binary)} if whole else {}
