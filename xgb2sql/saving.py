"""Write a predictor as JSON, for readers/saved.py to read."""

import base64
import json
import math
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

from xgb2sql.build.scorer import Compiled
from xgb2sql.common.files import Destination, Kind, write_files
from xgb2sql.frontends.saved import MARK, NOT_FINITE, VERSION, Recording, checksum
from xgb2sql.frontends.source import Pipeline
from xgb2sql.frontends.xgboost.booster import Booster
from xgb2sql.ir.fingerprint import fingerprint
from xgb2sql.ir.formulas import Formulas, spelled
from xgb2sql.options import as_names

PREDICTOR = Kind("a saved predictor", start=rf'\{{\s*"{MARK}"')
FEWEST_PROBES, MOST_PROBES = 1_000, 10_000  # between these, as many as reach new leaves


def save(compiled: Compiled, path: Path) -> None:
    write_files({Destination(path, PREDICTOR): dumps(compiled)})


def dumps(compiled: Compiled) -> bytes:
    pipeline = compiled.origin.pipeline
    document = _plain(
        {
            MARK: VERSION,
            "fingerprint": fingerprint(compiled.scorer),
            "description": compiled.scorer.description,
            "options": _options(compiled),
            "pipeline": pipeline and _pipeline(pipeline),
            "models": list(map(_model, compiled.origin.boosters)),
            "probes": pipeline and _probes(compiled),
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


def _options(compiled: Compiled) -> dict[str, Any]:
    given, scorer = compiled.settled, compiled.scorer
    options = {field.name: getattr(given, field.name) for field in fields(given)}
    # What may have come from another file, or as any kind of list.
    options["categories"] = {f.name: f.labels for f in scorer.model.features if f.labels} or None
    options["dummies"] = as_names(given.dummies) or None
    options["class_labels"] = given.class_labels and list(map(str, given.class_labels))
    expressions = (pair for pair in scorer.expressions.items() if pair[0] != scorer.offset)
    options["columns"] = {scorer.columns[index].name: sql for index, sql in expressions} or None
    return {
        name: value for name, value in options.items() if value is not None and value is not False
    }


def _model(booster: Booster) -> dict[str, Any]:
    """xgboost's own file, to the byte, and what only a live object knew."""
    try:
        content = {"text": booster.content.decode()}
    except UnicodeDecodeError:
        content = {"base64": base64.b64encode(booster.content).decode()}
    known = {"missing": booster.model.missing, "classes": booster.classes}
    return known | {"stops_at_best": booster.stops_at_best} | content


def _pipeline(pipeline: Pipeline) -> dict[str, Any]:
    preparation, finish = pipeline.preparation, pipeline.finish or Formulas(())
    formulas = {
        "features": preparation.results,
        "shared": preparation.shared,
        "required": preparation.required,
        "finish": finish.results,
        "finish_shared": finish.shared,
    }
    return {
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


def _probes(compiled: Compiled) -> dict[str, Any]:
    from xgb2sql.verification.choice import telling_rows
    from xgb2sql.verification.oracles import ask_pipeline, probes_for

    scorer, recording = compiled.scorer, compiled.origin.witness
    if not isinstance(recording, Recording):
        trees = scorer.model.trees
        rows, reached = telling_rows(scorer, trees, probes_for(compiled, trees), MOST_PROBES)
        count = min(len(reached), max(FEWEST_PROBES, reached.index(reached[-1]) + 1))
        columns = {index: values[:count] for index, values in rows.items()}
        answers = ask_pipeline(recording, scorer, columns, count)
        recording = Recording("", columns, [None if x is None else x.tolist() for x in answers])
    named = zip(("values", "margins", "classes"), recording.answers, strict=True)
    return {"columns": recording.columns, **dict(named)}
