"""A table for models of LightGBM and scikit-learn, and a comparison with their own predictions."""

import warnings

import numpy as np
import pandas as pd
import pyarrow as pa

import xgb2sql
from tests import zoo

DOUBLES = 1e-11  # far below float32's 1e-7
JOBS = ["clerk", "blue collar", "O'Hara", "chef", "nurse"]


def table(rows, seed):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "age": rng.integers(18, 80, rows).astype(float),
            "income": np.where(rng.random(rows) < 0.15, np.nan, rng.lognormal(3, 1, rows)),
            "debt": rng.normal(size=rows) * (rng.random(rows) < 0.7),
            "job": pd.Categorical(rng.choice([*JOBS, None], rows), JOBS),
            "grade": pd.Categorical(rng.choice(list("CBA"), rows), list("CBA"), ordered=True),
        }
    )


TRAIN = table(500, 0)
NUMBERS, WHOLE = ["age", "income", "debt"], ["age", "debt"]  # the last have no gaps in training
SIGNAL = (
    TRAIN.age / 30
    - np.log(TRAIN.income.fillna(90)) / 2
    + np.where(TRAIN.debt == 0, 1, TRAIN.debt)
    + TRAIN.job.isin(JOBS[1:3]) * 1.5
    + TRAIN.grade.cat.codes / 2
    + np.random.default_rng(1).normal(size=len(TRAIN)) / 2
).to_numpy()
BINARY = np.where(np.median(SIGNAL) < SIGNAL, "good", "bad")
THREE = np.digitize(SIGNAL, np.quantile(SIGNAL, [0.3, 0.7]))
POSITIVE = np.exp(SIGNAL / 3)
TWO_TARGETS = np.column_stack([SIGNAL > 1, TRAIN.age > 50]).astype(int)

# New rows, with gaps where training had none, values next to 0, and a label that it never saw.
ROWS = table(150, 2)
ROWS.loc[:4, "age"] = np.nan
ROWS.loc[5:10, "debt"] = [np.nan, 1e-36, -1e-36, -1.0000000180025095e-35, 2e-35, -2e-35]
ROWS["job"] = ROWS.job.cat.add_categories("pilot").mask(ROWS.index % 20 == 11, "pilot")


def own_answers(model, rows):
    """A row of scores and the class, by the model's own methods. NaN where they raise an error."""
    try:
        with warnings.catch_warnings(action="ignore"):
            predicted = model.predict(rows)
            if not hasattr(model, "classes_"):
                return np.reshape(predicted, (len(rows), -1)).tolist(), [None] * len(rows)
            scores = model.predict_proba(rows)
    except ValueError:
        if len(rows) == 1:
            return [None], [None]
        halves = (own_answers(model, rows.iloc[own]) for own in np.array_split(range(len(rows)), 2))
        return tuple(first + second for first, second in zip(*halves, strict=True))
    if isinstance(scores, list):
        scores = np.column_stack([own[:, 1] for own in scores])
    elif scores.shape[1] == 2 and predicted.ndim == 1:
        scores = scores[:, 1:]
    return scores.tolist(), predicted.tolist()


def run(engine, predictor, rows, **options):
    plain = rows.astype(dict.fromkeys(rows.select_dtypes("category"), object))
    engine.load("features", pa.Table.from_pandas(plain.assign(id=range(len(rows)))))
    return zoo.by_id(engine.run(predictor.sql(dialect=engine.dialect, keep="id", **options)))


def assert_same(engine, model, rows, predictor=None, tolerance=DOUBLES, **options):
    result = run(engine, predictor or xgb2sql.compile(model), rows, **options)
    scores, classes = own_answers(model, rows)
    found = [own for name, own in result.items() if name.startswith(("probab", "prediction"))]
    expected = [row or [np.nan] * len(found) for row in scores]
    assert np.isnan(expected).mean() < 0.5
    np.testing.assert_allclose(np.array(found, float).T, expected, tolerance, tolerance)
    if chosen := [own for name, own in result.items() if name.startswith("predicted_class")]:
        each = [
            list(row) if row[1:] and row[0] is not None else row[0]
            for row in zip(*chosen, strict=True)
        ]
        assert each == classes
    return result


def contributions(result, names):
    """With 0 for a column that the model does not use, and the baseline last."""
    zeros = [0] * len(result["contribution_baseline"])
    return np.array([result.get(f"contribution_{x}", zeros) for x in (*names, "baseline")], float).T
