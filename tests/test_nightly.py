"""Runs that repeat: --where, --append, --scored-at and --min-rows, and two runs that overlap."""

import copy
import threading
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import product

import pyarrow as pa
import pytest

import xgb2sql
from tests import zoo
from tests.conftest import ENGINES, on, skip_if_refused
from tests.engines.common import OLDER
from tests.test_statements import limit_for_parts, run_all, scores
from tests.test_tables import FAILS_MIDWAY, REFRESH, retrained
from tests.zoo import assert_close, by_id

APPEND = {"statement": "table", "append": True}


def first(case, count):
    return zoo.Case(case.booster, case.rows[:count], case.options)


def script(engine, case, **options):
    return xgb2sql.to_statements(case.booster, **case.settings(engine, name="scores", **options))


def stored(engine):
    return engine.run("SELECT * FROM scores")


@pytest.mark.parametrize("keep", ["id", "*"])
def test_where_chooses_the_rows(engine, keep):
    skip_if_refused(engine, keep)
    if OLDER and (engine.dialect, keep) == ("spark", "*"):
        pytest.skip("--keep '*' needs Spark 4, as a note says")
    case = zoo.case("regression")
    engine.load("features", case.table)
    where = "features.id < 20 OR id = 20 -- so 21 rows"
    result = by_id(engine.run(case.sql(engine, where=where, table="features", keep=keep)))
    assert_close({k: result[k] for k in ("prediction", "margin")}, first(case, 21).expected())


@on("duck", "postgres", "sqlite", "mysql", "clickhouse")
@pytest.mark.parametrize("statement", ["view", "table"])
def test_rows_that_where_leaves_out_cannot_stop_the_query(engine, statement):
    case = zoo.case("regression")
    engine.load("features", case.table.append_column("prediction", case.table["id"]))
    where = "prediction < 50"  # the source's column, and not the score
    run_all(engine, case, statement=statement, where=where, columns=FAILS_MIDWAY)
    assert sorted(stored(engine)["id"]) == list(range(50))


@on("duck", "postgres", "mysql", "clickhouse", "bigquery")
def test_all_four_in_a_model_of_several_parts(engine):
    case = first(zoo.case("long_multiclass"), 30)
    engine.load("features", case.table)
    limit = limit_for_parts(case, engine) * 2 // 3
    for where in "id < 10", "id >= 10":
        options = {"where": where, "min_rows": 10, "scored_at": True, "max_bytes": limit}
        statements = run_all(engine, case, **APPEND, **options)
    assert any("-- Part 2" in statement for statement in statements)
    assert max(len(statement.encode()) for statement in statements) <= limit
    result = scores(engine)
    assert None not in list(result.pop("scored_at"))
    assert_close(result, case.expected())
    assert engine.tables() == {"features", "scores"}


def test_append_creates_the_table_and_then_adds_to_it(engine):
    case = first(zoo.case("regression"), 60)
    engine.load("features", case.table)
    run_all(engine, case, **APPEND, where="id < 25")
    failing = {"price": "IF(id = 50, RAISE_ERROR('x'), 1)"}  # in Spark 3.5 a bad cast is NULL
    with pytest.raises(engine.Error):
        run_all(
            engine, case, **APPEND, columns=failing if engine.dialect == "spark" else FAILS_MIDWAY
        )
    with pytest.raises(engine.Error):
        run_all(engine, case, **APPEND, keep=["id", "price"], margin=False)
    run_all(engine, case, **APPEND, where="id >= 25")
    assert_close(scores(engine), case.expected())
    again = "".join(run_all(engine, case, **APPEND))
    assert Counter(stored(engine)["id"]) == dict.fromkeys(range(60), 2)
    assert {name for name in engine.tables() if name in again} == {"features", "scores"}


def test_refresh_with_scored_at_and_min_rows(engine):
    old, new = first(zoo.case("regression"), 20), first(retrained(), 20)
    options = {**REFRESH, "min_rows": 20, "scored_at": True, "model_version": "v1"}
    engine.load("features", old.table)
    run_all(engine, old, **options)
    for where, count in ("id > 0", 19), ("id < 0", 0):
        with pytest.raises(engine.Error, match=f"min-rows is 20. Rows scored: {count}"):
            run_all(engine, new, **options, where=where)
    result = stored(engine)
    assert list(result)[-2:] == ["model_version", "scored_at"]
    assert_close({k: by_id(result)[k] for k in old.expected()}, old.expected())

    (time,) = set(result["scored_at"])
    time = datetime.fromisoformat(time) if isinstance(time, str) else time
    time = datetime.fromtimestamp(time, UTC) if isinstance(time, int) else time
    assert abs(time.replace(tzinfo=None) - datetime.now()) < timedelta(days=1)  # in any zone

    run_all(engine, new, **options)
    assert_close({k: scores(engine)[k] for k in new.expected()}, new.expected())


@on(*(name for name in ENGINES if name not in ("spark", "trino")))
@pytest.mark.parametrize("way", ["replace", "refresh", "append"])
def test_an_empty_source_changes_nothing_even_if_the_client_goes_on(engine, way):
    case, options = first(zoo.case("regression"), 20), {"statement": "table", "min_rows": 1}
    engine.load("features", case.table[:0])
    with pytest.raises(engine.Error, match="Rows scored: 0"):
        run_all(engine, case, **options)
    assert "scores" not in engine.tables()
    engine.load("features", case.table)
    run_all(engine, case, **options)

    engine.load("features", case.table[:0])
    failures = 0
    for statement in script(engine, case, **options, **{way: True}):
        pieces = statement.split(";\n")[:-1] if engine.dialect in ("mysql", "sqlite") else None
        for piece in pieces or [statement]:  # as their shells send it
            try:
                engine.run(piece)
            except engine.Error:
                failures += 1
    assert failures
    assert_close(scores(engine), case.expected())
    assert engine.tables() == {"features", "scores"}


