"""verify, calibration and drift in the user's own database, through each engine's real driver."""

import sqlite3
import sys
from contextlib import closing
from functools import cache
from itertools import islice
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import sqlalchemy
import xgboost
from sklearn.metrics import brier_score_loss, log_loss, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import xgb2sql
from tests import engines, zoo
from tests.conftest import on
from tests.test_calibration import RATES, as_columns, labelled, rebalanced, table_by_numpy
from tests.test_drift import as_table, assert_figures, shifted
from xgb2sql.sql.syntax.dialect import load_dialect
from xgb2sql.sql.trees.cases import TreeWriter
from xgb2sql.verification import connected

pytestmark = pytest.mark.filterwarnings("ignore:pandas only supports SQLAlchemy")
with_a_driver = on("duck", "sqlite", "postgres", "mysql", "trino", "spark", "clickhouse")


@pytest.fixture
def connection(engine):
    if engine.dialect != "clickhouse":
        yield engine.session if engine.dialect == "spark" else engine.connection
        return
    import chdb.dbapi

    with closing(chdb.dbapi.connect(str(engine.folder / "data"))) as opened:
        opened.cursor().execute("USE shop")
        yield opened


def as_training_reads(connection, sql):
    if hasattr(connection, "createDataFrame"):
        return pd.DataFrame([row.asDict() for row in connection.sql(sql).collect()])
    cursor = connection.cursor()
    cursor.execute(sql)
    return pd.DataFrame(list(cursor.fetchall()), columns=[c[0] for c in cursor.description])


class Spy:
    """A driver that we do not know, which records what it is asked to run."""

    def __init__(self, connection):
        self.real, self.statements = connection, []

    def cursor(self):
        spy, cursor = self, self.real.cursor()

        class Cursor:
            def execute(self, sql):
                spy.statements.append(sql)
                cursor.execute(sql)

            def __getattr__(self, name):
                return getattr(cursor, name)

        return Cursor()


@with_a_driver
def test_generated_rows_and_a_table(engine, connection):
    case = zoo.case("categorical")
    predictor = xgb2sql.compile(case.booster, **case.options)
    report = predictor.verify(connection=connection)
    assert report.ok and report.leaves_reached == report.leaves_reachable, report
    assert f"the {engine.dialect} SQL, on your" in report.method

    engine.load("price", case.table)  # named like a column
    report = predictor.verify(connection=connection, table="price", sample=90)
    assert (report.ok, report.rows) == (True, 90), report
    assert engine.tables() == {"price"}


@on("duck", "postgres")
@pytest.mark.parametrize("table", [None, "features"])
def test_a_wrong_leaf_is_found_behind_a_saturated_probability(
    engine, connection, monkeypatch, table
):
    case, honest = zoo.case("hinge"), TreeWriter.leaf
    engine.load("features", case.table)
    monkeypatch.setattr(TreeWriter, "leaf", lambda self, value: honest(self, value + 1e-4))
    report = xgb2sql.verify(case.booster, connection=connection, table=table)
    assert not report and report.worst[0].column == "margin"


@on("duck", "sqlite", "postgres", "mysql", "clickhouse")
def test_a_model_in_parts(engine, connection):
    """Where the engine has a limit, the table can show only how its columns are read."""
    case = zoo.case("long_multiclass")
    engine.load("features", case.table)
    options = {"connection": connection, "max_bytes": 24_000}
    report = xgb2sql.verify(case.booster, table="features", sample=50, **options)
    assert report.ok and any("parts" in note for note in report.notes), report
    if engine.dialect in ("mysql", "clickhouse"):
        assert "too large for one query" in report.not_covered[0]
        assert "generated rows" in report.method and "reads 50 rows of features" in report.method
        with pytest.raises(xgb2sql.Xgb2SqlError, match="too large for one query"):
            xgb2sql.verify(case.booster, table="features", expected="id", **options)
    else:
        assert report.rows == 50 and "too large" not in str(report)


@on("duck", "postgres", "spark")
@pytest.mark.parametrize("table", [None, "features"])
def test_explanations(engine, connection, table):
    case = zoo.case("binary")
    engine.load("features", case.table)
    options = {"reasons": 1, "explain_where": "predicted_class = 1", "table": table, "sample": 40}
    report = xgb2sql.verify(case.booster[:2], connection=connection, **options)
    assert report.ok and "against pred_contribs" in report.method, report


