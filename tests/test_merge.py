import numpy as np
import pandas as pd
import pytest
import xgboost

import xgb2sql
from tests import zoo
from xgb2sql.ir.model import count_splits, depth
from xgb2sql.passes import merge


def model_of(booster, **options):
    return xgb2sql.compile(booster, **options)._compiled.scorer.model


def size(model):
    return sum(count_splits(tree.root) for tree in model.trees)


@pytest.fixture(scope="module")
def few_features():
    """Three classes over a number with gaps, a category with gaps and a boolean."""
    rows = zoo.frame(3000, seed=0, categorical=True)
    target = zoo.LABELS["classes"](zoo.signal(rows))
    rows = rows.assign(ratio=rows.ratio.round())[["ratio", "store", "flag"]]
    data = xgboost.DMatrix(rows, target, enable_categorical=True)
    booster = xgboost.train(zoo.MULTI | {"max_depth": 4}, data, 30)
    return zoo.Case(booster, rows[:400], {"categories": {"store": zoo.STORES}})


def test_trees_on_few_features_become_one_for_each_class(engine, few_features):
    assert "Merged into 3 trees" in few_features.sql(engine, merge_trees=True)
    zoo.assert_close(few_features.score(engine, merge_trees=True), few_features.expected())


def test_a_merged_model_verifies_on_the_splits_of_both(few_features):
    plain = xgb2sql.verify(few_features.booster, **few_features.options)
    merged = xgb2sql.verify(few_features.booster, merge_trees=True, **few_features.options)
    assert merged.ok and merged.rows > plain.rows


def test_stumps_become_one_step_function_per_feature():
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(2000, 3)), columns=list("abc"))
    booster = xgboost.train(
        {"max_depth": 1}, xgboost.DMatrix(rows, np.sin(rows * 3).sum(axis=1)), 1000
    )
    merged = merge.merge_trees(model_of(booster))
    assert len(merged.trees) == 3
    assert max(depth(tree.root) for tree in merged.trees) <= 9
    assert "merge_trees=True would pay" in str(xgb2sql.inspect(booster))
    assert xgb2sql.verify(booster, merge_trees=True)


@pytest.mark.parametrize("kind", zoo.KINDS)
def test_merging_never_makes_a_model_larger(kind):
    model = model_of(zoo.case(kind).booster, **zoo.case(kind).options)
    assert size(merge.merge_trees(model)) <= size(model)


def test_merging_stops_at_its_budget(monkeypatch, few_features):
    model = model_of(few_features.booster, **few_features.options)
    monkeypatch.setattr(merge, "BUDGET", 100)
    assert merge.merge_trees(model) is model
