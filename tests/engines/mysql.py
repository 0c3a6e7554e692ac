import getpass
import math
import subprocess
import tempfile
import time
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from tests.engines.common import OLDER, columns_of, program, require

TYPES = {"double": "DOUBLE", "float": "FLOAT", "int64": "BIGINT", "bool": "BOOL", "string": "TEXT"}
TYPES |= {"timestamp[us]": "DATETIME(6)", "date32[day]": "DATE"}
LARGEST = {"DOUBLE": 1.7976931348623157e308, "FLOAT": 3.4028234663852886e38}


class MySQL:
    dialect = "mysql"

    def __init__(self, socket):
        import pymysql

        self.socket, self.Error = socket, pymysql.Error
        self.connection = self.connect(database=None)
        self.run("DROP DATABASE IF EXISTS shop; CREATE DATABASE shop CHARSET utf8mb4; USE shop")

    def connect(self, database="shop"):
        import pymysql

        return pymysql.connect(
            unix_socket=self.socket,
            user="root",
            database=database,
            autocommit=True,
            client_flag=pymysql.constants.CLIENT.MULTI_STATEMENTS,
        )

    def load(self, name, table):
        """It has no NaN and no infinity, so NULL and the largest number take their places."""
        types = [TYPES.get(str(field.type), "DECIMAL(30, 10)") for field in table.schema]
        names = (name.replace("`", "``") for name in table.column_names)
        columns = ", ".join(f"`{name}` {kind}" for name, kind in zip(names, types, strict=True))
        self.run(f"DROP TABLE IF EXISTS {name}; CREATE TABLE {name} ({columns})")
        rows = zip(*table.to_pydict().values(), strict=True)
        self.connection.cursor().executemany(
            f"INSERT INTO {name} VALUES ({', '.join(['%s'] * len(types))})",
            [list(map(_stored, row, types)) for row in rows],
        )

    def run(self, sql):
        cursor = self.connection.cursor()
        cursor.execute(sql)
        result = columns_of([column[0] for column in cursor.description or ()], cursor.fetchall())
        while cursor.nextset():
            pass
        return result

    def tables(self):
        return set(self.run("SHOW TABLES")["Tables_in_shop"])


def _stored(value, kind):
    if not isinstance(value, float) or math.isfinite(value):
        return value
    return None if math.isnan(value) else math.copysign(LARGEST[kind], value)


@contextmanager
def mysql_server():
    """A throw-away server without a network. Yields its socket."""
    mysqld = program("older-mysql" if OLDER else "mysql", "mysqld")
    require(mysqld and find_spec("pymysql"), "MySQL is missing: make engines")
    with tempfile.TemporaryDirectory() as folder:
        command = [mysqld, "--no-defaults", f"--user={getpass.getuser()}"]
        command += [f"--datadir={folder}/data", f"--log-error={folder}/log"]
        subprocess.run([*command, "--initialize-insecure"], check=True)
        socket = Path(folder, "socket")
        command += [f"--socket={socket}", "--skip-networking", "--mysqlx=OFF", "--skip-log-bin"]
        with subprocess.Popen([*command, "--innodb-flush-log-at-trx-commit=0"]) as server:
            try:
                while not socket.exists():
                    assert server.poll() is None, Path(folder, "log").read_text()
                    time.sleep(0.1)
                yield str(socket)
            finally:
                server.kill()
