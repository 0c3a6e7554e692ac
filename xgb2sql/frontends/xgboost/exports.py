"""Tell the folders that other systems export, and their files, from plain model files."""

from pathlib import Path

from xgb2sql.common.errors import flag, note
from xgb2sql.common.files import read_bytes
from xgb2sql.frontends import xgboost
from xgb2sql.frontends.source import Origin
from xgb2sql.frontends.xgboost import bigquery_ml, spark
from xgb2sql.frontends.xgboost.bundles import refuse_folder
from xgb2sql.options import ModelOptions


def read_export(path: Path, options: ModelOptions) -> Origin | None:
    """None if the path is a file that needs nothing from around it."""
    if path.is_dir():
        if (path / bigquery_ml.METADATA).is_file():
            return bigquery_ml.read_folder(path, options)
        if any(path.glob(spark.METADATA)):
            return spark.read_folder(path, options)
        refuse_folder(path, spark.model_files(path))
    elif path.name == bigquery_ml.MODEL and (path.parent / bigquery_ml.METADATA).is_file():
        stored = bigquery_ml.options_of_file(path.parent)
        return Origin((xgboost.read(read_bytes(path), str(path), options),), options=stored)
    elif options.missing is None and (folder := _spark_folder(path.absolute())) is not None:
        note(
            "Spark keeps this model's value for missing, which is often 0, outside this file. "
            f"Give the whole folder that it saved{folder}, or pass {flag('missing')}."
        )
    return None


def _spark_folder(file: Path) -> str | None:
    """For a message: where the folder is, or nothing if the file was copied out of it."""
    if any((folder := file.parent.parent).glob(spark.METADATA)):
        return f", {folder}" if file in spark.model_files(folder) else None
    return "" if file.match("XGBoost*Model") or file.match("part-[0-9]*") else None
