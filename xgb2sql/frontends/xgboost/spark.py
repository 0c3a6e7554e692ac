"""The folders that XGBoost4J-Spark and xgboost.spark save.

Both hold xgboost's own file, and in metadata/ the estimator's parameters as one line of JSON.
Those matter: they have the value for missing, which in Spark is very often 0.
"""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from xgb2sql.common.errors import Xgb2SqlError, flag, note
from xgb2sql.common.files import read_bytes
from xgb2sql.common.json_files import MALFORMED, read_json
from xgb2sql.common.text import listed
from xgb2sql.frontends import xgboost
from xgb2sql.frontends.source import Origin
from xgb2sql.frontends.xgboost.booster import Booster
from xgb2sql.options import ModelOptions

METADATA = "metadata/part-*"
# XGBoost4J-Spark's file up to 2.1, the same from 3.0, and that of xgboost.spark.
MODEL_FILES = "data/XGBoost*Model", "data/model", "model/part-*"


class SparkStage(NamedTuple):
    """A saved estimator or transformer of Spark ML."""

    folder: Path
    kind: str  # its class, without the package
    parameters: dict[str, Any]


def model_files(folder: Path) -> list[Path]:
    return [path for pattern in MODEL_FILES for path in sorted(folder.glob(pattern))]


def read_folder(folder: Path, given: ModelOptions) -> Origin:
    try:
        stage, names = _stage(folder), None
        if stage.kind == "PipelineModel":
            stage, names = _in_pipeline(stage)
        if "XGB" not in stage.kind or not (files := model_files(stage.folder)):
            raise Xgb2SqlError(
                f"{stage.folder} is a {stage.kind} of Spark, and holds no trained XGBoost model. "
                "Save the model that fit returns, and copy its whole folder."
            )
        content = b"".join(map(read_bytes, files))
        booster = xgboost.read(content, str(files[0]), replace(given, feature_names=None))
        stored = _options(stage, booster, given, names)
    except MALFORMED as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)[:200]
        raise Xgb2SqlError(
            f"Spark's metadata in {folder} is damaged: {cause}. Copy the folder again."
        ) from None
    return Origin((booster.named(given.over(stored).feature_names),), options=stored)


def _stage(folder: Path) -> SparkStage:
    if not (parts := [path for path in sorted(folder.glob(METADATA)) if path.stat().st_size]):
        raise ValueError(f"{folder / 'metadata'} has no content")
    metadata = read_json(parts[0])
    parameters = metadata.get("defaultParamMap", {}) | metadata["paramMap"]
    return SparkStage(folder, metadata["class"].rpartition(".")[2], parameters)


def _in_pipeline(pipeline: SparkStage) -> tuple[SparkStage, list[str] | None]:
    """The last stage, and the columns that a VectorAssembler gathers for it."""
    count = len(pipeline.parameters["stageUids"])
    stages = list(map(_stage, sorted(pipeline.folder.glob("stages/[0-9]*"))))
    if len(stages) != count:
        raise ValueError(f"the pipeline has {count} stages, and stages/ holds {len(stages)}")
    model = next((stage for stage in stages if "XGB" in stage.kind), stages[-1])
    others = [stage for stage in stages if stage is not model]
    if "XGB" not in model.kind or not others:
        return model, None
    if [stage.kind for stage in others] != ["VectorAssembler"]:
        raise Xgb2SqlError(
            f"{pipeline.folder} is a Spark pipeline with {listed(stage.kind for stage in others)}, "
            "and only a single VectorAssembler can be compiled with the model. Give the model's "
            f"own folder, {model.folder}, name its features with {flag('feature_names')}, and "
            f"compute them with {flag('columns')}."
        )
    return model, others[0].parameters["inputCols"]


def _options(
    stage: SparkStage, booster: Booster, given: ModelOptions, assembled: list[str] | None
) -> ModelOptions:
    """What the estimator's parameters say, as the options that a user would otherwise give."""
    parameters, in_python = stage.parameters, stage.kind.startswith("SparkXGB")
    if (column := parameters.get("base_margin_col")) and given.offset is None:
        raise Xgb2SqlError(
            f"This model starts each row from its column {column!r}. Pass {flag('offset', column)}."
        )
    if parameters.get("thresholds") and given.threshold is None:
        note(
            f"predicted_class ignores the model's thresholds, {parameters['thresholds']}. For two "
            f"classes, pass the second over their sum as {flag('threshold')}."
        )
    missing: float | None = float(parameters.get("missing", math.nan))
    if missing != 0 and parameters.get("allowNonZeroForMissing"):
        note(
            "With allowNonZeroForMissing, Spark takes 0 for missing in a sparse vector and for a "
            "number in a dense one. The SQL takes it for a number. If all vectors were sparse, "
            f"pass {flag('missing', 0)}."
        )
    if not in_python and missing != missing:
        missing = None  # the oldest releases took sparse vectors without a word, so signs count

    names = parameters.get("features_cols") or parameters.get("featuresCols") or assembled
    count = len(booster.model.features)
    if names and len(names) != count and given.feature_names is None:
        raise Xgb2SqlError(
            f"The model has {count} features, made from {len(names)} columns, so some of those are "
            f"vectors. Give each element a column, and name all with {flag('feature_names')}."
        )
    return ModelOptions(
        feature_names=None if booster.has_names else names,
        missing=missing,
        iterations=_rounds(parameters, booster) or (None if in_python else "all"),
    )


def _rounds(parameters: dict[str, Any], booster: Booster) -> int | None:
    """The count of rounds that the estimator was told to predict with, if any."""
    model = booster.model
    first, rounds = parameters.get("iteration_range") or (0, 0)
    if first:
        raise Xgb2SqlError(
            f"The model's iteration_range starts at round {first}, and the SQL always starts at "
            "the first. Slice the Booster, and compile that."
        )
    if (trees := parameters.get("treeLimit") or parameters.get("ntree_limit")) and model.trees:
        rounds = trees * model.rounds * model.outputs // len(model.trees)
    return min(rounds, model.rounds) or None
