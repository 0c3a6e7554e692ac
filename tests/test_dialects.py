"""What every dialect must get right or refuse, where an engine's habits would mislead."""

import math
import random
import re
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import xgboost

import xgb2sql
from tests import zoo
from tests.conftest import on
from tests.test_statements import run_all, scores
from tests.test_tables import FAILS_MIDWAY, retrained
from tests.test_text import unlabelled
from tests.zoo import Case, assert_close, by_id
from xgb2sql.sql.syntax.dialect import NAMES, load_dialect

LOOK_ALIKE = ["e", "E", "é", "e ", "e  ", "e |", "e|", "", " ", "ss", "ß", "1", "01", "1.0"]


def test_labels_that_look_alike_stay_apart(engine):
    """Every other one is unseen in training."""
    rows = pd.DataFrame({"x": pd.Categorical(LOOK_ALIKE, LOOK_ALIKE)})
    for seen in rows[::2], rows[1::2]:
        data = xgboost.DMatrix(seen, seen.index + 1, enable_categorical=True)
        booster = xgboost.train({"max_depth": 14, "lambda": 0, "max_cat_to_onehot": 99}, data, 1)
        case = Case(zoo.edited(booster, unlabelled), rows, {"categories": {"x": LOOK_ALIKE}})
        assert len(set(case.predict().flat)) == len(seen)
        assert_close(case.score(engine), case.expected())


def test_a_column_that_is_not_there_is_an_error(engine):
    engine.load("features", zoo.case("categorical").table)
    for columns in {"price": "unit price"}, {"city": "home town"}:
        quoted = {k: load_dialect(engine.dialect).identifier(v) for k, v in columns.items()}
        with pytest.raises(engine.Error):
            engine.run(zoo.case("categorical").sql(engine, columns=quoted))


def test_text_that_is_no_number_is_an_error(engine):
    case = zoo.case("regression")
    engine.load("features", case.table.set_column(1, "price", pa.array(["n/a"] * len(case.rows))))
    with pytest.raises(engine.Error):
        engine.run(case.sql(engine))


@on("sqlite", "mysql")
def test_numbers_and_blanks_that_were_imported_as_text(engine):
    case = Case(zoo.case("regression").booster, zoo.frame(200, seed=0))
    texts = ["" if math.isnan(x) else repr(x) for x in case.rows.ratio]
    texts[texts.index("")] = "NaN"
    engine.load("features", case.table.set_column(2, "ratio", pa.array(texts)))
    assert_close(by_id(engine.run(case.sql(engine))), case.expected())


def test_literals_are_read_as_the_very_double(engine):
    rng, dialect = random.Random(0), load_dialect(engine.dialect)
    numbers = [rng.uniform(-1, 1) * 10.0 ** rng.randint(-30, 30) for _ in range(200)]
    literals = (f"{dialect.number(x)} AS x{i}" for i, x in enumerate(numbers))
    assert [x for (x,) in engine.run(f"SELECT {', '.join(literals)}").values()] == numbers


@on("sqlite", "mysql", "redshift_text")
@pytest.mark.parametrize("kind", ["binary", "multiclass", "quantiles"])
def test_each_tree_is_evaluated_once(engine, kind):
    def mark_a_leaf(learner):
        tree = zoo.trees_of(learner)[0]
        tree["split_conditions"][tree["left_children"].index(-1)] = 0.484375

    case = Case(zoo.edited(zoo.case(kind).booster, mark_a_leaf), zoo.case(kind).rows)
    engine.load("features", case.table)
    if engine.dialect == "redshift":
        plan = engine.connection.execute(f"EXPLAIN VERBOSE {case.sql(engine)}").fetchall()
    else:
        form = "FORMAT=TRADITIONAL" * (engine.dialect == "mysql")
        plan = engine.run(f"EXPLAIN {form} {case.sql(engine)}")
        plan = engine.run("SHOW WARNINGS") if form else plan
    assert str(plan).count("0.484375") == 1


@on("sqlite", "mysql")
@pytest.mark.parametrize(
    ("way", "fault"),
    [
        ("replace", {"columns": FAILS_MIDWAY}),
        ("refresh", {"columns": FAILS_MIDWAY}),
        ("refresh", {"keep": ["id", "price"], "margin": False}),
        ("refresh", {"table": "twice"}),
    ],
)
def test_a_client_that_goes_on_after_an_error_loses_nothing(engine, way, fault):
    old, new = zoo.case("regression"), retrained()
    engine.load("features", old.table)
    engine.load("twice", pa.concat_tables([old.table] * 2))
    run_all(engine, old, statement="table")
    engine.run("CREATE UNIQUE INDEX by_id ON scores (id)")
    script = new.sql(engine, statement="table", name="scores", **{way: True}, **fault)
    for statement in script.split(";\n")[:-1]:
        with suppress(engine.Error):
            engine.run(statement)
    engine.connection.commit()
    assert_close(scores(engine), old.expected())


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    ("options", "is_able", "remedy"),
    [
        ({"reasons": 1}, lambda d: d.row_key, "no contributions or reasons for"),
        ({"keep": "*"}, lambda d: d.keeps_all_by != "no way", "name each with"),
    ],
)
def test_what_a_dialect_cannot_do_is_refused_by_name(name, options, is_able, remedy):
    dialect, booster = load_dialect(name), zoo.case("binary").booster
    if is_able(dialect):
        assert "SELECT" in xgb2sql.to_sql(booster, dialect=name, **options)
    else:
        with pytest.raises(xgb2sql.Xgb2SqlError, match=remedy) as refusal:
            xgb2sql.to_sql(booster, dialect=name, **options)
        assert dialect.title in str(refusal.value)


