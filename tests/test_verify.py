import json
import math
import os
import pty
import re
import subprocess
import sys

import numpy as np
import pyarrow.parquet as pq
import pytest
import xgboost

import xgb2sql
from tests import zoo
from xgb2sql.sql.syntax.dialect import NAMES
from xgb2sql.sql.syntax.query import Query
from xgb2sql.verification import feeds

NUMBER = r"-?\d+\.\d+e-?\d+"
# A boolean's threshold lies just below 1, and moving it a little changes nothing.
THRESHOLD = rf"(?<=[<>=] )(?!0.99999997){NUMBER}(?= THEN [-\dC])"


@pytest.fixture
def sabotage(monkeypatch):
    """Replaces the nth match of a pattern in the SQL that verify runs. Counts the matches."""
    honest = Query.__str__

    def install(pattern, change, nth=0):
        seen = []

        def text(query):
            sql = honest(query)
            seen[:] = list(re.finditer(pattern, sql))
            found = seen[nth]
            return sql[: found.start()] + change(found[0]) + sql[found.end() :]

        monkeypatch.setattr(Query, "__str__", text)
        return seen

    return install


def shifted(amount):
    return lambda literal: f"{float(literal) + amount:.17e}"


@pytest.mark.parametrize("kind", zoo.KINDS)
def test_every_kind_verifies_with_every_leaf_reached(kind):
    report = xgb2sql.verify(zoo.case(kind).booster, **zoo.case(kind).options)
    assert report.ok, report
    assert report.leaves_reached == report.leaves_reachable


@pytest.mark.parametrize("dialect", sorted(set(NAMES) - {"duckdb"}))
def test_other_dialects_are_read_back_even_at_depth_100(dialect):
    report = xgb2sql.verify(zoo.deep().booster, dialect=dialect)
    assert report.ok, report
    where = "in SQLite 3" if dialect == "sqlite" else "read back through sqlglot"
    assert f"the {dialect} SQL, {where}" in report.method


@pytest.mark.parametrize(
    ("pattern", "change"),
    [
        (THRESHOLD, lambda x: f"{math.nextafter(float(x), math.inf):.17e}"),
        (THRESHOLD, lambda x: f"{math.nextafter(float(x), -math.inf):.17e}"),
        (rf"(?<=THEN ){NUMBER}|(?<=ELSE ){NUMBER}", shifted(1e-5)),
        (rf"(?m)(?<=^    ){NUMBER}$", shifted(1e-5)),
    ],
    ids=["threshold up by one double", "threshold down", "leaf", "intercept"],
)
def test_every_single_mistake_is_found(sabotage, pattern, change):
    booster = zoo.case("regression").booster[:2]
    places = sabotage(pattern, change)
    assert not xgb2sql.verify(booster)
    for nth in range(1, len(places)):
        sabotage(pattern, change, nth)
        assert not xgb2sql.verify(booster), places[nth]


@pytest.mark.parametrize("feature", ["price", "ratio", "stamp", "flag"])
def test_a_wrong_missing_direction_is_found(sabotage, feature):
    other = {"'inf'": "'-inf'", "'-inf'": "'inf'"}
    sabotage(rf"'-?inf'(?= AS DOUBLE\)\) AS {feature}_or)", other.get)
    assert not xgb2sql.verify(zoo.case("regression").booster)


@pytest.mark.parametrize(
    ("kind", "pattern", "wrong"),
    [
        ("binary", r"'NaN'(?=.*_or_low)", "'1e99'"),
        ("binary", "THEN 1 ELSE 0", "THEN 0 ELSE 1"),
        ("binary", "EXP.-", "EXP(-1.00001 * "),
        ("multiclass", "THEN 2 END", "THEN 1 END"),
        ("categorical", r"(?<=city_value )(NOT )?IN \(", "IN ('Oslo') AND 'x' IN ("),
        ("sentinel", "BETWEEN", "BETWEEN 1e-9 +"),
    ],
    ids=["NaN", "class", "link", "argmax", "label", "sentinel"],
)
def test_other_mistakes_are_found(sabotage, kind, pattern, wrong):
    sabotage(pattern, lambda _: wrong)
    assert not xgb2sql.verify(zoo.case(kind).booster, **zoo.case(kind).options)


@pytest.mark.parametrize(
    ("scale", "offset", "rounds", "too_much"),
    [(1, 0, 1000, 2e-4), (1e6, 5e6, 50, 20), (1, 5e6, 300, 60), (1e-9, 0, 20, 1e-14)],
    ids=["1000 trees", "millions", "small leaves on millions", "billionths"],
)
def test_the_tolerance_allows_for_float32_and_no_more(sabotage, scale, offset, rounds, too_much):
    rows = zoo.frame(500, seed=0)
    data = xgboost.DMatrix(rows, zoo.signal(rows) * scale + offset)
    booster = xgboost.train({"max_depth": 2, "eta": 0.05, "nthread": 1}, data, rounds)
    assert xgb2sql.verify(booster)
    sabotage(rf"(?m)(?<=^    ){NUMBER}$", shifted(too_much))
    assert not xgb2sql.verify(booster)


def test_a_class_that_differs_by_rounding_is_a_tie():
    def nearly_equal(learner):
        learner["learner_model_param"]["base_score"] = "1E0"
        for tree in zoo.trees_of(learner):  # float32 loses what class 1 gains, and doubles do not
            for node in np.flatnonzero(np.array(tree["left_children"]) == -1):
                tree["split_conditions"][node] = 1e-9 * (tree["id"] % 3 == 1)

    report = xgb2sql.verify(zoo.edited(zoo.case("softmax").booster, nearly_equal))
    assert report.ok
    assert report.ties == report.rows


