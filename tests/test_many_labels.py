"""A column with many labels: the SQL holds them once, and verify still finds one that is wrong."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import sqlglot
import xgboost
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, TargetEncoder

import xgb2sql
from tests import zoo
from xgb2sql.frontends.sklearn import oracle
from xgb2sql.ir.formulas import Lookup
from xgb2sql.passes import labels
from xgb2sql.sql.query.formulas import FormulaWriter
from xgb2sql.sql.syntax.dialect import NAMES, load_dialect

ODD = [
    "it's",
    'a "b"',
    "back\\:slash",
    "5% & :more",
    "Zürich",
    "東京🗼",
    "pad",
    "pad ",
    "PAD",
    "",
    "{{x}}",
]
COUNT = 400
SHOPS = np.array([*ODD, *(f"the shop number {i:04}" for i in range(COUNT - len(ODD)))], object)
KINDS = ["encoded", "numbers", "native", "mapped", "linear"]


@dataclass
class Case:
    predictor: xgb2sql.Predictor
    rows: pd.DataFrame  # each label, an unseen one and NULL
    expected: np.ndarray

    def check(self, engine, **options):
        table = pa.Table.from_pandas(self.rows.reset_index(names="id"))
        engine.load("features", table.cast(table.schema.set(1, self._shop)))
        sql = self.predictor.sql(dialect=engine.dialect, keep="id", **options)
        found = zoo.by_id(engine.run(sql))["probability"]
        np.testing.assert_allclose(found, self.expected, 0, 1e-6)

    @property
    def _shop(self):
        return pa.field("shop", pa.float64() if self.rows.shop.dtype == float else pa.string())


def training(values):
    rng = np.random.default_rng(0)
    codes = np.tile(np.arange(COUNT), 12)
    rows = pd.DataFrame({"shop": values[codes], "x": rng.normal(size=len(codes))})
    risk = 2 * rng.normal(size=COUNT)[codes] + rows.x + rng.logistic(size=len(codes))
    rows.loc[::97, "shop"] = np.nan
    return rows, (risk > 0) * 1


def trees(**settings):
    return xgboost.XGBClassifier(n_estimators=16, max_depth=3, n_jobs=1, **settings)


def encoding(encoder, model):
    return make_pipeline(
        make_column_transformer((encoder, ["shop"]), remainder="passthrough"), model
    )


@cache
def case(kind):
    values = np.arange(COUNT) * 7.0 if kind == "numbers" else SHOPS
    train, y = training(values)
    tried = np.append(
        values, [3.0, np.nan] if kind == "numbers" else np.array(["new", np.nan], object)
    )
    rows = pd.DataFrame({"shop": tried, "x": np.random.default_rng(1).normal(size=len(tried))})
    if kind == "native":
        shops = pd.CategoricalDtype(sorted(SHOPS))
        model = trees(enable_categorical=True, max_cat_to_onehot=4).fit(
            train.astype({"shop": shops}), y
        )
        rows = rows[rows.shop != "new"].reset_index(drop=True)  # xgboost cannot be asked about it
        expected = model.predict_proba(rows.astype({"shop": shops}))
        predictor = xgb2sql.compile(model, categories={"shop": sorted(SHOPS)})
    elif kind == "mapped":
        rates = dict(y.groupby(train.shop).mean().iloc[30:] + np.linspace(0, 0.05, COUNT - 30))

        def prepare(frame):
            return frame.assign(shop=frame.shop.map(rates))

        model = trees().fit(prepare(train), y)
        expected = model.predict_proba(prepare(rows))
        predictor = xgb2sql.compile(model, prepare=prepare, data=train)
    else:
        last = xgboost.XGBClassifier(booster="gblinear", n_jobs=1) if kind == "linear" else trees()
        np.random.seed(0)
        model = encoding(TargetEncoder(), last)
        model.fit(train, y)
        expected, predictor = model.predict_proba(rows), xgb2sql.compile(model, data=train)
    return Case(predictor, rows, expected[:, 1])


@pytest.mark.parametrize("kind", KINDS)
def test_on_every_engine(engine, kind):
    case(kind).check(engine)


def test_a_view_in_duckdb_keeps_its_labels(duck):
    found = case("encoded")
    found.check(duck)
    duck.run(found.predictor.sql(statement="view", name="scores", keep="*"))
    scores = zoo.by_id(duck.run("FROM scores"))["probability"]
    np.testing.assert_allclose(scores, found.expected, 0, 1e-6)


@pytest.mark.parametrize("kind", ["encoded", "numbers"])
def test_many_values_are_found_in_two_steps(sqlite, kind, monkeypatch):
    monkeypatch.setattr("xgb2sql.sql.query.formulas.MAX_BRANCHES", 8)
    assert "THEN CASE WHEN shop_in IN" in case(kind).predictor.sql(dialect="sqlite")
    case(kind).check(sqlite)


@pytest.mark.parametrize("dialect", NAMES)
def test_each_label_is_written_once_and_read_back(dialect):
    for kind in "encoded", "native":  # the second has so many groups that a CASE takes two steps
        predictor = case(kind).predictor
        sql = predictor.sql(dialect=dialect)
        assert sqlglot.parse_one(sql, load_dialect(dialect).sqlglot)
        counts = [sql.count(label) for label in SHOPS[len(ODD) :]]
        assert max(counts) <= 1 + ("THEN CASE WHEN shop_in IN" in sql) <= 1 + (kind == "native")
        report = predictor.verify(dialect=dialect)
        assert report.ok and report.leaves_reached == report.leaves_reachable, report


@pytest.mark.parametrize("kind", ["encoded", "native", "mapped"])
@pytest.mark.parametrize("options", [{"merge_trees": True}, {"reasons": 2}, {"max_bytes": 1}])
def test_with_other_forms(kind, options):
    predictor = case(kind).predictor
    if "max_bytes" in options:  # in parts, and compact
        size = next(size for size in predictor.inspect().sizes if size.dialect == "duckdb")
        options = {"max_bytes": min(size.bytes, size.compact_bytes) - 1}
    report = predictor.verify(**options)
    assert report.ok, report


@pytest.mark.parametrize("kind", ["encoded", "native"])
@pytest.mark.parametrize("seed", range(6))
def test_one_label_with_its_neighbours_number_is_found(kind, seed, monkeypatch):
    honest = FormulaWriter._choice

    def wrong(self, formula):
        if isinstance(formula, Lookup):
            values, rng = list(formula.values), np.random.default_rng(seed)
            place = rng.choice(np.flatnonzero(values))
            values[place] = max(value for value in [0.0, *values] if value < values[place])
            if kind == "native":
                values[place] = 0.0  # as if it had been left out
            formula = replace(formula, values=tuple(values))
        return honest(self, formula)

    monkeypatch.setattr(FormulaWriter, "_choice", wrong)
    assert not case(kind).predictor.verify()


@pytest.mark.parametrize("is_sparse", [True, False])
def test_one_hot_rows_are_asked_about_together_unless_they_are_dense(is_sparse, monkeypatch):
    monkeypatch.setattr(oracle, "CELLS_PER_CALL", 50 * COUNT)
    train, y = training(SHOPS)
    model = encoding(OneHotEncoder(handle_unknown="ignore", sparse_output=is_sparse), trees())
    predictor, sizes, honest = xgb2sql.compile(model.fit(train, y), data=train), [], model.predict
    monkeypatch.setattr(model, "predict", lambda rows: sizes.append(len(rows)) or honest(rows))
    report = predictor.verify()
    assert report.ok, report
    assert report.rows > COUNT
    assert max(sizes) > COUNT if is_sparse else max(sizes) <= 50


@pytest.mark.parametrize("kind", ["encoded", "native", "mapped"])
def test_too_many_labels_are_refused(kind, monkeypatch):
    monkeypatch.setattr(labels, "MAX_LABELS", 399)
    with pytest.raises(
        xgb2sql.Xgb2SqlError, match=r"'shop' has 40\d labels, and xgb2sql takes 399"
    ):
        case.__wrapped__(kind)
