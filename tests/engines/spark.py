import os
import shutil
import tempfile
from importlib.util import find_spec

import pyarrow.parquet as pq

from tests.engines.common import columns_of, require


class Spark:
    dialect = "spark"

    def __init__(self, folder):
        require(
            find_spec("pyspark") and shutil.which("java"),
            "Spark is missing: install Java 17 or later, and make engines",
        )
        os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
        from py4j.protocol import Py4JJavaError
        from pyspark.errors import PySparkException
        from pyspark.sql import SparkSession

        settings = {
            "spark.driver.memory": "2g",
            "spark.driver.host": "127.0.0.1",
            "spark.driver.bindAddress": "127.0.0.1",
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
            "spark.sql.shuffle.partitions": "1",
            "spark.sql.warehouse.dir": str(folder / "warehouse"),
        }
        self.folder, self.Error = folder, (PySparkException, Py4JJavaError)
        self.session = SparkSession.builder.master("local[1]").config(map=settings).getOrCreate()
        self.session.sparkContext.setLogLevel("OFF")

    def load(self, name, table):
        path = tempfile.mktemp(".parquet", dir=self.folder)
        pq.write_table(table.rename_columns([f"c{i}" for i in range(table.num_columns)]), path)
        self.session.read.parquet(path).toDF(*table.column_names).createOrReplaceTempView(name)

    def run(self, sql):
        result = self.session.sql(sql)
        return columns_of(result.columns, result.collect())

    def tables(self):
        return set(self.run("SHOW TABLES")["tableName"])

    def reset(self):
        for name in self.tables():
            self.session.catalog.dropTempView(name)
        for name in self.tables():
            is_view = self.session.catalog.getTable(name).tableType == "VIEW"
            self.run(f"DROP {'VIEW' if is_view else 'TABLE'} {name}")