@on("duck", "postgres")
@pytest.mark.parametrize("options", [{"keep": "*"}, {"statement": "view", "name": "v"}], ids=str)
def test_other_shapes_of_the_query_with_the_users_own_predictions(engine, connection, options):
    case = zoo.case("binary")
    engine.load("features", case.table.append_column("mine", pa.array(case.predict()[:, 0])))
    options = {**options, "connection": connection, "table": "features", "expected": "mine"}
    assert xgb2sql.verify(case.booster, **options)
    assert not xgb2sql.verify(case.booster, columns={"price": "price + 1"}, **options)


@on("duck", "sqlite")
def test_the_sample_is_of_the_rows_that_meet_where(engine, connection):
    case = zoo.case("binary")
    engine.load("t", case.table)
    options = {"connection": connection, "table": "t", "sample": 50}
    assert xgb2sql.verify(case.booster, where="t.id BETWEEN 60 AND 69", **options).rows == 10
    with pytest.raises(xgb2sql.Xgb2SqlError, match="no rows that meet `where`"):
        xgb2sql.verify(case.booster, where="id < 0", **options)


def test_the_queries_are_few_and_only_read(sqlite, monkeypatch):
    monkeypatch.setattr(connected, "MIN_ROW_BYTES", 0)
    monkeypatch.setitem(connected.MAX_QUERIES_ON, "sqlite", 2)
    case, spy = zoo.case("binary"), Spy(sqlite.connection)
    report = xgb2sql.verify(case.booster, connection=spy, dialect="sqlite")
    assert report.ok and f"on {report.rows} of the" in report.method, report
    assert report.leaves_reached == report.leaves_reachable
    assert [sql[:4] for sql in spy.statements] == ["WITH"] * 2

    sqlite.load("features", case.table)
    spy.statements.clear()
    assert xgb2sql.verify(case.booster, connection=spy, dialect="sqlite", table="features")
    assert len(spy.statements) == 1


@on("clickhouse")
def test_no_query_passes_the_servers_limit(engine, connection):
    rows = zoo.frame(3000, seed=0)
    data = xgboost.DMatrix(rows, np.random.default_rng(0).random(3000))
    booster, spy = xgboost.train({"max_depth": 6, "nthread": 1}, data, 100), Spy(connection)
    assert xgb2sql.verify(booster, connection=spy, dialect="clickhouse")
    assert 200_000 < max(len(sql.encode()) for sql in spy.statements) <= 262_144


def with_prices_in_4_bytes(engine, connection):
    """A pipeline that is fitted on what the driver returns, and those rows."""
    prices = np.random.default_rng(0).integers(100, 160, 300) / 10 + 0.09
    engine.load("sales", pa.table({"price": pa.array(prices, pa.float32())}))
    rows = as_training_reads(connection, "SELECT price FROM sales")
    model = xgboost.XGBRegressor(n_estimators=4, n_jobs=1)
    return make_pipeline(StandardScaler(), model).fit(rows, np.sin(rows.price * 9)), rows


def remedy_in(report):
    (line,) = [problem for problem in report.problems if "Mend it with" in problem]
    return eval(f"dict({line.partition('Mend it with ')[2]})")


@on("postgres", "mysql", "trino", "clickhouse")
def test_a_4_byte_float_fails_and_the_named_remedy_mends_it(engine, connection):
    pipeline, _ = with_prices_in_4_bytes(engine, connection)
    options = {"connection": connection, "table": "sales"}
    report = xgb2sql.verify(pipeline, **options)
    assert report.rows_differing and "4-byte floats" in report.problems[0], report
    assert f"the score of {report.rows_differing} of 300 rows" in report.problems[0]

    remedy = remedy_in(report)
    assert xgb2sql.verify(pipeline, **options, **remedy)
    sql = xgb2sql.to_sql(pipeline, dialect=engine.dialect, table="sales", keep="price", **remedy)
    scored = as_training_reads(connection, sql.strip().removesuffix(";"))
    np.testing.assert_allclose(scored.prediction, pipeline.predict(scored[["price"]]), atol=1e-5)


@on("duck", "spark")
def test_a_driver_that_widens_4_byte_floats_as_the_sql_does(engine, connection):
    pipeline, _ = with_prices_in_4_bytes(engine, connection)
    assert xgb2sql.verify(pipeline, connection=connection, table="sales")


