"""Each file is predicted as the release that wrote it did, and verify never blames the SQL."""

import json
import re
from pathlib import Path

import pandas as pd
import pytest
import xgboost

import xgb2sql
from tests import zoo
from xgb2sql.frontends.xgboost import oracle

RELEASES = Path(__file__).parent / "releases"
FOLDERS = sorted(RELEASES.glob("*-*"))
each_release = pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)


def options_for(folder):
    options = {}
    if folder.name < "1.4":
        options["feature_names"] = list(pd.read_csv(folder / "rows.csv"))[1:]
    if (folder / "categories.json").exists():
        options["categories"] = folder / "categories.json"
    return options


@each_release
def test_the_sql_matches_the_release_that_wrote_the_file(duck, folder):
    duck.connection.execute(
        "CREATE TABLE features AS FROM read_csv($1)", [str(folder / "rows.csv")]
    )
    sql = xgb2sql.to_sql(folder / "model.json", keep="id", margin=True, **options_for(folder))
    actual = zoo.by_id(duck.run(sql))
    actual.pop("predicted_class", None)
    expected = pd.read_csv(folder / "expected.csv")
    names = [*expected.filter(like="pred_"), *expected.filter(like="margin_")]
    zoo.assert_close(actual, dict(zip(actual, (expected[name] for name in names), strict=True)))


@each_release
def test_verify_passes_or_names_the_release_that_it_needs(folder):
    try:
        assert xgb2sql.verify(folder / "model.json", **options_for(folder))
    except xgb2sql.Xgb2SqlError as error:
        assert f"needs xgboost {folder.name.split('-')[0]}" in str(error)
        assert folder.name not in ("1.3.3-random_forest_multiclass", "1.7.6-categorical_partition")


def test_rounds_of_a_forest_from_before_their_size_was_recorded():
    model = FOLDERS[1] / "model.json"
    assert xgb2sql.inspect(model, iterations=1).trees == 6
    assert xgb2sql.verify(model, iterations=1)


def test_a_crash_of_xgboost_is_survived(monkeypatch, refused):
    monkeypatch.setattr(oracle, "TRIAL", "import os; os.abort()")
    assert "needs xgboost 1.3.3" in refused("verify", FOLDERS[1] / "model.json")


def test_a_newer_release_gets_a_warning(cli, saved):
    document = json.loads(saved().read_text()) | {"version": [4, 0, 0]}
    Path("new.json").write_text(json.dumps(document))
    result = cli("new.json")
    assert result.exit_code == 0
    assert "xgboost 4.0.0 wrote this model" in result.stderr


def test_a_newer_layout_is_not_called_damaged(refused, saved):
    document = json.loads(saved().read_text()) | {"version": [4, 0, 0]}
    del document["learner"]["gradient_booster"]["model"]["tree_info"]
    Path("new.json").write_text(json.dumps(document))
    assert "Its layout has changed since. Upgrade xgb2sql." in refused("new.json")


def test_an_old_wrapper_keeps_its_classes_and_missing_value(tmp_path):
    document = json.loads((FOLDERS[1] / "model.json").read_text())
    wrapper = {"classes_": ["low", "mid", "top"], "missing": -1}
    document["learner"]["attributes"]["scikit_learn"] = json.dumps(wrapper)
    (tmp_path / "old.json").write_text(json.dumps(document))
    assert "--missing -1 --class-labels low,mid,top" in xgb2sql.to_sql(tmp_path / "old.json")


def test_the_fingerprint_never_changes():
    """Users store it in their tables."""
    assert xgb2sql.inspect(RELEASES / "3.4.1-dart/model.json").fingerprint == "09e8db9a0cb2"


def test_a_best_iteration_that_further_training_left_behind(cli):
    rows = zoo.frame(200, seed=0)
    data = xgboost.DMatrix(rows, zoo.signal(rows))
    held = xgboost.DMatrix(rows, -zoo.signal(rows))
    stopped = xgboost.train({}, data, 9, evals=[(held, "held")], early_stopping_rounds=1)
    xgboost.train({}, data, 5, xgb_model=stopped).save_model("model.json")
    assert re.search("after 1 of . rounds.* training went on", cli("model.json").stderr)
