"""Score exactly the rows that are new or have changed, as a hash of each tells."""

from xgb2sql.common.errors import Xgb2SqlError, flag
from xgb2sql.dbt.chain import HASH_COLUMN, PartModel, added_columns
from xgb2sql.dbt.jinja import literal, template
from xgb2sql.dbt.project import checksum
from xgb2sql.dbt.target import Target
from xgb2sql.sql.job import Job
from xgb2sql.sql.query.source import users_table

NEW_HASH = "xgb_new_hash"  # apart from HASH_COLUMN, which the source may have too
WHOLE_ROW = "xgb_whole_row"


def unscored_rows(job: Job, target: Target, model: PartModel, columns: str) -> str:
    """The steps from `source_rows` to `unscored_rows`, which has these columns and NEW_HASH."""
    keys, stored = (
        map(job.dialect.identifier, target.unique_key),
        job.dialect.identifier(HASH_COLUMN),
    )
    matches = [f"scored.{key} = hashed_rows.{key}" for key in keys]
    matches.append(f"scored.{model.version_column} = {model.version}")
    matches.append(f"scored.{stored} = hashed_rows.{NEW_HASH}")
    conditions = template("\n          AND ".join(matches))
    hashed = template(f"{columns},\n        {stored if model.previous else _row_hash(job, target)}")
    return f"""\
hashed_rows AS (
    SELECT
        {hashed} AS {NEW_HASH}
    FROM source_rows
),

-- New rows, and those whose inputs, kept columns, model or output columns have changed.
unscored_rows AS (
    SELECT * FROM hashed_rows
    {{% if is_incremental() and {literal(HASH_COLUMN)} in
        adapter.get_columns_in_relation(this) | map(attribute='name') | map('lower') | list %}}
    WHERE NOT EXISTS (
        SELECT 1 FROM {{{{ this }}}} AS scored
        WHERE {conditions}
    )
    {{% endif %}}
)"""


def _row_hash(job: Job, target: Target) -> str:
    dialect, source = job.dialect, users_table(job)
    kept = [dialect.whole_row("source_rows")] if source.keeps_all else source.keep
    values = dict.fromkeys([*kept, *source.values.values()])
    if hashed := dialect.row_hash([f"'{_signature(job, target)}'", *values]):
        return hashed
    raise Xgb2SqlError(
        f"{dialect.title} cannot tell which rows have changed. Use {flag('materialized', 'table')}."
    )


def _signature(job: Job, target: Target) -> str:
    """A hash of the model and its output columns, so that a change of either rescores each row."""
    columns = [*job.options.kept, *(output.name for output in job.outputs), *added_columns(target)]
    return checksum(ascii([job.version, columns]))
