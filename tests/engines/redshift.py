import re

import sqlglot
from sqlglot import exp

from tests.engines.postgres import Postgres

FUNCTIONS = """
CREATE FUNCTION fnv_hash(ANYCOMPATIBLE) RETURNS BIGINT
  LANGUAGE sql AS 'SELECT HASHTEXTEXTENDED(CAST($1 AS TEXT), 0)';
CREATE FUNCTION getdate() RETURNS TIMESTAMPTZ LANGUAGE sql AS 'SELECT NOW()';
SET jit = off
"""


class RedshiftText(Postgres):
    """Not Redshift: its SQL on Postgres, made to ignore trailing spaces and the case of names."""

    dialect = "redshift"

    def __init__(self, address):
        super().__init__(address)
        self.connection.execute(FUNCTIONS)

    def load(self, name, table):
        super().load(name, table.rename_columns(list(map(_folded, table.column_names))))

    def run(self, sql):
        try:
            for piece in re.split(r"(?m)^(LOCK TABLE .*);$", sql):  # which sqlglot cannot parse
                if piece.startswith("LOCK"):
                    super().run(piece)
                    continue
                for statement in filter(None, sqlglot.parse(piece, read="redshift")):
                    result = super().run(self._translated(statement))
        except self.Error:
            self.connection.execute("ROLLBACK")
            raise
        return result

    def _translated(self, statement):
        for name in statement.find_all(exp.Identifier):
            name.set("this", _folded(name.this))
        for call in list(statement.find_all(exp.Collate)):
            call.replace(call.this)
        for test in list(statement.find_all(exp.EQ, exp.NEQ, exp.In)):
            sides = [test.this, *(test.expressions or [test.expression])]
            is_flag = sides[1] and sides[1].name in ("0", "1")
            if not is_flag and any(map(_is_text, sides)):
                for side in sides:
                    side.replace(exp.Anonymous(this="RTRIM", expressions=[side.copy()]))
        return statement.sql("postgres").replace("VARCHAR(MAX)", "TEXT")


def _folded(name):
    return re.sub("[A-Z]", lambda letter: letter[0].lower(), name)


def _is_text(side):
    return side and (side.is_string or isinstance(side.unnest(), exp.DPipe | exp.Chr))
