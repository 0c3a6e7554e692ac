"""Scoring in Spark, against xgboost in a pandas UDF."""

import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import xgboost

import xgb2sql
from benchmarks import workloads
from benchmarks.measure import check, medians
from tests.engines import Spark

SIZES = ("medium", workloads.medium, 4_000_000), ("large", workloads.large, 1_000_000)


def speed() -> Iterator[tuple[str, ...]]:
    """Local Spark on one thread and a 2 GB driver, from Parquet to a table"""
    os.environ["PYSPARK_PYTHON"] = sys.executable
    yield "", "rows", "pandas UDF", "SQL", "ratio", "SQL on one row"
    with tempfile.TemporaryDirectory() as folder:
        spark, medium = Spark(Path(folder)), workloads.medium()
        try:
            _compare(spark, medium.booster[:5], medium.rows, 2)  # warms Spark itself up
            for title, make, count in SIZES:
                booster, rows = make().booster, make().rows
                theirs, ours = _compare(spark, booster, rows, count // len(rows))
                _, fixed = _compare(spark, booster, rows[:1], 1)
                times = f"{theirs:.1f} s", f"{ours:.1f} s", f"{ours / theirs:.1f}", f"{fixed:.1f} s"
                yield title, f"{count:,}", *times
        finally:
            spark.session.stop()


def _compare(
    spark: Spark, booster: xgboost.Booster, rows: pd.DataFrame, copies: int
) -> list[float]:
    """Seconds for the UDF and for the SQL, in one run each on so many copies of the rows."""
    spark.reset()
    table = pa.concat_tables([pa.Table.from_pandas(rows)] * copies)
    spark.load("features", table.append_column("id", pa.array(np.arange(len(table)))))
    statements = xgb2sql.to_statements(
        booster, dialect="spark", keep="id", statement="table", name="by_sql"
    )
    seconds = medians(
        lambda: _with_udf(spark, booster).write.saveAsTable("by_udf"),
        lambda: list(map(spark.run, statements)),
        repeats=1,
    )
    expected = np.tile(booster.inplace_predict(rows), copies)
    for name in ("by_udf", "by_sql"):
        found = pd.read_parquet(spark.folder / "warehouse" / name).sort_values("id")
        check(found["probability"].to_numpy(), expected)
    return seconds


def _with_udf(spark: Spark, booster: xgboost.Booster) -> Any:
    model = booster.save_raw()

    def predict(batches: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        own = xgboost.Booster(model_file=model)
        own.set_param("nthread", 1)
        for batch in batches:
            scores = own.inplace_predict(batch[own.feature_names].to_numpy())
            yield pd.DataFrame({"id": batch["id"], "probability": scores})

    return spark.session.table("features").mapInPandas(predict, "id BIGINT, probability FLOAT")
