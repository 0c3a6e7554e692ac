"""Read the file that Predictor.save writes. docs/pipelines.md describes its format."""

import base64
import hashlib
import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from xgb2sql.common.errors import Xgb2SqlError
from xgb2sql.frontends import xgboost
from xgb2sql.frontends.source import Origin, Pipeline, Predictions
from xgb2sql.frontends.xgboost.booster import MALFORMED, Booster
from xgb2sql.frontends.xgboost.formats import as_text, parse_json
from xgb2sql.ir.columns import Column, Value
from xgb2sql.ir.formulas import Formulas, Preparation, from_spelling
from xgb2sql.ir.scorer import Cut
from xgb2sql.options import ModelOptions

MARK = "xgb2sql_predictor"  # the first key, whose value is the format's version
VERSION = 1
NOT_FINITE = "not_finite"  # JSON has no infinity or NaN, so they are {"not_finite": "inf"}


@dataclass(frozen=True)
class Recording:
    """Generated rows, and what the pipeline answered when it was saved."""

    kind: str
    columns: Mapping[int, Sequence[Value]]
    answers: Sequence[Sequence[Sequence[float]] | None]  # as in Predictions

    @property
    def name(self) -> str:
        return f"the answers of the {self.kind} when it was saved"

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {repr(row): i for i, row in enumerate(zip(*self.columns.values(), strict=True))}

    def predict(self, columns: Mapping[int, Sequence[Value]], rows: int) -> Predictions:
        import numpy as np

        keys = map(repr, zip(*(columns[index] for index in self.columns), strict=True))
        chosen = [self._positions[key] for key in keys] or [0] * rows  # if it reads no column
        values, margins, classes = (x and np.array(x, float)[chosen] for x in self.answers)
        return Predictions(np.asarray(values), margins, classes)  # type: ignore[arg-type]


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
    stored, pipeline = ModelOptions(**document["options"]), document["pipeline"]
    options = ModelOptions() if pipeline else given.over(stored)
    boosters = tuple(_booster(model, origin, options) for model in document["models"])
    if not pipeline:
        return Origin(boosters, options=stored)
    probes = document["probes"]
    columns = {int(index): values for index, values in probes["columns"].items()}
    answers = probes["values"], probes["margins"], probes["classes"]
    return Origin(
        boosters, _pipeline(pipeline), Recording(pipeline["kind"], columns, answers), stored
    )


def _booster(model: dict[str, Any], origin: str, options: ModelOptions) -> Booster:
    content = model["text"].encode() if "text" in model else base64.b64decode(model["base64"])
    booster = xgboost.read(content, f"The model in {origin}", options)
    return replace(
        booster,
        model=replace(booster.model, missing=model["missing"]),
        stops_at_best=model["stops_at_best"],
        classes=model["classes"],
    )


def _pipeline(stored: dict[str, Any]) -> Pipeline:
    def formulas(key: str) -> Any:
        return tuple(map(from_spelling, stored[key]))

    columns = stored["columns"]
    return Pipeline(
        columns=tuple(Column(c["name"], c["kind"], c["labels"]) for c in columns),
        types=tuple(c["type"] for c in columns),
        preparation=Preparation(
            formulas("features"),
            formulas("shared"),
            formulas("required"),
            {index: c["samples"] for index, c in enumerate(columns) if c["samples"]},
            tuple(index for index, c in enumerate(columns) if c["never_null"]),
        ),
        feature_names=stored["feature_names"],
        finish=Formulas(formulas("finish"), formulas("finish_shared"))
        if stored["finish"]
        else None,
        classes=stored["classes"],
        cut=Cut(stored["threshold"], stored["threshold_is_inclusive"], stored["positive_class"]),
        kind=stored["kind"],
        samplers=stored["samplers"],
    )