def test_a_mismatch_exits_1_and_shows_the_worst_rows(cli, saved, sabotage, tmp_path):
    sabotage(rf"(?<=ELSE ){NUMBER}", shifted(0.5))
    result = cli("verify", saved())
    assert result.exit_code == 1
    assert re.search(r"FAILED.*Worst rows:\n  row \d+: margin is .*price=", result.stdout, re.S)

    report = json.loads(cli("verify", saved(), "--json").stdout, parse_constant=pytest.fail)
    assert (report["ok"], len(report["worst"])) == (False, 5)
    assert report["largest_error"] == pytest.approx(0.5, abs=1e-5)

    result = cli(saved(), "--verify", "-o", "out.sql")
    assert (result.exit_code, result.stdout) == (1, "")
    assert not (tmp_path / "out.sql").exists()


@pytest.mark.parametrize("name", ["rows.csv", "rows.parquet", "it's [1] *.csv"])
def test_own_rows_in_batches(tmp_path, monkeypatch, name):
    case, calls = zoo.case("binary"), []
    if name.endswith(".csv"):
        case.rows.to_csv(tmp_path / name, index=False)
    else:
        pq.write_table(case.table, tmp_path / name)
    monkeypatch.setattr(feeds, "MAX_BATCH", 50)
    report = xgb2sql.verify(case.booster, data=tmp_path / name, progress=lambda *c: calls.append(c))
    assert (report.ok, report.rows) == (True, len(case.rows))
    assert calls[0] == (50, report.rows) and calls[-1] == (report.rows, report.rows)


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace(",", ";"),
        lambda text: text.replace(",", "\t"),
        lambda text: text.upper(),
        lambda text: "Export of customers\n\n" + text + "\n\n",
    ],
    ids=["windows", "semicolons", "tabs", "upper case", "title"],
)
def test_csv_as_people_save_it(tmp_path, resave):
    text, booster = zoo.frame(50, seed=3).to_csv(index=False), zoo.case("binary").booster
    (tmp_path / "rows.csv").write_text(text)
    clean = xgb2sql.verify(booster, data=tmp_path / "rows.csv")
    (tmp_path / "rows.csv").write_bytes(resave(text).encode())
    assert xgb2sql.verify(booster, data=tmp_path / "rows.csv") == clean


@pytest.mark.parametrize("name", ["rows.csv", "rows.parquet"])
def test_a_folders_name_is_not_a_column(tmp_path, name):
    rows, booster = zoo.frame(50, seed=3), zoo.case("binary").booster
    rows["mine"] = booster.inplace_predict(rows)
    (path := tmp_path / "price=1" / name).parent.mkdir()
    (rows.to_csv if name.endswith("csv") else rows.to_parquet)(path, index=False)
    assert xgb2sql.verify(booster, data=path, expected="mine")


def test_rows_that_start_like_a_comment_are_kept(tmp_path):
    rows = zoo.frame(50, seed=3).rename(index=lambda i: f"#{i}" if i % 4 else str(i))
    (tmp_path / "rows.csv").write_text("# exported today\n" + rows.to_csv(index_label="id"))
    assert xgb2sql.verify(zoo.case("binary").booster, data=tmp_path / "rows.csv").rows == 50


@pytest.mark.parametrize("value", [3, 0.7, None])
def test_expected_classes_must_be_class_numbers(refused, saved, value):
    zoo.frame(5, seed=3).assign(k=[0, 1, 2, value, 0]).to_csv("rows.csv")
    flags = "--data", "rows.csv", "--expected", "k"
    assert "class numbers, 0 to 2" in refused("verify", saved("multiclass"), *flags)


def test_own_rows_go_through_column_expressions_and_probes_do_not(tmp_path):
    rows, booster = zoo.frame(50, seed=3), zoo.case("binary").booster
    rows["mine"] = booster.inplace_predict(rows)
    rows.assign(price=(rows.price * 100).round()).rename(columns={"price": "cents"}).to_csv(
        tmp_path / "r.csv"
    )
    own = {"data": tmp_path / "r.csv", "expected": "mine"}
    assert xgb2sql.verify(booster, columns={"price": "cents / 100"}, **own)
    assert not xgb2sql.verify(booster, columns={"price": "cents"}, **own)
    assert "bypass `columns` for 'price'" in str(
        xgb2sql.verify(booster, columns={"price": "cents"})
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"price,ratio,stamp,flag\n", "has no rows"),
        (b"prize,ratio,stamp,flag\n1,2,3,true\n", "Did you mean 'prize'?"),
        (b"price;ratio;stamp;flag\n1,5;2;3;true\n", "'1,5'"),
        ("price,ratio,stamp,flag\n1,2,3,true\n".encode("utf-16"), "UTF-8"),
    ],
    ids=["empty", "header only", "wrong name", "decimal comma", "utf-16"],
)
def test_bad_data(refused, saved, tmp_path, content, message):
    (tmp_path / "rows.csv").write_bytes(content)
    assert message in refused("verify", saved(), "--data", "rows.csv")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--data nowhere.csv", "There is no file"),
        ("--expected p", "--data"),
        ("--emit-sql --data r.csv", "Leave out --data"),
        ("-o report.txt", "goes with --emit-sql"),
        ("--connection postgresql:// --dialect snowflake", "use --emit-sql"),
    ],
)
def test_bad_usage(refused, saved, flags, message):
    assert message in refused("verify", saved(), *flags.split())


def test_a_terminal_gets_a_progress_bar(saved):
    screen, terminal = pty.openpty()
    command = [sys.executable, "-m", "xgb2sql", "verify", saved()]
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=terminal, check=True)
    assert b"100%" in os.read(screen, 10_000)
