"""What we do for Redshift. Its limits and literals are in dialects/redshift.toml."""

from collections.abc import Sequence

from xgb2sql.common.errors import flag, note
from xgb2sql.sql.publish.publisher import Publisher
from xgb2sql.sql.query.columns import is_padded
from xgb2sql.sql.syntax.dialect import Dialect, Rows, union_of

# An error aborts the whole transaction. TRUNCATE would commit it. r_TRUNCATE.html
# Without the lock, two runs could each delete the old rows and keep their own. r_LOCK.html
CHECKING = """\
BEGIN;
LOCK TABLE {table};
-- This fails if the columns have changed. To make the table anew, use --replace.
INSERT INTO {table}
SELECT * FROM {table} AS xgb_old NATURAL JOIN {draft} AS xgb_new WHERE FALSE
UNION ALL SELECT * FROM {table} WHERE FALSE
UNION ALL SELECT * FROM {draft} WHERE FALSE;
"""
INSERTING = """\
-- The join puts the new columns in the order of the old.
INSERT INTO {table}
SELECT * FROM (SELECT * FROM {table} WHERE FALSE) AS xgb_old NATURAL RIGHT JOIN {draft} AS xgb_new;
COMMIT"""

SWAP = """\
BEGIN;
DROP TABLE {table};
ALTER TABLE {draft} RENAME TO {last};
COMMIT"""


class RedshiftPublisher(Publisher):
    create_like = "CREATE TABLE IF NOT EXISTS {table} (LIKE {draft})"
    swap = (SWAP,)
    refresh = (CHECKING + "DELETE FROM {table};\n" + INSERTING,)
    append = (CHECKING + INSERTING,)

    def advise_on_query(self) -> None:
        for name in (each.name for each in self.job.scorer.used.values() if is_padded(each)):
            note(
                f"Some labels of {name!r} end in spaces, which Redshift may strip from a CHAR(n) "
                f"column. If it is one, read it as RPAD(column, n), with {flag('columns')}."
            )


class Redshift(Dialect):
    publisher = RedshiftPublisher
    # The manual shows EXCLUDE only at the end of a SELECT's list. r_EXCLUDE_list.html
    keeps_all_by = "no way"
    nests_ctes = False  # r_WITH_clause.html
    # c_SQL_functions_compute_node_only.html
    check_caveats = (
        "the compute nodes: a query that reads no table runs on the leader node. Verify a table "
        "too, with --connection.",
    )

    def values(self, rows: Rows, alias: str, columns: Sequence[str], gap: str = " ") -> str:
        return union_of(rows, alias, columns, gap)

    def row_hash(self, values: Sequence[str]) -> str:
        # Each value is hashed by itself, since a BOOLEAN has no cast to text.
        each = "CASE WHEN ({0}) IS NULL THEN '' ELSE CAST(FNV_HASH({0}) AS VARCHAR) END"
        signature, *columns = values
        return "MD5({})".format(" || ',' || ".join([signature, *map(each.format, columns)]))

    def now(self, updated: bool) -> str:
        return "GETDATE()"  # CURRENT_TIMESTAMP is for the leader node alone


DIALECT = Redshift
