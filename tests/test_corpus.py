"""Outside corpora of XGBoost and LightGBM models, each with its own release's predictions.

XGB2SQL_CONFORMANCE names their runner, which calls the command and compares the results.
"""

import os
import subprocess
import sys
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType, SimpleNamespace

import pyarrow as pa
import pytest

from tests.conftest import where

RUNNER = os.environ.get("XGB2SQL_CONFORMANCE")
ARROW_TYPES = {"DOUBLE PRECISION": "double", "BIGINT": "int64", "BOOLEAN": "bool", "TEXT": "string"}
SLOW_ENGINES = ("spark", "trino")
ONE_OF_EACH_KIND = {"corpus": "3.4.1", "corpus-lightgbm": "4.7.0"}  # a release, for those

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not RUNNER, reason="no corpus: XGB2SQL_CONFORMANCE is not set"),
    pytest.mark.parametrize("corpus", ONE_OF_EACH_KIND),
]


@pytest.fixture
def runner(cli):
    """It calls the command in this process, which saves starting it for each case."""

    def run(command, **_):
        done = cli(*command[1:])
        return SimpleNamespace(returncode=done.exit_code, stdout=done.stdout, stderr=done.stderr)

    module = ModuleType("conformance")
    SourceFileLoader("conformance", RUNNER).exec_module(module)
    module.subprocess = SimpleNamespace(run=run)
    return module


def assert_conforms(runner, corpus, dialect, flags=""):
    release = ONE_OF_EACH_KIND[corpus] if dialect in SLOW_ENGINES else "*"
    cases = sorted(Path(RUNNER).parent.glob(f"{corpus}/{release}/*/case.json"))
    arguments = SimpleNamespace(dialect=dialect, flags=flags, postgres=None)
    faults = {case.parent: runner.check(case.parent, arguments) for case in cases}
    assert cases
    assert {case: fault for case, fault in faults.items() if fault} == {}


def test_the_installed_command(monkeypatch, corpus):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    command = [sys.executable, RUNNER, "--corpus", Path(RUNNER).parent / corpus]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_with_merged_trees(runner, corpus):
    assert_conforms(runner, corpus, "duckdb", "--merge-trees")


@pytest.mark.parametrize("dialect", ["postgres", "bigquery", "snowflake"])
def test_read_back_in_duckdb(runner, corpus, dialect):
    assert_conforms(runner, corpus, dialect)


@where(lambda dialect: dialect.name not in ("duckdb", "snowflake"))
def test_on_each_engine(runner, corpus, engine):
    def run_sql(sql, types, rows, _):
        columns = {
            runner.column_name(name, engine.dialect): pa.array(
                [runner.PARSERS[kind](row[name]) if row[name] else None for row in rows],
                ARROW_TYPES[kind],
            )
            for name, kind in types.items()
        }
        engine.load("cases", pa.table(columns))
        result = engine.run(sql)
        return [dict(zip(result, row, strict=True)) for row in zip(*result.values(), strict=True)]

    runner.run_sql = run_sql
    assert_conforms(runner, corpus, engine.dialect)
