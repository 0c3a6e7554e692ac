"""Ways to score wrongly around the trees. Each is right, or verify fails and says why."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import xgboost

import xgb2sql
from tests import zoo
from tests.test_postgres import wide
from tests.zoo import Case, assert_close, by_id
from xgb2sql.sql.publish import statements

on_postgres = [pytest.mark.slow, pytest.mark.xdist_group("postgres")]


def labelled(labels, name="x"):
    """A model of one text column, and rows with each label."""
    rows = pd.DataFrame({name: pd.Categorical(labels * 20)})
    data = xgboost.DMatrix(rows, rows[name].cat.codes, enable_categorical=True)
    return Case(xgboost.train({}, data, 3), rows, {"categories": {name: sorted(labels)}})


@pytest.mark.parametrize("margin", [False, True])
def test_verify_runs_the_statement_that_is_delivered(monkeypatch, margin):
    honest = statements.users_table

    def swapped(job):
        source = honest(job)
        return replace(source, values={**source.values, 0: source.values[1], 1: source.values[0]})

    monkeypatch.setattr(statements, "users_table", swapped)
    with pytest.raises(xgb2sql.VerificationError):
        xgb2sql.to_sql(zoo.case("binary").booster, verify=True, margin=margin)


@pytest.mark.thorough
@pytest.mark.parametrize("keep", [None, "id", "*"])
@pytest.mark.parametrize(
    "options",
    [{"statement": "view"}, {"statement": "table", "max_bytes": 9000}, {"statement": "function"}],
    ids=["view", "parts", "function"],
)
def test_every_form_of_statement_can_be_verified(options, keep):
    keep = None if options["statement"] == "function" else keep
    booster = zoo.case("multiclass").booster
    assert xgb2sql.verify(booster, dialect="postgres", name="s", keep=keep, **options)


@pytest.mark.parametrize("dialect", ["duckdb", "postgres", "bigquery"])
def test_expected_may_be_named_like_an_output(dialect):
    case, options = zoo.case("binary"), {"expected": "probability", "keep": "*", "dialect": dialect}
    assert xgb2sql.verify(
        case.booster, data=case.rows.assign(probability=case.predict()), **options
    )
    assert not xgb2sql.verify(case.booster, data=case.rows.assign(probability=0.5), **options)


@pytest.mark.parametrize("engine", [pytest.param("postgres", marks=on_postgres)], indirect=True)
@pytest.mark.parametrize("kind", ["CHAR(8)", "TEXT"])
def test_labels_that_the_driver_padded(engine, kind):
    case = labelled(["fixed   ", "partime ", "freelanc"])
    engine.load("loaded", case.table)
    engine.run(f"CREATE TABLE features AS SELECT id, CAST(x AS {kind}) AS x FROM loaded")
    assert engine.run("SELECT x FROM features ORDER BY id")["x"] == list(case.rows.x)
    assert_close(by_id(engine.run(case.sql(engine))), case.expected())
    engine.run(case.sql(engine, statement="function", name="f", keep=()))
    assert_close(by_id(engine.run("SELECT id, f.* FROM features, f(x)")), case.expected())
    assert xgb2sql.verify(case.booster, connection=engine.address, table="features", **case.options)


@pytest.mark.parametrize(
    ("values", "kind", "remedy"),
    [
        ([True, False], "booleans", "CASE WHEN x THEN 'True' WHEN NOT x THEN 'False' END"),
        ([1.0, 2.5], "floats", "CASE x WHEN 1.0 THEN '1.0' WHEN 2.5 THEN '2.5' END"),
    ],
)
def test_labels_made_by_astype_str(values, kind, remedy):
    case, rows = labelled(list(map(str, values))), pd.DataFrame({"x": values * 20})
    with pytest.warns(xgb2sql.Note, match=rf"look like {kind} that went through astype\(str\)"):
        predictor = xgb2sql.compile(case.booster, **case.options)
    report = predictor.verify(data=rows, dialect="postgres")
    assert not report and f"its column holds {kind}" in str(report)
    assert predictor.verify(data=case.rows, dialect="postgres")
    mended = xgb2sql.compile(case.booster, columns={"x": remedy}, **case.options)
    assert mended.verify(data=rows, expected=case.predict(), dialect="postgres")


def test_a_missing_value_that_astype_str_made_a_label():
    case = labelled(["a", "b", "nan"])
    rows = case.rows.astype(object).replace({"nan": None})
    report = xgb2sql.verify(case.booster, data=rows, **case.options)
    assert not report and "training saw the label 'nan'" in str(report)


def test_a_boolean_feature_whose_column_holds_other_numbers(engine):
    rows = zoo.frame(60, seed=0).assign(flag=[0.6, -1, 1, 0, 2, np.nan] * 10)
    case = Case(zoo.case("regression").booster, rows)
    if engine.dialect == "redshift":
        with pytest.raises(engine.Error, match="neither true nor false"):
            case.score(engine)
    else:
        assert_close(case.score(engine), case.expected())


def test_such_a_column_fails_verify_unless_the_scores_are_confirmed():
    case = Case(zoo.case("regression").booster, zoo.frame(60, seed=0).assign(flag=[0, -1] * 30))
    report = xgb2sql.verify(case.booster, data=case.rows)
    assert (report.ok, report.rows_differing) == (False, 0)
    assert "'flag' was a boolean in training, and 30 rows hold other numbers, such as -1" in str(
        report
    )
    assert xgb2sql.verify(case.booster, data=case.rows, expected=case.predict())


def test_a_column_of_mostly_unseen_labels(cli):
    case = labelled(["fixed", "freelance", "partime"], "job")
    options = case.options | {"columns": {"job": "UPPER(job)"}, "data": case.rows}
    report = xgb2sql.verify(case.booster, **options)
    assert not report and "60 of the 60 values of 'job'" in str(report) and "'FIXED'" in str(report)
    with pytest.raises(xgb2sql.VerificationError):
        xgb2sql.to_sql(case.booster, verify=True, **options)

    unseen = xgboost.DMatrix(np.full((60, 1), 99), feature_types=["c"], enable_categorical=True)
    assert xgb2sql.verify(
        case.booster, expected=case.booster.predict(unseen, validate_features=False), **options
    )
    few = case.rows.astype(object).replace({"fixed": "FIXED"})
    assert xgb2sql.verify(case.booster, data=few, **case.options).unseen_labels == {"job": 20}


@pytest.fixture
def ratio_of_integers():
    rows = zoo.frame(60, seed=0).assign(amount=np.arange(60) * 7, parts=4)
    return rows.assign(price=rows.amount / rows.parts).drop(columns="price")


@pytest.mark.parametrize(
    ("dialect", "sql", "right"),
    [
        ("postgres", "amount / parts", False),
        ("postgres", "1.0 * amount / parts", True),
        ("postgres", "CAST(amount AS DOUBLE PRECISION) / parts", True),
        ("bigquery", "amount / parts", True),
        ("sqlite", "amount / parts", False),
        ("sqlite", "CAST(amount AS REAL) / parts", True),
        ("redshift", "amount / parts", False),
    ],
)
def test_a_division_runs_as_the_target_would(ratio_of_integers, recwarn, dialect, sql, right):
    booster, rows = zoo.case("regression").booster, ratio_of_integers
    mine = booster.inplace_predict(rows.assign(price=rows.amount / 4)[booster.feature_names])
    predictor = xgb2sql.compile(booster, columns={"price": sql})
    predictor.sql(dialect=dialect)
    assert any("drops the remainder" in str(note.message) for note in recwarn) != right
    for expected in None, mine:
        report = predictor.verify(data=rows, expected=expected, dialect=dialect)
        assert report.ok == right == ("drops the remainder" not in str(report))


@pytest.mark.parametrize("dialect", ["mysql", "snowflake"])
def test_a_quotient_that_the_engine_rounds_is_noticed(dialect):
    rows = pd.DataFrame({"amount": np.arange(60) % 4, "parts": 3})
    ratio = (rows.amount / rows.parts).to_frame("ratio")
    model = xgboost.XGBRegressor(n_estimators=2).fit(ratio, rows.amount)
    options = {"dialect": dialect, "columns": {"ratio": "amount / parts"}}
    with pytest.warns(xgb2sql.Note, match=r"rounds to \d decimals.*CAST\(amount AS DOUBLE\)"):
        xgb2sql.to_sql(model, **options)
    report = xgb2sql.verify(model, data=rows, **options)
    assert not report and "rounds to" in str(report)
    options["columns"] = {"ratio": "CAST(amount AS DOUBLE) / parts"}
    assert xgb2sql.verify(model, data=rows, **options)


@pytest.mark.parametrize("engine", [pytest.param("postgres", marks=on_postgres)], indirect=True)
def test_a_division_on_the_server(engine, ratio_of_integers):
    engine.load("features", pa.table(ratio_of_integers))
    options = {"connection": engine.address, "table": "features"}
    booster = zoo.case("regression").booster
    assert not xgb2sql.verify(booster, columns={"price": "amount / parts"}, **options)
    assert xgb2sql.verify(booster, columns={"price": "amount / 4.0"}, **options)


@pytest.mark.parametrize("command", ["compile --verify", "dbt --name s --ref f --verify"])
def test_verified_says_what_it_did_not_cover(cli, refused, saved, command):
    Path("dbt_project.yml").write_text("name: shop\n")
    case, start = zoo.case("binary"), [*command.split(), saved()]
    rows = case.rows[:80].assign(mine=case.predict()[:80], secret="4711")
    rows.rename(columns={"price": "cost"}).to_parquet("rows.parquet")
    own = "--data", "rows.parquet", "--expected", "mine"

    said = cli(*start, "--column", "price=nonesuch(y)").stderr
    assert "Verified" in said and "Not covered: generated rows bypass --column for 'price'" in said
    assert "Not covered: whether --column" in cli(*start, "--column", "price=cost", *own[:2]).stderr
    assert "nonesuch" in refused(*start, "--column", "price=nonesuch(cost)", *own)
    assert cli(*start, "--column", "price=cost * 2", *own).exit_code == 1
    covered = cli(*start, "--column", "price=cost", *own)
    assert (covered.exit_code, "Not covered" in covered.stderr) == (0, False)
    assert not any(b"4711'" in path.read_bytes() for path in Path().rglob("*.sql"))


def test_the_checks_that_run_elsewhere_say_so_too(cli, saved):
    Path("dbt_project.yml").write_text("name: shop\n")
    flags = saved(), "--column", "price=cost"
    assert "-- Not covered" in cli("verify", "--emit-sql", *flags).stdout
    assert "parity test does not cover" in cli("dbt", "--name", "s", "--ref", "f", *flags).stderr
    assert "-- Not covered" in Path("tests/s_matches_xgboost.sql").read_text()


def test_yes_and_no_in_a_csv_stay_text_inside_an_expression(tmp_path):
    case = labelled(["no", "yes"])
    rows = case.rows.astype(object).assign(p=case.predict())
    rows.loc[0, "x"] = None
    rows.to_csv(tmp_path / "rows.csv", index=False)
    options = case.options | {"columns": {"x": "COALESCE(x, 'no')"}, "expected": "p"}
    assert xgb2sql.verify(case.booster, data=tmp_path / "rows.csv", **options)


@pytest.mark.parametrize("engine", [pytest.param("postgres", marks=on_postgres)], indirect=True)
def test_1000_features_verify_on_postgres_with_progress(engine):
    case, calls = wide(1000, used=1000), []
    options = {"connection": engine.address, "progress": lambda *call: calls.append(call)}
    assert (report := xgb2sql.verify(case.booster, **options))
    assert len(calls) >= 10 and calls[-1] == (report.rows, report.rows)
    engine.load("features", case.table)
    assert xgb2sql.verify(case.booster, table="features", **options)
