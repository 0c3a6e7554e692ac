"""A few statements of each kind, for `make older`. The suite runs on the newest releases."""

import pyarrow as pa
import pytest

import xgb2sql
from tests import zoo
from tests.conftest import on
from tests.test_explain_statements import BOTH, assert_explained
from tests.test_nightly import first
from tests.test_statements import limit_for_parts, run_all, scores
from tests.zoo import assert_close

OLDEST = {"spark": "3.5.", "clickhouse": "25.8.", "mysql": "8.4."}


@on(*OLDEST)
def test_the_release_is_the_one_that_is_meant(engine):
    (version,) = engine.run("SELECT version() AS v")["v"]
    assert version.startswith(OLDEST[engine.dialect])


@on(*OLDEST)
def test_a_statement_of_each_kind(engine):
    case = first(zoo.case("categorical"), 40)
    engine.load("loaded", case.table)
    using = {"spark": "USING parquet", "clickhouse": "ORDER BY ()"}.get(engine.dialect, "")
    engine.run(f"CREATE TABLE features {using} AS SELECT * FROM loaded")
    run_all(engine, case, statement="view", replace=True)
    assert_close(scores(engine), case.expected())
    engine.run("DROP VIEW scores")
    for _ in range(2):
        run_all(engine, case, statement="table", replace=True)
    assert_close(scores(engine), case.expected())

    predictor, dialect = xgb2sql.compile(case.booster, **case.options), engine.dialect
    (check,) = predictor.verification_sql(dialect=dialect)
    assert engine.run(check)["mismatches"] == [0]
    drift = engine.run(predictor.drift_sql(dialect=dialect, reference=case.table))
    assert max(drift["psi"]) == pytest.approx(0, abs=1e-9)


@on(*OLDEST)
def test_a_model_in_parts(engine):
    case = first(zoo.case("long_multiclass"), 10)
    engine.load("features", case.table)
    assert run_all(engine, case, statement="table", max_bytes=limit_for_parts(case, engine))[2:]
    assert_close(scores(engine), case.expected())


@on(*OLDEST)
def test_a_calibration_query(engine):
    case = first(zoo.case("binary"), 40)
    engine.load("features", case.table.append_column("y", pa.array([0, 1] * 20)))
    table = engine.run(xgb2sql.calibration_sql(case.booster, dialect=engine.dialect, label="y"))
    assert sum(table["count"]) == 40


@on("spark")
def test_explanations(engine):
    case = first(zoo.case("binary"), 20)
    engine.load("features", case.table)
    assert_explained(engine.run(case.sql(engine, **BOTH)), case)