def test_a_name_that_only_sqlglot_reserves():
    case = zoo.case("binary").renamed(["drop", "b", "c", "d"])
    with pytest.raises(xgb2sql.Xgb2SqlError, match=r"at 'drop'.*quote"):
        xgb2sql.verify(case.booster, dialect="postgres")
    assert xgb2sql.verify(case.booster, dialect="postgres", quote="columns")


@pytest.mark.thorough
def test_sqlite_takes_bushy_trees_deeper_than_its_parser(sqlite):
    rows = zoo.frame(30_000, seed=0)
    data = xgboost.DMatrix(rows, np.random.default_rng(0).normal(size=len(rows)))
    booster = xgboost.train({"max_depth": 40, "lambda": 0}, data, 1)
    case = Case(booster, rows[:200])
    assert xgb2sql.inspect(booster, dialect="sqlite").splits > 20_000
    assert_close(case.score(sqlite), case.expected())


def test_sqlite_reads_every_threshold_exactly(sqlite):
    rng, number = random.Random(0), load_dialect("sqlite").number
    numbers = [rng.random() * 10.0 ** rng.randint(-8, 12) for _ in range(30_000)]
    assert sqlite.run(f"VALUES ({'), ('.join(map(number, numbers))})")["column1"] == numbers


def test_sqlite_heeds_neither_a_columns_collation_nor_double_quotes(sqlite):
    case = zoo.case("categorical")
    sqlite.load("loaded", case.table)
    sqlite.run(
        "CREATE VIEW features AS SELECT id, price, ratio, stamp, flag, store, "
        "REPLACE(city, 'Oslo', 'OSLO') COLLATE NOCASE AS city FROM loaded"
    )
    exact = case.sql(sqlite, table="loaded", columns={"city": "REPLACE(city, 'Oslo', 'Bergen')"})
    assert sqlite.run(case.sql(sqlite)) == sqlite.run(exact) != case.score(type(sqlite)())
    with pytest.raises(sqlite.Error, match="no such column: home town"):
        sqlite.run(case.sql(sqlite, columns={"city": '"home town"'}))


@pytest.mark.parametrize("way", ["replace", "refresh"])
def test_sqlite_leaves_temporary_and_attached_tables_alone(sqlite, way):
    case = zoo.case("regression")
    sqlite.load("features", case.table)
    sqlite.run("ATTACH ':memory:' AS other")
    for schema in "temp", "other":
        sqlite.run(f"CREATE TABLE {schema}.scores AS SELECT 1 AS theirs")
    run_all(sqlite, case, statement="table", **{way: True})
    assert_close(by_id(sqlite.run("SELECT * FROM main.scores")), case.expected())
    for schema in "temp", "other":
        assert sqlite.run(f"SELECT * FROM {schema}.scores") == {"theirs": [1]}


def test_verify_finds_a_fault_that_only_sqlite_has(monkeypatch):
    wrong = vars(load_dialect("sqlite", "auto"))
    monkeypatch.setitem(wrong, "is_nan", "{0} = CAST('NaN' AS REAL)")
    assert not xgb2sql.verify(zoo.case("binary").booster, dialect="sqlite")


@on("mysql")
def test_mysql_with_another_character_set_and_without_backslash_escapes(engine):
    case = zoo.case("categorical")
    engine.load("features", case.table)
    engine.run("SET NAMES latin1, sql_mode = 'NO_BACKSLASH_ESCAPES,ANSI,TRADITIONAL'")
    assert_close(by_id(engine.run(case.sql(engine))), case.expected())


@on("mysql")
def test_mysql_reads_the_number_of_an_enum_and_not_its_position(engine):
    case = Case(
        zoo.case("regression").booster, zoo.frame(40, seed=0).assign(price=[90.0, 5.0] * 20)
    )
    engine.load("features", case.table.set_column(1, "price", pa.array(["90", "5"] * 20)))
    engine.run("ALTER TABLE features MODIFY price ENUM('5', '90')")
    assert_close(by_id(engine.run(case.sql(engine))), case.expected())


