"""Drift, against the same figures from numpy over xgboost's own predictions."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xgboost

import xgb2sql
from tests import zoo

FIGURES = ["psi", "null_share_reference", "null_share", "outside_share"]


def figures_by_numpy(then, now, known=None):
    """`known` are the labels of a column that has them."""
    then, now = pd.Series(then), pd.Series(now)
    old, new = then.dropna(), now.dropna()
    if known is None:
        old, new = old.to_numpy(float), new.to_numpy(float)
        deciles = np.quantile(old, np.arange(1, 10) / 10, method="inverted_cdf")
        edges = sorted({(q + old[old > q].min()) / 2 for q in deciles if q < old.max()})
        counts = [np.histogram(x, [-np.inf, *edges, np.inf])[0] for x in (old, new)]
        outside = (new < old.min()) | (new > old.max())
    else:
        counts = [[*(sum(x == k) for k in known), sum(~x.isin(known))] for x in (old, new)]
        outside = ~new.isin(known)
    a, b = (
        np.maximum(np.r_[x.isna().sum(), own] / len(x), 1e-4)
        for x, own in zip((then, now), counts, strict=True)
    )
    return [
        sum((b - a) * np.log(b / a)),
        then.isna().mean(),
        now.isna().mean(),
        sum(outside) / len(now),
    ]


def assert_figures(table, expected):
    found = {name: [table[f][i] for f in FIGURES] for i, name in enumerate(table["column"])}
    assert found.keys() == expected.keys()
    for name, figures in expected.items():
        assert found[name] == pytest.approx(figures, abs=1e-7), name
    assert list(table["psi"]) == sorted(table["psi"], reverse=True)


def as_table(drift):
    return {name: [getattr(c, name) for c in drift.columns] for name in ["column", *FIGURES]}


@cache
def shifted():
    """The reference, and rows with prices in cents, more NULLs and a new label."""
    model = zoo.case("categorical")
    then, now = zoo.frame(400, 1, categorical=True), zoo.frame(120, 2, categorical=True)
    now["price"] *= 100
    now.loc[:39, "ratio"] = np.nan
    then, now = (zoo.Case(model.booster, rows, model.options) for rows in (then, now))
    labels = {"city": zoo.CITIES, "store": zoo.STORES}
    raw = [
        {name: pd.Series(values, dtype=object) for name, values in case.table.to_pydict().items()}
        for case in (then, now)
    ]
    expected = {
        name: figures_by_numpy(raw[0][name], raw[1][name], labels.get(name))
        for name in model.booster.get_score()
    }
    expected["probability"] = figures_by_numpy(then.predict()[:, 0], now.predict()[:, 0])
    return then, now, expected


def test_the_table_matches_numpy():
    then, now, expected = shifted()
    predictor = xgb2sql.compile(then.booster, **then.options)
    drift = predictor.drift(reference=then.table, data=now.table, max_psi=1)
    assert_figures(as_table(drift), expected)
    assert (drift.rows, drift.reference_rows, drift.columns[0].column) == (120, 400, "price")
    assert drift.drifted == [c.column for c in drift.columns if expected[c.column][0] > 1]
    same = predictor.drift(reference=then.table, data=then.table, max_psi=0)
    assert same.ok
    assert {c.outside_share for c in same.columns} == {0}


def test_the_emitted_query_gives_the_same_table(engine):
    then, now, expected = shifted()
    engine.load("price", now.table)  # named like a column
    options = {"dialect": engine.dialect, "table": "price", **then.options}
    sql = xgb2sql.drift_sql(then.booster, reference=then.table, **options)
    assert sql.count("FROM price ") == 1
    assert_figures(engine.run(sql), expected)


def test_raw_columns_unseen_labels_and_rows_without_a_score():
    rng = np.random.default_rng(0)
    then = pd.DataFrame(
        {"home": rng.choice(["flat", "own", "rent"], 300), "years": rng.random(300)}
    )
    features = pd.get_dummies(then[["home"]], drop_first=True)
    model = xgboost.XGBRegressor(n_estimators=2).fit(features, (then.home != "flat") * 1.0)
    now = then.assign(
        home=then.home.replace("own", "OWN"), years=then.years.mask(then.years < 0.25)
    )
    drift = xgb2sql.measure_drift(model, reference=then, data=now, dummies="home", offset="years")

    def scores(rows):
        dummies = pd.get_dummies(rows[["home"]]).reindex(columns=features.columns, fill_value=False)
        predicted = model.predict(dummies, base_margin=rows.years.fillna(0))
        return np.where(rows.years.isna(), np.nan, predicted)

    expected = {
        "home": figures_by_numpy(then.home, now.home, ["flat", "own", "rent"]),
        "xgb_offset": figures_by_numpy(then.years, now.years),
        "prediction": figures_by_numpy(scores(then), scores(now)),
    }
    assert_figures(as_table(drift), expected)
    assert expected["prediction"][2] > 0.2


def test_a_common_value_has_its_own_bin_and_many_columns_keep_theirs():
    rng = np.random.default_rng(0)
    then = pd.DataFrame(rng.normal(size=(400, 40))).add_prefix("x")
    then["x7"] = [-1.0] * 10 + [0.0] * 380 + [1.0] * 10
    model = xgboost.XGBRegressor(booster="gblinear", n_estimators=1).fit(then, then.sum(axis=1))
    now = then.assign(x7=-then.x7.abs().rsub(1), x33=then.x33 + 1)
    found = {c.column: c for c in xgb2sql.measure_drift(model, reference=then, data=now).columns}
    assert [(b.share_reference, b.share) for b in found["x7"].bins[1:]] == [
        (0.025, 0.95),
        (0.95, 0.05),
        (0.025, 0),
    ]
    assert {name for name, c in found.items() if c.psi} == {"x7", "x33", "prediction"}


@cache
def on_a_count():
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"a": random.normal(size=600), "b": np.arange(600) % 6})
    model = xgboost.XGBRegressor(n_estimators=4, n_jobs=1).fit(rows, rows.a + rows.b)
    return xgb2sql.compile(model), rows


@pytest.mark.parametrize(
    ("then", "now", "moved", "bins"),
    [
        ([1], [2], 1, ["< 1", "1", "> 1"]),
        ([0], [-3], 1, ["< 0", "0", "> 0"]),
        ([0.1], [0.11], 1, ["< 0.1", "0.1", "> 0.1"]),
        ([0, 1], [0, 9], 1 / 2, ["< 0", "0", "0 to 1", "1", "> 1"]),
        ([0, 10], [0, 6], 1 / 2, ["< 0", "0", "0 to 10", "10", "> 10"]),
        ([0, 1, 1, 1, 1, 1], [-999, 1, 1, 1, 1, 1], 1 / 6, ["< 0", "0", "0 to 1", "1", "> 1"]),
    ],
    ids=str,
)
def test_a_common_value_that_becomes_another_has_drifted(then, now, moved, bins):
    predictor, rows = on_a_count()
    then, now = (rows.assign(b=np.resize(values, 600)) for values in (then, now))
    drift = predictor.drift(reference=then, data=now, max_psi=0.25)
    (b,) = [column for column in drift.columns if column.column == "b"]
    assert b.psi == pytest.approx(2 * (moved - 1e-4) * np.log(moved / 1e-4))
    assert "b" in drift.drifted and [each.bin for each in b.bins[1:]] == bins
    rounded = then.astype({"b": "float32"})
    assert predictor.drift(reference=then, data=rounded, max_psi=0).ok


def test_fractional_labels_keep_their_bins_also_in_a_stored_reference(tmp_path):
    sizes = [0.5, 1.5, 2.5]
    then = pd.DataFrame({"size": sizes * 20})
    codes = np.arange(60).reshape(-1, 1) % 3
    data = xgboost.DMatrix(codes, codes, feature_names=["size"], feature_types=["c"])
    predictor = xgb2sql.compile(xgboost.train({}, data, 2), categories={"size": sizes})
    (tmp_path / "dbt_project.yml").write_text("name: shop\n")
    predictor.write_dbt(name="s", ref="f", project_dir=tmp_path, dialect="duckdb", reference=then)
    (stored,) = (path for path in tmp_path.rglob("*.json") if "reference" in path.name)
    for reference in then, stored:
        size = predictor.drift(reference=reference, data=then.assign(size=1.5)).columns[0]
        assert [(b.bin, b.share) for b in size.bins[1:4]] == [("0.5", 0), ("1.5", 1), ("2.5", 0)]
        assert size.psi > 5


def test_rare_labels_of_the_model_share_a_bin_apart_from_unseen_ones():
    shops = [f"shop {i:02}" for i in range(60)]
    then = pd.DataFrame({"shop": pd.Categorical(shops[:50] * 2 + shops[50:])})
    model = xgboost.XGBRegressor(n_estimators=2, enable_categorical=True)
    model.fit(then, then.shop.cat.codes)
    now = pd.DataFrame({"shop": ["shop 00", "shop 55", "shop 59", "new shop"]})
    drift = xgb2sql.measure_drift(model, reference=then, data=now, categories={"shop": shops})
    (shop,) = [column for column in drift.columns if column.column == "shop"]
    assert [(b.bin, b.share_reference, b.share) for b in shop.bins[-2:]] == [
        ("(other)", 10 / 110, 0.5),
        ("(unseen)", 0, 0.25),
    ]
    assert shop.outside_share == 0.25


@pytest.mark.parametrize(
    ("kind", "scores"),
    [("multiclass", {f"probability_{i}" for i in range(3)}), ("hinge", {"predicted_class"})],
)
def test_each_score_has_a_row(kind, scores):
    rows = zoo.frame(50, 1).assign(ratio=np.nan)
    drift = xgb2sql.measure_drift(zoo.case(kind).booster, reference=rows, data=rows)
    assert {c.column for c in drift.columns} - set(rows) == scores


@pytest.fixture
def command(cli, saved):
    zoo.frame(400, 1).to_parquet("then.parquet")
    zoo.frame(400, 2).eval("price = price * 100").to_csv("now.csv")
    return ["drift", saved(), "--reference", "then.parquet"]


def test_the_command(cli, command):
    done = cli(*command, "--data", "now.csv", "--csv", "d.csv", "--plot", "d.svg")
    assert done.exit_code == 0
    assert done.stdout.split()[:6] == ["column", *FIGURES, "price"]
    assert "price (PSI" in Path("d.svg").read_text()

    failed = cli(*command, "--data", "now.csv", "--max-psi", 3, "--json")
    report = json.loads(failed.stdout)
    assert (failed.exit_code, report["ok"], report["drifted"]) == (
        1,
        False,
        ["price", "probability"],
    )
    table = pd.read_csv("d.csv").to_dict("list")
    assert_figures(table, {c["column"]: [c[f] for f in FIGURES] for c in report["columns"]})

    assert cli(*command, "--emit-sql", "-o", "d.sql").stdout == ""
    assert Path("d.sql").read_text() == cli(*command, "--emit-sql").stdout


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", "Pass --data FILE, or --emit-sql"),
        ("--data now.csv --reference gone.csv", "no file gone.csv"),
        ("--data now.csv --reference model.json", "is not a reference"),
        ("--data now.csv --csv now.csv", "one of the inputs"),
        ("--data now.csv --bins 1", "from 2 to 100"),
        ("--data now.csv --max-psi -1", "0 or more"),
        ("--emit-sql --max-psi 0 --json", "Leave out --max-psi, --json"),
    ],
)
def test_refusals(refused, command, flags, message):
    assert message in refused(*command, *flags.split())
