"""An outside corpus of models from ten releases, each with that release's own predictions.

XGB2SQL_CONFORMANCE names its runner, which calls the command and compares the results.
"""

import os
import subprocess
import sys
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType, SimpleNamespace

import pyarrow as pa
import pytest

from tests.conftest import slow

RUNNER = os.environ.get("XGB2SQL_CONFORMANCE")
ARROW_TYPES = {"DOUBLE PRECISION": "double", "BIGINT": "int64", "BOOLEAN": "bool", "TEXT": "string"}

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not RUNNER, reason="no corpus: XGB2SQL_CONFORMANCE is not set"),
]


@pytest.fixture(autouse=True)
def command_on_path(monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)


def conforms(*arguments):
    done = subprocess.run([sys.executable, RUNNER, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("dialect", ["duckdb", "postgres", "bigquery", "snowflake"])
def test_read_back_in_duckdb(dialect):
    conforms("--dialect", dialect)


def test_with_merged_trees():
    conforms("--flags=--merge-trees")


@pytest.mark.xdist_group("postgres")
def test_on_postgres(postgres_address):
    conforms("--dialect", "postgres", "--postgres", postgres_address)


@pytest.mark.parametrize("engine", [slow("bigquery"), slow("spark")], indirect=True)
def test_on_engines_that_the_runner_lacks(engine):
    runner = ModuleType("conformance")
    SourceFileLoader("conformance", RUNNER).exec_module(runner)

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
    release = "3.4.1" if engine.dialect == "spark" else "*"  # that one has a case of each kind
    cases = sorted(Path(RUNNER).parent.glob(f"corpus/{release}/*/case.json"))
    arguments = SimpleNamespace(dialect=engine.dialect, flags="")
    faults = {case.parent: runner.check(case.parent, arguments) for case in cases}
    assert cases
    assert {case: fault for case, fault in faults.items() if fault} == {}
