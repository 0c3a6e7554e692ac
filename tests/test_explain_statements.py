"""Explanations in each kind of statement, and in models too large for one."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import xgb2sql
from benchmarks import workloads
from tests import zoo
from tests.conftest import explaining
from tests.explained import assert_contributions, assert_reasons, contributions
from tests.test_explain import WORDS
from tests.zoo import by_id

BOTH = {"contributions": True, "reasons": 2}


def run_all(engine, case, **options):
    statements = xgb2sql.to_statements(
        case.booster, **case.settings(engine, name="scores", **BOTH, **options)
    )
    for statement in statements:
        engine.run(statement)
    return statements


def assert_explained(result, case, labels=None):
    assert_contributions(by_id(result), contributions(case))
    assert_reasons(by_id(result), contributions(case), 2, labels)


def few_rows(kind):
    case = zoo.case(kind)
    return zoo.Case(case.booster, case.rows[70:100], case.options)


@pytest.mark.parametrize("statement", ["table", "view"])
@explaining
def test_a_table_and_a_view(engine, statement):
    case = few_rows("binary")
    engine.load("loaded", case.table)
    engine.run("CREATE TABLE features AS SELECT * FROM loaded")
    keep = "*" if statement == "view" and engine.dialect != "snowflake" else "id"
    table = "shop.features" if engine.dialect == "bigquery" else None
    run_all(engine, case, statement=statement, keep=keep, table=table)
    assert_explained(engine.run("SELECT * FROM scores"), case)


@pytest.mark.slow
@pytest.mark.xdist_group("postgres")
def test_a_function_explains_one_applicant(postgres):
    case = few_rows("multiclass")
    postgres.load("features", case.table)
    run_all(postgres, case, statement="function", keep=(), reason_labels=WORDS)
    called = "SELECT id, found.* FROM features, scores(price, ratio, stamp, flag) AS found"
    assert_explained(postgres.run(called), case, WORDS)


@pytest.mark.slow
@pytest.mark.xdist_group("postgres")
def test_postgres_reads_the_terms_once_and_a_filtered_view_explains_only_its_rows(postgres):
    case = few_rows("binary")
    postgres.load("features", case.table)
    run_all(postgres, case, statement="view")
    plan = postgres.run("EXPLAIN (ANALYZE, FORMAT JSON) SELECT * FROM scores WHERE id < 3")

    def loops(node, kind):
        own = [node["Actual Loops"]] if node["Node Type"] == kind else []
        return own + [n for child in node.get("Plans", ()) for n in loops(child, kind)]

    top = plan["QUERY PLAN"][0][0]["Plan"]
    assert loops(top, "Function Scan") == [1]
    assert set(loops(top, "Aggregate")) == {3}


@explaining
def test_terms_that_do_not_fit_go_into_tables_which_are_then_dropped(engine):
    case = few_rows("long_forest")
    engine.load("features", case.table)
    with pytest.warns(xgb2sql.Note, match="parts"):
        statements = run_all(engine, case, statement="table", max_bytes=54_000)
    assert max(len(statement.encode()) for statement in statements) <= 54_000
    assert sum("UNION ALL" in statement for statement in statements) == 1
    assert any("-- Part 2" in statement for statement in statements)
    assert_explained(engine.run("SELECT * FROM scores"), case)
    assert engine.tables() == {"features", "scores"}


@pytest.mark.filterwarnings("ignore::xgb2sql.Note")
def test_a_table_of_terms_that_is_not_whole_gives_no_explanations(duck):
    case = few_rows("long_forest")
    duck.load("features", case.table)
    settings = case.settings(duck, name="scores", statement="table", max_bytes=54_000, **BOTH)
    first, *others = xgb2sql.to_statements(case.booster, **settings)
    for statement in first.replace(";\n", " LIMIT 5"), *others:
        duck.run(statement)
    assert set(duck.run("SELECT * FROM scores")["contribution_price"]) == {None}


@pytest.mark.filterwarnings("ignore::xgb2sql.Note")
def test_a_table_with_the_terms_of_another_model_gives_no_explanations(duck):
    case = few_rows("long_forest")
    duck.load("features", case.table)
    settings = case.settings(duck, name="scores", statement="table", max_bytes=54_000, **BOTH)
    first, *others = xgb2sql.to_statements(case.booster, **settings)
    duck.run(first)
    (table,) = duck.tables() - {"features"}
    duck.run(f"UPDATE {table} SET xgb_part_version = 'of an earlier run'")
    for statement in others:
        duck.run(statement)
    assert set(duck.run("SELECT * FROM scores")["contribution_price"]) == {None}


def test_one_statement_that_is_too_large_is_refused_with_its_size(refused, saved):
    message = refused("compile", saved("long_forest"), "--reasons", 2, "--max-bytes", 50_000)
    assert "allows 50,000" in message
    assert "--as table" in message


@pytest.mark.slow
@pytest.mark.xdist_group("bigquery")
def test_the_medium_workload_is_one_bigquery_statement(bigquery):
    case = zoo.Case(workloads.medium().booster, workloads.medium().rows[:1])
    bigquery.load("features", case.table)
    with pytest.warns(xgb2sql.Note, match="compact"):
        (statement,) = run_all(bigquery, case, statement="table")
    assert len(statement.encode()) <= 1_024_000
    assert_explained(bigquery.run("SELECT * FROM scores"), case)


@pytest.mark.slow
@pytest.mark.xdist_group("spark")
def test_spark_plans_a_filter_on_the_scores_of_30_features(spark):
    rows = workloads.medium().rows[:20]
    case = zoo.Case(workloads.medium().booster[:3], rows)
    spark.load("features", case.table)
    result = spark.run(f"SELECT * FROM ({case.sql(spark, **BOTH)}) WHERE probability > 0.01")
    assert_explained(result, case)


@pytest.mark.slow
def test_the_example():
    example = Path(__file__).parent.parent / "examples/reasons.py"
    printed = subprocess.check_output([sys.executable, example], text=True)
    assert len(re.findall(r"^  \d\. [A-Z].* \(\+\d\.\d\d\)$", printed, re.M)) == 4
