"""A read-only connection to the user's Postgres server."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from xgb2sql.common.errors import Xgb2SqlError, flag
from xgb2sql.engines.engine import Engine, Row

if TYPE_CHECKING:
    import psycopg


class Postgres(Engine):
    def __init__(self, connection: "psycopg.Connection[Any]") -> None:
        self._connection = connection
        version = (connection.info.parameter_status("server_version") or "").split(" ")[0]
        self.description = f"on your Postgres {version} server, read-only"

    def batches(self, sql: str, size: int) -> Iterator[Sequence[Row]]:
        with self._connection.cursor("xgb2sql", binary=True) as cursor:
            cursor.execute(sql.encode())
            while batch := cursor.fetchmany(size):
                yield batch


@contextmanager
def connect(address: str) -> Iterator[Postgres]:
    try:
        import psycopg
    except ImportError:
        raise Xgb2SqlError(
            f'{flag("connection")} needs psycopg: pip install "psycopg[binary]"'
        ) from None
    settings = _settings(address)
    try:
        # Whatever PGCLIENTENCODING says, the rows and our SQL may hold any character.
        settings = {"connect_timeout": 15, **settings, "client_encoding": "UTF8"}
        with psycopg.connect(**settings) as connection:
            connection.read_only = True
            connection.execute("SET LOCAL jit = off")
            yield Postgres(connection)
    except psycopg.Error as error:
        cause = str(error).strip().split("\n")[0].rstrip(".")
        if password := settings.get("password"):
            cause = cause.replace(password, "***")
        raise Xgb2SqlError(
            f"Postgres: {cause}. Check {flag('connection')}, {flag('table')}, {flag('columns')} "
            f"and {flag('quote')}."
        ) from None


def _settings(address: str) -> dict[str, Any]:
    """libpq's own complaints about a malformed address can quote pieces of the password."""
    import psycopg

    try:
        settings: dict[str, Any] = psycopg.conninfo.conninfo_to_dict(address)
    except (psycopg.Error, UnicodeError):
        settings = {"port": "malformed"}
    stray = "@" in settings.get("host", "")[1:] + settings.get("dbname", "")
    if stray or not re.fullmatch(r"[\d,]*", settings.get("port", "")):
        raise Xgb2SqlError(
            f"{flag('connection')} is not a Postgres address. Write "
            "postgresql://user@host:port/database, and put the password in PGPASSWORD or "
            "~/.pgpass, where it needs no escaping."
        )
    return settings
