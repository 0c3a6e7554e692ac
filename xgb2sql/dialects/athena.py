"""What we do for Athena. Its limits and literals are in dialects/athena.toml."""

import re
from collections.abc import Mapping
from typing import ClassVar

from xgb2sql.common.errors import flag, note
from xgb2sql.common.text import listed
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

    def advise_on_table(self) -> None:
        super().advise_on_table()
        options = self.job.options
        if not options.refresh:
            note(
                "A table that Athena creates here keeps its files with the query results, which "
                f"often expire. For one that lasts, create it yourself, and use "
                f"{flag('refresh', True)} or {flag('append', True)}."
            )
        # https://docs.aws.amazon.com/athena/latest/ug/tables-databases-columns-names.html
        names = [self.name.last, *options.kept, *(output.name for output in self.job.outputs)]
        if odd := [name for name in names if not re.fullmatch(r"\w+", name, re.ASCII)]:
            note(
                f"Athena may refuse to store {listed(odd)}: its manual allows only letters, digits "
                f"and _ in a name. Choose another {flag('name')}, {flag('keep')} or "
                f"{flag('class_labels')}."
            )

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
