"""What keeps verify in step with a model's size: probes that share rows, and trees in slices."""

import math
from functools import cache

import numpy as np
import pytest
import xgboost

import xgb2sql
from tests import zoo
from xgb2sql.engines import emulator
from xgb2sql.ir.features import goes_left, prepared
from xgb2sql.ir.float32 import boundary
from xgb2sql.ir.model import Below, Split
from xgb2sql.sql.syntax.dialect import NAMES, load_dialect
from xgb2sql.sql.trees import cases as trees
from xgb2sql.sql.trees import lookups
from xgb2sql.verification import feeds, packing, probes, slices

SLICED = [name for name in NAMES if name not in ("sqlite", "trino", "athena")]


@pytest.fixture
def shared(monkeypatch):
    monkeypatch.setattr(packing, "UNSHARED", 0)
    monkeypatch.setattr(probes, "MIN_ROWS", 1)


@pytest.fixture
def sliced(monkeypatch):
    monkeypatch.setattr(slices, "SLICE_BYTES", 700)
    monkeypatch.setattr(slices, "WHOLE_BYTES", 700)


@cache
def forest():
    rows = zoo.frame(2000, seed=0)
    noise = np.random.default_rng(0).normal(0, 2, len(rows))
    params = {"max_depth": 5, "nthread": 1, "max_bin": 32}
    return xgboost.train(params, xgboost.DMatrix(rows, zoo.signal(rows) + noise), 60)


def edges_tried(scorer):
    """Each split, with the sides of its threshold on which some row gets there by one double."""
    made = probes.make_probes(scorer, scorer.model.trees)
    [(rows, positions)] = made.positions(len(made.rows))
    values = made.values(positions)
    seen, raw = (
        prepared(scorer, values, rows).features,
        {i: np.array(x, float) for i, x in values.items()},
    )

    def visit(node, path, arrived):
        if isinstance(node, Split):
            rule, x = node.rule, raw[node.rule.feature][arrived]
            assert isinstance(rule, Below)
            edge = boundary(rule.threshold)
            sides = x == math.nextafter(edge, -math.inf), x == edge, np.isnan(x)
            yield from ((path, side) for side, hits in enumerate(sides) if hits.any())
            left = goes_left(rule, seen[rule.feature][arrived])
            yield from visit(node.left, (*path, 0), arrived[left])
            yield from visit(node.right, (*path, 1), arrived[~left])

    numbered = enumerate(scorer.model.trees)
    return rows, {edge for i, tree in numbered for edge in visit(tree.root, (i,), np.arange(rows))}


def test_shared_rows_try_every_split_as_closely_as_rows_of_their_own(monkeypatch):
    scorer = xgb2sql.compile(forest())._compiled.scorer
    monkeypatch.setattr(packing, "UNSHARED", 10**9)
    alone, wanted = edges_tried(scorer)
    monkeypatch.setattr(packing, "UNSHARED", 0)
    together, found = edges_tried(scorer)
    assert found == wanted
    assert together < alone / 3


@pytest.mark.parametrize("kind", ["categorical", "sentinel", "multiclass"])
def test_shared_rows_reach_every_leaf(shared, kind):
    report = xgb2sql.verify(zoo.case(kind).booster, **zoo.case(kind).options)
    assert report.ok, report
    assert report.leaves_reached == report.leaves_reachable


@pytest.mark.parametrize("dialect", SLICED)
def test_each_dialect_in_slices(sliced, dialect):
    case = zoo.case("categorical")
    report = xgb2sql.verify(case.booster[:4], dialect=dialect, **case.options)
    assert report.ok, report
    assert "a slice of the trees at a time" in report.method


@pytest.mark.parametrize(
    ("dialect", "options"),
    [
        ("postgres", {"statement": "view", "name": "v", "keep": "*"}),
        ("snowflake", {"max_bytes": 6_000, "margin": True}),
        ("bigquery", {"max_bytes": 8_000, "keep": "*"}),
        ("spark", {"reasons": 1, "explain_where": "predicted_class = 1"}),
    ],
)
def test_slices_of_views_parts_and_explanations(sliced, dialect, options):
    report = xgb2sql.verify(zoo.case("multiclass").booster[:4], dialect=dialect, **options)
    assert report.ok, report
    assert "a slice of the trees at a time" in report.method


@pytest.mark.parametrize("dialect", ["bigquery", "postgres", "snowflake", "spark"])
def test_plain_trees_are_not_parsed(sliced, monkeypatch, dialect):
    honest, texts = emulator.read_back, []
    monkeypatch.setattr(emulator, "read_back", lambda sql, d: texts.append(sql) or honest(sql, d))
    assert xgb2sql.verify(zoo.case("regression").booster[:4], dialect=dialect)
    assert not any(text.startswith("CASE") for text in texts)


@pytest.mark.parametrize("tree", range(4))
def test_a_wrong_tree_is_found_in_any_slice(shared, sliced, monkeypatch, tree):
    written = []

    def term(self, root):
        written.append(sql := self.write(root))
        return (
            sql.replace(" >= ", " > ").replace(" <= ", " < ") if len(written) == tree + 1 else sql
        )

    monkeypatch.setattr(trees.TreeWriter, "term", term)
    assert not xgb2sql.verify(zoo.case("regression").booster[:4], dialect="postgres")


@pytest.mark.parametrize("dialect", [name for name in NAMES if load_dialect(name).lookup_levels])
def test_look_ups_in_slices(sliced, monkeypatch, dialect):
    monkeypatch.setattr(lookups, "MIN_SPLITS", 0)
    monkeypatch.setattr(lookups, "SPLITS_PER_STEP", 0)
    booster, options = forest()[:6], {"dialect": dialect, "offset": "base"}
    report = xgb2sql.verify(booster, **options)
    assert report.ok and "a slice of the trees at a time" in report.method, report
    monkeypatch.setattr(
        lookups, "_children", lambda n: (n.right, n.left) if isinstance(n, Split) else (n, n)
    )
    assert not xgb2sql.verify(booster, **options)


def test_own_rows_in_slices_and_several_queries(sliced, monkeypatch):
    monkeypatch.setattr(feeds, "ROWS_PER_QUERY", 20)
    rows, booster = zoo.frame(50, seed=3), forest()[:4]
    rows["prediction"] = booster.inplace_predict(rows)
    report = xgb2sql.verify(booster, data=rows, expected="prediction", keep="*", reasons=1)
    assert (report.ok, report.rows) == (True, 50)
    assert "a slice of the trees at a time" in report.method
