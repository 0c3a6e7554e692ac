"""What is particular to Trino and Athena: the size of generated code, plans, and statements."""

import re
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import xgb2sql
from benchmarks import workloads
from tests import engines, zoo
from tests.conftest import on
from tests.test_statements import run_all, scores
from tests.test_tables import REFRESH, retrained
from tests.zoo import Case, assert_close, by_id

on_trino = on("trino")


class Athena(engines.Trino):
    """Not Athena: its text on Trino, which has no backticks."""

    dialect = "athena"

    def run(self, sql):
        assert len(sql.encode()) <= 262_144
        assert not re.search(r'DROP TABLE.*"|ALTER TABLE|OR REPLACE TABLE', sql)
        return super().run(sql.replace("`", '"') if "DROP TABLE" in sql else sql)


@pytest.fixture
def athena(trino_port):
    return Athena(trino_port)


def wide_rows(columns):
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(300, columns))).add_prefix("x")
    return rows, rows.sum(axis=1)


@on_trino
@pytest.mark.filterwarnings("ignore:.*gblinear")
@pytest.mark.parametrize(
    "params", [{"colsample_bytree": 0.02, "eta": 0.01}, {"booster": "gblinear", "eta": 0.01}]
)
def test_more_features_than_one_method_holds(engine, params):
    rows, labels = wide_rows(700)
    case = Case(xgboost.train(params, xgboost.DMatrix(rows, labels), 100), rows[:10])
    assert len(case.booster.get_score()) > 500
    assert_close(case.score(engine), case.expected())


@on_trino
def test_a_pipeline_that_requires_many_columns(engine):
    rows, labels = wide_rows(300)
    model = xgboost.XGBRegressor(n_estimators=2)
    pipeline = make_pipeline(StandardScaler(), model).fit(rows, labels)
    table = Case(model.get_booster(), rows[:3].assign(x299=[0, 1, np.inf])).table
    engine.load("features", table)
    result = by_id(engine.run(xgb2sql.to_sql(pipeline, dialect="trino", keep="id")))
    wanted = pipeline.predict(rows[:2].assign(x299=[0, 1]))
    assert result["prediction"] == [*(pytest.approx(x, abs=1e-5) for x in wanted), None]


@on_trino
def test_more_labels_than_one_array_takes(engine, monkeypatch):
    monkeypatch.setattr("xgb2sql.passes.labels.MAX_LISTED", 10**6)  # or they would be looked up
    rng, labels = np.random.default_rng(0), [f"shop {i}" for i in range(600)]
    rows = pd.DataFrame({"shop": pd.Categorical(labels, labels)})
    data = xgboost.DMatrix(rows, rng.normal(size=600), enable_categorical=True)
    case = Case(xgboost.train({"max_cat_to_onehot": 1, "max_cat_threshold": 600}, data, 2), rows)
    assert case.sql(engine).count("'shop ") > 254
    assert_close(case.score(engine), case.expected())


@on_trino
@pytest.mark.parametrize("kind", ["binary", "multiclass", "regression"])
def test_a_filter_on_a_view_reaches_the_table_and_repeats_no_tree(engine, kind):
    case = zoo.case(kind)
    engine.load("features", case.table)
    run_all(engine, case, statement="view")
    score = next(iter(case.expected()))
    query = f"SELECT * FROM scores WHERE id = 7 AND {score} > 0.1"
    (plan,) = engine.run(f"EXPLAIN {query}")["Query Plan"]
    outputs = 3 if kind == "multiclass" else 1
    assert plan.count("transform(") == outputs
    assert re.search(r'ScanFilter.*"?id"? = BIGINT \'7\'', plan)
    assert "json_parse" not in plan  # the trees are read once, not for each row


@on_trino
def test_replace_runs_again_after_a_run_that_stopped_at_any_statement(engine):
    case, options = zoo.case("regression"), {"statement": "table", "replace": True}
    engine.load("features", case.table)
    statements = run_all(engine, case, **options)
    for stop in range(len(statements) - 4, len(statements) - 1):
        for statement in statements[:stop]:
            engine.run(statement)
        assert engine.tables() & {"scores", "scores_xgb2sql_old"}
        run_all(engine, case, **options)
    assert_close(scores(engine), case.expected())
    assert engine.tables() == {"features", "scores"}


@on_trino
def test_replace_loses_no_rows_to_a_client_that_goes_on_after_an_error(engine):
    case = zoo.case("regression")
    engine.load("features", case.table)
    run_all(engine, case, statement="table")
    script = case.sql(engine, statement="table", name="scores", replace=True, table="absent")
    for statement in script.split(";\n")[:-1]:
        with suppress(engine.Error):
            engine.run(statement)
    assert_close(scores(engine), case.expected())


@on_trino
def test_a_table_without_merge_keeps_its_rows(engine):
    old = zoo.case("regression")
    engine.load("features", old.table)
    for case in old, retrained():
        with pytest.raises(engine.Error, match="does not support modifying"):
            run_all(engine, case, **REFRESH)
        assert_close(scores(engine), old.expected())


@on_trino
def test_the_medium_workload_is_one_query_on_athena(engine, athena):
    workload = workloads.medium()
    case = Case(workload.booster, workload.rows[:200])
    assert_close(case.score(athena), case.expected())


@on_trino
def test_athena_replaces_a_table_in_parts_whose_name_needs_quotes(engine, athena):
    case = zoo.case("long_categorical")
    athena.load("features", case.table)
    options = {"statement": "table", "name": "1st", "replace": True}
    options["max_bytes"] = len(case.sql(athena)) * 2 // 3
    statements = xgb2sql.to_statements(case.booster, **case.settings(athena, **options))
    assert sum("-- Part" in statement for statement in statements) > 1
    for statement in statements * 2:
        athena.run(statement)
    assert_close(by_id(athena.run('SELECT * FROM "1st"')), case.expected())
    assert athena.tables() == {"features", "1st"}


@on_trino
def test_athena_refreshes_a_table_that_exists_and_keeps_its_partitions(engine, trino_port):
    athena, old, new = Athena(trino_port, "iceberg"), zoo.case("regression"), retrained()
    athena.load("features", old.table)
    with pytest.raises(athena.Error, match="scores' does not exist"):
        run_all(athena, old, **REFRESH)
    athena.run(
        "CREATE TABLE scores (id BIGINT, prediction DOUBLE, margin DOUBLE) "
        "WITH (partitioning = ARRAY['bucket(id, 2)'])"
    )
    athena.run("INSERT INTO scores VALUES (1, 0, 0), (1, 0, 0), (NULL, NULL, NULL)")
    run_all(athena, new, **REFRESH)
    assert_close(scores(athena), new.expected())
    assert "bucket(id, 2)" in str(athena.run("SHOW CREATE TABLE scores"))
    assert athena.tables() == {"features", "scores"}


@pytest.mark.parametrize("kind", ["multiclass", "categorical", "linear", "sentinel"])
@pytest.mark.parametrize("dialect", ["trino", "athena"])
def test_verify_reads_the_arrays_back(kind, dialect):
    case = zoo.case(kind)
    assert xgb2sql.verify(case.booster, dialect=dialect, **case.options)


@pytest.mark.parametrize(
    ("dialect", "needs"), [("trino", "takes MERGE"), ("athena", "Iceberg table that you have")]
)
def test_refresh_says_what_table_it_needs(cli, saved, dialect, needs):
    result = cli(saved(), "--dialect", dialect, "--as", "table", "--name", "t", "--refresh")
    assert needs in result.stderr
