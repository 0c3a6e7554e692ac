"""The user's own database: an open connection, a Spark session, or an address to connect to.

Queries have no parameters and their columns are read by position, so neither a driver's style of
parameters nor the case in which it returns names matters.
"""

import re
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from xgb2sql.common.errors import Xgb2SqlError, flag
from xgb2sql.engines.engine import Engine, Row
from xgb2sql.sql.syntax.dialect import Dialect

# For each dialect, how the schemes of its URLs and the modules of its drivers start.
DRIVERS = {
    "athena": ("awsathena", "pyathena"),
    "bigquery": ("bigquery", "google.cloud.bigquery"),
    "clickhouse": ("clickhouse", "chdb"),
    "databricks": ("databricks",),
    "duckdb": ("duckdb", "_duckdb"),
    "mysql": ("mysql", "pymysql"),
    "postgres": ("postgres", "psycopg", "pg8000"),
    "redshift": ("redshift",),
    "snowflake": ("snowflake",),
    "spark": ("pyspark",),
    "sqlite": ("sqlite",),
    "trino": ("trino",),
}
URL = re.compile(r"(\w+)(\+\w+)?://(.*)", re.DOTALL)
SECRET_SETTING = re.compile(r"(?i)(?:pass|pwd|token|secret|key|credential)\w*=([^&]+)")
MAX_CAUSE = 300  # characters of a driver's message, which may go on to quote the whole query


def dialect_for(connection: Any, given: str | None) -> str:
    """The dialect that the user gave, or else the one that the connection implies."""
    if isinstance(connection, str):
        name = url[1] if (url := URL.match(connection)) else "postgres"
    elif (name := type(connection).__module__).startswith("sqlalchemy.engine"):
        name = connection.dialect.name
    implied = next((d for d, starts in DRIVERS.items() if name.lower().startswith(starts)), None)
    allowed = (implied, "redshift") if implied == "postgres" else (implied,)
    if isinstance(connection, str) and given and implied and given not in allowed:
        raise Xgb2SqlError(
            f"{flag('connection')} is an address of {implied}, and {flag('dialect')} is {given}. "
            f"Give an address of {given}, or use {flag('emit_sql')}."
        )
    if not (dialect := given or implied):
        _require_usable(connection)
        raise Xgb2SqlError(f"Say with {flag('dialect')} which SQL {flag('connection')} takes.")
    return dialect


class Connected(Engine):
    """A connection by Python's DB-API. Each driver has its own errors, so all are caught."""

    def __init__(self, connection: Any, dialect: Dialect, secrets: Sequence[str] = ()) -> None:
        self.connection, self._dialect, self._secrets = connection, dialect, secrets
        self.description = f"on your {dialect.title} connection"

    def batches(self, sql: str, size: int) -> Iterator[Sequence[Row]]:
        with _reporting(self._dialect, self._secrets):
            yield from self._fetched(sql, size)

    def _fetched(self, sql: str, size: int) -> Iterator[Sequence[Row]]:
        with ExitStack() as stack:
            # DuckDB's connection is its own cursor. A new one would not see its temporary tables.
            cursor = self.connection
            if not hasattr(cursor, "fetchmany"):
                cursor = stack.enter_context(closing(cursor.cursor()))
            cursor.execute(sql)
            while cursor.description and (rows := cursor.fetchmany(size)):
                yield [tuple(row.values() if isinstance(row, Mapping) else row) for row in rows]


class SparkEngine(Connected):
    def _fetched(self, sql: str, size: int) -> Iterator[Sequence[Row]]:
        rows = self.connection.sql(sql).collect()
        return (rows[start : start + size] for start in range(0, len(rows), size))


@contextmanager
def connect(connection: Any, dialect: Dialect) -> Iterator[Engine]:
    """Whatever this opens, it closes. The user's own connection is never committed or closed."""
    _require_usable(connection)
    secrets = _secrets_in(connection) if isinstance(connection, str) else []
    with ExitStack() as stack:
        with _reporting(dialect, secrets, connecting=True):
            opened = _opened(connection, secrets, stack)
        engine = (SparkEngine if _is_spark(opened) else Connected)(opened, dialect, secrets)
        if dialect.name == "postgres":
            stack.enter_context(_read_only_without_jit(engine))
        yield engine


def _is_spark(connection: Any) -> bool:
    return hasattr(connection, "createDataFrame")


def _require_usable(connection: Any) -> None:
    ways = "cursor", "fetchmany", "createDataFrame", "raw_connection", "exec_driver_sql"
    if not isinstance(connection, str) and not any(hasattr(connection, way) for way in ways):
        raise Xgb2SqlError(
            f"{flag('connection')} is a {type(connection).__name__}. Give an open DB-API "
            "connection, a Spark session, a SQLAlchemy engine or a URL."
        )


def _opened(connection: Any, secrets: list[str], stack: ExitStack) -> Any:
    """A DB-API connection or a Spark session. `stack` gets whatever must be closed later."""
    if isinstance(connection, str):
        url = URL.match(connection)
        if url and url[1] in ("sqlite", "duckdb"):
            return stack.enter_context(closing(_file(url[1], url[3].removeprefix("/"))))
        if not url or (url[1] in ("postgres", "postgresql") and not url[2]):
            return stack.enter_context(closing(_postgres(connection, secrets)))
        connection = _sqlalchemy_engine(connection)
        stack.callback(connection.dispose)
    if hasattr(connection, "raw_connection"):
        return stack.enter_context(closing(connection.raw_connection())).dbapi_connection
    if hasattr(connection, "exec_driver_sql"):
        return connection.connection.dbapi_connection
    return connection


