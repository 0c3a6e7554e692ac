"""What each release promised and wrote, which every later one must honour."""

import json
import shlex
import shutil
from dataclasses import fields
from inspect import signature
from operator import attrgetter
from pathlib import Path

import numpy as np
import pyarrow.csv
import pytest

import xgb2sql
from tests import zoo
from xgb2sql.cli import main

RELEASED = Path(__file__).parent / "released/0.1"
INTERFACES = [json.loads(x.read_bytes()) for x in sorted(RELEASED.parent.glob("*/interface.json"))]
MODELS = json.loads((RELEASED / "models.json").read_bytes())
PREDICTED = {
    path.with_name(f"{kind}.json"): pinned
    for path in sorted(RELEASED.parent.glob("*/predictors/expected.json"))
    for kind, pinned in json.loads(path.read_bytes()).items()
}


@pytest.fixture(autouse=True)
def released_files(cli, tmp_path):
    shutil.copytree(RELEASED / "models", tmp_path, dirs_exist_ok=True)


@pytest.mark.parametrize("promised", INTERFACES)
def test_the_python_interface(promised):
    assert set(promised["names"]) <= set(xgb2sql.__all__)
    for function, keywords in promised["keywords"].items():
        assert set(keywords) <= signature(attrgetter(function)(xgb2sql)).parameters.keys()
    for result, names in promised["fields"].items():  # in their order, too
        assert [field.name for field in fields(getattr(xgb2sql, result))][: len(names)] == names


@pytest.mark.parametrize("promised", INTERFACES)
def test_the_commands(cli, saved, promised):
    for command, flags in promised["flags"].items():
        assert set(flags) <= {flag for each in main.commands[command].params for flag in each.opts}
    rows = zoo.case("binary").rows
    rows.assign(y=np.arange(len(rows)) % 2).to_csv("rows.csv", index=False)
    labelled = "--data", "rows.csv", "--label", "y"
    more = {"calibration": labelled, "compare": (saved(), *labelled)}
    for command, names in promised["json"].items():
        printed = cli(command, saved(), *more.get(command, ()), "--json").stdout
        assert set(names) <= json.loads(printed).keys()


def test_sizes_keep_their_places():
    dialects = [size.dialect for size in xgb2sql.inspect("binary.json").sizes]
    assert dialects[:6] == ["bigquery", "databricks", "duckdb", "postgres", "snowflake", "spark"]


@pytest.mark.parametrize("line", MODELS)
def test_fingerprints_and_output_columns(cli, line):
    summary = json.loads(cli("inspect", *shlex.split(line), "--json", "--margin").stdout)
    assert {name: summary[name] for name in MODELS[line]} == MODELS[line]


@pytest.mark.parametrize("path", PREDICTED, ids=lambda path: f"{path.parts[-3]}-{path.stem}")
def test_a_saved_predictor_keeps_its_fingerprint_and_scores(duck, path):
    predictor, pinned = xgb2sql.compile(path), PREDICTED[path]
    assert predictor.fingerprint == pinned["fingerprint"]
    blanks = pyarrow.csv.ConvertOptions(strings_can_be_null=True)
    duck.load("features", pyarrow.csv.read_csv(path.parent / "rows.csv", convert_options=blanks))
    scores = zoo.by_id(duck.run(predictor.sql(keep="id")))
    assert list(scores) == list(pinned["scores"])
    for name, expected in pinned["scores"].items():
        found, wanted = (np.array(side, float) for side in (scores[name], expected))  # NULL is NaN
        np.testing.assert_allclose(found, wanted, pinned["tolerance"], pinned["tolerance"])
    assert predictor.verify()


def test_a_dbt_project_is_updated_without_force(cli, saved):
    shutil.copytree(RELEASED / "dbt", "project")
    flags = "--project-dir project --name scores --source raw.scores_rows"
    command = ["dbt", saved("multiclass", "new.json"), *flags.split()]
    assert cli(*command).exit_code == 0
    assert "multi:softprob" in Path("project/macros/score_scores.sql").read_text()
    assert cli(*command, "--check").exit_code == 0


def test_a_recorded_dbt_project_is_regenerated_from_its_stored_bins(cli):
    shutil.copytree(RELEASED.parent / "0.2/dbt", "project")
    shutil.rmtree("project/tests")
    assert cli("dbt", "--project-dir", "project").exit_code == 0
    assert Path("project/tests/scores_has_not_drifted.sql").exists()
    assert cli("dbt", "--project-dir", "project", "--check").exit_code == 0


def test_a_saved_policy_keeps_its_outputs_and_its_dbt_project(cli):
    shutil.copytree(RELEASED.parent / "0.3/dbt", "project")
    summary = xgb2sql.inspect("project/model.json")
    assert summary.fingerprint in Path("project/macros/score_scores.sql").read_text()
    assert cli("dbt", "--project-dir", "project").exit_code == 0
    for word in "points", "band", "reason_2", "No income given":
        assert word in Path("project/macros/score_scores.sql").read_text()
    words = RELEASED.parent / "0.3/reasons.json"
    assert "No income given" in xgb2sql.to_sql("project/model.json", reason_labels=words)


def test_a_folder_of_statements_is_updated(cli):
    shutil.copytree(RELEASED / "folder", "out")
    assert cli("binary.json", "-o", "out/").exit_code == 0
    assert [path.name for path in Path("out").iterdir()] == ["001.sql"]
