"""The two shapes of the trees in Spark. The suite's small models all have the first."""

import pytest

import xgb2sql
from tests import zoo
from xgb2sql.sql.trees import cases as trees


@pytest.mark.slow
@pytest.mark.xdist_group("spark")
def test_the_trees_stay_out_of_whole_stage_generation(spark):
    case = zoo.case("binary")
    spark.load("features", case.table)
    (plan,) = spark.run(f"EXPLAIN {case.sql(spark)}")["plan"]
    (with_trees,) = (line for line in plan.splitlines() if "AS margin#" in line)
    assert "*(" in plan and "*(" not in with_trees  # which marks a step of a generated stage


@pytest.mark.parametrize("kind", ["categorical", "multiclass", "linear"])
def test_the_shape_for_large_models_verifies(kind, monkeypatch):
    monkeypatch.setattr(trees.TreeWriter, "size", 10**6)
    case = zoo.case(kind)
    assert "))[0] AS margin" in xgb2sql.to_sql(case.booster, dialect="spark", **case.options)
    assert xgb2sql.verify(case.booster, dialect="spark", **case.options).ok
