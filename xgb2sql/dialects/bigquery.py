"""What we do for BigQuery. Its limits and literals are in dialects/bigquery.toml."""

from collections.abc import Sequence

from xgb2sql.common.errors import Xgb2SqlError, flag, note
from xgb2sql.sql.publish.publisher import Publisher
from xgb2sql.sql.query.source import result_columns, table_name
from xgb2sql.sql.syntax.dialect import Dialect, Rows
from xgb2sql.sql.syntax.query import aliased

# BY NAME refuses two sides that differ in their columns, and keeps the order of the first.
# https://docs.cloud.google.com/bigquery/docs/reference/standard-sql/dml-syntax
NEW_ROWS = """\
(
  (SELECT * FROM {table} LIMIT 0) UNION ALL BY NAME (SELECT * FROM {draft})
)"""

REFRESH = f"""\
MERGE {{table}} USING {NEW_ROWS} ON FALSE
WHEN NOT MATCHED BY SOURCE THEN DELETE
WHEN NOT MATCHED THEN INSERT{{named}} {{values}}"""


class BigQueryPublisher(Publisher):
    refresh = (REFRESH,)
    append = ("INSERT INTO {table}{named}\nSELECT {columns} FROM " + NEW_ROWS,)

    @property
    def words(self) -> dict[str, str]:
        """A table partitioned by ingestion time takes rows only with their columns named."""
        if self.job.options.kept == ("*",):
            return super().words | {"named": "", "columns": "*", "values": "ROW"}
        listed = ", ".join(result_columns(self.job))
        named = {"named": f" ({listed})", "columns": listed, "values": f"VALUES ({listed})"}
        return super().words | named

    def advise_on_query(self) -> None:
        # https://docs.cloud.google.com/bigquery/quotas
        if self.job.explanation and not self.job.explanation.where:
            note(
                "With on-demand pricing, BigQuery stops a query that takes much processor time for "
                f"the bytes that it reads. If that happens, explain fewer rows with "
                f"{flag('explain_where')}."
            )

    def check_view(self) -> None:
        # https://docs.cloud.google.com/bigquery/docs/views
        if not table_name(self.job).qualifiers:
            raise Xgb2SqlError(
                "A view in BigQuery must name its source's dataset. Pass "
                f"{flag('table', 'DATASET.TABLE')}."
            )

    def advise_on_table(self) -> None:
        # https://docs.cloud.google.com/bigquery/docs/row-level-security-intro
        if self.job.options.replace:
            note(
                f"{flag('replace', True)} removes a table's row access policies. "
                f"{flag('refresh', True)} keeps them."
            )


class BigQuery(Dialect):
    publisher = BigQueryPublisher
    row_key = "bins"

    def values(self, rows: Rows, alias: str, columns: Sequence[str], gap: str = " ") -> str:
        structs = ",".join(f"{gap}STRUCT({', '.join(map(aliased, row, columns))})" for row in rows)
        return f"UNNEST([{structs.lstrip(' ')}]) AS {alias}"

    def row_hash(self, values: Sequence[str]) -> str:
        return f"TO_HEX(MD5(TO_JSON_STRING(STRUCT({', '.join(values)}))))"


DIALECT = BigQuery