@on("postgres")
def test_a_saved_pipeline_says_what_it_cannot_judge_and_still_finds_that(engine, connection, cli):
    pipeline, rows = with_prices_in_4_bytes(engine, connection)
    xgb2sql.compile(pipeline).save("saved.json")
    command = "verify", "saved.json", "--connection", engine.address, "--table"
    failed = cli(*command, "sales")
    assert failed.exit_code == 1
    assert "--column 'price=CAST(CAST(price AS TEXT) AS DOUBLE PRECISION)'" in failed.stdout

    engine.load("doubles", pa.Table.from_pandas(rows))
    passed = cli(*command, "doubles")
    assert passed.exit_code == 0 and "reads 300 rows of doubles" in passed.stdout
    assert "Not covered: the scores of the rows of doubles. A saved predictor" in passed.stdout


def test_a_saved_pipeline_notices_labels_that_it_does_not_know(sqlite, tmp_path):
    xgb2sql.compile(on_grades()).save(tmp_path / "saved.json")
    sqlite.load("t", pa.table({"grade": ["A", "B", "C", "a"]}))
    report = xgb2sql.verify(tmp_path / "saved.json", connection=sqlite.connection, table="t")
    assert not report and "3 of the 4 values of 'grade'" in report.problems[0]


@cache
def on_grades():
    rows = pd.DataFrame({"grade": ["a", "b", "c"] * 10})
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    return make_pipeline(encoder, xgboost.XGBRegressor(n_estimators=2)).fit(rows, [5, 0, 1] * 10)


def prepared(rows):
    amount = pd.to_numeric(rows.amount, errors="coerce")
    return pd.DataFrame({"month": pd.to_datetime(rows.day).dt.month, "amount": amount})


@on("duck", "sqlite", "postgres", "mysql")
def test_timestamps_and_numbers_stored_as_text(engine, connection, tmp_path):
    days = pd.date_range("2024-01-01 08:00", periods=60, freq="5D")
    listed = ", ".join(f"('{day}', '{i * 7 % 60}.5')" for i, day in enumerate(days))
    engine.run("CREATE TABLE t (day TIMESTAMP, amount VARCHAR(9))")
    engine.run(f"INSERT INTO t VALUES {listed}, (NULL, 'n/a')")
    rows = as_training_reads(connection, "SELECT * FROM t")
    features = prepared(rows)
    model = xgboost.XGBRegressor(n_estimators=3).fit(features, features.fillna(0).prod(axis=1))
    predictor = xgb2sql.compile(model, prepare=prepared, data=rows)
    assert predictor.verify(connection=connection)
    report = predictor.verify(connection=connection, table="t")
    assert (report.ok, report.rows) == (True, 61), report

    predictor.save(tmp_path / "saved.json")
    report = xgb2sql.verify(tmp_path / "saved.json", connection=connection, table="t")
    assert report.ok and "reads 61 rows of t" in report.method, report


@on("postgres")
def test_a_padded_text_fails_and_the_named_remedy_mends_it(engine, connection):
    engine.run("CREATE TABLE t (grade CHAR(3)); INSERT INTO t VALUES ('a'), ('b'), ('c')")
    report = xgb2sql.verify(on_grades(), connection=connection, table="t")
    assert not report and "'a  ' has spaces at its end" in str(report)
    assert xgb2sql.verify(on_grades(), connection=connection, table="t", **remedy_in(report))


def test_a_collation_that_survives_the_cast_is_named(duck, monkeypatch):
    monkeypatch.setitem(vars(load_dialect("duckdb", "auto")), "read_text", "CAST({0} AS TEXT)")
    duck.run("CREATE TABLE t (grade TEXT COLLATE NOCASE); INSERT INTO t VALUES ('A'), ('b'), ('c')")
    options = {"connection": duck.connection, "table": "t"}
    report = xgb2sql.verify(on_grades(), **options)
    assert not report and "'A' is no known label, but the column's collation" in str(report)
    assert xgb2sql.verify(on_grades(), columns={"grade": "grade COLLATE C"}, **options)


@on("mysql")
def test_a_value_that_is_no_number_in_python(engine, connection):
    engine.load("t", zoo.case("binary").table.drop_columns("flag"))
    engine.run("ALTER TABLE t ADD flag BIT(1) DEFAULT 1")
    with pytest.raises(xgb2sql.Xgb2SqlError, match="takes 'flag' as a number, and the driver"):
        xgb2sql.verify(zoo.case("binary").booster, connection=connection, table="t")


