"""Models that are large enough for DuckDB to walk their lowest levels through lists."""

import warnings
from functools import cache

import numpy as np
import pytest
import xgboost

import xgb2sql
from tests import zoo
from xgb2sql.engines.duck import SLOW_OPTIMIZERS
from xgb2sql.sql.trees import lookups


@cache
def bushy(categorical=False):
    data = zoo.frame(6000, seed=0, categorical=categorical)
    noise = np.random.default_rng(0).normal(0, 2, len(data))
    labels = zoo.LABELS["classes"](zoo.signal(data) + noise)
    params = zoo.MULTI | {"max_depth": 11, "min_child_weight": 0, "nthread": 1}
    booster = xgboost.train(params, xgboost.DMatrix(data, labels, enable_categorical=True), 3)
    options = {"categories": {"city": zoo.CITIES, "store": zoo.STORES}} if categorical else {}
    return zoo.Case(booster, zoo.hard_rows(data, booster, options), options)


@pytest.mark.parametrize("categorical", [False, True])
def test_every_leaf_gives_xgboosts_answer(duck, categorical):
    case = bushy(categorical)
    assert "row_values" in case.sql(duck)
    zoo.assert_close(case.score(duck), case.expected())
    report = xgb2sql.verify(case.booster, **case.options)
    assert report.ok, report
    assert report.leaves_reached == report.leaves_reachable


@pytest.mark.parametrize("kind", zoo.KINDS)
def test_every_kind_of_model_when_every_level_is_walked(duck, monkeypatch, kind):
    monkeypatch.setattr(lookups, "MIN_SPLITS", 0)
    monkeypatch.setattr(lookups, "SPLITS_PER_STEP", 0)
    zoo.assert_close(zoo.case(kind).score(duck), zoo.case(kind).expected())


def test_no_helper_column_is_kept_or_taken_for_a_feature(duck):
    names = ["node_0", "row_values", "nodes_1", "flag"]
    case = bushy().renamed(names)
    result = case.score(duck, keep="*")
    assert list(result)[:4] == names
    zoo.assert_close({name: result[name] for name in list(result)[4:]}, case.expected())
    zoo.assert_close(case.score(duck), case.expected())


def test_a_small_model_stays_plain_cases():
    data = zoo.frame(6000, seed=0)
    booster = xgboost.train({}, xgboost.DMatrix(data, zoo.signal(data)), 3)
    assert "row_values" not in xgb2sql.to_sql(booster)


def test_a_model_that_is_slow_to_plan_comes_with_the_cure():
    data = zoo.frame(100, seed=0)
    params = {"max_depth": 1, "nthread": 1}
    booster = xgboost.train(params, xgboost.DMatrix(data, zoo.signal(data)), 1000)
    with pytest.warns(xgb2sql.Note, match=f"'{','.join(sorted(SLOW_OPTIMIZERS))}'"):
        xgb2sql.to_sql(booster)
    with warnings.catch_warnings(action="error"):
        xgb2sql.to_sql(booster[:999])
