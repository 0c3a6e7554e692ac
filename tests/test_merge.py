from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xgboost

import xgb2sql
from tests import zoo
from xgb2sql.ir.model import Split, count_splits, depth
from xgb2sql.passes import merge
from xgb2sql.verification.probes import make_probes
from xgb2sql.verification.replay import replay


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


def test_a_merged_model_verifies_on_the_splits_of_both(few_features, monkeypatch):
    predictor = xgb2sql.compile(few_features.booster, **few_features.options)
    report = predictor.verify(merge_trees=True)
    assert report.ok and report.leaves_reached == report.leaves_reachable

    # Spoil only those leaves of the merged trees that the rows for the original trees never reach.
    scorer = predictor._compiled.scorer
    merged, probes = merge.merge_trees(scorer.model), make_probes(scorer, scorer.model.trees)
    [(rows, positions)] = probes.positions(len(probes.rows))
    reached = replay(replace(scorer, model=merged), probes.values(positions), rows).leaves

    def spoiled(node, tree, path=1):
        if not isinstance(node, Split):
            return node + ((tree, path) not in reached)
        left, right = spoiled(node.left, tree, 2 * path), spoiled(node.right, tree, 2 * path + 1)
        return Split(node.rule, left, right)

    trees = (tree._replace(root=spoiled(tree.root, n)) for n, tree in enumerate(merged.trees))
    wrong = replace(merged, trees=tuple(trees))
    monkeypatch.setattr(merge, "merge_trees", lambda _: wrong)
    assert predictor.verify(merge_trees=True).rows_differing > 0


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