@with_a_driver
def test_calibration(engine, connection):
    case, y = labelled("binary", count=150)
    engine.load("t", case.table.append_column("y", pa.array(y, mask=np.arange(150) < 10)))
    options = {"connection": connection, "table": "t", "label": "y", "bins": 6, "top": 200}
    result = xgb2sql.calibrate(case.booster, **options, **RATES)
    raw, y, (curve,) = case.predict()[10:, 0], y[10:], result.curves
    assert (result.rows, result.rows_without_label) == (140, 10)
    zoo.assert_close(as_columns(result), table_by_numpy(rebalanced(raw), y, 6, raw))
    for found, p in (curve.metrics, rebalanced(raw)), (curve.metrics_unadjusted, raw):
        wanted = [brier_score_loss(y, p), log_loss(y, p), roc_auc_score(y, p)]
        assert [found.brier_score, found.log_loss, found.auc] == pytest.approx(wanted, abs=1e-6)
    assert curve.top.actual == pytest.approx(y.sum())


@with_a_driver
def test_drift(engine, connection):
    then, now, expected = shifted()
    engine.load("t", now.table)
    options = {"connection": connection, "table": "t", **then.options}
    drift = xgb2sql.measure_drift(then.booster, reference=then.table, **options)
    assert_figures(as_table(drift), expected)
    assert drift.rows == 120


class StandIn:
    """A DB-API connection around an engine that stands in for a cloud warehouse."""

    def __init__(self, engine):
        self.engine = engine

    def execute(self, sql):
        self.description = self.engine.run(sql)
        self.rows = zip(*self.description.values(), strict=True)

    def fetchmany(self, size):
        return list(islice(self.rows, size))


@on("bigquery", "redshift_text", "snowflake_text")
def test_the_queries_for_cloud_warehouses_on_their_stand_ins(engine):
    case, y = labelled("binary", count=40)
    engine.load("t", case.table.append_column("y", pa.array(y)))
    predictor, there = xgb2sql.compile(case.booster[:2]), {"connection": StandIn(engine)}
    assert predictor.verify(**there, dialect=engine.dialect)
    there |= {"dialect": engine.dialect, "table": "t"}
    assert predictor.verify(**there)
    if engine.dialect != "redshift":  # which has no explanations
        assert predictor.verify(**there, reasons=1, sample=5)
    here = predictor.calibrate(data=case.rows.assign(y=y), label="y", top=9)
    assert str(predictor.calibrate(**there, label="y", top=9)) == str(here)
    assert predictor.drift(**there, reference=case.rows, max_psi=0).ok


@pytest.fixture
def files(cli, saved):
    """The same table in a file of SQLite's and one of DuckDB's, and the model."""
    case, y = labelled("binary", count=50)
    for engine in engines.SQLite("shop.db"), engines.DuckDB("shop.duckdb"):
        with closing(engine.connection):
            engine.load("t", case.table.append_column("y", pa.array(y)))
            engine.load("empty", case.table.append_column("y", pa.array(y))[:0])
    case.rows.to_parquet("then.parquet")
    return saved()


COMMANDS = {"verify": "OK", "calibration --label y": "AUC", "drift --reference then.parquet": "psi"}


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("url", ["sqlite:///shop.db", "duckdb:///shop.duckdb"])
def test_each_command_on_a_file(cli, refused, files, command, url):
    start = *command.split(), files, "--connection", url
    result = cli(*start, "--table", "t")
    assert result.exit_code == 0 and COMMANDS[command] in result.stdout
    assert "50 rows" in result.stdout
    assert "empty has no rows" in refused(*start, "--table", "empty")
    assert "nonesuch" in refused(*start, "--table", "nonesuch")
    assert "--data" in refused(*start, "--data", "then.parquet")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("sqlite:///typo.db", "names no file"),
        ("sqlite:///shop.db --dialect mysql", "an address of sqlite"),
        ("sqlite:///then.parquet --table t", "not a database"),
        ("nonesuch://me:hunter2@127.0.0.1/shop", "Say with --dialect"),
        ("nonesuch://me:hunter2@127.0.0.1/shop --dialect mysql", "lacks the driver"),
        ("mysql+nonesuch://me:x@hunter2@127.0.0.1/shop", "write @ as %40"),
        ("mysql+nonesuch://me:hunter2/shop", "is not a URL"),
    ],
)
def test_bad_addresses(refused, files, flags, message):
    said = refused("verify", files, "--connection", *flags.split())
    assert message in said and "hunter2" not in said
    assert not Path("typo.db").exists()


def test_a_url_without_sqlalchemy(refused, saved, monkeypatch):
    monkeypatch.setitem(sys.modules, "sqlalchemy", None)
    assert "pip install sqlalchemy" in refused("verify", saved(), "--connection", "mysql+none://")


