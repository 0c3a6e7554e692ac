"""Reasons that could be sent to an applicant: their words, their direction, and saving them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline

import xgb2sql
from tests import explained, zoo
from tests.conftest import explaining, on
from tests.test_statements import run_all, scores
from xgb2sql.sql.explain import stages

WORDS = {
    "price": {"text": "Affordability", "missing": "Nothing on file"},
    "ratio": {"text": "Affordability", "missing": "Nothing on file"},
    "stamp": {"text": "It's late", "missing": "No date"},
    "flag": "Flagged",
}


def assert_worded(result, shares, missing, labels, places):
    """Row by row, with the words that each column has in that row."""
    for row in range(len(missing)):
        words = {
            name: label
            if isinstance(label, str)
            else label["missing" if missing[name][row] else "text"]
            for name, label in labels.items()
        }
        found, own = ({k: v[row : row + 1] for k, v in each.items()} for each in (result, shares))
        explained.assert_reasons(found, own, places, words)


def with_gaps(kind="binary"):
    case = zoo.case(kind)
    rows = zoo.frame(60, seed=3).astype({"stamp": float})
    gaps = np.random.default_rng(0).random((60, 3)) < 0.3
    rows.iloc[:, :3] = rows.iloc[:, :3].mask(gaps)
    return zoo.Case(case.booster, rows, case.options)


@explaining
def test_a_missing_value_has_its_own_words(engine):
    case, options = with_gaps(), {"reasons": 3, "reason_labels": WORDS}
    result = case.score(engine, **options)
    assert_worded(result, explained.contributions(case), case.rows.isna(), WORDS, 3)
    assert {"Nothing on file", "Affordability"} <= set(result["reason_1"])


@on("duck", "postgres")
def test_the_words_in_a_view_that_keeps_all_columns(engine):
    case = with_gaps()
    engine.load("features", case.table)
    run_all(engine, case, statement="view", keep="*", reasons=2, reason_labels=WORDS)
    assert list(scores(engine))[:5] == [*case.rows, "probability"]
    assert_worded(scores(engine), explained.contributions(case), case.rows.isna(), WORDS, 2)


@explaining
def test_rows_that_differ_only_in_what_was_imputed(engine):
    rows = zoo.frame(300, seed=0)[["price", "ratio"]]
    model = make_pipeline(
        SimpleImputer(strategy="constant", fill_value=2.0),
        xgboost.XGBClassifier(n_estimators=3, max_depth=2, n_jobs=1),
    ).fit(rows, rows.ratio.fillna(2) > 0)
    labels = {"ratio": {"text": "Too high", "missing": "Not given"}, "price": "Price"}
    pair = pd.DataFrame({"price": 9.0, "ratio": [np.nan, 2.0, -3.0]})
    engine.load("features", zoo.Case(None, pair).table)
    options = {"reasons": 1, "reason_labels": labels, "explain_where": "probability > 0.5"}
    sql = xgb2sql.to_sql(model, data=rows, dialect=engine.dialect, keep="id", **options)
    assert list(zoo.by_id(engine.run(sql))["reason_1"]) == ["Not given", "Too high", None]


def test_a_feature_of_your_own_code_is_missing_where_any_of_its_columns_is(duck):
    def prepare(rows):
        age = pd.to_numeric(rows.age, errors="coerce").fillna(0)
        return pd.DataFrame({"burden": (rows.price / rows.ratio).fillna(0), "age": age})

    rows = with_gaps().rows[["price", "ratio"]].assign(age=["?", *map(str, range(59))])
    rows.loc[::4, "age"] = "?"
    features = prepare(rows)
    model = xgboost.XGBRegressor(n_estimators=4, max_depth=2, n_jobs=1)
    model.fit(features, (features.burden.abs() < 9) * 2.0 + (features.age < 20))
    labels = {name: {"text": name, "missing": f"no {name}"} for name in features}
    predictor = xgb2sql.compile(model, prepare=prepare, data=rows, reasons=2, reason_labels=labels)
    duck.load("features", zoo.Case(None, rows.astype({"age": "category"})).table)
    result = zoo.by_id(duck.run(predictor.sql(keep="id", verify=True)))
    shares = explained.contributions(zoo.Case(model.get_booster(), features))
    missing = pd.DataFrame({"burden": rows.isna().any(axis=1), "age": rows.age == "?"})
    assert_worded(result, shares, missing, labels, 2)
    assert {"burden", "no burden", "age", "no age"} <= set(result["reason_1"])


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("sentinel", {"dialect": "bigquery"}),
        ("multiclass", {"dialect": "postgres", "contributions": True}),
        ("linear", {"dialect": "spark", "keep": "*"}),
        ("categorical", {"reason_labels": WORDS | {"city": {"missing": "Flagged"}}}),
        ("long_binary", {"max_bytes": 24_000}),
    ],
)
def test_verify_passes(kind, options):
    case = zoo.case(kind)
    report = xgb2sql.verify(
        case.booster, reasons=3, **{"reason_labels": WORDS} | options, **case.options
    )
    assert report.ok, report


def test_the_wrong_words_fail_both_checks(duck, monkeypatch):
    booster, options = zoo.case("binary").booster, {"reasons": 2, "reason_labels": WORDS}
    assert duck.run(*xgb2sql.verification_sql(booster, **options))["mismatches"] == [0]
    monkeypatch.setattr(stages, "_is_missing", lambda *_: "FALSE")
    assert not xgb2sql.verify(booster, **options).ok
    assert duck.run(*xgb2sql.verification_sql(booster, **options))["mismatches"] != [0]


@pytest.mark.parametrize(
    ("label", "words"),
    [({"txt": "a"}, "Did you mean 'text'"), ({"missing": 1}, "some words"), ({}, "some words")],
)
def test_bad_words(saved, label, words):
    with pytest.raises(xgb2sql.Xgb2SqlError, match=words):
        xgb2sql.compile(saved(), reasons=1, reason_labels={"price": label})


def test_columns_without_words_get_a_note(cli, saved):
    Path("some.json").write_text(json.dumps({"price": "Dear", "ratio": {"missing": "None"}}))
    Path("all.json").write_text(json.dumps(WORDS))
    flags = saved(), "--reasons", 1, "--reason-labels"
    assert "no words for 'ratio', 'stamp', 'flag'" in cli(*flags, "some.json").stderr
    assert cli(*flags, "all.json").stderr == ""


@pytest.mark.parametrize(
    ("condition", "right"),
    [
        ("predicted_class = 'bad'", "down"),
        ("predicted_class <> 'bad'", "up"),
        ("0.2 > probability", "down"),
        ("NOT probability BETWEEN 0 AND 0.4", "up"),
        ("points < 500", "up"),
        ("band IN ('A', 'B')", "down"),
        ("band IS NULL AND margin > 1", "up"),
        ("band = 'B'", None),
        ("probability > 0.9 OR probability < 0.1", None),
    ],
)
def test_a_direction_that_leads_away_from_the_chosen_rows_gets_a_note(cli, saved, condition, right):
    flags = "--class-labels", "bad,good", "--points", "600,50,20", "--bands", "A:510,B:480"
    flags = saved(), *flags, "--margin", "--reasons", 1, "--explain-where", condition
    for direction, given in ("up", ()), ("down", ("--reason-direction", "down")):
        notes = cli(*flags, *given).stderr
        assert notes == "" if right in (direction, None) else f"--reason-direction {right}" in notes


def test_compile_gives_the_notes_and_refusals_at_once(saved):
    with pytest.warns(xgb2sql.Note, match="reason_direction='down'"):
        xgb2sql.compile(saved(), reasons=1, explain_where="predicted_class = 0")
    with pytest.raises(xgb2sql.Xgb2SqlError, match="does nothing without"):
        xgb2sql.compile(saved(), reason_labels=WORDS)


def test_a_label_that_no_row_can_have_gets_a_note(cli, saved):
    flags = "--class-labels", "good,bad", "--reasons", 1, "--explain-where"
    assert "Did you mean 'bad'?" in cli(saved(), *flags, "predicted_class = 'Bad'").stderr


@pytest.fixture
def explaining_file(cli, saved):
    """A saved predictor whose file of words is gone, and the options that made it."""
    Path("words.json").write_text(json.dumps(WORDS))
    options = {"reasons": 2, "reason_direction": "down", "explain_where": "probability < 0.5"}
    xgb2sql.compile(saved(), reason_labels="words.json", **options).save("p.json")
    Path("words.json").unlink()
    return options | {"reason_labels": WORDS}


def test_the_options_are_saved(cli, saved, explaining_file):
    assert json.loads(Path("p.json").read_text())["xgb2sql_predictor"] == 2
    assert cli("p.json").stdout == xgb2sql.to_sql(saved(), **explaining_file)
    assert "pred_contribs" in cli("verify", "p.json").stdout
    assert "reason_2" in cli("inspect", "p.json").stdout
    xgb2sql.compile("p.json", reasons=3).save("q.json")
    three = xgb2sql.to_sql(saved(), **explaining_file | {"reasons": 3})
    assert cli("q.json").stdout == cli("p.json", "--reasons", 3).stdout == three


def test_saved_options_can_be_left_out(cli, refused, saved, explaining_file):
    assert "--reasons 0" in refused("p.json", "--dialect", "sqlite")
    assert cli("p.json", "--reasons", 0).stdout == cli(saved()).stdout
    xgb2sql.compile("p.json", reasons=0).save("q.json")
    assert json.loads(Path("q.json").read_text())["xgb2sql_predictor"] == 1
    predictor = xgb2sql.compile(saved(), contributions=True, explain_where="probability > 0.5")
    assert predictor.sql(contributions=False) == xgb2sql.to_sql(saved())
    query = {"label": "y", "dialect": "sqlite"}
    assert predictor.calibration_sql(**query) == xgb2sql.calibration_sql(saved(), **query)


def test_a_rollback_in_dbt_is_one_file(cli, saved, explaining_file):
    Path("dbt_project.yml").write_text("name: shop\n")
    flags = "dbt", "--name", "scores"
    cli(*flags, "p.json", "--ref", "features", "--dialect", "duckdb")
    shutil.copy(macro := next(Path().rglob("score_scores.sql")), "before")
    assert "reason_2" in macro.read_text()
    assert "no longer has reasons" in cli(*flags, "--model", saved()).stderr
    assert "reason_2" not in macro.read_text()
    cli(*flags, "--model", "p.json")
    assert macro.read_text() == Path("before").read_text()

    xgb2sql.compile(saved(), **explaining_file).write_dbt(name="scores")
    assert macro.read_text() == Path("before").read_text()
    assert cli("dbt", "--check").exit_code == 0
