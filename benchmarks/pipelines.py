"""Scoring through a pipeline or pandas code, against the same trees on prepared features."""

from collections.abc import Callable, Iterator
from functools import partial
from time import process_time

import numpy as np
import pandas as pd
import pyarrow as pa
import xgboost
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    OneHotEncoder,
    PowerTransformer,
    StandardScaler,
)

import xgb2sql
from benchmarks import workloads
from benchmarks.measure import check, medians, processor_time
from tests import engines

LABELS = np.array(["alpha", "bravo", "charlie", "delta", "echo"], object)
TEXTS = ["count_0", "count_2", "count_3"]


def _raw(count: int, seed: int) -> pd.DataFrame:
    """The medium workload's features, with three of the counts as text labels."""
    rows = workloads.mixed_features(count, seed)
    return rows.assign(**{name: LABELS[rows[name].clip(1, 5).astype(int) - 1] for name in TEXTS})


def _steps() -> object:
    amounts = [name for name in _raw(1, seed=0) if name.startswith("amount")]
    return make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), TEXTS),
        (PowerTransformer(), amounts),
        remainder=make_pipeline(SimpleImputer(), StandardScaler()),
    )


def _by_hand(df: pd.DataFrame) -> pd.DataFrame:
    """A log and a ratio for each amount, and every other column filled, mapped or made dummies."""
    df, amounts = df.copy(), [name for name in df if name.startswith("amount")]
    for name, other in zip(amounts, reversed(amounts), strict=True):
        df[f"{name}_share"] = df[name] / df[other].clip(lower=1)
    df[amounts] = np.log1p(df[amounts].abs())
    df[TEXTS[0]] = df[TEXTS[0]].map({label: i for i, label in enumerate(LABELS)})
    return pd.get_dummies(df.fillna(0), dtype=float)


def _fitted(steps: object) -> Pipeline:
    numbers = workloads.mixed_features(workloads.TRAINING_ROWS, seed=0)
    model = xgboost.XGBClassifier(n_estimators=100, max_depth=6, learning_rate=0.1)
    labels = workloads.noisy_scores(numbers, 1)[:, 0] > 0
    return make_pipeline(steps, model).fit(_raw(len(numbers), seed=0), labels)


def speed() -> Iterator[tuple[str, ...]]:
    """Per-column steps before the medium workload's trees, in processor time on one thread"""
    return _scoring(_fitted(_steps()))


def own_code() -> Iterator[tuple[str, ...]]:
    """pandas code before the medium workload's trees, in processor time on one thread"""
    return _scoring(_fitted(FunctionTransformer(_by_hand)))


def tracing() -> Iterator[tuple[str, ...]]:
    """Compiling the same pandas code for ten times the columns, in processor time"""
    yield "columns", "seconds", "ratio"

    def features(df: pd.DataFrame) -> pd.DataFrame:
        made = {f"{name}_share": df[name] / df.x0.clip(lower=1) for name in df if name[0] == "x"}
        numbers = np.log1p(df.select_dtypes("number").fillna(0))
        return pd.concat([numbers, pd.DataFrame(made), pd.get_dummies(df.filter(like="t"))], axis=1)

    def compiling(columns: int) -> Callable[[], str]:
        rng = np.random.default_rng(0)
        numbers = pd.DataFrame(rng.exponential(size=(5_000, columns * 4 // 5))).add_prefix("x")
        raw = numbers.join(pd.DataFrame(rng.choice(LABELS, (5_000, columns // 5))).add_prefix("t"))
        model = xgboost.XGBRegressor(n_estimators=columns, max_depth=4, colsample_bytree=0.1)
        model.fit(features(raw), rng.normal(size=len(raw)))
        return lambda: xgb2sql.compile(model, prepare=features, data=raw).sql(dialect="postgres")

    narrow, wide = medians(compiling(50), compiling(500), repeats=3, clock=process_time)
    yield "50", f"{narrow:.2f}", ""
    yield "500", f"{wide:.2f}", f"{wide / narrow:.1f}"


def _scoring(pipeline: Pipeline) -> Iterator[tuple[str, ...]]:
    yield "", "rows", "prepared features", "raw columns", "ratio"
    duck = engines.DuckDB()
    duck.run("SET threads = 1; SET enable_progress_bar = false")
    with engines.postgres_server() as address:
        server = engines.Postgres(address)
        server.run("SET max_parallel_workers_per_gather = 0")
        clock = partial(processor_time, server.connection.info.backend_pid)
        for engine, count in (duck, 200_000), (server, 50_000):
            raw = _raw(count, seed=2)
            prepared = pipeline[:-1].transform(raw)
            if not isinstance(prepared, pd.DataFrame):
                prepared = pd.DataFrame(prepared).add_prefix("f")
            runs = []
            for model, rows, name in (pipeline[-1], prepared, "prepared"), (pipeline, raw, "raw"):
                table = pa.table({n: pa.array(list(rows[n]), from_pandas=True) for n in rows})
                engine.load(name, table.append_column("id", pa.array(range(count))))
                target = {"statement": "table", "name": "scores", "replace": True, "keep": "id"}
                predictor = xgb2sql.compile(model, data=rows[:5_000])
                sql = predictor.sql(dialect=engine.dialect, table=name, **target)
                engine.run(sql)
                found = engine.run("SELECT probability FROM scores ORDER BY id")["probability"]
                check(found, pipeline.predict_proba(raw)[:, 1])
                runs.append(partial(engine.run, sql))
            bare, whole = medians(*runs, repeats=7, clock=clock)
            times = f"{bare:.2f} s", f"{whole:.2f} s", f"{whole / bare:.2f}"
            yield engine.dialect, f"{count:,}", *times
