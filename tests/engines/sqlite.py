import sqlite3
from datetime import date
from decimal import Decimal

from tests.engines.common import columns_of

TYPES = {"double": "REAL", "float": "REAL", "int64": "INTEGER", "bool": "BOOLEAN", "string": "TEXT"}


class SQLite:
    dialect = "sqlite"
    Error = sqlite3.Error

    def __init__(self, path=":memory:"):
        self.connection = sqlite3.connect(path, isolation_level=None)

    def load(self, name, table):
        columns = ", ".join(
            '"{}" {}'.format(field.name.replace('"', '""'), TYPES.get(str(field.type), "NUMERIC"))
            for field in table.schema
        )
        self.run(f"DROP TABLE IF EXISTS {name};\nCREATE TABLE {name} ({columns})")
        rows = zip(*table.to_pydict().values(), strict=True)
        self.connection.executemany(
            f"INSERT INTO {name} VALUES ({', '.join('?' * table.num_columns)})",
            (list(map(_stored, row)) for row in rows),
        )

    def run(self, sql):
        if ";\n" in sql.strip():
            self.connection.executescript(sql)
            return {}
        cursor = self.connection.execute(sql)
        return columns_of([column[0] for column in cursor.description or ()], cursor.fetchall())

    def tables(self):
        return set(self.run("SELECT name FROM sqlite_schema WHERE type <> 'index'")["name"])


def _stored(value):
    """It has no decimals, and keeps a time as text."""
    return (
        str(value)
        if isinstance(value, date)
        else float(value)
        if isinstance(value, Decimal)
        else value
    )
