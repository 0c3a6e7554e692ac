"""How compile, save and verify grow with the labels, the columns and the trees."""

import json
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from time import process_time

import numpy as np
import pandas as pd
import pyarrow as pa
import xgboost
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler, TargetEncoder

import xgb2sql
from benchmarks import workloads
from benchmarks.measure import check, cost, medians
from tests import engines

SCORED_ROWS = 500_000
Fitted = tuple[Pipeline, pd.DataFrame]
Line = tuple[str, ...]


def _trees() -> xgboost.XGBClassifier:
    return xgboost.XGBClassifier(n_estimators=30, max_depth=4, n_jobs=1)


def _labels(encoder: Callable[[], object], count: int) -> Fitted:
    """A column of labels, of which 50 are common, and one of numbers."""
    rng = np.random.default_rng(0)
    codes = np.r_[np.arange(count), rng.integers(0, count, count), rng.integers(0, 50, 3_000)]
    rows = pd.DataFrame({"shop": [f"L{code}" for code in codes], "x": rng.normal(size=len(codes))})
    steps = make_column_transformer((encoder(), ["shop"]), (StandardScaler(), ["x"]))
    np.random.seed(0)  # for the folds of a TargetEncoder
    outcome = rng.normal(size=count)[codes] + rows.x > 0
    return make_pipeline(steps, _trees()).fit(rows, outcome * 1), rows


def _columns(count: int) -> Fitted:
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(1_000, count))).add_prefix("x")
    pipeline = make_pipeline(SimpleImputer(), StandardScaler(), _trees())
    return pipeline.fit(rows, (rows.sum(axis=1) > 0) * 1), rows


def _repeated(copies: int) -> str:
    """The medium model's trees several times over, each copy with thresholds of its own."""
    document = json.loads(workloads.medium().booster.save_raw("json"))
    model, trees = document["learner"]["gradient_booster"]["model"], []
    for copy in range(copies):
        for tree in model["trees"]:
            factors = np.where(np.array(tree["left_children"]) < 0, 1 / copies, 1 + copy / 10_000)
            values = (factors * tree["split_conditions"]).astype(np.float32).tolist()
            trees.append(tree | {"id": len(trees), "split_conditions": values})
    model |= {"trees": trees, "tree_info": [0] * len(trees)}
    model["iteration_indptr"] = list(range(len(trees) + 1))
    model["gbtree_model_param"]["num_trees"] = str(len(trees))
    return json.dumps(document)


def _steps(fitted: Fitted, folder: Path) -> list[float]:
    """The seconds for compile with its SQL, for verify, and for save."""
    pipeline, rows = fitted
    times = [process_time()]
    predictor = xgb2sql.compile(pipeline, data=rows)
    predictor.sql()
    times.append(process_time())
    assert predictor.verify()
    times.append(process_time())
    predictor.save(folder / "predictor.json")
    return np.diff([*times, process_time()]).tolist()


def _line(title: str, small: float, large: float, unit: str = "s", decimals: int = 2) -> Line:
    return title, *(f"{x:,.{decimals}f} {unit}" for x in (small, large)), f"{large / small:.1f}"


def _scoring(counts: tuple[int, int]) -> Iterator[Line]:
    engine, sizes, runs = engines.DuckDB(), [], []
    engine.run("SET threads = 1")
    for count in counts:
        pipeline, rows = _labels(TargetEncoder, count)
        rows = rows.sample(SCORED_ROWS, replace=True, random_state=0)
        engine.load(f"rows_{count}", pa.Table.from_pandas(rows, preserve_index=False))
        sql = xgb2sql.compile(pipeline, data=rows).sql(table=f"rows_{count}")
        check(engine.run(sql)["probability"], pipeline.predict_proba(rows)[:, 1])
        sizes.append(len(sql.encode()) / 1_000)
        runs.append(partial(engine.run, f"SELECT SUM(probability) FROM ({sql})"))
    yield _line("  the SQL's size", *sizes, "kB", 0)
    yield _line(f"  {SCORED_ROWS:,} rows in DuckDB", *medians(*runs, repeats=3, clock=process_time))


def _long_models(folder: Path) -> Iterator[Line]:
    paths = [folder / "small.json", folder / "large.json"]
    for path, copies in zip(paths, (3, 30), strict=True):
        path.write_text(_repeated(copies))
    yield "300 and 3,000 trees with unshared thresholds", "", "", ""
    for command in "compile", "verify":
        small, large = (cost([sys.executable, "-m", "xgb2sql", command, path]) for path in paths)
        yield _line(f"  {command}, the whole command", small.seconds, large.seconds)
    yield "  verify's peak memory", small.memory, large.memory, ""
    saves = (partial(xgb2sql.compile(path).save, folder / "predictor.json") for path in paths)
    yield _line("  save", *medians(*saves, repeats=3, clock=process_time))


def tenfold() -> Iterator[Line]:
    """Processor time for a job, and for one with ten times the labels, columns or trees"""
    yield "", "small", "large", "ratio"
    one_hot = partial(OneHotEncoder, handle_unknown="ignore")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        _steps(_columns(2), folder)  # so that no time below includes an import
        for title, fit, count in (
            ("one-hot labels", partial(_labels, one_hot), 5_000),
            ("columns", _columns, 50),
            ("encoded labels", partial(_labels, TargetEncoder), 1_000),
        ):
            yield f"{count:,} and {10 * count:,} {title}", "", "", ""
            small, large = (_steps(fit(size), folder) for size in (count, 10 * count))
            yield from map(_line, ("  compile", "  verify", "  save"), small, large)
        yield from _scoring((1_000, 10_000))
        yield from _long_models(folder)
