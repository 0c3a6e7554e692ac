"""Labels and names reach the engine as they are, whatever client carries the SQL."""

import re
import subprocess

import pandas as pd
import pytest
import sqlalchemy
import xgboost

import xgb2sql
from tests import zoo
from tests.conftest import on
from tests.zoo import assert_close, by_id
from xgb2sql.sql.syntax.dialect import NAMES

LABELS = ["Köln", "50%", "%(x)s", ":name", "a :b", "a\\:b", "R&&D", "&x's\\", "Łódź 😀\n", "10:30"]
CLASSES = ["Köln", "5% :up", "R&&D"]


@pytest.fixture(scope="module")
def case():
    """Each label decides a class."""
    rows = pd.DataFrame({"city": pd.Categorical(LABELS * 3)})
    data = xgboost.DMatrix(rows, rows.city.cat.codes % 3, enable_categorical=True)
    settings = zoo.MULTI | {"num_class": 3, "min_child_weight": 0, "max_cat_to_onehot": 99}
    labels = {"city": list(rows.city.cat.categories)}
    booster = xgboost.train(settings | {"max_depth": 4}, data, 1)
    return zoo.Case(zoo.edited(booster, unlabelled), rows, {"categories": labels})


def unlabelled(learner):
    learner["gradient_booster"]["model"].pop("cats", None)


def assert_scored(result, case):
    expected = case.expected()
    assert result["predicted_class"] == [CLASSES[i] for i in expected["predicted_class"]]
    for i, label in enumerate(CLASSES):
        assert_close({"p": result[f"probability_{label}"]}, {"p": expected[f"probability_{i}"]})


def test_escaped_labels_mean_the_same(engine, case):
    columns = {"city": "NULLIF(city, 'a% :b & ö')"}
    sql = case.sql(engine, columns=columns)
    assert not re.search(r"[%&]|(?<![\w:]):\w|\\:", re.sub("--.*", "", sql))
    assert_close(case.score(engine, columns=columns), case.expected())


@pytest.mark.parametrize("dialect", NAMES)
def test_verify_reads_them_back(case, dialect):
    assert xgb2sql.verify(case.booster, dialect=dialect, class_labels=CLASSES, **case.options)


@on("postgres")
@pytest.mark.parametrize("encoding", ["WIN1252", "SJIS"])
def test_any_client_encoding(engine, case, encoding, monkeypatch):
    monkeypatch.setenv("PGCLIENTENCODING", encoding)
    engine.load("größe", case.table.rename_columns(["id", "Städte"]))
    options = {"table": "Größe", "columns": {"city": '"Städte"'}, "class_labels": CLASSES}
    options |= case.options | {"quote": "never"}
    target = {"statement": "table", "name": "ergebnis_ü", "refresh": True}
    subprocess.run(
        ["psql", "-X", "-v", "ON_ERROR_STOP=1", engine.address],
        input=case.sql(engine, **options | {"table": "größe", "quote": "auto"}, **target).encode(),
        check=True,
    )
    assert_scored(by_id(engine.run("TABLE ergebnis_ü")), case)
    report = xgb2sql.verify(case.booster, connection=engine.address, **options)
    assert (report.ok, report.rows) == (True, 30)
    assert xgb2sql.verify(case.booster, connection=engine.address, **case.options)


@on("postgres")
@pytest.mark.parametrize("statement", ["table", "function"])
def test_clients_that_look_for_parameters(engine, case, statement):
    engine.load("features", case.table)
    options = {"statement": statement, "name": "scores", "class_labels": CLASSES, "replace": True}
    sql = case.sql(engine, **options, keep="id" if statement == "table" else ())
    read = "TABLE scores" if statement == "table" else "SELECT * FROM features, scores(city)"
    engine.connection.execute(sql, {"unused": 1})
    assert_scored(by_id(engine.run(read)), case)

    address = engine.address.replace("postgresql:", "postgresql+psycopg:")
    with sqlalchemy.create_engine(address, poolclass=sqlalchemy.NullPool).begin() as connection:
        connection.execute(sqlalchemy.text(sql))
        select = case.sql(engine, class_labels=CLASSES)
        assert_scored(by_id(pd.read_sql(select, connection).to_dict("list")), case)
    assert_scored(by_id(engine.run(read)), case)


@on("postgres")
def test_every_keyword_can_name_a_functions_argument(engine):
    words = engine.run("SELECT word FROM pg_get_keywords() WHERE catcode = 'C'")["word"]
    assert {"time", "position", "interval"} < set(words)
    for start in range(0, len(words), 4):
        names = (words * 2)[start : start + 4]
        case = zoo.case("binary").renamed([names[0].title(), *names[1:]])
        engine.run(case.sql(engine, statement="function", name=names[0], keep=(), quote="never"))
        arguments = ", ".join(f'"{name}" => NULL' for name in names)
        assert engine.run(f'SELECT * FROM public."{names[0]}"({arguments})')["probability"][0] > 0
