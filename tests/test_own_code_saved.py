"""Traced code goes all the way: into a file, dbt, drift, calibration, reasons and inspect."""

import json
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xgboost

import xgb2sql
from tests import preparations, zoo
from tests.dbt_project import Project
from tests.explained import assert_contributions, assert_reasons
from tests.traced import TRAIN, Y, as_table, behind, load, new_rows
from xgb2sql.sql.syntax.dialect import NAMES


def features(df):
    X = df[["age", "score"]].assign(burden=df.amount / df.income.clip(lower=1))
    X["paid"] = pd.to_numeric(df.total_charges, errors="coerce")
    X["idle"] = (pd.Timestamp("2025-01-01") - df.last_seen).dt.days
    X["months"] = df.term.apply(lambda text: int(text.split()[0]))
    return X.join(pd.get_dummies(df.contract, prefix="contract"))


@cache
def case():
    return behind(features)


@pytest.fixture
def file(cli):
    case().predictor.save("churn.json")
    return Path("churn.json")


def test_the_file_gives_the_same_scores_and_checks_itself(engine, file):
    loaded, rows = xgb2sql.compile(file), new_rows().fillna({"term": "6 months"})
    case().check(engine, rows, loaded)
    for query in loaded.verification_sql(dialect=engine.dialect):
        assert engine.run(query)["mismatches"] == [0]


def test_the_file_has_version_2_and_is_saved_again_unchanged(file):
    loaded, content = xgb2sql.compile(file), file.read_bytes()
    assert json.loads(content, parse_constant=pytest.fail)["xgb2sql_predictor"] == 2
    assert loaded.fingerprint == case().predictor.fingerprint and loaded.verify()
    for dialect in NAMES:
        assert loaded.sql(dialect=dialect) == case().predictor.sql(dialect=dialect)
    loaded.save(file)
    assert file.read_bytes() == content


@pytest.mark.thorough
def test_every_command_works_from_the_file_without_pandas(file):
    Path("dbt_project.yml").write_text("name: shop\n")
    TRAIN.assign(y=Y).to_parquet("rows.parquet")
    TRAIN.assign(y=Y).to_csv("rows.csv", index=False)
    script = (
        "import sys; sys.modules.update(sklearn=None, pandas=None)\n"
        "from xgb2sql.cli import main\n"
        "for line in sys.argv[1:]:\n"
        "    assert not main([*line.split(), 'churn.json'], standalone_mode=False), line"
    )
    lines = ["compile --verify", "inspect", "dbt --name s --ref f"]
    lines += ["calibration --data rows.csv --label y"]
    lines += ["drift --reference rows.parquet --data rows.csv --max-psi 0.001"]
    subprocess.run([sys.executable, "-c", script, *lines], check=True, stdout=subprocess.DEVNULL)


@pytest.mark.slow
def test_dbt_builds_it_and_names_an_unseen_label(tmp_path, file):
    project, rows = Project(tmp_path), new_rows().fillna({"term": "6 months"})
    project.load("customers", as_table(rows))
    xgb2sql.write_dbt(file, name="churn", source="raw.customers", keep="id", dialect="duckdb")
    assert set(project.build().values()) == {"success", "pass"}
    scores = zoo.by_id(project.run("FROM churn"))["probability"]
    np.testing.assert_allclose(np.array(scores, float), case().expected(rows), 0, zoo.TOLERANCE)

    project.load("customers", as_table(rows.assign(term="12 months")))
    assert project.build()["churn_knows_its_labels"] == "fail"
    assert 'term holds "12 months"' in project.log


def test_calibration_counts_the_users_own_scores():
    found = case().predictor.calibrate(data=TRAIN.assign(y=Y), label="y")
    bins = found.curves[0].bins
    mean = np.average([b.predicted for b in bins], weights=[b.count for b in bins])
    assert mean == pytest.approx(case().expected(TRAIN).mean(), abs=1e-5)


def test_drift_sees_a_number_in_a_text_and_a_time_move():
    rows = preparations.raw(800, seed=2)
    moved = rows.assign(last_seen=rows.last_seen + pd.Timedelta(days=200), total_charges="12.5")
    steady, drifting = (
        case().predictor.drift(reference=TRAIN, data=x, max_psi=0.25) for x in (rows, moved)
    )
    assert steady.ok and {"last_seen", "total_charges"} <= set(drifting.drifted)
    assert "age" not in drifting.drifted


def test_a_column_made_from_several_is_a_reason_under_its_own_name(duck):
    rows, owners = TRAIN[:60], {"paid": "total_charges", "idle": "last_seen", "months": "term"}
    X = features(rows)
    found = case().model.get_booster().predict(xgboost.DMatrix(X), pred_contribs=True)
    names = [owners.get(name, name.partition("_")[0]) for name in [*X, "baseline"]]
    order = ["age", "score", "contract", "total_charges", "term", "last_seen", "burden", "baseline"]
    expected = {name: found[:, np.equal(names, name)].sum(axis=1, dtype=float) for name in order}
    load(duck, rows)
    options = {"dialect": "duckdb", "reasons": 3, "contributions": True}
    result = zoo.by_id(duck.run(case().predictor.sql(keep="id", **options)))
    assert_contributions(result, expected)
    assert_reasons(result, expected, 3)
    assert "burden" in result["reason_1"] + result["reason_2"]
    assert case().predictor.verify(**options)


def test_inspect_shows_the_made_columns(cli, file):
    (line,) = (line for line in cli("inspect", file).stdout.splitlines() if "burden" in line)
    assert "amount" in line and "income" in line
