"""Small relations, and the list that collects the steps of a subquery."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from sqlglot import exp

from xgb2sql.sql.syntax.dialect import Dialect, raw
from xgb2sql.sql.syntax.names import PREFIX
from xgb2sql.sql.syntax.query import Cte, Query, aliased, select


@dataclass
class Steps:
    dialect: Dialect
    done: list[Cte] = field(default_factory=list)

    @property
    def last(self) -> str:
        return self.done[-1].name

    def add(
        self,
        name: str,
        passed: Iterable[str],
        columns: Mapping[str, str],
        relation: str | None = None,
        group_by: int = 0,
        fenced: bool = False,
    ) -> None:
        """By default a step reads the one before. It may group by so many of its first columns."""
        named = (aliased(sql, alias) for alias, sql in columns.items())
        clauses = [f"GROUP BY {', '.join(map(str, range(1, group_by + 1)))}"] if group_by else []
        clauses += [self.dialect.fence] if fenced and self.dialect.fence else []
        self.put(name, select([*passed, *named], relation or self.last, *clauses))

    def put(self, name: str, query: Query, materialized: bool = False) -> None:
        self.done.append(Cte(PREFIX + name, query.lines, materialized))

    def query(self) -> Query:
        return Query(tuple(self.done[:-1]), self.done[-1].body)


def rows_of(values: Iterable[str], alias: str, column: str, dialect: Dialect) -> str:
    """A relation with one column of constants."""
    rows = exp.values([(raw(value),) for value in values], alias=alias, columns=[column])
    return dialect.sql(exp.select("1").from_(rows, copy=False)).removeprefix("SELECT 1 FROM ")


def lines_of(lines: Sequence[str], dialect: Dialect) -> str:
    """A relation with the column `line`. The lines hold only numbers and commas."""
    if dialect.split_lines:
        return dialect.split_lines.format(text=f"'{';'.join(lines)}'")
    return rows_of((f"'{line}'" for line in lines), "lines", "line", dialect)


def digest(texts: Iterable[object]) -> str:
    return hashlib.sha256(ascii(list(texts)).encode()).hexdigest()[:12]