def _file(scheme: str, name: str) -> Any:
    """Read-only. SQLAlchemy would create a database under a mistyped name."""
    in_memory = name in ("", ":memory:")
    if not in_memory and not Path(name).is_file():
        raise Xgb2SqlError(
            f"{flag('connection')} names no file. Write {scheme}:///relative/path or "
            f"{scheme}:////absolute/path."
        )
    if scheme == "sqlite":
        uri = ":memory:" if in_memory else f"{Path(name).resolve().as_uri()}?mode=ro"
        return sqlite3.connect(uri, uri=True)
    import duckdb

    return duckdb.connect(":memory:" if in_memory else name, read_only=not in_memory)


def _postgres(address: str, secrets: list[str]) -> Any:
    """From any address that libpq takes. Its own complaints about one can quote the password."""
    try:
        import psycopg
    except ImportError:
        raise Xgb2SqlError(
            f'{flag("connection")} needs psycopg: pip install "psycopg[binary]"'
        ) from None
    try:
        settings: dict[str, Any] = psycopg.conninfo.conninfo_to_dict(address)
    except (psycopg.Error, UnicodeError):
        settings = {"port": "malformed"}
    stray = "@" in settings.get("host", "")[1:] + settings.get("dbname", "")
    if stray or not re.fullmatch(r"[\d,]*", settings.get("port", "")):
        raise Xgb2SqlError(
            f"{flag('connection')} is neither a URL nor a Postgres address. For Postgres, write "
            "postgresql://user@host:port/database, and put the password in PGPASSWORD or "
            "~/.pgpass, where it needs no escaping."
        )
    secrets += filter(None, [settings.get("password")])
    # Whatever PGCLIENTENCODING says, the rows and our SQL may hold any character.
    return psycopg.connect(**{"connect_timeout": 15, **settings, "client_encoding": "UTF8"})


def _sqlalchemy_engine(url: str) -> Any:
    try:
        import sqlalchemy
    except ImportError:
        raise Xgb2SqlError(f"This {flag('connection')} needs: pip install sqlalchemy") from None
    try:
        # SQLAlchemy would take the rest of a password with an @ for the host, and print that.
        if "@" in _password_in(url):
            raise ValueError
        parsed = sqlalchemy.make_url(url)
    except (sqlalchemy.exc.ArgumentError, ValueError):
        raise Xgb2SqlError(
            f"{flag('connection')} is not a URL such as mysql+pymysql://user:password@host:port/"
            "database. Within the password or a setting, write @ as %40."
        ) from None
    try:
        return sqlalchemy.create_engine(parsed)
    except (ImportError, sqlalchemy.exc.NoSuchModuleError) as error:
        raise Xgb2SqlError(
            f"SQLAlchemy lacks the driver for {parsed.drivername}:// ({error}). Install that, or "
            "name one that you have, as in mysql+pymysql://."
        ) from None


def _password_in(url: str) -> str:
    return url.partition("://")[2].rpartition("@")[0].partition(":")[2]


def _secrets_in(address: str) -> list[str]:
    written = [_password_in(address), *SECRET_SETTING.findall(address)]
    return [spelling for text in written if text for spelling in (text, unquote(text))]


@contextmanager
def _reporting(
    dialect: Dialect, secrets: Sequence[str], connecting: bool = False
) -> Iterator[None]:
    """Turn a driver's error into one line, without any password."""
    try:
        yield
    except Exception as error:
        if isinstance(error, Xgb2SqlError) or str(error) == "Query interrupted":  # DuckDB's Ctrl-C
            raise
        text = str(error).strip() or type(error).__name__
        for secret in sorted(secrets, key=len, reverse=True):
            text = text.replace(secret, "***")
        lines = (line for line in text.split("\n")[:2] if not line.startswith("LINE "))
        cause = " ".join(" ".join(lines).split())[:MAX_CAUSE].rstrip(".")
        names = f"{flag('table')}, {flag('columns')}, {flag('quote')} and {flag('dialect')}"
        suspects = flag("connection") if connecting else names
        raise Xgb2SqlError(f"{dialect.title}: {cause}. Check {suspects}.") from None


@contextmanager
def _read_only_without_jit(engine: Connected) -> Iterator[None]:
    """Postgres's JIT can take minutes to compile trees, and any error aborts a transaction.

    So the queries run behind a savepoint, which is then rolled back. That restores the settings,
    and keeps whatever the user has not yet committed.
    """
    connection = engine.connection
    was_idle = getattr(getattr(connection, "info", None), "transaction_status", None) == 0
    try:
        engine.rows("SAVEPOINT xgb2sql")
        undo = ["ROLLBACK TO SAVEPOINT xgb2sql", "RELEASE SAVEPOINT xgb2sql"]
    except Xgb2SqlError:  # in autocommit mode there is no transaction to hold a savepoint
        engine.rows("BEGIN")
        undo = ["ROLLBACK"]
    try:
        engine.rows("SET LOCAL transaction_read_only = on")
        engine.rows("SET LOCAL jit = off")
        [(version,)] = engine.rows("SELECT CURRENT_SETTING('server_version')")
        engine.description = f"on your Postgres {version.split()[0]} server, read-only"
        yield
    finally:
        with suppress(Exception):  # on a lost connection, the first error says more
            for statement in undo:
                engine.rows(statement)
            if was_idle:  # the driver began this transaction for our savepoint
                connection.rollback()
