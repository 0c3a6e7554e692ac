import tempfile
from importlib.util import find_spec

import pyarrow as pa

from tests.engines.common import OLDER, require


class ClickHouse:
    """chdb: ClickHouse's own engine inside this process, with a server's default limits."""

    dialect = "clickhouse"
    Error = RuntimeError

    def __init__(self, folder):
        require(find_spec("chdb"), "ClickHouse is missing: make engines")
        from chdb.session import Session

        self.folder, self.session = folder, Session(str(folder / "data"))
        self.reset()

    def load(self, name, table):
        with tempfile.NamedTemporaryFile(dir=self.folder) as file:
            with pa.ipc.new_file(file.name, table.schema) as writer:
                writer.write_table(table)
            rows = f"SELECT * FROM file('{file.name}', Arrow)"
            self.run(f"CREATE OR REPLACE TABLE {name} ORDER BY () AS {rows}")

    def run(self, sql):
        if not (data := self.session.query(sql, "ArrowStream").bytes()):
            return {}
        result = pa.ipc.open_stream(data).read_all()
        assert len(set(result.column_names)) == result.num_columns, result.column_names
        return result.to_pydict()

    def tables(self):
        return set(self.run("SHOW TABLES")["name"])

    def reset(self):
        self.run("SET max_query_size = DEFAULT; USE default")
        for name in self.run("SELECT name FROM system.databases WHERE engine = 'Atomic'").get(
            "name", ()
        ):
            # In chdb 3.7 the files are never removed, and SYNC would wait for that.
            self.run(f'DROP DATABASE "{name}"' + " SYNC" * (not OLDER))
        self.run("CREATE DATABASE shop ENGINE = Atomic; USE shop")  # as on a server
