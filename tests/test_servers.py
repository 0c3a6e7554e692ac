"""What older and hosted servers do differently. `make older` runs this on the oldest releases."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import sqlglot
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from sqlglot import exp
from xgboost import XGBRegressor

import xgb2sql
from tests import zoo
from tests.conftest import on
from tests.test_clickhouse import one_of
from tests.test_dbt_files import rendered
from tests.test_nightly import first
from tests.test_statements import run_all, scores
from tests.test_tables import REFRESH
from tests.test_trino import Athena
from tests.zoo import assert_close, by_id

INCREMENTAL = {"materialized": "incremental", "unique_key": "id", "scored_at": True}


@pytest.fixture
def project(cli):
    Path("dbt_project.yml").write_text("name: shop\n")


@on("spark")
def test_a_kept_text_with_a_line_break_stays_one_row(engine):
    case, notes = first(zoo.case("regression"), 2), ["two\nlines", "a\x01b"]
    engine.load("features", case.table.append_column("note", pa.array(notes)))
    run_all(engine, case, statement="table", keep=["id", "note"])
    assert list(scores(engine)["note"]) == notes


BLIND_TO_CASE = {
    "duckdb": "CREATE TABLE features AS SELECT id, x COLLATE NOCASE AS x FROM loaded",
    "postgres": "CREATE COLLATION blind (provider = icu, locale = 'und-u-ks-level2', "
    "deterministic = false); CREATE TABLE features AS SELECT id, x COLLATE blind FROM loaded",
}


@on("duck", "postgres")
@pytest.mark.parametrize("labels", [["a", "b", "A"], ["a ", "b ", "A "]], ids=["text", "padded"])
@pytest.mark.parametrize("options", [{}, {"reasons": 1}], ids=["scores", "reasons"])
def test_a_collation_that_is_blind_to_case_changes_no_score(engine, labels, options):
    case = one_of(labels)
    engine.load("loaded", case.table)
    engine.run(BLIND_TO_CASE[engine.dialect])
    assert engine.run(f"SELECT COUNT(*) AS n FROM features WHERE x = '{labels[0]}'") == {"n": [2]}
    result = by_id(engine.run(case.sql(engine, **options)))
    assert_close({name: result[name] for name in case.expected()}, case.expected())


def test_duckdbs_default_collation_changes_no_score(duck):
    duck.run("SET default_collation = 'nocase'")
    case = one_of(["a", "b", "A"])
    assert_close(case.score(duck), case.expected())


@on("bigquery")
def test_bigquery_compares_labels_without_a_collation(engine):
    """ZetaSQL cannot give a column one, so this shows only that FORMAT keeps each label."""
    case = one_of(["a", "é", "A", "🙂"])
    assert r"FORMAT('\u0025s', CAST(x AS STRING))" in case.sql(engine)
    assert_close(case.score(engine), case.expected())
    assert xgb2sql.verify(case.booster, dialect="bigquery", **case.options)


@on("postgres")
def test_a_product_that_underflows_is_zero(engine):
    rows = pd.DataFrame({"x": np.linspace(-2, 2, 50), "y": np.linspace(0, 1, 50)})
    model = make_pipeline(PolynomialFeatures(), XGBRegressor(n_estimators=3))
    model.fit(rows, rows.x**2)
    rows.loc[0, "x"] = 1e-200
    engine.load("features", pa.table({"id": rows.index, **rows}))
    sql = xgb2sql.to_sql(model, dialect="postgres", keep="id")
    assert_close(by_id(engine.run(sql)), {"prediction": model.predict(rows)})


@on("clickhouse")
def test_an_incremental_dbt_model_with_the_time(engine, project):
    case = first(zoo.case("regression"), 20)
    xgb2sql.write_dbt(
        case.booster, name="scores", ref="features", **case.settings(engine, **INCREMENTAL)
    )
    engine.load("features", case.table[:15])
    engine.run(f"CREATE TABLE scores ORDER BY () AS {rendered(Path('models/scores.sql'))}")
    engine.load("features", case.table)
    added = engine.run(rendered(Path("models/scores.sql"), stored=["xgb_row_hash"]))
    assert sorted(added["id"]) == [15, 16, 17, 18, 19]


def test_no_statement_renames_two_pairs_of_tables_which_the_cloud_service_refuses():
    options = {"dialect": "clickhouse", "name": "scores", **REFRESH}
    renames = re.findall(
        "(?m)^(?:EXCHANGE|RENAME).*", xgb2sql.to_sql(zoo.case("binary").booster, **options)
    )
    assert renames
    assert not any("," in rename for rename in renames)


@on("mysql")
def test_every_word_that_the_server_reserves_can_name_a_column(engine):
    found = engine.run("SELECT LOWER(word) AS word FROM information_schema.keywords WHERE reserved")
    names = sorted({*found["word"], "manual", "parallel"})
    engine.load("features", pa.table({name: [i] for i, name in enumerate(names)}))
    result = engine.run(xgb2sql.to_sql(zoo.case("no_splits").booster, dialect="mysql", keep=names))
    assert [result[name][0] for name in names] == list(range(len(names)))


@on("trino")
def test_athena_fills_an_iceberg_table_from_a_draft_with_narrower_types(engine, trino_port):
    """Its draft is a Hive table. Here the catalog `memory` stands in, and holds both."""
    athena, case = Athena(trino_port), first(zoo.case("regression"), 5)
    athena.load("loaded", case.table)
    athena.run(
        "CREATE TABLE features AS "
        "SELECT *, TINYINT '1' AS a, SMALLINT '2' AS b, CAST('x' AS CHAR(1)) AS c FROM loaded"
    )
    athena.run(
        "CREATE TABLE scores (id BIGINT, a INTEGER, b INTEGER, c VARCHAR, prediction DOUBLE, "
        "scored_at TIMESTAMP(6))"
    )
    options = {"keep": ["id", "a", "b", "c"], "margin": False, "scored_at": True}
    run_all(athena, case, statement="table", append=True, **options)
    assert list(scores(athena)["b"]) == [2] * 5


@pytest.mark.parametrize(
    ("flags", "text"),
    [
        ("athena --as table --name t", "often expire"),
        ("athena --as table --name t --refresh --class-labels a,b,c-d", "store 'probability_c-d'"),
        (f"athena --as table --name {'t' * 256}", "longer than 255 bytes"),
        ("bigquery --reasons 1", "explain fewer rows with --explain-where"),
        ("bigquery --as table --name t --refresh --keep id", "THEN INSERT (id, probability_0,"),
        ("bigquery --as table --name t --refresh --keep *", "THEN INSERT ROW"),
    ],
    ids=lambda text: text[:30],
)
def test_the_hosted_services_rules(cli, saved, flags, text):
    result = cli(saved("multiclass"), "--dialect", *flags.split())
    assert text in result.stdout + result.stderr


def test_redshift_gets_no_with_inside_a_with_and_hears_of_the_leader_node(project):
    case, options = zoo.case("binary"), {"dialect": "redshift"}
    predictor = xgb2sql.compile(case.booster)
    predictor.write_dbt(name="scores", ref="rows", reference=case.table, **INCREMENTAL, **options)
    (check,) = predictor.verification_sql(**options)
    queries = [
        check,
        predictor.sql(statement="table", name="t", min_rows=1, **options),
        predictor.calibration_sql(label="y", **options),
        predictor.drift_sql(reference=case.table, **options),
        *(rendered(path) for path in Path("models").glob("*.sql")),
        rendered(Path("tests/scores_matches_xgboost.sql")),
    ]
    for statement in sqlglot.parse(";\n".join(queries), read="redshift"):
        for cte in statement.find_all(exp.CTE) if statement else ():
            assert not cte.find(exp.With), cte.alias
    assert "leader node" in check


def test_dbt_trino_merges_from_a_table_and_not_a_view(project):
    booster = zoo.case("binary").booster
    xgb2sql.write_dbt(booster, name="scores", ref="rows", dialect="trino", **INCREMENTAL)
    assert "views_enabled=False" in Path("models/scores.sql").read_text()
