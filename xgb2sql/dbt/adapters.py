"""What differs between dbt's adapters."""

from dataclasses import dataclass

from xgb2sql.common.errors import Xgb2SqlError, flag
from xgb2sql.sql.syntax.dialect import Dialect


@dataclass(frozen=True)
class Adapter:
    # Templates. The hash is text, and tells apart every double, and NULL from any value.
    row_hash: str  # of a list of values; without it, incremental models are refused
    whole_row: str = ""  # one value with the names and values of all of a relation's columns
    each: str = "{0}"  # of the values in that list
    separator: str = ", "
    now: str = "CURRENT_TIMESTAMP"
    drops_columns: bool = True  # from an incremental model
    chained_views: int = 15


SPARK = Adapter(
    "MD5(TO_JSON(STRUCT({}), MAP('timestampFormat', 'yyyy-MM-dd HH:mm:ss.SSSSSS')))",
    "STRUCT({}.*)",
    drops_columns=False,  # Delta does only with column mapping, and dbt-spark never
)
TRINO = Adapter(
    # Only an aggregate hashes every type. The partitions spread the rows over the workers.
    "TO_HEX(CHECKSUM(ROW({})) OVER (PARTITION BY RANDOM(1000) ROWS CURRENT ROW))",
    # Hive stores 3 digits and no zone. Iceberg, which an incremental model needs, stores 6.
    now="CAST(CURRENT_TIMESTAMP AT TIME ZONE 'UTC' AS TIMESTAMP({digits}))",
)
ADAPTERS = {
    "athena": TRINO,
    # BigQuery can query 15 levels of views, and the source may be a view too.
    "bigquery": Adapter("TO_HEX(MD5(TO_JSON_STRING(STRUCT({}))))", "{}", chained_views=14),
    "clickhouse": Adapter("hex(MD5(toString(tuple({}))))", "formatRow('TSKV', {}.*)"),
    "databricks": SPARK,
    "duckdb": Adapter("MD5(CAST(ROW({}) AS TEXT))", "{}"),
    "postgres": Adapter("MD5(CAST(ROW({}) AS TEXT))", "TO_JSON({})"),
    # A BOOLEAN has no cast to text, and CURRENT_TIMESTAMP is for the leader node alone.
    "redshift": Adapter(
        "MD5({})",
        each="CASE WHEN ({0}) IS NULL THEN '' ELSE CAST(FNV_HASH({0}) AS VARCHAR) END",
        separator=" || ',' || ",
        now="GETDATE()",
    ),
    # A cast to text would round a double.
    "snowflake": Adapter("CAST(HASH({}) AS VARCHAR)", "OBJECT_CONSTRUCT_KEEP_NULL(*)"),
    "spark": SPARK,
    "sqlite": Adapter(""),  # SQLite has no hash, and dbt-sqlite ignores on_schema_change
    "trino": TRINO,
}


def adapter_for(dialect: Dialect) -> Adapter:
    if dialect.name not in ADAPTERS:
        raise Xgb2SqlError(
            f"dbt has no maintained adapter for {dialect.title}. To score a table from your "
            f"scheduler, use xgb2sql compile with {flag('statement', 'table')} "
            f"{flag('refresh', True)}."
        )
    return ADAPTERS[dialect.name]