@on("sqlite", "mysql", "redshift_text")
def test_rows_that_a_key_refuses_leave_nothing_to_commit(engine):
    old = zoo.case("regression")
    engine.load("features", old.table)
    run_all(engine, old, statement="table")
    engine.run("CREATE UNIQUE INDEX by_id ON scores (id)")
    engine.load("features", pa.concat_tables([old.table] * 2))
    with pytest.raises(engine.Error):
        run_all(engine, retrained(), statement="table", refresh=True)
    engine.connection.commit()
    assert_close(scores(engine), old.expected())


def test_rows_of_a_type_that_sqlite_refuses_leave_the_old_ones(sqlite):
    case = zoo.case("regression")
    sqlite.load("features", case.table.set_column(0, "id", pa.array(["A1"] * len(case.rows))))
    sqlite.run("CREATE TABLE scores (id INTEGER PRIMARY KEY, prediction, margin)")
    sqlite.run("INSERT INTO scores VALUES (0, 2, 3)")
    with pytest.raises(sqlite.Error, match="datatype mismatch"):
        run_all(sqlite, case, statement="table", refresh=True)
    sqlite.connection.commit()
    assert scores(sqlite) == {"prediction": [2], "margin": [3]}


@pytest.mark.parametrize("way", ["replace", "refresh"])
def test_sqlite_cascades_to_no_other_table(sqlite, way):
    case = zoo.case("regression")
    sqlite.load("features", case.table)
    sqlite.run(
        "PRAGMA foreign_keys = ON;\nCREATE TABLE scores (id PRIMARY KEY, prediction, margin);\n"
        "CREATE TABLE calls (id REFERENCES Scores ON DELETE CASCADE);\n"
        "INSERT INTO scores VALUES (0, 2, 3);\nINSERT INTO calls VALUES (0)"
    )
    with pytest.raises(sqlite.Error, match="Another table would lose rows"):
        run_all(sqlite, case, statement="table", **{way: True})
    sqlite.connection.commit()
    assert (sqlite.run("SELECT * FROM calls"), scores(sqlite)["margin"]) == ({"id": [0]}, [3])


@on("mysql")
def test_mysql_reads_bits_and_names_a_column_without_numbers(engine):
    case = zoo.case("regression")
    engine.load("features", case.table)
    engine.run("ALTER TABLE features MODIFY flag BIT")
    assert_close(by_id(engine.run(case.sql(engine))), case.expected())
    with pytest.raises(engine.Error, match="not a number in price: abc"):
        engine.run(case.sql(engine, columns={"price": "'abc'"}))


@on("mysql")
def test_mysql_refreshes_without_cascading(engine):
    case = zoo.case("regression")
    engine.load("features", case.table)
    run_all(engine, case, statement="table")
    engine.run(
        "ALTER TABLE scores ADD PRIMARY KEY (id); CREATE TABLE calls (id BIGINT, FOREIGN KEY (id) "
        "REFERENCES scores (id) ON DELETE CASCADE); INSERT INTO calls VALUES (1)"
    )
    with pytest.raises(engine.Error, match="another table refers to it"):
        run_all(engine, retrained(), statement="table", replace=True)
    engine.run("SET sql_safe_updates = ON")
    run_all(engine, retrained(), statement="table", refresh=True)
    assert engine.run("TABLE calls") == {"id": [1]}
    assert_close(scores(engine), retrained().expected())


# From the Amazon Redshift Database Developer Guide, none of them for the leader node alone.
IN_REDSHIFT = set(
    "ABS CAST CHR COALESCE COLLATE COUNT EXP FLOOR FNV_HASH GETDATE GREATEST LEAST LN LOWER MAX "  # noqa: SIM905
    "MD5 MIN NULLIF ROW_NUMBER RTRIM SQRT SUBSTRING SUM TRIM VARCHAR".split()
)


@pytest.mark.parametrize("kind", ["categorical", "multiclass", "linear"])
def test_redshift_gets_only_functions_from_its_manual(kind, tmp_path):
    case, options = zoo.case(kind), {"dialect": "redshift"}
    predictor = xgb2sql.compile(case.booster, **case.options)
    (tmp_path / "dbt_project.yml").write_text("name: shop\n")
    dbt = {"materialized": "incremental", "unique_key": "id", "scored_at": True, "ref": "rows"}
    predictor.write_dbt(name="s", project_dir=tmp_path, reference=case.table, **dbt, **options)
    texts = [
        predictor.sql(statement="table", name="s", refresh=True, **options),
        predictor.calibration_sql(label="y", **options),
        *(file.read_text() for file in tmp_path.glob("*/**/*.sql")),
    ]
    called = set(re.findall(r"\b([A-Z][A-Z_\d]+)\(", "".join(texts)))
    assert {"EXP", "FNV_HASH", "GETDATE"} < called <= IN_REDSHIFT
    assert not re.search(r"\b(VALUES|LATERAL|IS TRUE|AS TEXT)\b", "".join(texts))
