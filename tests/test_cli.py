import inspect
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

import xgb2sql
from tests import zoo
from xgb2sql.cli import main
from xgb2sql.cli.flags import command
from xgb2sql.cli.shell import Flag
from xgb2sql.options.declaration import PYTHON_ONLY, Options, option, takes

ROOT = Path(__file__).parent.parent


def test_the_command_prints_what_the_function_returns(cli, saved):
    expected = xgb2sql.to_sql(saved(), dialect="snowflake", keep=["id"])
    assert cli(saved(), "--dialect", "snowflake", "--keep", "id").stdout == expected
    assert cli("--keep", "id", "--dialect", "Snowflake", saved()).stdout == expected
    assert cli("compile", saved(), "--dialect=snowflake", "--keep=id", "-o", "a/b.sql").stdout == ""
    assert Path("a/b.sql").read_text() == expected


def test_the_same_input_gives_the_same_bytes_without_loading_the_heavy_libraries(saved):
    script = (
        "import sys, xgb2sql; print(xgb2sql.to_sql(sys.argv[1], category_codes=True));"
        "assert not {'xgboost', 'duckdb', 'numpy'} & sys.modules.keys()"
    )
    command = [sys.executable, "-c", script, saved("categorical")]
    runs = {subprocess.check_output(command, env=os.environ | {"PYTHONHASHSEED": s}) for s in "12"}
    assert len(runs) == 1


def test_the_sql_can_be_reviewed(cli, saved):
    sql = cli(saved(), "--train-rate", 0.5, "--true-rate", 0.055).stdout
    assert re.search(r"-- Model [0-9a-f]{12}: binary:logistic, 6 trees\n", sql)
    assert "-- Options: --train-rate 0.5 --true-rate 0.055\n" in sql
    assert "-- Needs numbers: price, ratio, stamp\n-- Needs booleans: flag\n" in sql
    assert re.findall(r"(\w+) AS \(", sql) == ["inputs", "margins", "probabilities"]
    assert len(re.findall(r"(?m)^ +\+ /\* tree \d \*/ CASE WHEN", sql)) == 6


def test_the_fingerprint_follows_the_scores_and_nothing_else():
    def fingerprint(**options):
        return xgb2sql.inspect(zoo.case("binary").booster, **options).fingerprint

    assert fingerprint(dialect="spark", keep="id", merge_trees=True, margin=True) == fingerprint()
    changes = [
        {},
        {"iterations": 2},
        {"missing": 0},
        {"negative_fraction": 0.5},
        {"threshold": 0.1},
    ]
    assert len({fingerprint(**options) for options in changes}) == len(changes)


def test_inspect(cli, saved):
    summary = json.loads(cli("inspect", saved("weighted"), "--json", "--iterations", 1).stdout)
    assert (summary["objective"], summary["trees"], summary["depth"]) == ("binary:logistic", 1, 3)
    assert (summary["class_weight"], summary["best_iteration"]) == (5, None)
    used = [column["name"] for column in summary["columns"]]
    assert sorted(used + summary["unused_features"]) == ["flag", "price", "ratio", "stamp"]
    for size in summary["sizes"]:
        sql = cli(saved("weighted"), "--iterations", 1, "--dialect", size["dialect"]).stdout
        assert size["bytes"] == len(sql.encode())
    assert re.search(r"\n  flag +boolean\n", cli("inspect", saved()).stdout)


def test_a_mistyped_command(cli):
    result = cli("verfy", "model.json")
    assert result.exit_code == 2
    assert "Did you mean 'verify'?" in result.stderr


@pytest.mark.parametrize("name", main.commands)
def test_every_flag_has_help_and_is_in_the_manual(cli, name):
    manual = "".join(page.read_text("utf-8") for page in ROOT.glob("docs/*.md"))
    shown = cli(name, "--help").stdout
    for parameter in (each for each in main.commands[name].params if isinstance(each, Flag)):
        assert bool(re.search(rf"(?m)^  {parameter.opts[0]}[ ,\n]", shown)) != parameter.hidden
        assert f"`{parameter.opts[0]}" in manual


def test_flags_that_do_nothing_in_a_command_are_accepted_and_not_listed(cli, saved):
    query = "calibration", saved(), "--label", "y", "--emit-sql"
    assert cli(*query, "--keep", "id", "--margin").stdout == cli(*query).stdout != ""
    assert "--keep" not in cli("calibration", "--help").stdout + cli("drift", "--help").stdout


def test_one_declaration_gives_a_keyword_its_help_its_check_and_a_flag():
    class Baking(Options):
        oven_heat: int = option("Oven", "How hot.", "DEGREES", default=180)
        cook: object = option(PYTHON_ONLY, "Who does it.")

    @takes(Baking)
    def bake(model, **options):
        return Baking.among(options)

    @command("bake", bake)
    def baking(model, **options):
        print(bake(model, **options).oven_heat)

    assert list(inspect.signature(bake).parameters) == ["model", "oven_heat", "cook"]
    assert "oven_heat: How hot. Default: 180." in bake.__doc__
    assert bake("cake", oven_heat=None, cook=print) == Baking(oven_heat=180, cook=print)
    with pytest.raises(TypeError, match=r"cannot be 'hot'\. Give a whole number"):
        bake("cake", oven_heat="hot")
    assert CliRunner().invoke(baking, ["cake", "--oven-heat", "200"]).stdout == "200\n"
    shown = CliRunner().invoke(baking, ["--help"]).stdout
    assert shown.endswith("Oven:\n  --oven-heat DEGREES  How hot. Default: 180.\n")
