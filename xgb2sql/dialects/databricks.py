"""What we do for Databricks. Its limits and literals are in dialects/databricks.toml."""

import re
from collections.abc import Iterable

from xgb2sql.dialects.spark import Spark, SparkPublisher


def needs_column_mapping(names: Iterable[str]) -> bool:
    """https://docs.databricks.com/aws/en/delta/column-mapping"""
    return any(re.search(r"[ ,;{}()\n\t=]", name) for name in names)


class DatabricksPublisher(SparkPublisher):
    swap = ()  # a Delta table is replaced in one transaction

    @property
    def properties(self) -> str:
        names = [*self.job.options.kept, *(output.name for output in self.job.outputs)]
        mapping = " TBLPROPERTIES ('delta.columnMapping.mode' = 'name')"
        return mapping if needs_column_mapping(names) else ""

    def advise_on_query(self) -> None:
        """Unlike Spark 3.5, its runtimes have SELECT * EXCEPT."""


class Databricks(Spark):
    publisher = DatabricksPublisher

    def dbt_table_config(self, columns: Iterable[str]) -> dict[str, object]:
        mapping = {"delta.columnMapping.mode": "name"}
        return {"tblproperties": mapping} if needs_column_mapping(columns) else {}


DIALECT = Databricks
