"""Predictor.save, and the file that it writes."""

import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBClassifier

import xgb2sql
from tests import zoo
from tests.conftest import on
from tests.pipelines import Case, case

FIXTURE = Path(__file__).parent / "released/0.2"


@pytest.fixture
def file(cli):
    case("strict").predictor.save("churn.json")
    return Path("churn.json")


@pytest.mark.thorough
@pytest.mark.parametrize(
    "kind", ["sparse", "pca", "linear", "isotonic_folds", "fixed_threshold", "amount_logged"]
)
def test_a_saved_pipeline_is_the_live_one(duck, tmp_path, kind):
    live, path = case(kind).predictor, tmp_path / "saved.json"
    live.save(path)
    loaded, content = xgb2sql.compile(path), path.read_bytes()
    assert json.loads(content, parse_constant=pytest.fail)["xgb2sql_predictor"] == 1
    assert loaded.fingerprint == live.fingerprint
    assert loaded.sql(dialect="postgres", margin=True) == live.sql(dialect="postgres", margin=True)
    report = loaded.verify()
    assert report.ok and report.leaves_reached == live.verify().leaves_reached
    assert duck.run(*loaded.verification_sql())["mismatches"] == [0]
    for again in live, loaded:
        again.save(path)
        assert path.read_bytes() == content


@on("mysql")
@pytest.mark.parametrize("kind", ["usual", "isotonic_folds"])
def test_a_saved_pipeline_is_checked_on_an_engine_without_infinity(cli, engine, kind):
    case(kind).predictor.save("saved.json")
    check = cli("verify", "saved.json", "--dialect", "mysql", "--emit-sql").stdout
    found = engine.run(check)
    assert found["mismatches"] == [0] and found["rows_checked"][0] > 50


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("categorical", {"class_labels": ["stays", "leaves"], "threshold": 0.2, "iterations": 3}),
        ("multiclass", {"train_rate": [0.3, 0.3, 0.4], "true_rate": [0.8, 0.1, 0.1]}),
        ("sentinel", {"columns": ["price=cents / 100"], "offset": "LN(n)", "transform": "exp"}),
    ],
)
def test_a_bare_model_is_saved_with_its_options(cli, kind, options):
    live = xgb2sql.compile(zoo.case(kind).booster, **zoo.case(kind).options | options)
    live.save("saved.json")
    assert cli("saved.json").stdout_bytes == live.sql().encode()
    assert cli("verify", "saved.json").exit_code == 0


def test_a_dump_is_saved_with_what_it_lacks(cli):
    zoo.case("binary").booster.dump_model("dump.txt")
    live = xgb2sql.compile("dump.txt", objective="binary:logistic", base_score=0.4)
    live.save("saved.json")
    assert cli("saved.json").stdout_bytes == live.sql().encode()


def test_options_given_later_replace_the_saved_ones(cli):
    found = case("usual")
    Case(found.fitted, found.rows, {"negative_fraction": 0.1, "threshold": 0.3}).predictor.save("p")
    rates = {"train_rate": 0.5, "true_rate": 0.1}
    expected = Case(found.fitted, found.rows, {"threshold": 0.3, **rates}).predictor.sql()
    assert xgb2sql.to_sql("p", **rates, verify=True) == expected


def test_every_command_works_from_the_file_without_scikit_learn(file):
    Path("dbt_project.yml").write_text("name: shop\n")
    case("strict").rows.assign(y=1).to_parquet("rows.parquet")
    script = (
        "import sys; sys.modules.update(sklearn=None, pandas=None)\n"
        "from xgb2sql.cli import main\n"
        "for line in sys.argv[1:]:\n"
        "    assert not main([*line.split(), 'churn.json'], standalone_mode=False), line"
    )
    lines = ["compile --verify", "verify --emit-sql", "inspect", "dbt --name s --ref f"]
    lines.append("calibration --data rows.parquet --label y")
    subprocess.run([sys.executable, "-c", script, *lines], check=True, stdout=subprocess.DEVNULL)


def test_the_recorded_answers_catch_wrong_sql(cli, file, monkeypatch):
    monkeypatch.setattr("xgb2sql.passes.fold.bisect_left", lambda values, _: len(values) // 2)
    assert cli("verify", file).exit_code == 1


def test_own_rows_need_own_predictions(cli, refused, file):
    found = case("strict")
    found.rows.assign(p=found.expected()["probability"]).to_parquet("rows.parquet")
    assert "--expected" in refused("verify", file, "--data", "rows.parquet")
    assert cli("verify", file, "--data", "rows.parquet", "--expected", "p").exit_code == 0


def test_no_row_of_the_users_enters_the_file(file):
    rows = case("strict").rows.assign(job="a secret", income=123456.789)
    xgb2sql.compile(case("strict").fitted, data=rows).save("other.json")
    assert Path("other.json").read_bytes() == file.read_bytes()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_an_editor_may_reformat_it(cli, file, encoding):
    clean = cli(file).stdout
    text = json.dumps(json.loads(file.read_bytes()), indent=4, sort_keys=True, ensure_ascii=False)
    file.write_text(text, encoding, newline="\r\n")
    assert cli(file).stdout == clean


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[: len(text) // 2], "cut off"),
        (lambda text: text.replace('"rent"', '"rant"', 1), "damaged or edited"),
        (lambda text: text.replace('"checksum"', '"check"'), "damaged or edited"),
        (lambda text: text.replace('predictor": 1', 'predictor": "x"'), "damaged or edited"),
        (lambda text: text.replace('predictor": 1', 'predictor": 3'), "version 3.*Upgrade"),
    ],
)
def test_a_damaged_or_newer_file_is_refused(file, damage, message):
    file.write_text(damage(file.read_text()))
    with pytest.raises(xgb2sql.Xgb2SqlError, match=message):
        xgb2sql.compile(file)


def test_save_replaces_nothing_but_a_saved_predictor(saved):
    model = saved()
    content = model.read_bytes()
    with pytest.raises(xgb2sql.Xgb2SqlError, match=model.name):
        case("usual").predictor.save(model)
    assert model.read_bytes() == content


def test_the_first_version_of_the_format(duck):
    """Its recorded answers are those of the pipeline that was saved."""
    predictor = xgb2sql.compile(FIXTURE / "predictor.json")
    assert (
        predictor.fingerprint
        == json.loads((FIXTURE / "predictor.json").read_bytes())["fingerprint"]
    )
    report = predictor.verify()
    assert report.ok and report.rows_without_score and report.leaves_reached > 20


def test_a_threshold_can_be_given_later_to_a_pipeline_that_gives_log_odds(cli):
    rows = pd.DataFrame({"x": range(200)})
    model = XGBClassifier(n_estimators=3, objective="binary:logitraw")
    pipeline = make_pipeline(StandardScaler(), model).fit(rows, rows.x % 50 > 25)
    xgb2sql.compile(pipeline, data=rows).save("raw.json")
    assert xgb2sql.verify("raw.json", threshold=0.4)
    assert xgb2sql.verify(pipeline, threshold=0.4, data=rows)
