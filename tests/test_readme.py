"""The README does what it shows, and so do the warehouses' pages, which go on from its example."""

import re
import shlex
import sqlite3
from contextlib import chdir, closing, redirect_stdout
from io import StringIO
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import duckdb
import pyarrow as pa
import pytest

import xgb2sql
from tests.conftest import on
from tests.manual import README, ROOT, assert_shows, blocks, commands, run_python
from tests.zoo import assert_close, by_id
from xgb2sql.sql.syntax.dialect import load_dialect

DIALECTS = sorted(path.stem for path in ROOT.glob("dialects/*.toml"))


@pytest.fixture(scope="module")
def first_example(tmp_path_factory):
    [(_, code)], names = blocks(README, "python"), {"__name__": "__main__"}
    with chdir(tmp_path_factory.mktemp("readme")), redirect_stdout(StringIO()) as printed:
        run_python(code, names)
    stored = duckdb.sql("SELECT * FROM churn_scores").df().to_dict("list")
    duckdb.sql("DROP TABLE customers; DROP TABLE churn_scores")  # from DuckDB's shared connection
    X, model = names["features"](names["raw"]), names["model"]
    expected = {"probability": model.predict_proba(X)[:, 1], "predicted_class": model.predict(X)}
    return SimpleNamespace(**names, printed=printed.getvalue(), stored=stored, expected=expected)


@pytest.fixture
def example(first_example, cli):
    """In a folder with the files that the pages name."""
    first_example.predictor.save("churn.json")
    Path("dbt_project.yml").write_text("name: shop")
    return first_example


def customers(example):
    raw = example.raw
    return pa.table({"id": raw.index, **{name: list(raw[name]) for name in raw}})


def write_files_of(dialect, cli):
    """Runs those commands of the warehouse's page that need no connection. Returns the page."""
    page = ROOT / f"docs/warehouses/{dialect}.md"
    for _, shell in blocks(page, "sh"):
        for arguments in commands(shell):
            if "--connection" not in arguments:
                result = cli(*arguments)
                assert result.exit_code == 0, (arguments, result.output)
    return page


def test_the_first_example_scores_a_table(example):
    (_, output), (_, sql) = blocks(README, "text", "sql")
    assert_shows(output, example.printed)
    assert_shows(sql, example.sql)
    assert_close(by_id(example.stored), example.expected)


@on("postgres")
def test_the_nightly_command(engine, example, cli):
    [arguments] = [found for _, shell in blocks(README, "sh") for found in commands(shell)]
    assert cli(*arguments).exit_code == 0
    engine.load("customers", customers(example))
    engine.run(Path("churn.sql").read_text())
    assert_close(by_id(engine.run("TABLE churn_scores")), example.expected)


@on("duck", "sqlite", "postgres")
def test_the_nightly_table_of_a_warehouses_page(engine, example, cli):
    write_files_of(engine.dialect, cli)
    engine.load("customers", customers(example))
    engine.run(Path("churn.sql").read_text())
    assert_close(by_id(engine.run("SELECT * FROM churn_scores")), example.expected)


@on("postgres")
def test_the_call_of_the_postgres_function(engine, example, cli):
    [(_, call)] = blocks(write_files_of("postgres", cli), "sql")
    engine.run(Path("function.sql").read_text())
    rows = example.raw.astype({"income": float})
    rows.loc[0] = {"months": 3, "debt": 40, "income": float("nan"), "plan": "pro"}
    expected = example.model.predict_proba(example.features(rows))[:1, 1]
    assert engine.run(call)["probability"] == pytest.approx(expected, abs=1e-6)


def test_the_table_of_commands(example, cli):
    example.predictor.save("new.json")
    for name in "train", "test", "today":
        example.raw.assign(left=example.left).to_csv(f"{name}.csv", index=False)
    with closing(sqlite3.connect("shop.db")) as shop:
        example.raw.to_sql("customers", shop)
    lines = re.findall(r"(?m)\| `(.*churn\.json.*)` \|$", README.read_text())
    assert lines
    for line in lines:
        result = cli(*shlex.split(line.replace("URL", "sqlite:///shop.db")))
        assert result.exit_code == 0, (line, result.output)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_warehouses_page_writes_its_sql(dialect, example, cli):
    """Nothing here connects. tests/test_connections.py and tests/test_nightly.py run such SQL."""
    page, client = write_files_of(dialect, cli), Mock()
    for _, code in blocks(page, "python"):
        if ".verify(" not in code:
            run_python(code, {"xgb2sql": xgb2sql, "connection": client, "spark": client})
    assert f"for {load_dialect(dialect).title}." in Path("query.sql").read_text()
    written = "".join(path.read_text() for path in Path().glob("churn*/**/*.sql"))
    written += "".join(path.read_text() for path in Path().glob("churn.sql"))
    assert "churn_scores" in written + str(client.mock_calls)
