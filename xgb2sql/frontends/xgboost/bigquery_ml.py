"""A BigQuery ML export: model.bst, and in assets/ its columns, their encodings and its classes.

The predictor in GoogleCloudPlatform/bigquery-ml-utils defines the layout.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from xgb2sql.common.errors import Xgb2SqlError, flag, note
from xgb2sql.common.files import read_bytes
from xgb2sql.common.json_files import MALFORMED, as_text, read_json
from xgb2sql.common.text import listed
from xgb2sql.frontends import xgboost
from xgb2sql.frontends.source import Batch, ModelOracle, Origin, Pipeline, Predictions
from xgb2sql.frontends.xgboost.booster import Booster
from xgb2sql.ir.columns import Column, Value
from xgb2sql.ir.formulas import Formula, Input, Lookup, Preparation
from xgb2sql.ir.model import Label
from xgb2sql.ir.scorer import Cut, Scorer
from xgb2sql.options import Data, ModelOptions

if TYPE_CHECKING:
    from xgb2sql.ir.evaluation import Array

MODEL, METADATA = "model.bst", "assets/model_metadata.json"
NULL_LABEL = "_null_filler"  # the category that training gave to NULL


class Encoding(NamedTuple):
    """The features that one text column becomes. None means missing, as for any unseen label."""

    names: Sequence[str]
    by_label: dict[str, dict[int, float]]  # the features that are not missing, by their position


def read_folder(folder: Path, options: ModelOptions) -> Origin:
    if options.feature_names is not None:
        raise Xgb2SqlError(
            f"{folder} names its columns itself. Leave out {flag('feature_names')}, and rename any "
            f"that need it with {flag('columns')}."
        )
    if (folder / "transform").exists():
        raise Xgb2SqlError(
            f"{folder} was trained with a TRANSFORM clause, which is exported as a TensorFlow "
            "graph and cannot be compiled. Put the clause in a view, and train on that."
        )
    booster = xgboost.read(read_bytes(folder / MODEL), str(folder / MODEL), ModelOptions())
    try:
        return _origin(folder, read_json(folder / METADATA), replace(booster, stops_at_best=False))
    except MALFORMED as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)[:200]
        raise Xgb2SqlError(
            f"{folder / 'assets'} is damaged: {cause}. Export the model again."
        ) from None


def options_of_file(folder: Path) -> ModelOptions:
    """For model.bst alone. BigQuery uses every round, and 0 is a number like any other."""
    note(
        f"This is the model of a BigQuery ML export. Alone, it takes encoded features, and numbers "
        f"its classes in an order of its own, often the reverse of yours. Give the folder {folder} "
        "instead, which has the columns, their encodings and the classes."
    )
    return ModelOptions(missing=math.nan, iterations="all")


def _origin(folder: Path, metadata: dict[str, Any], booster: Booster) -> Origin:
    columns, encodings = list[Column](), list[Encoding | None]()
    formulas, names = list[Formula](), list[str]()
    for index, name in enumerate(metadata["feature_names"]):
        kind = metadata["features"][name].get("encode_type") or "numerical_identity"
        encoding = None if kind == "numerical_identity" else _encoding(folder, index, name, kind)
        encodings.append(encoding)
        columns.append(
            Column(name, "category", (*encoding.by_label,)) if encoding else Column(name)
        )
        formulas += _lookups(Input(index), encoding) if encoding else [Input(index)]
        names += encoding.names if encoding else [name]
    if len(names) != len(booster.model.features):
        raise ValueError(
            f"it describes {len(names)} features, and {MODEL} has {len(booster.model.features)}"
        )
    classes = _classes(metadata.get("class_names") or ())
    if len(classes) != len(booster.class_labels):
        raise ValueError(
            f"it names {len(classes)} classes, and {MODEL} has {len(booster.class_labels)}"
        )
    if numbers := [column.name for column in columns if not column.labels]:
        note(
            f"A NULL in {listed(numbers)} counts as missing. BigQuery's manual says that it takes "
            "training's mean for it, which the export does not hold. If yours has NULLs, supply "
            f"the mean from ML.FEATURE_INFO with {flag('columns')} and COALESCE."
        )
    pipeline = Pipeline(
        columns=tuple(columns),
        types=tuple("object" if column.labels else "float64" for column in columns),
        preparation=Preparation(tuple(formulas)),
        feature_names=tuple(names),
        postprocessing=None,
        classes=classes or None,
        cut=Cut(),
        kind="BigQuery ML export",
        samplers=(),
    )
    return Origin((booster,), pipeline, partial(_oracle, booster, encodings))


def _encoding(folder: Path, index: int, name: str, kind: str) -> Encoding:
    kind = "categorical_label" if kind == "ohe" else kind  # its old name, despite its meaning
    if kind not in ("categorical_label", "categorical_one_hot", "categorical_target"):
        raise Xgb2SqlError(
            f"In {folder}, the column {name!r} has the encoding {kind!r}. Only numbers, and label, "
            "one-hot and target encoding can be compiled. If it is an array, train on a column for "
            "each element."
        )
    path = folder / "assets" / f"{index}_{kind}.txt"
    if kind == "categorical_label" and path.with_stem(str(index)).exists():
        path = path.with_stem(str(index))
    if not (lines := as_text(read_bytes(path), str(path)).splitlines()):
        raise ValueError(f"{path.name} is empty")
    if kind == "categorical_target":
        cells = (line.split(",") for line in lines if line.strip())
        means = {label: list(map(float, rest)) for label, *rest in cells}
        width, *others = {len(row) for row in means.values()}
        if others or not width:
            raise ValueError(f"the lines of {path.name} do not hold the same count of numbers")
        # With several classes the means were stored as a sparse vector, so 0 is missing.
        present = {
            label: {i: mean for i, mean in enumerate(row) if mean or width == 1}
            for label, row in means.items()
        }
        return Encoding([name] if width == 1 else [f"{name}_{i}" for i in range(width)], present)
    if repeated := [label for label, times in Counter(lines).items() if times > 1]:
        raise ValueError(f"{path.name} lists {repeated[0]!r} twice, and each line is a label")
    if kind == "categorical_label":
        return Encoding([name], {label: {0: float(code)} for code, label in enumerate(lines)})
    return Encoding([f"{name}_{x}" for x in lines], {x: {i: 1.0} for i, x in enumerate(lines)})


def _lookups(source: Input, encoding: Encoding) -> list[Lookup]:
    rows, of_null = encoding.by_label.values(), encoding.by_label.get(NULL_LABEL, {})
    return [
        Lookup(source, tuple(row.get(i) for row in rows), None, of_null.get(i))
        for i in range(len(encoding.names))
    ]


def _classes(names: Sequence[Any]) -> tuple[Label, ...]:
    """The export holds them as text, also where the label column held whole numbers."""
    texts = tuple(map(str, names))
    whole = all(x.removeprefix("-").isdecimal() and str(int(x)) == x for x in texts)
    return tuple(map(int, texts)) if whole else texts


def _oracle(
    booster: Booster, encodings: Sequence[Encoding | None], scorer: Scorer, _: Data
) -> "ExportOracle":
    return ExportOracle(booster.oracle(scorer), encodings, scorer.transform)


@dataclass(frozen=True)
class ExportOracle:
    """xgboost, on rows that are encoded one by one from the assets, and not by our formulas."""

    trees: ModelOracle
    encodings: Sequence[Encoding | None]
    transform: str | None

    @property
    def name(self) -> str:
        return f"{self.trees.name} with the export's encodings"

    def predict(self, batch: Batch) -> Predictions:
        return self.trees.predict_features(self._features(batch)).transformed(self.transform)

    def contributions(self, batch: Batch) -> "Array":
        return self.trees.explain_features(self._features(batch))

    def _features(self, batch: Batch) -> "Array":
        import numpy as np

        blocks = []
        for index, encoding in enumerate(self.encodings):
            values: Sequence[Value] = batch.columns.get(index, [None] * batch.rows)
            if encoding is None:
                blocks.append(np.array(values, float)[:, np.newaxis])
                continue
            blocks.append(block := np.full((batch.rows, len(encoding.names)), np.nan))
            for row, value in enumerate(values):
                label = NULL_LABEL if value is None else str(value)
                for position, number in encoding.by_label.get(label, {}).items():
                    block[row, position] = number
        return np.hstack(blocks)
