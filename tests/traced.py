"""The user's own code with a model fitted behind it, and what the two give for raw rows."""

import warnings
from dataclasses import dataclass, field
from functools import cache, cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import xgboost
from sklearn.pipeline import make_pipeline

import xgb2sql
from tests import preparations, zoo

TRAIN = preparations.raw(800)
Y = preparations.target(TRAIN)


def classifier(**settings):
    usual = {"n_estimators": 12, "max_depth": 4, "n_jobs": 1, "enable_categorical": True}
    # Drawing the columns at random has the trees use all of them.
    return xgboost.XGBClassifier(**usual | {"colsample_bynode": 0.3} | settings)


@dataclass
class Traced:
    model: object
    prepare: object = None
    train: pd.DataFrame = field(default_factory=lambda: TRAIN)
    options: dict = field(default_factory=dict)

    @cached_property
    def predictor(self):
        return xgb2sql.compile(self.model, prepare=self.prepare, data=self.train, **self.options)

    def expected(self, rows):
        """predict_proba for each row, and NaN where the code raises an error or drops it."""
        try:
            with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
                features = self.prepare(rows.copy()) if self.prepare else rows.copy()
                found = self.model.predict_proba(features)[:, 1]
            if len(found) == len(rows):
                return found
        except (ValueError, TypeError, LookupError, ArithmeticError):
            pass
        half = len(rows) // 2
        return (
            np.append(self.expected(rows[:half]), self.expected(rows[half:])) if half else [np.nan]
        )

    def scores(self, engine, rows, predictor=None, **options):
        load(engine, rows)
        sql = (predictor or self.predictor).sql(dialect=engine.dialect, keep="id", **options)
        return np.array(zoo.by_id(engine.run(sql))["probability"], float)

    def check(self, engine, rows, predictor=None):
        expected = self.expected(rows)
        assert np.isnan(expected).mean() < 0.5
        np.testing.assert_allclose(self.scores(engine, rows, predictor), expected, 0, zoo.TOLERANCE)


def load(engine, rows):
    engine.load("features", as_table(rows))


def as_table(rows):
    rows = rows.reset_index(drop=True).reset_index(names="id")
    columns = {name: pa.array(rows[name], from_pandas=True) for name in rows}
    plain = {pa.large_string(): pa.string(), pa.timestamp("ns"): pa.timestamp("us")}
    plain[pa.timestamp("s")] = pa.timestamp("us")
    return pa.table({n: x.cast(plain.get(x.type, x.type)) for n, x in columns.items()})


def behind(prepare, train=TRAIN, trees=12, **options):
    """With a model that is fitted on what the function makes."""
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        features = prepare(train.copy())
    y = Y.loc[features.index] if features.shape[0] < len(train) else Y
    return Traced(classifier(n_estimators=trees).fit(features, y), prepare, train, options)


@cache
def example(name, **options):
    kind, made = (preparations.CASES | preparations.BATCH)[name](TRAIN)
    if kind == "function":
        return behind(made, **options)
    return Traced(make_pipeline(made, classifier()).fit(TRAIN, Y))


@cache
def new_rows():
    """Other rows than training's, and some with a NULL, a zero or a negative number."""
    rows = preparations.raw(200, seed=1)
    changes = [(name, x) for name in ("income", "amount", "score") for x in (np.nan, 0, -1)]
    changes += [(name, np.nan) for name in ("contract", "term", "total_charges")]
    changes += [("age", 0), ("tenure", -1), ("signup_date", "2020-02-29")]
    changes += [("total_charges", text) for text in ("1e3", " 12 ", "-.5", "n/a", "1,000", "€5")]
    for row, (name, value) in enumerate(changes):
        rows.loc[row, name] = value
    return rows
