"""Tell what a file is by its content, since extensions lie."""

import re
from typing import Any

from xgb2sql.common.errors import Xgb2SqlError
from xgb2sql.common.json_files import as_text, parse_json
from xgb2sql.frontends.xgboost import binary, ubjson
from xgb2sql.frontends.xgboost.bundles import refuse_archive

SAVE_MODEL = 'model.save_model("model.json")'
SAVE_WHOLE = (
    'xgb2sql.compile(model, data=rows).save("model.json") on the whole object, adding prepare= if '
    f"code of yours makes its input. Any steps before the trees are lost in {SAVE_MODEL}."
)
CATBOOST = "is a CatBoost model, which xgb2sql cannot compile. Train with XGBoost or LightGBM."
SPARK_LINE = 2**22  # characters

# What people pass by mistake, by how it starts.
MISTAKES = {
    rb"version https://git-lfs": "is a Git LFS pointer, not the model. Run: git lfs pull",
    rb"CBM1": CATBOOST,
    rb"\x80[\x02-\x05]|ccopy_reg\n|ZF0x|\x78[\x01\x5e\x9c\xda]": (
        "is a pickle or joblib file, which is never loaded because that can run code. "
        f"In Python, load it yourself and run {SAVE_WHOLE}"
    ),
    rb"\x1f\x8b|BZh\d|\xfd7zXZ|PK\x03\x04|\x04\x22\x4d\x18|\x28\xb5\x2f\xfd": (
        "is compressed. If it is an archive, unpack it. If R's saveRDS wrote it, load it there and "
        f'run xgb.save(model, "model.json"). If joblib did, load it and run {SAVE_WHOLE}'
    ),
    rb"artifact_path:|flavors:": (
        "describes an MLflow model. Give the file beside it, such as model.xgb."
    ),
}


def native(data: bytes) -> bytes:
    """xgboost's own file, without what Spark's estimators put around it."""
    # Up to 1.6, XGBoost4J-Spark wrote a classifier's count of classes first, in four bytes.
    rest = data[4:]
    if data.startswith(b"\0\0") and (binary.is_binary(rest) or rest.startswith(b"{")):
        return data if binary.is_binary(data) else rest
    # xgboost.spark cuts the JSON into lines of one length, also in the middle of a value.
    if data.startswith(b'{"learner":{"'):
        lines = data.splitlines()
        if len(lines) > 1 and len(lines[0]) >= SPARK_LINE:
            return b"".join(lines)
    return data


def decode(data: bytes, origin: str) -> dict[str, Any] | list[Any] | str:
    """A saved model's document, a JSON dump's list of trees, or a text dump's text."""
    if binary.is_binary(data):  # first, since it can start with any bytes
        return binary.loads(data)
    if is_ubjson(data):
        return _model_document(ubjson.loads(data), origin)
    refuse_archive(data, origin)
    for signature, message in MISTAKES.items():
        if re.match(signature, data):
            raise Xgb2SqlError(f"{origin} {message}")
    text = as_text(data, origin)
    start = text[:4096].lstrip()
    if not start:
        raise Xgb2SqlError(f"{origin} is empty. Save the model again: {SAVE_MODEL}")
    if start.startswith("{"):
        return _model_document(parse_json(text, origin), origin)
    if start.startswith("["):
        trees: list[Any] = parse_json(spell_infinity(text), origin)
        return trees
    if re.match(r"booster\[|0:|bias:", start):
        return text
    raise Xgb2SqlError(
        f"{origin} is neither an XGBoost model nor a dump: it starts with {start[:30]!r}. "
        f"Give the file written by {SAVE_MODEL}"
    )


def is_ubjson(data: bytes) -> bool:
    return re.match(rb"\{[LlIiU#]", data) is not None


def spell_infinity(dump: str) -> str:
    """JSON dumps print an infinite threshold as C does."""
    return re.sub(r'("split_condition":\s*-?)inf\b', r"\1Infinity", dump)


def _model_document(document: dict[str, Any], origin: str) -> dict[str, Any]:
    if "tree_info" in document and "max_feature_idx" in document:
        raise Xgb2SqlError(
            f"{origin} is from LightGBM's dump_model. Give the file written by "
            'booster.save_model("model.txt")'
        )
    if "boosters" in document:
        raise Xgb2SqlError(
            f"{origin} holds the folds of lightgbm.cv. In Python, compile "
            "lightgbm.CVBooster(model_file=...), which gives their average."
        )
    if "features_info" in document and "model_info" in document:
        raise Xgb2SqlError(f"{origin} {CATBOOST}")
    if "learner" not in document:
        raise Xgb2SqlError(
            f"{origin} is JSON, but not an XGBoost model. Give the file written by {SAVE_MODEL}"
        )
    if "learner_train_param" in document["learner"]:
        raise Xgb2SqlError(
            f"{origin} holds the output of save_config: settings, and no trees. "
            f"Give the file written by {SAVE_MODEL}"
        )
    return document
