"""What we do for Athena. Its limits and literals are in dialects/athena.toml."""

from collections.abc import Mapping
from typing import ClassVar

from xgb2sql.dialects.trino import Trino, TrinoPublisher
from xgb2sql.sql.syntax.names import TableName


class AthenaPublisher(TrinoPublisher):
    # Only Iceberg takes MERGE, and to create such a table takes a location in S3.
    # https://docs.aws.amazon.com/athena/latest/ug/merge-into-statement.html
    # https://docs.aws.amazon.com/athena/latest/ug/create-table-as.html
    create_like = ""
    refreshable = "an Iceberg table that you have created, with the same columns in the same order"
    # CREATE TABLE AS makes a Hive table, which cannot be renamed. The draft stays until it is
    # copied.
    # https://docs.aws.amazon.com/athena/latest/ug/unsupported-ddl.html
    swap = "{drop_table}", "CREATE TABLE {table} AS SELECT * FROM {draft}", "{drop_draft}"

    def drop(self, name: TableName) -> str:
        """This statement alone quotes names with backticks.

        https://docs.aws.amazon.com/athena/latest/ug/drop-table.html
        """
        return super().drop(name).replace("`", "``").replace('"', "`")

    @property
    def words(self) -> dict[str, str]:
        drops = {"drop_table": self.drop(self.name), "drop_draft": self.drop(self.draft)}
        return super().words | drops


class Athena(Trino):
    publisher = AthenaPublisher
    # dbt-athena merges only into Iceberg tables, and knows where to put them.
    dbt_incremental: ClassVar[Mapping[str, object]] = {
        "incremental_strategy": "merge",
        "table_type": "iceberg",
    }


DIALECT = Athena
