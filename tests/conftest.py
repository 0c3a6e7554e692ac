from collections import Counter
from contextlib import closing
from functools import partial

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings

from tests import engines, zoo
from xgb2sql.cli import main
from xgb2sql.sql.publish import layout
from xgb2sql.sql.syntax.dialect import load_dialect

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_terminal_summary(terminalreporter):
    """One line for each reason to skip, such as a missing engine. -rs has one for each test."""
    reports = terminalreporter.stats.get("skipped", [])
    reasons = Counter(report.longrepr[2].removeprefix("Skipped: ") for report in reports)
    for reason, count in reasons.most_common():
        terminalreporter.write_line(f"{count:5} skipped: {reason}")


# The fixtures for engines, each with its dialect.
ENGINES = {
    "duck": "duckdb",
    "snowflake_text": "snowflake",
    "sqlite": "sqlite",
    "postgres": "postgres",
    "redshift_text": "redshift",
    "bigquery": "bigquery",
    "spark": "spark",
    "mysql": "mysql",
    "trino": "trino",
    "clickhouse": "clickhouse",
}
BUILT_IN = {
    "duck": "duck",
    "sqlite": "sqlite",
    "snowflake_text": pytest.param("snowflake_text", marks=pytest.mark.thorough),
}


def slow(name):
    # One group per engine, so that each starts once even when tests run in parallel.
    return pytest.param(name, marks=[pytest.mark.slow, pytest.mark.xdist_group(name)])


def marked(names):
    return [BUILT_IN.get(name) or slow(name) for name in names]


def on(*names):
    return pytest.mark.parametrize("engine", marked(names), indirect=True)


def where(is_able):
    """On the engines whose dialect does not refuse what is tested."""
    return on(*(name for name, dialect in ENGINES.items() if is_able(load_dialect(dialect))))


explaining = where(lambda dialect: dialect.row_key)


def skip_if_refused(engine, keep):
    if keep == "*" and load_dialect(engine.dialect).keeps_all_by == "no way":
        pytest.skip("the dialect refuses --keep '*' here, as test_dialects.py shows")


@pytest.fixture(params=marked(ENGINES))
def engine(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def duck():
    return engines.DuckDB()


@pytest.fixture
def snowflake_text():
    return engines.SnowflakeText()


@pytest.fixture(scope="session")
def postgres_address():
    with engines.postgres_server() as address:
        yield address


@pytest.fixture
def postgres(postgres_address):
    engine = engines.Postgres(postgres_address)
    with engine.connection:
        yield engine


@pytest.fixture
def redshift_text(postgres_address):
    engine = engines.RedshiftText(postgres_address)
    with engine.connection:
        yield engine


@pytest.fixture
def sqlite():
    engine = engines.SQLite()
    with closing(engine.connection):
        yield engine


@pytest.fixture(scope="session")
def mysql_socket():
    with engines.mysql_server() as socket:
        yield socket


@pytest.fixture
def mysql(mysql_socket):
    engine = engines.MySQL(mysql_socket)
    with engine.connection:
        yield engine


@pytest.fixture(scope="session")
def _zetasql():
    return engines.ZetaSQL()


@pytest.fixture
def bigquery(_zetasql):
    _zetasql.stored.clear()
    return _zetasql


@pytest.fixture(scope="session")
def _spark(tmp_path_factory):
    engine = engines.Spark(tmp_path_factory.mktemp("spark"))
    yield engine
    engine.session.stop()


@pytest.fixture
def spark(_spark):
    _spark.reset()
    return _spark


@pytest.fixture(scope="session")
def trino_port():
    with engines.trino_server(optimizing=False) as port:
        yield port


@pytest.fixture
def trino(trino_port, request):
    return engines.Trino(trino_port, "iceberg" if "refresh" in request.node.name else "memory")


@pytest.fixture(scope="session")
def _clickhouse(tmp_path_factory):
    engine = engines.ClickHouse(tmp_path_factory.mktemp("clickhouse"))
    yield engine
    engine.session.close()


@pytest.fixture
def clickhouse(_clickhouse):
    _clickhouse.reset()
    return _clickhouse


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Runs the command in an empty folder. An exception that escapes it fails the test."""
    monkeypatch.chdir(tmp_path)
    return lambda *args: CliRunner().invoke(main, list(map(str, args)), catch_exceptions=False)


@pytest.fixture
def refused(cli):
    """Runs a command that must exit 2 with one line and no output. Returns that line."""

    def run(*args):
        result = cli(*args)
        assert (result.exit_code, result.stdout) == (2, "")
        assert result.stderr.startswith("Error: ")
        assert result.stderr.count("\n") == 1
        return result.stderr

    return run


@pytest.fixture
def saved(tmp_path):
    """Saves a model from the zoo, and returns its path."""

    def save(kind="binary", name="model.json"):
        zoo.case(kind).booster.save_model(tmp_path / name)
        return tmp_path / name

    return save


@pytest.fixture
def compact(monkeypatch):
    """Forces the compact form, which for a model this small may not even be the shorter one."""
    monkeypatch.setattr(layout, "part_of", partial(layout.part_of, compact=True))
