import json
import subprocess
import tempfile
import time
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from tests.engines.common import columns_of, free_port, program, require

TYPES = {
    "double": "DOUBLE",
    "float": "REAL",
    "timestamp[us]": "TIMESTAMP(6)",
    "date32[day]": "DATE",
    "int64": "BIGINT",
    "bool": "BOOLEAN",
    "string": "VARCHAR",
    "large_string": "VARCHAR",
}
CELLS_PER_INSERT = 30_000  # well within a query's 1,000,000 characters


class Trino:
    """The catalog `memory` is quick, and `iceberg` takes MERGE."""

    dialect = "trino"

    def __init__(self, port, catalog="memory"):
        import trino

        self.Error = trino.exceptions.TrinoQueryError
        self.connect = partial(
            trino.dbapi.connect, "127.0.0.1", port, user="tests", catalog=catalog, schema="shop"
        )
        self.connection = self.connect()
        self.run("CREATE SCHEMA IF NOT EXISTS shop")
        found = self.run(
            "SELECT table_name, table_type FROM information_schema.tables "
            "WHERE table_schema = 'shop'"
        )
        for name, kind in zip(*found.values(), strict=True):
            self.run(f"DROP {'VIEW' if kind == 'VIEW' else 'TABLE'} {quoted(name)}")

    def load(self, name, table):
        """By way of JSON, since Trino plans a list of VALUES slowly."""
        columns = ", ".join(
            f"CAST(cells[{i}] AS {type_name(field.type)}) AS {quoted(field.name)}"
            for i, field in enumerate(table.schema, start=1)
        )
        rows = [list(map(text, row)) for row in zip(*table.to_pydict().values(), strict=True)]
        self.run(f"DROP TABLE IF EXISTS {name}")
        size = max(1, CELLS_PER_INSERT // table.num_columns)
        for start in range(0, len(rows) or 1, size):
            batch = json.dumps(rows[start : start + size]).replace("'", "''")
            self.run(
                f"{f'INSERT INTO {name}' if start else f'CREATE TABLE {name} AS'} SELECT {columns} "
                f"FROM UNNEST(CAST(JSON_PARSE('{batch}') AS ARRAY(ARRAY(VARCHAR)))) AS t(cells)"
            )

    def run(self, sql):
        cursor = self.connection.cursor()
        rows = cursor.execute(sql.strip().removesuffix(";")).fetchall()  # as Trino's shell does
        return columns_of([column.name for column in cursor.description or ()], rows)

    def tables(self):
        return set(self.run("SHOW TABLES")["Table"])


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def type_name(kind):
    return TYPES.get(str(kind)) or f"DECIMAL({kind.precision}, {kind.scale})"


def text(value):
    if isinstance(value, float):
        return json.dumps(value)  # which spells NaN and Infinity as Java does
    return None if value is None else str(value)


@contextmanager
def trino_server(optimizing=True):
    """A throw-away server on loopback, with Trino's default limits. Yields its port.

    On small tables, Java's optimizing compiler takes as much time as all the queries.
    """
    launcher = program("trino", "trino-server")
    require(launcher and find_spec("trino"), "Trino is missing: make engines")
    prefix, port = Path(launcher).resolve().parents[1], free_port()
    home = prefix / "opt/trino-server"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        files = {
            "config": {
                "node.environment": "tests",
                "node.bind-ip": "127.0.0.1",
                "node.internal-address": "127.0.0.1",
                "http-server.http.port": port,
                "http-server.log.enabled": "false",
                "discovery.uri": f"http://127.0.0.1:{port}",
                "plugin.dir": folder / "plugin",
            },
            "etc/catalog/memory": {"connector.name": "memory"},
            "etc/catalog/iceberg": {
                "connector.name": "iceberg",
                "iceberg.catalog.type": "TESTING_FILE_METASTORE",
                "hive.metastore.catalog.dir": (folder / "lake").as_uri(),
            },
        }
        for inner in "etc/catalog", "plugin", "lake":
            (folder / inner).mkdir(parents=True)
        for file, settings in files.items():
            lines = (f"{key}={value}\n" for key, value in settings.items())
            (folder / f"{file}.properties").write_text("".join(lines))
        for plugin in "memory", "iceberg":
            (folder / "plugin" / plugin).symlink_to(home / "plugin" / plugin)

        log = folder / "log"
        command = [
            prefix / "bin/java",
            *("-Xmx3G", "-XX:+UseG1GC", "-Djdk.attach.allowAttachSelf=true"),
            *([] if optimizing else ["-XX:TieredStopAtLevel=1", "-XX:ReservedCodeCacheSize=256M"]),
            *("-Dconfig=config.properties", "-cp", home / "lib/*", "io.trino.server.TrinoServer"),
        ]
        with log.open("w") as output:
            server = subprocess.Popen(command, cwd=folder, stdout=output, stderr=output)
        try:
            deadline = time.monotonic() + 300
            while "SERVER STARTED" not in (said := log.read_text()):
                assert server.poll() is None and time.monotonic() < deadline, said[-3000:]
                time.sleep(0.2)
            yield port
        finally:
            server.kill()
            server.wait()