def test_what_is_no_connection_and_a_driver_that_we_do_not_know(sqlite):
    booster = zoo.case("binary").booster
    with pytest.raises(xgb2sql.Xgb2SqlError, match=r"is a dict\. Give an open DB-API"):
        xgb2sql.verify(booster, connection={"password": "hunter2"})
    with pytest.raises(xgb2sql.Xgb2SqlError, match="Say with `dialect`"):
        xgb2sql.verify(booster, connection=Spy(sqlite.connection))


def url_of(engine, user=None):
    if engine.dialect == "mysql":
        return f"mysql+pymysql://{user or 'root'}@/shop?unix_socket={engine.socket}"
    if engine.dialect == "trino":
        return f"trino://tests@127.0.0.1:{engine.connection.port}/memory/shop"
    return engine.address.replace("://postgres", f"+psycopg://{user or 'postgres'}")


@on("postgres", "mysql", "trino")
def test_a_sqlalchemy_url(engine, cli, saved):
    engine.load("t", zoo.case("binary").table)
    result = cli("verify", saved(), "--connection", url_of(engine), "--table", "t")
    assert result.exit_code == 0 and f"the {engine.dialect} SQL, on your" in result.stdout


@on("postgres", "mysql")
def test_a_password_is_hidden_even_where_the_server_repeats_it(engine, refused, saved):
    said = refused("verify", saved(), "--connection", url_of(engine, "hunter%2F2:hunter%2F2"))
    assert "***" in said and "hunter" not in said


def test_sqlalchemys_own_objects(files):
    made = sqlalchemy.create_engine("sqlite:///shop.db", poolclass=sqlalchemy.NullPool)
    assert xgb2sql.verify(files, connection=made, table="t").rows == 50
    with made.connect() as opened:
        opened.exec_driver_sql("DELETE FROM t WHERE id >= 20")
        assert xgb2sql.verify(files, connection=opened, table="t").rows == 20
        assert opened.exec_driver_sql("SELECT COUNT(*) FROM t").scalar() == 20


def test_uncommitted_rows_stay_uncommitted_and_rows_may_be_dicts(files):
    with closing(sqlite3.connect("shop.db")) as connection:
        connection.row_factory = lambda cursor, row: dict(sqlite3.Row(cursor, row))
        connection.execute("DELETE FROM t WHERE id >= 20")
        assert xgb2sql.verify(files, connection=connection, table="t").rows == 20
        connection.rollback()
        assert xgb2sql.verify(files, connection=connection, table="t").rows == 50


def test_duckdbs_temporary_tables_are_seen():
    case = zoo.case("binary")
    with duckdb.connect() as connection:
        connection.register("registered", case.table)
        assert xgb2sql.verify(case.booster, connection=connection, table="registered")
        assert connection.execute("SELECT 1").fetchall() == [(1,)]


@on("postgres")
@pytest.mark.parametrize("autocommit", [False, True])
def test_a_postgres_session_is_left_as_it_was_even_after_an_error(engine, autocommit):
    import psycopg

    case = zoo.case("binary")
    engine.load("t", case.table)
    with closing(psycopg.connect(engine.address, autocommit=autocommit)) as connection:
        assert xgb2sql.verify(case.booster, connection=connection, table="t")
        assert connection.info.transaction_status.name == "IDLE"

        with connection.transaction(force_rollback=True):
            connection.execute("SET LOCAL jit = on; DELETE FROM t WHERE id >= 20")
            assert xgb2sql.verify(case.booster, connection=connection, table="t").rows == 20
            with pytest.raises(xgb2sql.Xgb2SqlError, match='"nonesuch" does not exist'):
                xgb2sql.verify(case.booster, connection=connection, table="nonesuch")
            assert connection.execute("DELETE FROM t").rowcount == 20
            assert connection.execute("SHOW jit").fetchone() == ("on",)
    assert len(engine.run("TABLE t")["id"]) == len(case.rows)


@on("postgres")
def test_only_the_models_columns_need_a_grant(engine):
    case = zoo.case("binary")
    engine.load("t", case.table)
    with engine.connection.transaction(force_rollback=True):
        engine.run("CREATE ROLE analyst; GRANT USAGE ON SCHEMA public TO analyst")
        engine.run("GRANT SELECT (price, ratio, stamp, flag) ON t TO analyst; SET ROLE analyst")
        assert xgb2sql.verify(case.booster, connection=engine.connection, table="t")
