"""Models of LightGBM and scikit-learn in DuckDB, against their own predict."""

from collections.abc import Iterator
from functools import partial
from time import process_time

import duckdb
import lightgbm
from sklearn.ensemble import RandomForestClassifier

import xgb2sql
from benchmarks import workloads
from benchmarks.measure import check, medians


def speed() -> Iterator[tuple[str, ...]]:
    """LightGBM and scikit-learn in DuckDB, on one thread, in processor time with planning"""
    yield "", "rows", "compiling", "its predict", "SQL", "ratio"
    train = workloads.mixed_features(workloads.TRAINING_ROWS, seed=0)
    labels, rows = workloads.noisy_scores(train, 1)[:, 0] > 0, workloads.mixed_features(200_000, 2)
    connection = duckdb.connect(config={"threads": 1})
    connection.execute("SET enable_progress_bar = false")
    connection.from_df(rows.reset_index(names="id")).to_table("features")
    for title, model, count, repeats in (
        (
            "LightGBM, 100 trees of 31 leaves",
            lightgbm.LGBMClassifier(n_jobs=1, verbose=-1),
            None,
            7,
        ),
        ("default random forest", RandomForestClassifier(random_state=0), 5_000, 1),
    ):
        model.fit(train[:count], labels[:count])
        start = process_time()
        sql = xgb2sql.to_sql(model, keep="id", data=train[:100])
        compiling = process_time() - start
        score = partial(connection.execute, f"CREATE OR REPLACE TABLE scores AS {sql}")
        predict = partial(model.predict_proba, rows)
        theirs, ours = medians(predict, score, repeats=repeats, clock=process_time)
        check(connection.sql("SELECT probability FROM scores ORDER BY id").df(), predict()[:, 1])
        times = (f"{seconds:.2f} s" for seconds in (compiling, theirs, ours))
        yield title, f"{len(rows):,}", *times, f"{ours / theirs:.2f}"
