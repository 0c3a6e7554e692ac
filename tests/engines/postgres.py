import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.engines.common import columns_of, free_port, require


class Postgres:
    dialect = "postgres"

    def __init__(self, address):
        import psycopg

        self.address, self.Error = address, psycopg.Error
        self.connection = self.connect()
        self.connection.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")

    def connect(self):
        import psycopg

        return psycopg.connect(self.address, autocommit=True)

    def load(self, name, table):
        types = {
            "double": "FLOAT8",
            "float": "REAL",
            "int64": "BIGINT",
            "bool": "BOOLEAN",
            "string": "TEXT",
            "timestamp[us]": "TIMESTAMP",
            "date32[day]": "DATE",
        }
        columns = ", ".join(
            '"{}" {}'.format(field.name.replace('"', '""'), types.get(str(field.type), "NUMERIC"))
            for field in table.schema
        )
        self.run(f"DROP TABLE IF EXISTS {name}; CREATE TABLE {name} ({columns})")
        with self.connection.cursor().copy(f"COPY {name} FROM STDIN") as copy:
            for row in zip(*table.to_pydict().values(), strict=True):
                copy.write_row(row)

    def run(self, sql):
        cursor = self.connection.execute(sql)
        if cursor.description:
            return columns_of([column.name for column in cursor.description], cursor.fetchall())
        return {}

    def tables(self):
        return set(self.run("SELECT relname FROM pg_stat_user_tables")["relname"])


@contextmanager
def postgres_server(*more_settings):
    """A throw-away cluster on loopback. Yields its address."""
    initdb = max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=shutil.which("initdb"))
    require(initdb, "Postgres is missing: apt-get install postgresql, or brew install postgresql")
    user = "postgres" if os.geteuid() == 0 else None  # the server refuses to run as root
    port = free_port()
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def call(program, *arguments):
            command = [
                Path(initdb).resolve().with_name(program),
                "-D",
                f"{folder}/data",
                *arguments,
            ]
            subprocess.run(command, check=True, user=user, cwd=folder, stdout=subprocess.DEVNULL)

        call("initdb", "-A", "trust", "-U", "postgres", "-E", "UTF8", "--no-locale", "--no-sync")
        settings = (
            f"-p {port} -c listen_addresses=127.0.0.1 -c unix_socket_directories= -c fsync=off"
        )
        settings += "".join(f" -c {setting}" for setting in more_settings)
        call("pg_ctl", "-l", f"{folder}/log", "-o", settings, "-w", "start")
        try:
            yield f"postgresql://postgres@127.0.0.1:{port}/postgres"
        finally:
            call("pg_ctl", "-m", "immediate", "-w", "stop")
