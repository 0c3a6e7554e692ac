"""--dummies, --offset and --transform: what training did, for those with only a model file."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import xgboost

import xgb2sql
from tests import pipelines, zoo
from tests.conftest import on


def scores(engine, rows, booster, **options):
    rows = rows.reset_index(names="id")
    engine.load("features", pa.table({n: pa.array(rows[n], from_pandas=True) for n in rows}))
    sql = xgb2sql.to_sql(booster, dialect=engine.dialect, keep="id", **options)
    return zoo.by_id(engine.run(sql))


def with_dummies(rows, names, **settings):
    features = pd.get_dummies(rows, columns=names, **settings)
    data = xgboost.DMatrix(features, pipelines.signal(pipelines.frame(400, seed=0)))
    booster = xgboost.train({"max_depth": 3}, data, 10)
    return booster, booster.predict(data)


@pytest.fixture
def rows():
    rows = pipelines.frame(400, seed=0)
    return rows.assign(home_size=rows.age * 2, owes=rows.debt > 0, rate=rows.term / 24)


@pytest.mark.parametrize(
    "settings",
    [{}, {"dummy_na": True, "dtype": float}, {"drop_first": True, "dtype": int}],
    ids=str,
)
def test_dummies(engine, rows, settings):
    names = ["job", "home", "term", "owes", "rate"]
    booster, expected = with_dummies(rows.drop(columns=["age", "debt"]), names, **settings)
    zoo.assert_close(scores(engine, rows, booster, dummies=names), {"prediction": expected})
    if engine.dialect == "duckdb":
        predictor = xgb2sql.compile(booster, dummies=names)
        assert predictor.verify()
        assert (report := predictor.verify(data=rows)) and not report.unseen_labels


def test_a_dropped_first_label_is_no_excuse_for_other_spelling(rows):
    booster, _ = with_dummies(rows, ["job", "home"], drop_first=True)
    predictor = xgb2sql.compile(booster, dummies=["job", "home"])
    assert predictor.verify(data=rows[rows.job == "fixed"])
    assert not predictor.verify(data=rows.assign(job=rows.job.str.upper()))


def test_a_flag_that_is_only_named_like_a_dummy(duck, rows):
    rows = rows.assign(job_changed=rows.term == 36).drop(columns=["term", "rate"])
    booster, expected = with_dummies(rows, ["home", "job"])
    with pytest.warns(xgb2sql.Note, match="such as 'job_changed', is a column of its own"):
        predictor = xgb2sql.compile(booster, dummies=["home", "job"])
    with pytest.raises(xgb2sql.Xgb2SqlError, match="makes 'job_changed' itself"):
        predictor.verify(data=rows)
    options = {"dummies": ["home", "job"], "columns": {"job_changed": "job_changed"}}
    zoo.assert_close(scores(duck, rows, booster, **options), {"prediction": expected})


def test_labels_that_only_look_like_numbers(duck, rows):
    rows = rows.assign(home=np.where(rows.term == 36, "1.10", "1.1"))[["home", "age"]]
    booster, expected = with_dummies(rows, ["home"])
    zoo.assert_close(scores(duck, rows, booster, dummies="home"), {"prediction": expected})


def with_one_label_apart(labels, rename=lambda name: name):
    """Raw rows, a model of their dummies that gives each label its own score, and the scores."""
    rows = pd.DataFrame({"c": labels * 20})
    features = pd.get_dummies(rows, columns=["c"]).rename(columns=rename)
    data = xgboost.DMatrix(features, list(range(len(labels))) * 20)
    booster = xgboost.train({"max_depth": 4}, data, 5)
    return rows, booster, {"prediction": booster.predict(data)}


def with_underscores(name):
    return re.sub(r"[<\[\]]", "_", name)


@on("duck", "sqlite", "clickhouse")
@pytest.mark.parametrize(
    "labels",
    [
        [5e-05, 1.0, 0.5, 1e16],
        ["nan", "gas", "oil"],
        ["< 1 year", "1 year", "10+ years", "<=50K"],
        ["(0, 10]", "(10, 20.5]", "[20.5, inf)", "[0-10)"],
    ],
    ids=["exponents", "nan", "below", "intervals"],
)
def test_labels_that_a_dummys_name_spells_in_its_own_way(engine, labels):
    rows, booster, expected = with_one_label_apart(labels, with_underscores)
    zoo.assert_close(scores(engine, rows, booster, dummies="c"), expected)
    if engine.dialect == "duckdb":
        assert xgb2sql.verify(booster, dummies="c") and xgb2sql.verify(
            booster, dummies="c", data=rows
        )


@pytest.mark.parametrize(
    ("labels", "sign", "instead"),
    [
        (["< 1 year", "A", "B", "C"], "<", "lt"),
        (["< 1 year", "1 year", "2 years"], "<", "under"),
        (["a<b", "c", "d"], "<", "_"),
    ],
)
def test_any_other_renaming_fails_with_a_remedy_that_works(duck, labels, sign, instead):
    rows, booster, expected = with_one_label_apart(labels, lambda x: x.replace(sign, instead))
    report = xgb2sql.verify(booster, dummies="c", data=rows)
    assert not report and f"renamed to c_{labels[0].replace(sign, instead)}" in report.problems[0]
    with pytest.warns(xgb2sql.Note, match="seems to have been renamed"):
        xgb2sql.to_sql(booster, dummies="c", data=rows)
    options = {"dummies": "c", "columns": {"c": f"REPLACE(c, '{sign}', '{instead}')"}}
    assert xgb2sql.verify(booster, data=rows, **options)
    zoo.assert_close(scores(duck, rows, booster, **options), expected)


def test_a_dropped_first_label_may_have_a_forbidden_sign():
    rows = pd.DataFrame({"c": ["< 1 year", "A", "B"] * 20})
    data = xgboost.DMatrix(pd.get_dummies(rows, drop_first=True), [0, 1, 2] * 20)
    assert xgb2sql.verify(xgboost.train({}, data, 2), dummies="c", data=rows)


@pytest.mark.parametrize(
    ("labels", "remedy"),
    [(["gas", "nan", "oil", None], "COALESCE(c, '')"), (["A", "B", "nan"], "NULLIF(c, 'nan')")],
)
def test_where_null_and_the_text_nan_cannot_be_told_apart_verify_fails(duck, labels, remedy):
    rows, booster, expected = with_one_label_apart(labels)
    report = xgb2sql.verify(booster, dummies="c", data=rows)
    assert not report and remedy.partition("(")[0] in str(report)
    zoo.assert_close(scores(duck, rows, booster, dummies="c", columns={"c": remedy}), expected)


def test_raw_rows_for_a_model_of_dummies_suggest_the_option(refused, rows):
    with_dummies(rows.drop(columns="home_size"), ["job", "home"])[0].save_model("dummies.json")
    rows.to_csv("rows.csv", index=False)
    assert "pass --dummies job,home." in refused("verify", "dummies.json", "--data", "rows.csv")


def test_inspect_suggests_the_options(cli, refused, saved, rows):
    with_dummies(rows.drop(columns="home_size"), ["job", "home"])[0].save_model("dummies.json")
    assert "--dummies job,home " in cli("inspect", "dummies.json").stdout
    assert "\n  job " in cli("inspect", "dummies.json", "--dummies", "job,home").stdout
    assert "Did you mean 'job'" in refused("dummies.json", "--dummies", "jobs")
    assert "--offset" in cli("inspect", saved("poisson")).stdout
    plain = cli("inspect", saved()).stdout
    assert "--offset" not in plain and "--dummies" not in plain


@pytest.fixture
def claims():
    rows = zoo.frame(300, seed=0).assign(exposure=np.linspace(0.1, 3, 300))
    counts = np.random.default_rng(0).poisson(rows.exposure * np.exp(zoo.signal(rows) / 3))
    data = xgboost.DMatrix(rows.drop(columns="exposure"), counts, base_margin=np.log(rows.exposure))
    booster = xgboost.train({"objective": "count:poisson", "max_depth": 3}, data, 6)
    return booster, rows, booster.predict(data)


def test_an_offset_takes_the_place_of_the_intercept(engine, claims):
    booster, rows, expected = claims
    rows.loc[0, "exposure"] = None
    found = scores(engine, rows, booster, offset="LN(exposure)")["prediction"]
    assert found[0] is None
    zoo.assert_close({"p": found[1:]}, {"p": expected[1:]})
    (check,) = xgb2sql.verification_sql(booster, offset="LN(exposure)", dialect=engine.dialect)
    assert engine.run(check)["mismatches"] == [0]


def test_an_offset_is_verified_on_the_users_rows(claims):
    booster, rows, expected = claims
    predictor = xgb2sql.compile(booster, offset="LN(exposure)")
    assert "bypass `offset`" in str(predictor.verify())
    assert predictor.verify(data=rows) and predictor.verify(data=rows, expected=expected)
    assert predictor.verify(statement="table", name="t", max_bytes=4000)
    assert not xgb2sql.verify(booster, data=rows, expected=expected)


@pytest.mark.slow
@pytest.mark.xdist_group("postgres")
def test_a_function_takes_the_offsets_columns(postgres, claims):
    booster, rows, expected = claims
    postgres.load("features", pa.table(rows.reset_index(names="id")))
    options = {
        "dialect": "postgres",
        "statement": "function",
        "name": "f",
        "offset": "LN(exposure)",
    }
    postgres.run(xgb2sql.to_sql(booster, **options))
    call = ", ".join([*(column.name for column in xgb2sql.inspect(booster).columns), "exposure"])
    found = zoo.by_id(postgres.run(f"SELECT id, f.* FROM features, f({call})"))
    zoo.assert_close(found, {"prediction": expected})


@pytest.mark.parametrize(("kind", "transform"), [("regression", "exp"), ("quantiles", "expm1")])
def test_a_transform_undoes_the_log(engine, kind, transform):
    case = zoo.case(kind)
    expected = case.expected() | zoo.named("prediction", getattr(np, transform)(case.predict()))
    zoo.assert_close(case.score(engine, transform=transform), expected)
    if engine.dialect == "duckdb":
        assert xgb2sql.verify(case.booster, transform=transform)


@pytest.mark.parametrize(
    ("kind", "flags", "message"),
    [
        ("binary", "--transform exp", "does not predict one"),
        ("poisson", "--transform exp", "does not predict one"),
        ("multiclass", "--offset x", "one output"),
        ("poisson", "--offset LN(", "--offset: 'LN(' is not one expression"),
    ],
)
def test_refusals(refused, saved, kind, flags, message):
    assert message in refused(saved(kind), *flags.split())
