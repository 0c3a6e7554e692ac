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
PREDICTORS = RELEASED.parent / "0.2/predictors"
PREDICTED = json.loads((PREDICTORS / "expected.json").read_bytes())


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
    for command, names in promised["json"].items():
        assert set(names) <= json.loads(cli(command, saved(), "--json").stdout).keys()


def test_sizes_keep_their_places():
    dialects = [size.dialect for size in xgb2sql.inspect("binary.json").sizes]
    assert dialects[:6] == ["bigquery", "databricks", "duckdb", "postgres", "snowflake", "spark"]


@pytest.mark.parametrize("line", MODELS)
def test_fingerprints_and_output_columns(cli, line):
    summary = json.loads(cli("inspect", *shlex.split(line), "--json", "--margin").stdout)
    assert {name: summary[name] for name in MODELS[line]} == MODELS[line]


@pytest.mark.parametrize("kind", PREDICTED)
def test_a_saved_predictor_keeps_its_fingerprint_and_scores(duck, kind):
    predictor, pinned = xgb2sql.compile(PREDICTORS / f"{kind}.json"), PREDICTED[kind]
    assert predictor.fingerprint == pinned["fingerprint"]
    blanks = pyarrow.csv.ConvertOptions(strings_can_be_null=True)
    duck.load("features", pyarrow.csv.read_csv(PREDICTORS / "rows.csv", convert_options=blanks))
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


def test_a_folder_of_statements_is_updated(cli):
    shutil.copytree(RELEASED / "folder", "out")
    assert cli("binary.json", "-o", "out/").exit_code == 0
    assert [path.name for path in Path("out").iterdir()] == ["001.sql"]