@on("duck", "postgres", "mysql")
def test_a_row_without_a_score_does_not_count(engine):
    case = first(zoo.case("regression"), 20)
    engine.load("features", case.table)
    with pytest.raises(engine.Error, match="Rows scored: 5"):
        run_all(engine, case, **REFRESH, min_rows=6, offset="CASE WHEN id < 5 THEN 0 END")


@on("postgres")
def test_jit_is_chosen_for_the_rows_that_where_leaves(engine):
    case = zoo.case("long_forest")
    engine.load("features", case.table)
    (statement,) = run_all(engine, case, statement="table", where="id < 9 AND 'it''s' LIKE '%s'")
    assert statement.count("WHERE id < 9") == 3  # to estimate, to count and to score
    assert len(stored(engine)["id"]) == 9


def take_turns(engine, one, other, first_stop, second_stop):
    """Each runs up to its stop, and then to its end or its first error. Returns who succeeded."""
    going = {"one": one, "other": other}
    turns = [("one", 0, first_stop), ("other", 0, second_stop)]
    for name, start, stop in [*turns, *((name, stop, None) for name, _, stop in turns)]:
        try:
            for statement in going.get(name, [])[start:stop]:
                engine.run(statement)
        except engine.Error:
            del going[name]
    return set(going)


def stops(engine, statements):
    """Every way for two runs to take turns. The slow engines get the riskiest."""
    count = len(statements)
    if engine.dialect in ("spark", "trino", "bigquery"):
        return [(count - 2, 2)]
    if engine.dialect == "clickhouse":  # after filling the twin, and around each exchange
        return [(5, 7), (6, 5), (6, 6), (7, 7), (8, 7), (9, 8), (10, 5), (10, 11), (11, 10)]
    return list(product(range(1, count + 1), repeat=2))


def test_refreshes_that_take_turns_neither_double_nor_lose_rows(engine):
    old, new = first(zoo.case("regression"), 20), first(retrained(), 20)
    engine.load("features", old.table)
    run_all(engine, old, **REFRESH)
    scripts = [(script(engine, case, **REFRESH), case.expected()) for case in (new, old)]
    for number, stop in enumerate(stops(engine, scripts[0][0])):
        statements, expected = scripts[number % 2]
        succeeded = take_turns(engine, statements, statements, *stop)
        assert sorted(stored(engine)["id"]) == list(range(20)), stop
        if len(succeeded) == 2:
            assert_close(scores(engine), expected)
    run_all(engine, new, **REFRESH)
    assert_close(scores(engine), new.expected())
    assert engine.tables() == {"features", "scores"}


def test_appends_of_different_rows_that_take_turns_both_arrive(engine):
    case = first(zoo.case("regression"), 20)
    engine.load("features", case.table)
    one, other = (script(engine, case, **APPEND, where=where) for where in ("id < 5", "id >= 5"))
    assert take_turns(engine, one, other, 2, 2) == {"one", "other"}
    assert_close(scores(engine), case.expected())


def another_session(engine):
    """On the same database. The executors' own constructors would empty it."""
    other = copy.copy(engine)
    other.connection = engine.connect()
    return other


@on("postgres", "redshift_text", "mysql", "trino")
def test_refreshes_at_the_same_moment_neither_double_nor_lose_rows(engine):
    case = zoo.case("regression")
    table = case.table.drop_columns("id").take(list(range(50)) * 40)
    engine.load("features", table.append_column("id", pa.array(range(2000))))
    run_all(engine, case, **REFRESH, where="id < 0")  # in an empty table, no DELETE takes a lock
    statements = script(engine, case, **REFRESH)
    moving = next(i for i, sql in enumerate(statements) if "INSERT" in sql)
    for statement in statements[:moving]:
        engine.run(statement)
    sessions, start = [another_session(engine) for _ in range(2)], threading.Barrier(2)

    def move(session):
        with suppress(engine.Error):
            start.wait()
            session.run(statements[moving])
        session.connection.close()

    threads = [threading.Thread(target=move, args=[session]) for session in sessions]
    for step in threading.Thread.start, threading.Thread.join:
        for thread in threads:
            step(thread)
    assert sorted(stored(engine)["id"]) == list(range(2000))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--append", "--append needs --as table"),
        ("--as table --name t --append --refresh", "Choose one"),
        ("--as table --name t --append --replace", "Choose one"),
        ("--as view --name v --min-rows 1", "needs --as table"),
        ("--as table --name t --min-rows 0", "1 or more"),
        ("--as view --name v --scored-at", "Leave out --scored-at"),
        ("--scored-at --keep Scored_At", "Leave it out of --keep"),
        ("--where=", "--where: '' is not one expression"),
        ("--where=a>1;b", "is not one expression"),
        ("--where=a>1)OR(b", "is not one expression"),
        ("--dialect postgres --as function --name f --where=a>1", "--where"),
    ],
)
def test_refusals(refused, saved, flags, message):
    assert message in refused(saved(), *flags.split())


@pytest.mark.parametrize("dialect", ["duckdb", "sqlite", "postgres", "clickhouse"])
def test_the_new_columns_and_the_filter_do_not_disturb_verify(cli, saved, dialect):
    flags = "--as table --name t --append --scored-at --min-rows 5 --where day=1 --verify"
    assert cli(saved(), "--dialect", dialect, *flags.split()).exit_code == 0
