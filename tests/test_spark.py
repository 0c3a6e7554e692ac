"""The three forms of the trees in Spark. The suite's small models all have the first."""

import math
from functools import cache

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import sklearn.ensemble

import xgb2sql
from tests import libraries, zoo
from tests.conftest import on
from tests.test_explain_statements import assert_explained, few_rows
from tests.test_statements import limit_for_parts, run_all, scores
from xgb2sql.dialects import spark as dialect
from xgb2sql.sql.trees import templates

TEMPLATE, INTERPRETED = "FROM_JSON(", "))[0] AS margin"


@pytest.fixture
def large(monkeypatch):
    monkeypatch.setattr(dialect, "MAX_COMPILED_SPLITS", 0)


@cache
def lopsided():
    """Trees of about 70 levels, each of which splits off one row, and their rows."""
    rows = pd.DataFrame({"x": np.arange(72.0) - 30})
    forest = sklearn.ensemble.RandomForestClassifier(2, bootstrap=False, random_state=0)
    forest.fit(rows, np.arange(len(rows)) % 2)
    assert forest.estimators_[0].get_depth() >= 70
    return forest, pd.concat([rows, rows + 0.5, rows[:1] * np.nan], ignore_index=True)


@on("spark")
@pytest.mark.parametrize("most", [math.inf, 0])
def test_the_trees_stay_out_of_whole_stage_generation(engine, monkeypatch, most):
    monkeypatch.setattr(dialect, "MAX_COMPILED_SPLITS", most)
    case = zoo.case("binary")
    engine.load("features", case.table)
    (plan,) = engine.run(f"EXPLAIN {case.sql(engine)}")["plan"]
    (with_trees,) = (line for line in plan.splitlines() if "AS margin#" in line)
    assert "*(" in plan and "*(" not in with_trees  # which marks a step of a generated stage


@on("spark")
def test_a_template_scores_categories_and_keeps_duplicate_rows(engine, large):
    case = zoo.case("categorical")
    engine.load("features", pa.concat_tables([case.table] * 2))
    keep = "id" if engine.session.version < "4" else "*"
    sql = case.sql(engine, keep=keep)
    assert TEMPLATE in sql
    result, expected = engine.run(sql), case.expected()
    assert sorted(result["id"]) == sorted([*range(len(case.rows))] * 2)
    twice = {name: np.array(values)[result["id"]] for name, values in expected.items()}
    zoo.assert_close({name: result[name] for name in expected}, twice)


@on("spark")
def test_templates_for_several_classes_in_parts(engine, large, monkeypatch):
    monkeypatch.setattr(dialect.Spark, "compacts", False)
    case = few_rows("long_multiclass")
    engine.load("features", case.table)
    limit = limit_for_parts(case, engine)
    statements = run_all(engine, case, statement="table", max_bytes=limit)
    assert sum(TEMPLATE in statement for statement in statements) > 1
    zoo.assert_close(scores(engine), case.expected())


@on("spark")
def test_a_template_with_explanations_in_a_filtered_view(engine, large):
    case = few_rows("binary")
    engine.load("loaded", case.table)
    engine.run("CREATE TABLE features USING parquet AS SELECT * FROM loaded")
    (view,) = run_all(engine, case, statement="view", contributions=True, reasons=2)
    assert TEMPLATE in view
    assert_explained(engine.run("SELECT * FROM scores WHERE probability > 0"), case)


@on("spark")
def test_a_template_for_lopsided_trees(engine, large):
    assert TEMPLATE in xgb2sql.to_sql(lopsided()[0], dialect="spark")
    libraries.assert_same(engine, *lopsided())


@on("spark")
def test_a_template_on_each_side_of_double_thresholds(engine, large):
    model = sklearn.ensemble.HistGradientBoostingRegressor(max_iter=5, min_samples_leaf=5)
    model.fit(libraries.TRAIN[libraries.NUMBERS], libraries.SIGNAL)
    nodes = np.concatenate([tree.nodes for (tree,) in model._predictors])
    edges = np.array([*nodes["num_threshold"], -0.0, -math.inf, math.nan])
    values = np.concatenate([edges, np.nextafter(edges, math.inf), np.nextafter(edges, -math.inf)])
    cells = np.random.default_rng(0).choice(values, (3000, 3))
    assert TEMPLATE in xgb2sql.to_sql(model, dialect="spark")
    libraries.assert_same(engine, model, pd.DataFrame(cells, columns=libraries.NUMBERS))


@pytest.mark.parametrize("name", ["spark", "databricks"])
@pytest.mark.parametrize("kind", ["categorical", "multiclass", "dart"])
def test_a_template_verifies(large, kind, name):
    case = zoo.case(kind)
    assert TEMPLATE in xgb2sql.to_sql(case.booster, dialect=name, **case.options)
    assert xgb2sql.verify(case.booster, dialect=name, keep="*", **case.options).ok


def test_a_template_for_lopsided_trees_verifies(large):
    assert xgb2sql.verify(lopsided()[0], dialect="spark").ok


def test_verify_finds_a_threshold_that_is_one_double_off(large, monkeypatch):
    booster, test = zoo.case("regression").booster, templates.TemplateWriter._test

    def off(self, asked):
        fields = test(self, asked)
        return fields | {"t": math.nextafter(fields["t"], -math.inf)}

    monkeypatch.setattr(templates.TemplateWriter, "_test", off)
    assert not xgb2sql.verify(booster, dialect="spark").ok


@pytest.mark.parametrize("kind", ["categorical", "multiclass", "linear"])
def test_a_model_that_fits_no_template_is_interpreted(large, monkeypatch, kind):
    monkeypatch.setattr(dialect, "MAX_TEMPLATE_SPLITS", 1)
    case = zoo.case(kind)
    assert INTERPRETED in xgb2sql.to_sql(case.booster, dialect="spark", **case.options)
    assert xgb2sql.verify(case.booster, dialect="spark", **case.options).ok


@on("spark")
def test_a_template_holds_the_thresholds_at_the_ends_of_the_doubles(engine, large):
    model = sklearn.ensemble.HistGradientBoostingRegressor(max_iter=3, min_samples_leaf=5)
    model.fit(libraries.TRAIN[["income"]], libraries.SIGNAL)
    most = np.finfo(float).max
    for (tree,), threshold in zip(model._predictors, [most, -most, math.inf], strict=True):
        tree.nodes["num_threshold"][0] = threshold
    rows = pd.DataFrame({"income": [-math.inf, -most, 0, 20, most, math.inf, math.nan]})
    assert '"Infinity"' in xgb2sql.to_sql(model, dialect="spark")
    libraries.assert_same(engine, model, rows)
